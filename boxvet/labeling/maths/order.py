"""The queue of an audit that may stop early: risky images and random draws, mixed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats
from boxvet.labeling.maths.bound import Flags
from boxvet.labeling.maths.edits import DRAW

# The share of places that are random draws, while risky images are left and after that. A draw is better evidence
# once the risky images are out of the way, so most draws come late.
_EARLY_DRAWS, _LATE_DRAWS = 0.15, 0.95
_STEPS = 60
# The test averages over several gaps, and so gathers about this much less evidence than the true gap alone would.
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
    # The shares to try are closer together at the low end, since a large pool needs a small share of draws.
    shares = np.linspace(0, 1, _STEPS + 1) ** 2
    # The plans form a table: a row for each number of risky images, and a column for each share drawn from the rest.
    risky = np.unique((shares[:-1] * count).astype(int))[:, None]
    sampled = shares[1:]
    rest = count - risky
    rest_wrong = _sums_to_end(chances)[risky]
    rest_seconds = _sums_to_end(seconds + DRAW * chances)[risky]
    if_true = (rest_wrong / rest).clip(1e-6, 1 - 1e-6)
    gap = allowed + 1 - rest_wrong * (1 - sampled)
    if_false = (if_true + gap.clip(min=0) / (rest * (1 - sampled / 2))).clip(max=1 - 1e-9)
    # The evidence that one draw is expected to add is the Kullback-Leibler divergence of the two chances.
    per_draw = if_true * np.log(if_true / if_false) + (1 - if_true) * np.log((1 - if_true) / (1 - if_false))
    enough = (sampled * rest * per_draw >= evidence_needed + _HEDGING) | (sampled == 1)
    saved = np.where(enough, rest_seconds * (1 - sampled), -1)
    row, column = np.unravel_index(saved.argmax(), saved.shape)
    risky_count = risky[row, 0]
    draw_count = sampled[column] * rest[row, 0]
    return Forecast(int(risky_count), round(float(risky_count + draw_count)))


def _sums_to_end(values: Floats) -> Floats:
    """For each value, the sum of it and all that follow."""
    return np.cumsum(values[::-1])[::-1]


def interleave(count: int, risky: int, random: np.random.Generator) -> tuple[NDArray[np.intp], Flags]:
    """An order for `count` images that are numbered by risk, and which of its places are draws."""
    shuffled = iter(random.permutation(count).tolist())
    coins = random.random(count).tolist()
    is_listed = [False] * count
    riskiest = 0
    order, drawn = [], []
    for coin in coins:
        while is_listed[riskiest]:
            riskiest += 1
        draw_share = _EARLY_DRAWS if riskiest < risky else _LATE_DRAWS
        is_draw = coin < draw_share
        image = next(other for other in shuffled if not is_listed[other]) if is_draw else riskiest
        is_listed[image] = True
        order.append(image)
        drawn.append(is_draw)
    return np.array(order, dtype=np.intp), np.array(drawn, dtype=bool)
