"""Commands that boxvet suggests, spelt so that they work when pasted into the shell that started it.

A message names a command in backticks, as in "Run `boxvet teacher` first". Whatever prints the message passes it
through `with_pasteable_commands`, so the code that writes it need not know how the user named the workspace.
"""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PROGRAM = "boxvet"
_COMMAND_IN_MESSAGE = re.compile(rf"`({_PROGRAM} [^`]+)`")

# Not a context variable, as the threads of a command print messages too.
_named_workspace: Path | str | None = None


@contextmanager
def naming_workspace(folder: Path | str | None) -> Iterator[None]:
    """Within the block, suggested commands get `-w folder`, since the user named the workspace for this one too."""
    global _named_workspace
    earlier = _named_workspace
    _named_workspace = folder
    try:
        yield
    finally:
        _named_workspace = earlier


def command_line(*arguments: str) -> str:
    return shlex.join([_PROGRAM, *arguments])


def pasteable(command: str, workspace: Path | str | None = None) -> str:
    """The command for this workspace, or else for the one that the user named. A second call changes nothing."""
    folder = workspace or _named_workspace
    if folder and " -w " not in command:
        command = f"{command} -w {shlex.quote(str(folder))}"
    if command.startswith(f"{_PROGRAM} "):
        command = _program() + command.removeprefix(_PROGRAM)
    return command


def with_pasteable_commands(message: str) -> str:
    return _COMMAND_IN_MESSAGE.sub(lambda match: f"`{pasteable(match[1])}`", message)


def _program() -> str:
    """The plain name, unless boxvet was started from an environment that is not on the PATH."""
    started_as = Path(sys.argv[0])
    if started_as.name == _PROGRAM and not shutil.which(_PROGRAM):
        return shlex.quote(str(started_as.absolute()))
    if started_as.parts[-2:] == (_PROGRAM, "__main__.py") and not shutil.which(_PROGRAM):
        return shlex.join([sys.executable, "-m", _PROGRAM])
    return _PROGRAM
