"""The test that says when an audit may stop. docs/effort.md has the argument."""

import bisect
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Flags = NDArray[np.bool_]

# The true number of wrong images is unknown, so the test averages over guesses at how far below the limit it lies.
# Each guess is a share of the sample's `stake`.
_GAPS = np.array([0.3, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9])
# Each sample of a pool takes this share of the risk that the earlier ones left.
_FIRST_SHARE = 0.85
# The share of the images that a certificate must spare, beyond those that it allows to be wrong.
_LEAST_SAVING = 0.1


def level(confidence: float, sample_number: int) -> float:
    """The chance of a false certificate that a pool's nth sample may take. Together they take 1 - confidence."""
    return (1 - confidence) * _FIRST_SHARE * (1 - _FIRST_SHARE) ** (sample_number - 1)


def allowed_wrong(max_error: float, usable: int) -> int:
    return math.floor(round(max_error * usable, 9))


def worth_certifying(unseen: float, allowed: int, images: int) -> bool:
    """Whether a certificate would say enough: the last `allowed` images can be skipped even if all are wrong."""
    return unseen >= allowed + _LEAST_SAVING * images


def settled_length(unseen: Flags, in_hand: int) -> int:
    """How much of a list annotators may have opened, if at most `in_hand` tasks are open at once."""
    waiting = np.flatnonzero(unseen)
    return int(waiting[in_hand - 1]) + 1 if len(waiting) >= in_hand else len(unseen)


@dataclass(frozen=True)
class Sample:
    """A list of images. Each that is `drawn` was picked uniformly from the images at its place and after it."""

    drawn: Flags
    right: Flags
    wrong: Flags
    """An image is neither right nor wrong until a reviewer has decided."""
    unseen: Flags
    """Those that a certificate would cover."""
    settled: int
    """The list is final up to here."""
    stake: float
    """About how many images may be wrong. It is fixed before the first draw."""

    def evidence(self, allowed: int) -> float:
        """The logarithm of the evidence that at most `allowed` of the unseen images are wrong."""
        if self.unseen.sum() <= allowed:
            return math.inf
        draws = np.flatnonzero(self.drawn[: self.settled])
        left = len(self.drawn) - draws
        unseen_before = np.cumsum(self.unseen) - self.unseen
        wrong_from_here = np.cumsum(self.wrong[::-1])[::-1]
        # Were the claim false, each draw had at least this many wrong images to pick from.
        least_wrong = allowed + 1 - unseen_before + wrong_from_here
        # The chance that a draw is wrong if the claim is false, and if it is true by each of the gaps.
        if_false = (least_wrong[draws] / left).clip(1e-12, 1 - 1e-12)
        if_true = (if_false - _GAPS[:, None] * self.stake / left).clip(min=0)
        odds = np.where(self.right[draws], (1 - if_true) / (1 - if_false), if_true / if_false)
        with np.errstate(divide="ignore"):
            evidence_by_gap = np.log(odds).cumsum(axis=1)
            after_each_draw = np.logaddexp.reduce(evidence_by_gap, axis=0) - math.log(len(_GAPS))
        return float(after_each_draw.max(initial=0))

    def most_wrong(self, risk: float) -> int:
        """An upper bound on the wrong images among the unseen.

        It fails with a chance of at most `risk`, however often it is checked while the reviews come in.
        """
        return bisect.bisect_left(range(len(self.drawn)), -math.log(risk), key=self.evidence)
