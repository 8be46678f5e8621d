"""Metrics of where the boxes are, which need no encoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats, areas, iou
from boxvet.metrics.arrays import Points
from boxvet.metrics.catalogue import BOX_METRICS, Scores, Undefined
from boxvet.metrics.distances import kernel_distance
from boxvet.metrics.regime import SMALL

OCCLUDED = 0.1
"""A box is occluded if its IoU with another is above this."""
# A stratum starts at each of these counts of boxes, and at each of these shares of the image for the median box.
_COUNT_EDGES, _AREA_EDGES = (1, 2, 5), (SMALL, 0.1)
_FEWEST_IN_STRATUM = 5
# The columns of `Layout.boxes`.
_CLASS, _IS_DIFFICULT, _SIZE, _SHAPE, _CENTRE_X, _CENTRE_Y = range(6)


class Layout(NamedTuple):
    """What the box metrics need to know of one image."""

    complexity: int
    stratum: int
    boxes: Floats
    """A row for each: class, whether it is difficult, size, shape, and its centre's x and y."""

    @classmethod
    def of(cls, boxes: Boxes, width: int = 1, height: int = 1) -> Layout:
        shares = areas(boxes.xyxy)
        sides = (boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).clip(min=1e-9)
        overlaps = iou(boxes.xyxy, boxes.xyxy)
        np.fill_diagonal(overlaps, 0)
        small = shares < SMALL
        occluded = (overlaps > OCCLUDED).any(axis=1)
        shapes = np.log(sides[:, 0] * width / (sides[:, 1] * height))
        centres = boxes.xyxy[:, :2] + sides / 2
        count_class = int(np.digitize(len(boxes), _COUNT_EDGES))
        size_class = int(np.digitize(np.median(shares), _AREA_EDGES)) if len(boxes) else 0
        return cls(
            complexity=int(len(boxes) + small.sum() + np.sum(occluded)),
            stratum=count_class * (len(_AREA_EDGES) + 1) + size_class,
            boxes=np.column_stack([boxes.classes, small | occluded, np.sqrt(shares), shapes, centres]),
        )


def compare_boxes(real: Sequence[Layout], synthetic: Sequence[Layout]) -> Scores:
    from scipy.stats import wasserstein_distance

    scores = Scores()
    if not real or not synthetic:
        scores.leave_out(BOX_METRICS, f"there is no {'synthetic' if real else 'real'} image")
        return scores
    per_image = {
        "object_count": ([len(image.boxes) for image in real], [len(image.boxes) for image in synthetic]),
        "complexity": ([image.complexity for image in real], [image.complexity for image in synthetic]),
    }
    for name, (real_values, synthetic_values) in per_image.items():
        scores[f"{name}_wass"] = float(wasserstein_distance(real_values, synthetic_values))
        scores[f"{name}_jsd"] = _jensen_shannon(real_values, synthetic_values)
    scores["strata_jsd"] = _jensen_shannon(_strata(real), _strata(synthetic))

    def per_box() -> list[float]:
        """The rest of `BOX_METRICS`, in their order."""
        ours = np.vstack([image.boxes for image in real]).T
        theirs = np.vstack([image.boxes for image in synthetic]).T
        if not ours.size or not theirs.size:
            raise Undefined(f"the {'synthetic' if ours.size else 'real'} images have no box")
        size, shape, x, y = (
            wasserstein_distance(ours[column], theirs[column]) for column in (_SIZE, _SHAPE, _CENTRE_X, _CENTRE_Y)
        )
        difficult_gap = abs(ours[_IS_DIFFICULT].mean() - theirs[_IS_DIFFICULT].mean())
        return [difficult_gap, size, shape, (x + y) / 2, _jensen_shannon(ours[_CLASS], theirs[_CLASS])]

    scores.attempt([name for name in BOX_METRICS if name not in scores], per_box)
    return scores


def _strata(layouts: Sequence[Layout]) -> NDArray[Any]:
    return np.array([image.stratum for image in layouts])


def _jensen_shannon(first: Sequence[int] | NDArray[Any], second: Sequence[int] | NDArray[Any]) -> float:
    """The divergence, in bits, between two samples of whole numbers."""
    from scipy.special import rel_entr

    bins = int(max(np.max(first), np.max(second))) + 1
    shares = np.array(
        [np.bincount(np.asarray(side, dtype=int), minlength=bins) / len(side) for side in (first, second)]
    )
    return float(rel_entr(shares, shares.mean(axis=0)).sum() / 2 / np.log(2))


def strata_distance(
    real: Points, real_layouts: Sequence[Layout], synthetic: Points, synthetic_layouts: Sequence[Layout], seed: int
) -> float:
    """The distance within each stratum, weighted by the real images. It is KD, which is unbiased for few images."""
    real_strata, synthetic_strata = _strata(real_layouts), _strata(synthetic_layouts)
    distances, weights = [], []
    for stratum in np.unique(real_strata):
        ours = real[real_strata == stratum].astype(np.float64)
        theirs = synthetic[synthetic_strata == stratum].astype(np.float64)
        if min(len(ours), len(theirs)) >= _FEWEST_IN_STRATUM:
            distances.append(kernel_distance(ours, theirs, np.random.default_rng(seed)))
            weights.append(len(ours))
    if not distances:
        raise Undefined(f"no stratum has {_FEWEST_IN_STRATUM} images of each kind")
    return float(np.average(distances, weights=weights))
