"""A second opinion on boxes: linear models on embeddings of what the boxes hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats, iou
from boxvet.labeling.maths.fusion import Opinion
from boxvet.labeling.maths.grouping import Groups

# A box that overlaps a crop this much needs no crop of its own.
_NEAR_ENOUGH = 0.6
_SAME_OBJECT = 0.5
# For embeddings that are centred and scaled to a mean squared length of 1.
_CLASS_PENALTY, _WORTH_PENALTY = 0.2, 1.0


class Crops(NamedTuple):
    """Some boxes of one image, and their embeddings."""

    corners: Floats
    embeddings: NDArray[np.float32]


class KnownCrops(NamedTuple):
    crops: Crops
    truth: Boxes
    proposed: int
    """How many of the first crops are proposers' boxes. The others are true boxes, and teach only classes."""


def boxes_to_crop(proposed: Sequence[Boxes], most_each: int) -> Floats:
    """Each proposer's most confident boxes, without those near an earlier one.

    So a proposer that joins later changes none of the crops that have been embedded.
    """
    xyxy = np.concatenate([boxes.xyxy[np.argsort(-boxes.scores, kind="stable")[:most_each]] for boxes in proposed])
    is_near = np.tril(iou(xyxy, xyxy) >= _NEAR_ENOUGH, -1)
    is_kept = np.ones(len(xyxy), dtype=bool)
    for index in np.flatnonzero(is_near.any(axis=1)):
        is_kept[index] = not (is_near[index] & is_kept).any()
    return xyxy[is_kept]


def with_missed(corners: Floats, truth: Boxes) -> Floats:
    is_missed = iou(truth.xyxy, corners).max(axis=1, initial=0) < _NEAR_ENOUGH
    return np.concatenate([corners, truth.xyxy[is_missed]])


class _Linear(NamedTuple):
    weights: Floats
    offsets: Floats

    def __call__(self, embeddings: NDArray[np.float32]) -> Floats:
        return np.asarray(embeddings @ self.weights + self.offsets, dtype=np.float64)


@dataclass(frozen=True)
class CropClassifier:
    class_count: int
    classes: _Linear | None
    worth: _Linear | None
    """How well a box fits an object, which also tells what reviewers delete."""

    def opinion(self, groups: Groups, crops: Crops) -> Opinion:
        class_scores, worth = np.zeros((len(groups), self.class_count)), np.zeros(len(groups))
        overlaps = iou(groups.mean_corners, crops.corners)
        has_seen = overlaps.max(axis=1, initial=0) >= _SAME_OBJECT
        if has_seen.any():
            embeddings = crops.embeddings[overlaps[has_seen].argmax(axis=1)]
            if self.classes:
                class_scores[has_seen] = self.classes(embeddings)
            if self.worth:
                worth[has_seen] = self.worth(embeddings)[:, 0]
        return Opinion(has_seen, class_scores, worth)


def fit_crop_classifier(known: Sequence[KnownCrops], class_count: int) -> CropClassifier:
    class_inputs, classes, worth_inputs, worths = [], [], [], []
    for (corners, embeddings), truth, proposed in known:
        overlaps = iou(corners, truth.xyxy)
        best_overlaps = overlaps.max(axis=1, initial=0)
        worth_inputs += list(embeddings[:proposed])
        worths += best_overlaps[:proposed].tolist()
        for row in np.flatnonzero(best_overlaps >= _SAME_OBJECT):
            class_inputs.append(embeddings[row])
            classes.append(truth.classes[overlaps[row].argmax()])
    return CropClassifier(
        class_count,
        _ridge(class_inputs, np.eye(class_count)[classes], _CLASS_PENALTY),
        _ridge(worth_inputs, np.array(worths)[:, None], _WORTH_PENALTY),
    )


def _ridge(inputs: Sequence[NDArray[np.float32]], targets: Floats, penalty: float) -> _Linear | None:
    from sklearn.linear_model import Ridge

    table = np.array(inputs)
    spread = table.var(axis=0).sum() if len(inputs) else 0
    if not spread:
        return None
    model = Ridge(penalty * spread).fit(table, targets)
    return _Linear(model.coef_.reshape(targets.shape[1], -1).T, model.intercept_)
