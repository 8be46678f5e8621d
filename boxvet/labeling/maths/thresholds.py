"""Chooses which of the teacher's boxes to show, so that correcting them costs least."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats, iou
from boxvet.labeling.maths.edits import CHECK, DELETE, DRAW, LOOK, seconds_saved_by_showing, work
from boxvet.labeling.maths.right_box import Size, Tolerance

LEAST_CONFIDENCE = 0.05
"""The teacher's boxes down to this are kept as candidates."""
_THRESHOLDS = np.linspace(LEAST_CONFIDENCE, 0.95, 46)
_OVERLAPS = (1.0, 0.5, 0.3)
# A box that comes twice, with rival classes, is only ever shown once.
_SAME_BOX = 0.9999
# In logits. A box counts partly for thresholds near its score, so that no single box decides.
_BLUR = 0.15
# Imaginary boxes that are right as often as their scores say. They decide where there is no evidence.
_IMAGINED = np.linspace(0.05, 0.95, 10)
# A class with few boxes borrows from the evidence of all classes, which counts as this many doubtful boxes of its own.
_BORROWED_BOXES = 20
_DOUBTFUL = 0.7


class Example(NamedTuple):
    candidates: Boxes
    truth: Boxes
    size: Size
    weight: float = 1.0


@dataclass(frozen=True)
class Cut:
    thresholds: Sequence[float]
    """The least confidence, for each class."""
    first_thresholds: Sequence[float]
    """The same for an image's most confident box. In a picture that was made to show an object, a weak box is
    right far more often if it is the only one."""
    overlap: float = 1.0
    """A box is hidden if its IoU with a more confident one, of any class, is above this."""

    @classmethod
    def fixed(cls, conf: float, class_count: int) -> Cut:
        return cls([conf] * class_count, [conf] * class_count)

    def apply(self, candidates: Boxes) -> Boxes:
        boxes = _without_doubles(candidates, self.overlap)
        least = np.where(
            _is_first(boxes), np.take(self.first_thresholds, boxes.classes), np.take(self.thresholds, boxes.classes)
        )
        return boxes[boxes.scores >= least]


def _is_first(boxes: Boxes) -> NDArray[np.bool_]:
    """Marks the image's most confident box, and any that tie with it."""
    return np.asarray(boxes.scores == boxes.scores.max(initial=0))


def _without_doubles(boxes: Boxes, overlap: float) -> Boxes:
    """Non-maximum suppression across classes."""
    if len(boxes) < 2:
        return boxes
    boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
    hides = np.triu(iou(boxes.xyxy, boxes.xyxy) > min(overlap, _SAME_BOX), 1)
    kept = np.ones(len(boxes), dtype=bool)
    for index in np.flatnonzero(hides.any(axis=1)):
        if kept[index]:
            kept &= ~hides[index]
    return boxes[kept]


def choose_cut(examples: Sequence[Example], class_count: int, least_iou: float) -> Cut:
    """Of equally good cuts, the one that hides no overlapping box."""
    options = [_best_cut(examples, class_count, least_iou, overlap) for overlap in _OVERLAPS]
    _, cut = max(options, key=lambda option: round(option.seconds_saved, 6))
    return cut


class _Option(NamedTuple):
    seconds_saved: float
    """Against showing no box."""
    cut: Cut


def _best_cut(examples: Sequence[Example], class_count: int, least_iou: float, overlap: float) -> _Option:
    columns = [np.empty((5, 0))]
    for candidates, truth, size, weight in examples:
        boxes = _without_doubles(candidates, overlap)
        seconds = seconds_saved_by_showing(boxes, truth, Tolerance(least_iou, size))
        columns.append(np.stack([_is_first(boxes), boxes.classes, boxes.scores, seconds, np.full(len(boxes), weight)]))
    table = np.hstack(columns)
    is_first, box_columns = table[0].astype(bool), table[1:]
    saved_by_others, thresholds = _best_thresholds(box_columns[:, ~is_first], class_count)
    saved_by_first, first_thresholds = _best_thresholds(box_columns[:, is_first], class_count)
    return _Option(saved_by_others + saved_by_first, Cut(thresholds, first_thresholds, overlap))


def _best_thresholds(boxes: Floats, class_count: int) -> tuple[float, list[float]]:
    """The seconds saved, and each class's threshold. `boxes` has a column for each box."""
    classes, scores, seconds, weights = boxes
    saved = np.zeros((class_count, len(_THRESHOLDS)))
    np.add.at(saved, classes.astype(int), weights[:, None] * _seconds_saved(scores, seconds))
    imagined_seconds = _IMAGINED * DRAW - (1 - _IMAGINED) * DELETE - CHECK
    pooled = saved.sum(axis=0) + _seconds_saved(_IMAGINED, imagined_seconds).sum(axis=0)
    doubtful = weights[scores < _DOUBTFUL].sum() + len(_IMAGINED)
    best = (saved + pooled * _BORROWED_BOXES / doubtful).argmax(axis=1)
    return float(saved[np.arange(class_count), best].sum()), _THRESHOLDS[best].round(2).tolist()


def _seconds_saved(scores: Floats, seconds: Floats) -> Floats:
    """For each box and threshold, from the seconds that the box saves if it is shown."""
    shown = 1 / (1 + np.exp((logit(_THRESHOLDS) - logit(scores)[:, None]) / _BLUR))
    return np.asarray(shown * seconds[:, None])


def logit(shares: Floats) -> Floats:
    shares = np.clip(shares, 0.001, 0.999)
    return np.asarray(np.log(shares / (1 - shares)))


def correction_seconds(examples: Sequence[Example], cut: Cut, least_iou: float) -> float:
    """The time that correcting takes, beyond what it takes to look at the images and check their true boxes."""
    extra_seconds = []
    for candidates, truth, size, weight in examples:
        seconds = work(cut.apply(candidates), truth, Tolerance(least_iou, size)).seconds
        extra_seconds.append(weight * (seconds - LOOK - CHECK * len(truth)))
    return sum(extra_seconds)
