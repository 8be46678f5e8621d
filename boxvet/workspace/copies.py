"""Copies of stored pictures, for pools, mixes, Label Studio and backups. None shares its bytes with the store."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import override

from boxvet.console import note, tracked
from boxvet.files import prune, replacing
from boxvet.workspace.store import READ_ONLY, ImageStore


class Copier:
    """Makes copies that are checked, and makes them again once someone has saved over them.

    A copy's modification time is derived from its original's. Saving over either file breaks that relation, so a
    `stat` tells whether a copy is still good, with no need to read it.
    """

    def __init__(self, store: ImageStore) -> None:
        self._store = store
        self.put_back: list[str] = []
        """The copies that had been changed."""
        self.damaged_originals: list[str] = []

    def mirror(self, folder: Path, pictures: Mapping[str, str]) -> list[str]:
        """Make `folder` hold exactly these: file name to stored name. Returns the stored names with no good copy."""
        prune(folder, pictures)
        self.put_back.clear()
        lacking = []
        for file, name in tracked("Copying pictures", pictures.items()):
            if not self.place(name, f"{folder}/{file}"):
                (folder / file).unlink(missing_ok=True)
                lacking.append(name)
        if self.put_back:
            note(f"{len(self.put_back)} pictures in {folder} had been changed, and are as they were taken in again.")
        return lacking

    def fill(self, folder: Path, names: Collection[str]) -> list[str]:
        """Add these to `folder`. Returns those with no good copy."""
        return [name for name in tracked("Copying pictures", names) if not self.place(name, f"{folder}/{name}")]

    def place(self, name: str, target: str) -> bool:
        """Whether `target` is now a good copy. A damaged original is never copied, least of all over a good copy."""
        if self.is_current(name, target):
            return True
        exists = os.path.lexists(target)
        is_good = exists and self._store.is_intact(name, target)
        if not self._store.is_intact(name):
            self.damaged_originals.append(name)
            return is_good
        if is_good and _has_own_bytes(target):
            self._stamp(name, target)
            return True
        with replacing(Path(target)) as temporary:
            # On XFS and Btrfs this takes no space until one of the two is written to.
            shutil.copyfile(self._store.location(name), temporary)
            self._stamp(name, temporary)
            temporary.chmod(READ_ONLY)
        if exists and not is_good:
            self.put_back.append(target)
        return True

    def is_current(self, name: str, copy: str) -> bool:
        try:
            found, original = os.lstat(copy), os.stat(self._store.location(name))
        except FileNotFoundError:
            return False
        return found.st_size == original.st_size and found.st_mtime == _time_of_copy(original)

    def _stamp(self, name: str, copy: Path | str) -> None:
        moment = _time_of_copy(os.stat(self._store.location(name)))
        os.utime(copy, (moment, moment))


class SharingCopier(Copier):
    """Copies each picture once and hard-links it from then on, so that many mixes take the space of one."""

    def __init__(self, store: ImageStore) -> None:
        super().__init__(store)
        self._first_copies: dict[str, str] = {}

    def reuse(self, folder: Path) -> None:
        """Link to the good copies that `folder` already has."""
        for name in set(os.listdir(folder)) - self._first_copies.keys():
            if self.is_current(name, f"{folder}/{name}"):
                self._first_copies[name] = f"{folder}/{name}"

    @override
    def place(self, name: str, target: str) -> bool:
        first_copy = self._first_copies.get(name)
        if first_copy and not self.is_current(name, target):
            if os.path.lexists(target):
                if not self._store.is_intact(name, target):
                    self.put_back.append(target)
                os.unlink(target)
            # The first copy may be gone by now, and not every file system has hard links.
            with suppress(OSError):
                os.link(first_copy, target)
                return True
        is_placed = super().place(name, target)
        if is_placed:
            self._first_copies[name] = target
        return is_placed


def _time_of_copy(original: os.stat_result) -> int:
    """Earlier than the original's time, so that a hard link to the original never passes as a copy.

    It is in even seconds, since FAT cannot store odd ones.
    """
    return int(original.st_mtime) // 2 * 2 - 2


def _has_own_bytes(file: str) -> bool:
    return not os.path.islink(file) and os.stat(file).st_nlink == 1
