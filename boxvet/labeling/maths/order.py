"""The queue of an audit that may stop early: risky images and random draws, mixed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats
from boxvet.labeling.maths.bound import Flags
from boxvet.labeling.maths.edits import DRAW

# A draw says more once the risky images are out of the way, so most draws come after them.
_EARLY_DRAWS, _LATE_DRAWS = 0.15, 0.95
_STEPS = 60
# What betting on several gaps at once costs, in the units of the evidence.
_HEDGING = 0.2


class Forecast(NamedTuple):
    risky: int
    """How many of the riskiest images to review."""
    reviews: int
    """With the draws that the rest will need."""

    @property
    def risky_places(self) -> int:
        """How far into the list the risky images reach."""
        return round(self.risky / (1 - _EARLY_DRAWS))


def forecast(chances: Floats, seconds: Floats, allowed: int, evidence_needed: float) -> Forecast:
    """The cheapest way to a certificate, for images in order of risk that take `seconds` to check.

    A wrong forecast wastes time, but cannot make a certificate false.
    """
    count = len(chances)
    if count <= allowed:
        return Forecast(0, 0)
    # Finely at the low end, as a large pool needs a small share of draws.
    shares = np.linspace(0, 1, _STEPS + 1) ** 2
    risky, sampled = np.unique((shares[:-1] * count).astype(int))[:, None], shares[1:]
    rest = count - risky
    rest_wrong, rest_seconds = (np.cumsum(each[::-1])[::-1][risky] for each in (chances, seconds + DRAW * chances))
    if_true = (rest_wrong / rest).clip(1e-6, 1 - 1e-6)
    gap = allowed + 1 - rest_wrong * (1 - sampled)
    if_false = (if_true + gap.clip(min=0) / (rest * (1 - sampled / 2))).clip(max=1 - 1e-9)
    per_draw = if_true * np.log(if_true / if_false) + (1 - if_true) * np.log((1 - if_true) / (1 - if_false))
    enough = (sampled * rest * per_draw >= evidence_needed + _HEDGING) | (sampled == 1)
    saved = np.where(enough, rest_seconds * (1 - sampled), -1)
    row, column = np.unravel_index(saved.argmax(), saved.shape)
    return Forecast(int(risky[row, 0]), round(float(risky[row, 0] + sampled[column] * rest[row, 0])))


def interleave(count: int, risky: int, random: np.random.Generator) -> tuple[NDArray[np.intp], Flags]:
    """An order for `count` images that are numbered by risk, and which of its places are draws."""
    shuffled, coins = iter(random.permutation(count).tolist()), random.random(count).tolist()
    listed, riskiest = [False] * count, 0
    order, drawn = [], []
    for coin in coins:
        while listed[riskiest]:
            riskiest += 1
        drawn.append(coin < (_EARLY_DRAWS if riskiest < risky else _LATE_DRAWS))
        order.append(next(image for image in shuffled if not listed[image]) if drawn[-1] else riskiest)
        listed[order[-1]] = True
    return np.array(order, dtype=np.intp), np.array(drawn, dtype=bool)
