"""Finds which boxes of several proposers are about the same object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats, Integers, iou

_SAME_OBJECT = 0.5
# If a proposer is this sure of a second box in one place, it sees two objects there, such as a rider and a bicycle.
_SURE = 0.5


@dataclass(frozen=True)
class Groups:
    """The objects that may be in one image. The arrays have a row for each, and then a column for each proposer."""

    corners: Floats
    """The mean of the proposer's boxes in the group, as `xyxy`. Zeros if it has none."""
    votes: NDArray[np.float32]
    """The proposer's highest confidence for each class."""
    has_looked: NDArray[np.bool_]
    """For each proposer, whether it has seen this image. If not, its silence says nothing."""

    def __len__(self) -> int:
        return len(self.corners)

    @property
    def scores(self) -> Floats:
        """Each proposer's confidence that there is an object."""
        return np.asarray(self.votes.max(axis=2), dtype=np.float64)

    @property
    def joint_scores(self) -> Floats:
        """The chance that at least one proposer is right, were they independent."""
        return np.asarray(1 - (1 - self.scores).prod(axis=1))

    @property
    def shares(self) -> Floats:
        """Each proposer's part in a group, by its squared confidence. A row adds up to 1."""
        weights = self.scores**2
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @property
    def mean_corners(self) -> Floats:
        return np.asarray((self.shares[:, :, None] * self.corners).sum(axis=1))


def group(proposed: Sequence[Boxes | None], class_count: int) -> Groups:
    """`proposed` has each proposer's candidates, or None if it has not seen the image."""
    has_looked = np.array([boxes is not None for boxes in proposed])
    each = [Boxes.from_rows() if boxes is None else boxes for boxes in proposed]
    owners = np.repeat(np.arange(len(each)), [len(boxes) for boxes in each])
    xyxy = np.concatenate([boxes.xyxy for boxes in each])
    classes = np.concatenate([boxes.classes for boxes in each])
    scores = np.concatenate([boxes.scores for boxes in each]).clip(min=1e-3)
    numbers = _group_numbers(xyxy, scores, owners)

    shape = (numbers.max(initial=-1) + 1, len(each))
    votes = np.zeros((*shape, class_count), dtype=np.float32)
    np.maximum.at(votes, (numbers, owners, classes), scores)
    # Squared, so that a proposer's weak second box barely moves its best one.
    weights = scores**2
    sums, total_weights = np.zeros((*shape, 4)), np.zeros((*shape, 1))
    np.add.at(sums, (numbers, owners), weights[:, None] * xyxy)
    np.add.at(total_weights, (numbers, owners), weights[:, None])
    return Groups(sums / total_weights.clip(min=1e-12), votes, has_looked)


def _group_numbers(xyxy: Floats, scores: Floats, owners: Integers) -> Integers:
    """The most confident box that is left starts a group, and takes in the boxes that overlap it."""
    numbers = np.full(len(scores), -1)
    by_confidence = np.argsort(-scores, kind="stable")
    overlaps = iou(xyxy, xyxy)
    count = 0
    for leader in by_confidence:
        if numbers[leader] >= 0:
            continue
        numbers[leader] = count
        near = np.flatnonzero((overlaps[leader] >= _SAME_OBJECT) & (numbers < 0))
        has_spoken = {owners[leader]}
        for other in near[np.argsort(-overlaps[leader, near], kind="stable")]:
            if scores[other] < _SURE:
                numbers[other] = count
            elif owners[other] not in has_spoken:
                numbers[other] = count
                has_spoken.add(owners[other])
        count += 1
    return numbers
