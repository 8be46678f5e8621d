"""Puts damaged pictures and weights right, from good copies of them."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from boxvet.console import tracked
from boxvet.errors import BoxvetError
from boxvet.files import IMAGE_SUFFIXES, replacing, walk
from boxvet.labeling.cycle import write_pools
from boxvet.layout import STORE_FOLDER
from boxvet.pipeline.maintenance.backup import is_backup_of
from boxvet.pipeline.maintenance.doctor.copies import bad_copies, folders_of_copies
from boxvet.workspace import Workspace
from boxvet.workspace.checkpoints import is_whole
from boxvet.workspace.copies import Copier, SharingCopier
from boxvet.workspace.ledger.backups import kept_weights
from boxvet.workspace.store import ImageStore, id_of, read_picture_file


@dataclass(frozen=True)
class Repaired:
    pictures: int
    """In the store."""
    copies: int
    """In pools, mixes and the folders that Label Studio serves."""
    weights: int
    still_damaged: list[str]
    """The files that no good copy was found of."""


def repair(
    workspace: Workspace, sources: Sequence[Path | str] | Path | str = (), *, accept_changed: bool = False
) -> Repaired:
    """Replace what is missing or damaged with good copies from the workspace itself, or else from `sources`.

    A source is a backup, or a folder with the pictures under any names. With `accept_changed`, a picture that has no
    good copy counts as it is now, if it can be read and has the same size.
    """
    given = [sources] if isinstance(sources, Path | str) else sources
    folders = [Path(source).expanduser().resolve() for source in given]
    for folder in folders:
        if not folder.is_dir():
            raise BoxvetError(f"{folder} is not a folder. Name a backup, or a folder of pictures.")
    store = workspace.store
    with workspace.lock("repair"):
        damaged = set(store.damaged(store.names_in_use()))
        left = set(damaged)
        for root in (workspace.root, *folders):
            left -= _restore_by_name(store, left, root)
        for folder in folders:
            left -= _restore_by_content(store, left, folder)
        if accept_changed:
            left = {name for name in left if not store.accept_as_it_is(name)}
        copies = _renew_copies(workspace, left)
        write_pools(workspace, workspace.pools())
        restored_weights, damaged_weights = _restore_weights(workspace, folders)
    still_damaged = [*map(store.location, sorted(left)), *damaged_weights]
    return Repaired(len(damaged - left), copies, restored_weights, still_damaged)


def _restore_by_name(store: ImageStore, names: set[str], root: Path) -> set[str]:
    """From the store, pools, mixes and served folders of the workspace at `root`. Returns those restored."""
    folders = folders_of_copies(root)
    restored = set()
    for name in names:
        for folder in (root / STORE_FOLDER / name[:2], *folders):
            if store.is_intact(name, folder / name):
                store.put_back(name, read_picture_file(folder / name))
                restored.add(name)
                break
    return restored


def _restore_by_content(store: ImageStore, names: set[str], folder: Path) -> set[str]:
    """From the files that were taken in, or from an export. Returns those restored."""
    from boxvet.workspace.pictures import UnreadablePicture, upright_rgb

    name_of_hash = {digest: name for name in names for digest in store.hashes_of(name)}
    files = [file for file in walk(folder) if Path(file).suffix.lower() in IMAGE_SUFFIXES] if names else []
    restored: set[str] = set()
    for file in tracked(f"Searching {folder.name}", files):
        if restored == names:
            break
        try:
            content = read_picture_file(file)
            name = name_of_hash.get(id_of(content))
            stored_form = name and upright_rgb(content).content
        except OSError, UnreadablePicture:
            continue
        if name and stored_form and store.holds(name, stored_form):
            store.put_back(name, stored_form)
            restored.add(name)
    return restored


def _renew_copies(workspace: Workspace, unrepaired: set[str]) -> int:
    """Returns how many bad copies were replaced."""
    with ExitStack() as locks:
        for pool in workspace.pools():
            locks.enter_context(workspace.lock_pool(pool))
        locks.enter_context(workspace.lock("mixes"))
        renewable = [copy for copy in bad_copies(workspace) if copy.name not in unrepaired]
        for_mixes, for_others = SharingCopier(workspace.store), Copier(workspace.store)
        for copy in renewable:
            # Deleted first, since damage need not change a file's size or time.
            os.unlink(copy.path)
            is_in_mix = Path(copy.path).is_relative_to(workspace.root / "mixes")
            (for_mixes if is_in_mix else for_others).place(copy.name, copy.path)
    return len(renewable)


def _restore_weights(workspace: Workspace, backups: Sequence[Path]) -> tuple[int, list[str]]:
    """How many were restored, and the damaged ones that are left. A missing one may have been deleted on purpose."""
    restored, damaged = 0, []
    for file in kept_weights(workspace.ledger):
        target = workspace.root / file
        if is_whole(target):
            continue
        copies = [backup / file for backup in backups if is_backup_of(workspace, backup)]
        if good := next(filter(is_whole, copies), None):
            with replacing(target) as temporary:
                shutil.copy2(good, temporary)
            restored += 1
        elif target.exists():
            damaged.append(str(target))
    return restored, damaged
