"""Boxes, singly and as arrays. Other coordinate conventions exist only where files and servers are read or written."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

DECIMALS = 6
"""Corners are kept to a millionth of the image."""
_STEPS = 10**DECIMALS
_CLIPPED, _NO_AREA, _REPEATED = "box clipped to the image", "box of no area dropped", "repeated box merged"


class Box(NamedTuple):
    """One box on its own. Its sides are shares of the upright image."""

    class_id: int
    left: float
    top: float
    right: float
    bottom: float
    score: float = 1.0

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.right, self.bottom


type Regions = dict[str, Box]
"""Boxes by the ids that they keep through the editor."""


class Rectangle(NamedTuple):
    """As an editor has it: in shares of the image, and turned clockwise about its top left corner."""

    left: float
    top: float
    width: float
    height: float
    degrees: float = 0.0

    @classmethod
    def of(cls, box: Box) -> Rectangle:
        return cls(box.left, box.top, box.right - box.left, box.bottom - box.top)

    def enclosing_corners(self, aspect: float) -> tuple[float, float, float, float]:
        """Of the upright box around it, in an image whose width / height is `aspect`."""
        # The angle is true in pixels, so both axes must have the same unit while it is turned.
        x, y = self.left * aspect, self.top
        left, top, right, bottom = turned(x, y, (self.left + self.width) * aspect, y + self.height, self.degrees, x, y)
        return left / aspect, top, right / aspect, bottom


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes of one image.

    `xyxy` is N x 4: left, top, right and bottom as shares of the upright image.
    `scores` is a detector's confidence, and 1 for a label.
    """

    xyxy: Floats
    classes: Integers
    scores: Floats

    def __post_init__(self) -> None:
        count = len(self.classes)
        if self.xyxy.shape != (count, 4) or self.scores.shape != (count,):
            raise ValueError(
                f"{count} classes need xyxy of shape ({count}, 4) and scores of shape ({count},), "
                f"not {self.xyxy.shape} and {self.scores.shape}"
            )

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[float]] = ()) -> Boxes:
        """From rows of class, left, top, right, bottom and, optionally, score."""
        return cls._from_table([(*row, 1.0)[:6] for row in rows])

    @classmethod
    def _from_table(cls, rows: Sequence[Sequence[float]]) -> Boxes:
        if not rows:
            return _NO_BOXES
        table = np.array(rows, dtype=np.float64)
        return cls(table[:, 1:5], table[:, 0].astype(np.int64), table[:, 5])

    def to_rows(self) -> list[list[float]]:
        columns = zip(self.classes.tolist(), self.xyxy.tolist(), self.scores.tolist(), strict=True)
        return [[class_id, *corners, score] for class_id, corners, score in columns]

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, selection: NDArray[np.bool_] | Integers | slice) -> Boxes:
        return Boxes(self.xyxy[selection], self.classes[selection], self.scores[selection])

    def clipped(self) -> Boxes:
        return Boxes(self.xyxy.clip(0, 1).round(DECIMALS), self.classes, self.scores)

    def has_area(self) -> NDArray[np.bool_]:
        return np.asarray((self.xyxy[:, 2:] > self.xyxy[:, :2]).all(axis=1))

    @classmethod
    def tidy(cls, rows: Iterable[Sequence[float]], width: float = 1, height: float = 1) -> tuple[Boxes, dict[str, int]]:
        """Clip rows to an image of that size, drop those of no area and merge repeats; count each kind of repair.

        In plain Python, which beats NumPy on the few boxes of one image.
        """
        kept: dict[tuple[float, ...], None] = {}
        repairs: dict[str, int] = {}
        for class_id, left, top, right, bottom, *_ in rows:
            left, top, right, bottom = left / width, top / height, right / width, bottom / height
            if left < 0 or top < 0 or right > 1 or bottom > 1:
                # Rounding in the tool that wrote a file puts edge boxes a hair outside; that is no repair.
                if max(-left, -top, right - 1, bottom - 1) > 1e-4:
                    repairs[_CLIPPED] = repairs.get(_CLIPPED, 0) + 1
                left, top, right, bottom = (min(max(side, 0.0), 1.0) for side in (left, top, right, bottom))
            left, top = round(left * _STEPS) / _STEPS, round(top * _STEPS) / _STEPS
            right, bottom = round(right * _STEPS) / _STEPS, round(bottom * _STEPS) / _STEPS
            row = (class_id, left, top, right, bottom, 1.0)
            if right <= left or bottom <= top:
                repairs[_NO_AREA] = repairs.get(_NO_AREA, 0) + 1
            elif row in kept:
                repairs[_REPEATED] = repairs.get(_REPEATED, 0) + 1
            else:
                kept[row] = None
        return cls._from_table(list(kept)), repairs

    def remapped(self, new_class_of: Sequence[int]) -> Boxes:
        """Give class `i` the id `new_class_of[i]`, dropping its boxes where that is -1."""
        classes = np.asarray(new_class_of, dtype=np.int64)[self.classes]
        return Boxes(self.xyxy, classes, self.scores)[classes >= 0]


_NO_BOXES = Boxes(np.empty((0, 4)), np.empty(0, np.int64), np.empty(0))


def turned(
    left: float, top: float, right: float, bottom: float, degrees: float, pivot_x: float, pivot_y: float
) -> tuple[float, float, float, float]:
    """The box around a rectangle that is turned clockwise about a point. Both axes must have the same unit."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot_x, y - pivot_y) for x in (left, right) for y in (top, bottom)]
    xs = [pivot_x + across * cos - down * sin for across, down in offsets]
    ys = [pivot_y + across * sin + down * cos for across, down in offsets]
    return min(xs), min(ys), max(xs), max(ys)


def intersection_areas(first: Floats, second: Floats) -> Floats:
    """N x M overlap areas of two `xyxy` arrays, which may have more axes in front."""
    first, second = first[..., :, None, :], second[..., None, :, :]
    sides = (np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])).clip(min=0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def areas(xyxy: Floats) -> Floats:
    return np.asarray((xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1]))


def iou(first: Floats, second: Floats) -> Floats:
    """N x M intersection over union of two `xyxy` arrays, which may have more axes in front."""
    shared = intersection_areas(first, second)
    return shared / np.maximum(areas(first)[..., :, None] + areas(second)[..., None, :] - shared, 1e-18)
