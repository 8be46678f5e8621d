"""The one box type. Other coordinate conventions exist only where files and servers are read or written."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

DECIMALS = 6
"""Corners are kept to a millionth of the image."""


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
    def from_rows(cls, rows: Iterable[Sequence[float]] = ()) -> "Boxes":
        """From rows of class, left, top, right, bottom and, optionally, score."""
        table = np.array([(*row, 1.0)[:6] for row in rows], dtype=np.float64).reshape(-1, 6)
        return cls(table[:, 1:5], table[:, 0].astype(np.int64), table[:, 5])

    def to_rows(self) -> list[list[float]]:
        columns = zip(self.classes.tolist(), self.xyxy.tolist(), self.scores.tolist(), strict=True)
        return [[class_id, *corners, score] for class_id, corners, score in columns]

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, selection: NDArray[np.bool_] | Integers | slice) -> "Boxes":
        return Boxes(self.xyxy[selection], self.classes[selection], self.scores[selection])

    def clipped(self) -> "Boxes":
        return Boxes(self.xyxy.clip(0, 1).round(DECIMALS), self.classes, self.scores)

    def has_area(self) -> NDArray[np.bool_]:
        return np.asarray((self.xyxy[:, 2:] > self.xyxy[:, :2]).all(axis=1))

    def tidied(self) -> tuple["Boxes", Counter[str]]:
        """Clip to the image, drop boxes of no area and merge repeats; count each kind of repair."""
        clipped = self.clipped()
        solid = clipped[clipped.has_area()]
        _, first = np.unique(np.column_stack([solid.classes, solid.xyxy]), axis=0, return_index=True)
        # Rounding in the tool that wrote a file puts edge boxes a hair outside; that is no repair.
        overhanging = (np.abs(clipped.xyxy - self.xyxy) > 1e-4).any(axis=1)
        repairs = Counter(
            {
                "box clipped to the image": int(overhanging.sum()),
                "box of no area dropped": len(self) - len(solid),
                "repeated box merged": len(solid) - len(first),
            }
        )
        return solid[np.sort(first)], +repairs

    def remapped(self, new_class_of: Sequence[int]) -> "Boxes":
        """Give class `i` the id `new_class_of[i]`, dropping its boxes where that is -1."""
        classes = np.asarray(new_class_of, dtype=np.int64)[self.classes]
        return Boxes(self.xyxy, classes, self.scores)[classes >= 0]


def intersection_areas(first: Floats, second: Floats) -> Floats:
    """N x M overlap areas of two `xyxy` arrays."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.asarray(sides.clip(min=0).prod(axis=2))


def areas(xyxy: Floats) -> Floats:
    return np.asarray((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1))


def iou(first: Floats, second: Floats) -> Floats:
    """N x M intersection over union of two `xyxy` arrays."""
    shared = intersection_areas(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-18)
