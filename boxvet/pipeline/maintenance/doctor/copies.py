"""Finds the copies of stored pictures that pools, mixes and Label Studio use."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from boxvet.console import tracked
from boxvet.layout import MIX_PICTURE_FOLDERS, SERVED_FOLDER
from boxvet.workspace import Workspace
from boxvet.workspace.folder import shared_root


class Copy(NamedTuple):
    name: str
    """The name of its original in the image store."""
    path: str


def folders_of_copies(root: Path) -> list[Path]:
    patterns = ("pools/*/images/", MIX_PICTURE_FOLDERS, f"{SERVED_FOLDER}/*/")
    return [folder for pattern in patterns for folder in sorted(root.glob(pattern))]


def find_copies(workspace: Workspace) -> Iterator[Copy]:
    folders = folders_of_copies(workspace.root)
    if shared := shared_root():
        folders += (shared / workspace.id).glob("*/")
    in_use = set(workspace.store.names_in_use())
    for folder in folders:
        for file in os.listdir(folder):
            # A picture that a mix has twice is numbered the second time.
            name = file.rpartition("-")[2]
            if name in in_use:
                yield Copy(name, f"{folder}/{file}")


def bad_copies(workspace: Workspace) -> list[Copy]:
    """The copies that differ from the picture that was taken in. A file that many mixes link to is read once."""
    is_good: dict[tuple[str, int, int], bool] = {}
    bad = []
    for copy in tracked("Checking the copies", list(find_copies(workspace))):
        try:
            details = os.lstat(copy.path)
        except FileNotFoundError:
            continue  # Another command has just taken it out.
        identity = (copy.name, details.st_dev, details.st_ino)
        if identity not in is_good:
            is_good[identity] = workspace.store.is_intact(copy.name, copy.path)
        if not is_good[identity]:
            bad.append(copy)
    return bad
