"""A copy of what cannot be made again, taken while people and commands go on working."""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from boxvet.console import tracked
from boxvet.errors import BoxvetError
from boxvet.files import replacing, walk, write_file
from boxvet.layout import CONFIG_FILE, LEDGER_FILE, STORE_FOLDER
from boxvet.pipeline.audit import pull_if_possible
from boxvet.workspace import Workspace

_MARKER = "backup.txt"
_KEPT_FOLDERS = (STORE_FOLDER, "teachers", "runs")
# A training's links to the store, and the teachers in OpenVINO's form.
_REMADE_FOLDERS = {"dataset", "converted"}
_WORK = (
    "SELECT pool, image, task, answer, answered_at, verdict FROM review_events",
    "SELECT id FROM runs",
    "SELECT weights FROM teachers",
)


def backup(workspace: Workspace, out: Path | str, *, pull: bool = True) -> Path:
    """Pull, then make `out` a workspace with this one's ledger, images, weights and settings. Returns its path.

    The server's data and credentials are left out, so it holds no token. An earlier backup is brought up to date.
    """
    out = Path(out).expanduser().resolve()
    if out.is_relative_to(workspace.root):
        raise BoxvetError(f"{out} lies in the workspace. Name a folder elsewhere, best on another disk.")
    with workspace.lock("backup"):
        _claim(workspace, out)
        if pull:
            pull_if_possible(workspace, workspace.pools())
        # The ledger is read as it is now. Files are written before it names them, so the copy lacks none.
        workspace.db.execute("BEGIN")
        try:
            workspace.db.execute("SELECT 1 FROM workspace").fetchall()
            _copy_files(workspace.root, out)
            _copy_ledger(workspace, out / LEDGER_FILE)
        finally:
            workspace.db.rollback()
    return out


def _claim(workspace: Workspace, out: Path) -> None:
    marker = f"Made by `boxvet backup` from the workspace {workspace.id}\n".encode()
    if not (out / _MARKER).is_file() or (out / _MARKER).read_bytes() != marker:
        if out.exists() and any(not name.startswith(".") and name != "lost+found" for name in os.listdir(out)):
            raise BoxvetError(f"{out} is neither empty nor a backup of this workspace. Name another folder.")
        write_file(out / _MARKER, marker)
    if (out / LEDGER_FILE).exists() and _has_own_work(out, workspace):
        raise BoxvetError(
            f"{out} holds answers, teachers or runs that this workspace lacks, and they would be lost. "
            "Name another folder."
        )


def _has_own_work(out: Path, workspace: Workspace) -> bool:
    """As when someone went on working in the backup, or the workspace was put back from an older one."""
    with closing(sqlite3.connect(out / LEDGER_FILE, timeout=120)) as db:
        db.execute("ATTACH ? AS own", [str(workspace.root / LEDGER_FILE)])
        extra = (f"{query} EXCEPT {query.replace('FROM ', 'FROM own.')} LIMIT 1" for query in _WORK)
        return any(db.execute(query).fetchone() for query in extra)


def _copy_files(root: Path, out: Path) -> None:
    files = [file for name in _KEPT_FOLDERS if (root / name).is_dir() for file in walk(root / name, _REMADE_FOLDERS)]
    files.append(str(root / CONFIG_FILE))
    for file in tracked("Copying", files):
        # A run that ends meanwhile deletes its checkpoint.
        with suppress(FileNotFoundError):
            _copy_if_changed(file, f"{out}{file.removeprefix(str(root))}")


def _copy_if_changed(source: str, target: str) -> None:
    """A stored picture never changes, so a damaged one does not replace its good copy."""
    if os.path.exists(target):
        ours, theirs = os.stat(source), os.stat(target)
        is_stored = Path(source).parents[1].name == STORE_FOLDER
        if (is_stored and theirs.st_size) or (ours.st_size, ours.st_mtime_ns) == (theirs.st_size, theirs.st_mtime_ns):
            return
    with replacing(Path(target)) as temporary:
        shutil.copy2(source, temporary)


def _copy_ledger(workspace: Workspace, target: Path) -> None:
    if (damage := workspace.db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise BoxvetError(f"The ledger is damaged ({damage}), so the backup keeps the one that it has.")
    # So that a power cut cannot leave a ledger whose pictures never reached the disk.
    os.sync()
    with ExitStack() as stack:
        file = target if target.exists() else stack.enter_context(replacing(target))
        workspace.db.backup(stack.enter_context(closing(sqlite3.connect(file, timeout=120))))
