"""The test of whether a metric predicts mAP, which permutes whole generators, and what it could have found."""

import bisect
import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from boxvet.analysis.cleaning import PANEL, groups, metric_columns
from boxvet.analysis.correlations import without_rounding
from boxvet.boxes import Floats, Integers

ENOUGH_POWER = 0.8
MODERATE_CORRELATION = 0.5

_MOST_PERMUTATIONS = 20_000
_PLANTED_METRICS = 200
_PLANTED_CORRELATIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)
# Orders whose correlations differ by less than this are tied.
_TIE = 1e-9


def generators_needed(level: float) -> int:
    """The fewest generators that can pass: with fewer, even a perfect ranking has a chance above `level`."""
    return next(count for count in range(3, 20) if 1 / math.factorial(count) <= level)


def full_grid(panel: pd.DataFrame) -> tuple[list[str], Floats, Floats]:
    """Metrics, their values (generator x ratio x metric) and mAP, on the largest grid that has no hole.

    Every value is relative to its ratio's mean. Metrics with a gap there, or no spread, are left out.
    """
    scored = panel.dropna(subset=metric_columns(panel), how="all")
    if scored.empty:
        return [], np.empty((0, 0, 0)), np.empty((0, 0))
    shared = _largest_complete_part(scored)
    grid = panel[panel["generator"].isin(shared.index) & panel["ratio"].isin(shared.columns)]
    metrics = [metric for metric in metric_columns(panel) if grid[metric].notna().all()]
    rows = grid.sort_values(["generator", "ratio"])[[*metrics, "map"]].to_numpy()
    layers = np.moveaxis(rows.reshape(*shared.shape, -1), -1, 0)
    centred = np.stack([without_rounding(layer - layer.mean(axis=0), layer) for layer in layers], axis=-1)
    values, scores = centred[..., :-1], centred[..., -1]
    varies = np.asarray(values.any(axis=(0, 1)))
    return list(itertools.compress(metrics, varies)), values[..., varies], scores


def _largest_complete_part(points: pd.DataFrame) -> pd.DataFrame:
    """A table of generators by ratios in which every mix was trained. One with 3 generators or more is preferred."""
    is_trained = points.pivot(index="generator", columns="ratio", values="map").notna()
    options = []
    for _, ratios in is_trained.iterrows():
        generators = is_trained.loc[:, ratios].all(axis=1)
        options.append(is_trained.loc[generators, ratios])
    return max(options, key=lambda option: (len(option) > 2, option.size, len(option)))


def permutations(points: pd.DataFrame, level: float) -> pd.DataFrame:
    """The mixes of one generator are not independent, so the test shuffles mAP between whole generators.

    `p` is for one metric. `p_any` is the chance that some metric would look this good, whichever, and
    `p_least` the lowest that it could be. A further metric would pass at `level` with `ENOUGH_POWER` if its true
    correlation were `r_detectable`, and with the chance `power_at_half` if that were `MODERATE_CORRELATION`.
    """
    rows = []
    for key, panel in groups(points, PANEL):
        metrics, values, scores = full_grid(panel)
        if len(scores) < 3 or not metrics or not scores.any():
            continue
        test = _Test(values, scores)
        about_the_test = {
            "p_least": (test.strongest >= 1 - _TIE).mean(),
            "generators": scores.shape[0],
            "ratios": scores.shape[1],
            "r_detectable": test.detectable_correlation(level),
            "power_at_half": test.power(MODERATE_CORRELATION, level),
        }
        for metric, by_order in zip(metrics, test.correlations.T, strict=True):
            observed = abs(by_order[0]) - _TIE
            chances = {"p": (np.abs(by_order) >= observed).mean(), "p_any": (test.strongest >= observed).mean()}
            rows.append(key | {"metric": metric, "r": by_order[0]} | chances | about_the_test)
    return pd.DataFrame(rows)


def testable_panels(table: pd.DataFrame, level: float) -> set[tuple[str, str]]:
    """The datasets and initialisations in which some metric could pass."""
    if table.empty:
        return set()
    could_pass = table[(table["p_least"] <= level) & (table["generators"] >= generators_needed(level))]
    return set(zip(could_pass["dataset"], could_pass["init"], strict=True))


@dataclass(frozen=True)
class _Test:
    """On a grid as `full_grid` gives it."""

    values: Floats
    scores: Floats

    @cached_property
    def _orders(self) -> Integers:
        """A permutation of the generators in each row. The first is the order that was observed."""
        count = len(self.scores)
        if math.factorial(count) <= _MOST_PERMUTATIONS:
            return np.array(list(itertools.permutations(range(count))))
        orders = np.random.default_rng(0).permuted(np.tile(np.arange(count), (_MOST_PERMUTATIONS, 1)), axis=1)
        orders[0] = np.arange(count)
        return orders

    @cached_property
    def correlations(self) -> Floats:
        return self._correlations_of(self.values)

    @cached_property
    def strongest(self) -> Floats:
        """For each order, the largest absolute correlation of any metric."""
        return np.asarray(np.abs(self.correlations).max(axis=1))

    def _correlations_of(self, values: Floats) -> Floats:
        """The rank correlation with mAP, for each order and metric."""
        by_mix = values.reshape(self.scores.size, -1)
        ranks = stats.zscore(stats.rankdata(by_mix, axis=0)).reshape(values.shape)
        score_ranks = stats.zscore(stats.rankdata(self.scores)).reshape(self.scores.shape)
        # What generator g adds to the correlation of metric m if it is given the mAPs of generator h.
        products = np.einsum("grm,hr->ghm", ranks, score_ranks) / self.scores.size
        return np.asarray(sum(own[others] for own, others in zip(products, self._orders.T, strict=True)))

    def detectable_correlation(self, level: float) -> float:
        """The weakest true correlation that is found with `ENOUGH_POWER`. NaN if none is."""
        index = bisect.bisect_left(_PLANTED_CORRELATIONS, ENOUGH_POWER, key=lambda planted: self.power(planted, level))
        return _PLANTED_CORRELATIONS[index] if index < len(_PLANTED_CORRELATIONS) else math.nan

    def power(self, correlation: float, level: float) -> float:
        """How often a metric with this true correlation passes, if it is tested beside the study's own."""
        signal = self.scores[..., None] / self.scores.std()
        planted = correlation * signal + math.sqrt(1 - correlation**2) * self._noise
        sizes = np.abs(self._correlations_of(planted))
        p_any = (np.maximum(sizes, self.strongest[:, None]) >= sizes[0] - _TIE).mean(axis=0)
        return float((p_any <= level).mean())

    @cached_property
    def _noise(self) -> Floats:
        """Noise of variance 1 for the planted metrics.

        As much of it is common to a generator's ratios as in the study's typical metric.
        """
        generators, ratios = self.scores.shape
        common_share = float(np.median(self.values.mean(axis=1).var(axis=0) / self.values.var(axis=(0, 1))))
        random = np.random.default_rng(0)
        common = random.normal(size=(generators, 1, _PLANTED_METRICS))
        separate = random.normal(size=(generators, ratios, _PLANTED_METRICS))
        noise = math.sqrt(common_share) * common + math.sqrt(max(1 - common_share, 0)) * separate
        centred = noise - noise.mean(axis=0)
        return np.asarray(centred / centred.std())
