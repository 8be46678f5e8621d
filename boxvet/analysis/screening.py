"""How well a metric, or a fit over all of them, picks a generator."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from boxvet.analysis.cleaning import PANEL, groups, metric_columns
from boxvet.analysis.correlations import at_budgets, columns_for, residual_spearman
from boxvet.analysis.permutations import full_grid
from boxvet.boxes import Floats
from boxvet.metrics.catalogue import COLUMNS

_STRONG = 0.35
_FEWEST_GENERATORS = 4
_MOST_PAIRS = 300


class _Grid(NamedTuple):
    """What `full_grid` returns."""

    metrics: list[str]
    values: Floats
    scores: Floats

    def values_of(self, metrics: list[str]) -> Floats:
        return self.values[..., [self.metrics.index(metric) for metric in metrics]]


def _merit(metric: str, values: Floats) -> Floats:
    """The metric's values, turned so that higher is better."""
    return {"higher": values, "lower": -values, "nearer 0": -np.abs(values)}[COLUMNS[metric].better]


def screening(points: pd.DataFrame, correlation_table: pd.DataFrame) -> pd.DataFrame:
    """Averaged over the budgets. A tie for first place counts as a random pick among the tied."""
    if correlation_table.empty:
        return pd.DataFrame()
    rows = []
    known_metrics = [metric for metric in metric_columns(points) if metric in COLUMNS]
    for key, panel in groups(points, PANEL):
        signals = residual_spearman(correlation_table[correlation_table["init"] == key["init"]])
        shortlist = set(signals.loc[signals["star"] | (signals["r"].abs() >= _STRONG), "metric"])
        budgets = at_budgets(panel)
        for metric in known_metrics:
            picks = [pick for mixes in budgets.values() if (pick := _pick_by(metric, mixes))]
            if picks:
                means = dict(zip(picks[0], pd.DataFrame(picks).mean(), strict=True))
                facts = {"budgets": len(picks), "shortlisted": metric in shortlist}
                rows.append(key | {"metric": metric} | means | facts)
    return pd.DataFrame(rows)


def _pick_by(metric: str, mixes: pd.DataFrame) -> dict[str, float] | None:
    """How good the mix is that a metric picks at one budget. None if the metric cannot tell them apart."""
    values, scores, _ = columns_for(mixes, metric)
    merit = _merit(metric, values)
    if len(merit) < 2 or not np.ptp(merit):
        return None
    picked = scores[merit == merit.max()]
    return {
        "tau": stats.kendalltau(merit, scores).statistic if np.ptp(scores) else math.nan,
        "top1": (picked == scores.max()).mean(),
        "regret": scores.max() - picked.mean(),
    }


def composite(points: pd.DataFrame) -> pd.DataFrame:
    """Of two generators that it was not fitted to, at the same ratio, how often does a predictor pick the better?

    Generators are held out in pairs, since a single one leaves nothing to pick between.
    """
    rows = []
    for init, panels in groups(points, ["init"]):
        grids = {key["dataset"]: _Grid(*full_grid(panel)) for key, panel in groups(panels, ["dataset"])}
        for dataset, grid in grids.items():
            key = {"dataset": dataset} | init
            others = [other for name, other in grids.items() if name != dataset and other.metrics]
            rows += [key | {"held_out": "generators"} | row for row in _hold_out_generators(grid)]
            rows += [key | {"held_out": "dataset"} | row for row in _hold_out_dataset(grid, others)]
    return pd.DataFrame(rows)


def _hold_out_generators(grid: _Grid) -> list[dict[str, object]]:
    """Each pair of generators is judged by predictors that were fitted to the rest."""
    if len(grid.scores) < _FEWEST_GENERATORS or not grid.metrics:
        return []
    pairs = _pairs(len(grid.scores))
    folds = []
    for pair in pairs:
        rest = (np.delete(grid.values, pair, axis=0), np.delete(grid.scores, pair, axis=0))
        folds.append(_fit([rest]))
    return _judge(folds, pairs, grid.values, grid.scores)


def _hold_out_dataset(grid: _Grid, others: list[_Grid]) -> list[dict[str, object]]:
    """Each pair of generators is judged by predictors that were fitted to the other datasets."""
    pairs = _pairs(len(grid.scores))
    shared = [metric for metric in grid.metrics if all(metric in other.metrics for other in others)]
    if not others or not shared or not pairs:
        return []
    fitted = _fit([(_standard(other.values_of(shared)), _standard(other.scores)) for other in others])
    return _judge([fitted] * len(pairs), pairs, _standard(grid.values_of(shared)), grid.scores)


def _pairs(count: int) -> list[tuple[int, int]]:
    pairs = list(itertools.combinations(range(count), 2))
    return [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))[:_MOST_PAIRS]]


def _standard(values: Floats) -> Floats:
    """In units of their standard deviation over the grid, so that datasets can be pooled."""
    spread = values.std(axis=(0, 1))
    return np.asarray(values / np.where(spread > 0, spread, np.inf))


def _fit(grids: list[tuple[Floats, Floats]]) -> dict[str, Floats]:
    """Each predictor's weights for the metrics."""
    values = np.vstack([(own - own.mean(axis=0)).reshape(-1, own.shape[-1]) for own, _ in grids])
    scores = np.concatenate([(own - own.mean(axis=0)).ravel() for _, own in grids])
    deviations = values.std(axis=0)
    varies = deviations > 1e-9 * np.abs(values).max(axis=0)
    spread = np.where(varies, deviations, np.inf)
    scaled = values / spread
    # The penalty is fixed at the data's own weight, since a handful of generators cannot also tune it.
    penalty = len(scaled) * np.eye(len(spread))
    ridge = np.linalg.solve(scaled.T @ scaled + penalty, scaled.T @ scores) / spread
    ranks = stats.rankdata(scaled, axis=0) - (len(scaled) + 1) / 2
    agreement = stats.rankdata(scores) @ ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    best_metric = np.abs(agreement).argmax()
    single = np.zeros(len(spread))
    single[best_metric] = np.sign(agreement[best_metric])
    return {"composite": ridge, "best single metric": single, "random pick": np.zeros(len(spread))}


def _judge(
    folds: Iterable[dict[str, Floats]], pairs: list[tuple[int, int]], values: Floats, scores: Floats
) -> list[dict[str, object]]:
    outcomes = defaultdict(list)
    for fitted, (first, second) in zip(folds, pairs, strict=True):
        gaps = scores[first] - scores[second]
        for predictor, weights in fitted.items():
            predicted_gaps = (values[first] - values[second]) @ weights
            # 1 for a right pick, 0 for a wrong one, and a half for a tie.
            right = (1 + np.sign(predicted_gaps) * np.sign(gaps)) / 2
            regret = (1 - right) * np.abs(gaps)
            outcomes[predictor].append([right.mean(), regret.mean()])
    means = {predictor: np.mean(own, axis=0) for predictor, own in outcomes.items()}
    return [{"predictor": predictor, "right": right, "regret": regret} for predictor, (right, regret) in means.items()]
