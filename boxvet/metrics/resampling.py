"""COCO mAP on many resamples of the images, from one matching of the boxes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats
from boxvet.metrics.detection import match

_CELLS_AT_ONCE = 4_000_000


def resampled_map(
    truth: Sequence[Boxes], predicted: Sequence[Boxes], class_count: int, crowds: Sequence[Boxes], counts: NDArray[Any]
) -> Floats:
    """`counts` says, for each resample and image, how often the image is taken."""
    evaluation, by_class = match(truth, predicted, class_count, crowds), defaultdict(list)
    for image in filter(None, evaluation.evalImgs):
        by_class[image["category_id"]].append(image)
    totals, classes = np.zeros((2, len(counts)))
    for images in by_class.values():
        weights = counts[:, [image["image_id"] for image in images]].astype(np.float32)
        objects = weights.astype(float) @ [np.count_nonzero(image["gtIgnore"] == 0) for image in images]
        order = np.argsort(-np.concatenate([image["dtScores"] for image in images]), kind="stable")
        owners = np.repeat(np.arange(len(images)), [len(image["dtScores"]) for image in images])[order]
        matched, ignored = (
            np.hstack([image[key] for image in images])[:, order] > 0 for key in ("dtMatches", "dtIgnore")
        )
        for hits, skipped in zip(matched, ignored, strict=True):
            area = _area(weights, owners[~skipped], hits[~skipped], objects, evaluation.params.recThrs)
            totals += area / len(matched)
        classes += objects > 0
    return np.asarray(totals / np.where(classes > 0, classes, np.nan))


def _area(weights: NDArray[Any], owners: NDArray[Any], hits: NDArray[Any], objects: Floats, levels: Floats) -> Floats:
    """Precision peaks only at hits, so the detections between two of them are counted in one sum."""
    from scipy.sparse import csr_array

    count = int(hits.sum())
    if not count:
        return np.zeros(len(weights))
    next_hit = np.cumsum(hits) - hits
    up_to_hit = csr_array((np.ones(len(hits), np.float32), (owners, next_hit)), shape=(weights.shape[1], count + 1))
    areas = []
    for rows in np.array_split(np.arange(len(weights)), len(weights) * count // _CELLS_AT_ONCE + 1):
        found = weights[rows][:, owners[hits]].cumsum(axis=1, dtype=float)
        precision = found / np.maximum((weights[rows] @ up_to_hit)[:, :count].cumsum(axis=1, dtype=float), 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        reached = levels.searchsorted(found / np.maximum(objects[rows, None], 1), side="right")
        areas.append((envelope * np.diff(reached, prepend=0)).sum(axis=1) / len(levels))
    return np.concatenate(areas)
