"""Checks of a workspace's files: the ledger, the pictures and their copies, the trained weights and the caches."""

import sqlite3
from collections.abc import Iterator

from boxvet.files import some_of
from boxvet.layout import LINKS_PARTED
from boxvet.pipeline.maintenance.doctor.check import Check
from boxvet.pipeline.maintenance.doctor.copies import bad_copies
from boxvet.workspace import Workspace
from boxvet.workspace.checkpoints import is_whole
from boxvet.workspace.ledger.backups import kept_weights
from boxvet.workspace.ledger.damage import is_damaged_database, ledger_damage

RESTORE = (
    "Move ledger.sqlite to another folder, with ledger.sqlite-wal and -shm if they exist. Put a backup's "
    "ledger.sqlite in its place, and run `boxvet pull-reviewed --full` for the answers given since."
)


def check_ledger(workspace: Workspace) -> Iterator[Check]:
    if damage := ledger_damage(workspace.ledger):
        yield Check("ledger", "problem", damage, RESTORE)
    else:
        yield Check("ledger", "ok", f"It is whole, with {workspace.ledger.events.count()} review events.")


def check_files(workspace: Workspace) -> Iterator[Check]:
    yield from _check_pictures(workspace)
    yield from _check_kept_weights(workspace)
    yield from _check_caches(workspace)


def _check_caches(workspace: Workspace) -> Iterator[Check]:
    for file in sorted((workspace.root / "embeddings").glob("*.sqlite")):
        try:
            if is_damaged_database(file):
                remedy = "Nothing is lost: `boxvet score` makes it again when it needs it."
                yield Check("files", "note", f"The cache {file} is damaged.", remedy)
        except sqlite3.Error as error:
            yield Check("files", "problem", f"The cache {file} cannot be read: {error}.", "Delete it; nothing is lost.")


def _check_pictures(workspace: Workspace) -> Iterator[Check]:
    store = workspace.store
    names = store.names_in_use()
    damaged = [store.location(name) for name in store.damaged(names)]
    changed = [copy.path for copy in bad_copies(workspace)]
    if damaged:
        remedy = (
            "Run `boxvet repair`, which looks for good copies in the workspace. If some are left, run it again and "
            "name a backup, or the folder that they came from."
        )
        yield Check("files", "problem", f"{len(damaged)} pictures are missing or damaged: {some_of(damaged)}.", remedy)
    if changed:
        finding = f"{len(changed)} copies of pictures have been changed: {some_of(changed)}."
        yield Check("files", "problem", finding, "Run `boxvet repair`.")
    if not damaged and not changed:
        yield Check("files", "ok", f"All {len(names)} pictures, and their copies here, are as they were taken in.")
    if not (workspace.root / LINKS_PARTED).exists():
        finding = "Pools and mixes may still share their bytes with the store, so do not save over their pictures."
        yield Check(
            "files", "note", finding, "Make room for two more copies of the store; the next command parts them."
        )


def _check_kept_weights(workspace: Workspace) -> Iterator[Check]:
    files = kept_weights(workspace.ledger)
    missing = [file for file in files if not (workspace.root / file).exists()]
    damaged = [file for file in files if (workspace.root / file).exists() and not is_whole(workspace.root / file)]
    remedy = "Their scores are safe. If you need the detectors, run `boxvet repair` and name a backup"
    if damaged:
        finding = f"{len(damaged)} files of weights are damaged: {some_of(damaged)}."
        yield Check("files", "problem", finding, f"{remedy}; if not, delete them.")
    if missing:
        yield Check("files", "note", f"{len(missing)} files of weights are missing: {some_of(missing)}.", f"{remedy}.")
