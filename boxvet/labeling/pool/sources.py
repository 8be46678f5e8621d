"""Gives each picture of a pool a source of its own, also when a folder is generated again under the same names."""

import posixpath
import re
from collections.abc import Iterable

RENAMED = "new picture under a name that the pool has, kept under another"
_NUMBER = re.compile(r"~\d+$")


class Sources:
    def __init__(self, in_pool: Iterable[str], incoming: Iterable[str]) -> None:
        self._taken = set(in_pool)
        self._incoming = set(incoming)

    def take(self, source: str) -> str:
        """The source itself if it is free. Else "0001.png" becomes "0001~2.png", then "0001~3.png"."""
        stem, suffix = posixpath.splitext(source)
        free = source
        number = 1
        while free in self._taken or (number > 1 and free in self._incoming):
            number += 1
            free = f"{stem}~{number}{suffix}"
        self._taken.add(free)
        return free

    def is_same_file(self, source: str, in_pool: str) -> bool:
        """Whether a pool's source is this one, or what `take` once made of it."""
        if in_pool == source:
            return True
        if in_pool in self._incoming:
            return False  # An incoming file really has that name, so `take` did not make it up.
        stem, suffix = posixpath.splitext(in_pool)
        return _NUMBER.sub("", stem) + suffix == source
