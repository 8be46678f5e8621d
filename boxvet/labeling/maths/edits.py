"""What a reviewer must do to put a proposal right, and what that costs."""

from typing import NamedTuple

import numpy as np

from boxvet.boxes import Boxes, Floats, iou
from boxvet.labeling.maths.right_box import Tolerance

# The modelled seconds that it takes to look at an image, and to do each thing to a box.
LOOK = 2.0
CHECK = 0.5
DELETE = 2.0
RELABEL = 2.0
ADJUST = 4.0
DRAW = 7.0
ADJUSTABLE_IOU = 0.3
"""A box that overlaps its object less than this is deleted and drawn again."""
_REPLACE = DELETE + DRAW
# Outweighs any saving, so that no right box is given up to mend two others more cheaply.
_RIGHT_FIRST = 1000.0


class Pair(NamedTuple):
    """A proposed box that stays, and the true box that it is or becomes."""

    proposed: int
    true: int
    needs_adjusting: bool
    needs_relabelling: bool


class Work(NamedTuple):
    """What a reviewer does to one proposal."""

    shown: int
    deleted: int = 0
    drawn: int = 0
    adjusted: int = 0
    relabelled: int = 0
    edits: int = 0
    """The boxes that needed any of this, each counted once."""

    @property
    def correcting(self) -> float:
        """The seconds that better boxes could save."""
        return DELETE * self.deleted + DRAW * self.drawn + ADJUST * self.adjusted + RELABEL * self.relabelled

    @property
    def seconds(self) -> float:
        return LOOK + CHECK * self.shown + self.correcting


def savings(proposal: Boxes, truth: Boxes, tolerance: Tolerance) -> Floats:
    """For each proposed and each true box, the seconds saved by mending the one and not drawing the other."""
    is_close = tolerance.is_close(proposal, truth)
    is_other_class = proposal.classes[:, None] != truth.classes
    overlaps = iou(proposal.xyxy, truth.xyxy)
    mending = np.where(is_close, 0, ADJUST) + np.where(is_other_class, RELABEL, 0)
    return np.where(is_close | (overlaps >= ADJUSTABLE_IOU), _REPLACE - mending, 0)


def pair_up(proposal: Boxes, truth: Boxes, tolerance: Tolerance) -> list[Pair]:
    """The cheapest way to mend a proposal. Boxes in no pair are deleted or drawn."""
    from scipy.optimize import linear_sum_assignment

    saved_by_pair = savings(proposal, truth, tolerance)
    worth = np.where(saved_by_pair == _REPLACE, _RIGHT_FIRST, saved_by_pair)
    pairs = []
    for proposed, true in zip(*linear_sum_assignment(worth, maximize=True), strict=True):
        if saved_by_pair[proposed, true]:
            needs_adjusting = _REPLACE - saved_by_pair[proposed, true] >= ADJUST
            needs_relabelling = proposal.classes[proposed] != truth.classes[true]
            pairs.append(Pair(int(proposed), int(true), bool(needs_adjusting), bool(needs_relabelling)))
    return pairs


def work(proposal: Boxes, truth: Boxes, tolerance: Tolerance) -> Work:
    pairs = pair_up(proposal, truth, tolerance)
    deleted, drawn = len(proposal) - len(pairs), len(truth) - len(pairs)
    mended = sum(pair.needs_adjusting or pair.needs_relabelling for pair in pairs)
    return Work(
        shown=len(proposal),
        deleted=deleted,
        drawn=drawn,
        adjusted=sum(pair.needs_adjusting for pair in pairs),
        relabelled=sum(pair.needs_relabelling for pair in pairs),
        edits=deleted + drawn + mended,
    )


def is_wrong(proposal: Boxes, truth: Boxes | None, tolerance: Tolerance) -> bool:
    """The reviewer rejected the image (None), or would add, delete, relabel or adjust a box."""
    return truth is None or len(proposal) != len(truth) or work(proposal, truth, tolerance).edits > 0


def seconds_saved_by_showing(candidates: Boxes, truth: Boxes, tolerance: Tolerance) -> Floats:
    """What showing each box saves, given that all the more confident ones are shown.

    So a box's saving does not depend on weaker boxes, and holds for any threshold.
    """
    saved_by_pair = savings(candidates, truth, tolerance)
    overlaps = iou(candidates.xyxy, truth.xyxy)
    saved = np.full(len(candidates), -CHECK - DELETE)
    saved_so_far = np.zeros(len(truth))
    useful = np.flatnonzero(saved_by_pair.any(axis=1))
    for box in useful[np.argsort(-candidates.scores[useful], kind="stable")]:
        gains = (saved_by_pair[box] - saved_so_far).clip(min=0)
        # Gains differ by 2 seconds or more, so the overlap only settles ties.
        best = (gains + overlaps[box]).argmax()
        saved[box] += gains[best]
        saved_so_far[best] += gains[best]
    return saved
