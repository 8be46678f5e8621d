"""The test that says when an audit may stop. docs/effort.md has the argument."""

import bisect
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Flags = NDArray[np.bool_]

# The test bets on each of these shares of the stake being the gap between the limit and the truth.
_GAPS = np.array([0.3, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9])
_FIRST_SHARE = 0.85
_LEAST_SAVING = 0.1


def level(confidence: float, sample_number: int) -> float:
    """The chance of a false certificate that a pool's nth sample may take. Together they take 1 - confidence."""
    return (1 - confidence) * _FIRST_SHARE * (1 - _FIRST_SHARE) ** (sample_number - 1)


def allowed_wrong(max_error: float, usable: int) -> int:
    return math.floor(round(max_error * usable, 9))


def worth_certifying(unseen: float, allowed: int, images: int) -> bool:
    """Any bound allows the last few images to be skipped, even if every one of them is wrong."""
    return unseen >= allowed + _LEAST_SAVING * images


def settled_length(unseen: Flags, in_hand: int) -> int:
    """How much of a list annotators may have opened, if at most `in_hand` tasks are open at once."""
    waiting = np.flatnonzero(unseen)
    return int(waiting[in_hand - 1]) + 1 if len(waiting) >= in_hand else len(unseen)


@dataclass(frozen=True)
class Sample:
    """A list of images, in which a drawn one was picked uniformly from itself and all that follow."""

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
        # Were the claim false, each draw had at least this many wrong images to pick from.
        least_wrong = allowed + 1 - (np.cumsum(self.unseen) - self.unseen) + np.cumsum(self.wrong[::-1])[::-1]
        if_false = (least_wrong[draws] / left).clip(1e-12, 1 - 1e-12)
        if_true = (if_false - _GAPS[:, None] * self.stake / left).clip(min=0)
        odds = np.where(self.right[draws], (1 - if_true) / (1 - if_false), if_true / if_false)
        with np.errstate(divide="ignore"):
            mixed = np.logaddexp.reduce(np.log(odds).cumsum(axis=1), axis=0) - math.log(len(_GAPS))
        return float(mixed.max(initial=0))

    def most_wrong(self, risk: float) -> int:
        """An upper bound on the wrong images among the unseen, which fails with at most this chance, ever."""
        return bisect.bisect_left(range(len(self.drawn)), -math.log(risk), key=self.evidence)
