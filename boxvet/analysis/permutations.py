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
    """With fewer, even the one best order of the generators is likelier than `level`."""
    return next(count for count in range(3, 20) if 1 / math.factorial(count) <= level)


def full_grid(panel: pd.DataFrame) -> tuple[list[str], Floats, Floats]:
    """Metrics, their values (generator x ratio x metric) and mAP, on the largest grid that has no hole.

    Every value is relative to its ratio's mean. Metrics with a gap there, or no spread, are left out.
    """
    scored = panel.dropna(subset=metric_columns(panel), how="all")
    if scored.empty:
        return [], np.empty((0, 0, 0)), np.empty((0, 0))
    has = scored.pivot(index="generator", columns="ratio", values="map").notna()
    options = [has.loc[has.loc[:, own].all(axis=1), own] for _, own in has.iterrows()]
    shared = max(options, key=lambda option: (len(option) > 2, option.size, len(option)))
    grid = panel[panel["generator"].isin(shared.index) & panel["ratio"].isin(shared.columns)]
    metrics = [metric for metric in metric_columns(panel) if grid[metric].notna().all()]
    table = grid.sort_values(["generator", "ratio"])[[*metrics, "map"]].to_numpy().reshape(*shared.shape, -1)
    table = np.stack([without_rounding(own - own.mean(axis=0), own) for own in np.moveaxis(table, -1, 0)], axis=-1)
    varies = np.asarray(table[..., :-1].any(axis=(0, 1)))
    return list(itertools.compress(metrics, varies)), table[..., :-1][..., varies], table[..., -1]


def permutations(points: pd.DataFrame, level: float) -> pd.DataFrame:
    """A generator's ratios are no independent points, so mAP changes hands between whole generators.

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
        """Each row hands the generators' mAPs out anew. The first leaves them where they are."""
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
        ranks = stats.zscore(stats.rankdata(values.reshape(self.scores.size, -1), axis=0)).reshape(values.shape)
        score_ranks = stats.zscore(stats.rankdata(self.scores)).reshape(self.scores.shape)
        products = np.einsum("grm,hr->ghm", ranks, score_ranks) / self.scores.size
        return np.asarray(sum(own[others] for own, others in zip(products, self._orders.T, strict=True)))

    def detectable_correlation(self, level: float) -> float:
        """NaN if even the strongest would be missed too often."""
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
        """Of variance 1. As much of it is common to a generator's ratios as in the study's typical metric."""
        generators, ratios = self.scores.shape
        common_share = float(np.median(self.values.mean(axis=1).var(axis=0) / self.values.var(axis=(0, 1))))
        random = np.random.default_rng(0)
        common = random.normal(size=(generators, 1, _PLANTED_METRICS))
        separate = random.normal(size=(generators, ratios, _PLANTED_METRICS))
        noise = math.sqrt(common_share) * common + math.sqrt(max(1 - common_share, 0)) * separate
        centred = noise - noise.mean(axis=0)
        return np.asarray(centred / centred.std())
