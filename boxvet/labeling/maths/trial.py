"""The one test that every new way of proposing boxes must pass: held-out images must be cheaper to correct."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxvet.labeling.maths.edits import Work, work
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.maths.thresholds import Cut, Example, choose_cut

LEAST_GAIN = 0.03
"""Of the correcting seconds. A smaller gain is not worth renewing tasks for."""


class Cost(NamedTuple):
    work: Work
    weight: float


@dataclass(frozen=True)
class Comparison:
    images: int
    seconds_before: float
    seconds_after: float
    """Spent on correcting."""
    standard_error: float
    """Of the difference."""

    @property
    def gain(self) -> float:
        """The share of the correcting that is saved."""
        return 1 - self.seconds_after / self.seconds_before if self.seconds_before else 0.0

    def wins(self, least_gain: float = LEAST_GAIN) -> bool:
        return self.gain >= least_gain and self.seconds_before - self.seconds_after > self.standard_error


def held_out_costs(
    examples: Sequence[Example], class_count: int, least_iou: float, fixed_threshold: float | None = None
) -> list[Cost]:
    """What each example needs. Each half is cut with thresholds that were chosen on the other."""
    if fixed_threshold:
        cuts = [Cut.fixed(fixed_threshold, class_count)] * 2
    else:
        cuts = [choose_cut(other_half, class_count, least_iou) for other_half in (examples[1::2], examples[::2])]
    return [
        Cost(work(cuts[index % 2].apply(candidates), truth, Tolerance(least_iou, size)), weight)
        for index, (candidates, truth, size, weight) in enumerate(examples)
    ]


def compare(before: Sequence[Cost], after: Sequence[Cost]) -> Comparison:
    """Both are about the same images, in the same order."""
    old, new = (np.array([cost.weight * cost.work.correcting for cost in costs]) for costs in (before, after))
    # One image is no evidence, however much it gains.
    standard_error = (old - new).std(ddof=1) * np.sqrt(len(old)) if len(old) > 1 else np.inf
    return Comparison(len(old), float(old.sum()), float(new.sum()), float(standard_error))
