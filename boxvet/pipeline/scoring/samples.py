"""The sets that are scored, and the equal-sized samples that are drawn from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.metrics import Layout
from boxvet.models.encoders import View
from boxvet.shuffle import seeded_random, shuffle_key

_CROPS_PER_IMAGE = 2


@dataclass(frozen=True)
class Picture:
    view: View
    source: str
    width: int
    height: int
    labels: str | None = None
    """YOLO rows; None until the image is reviewed."""

    @cached_property
    def boxes(self) -> Boxes:
        return boxes_of(self.labels or "")

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.boxes, self.width, self.height)

    @cached_property
    def crops(self) -> list[View]:
        """A few of its objects, so that crowded images neither dominate nor take all the time."""
        crops = []
        for left, top, right, bottom in self.boxes.xyxy * ([self.width, self.height] * 2):
            left, right = _whole_pixels(left, right, self.width)
            top, bottom = _whole_pixels(top, bottom, self.height)
            window = (left, top, right, bottom)
            crops.append(self.view._replace(window=window))
        return sorted(crops, key=lambda crop: shuffle_key(crop.key, "crop"))[:_CROPS_PER_IMAGE]


def _whole_pixels(start: float, end: float, image_side: int) -> tuple[int, int]:
    """Widen a span to whole pixels, at least one. Rounding first keeps floating-point noise from adding a pixel."""
    first = min(math.floor(round(start, 3)), image_side - 1)
    return first, max(math.ceil(round(end, 3)), first + 1)


@dataclass(frozen=True)
class ImageSet:
    """One row of the scores."""

    generator: str
    ratio: float | None
    """None for a whole pool or folder."""
    pictures: Sequence[Picture]
    problem: str | None = None
    """Why it cannot be scored."""
    facts: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    """Why some of those facts are undefined."""


@dataclass(frozen=True)
class Trial:
    real: list[Picture]
    held_out: list[Picture]
    other_real: list[Picture]
    """For the real-against-real row."""


class Sampler:
    """A sample is the start of a shuffle by content, so it barely changes when its set does."""

    def __init__(self, size: int | None, trials: int, seed: int) -> None:
        """With no `size`, there is one trial, of whole sets."""
        self.size = size
        self.trials = trials if size else 1
        self.seed = seed

    def _shuffled(self, pictures: Sequence[Picture], trial: int, side: str) -> list[Picture]:
        return sorted(pictures, key=lambda picture: shuffle_key(picture.view.image, f"{self.seed} {trial} {side}"))

    def real_trials(self, real: Sequence[Picture], held_out: Sequence[Picture]) -> list[Trial]:
        trials = []
        for trial in range(self.trials):
            order = self._shuffled(real, trial, "real")
            size = self.size or len(real)
            other_real = order[size : 2 * size] if len(order) >= 2 * size else []
            held_out_sample = self._shuffled(held_out, trial, "real")[: self.size]
            trials.append(Trial(order[:size], held_out_sample, other_real))
        return trials

    def draw(self, pictures: Sequence[Picture], trial: int) -> list[Picture]:
        """With replacement only if there are too few."""
        if self.size and 1 < len(pictures) < self.size:
            picks = seeded_random(f"{self.seed} {trial}").integers(len(pictures), size=self.size)
            return [pictures[index] for index in picks]
        return self._shuffled(pictures, trial, "synthetic")[: self.size]
