"""Finds what a file name means among many, and leaves a tie for the caller to refuse.

`ImageIndex` breaks ties by what datasets tend to look like. Generators' folders repeat names, and give no such clue.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from boxvet.formats.image_index import stem_of

type Ending = tuple[str, ...]
"""A path's stem, and then its folders going upwards."""


class Found(NamedTuple):
    names: list[str]
    """Those that fit equally well. Empty if none has the stem."""
    closeness: int
    """Higher if more of the path agrees."""


class NameIndex:
    def __init__(self, names: Iterable[str], folder: str = "") -> None:
        """`folder` is the name of the one that holds them all, which a reference may mention."""
        self._by_ending: dict[Ending, list[str]] = defaultdict(list)
        self._by_whole_path: dict[Ending, list[str]] = defaultdict(list)
        self._by_number: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_whole_path[_ending(name)].append(name)
            ending = _ending(f"{folder}/{name}")
            for length in range(1, len(ending) + 1):
                self._by_ending[ending[:length]].append(name)
            if ending[0].isdecimal():
                self._by_number[ending[0].lstrip("0")].append(name)

    def find(self, reference: str) -> Found:
        """By the stem, and among namesakes by the folders, and then by the suffix."""
        ending = _ending(reference)
        if names := self._by_whole_path.get(ending):
            closeness = len(ending) + 1
        else:
            # Every start of a known ending is known too, so this counts the longest.
            closeness = sum(ending[: place + 1] in self._by_ending for place in range(len(ending)))
            names = self._by_ending.get(ending[:closeness], [])
        if len(names) == 2:
            names = [name for name in names if f"/{name}".endswith(f"/{reference}")] or names
        return Found(names, closeness)

    def find_number(self, number: str) -> Found:
        """42 means 000042.png, since a JSON number keeps no leading zeros."""
        return Found(self._by_number.get(number.lstrip("0"), []), closeness=1)


def _ending(path: str) -> Ending:
    *folders, name = [part for part in path.strip().replace("\\", "/").split("/") if part not in ("", ".")] or [""]
    return stem_of(name), *reversed(folders)
