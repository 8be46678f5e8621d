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


class Layout(NamedTuple):
    """What the box metrics need to know of one image."""

    complexity: int
    stratum: int
    boxes: Floats
    """A row for each: class, whether it is difficult, size, shape, and its centre's x and y."""

    @classmethod
    def of(cls, boxes: Boxes, width: int = 1, height: int = 1) -> Layout:
        shares, sides = areas(boxes.xyxy), (boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).clip(min=1e-9)
        overlaps = iou(boxes.xyxy, boxes.xyxy)
        np.fill_diagonal(overlaps, 0)
        small, occluded = shares < SMALL, (overlaps > OCCLUDED).any(axis=1)
        shapes, centres = np.log(sides[:, 0] * width / (sides[:, 1] * height)), boxes.xyxy[:, :2] + sides / 2
        size_class = int(np.digitize(np.median(shares), _AREA_EDGES)) if len(boxes) else 0
        return cls(
            int(len(boxes) + small.sum() + np.sum(occluded)),
            int(np.digitize(len(boxes), _COUNT_EDGES)) * (len(_AREA_EDGES) + 1) + size_class,
            np.column_stack([boxes.classes, small | occluded, np.sqrt(shares), shapes, centres]),
        )


def compare_boxes(real: Sequence[Layout], synthetic: Sequence[Layout]) -> Scores:
    from scipy.stats import wasserstein_distance

    scores, sides = Scores(), (real, synthetic)
    if not real or not synthetic:
        scores.leave_out(BOX_METRICS, f"there is no {'synthetic' if real else 'real'} image")
        return scores
    per_image = {
        "object_count": [[len(image.boxes) for image in side] for side in sides],
        "complexity": [[image.complexity for image in side] for side in sides],
    }
    for name, values in per_image.items():
        scores.update({f"{name}_wass": float(wasserstein_distance(*values)), f"{name}_jsd": _jensen_shannon(*values)})
    scores["strata_jsd"] = _jensen_shannon(*([image.stratum for image in side] for side in sides))

    def per_box() -> list[float]:
        ours, theirs = (np.vstack([image.boxes for image in side]).T for side in sides)
        if not ours.size or not theirs.size:
            raise Undefined(f"the {'synthetic' if ours.size else 'real'} images have no box")
        size, shape, x, y = map(wasserstein_distance, ours[2:], theirs[2:], strict=True)
        return [abs(ours[1].mean() - theirs[1].mean()), size, shape, (x + y) / 2, _jensen_shannon(ours[0], theirs[0])]

    scores.attempt([name for name in BOX_METRICS if name not in scores], per_box)
    return scores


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
    """KD, as it is unbiased however few images a stratum has."""
    ours, theirs = (np.array([image.stratum for image in side]) for side in (real_layouts, synthetic_layouts))
    distances, weights = [], []
    for stratum in np.unique(ours):
        pair = real[ours == stratum].astype(np.float64), synthetic[theirs == stratum].astype(np.float64)
        if min(map(len, pair)) >= _FEWEST_IN_STRATUM:
            distances.append(kernel_distance(*pair, np.random.default_rng(seed)))
            weights.append(len(pair[0]))
    if not distances:
        raise Undefined(f"no stratum has {_FEWEST_IN_STRATUM} images of each kind")
    return float(np.average(distances, weights=weights))
