"""A copy of what cannot be made again, taken while people and commands go on working."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from boxvet.console import note
from boxvet.errors import BoxvetError, refuse_all
from boxvet.files import is_empty, write_file
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.layout import LEDGER_FILE, LINKS_PARTED
from boxvet.pipeline.audit.answers import pull_if_possible
from boxvet.pipeline.maintenance.backup_files import copy_files
from boxvet.workspace import Workspace
from boxvet.workspace.full_disk import is_refused_write
from boxvet.workspace.ledger.backups import copy_ledger, has_work_missing_from, is_sound_ledger, weights_named_in
from boxvet.workspace.ledger.damage import ledger_damage

_MARKER = "backup.txt"


def backup(workspace: Workspace, out: Path | str, *, pull: bool = True) -> Path:
    """Pull, then make `out` a workspace with this one's ledger, images, weights and settings. Returns its path.

    The server's data and credentials are left out, so it holds no token. An earlier backup is brought up to date, and
    nothing damaged replaces a good copy. If it is left incomplete, that is raised once all the rest is copied.
    """
    out = Path(out).expanduser().resolve()
    if out.is_relative_to(workspace.root):
        raise BoxvetError(f"{out} lies in the workspace. Name a folder elsewhere, best on another disk.")
    with _writing_to(out):
        _claim(workspace, out)
    if pull:
        _pull(workspace)
    # The lock is the backup's, as the workspace's own disk may take no file.
    with _writing_to(out), FileLock(out / ".backup.lock"), workspace.ledger.at_one_moment():
        # Files are written before the ledger names them, so the copy lacks none that it names at this moment.
        problems = _renew(workspace, out)
    if problems:
        raise refuse_all(f"The backup {out} has all that could be copied, but is incomplete.", problems)
    return out


def is_backup_of(workspace: Workspace, folder: Path) -> bool:
    return (folder / _MARKER).is_file() and (folder / _MARKER).read_bytes() == _marker(workspace)


def _marker(workspace: Workspace) -> bytes:
    return f"Made by `boxvet backup` from the workspace {workspace.id}\n".encode()


def _claim(workspace: Workspace, out: Path) -> None:
    if is_backup_of(workspace, out):
        return
    if out.exists() and not is_empty(out):
        raise BoxvetError(f"{out} is neither empty nor a backup of this workspace. Name another folder.")
    write_file(out / _MARKER, _marker(workspace))
    write_file(out / LINKS_PARTED, "")


@contextmanager
def _writing_to(out: Path) -> Iterator[None]:
    """Names the backup in the errors of its disk, which would be taken for the workspace's."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if not is_refused_write(error):
            raise
        raise BoxvetError(
            f"The backup {out} could not be written ({error}). What it had is kept. Check the free space on its disk, "
            "and the permissions, or name another folder."
        ) from error


def _pull(workspace: Workspace) -> None:
    """No failure of this stops the backup. The embedded server is left as it was found."""
    server = EmbeddedServer(workspace)
    was_running = server.is_running()
    try:
        pull_if_possible(workspace, workspace.pools())
    except (BoxvetError, OSError, sqlite3.Error) as error:
        note(f"The pull failed, so the backup has only the answers pulled so far. {error}")
    finally:
        if not was_running and server.is_running():
            server.stop()


def _renew(workspace: Workspace, out: Path) -> list[str]:
    """Returns what the backup lacks."""
    has_ledger = _has_sound_ledger(out)
    damage = ledger_damage(workspace.ledger)
    if has_ledger and damage:
        raise BoxvetError(f"The backup keeps the ledger that it has, and not the workspace's. {damage}")
    finished_weights = []
    if has_ledger:
        _refuse_to_lose_work(workspace, out)
        finished_weights = weights_named_in(out / LEDGER_FILE)
    problems = copy_files(workspace, out, finished_weights)
    # So that a power cut cannot leave a ledger whose pictures never reached the disk.
    os.sync()
    copy_ledger(workspace.ledger, out / LEDGER_FILE)
    if damage:
        problems.append(f"The ledger is copied as it is. {damage}")
    return problems


def _has_sound_ledger(out: Path) -> bool:
    """A damaged one is moved aside, since it can be neither compared nor written over."""
    if not (out / LEDGER_FILE).exists():
        return False
    if is_sound_ledger(out / LEDGER_FILE):
        return True
    for file in out.glob(f"{LEDGER_FILE}*"):
        file.replace(out / f"damaged-{file.name}")
    note(f"The ledger of {out} was damaged. It is made anew, and the old one is kept as damaged-{LEDGER_FILE}.")
    return False


def _refuse_to_lose_work(workspace: Workspace, out: Path) -> None:
    """As when someone went on working in the backup, or the workspace was put back from an older one."""
    if has_work_missing_from(out / LEDGER_FILE, workspace.ledger):
        raise BoxvetError(
            f"{out} holds answers, pictures, teachers or runs that this workspace lacks, and they would be lost. "
            "Name another folder."
        )
