"""What all commands share: the workspace option, list options, and turning errors into messages."""

import inspect
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import click

import boxvet
from boxvet.errors import BoxvetError
from boxvet.suggestions import naming_workspace, with_pasteable_commands

type Function = Callable[..., Any]

_WORKSPACE = "boxvet.workspace"


def _remember_workspace(context: click.Context, _: click.Parameter, folder: Path | None) -> None:
    if folder is not None:
        context.meta[_WORKSPACE] = folder


def _workspace_option() -> click.Option:
    return click.Option(
        ["-w", "--workspace"],
        type=click.Path(path_type=Path, file_okay=False),
        metavar="DIR",
        expose_value=False,
        callback=_remember_workspace,
        help="The workspace. Default: BOXVET_WORKSPACE, else this folder or its nearest parent that is one.",
    )


class Command(click.Command):
    """Adds the -w option. An expected error ends the command with a message and status 1, not with a traceback."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params.append(_workspace_option())
        if self.help:
            # Click does not wrap a paragraph that starts with \b, so the example stays one line that can be copied.
            self.help = inspect.cleandoc(self.help).replace("\n\nExample:", "\n\n\b\nExample:")

    @override
    def invoke(self, context: click.Context) -> Any:
        with naming_workspace(named_workspace()):
            try:
                return self._invoke_or_refuse(context)
            except click.UsageError:
                raise
            except click.ClickException as refusal:
                raise click.ClickException(with_pasteable_commands(refusal.message)) from refusal

    def _invoke_or_refuse(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BoxvetError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error}. Check the path, its permissions and the free disk space.") from error
        except UnicodeEncodeError as error:
            raise click.ClickException(
                f"{error.object[:300]!a} cannot be written as {error.encoding}. Rename that file or folder, or use "
                "a UTF-8 locale, such as LC_ALL=C.UTF-8."
            ) from error
        except sqlite3.Error as error:
            raise click.ClickException(_describe_ledger_error(error)) from error


def _describe_ledger_error(error: sqlite3.Error) -> str:
    from boxvet.workspace.full_disk import is_refused_write

    if is_refused_write(error):
        return (
            f"The workspace cannot be written to ({error}). Check the free disk space and the folder's permissions. "
            "Meanwhile, status works, and so do export and backup to another disk."
        )
    return f"The workspace's ledger cannot be used: {error}. `boxvet doctor` says how to restore it from a backup."


class Group(Command, click.Group):
    command_class = Command
    group_class = type

    @override
    def list_commands(self, context: click.Context) -> list[str]:
        """In the order in which they were added, which follows the workflow. Click would sort them by name."""
        return list(self.commands)


def named_workspace() -> Path | str | None:
    return click.get_current_context().meta.get(_WORKSPACE) or os.environ.get("BOXVET_WORKSPACE")


def open_workspace() -> boxvet.Workspace:
    folder = named_workspace()
    return boxvet.Workspace(folder) if folder else boxvet.Workspace.find()


def list_option(*names: str, item: Callable[[str], Any] = str, **options: Any) -> Callable[[Function], Function]:
    """An option that may be repeated or hold commas. It gives None when absent."""

    def split(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[Any] | None:
        parts = [part.strip() for value in values for part in value.split(",")]
        try:
            return [item(part) for part in parts] or None
        except ValueError as error:
            raise click.BadParameter(f"{', '.join(values)} is not a list of numbers.") from error

    return click.option(*names, multiple=True, callback=split, **options)


def share(text: str) -> float:
    return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)


def recipe_options(command: Function) -> Function:
    command = click.option("--batch", type=click.IntRange(min=2), help="Images in a batch.")(command)
    command = click.option("--imgsz", type=int, help="The longer side in pixels; a multiple of 32.")(command)
    return click.option("--epochs", type=click.IntRange(min=1), help="The most epochs to train.")(command)


def _complete_pools(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    from boxvet.workspace.folder import default_root

    # The names come from the pools' folders, since opening the ledger may have to wait for another command.
    root = Path(context.meta.get(_WORKSPACE) or default_root()).expanduser()
    return sorted(folder.name for folder in root.glob("pools/*") if folder.name.startswith(prefix))


def pool_option(help: str = "The pool.", required: bool = True) -> Callable[[Function], Function]:
    return click.option("--pool", required=required, metavar="NAME", help=help, shell_complete=_complete_pools)


def pools_option(help: str = "Only these pools. Default: all.") -> Callable[[Function], Function]:
    return list_option("--pool", "pools", metavar="NAME", help=help, shell_complete=_complete_pools)


def ratios_option(command: Function) -> Function:
    return list_option(
        "--ratios",
        item=share,
        metavar="LIST",
        help="Synthetic images for each real one, such as 0.25,1 or 25%,100%.",
    )(command)
