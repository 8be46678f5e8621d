"""What "wrong" means, and what putting it right costs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, iou

# Modelled seconds: to look at an image, and to check, delete and draw a box.
LOOK, CHECK, DELETE, DRAW = 2.0, 0.5, 2.0, 7.0


class Work(NamedTuple):
    """What a reviewer does to one proposal. A box of the wrong class or too far off is deleted and drawn again."""

    shown: int
    deleted: int
    drawn: int

    @property
    def edits(self) -> int:
        return self.deleted + self.drawn

    @property
    def seconds(self) -> float:
        return LOOK + CHECK * self.shown + DELETE * self.deleted + DRAW * self.drawn


def right_boxes(proposal: Boxes, truth: Boxes, least_iou: float) -> NDArray[np.bool_]:
    """Which boxes have a true box of their own class to themselves.

    Confident boxes choose first, so hiding the others changes nothing for them.
    """
    right = np.zeros(len(proposal), dtype=bool)
    overlaps = iou(proposal.xyxy, truth.xyxy) * (proposal.classes[:, None] == truth.classes)
    fits = overlaps >= least_iou - 1e-9
    hopeful = np.flatnonzero(fits.any(axis=1))
    for index in hopeful[np.argsort(-proposal.scores[hopeful], kind="stable")]:
        if fits[index, best := overlaps[index].argmax()]:
            right[index], overlaps[:, best], fits[:, best] = True, 0, False
    return right


def work(proposal: Boxes, truth: Boxes, least_iou: float) -> Work:
    right = int(right_boxes(proposal, truth, least_iou).sum())
    return Work(len(proposal), len(proposal) - right, len(truth) - right)


def is_wrong(proposal: Boxes, truth: Boxes | None, least_iou: float) -> bool:
    """The reviewer rejected the image (None), added, deleted or relabelled a box, or moved one below `least_iou`."""
    return truth is None or work(proposal, truth, least_iou).edits > 0
