"""What every reader returns, and the few rules that all of them share."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from boxvet.boxes import Boxes, turned

type Row = tuple[int, float, float, float, float]
"""Class, left, top, right, bottom."""

ANY_CLASS = -1
"""The class of a crowd region that may hold objects of every class."""

SPLIT_ORDER = ("train", "val", "test")
"""An image that two splits claim goes to the later one."""

MOST_OCCLUSION = 0.9
"""Simulators also box objects that stand behind others. Those with more than this share hidden are dropped."""

HIDDEN = "box of a hidden object dropped"
ABSENT = "listed image is absent"
NO_AREA = "shape with no area left out"
UNREADABLE = "unreadable image left out"
REPEATED_SPLIT = "split that repeats another ignored"
ENCLOSED = "polygon or turned shape became its enclosing box"

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


class Finding(NamedTuple):
    what: str
    source: str
    detail: str = ""


@dataclass(slots=True)
class Entry:
    """One image, with its boxes as the file gives them."""

    path: str
    source: str
    """The path relative to the dataset, for messages and lists."""
    split: str
    rows: list[Row] = field(default_factory=list)
    crowds: list[Row] = field(default_factory=list)
    """Regions that are never taught, and in which a detection counts neither way."""
    declared_size: tuple[float, float] | None = None
    has_labels: bool = True
    origin: str = ""
    """The file that labels it, or the folder where a format has a file for each image."""
    reference: str = ""
    """How the annotation names the image, if it had to be searched for."""
    hints: str = ""
    """What else that search went by. As a rule it is the path of the annotation file."""
    scores: list[object] = field(default_factory=list)
    """The confidences of the rows that have one, unchecked, since only predictions have a use for them."""


@dataclass
class Annotations:
    """A dataset as read, before any image is opened."""

    format: str
    in_pixels: bool
    """Else the coordinates are shares of the image."""
    classes: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each names a file and a place in it. A dataset that has any is refused."""
    split_lists: dict[Path, str] | None = None
    """The lists of images that decide the splits, if the format says. Else they are looked for."""
    _class_ids: dict[str, int] = field(default_factory=dict)

    def class_id(self, name: object) -> int:
        """The id of a class, which is added if it is new."""
        if isinstance(name, str) and name in self._class_ids:
            return self._class_ids[name]
        text = clean_name(str(name))
        if text not in self._class_ids:
            if not text or name is None:
                raise ValueError("a class has no name")
            self._class_ids[text] = len(self.classes)
            self.classes.append(text)
        return self._class_ids[text]

    def drop(self, entries: Iterable[Entry]) -> None:
        dropped = set(map(id, entries))
        self.entries = [entry for entry in self.entries if id(entry) not in dropped]

    def sort_classes(self) -> None:
        """For formats that list no classes, so that the ids do not depend on which file is read first."""
        self.order_classes(sorted(self.classes))

    def order_classes(self, ordered: list[str]) -> None:
        """Gives the classes the ids of their names in `ordered`."""
        ids = {name: index for index, name in enumerate(ordered)}
        new_id = {old: ids[name] for old, name in enumerate(self.classes)} | {ANY_CLASS: ANY_CLASS}
        self.classes = ordered
        self._class_ids = ids
        for entry in self.entries:
            entry.rows = [(new_id[old], left, top, right, bottom) for old, left, top, right, bottom in entry.rows]
            entry.crowds = [(new_id[old], left, top, right, bottom) for old, left, top, right, bottom in entry.crowds]


@dataclass(frozen=True, slots=True)
class Sample:
    """One image, with its boxes in boxvet's terms."""

    path: str
    source: str
    split: str
    boxes: Boxes
    crowds: Boxes = field(default_factory=Boxes.from_rows)
    size: tuple[int, int] | None = None
    """The upright width and height, if they had to be read."""
    has_labels: bool = True


@dataclass
class Dataset:
    name: str
    format: str
    classes: list[str]
    samples: list[Sample]
    findings: list[Finding]


def clean_name(name: str) -> str:
    """A class's name in one spelling, without the control codes that XML and terminals cannot take."""
    words = re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff]", "", name).split()
    return unicodedata.normalize("NFC", " ".join(words))


def split_named(*names: str) -> str:
    """The split in the first of these names that has a split's word, as instances_val2017.json does; else "train"."""
    for name in names:
        for word in reversed(re.findall(r"[a-z]+", name.lower())):
            if word in _SPLIT_WORDS:
                return _SPLIT_WORDS[word]
    return "train"


def names_upwards(source: str) -> list[str]:
    """A path's file name and then its folders, innermost first: the order in which they decide its split."""
    return source.split("/")[::-1]


def folders_upwards(source: str) -> list[str]:
    """The same without the file's own name, for files that are named after an image."""
    return names_upwards(source)[1:]


def enclosing(class_id: int, points: Iterable[tuple[float, float]]) -> Row:
    xs, ys = zip(*points, strict=True)
    return class_id, min(xs), min(ys), max(xs), max(ys)


def turned_row(row: Row, degrees: float) -> Row:
    """The box around one that is turned clockwise about its centre."""
    class_id, left, top, right, bottom = row
    return class_id, *turned(left, top, right, bottom, degrees, (left + right) / 2, (top + bottom) / 2)


def sized_row(class_id: int, box: object) -> Row:
    """From a box that is given as left, top, width and height."""
    if not isinstance(box, list) or len(box) != 4:
        raise ValueError("a box must be [left, top, width, height] in pixels")
    left, top, width, height = map(number, box)
    if width < 0 or height < 0:
        raise ValueError("the width or height of a box is negative")
    return class_id, left, top, left + width, top + height


def declared_size(width: object, height: object) -> tuple[float, float] | None:
    """None unless both are numbers. The size is read from the image anyway, so an odd one stops nothing."""
    try:
        return number(width), number(height)
    except ValueError:
        return None


def is_set(flag: object) -> bool:
    """Tools write a flag as a number, a truth value or text."""
    return bool(flag) and str(flag).strip().lower() not in ("", "0", "0.0", "false", "no")


def number(value: object) -> float:
    """A finite number, whether the file has it as one or as text."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{str(value)[:30]!r} is not a number" if value is not None else "a number is missing")
    return result
