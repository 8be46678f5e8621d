"""COCO's average precision, of a set of images or of many resamples of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats
from boxvet.metrics.matching import SIZES, Matches, match

_RECALLS = np.linspace(0, 1, 101)
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class AveragePrecision:
    """A figure is NaN where there is no true box to find."""

    map: float
    map50: float
    ap50_by_class: list[float]
    ap_by_class: list[float]
    map_by_size: dict[str, float]
    """For COCO's small, medium and large objects, which part at 32 and 96 pixels squared."""


def average_precision(
    truth: Sequence[Boxes],
    predicted: Sequence[Boxes],
    class_count: int,
    crowds: Sequence[Boxes] = (),
    pixels: Sequence[int] = (),
) -> AveragePrecision:
    """COCO mAP@0.50:0.95 and mAP@0.50 up to the `detection_limit` of the truth. IoU does not depend on image size.

    A detection inside one of an image's `crowds` counts neither way. The sizes need each image's count of `pixels`.
    """
    sizes = SIZES if pixels else ("all",)
    ap = {size: np.full(class_count, np.nan) for size in sizes}
    ap50 = np.full(class_count, np.nan)
    each_image_once = np.ones((1, len(truth)))
    for size, class_id, matches in match(truth, predicted, class_count, crowds, pixels):
        by_threshold = _by_threshold(matches, each_image_once)
        ap[size][class_id] = by_threshold.mean()
        if size == "all":
            ap50[class_id] = by_threshold[0, 0]
    return AveragePrecision(
        map=_mean(ap["all"]),
        map50=_mean(ap50),
        ap50_by_class=ap50.tolist(),
        ap_by_class=ap["all"].tolist(),
        map_by_size={size: _mean(ap[size]) for size in sizes if size != "all"},
    )


def resampled_map(
    truth: Sequence[Boxes], predicted: Sequence[Boxes], class_count: int, crowds: Sequence[Boxes], counts: NDArray[Any]
) -> Floats:
    """`counts` says, for each resample and image, how often the image is taken."""
    by_class = [
        _by_threshold(matches, counts).mean(axis=0) for *_, matches in match(truth, predicted, class_count, crowds)
    ]
    by_resample = np.reshape(by_class, (-1, len(counts))).T
    return np.array([_mean(class_aps) for class_aps in by_resample])


def _mean(values: Floats) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else math.nan


def _by_threshold(matches: Matches, counts: NDArray[Any]) -> Floats:
    """The average precision for each IoU threshold and resample; NaN where that has no object to find."""
    weights = counts[:, matches.images].astype(np.float32)
    objects = weights.astype(float) @ matches.objects
    order = np.argsort(-matches.scores, kind="stable")
    owners = np.repeat(np.arange(len(matches.images)), matches.detections)[order]
    areas = [
        _area(weights, owners[~ignored], hits[~ignored], objects)
        for hits, ignored in zip(matches.hits[:, order], matches.ignored[:, order], strict=True)
    ]
    return np.where(objects > 0, areas, np.nan)


def _area(weights: NDArray[Any], owners: NDArray[Any], hits: NDArray[Any], objects: Floats) -> Floats:
    """The area under the precision-recall curve, for each resample.

    `weights` says how often each resample takes each image, and `owners` is each detection's image, most confident
    first. Precision peaks only at hits, so the detections between two of them are counted in one sum.
    """
    from scipy.sparse import csr_array

    count = int(hits.sum())
    if not count:
        return np.zeros(len(weights))
    next_hit = np.cumsum(hits) - hits
    up_to_hit = csr_array((np.ones(len(hits), np.float32), (owners, next_hit)), shape=(weights.shape[1], count + 1))
    areas = []
    block_count = len(weights) * count // _CELLS_AT_ONCE + 1
    for rows in np.array_split(np.arange(len(weights)), block_count):
        found = weights[rows][:, owners[hits]].cumsum(axis=1, dtype=float)
        detected = (weights[rows] @ up_to_hit)[:, :count].cumsum(axis=1, dtype=float)
        precision = found / np.maximum(detected, 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        recall = found / np.maximum(objects[rows, None], 1)
        reached = _RECALLS.searchsorted(recall, side="right")
        areas.append((envelope * np.diff(reached, prepend=0)).sum(axis=1) / len(_RECALLS))
    return np.concatenate(areas)
