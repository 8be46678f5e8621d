"""How well a metric, or a fit over all of them, picks a generator."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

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


def _merit(metric: str, values: Floats) -> Floats:
    """Higher is better."""
    return {"higher": values, "lower": -values, "nearer 0": -np.abs(values)}[COLUMNS[metric].better]


def screening(points: pd.DataFrame, correlation_table: pd.DataFrame) -> pd.DataFrame:
    """Averaged over the budgets. A tie for first place counts as a random pick among the tied."""
    rows = []
    for key, panel in groups(points, PANEL) if len(correlation_table) else ():
        signals = residual_spearman(correlation_table[correlation_table["init"] == key["init"]])
        shortlist = set(signals.loc[signals["star"] | (signals["r"].abs() >= _STRONG), "metric"])
        budgets = at_budgets(panel)
        for metric in (metric for metric in metric_columns(points) if metric in COLUMNS):
            found = []
            for values, scores, _ in (columns_for(own, metric) for own in budgets.values()):
                merit = _merit(metric, values)
                if len(merit) > 1 and np.ptp(merit):
                    picked = scores[merit == merit.max()]
                    tau = stats.kendalltau(merit, scores).statistic if np.ptp(scores) else math.nan
                    found.append((tau, (picked == scores.max()).mean(), scores.max() - picked.mean()))
            if found:
                means = dict(zip(("tau", "top1", "regret"), pd.DataFrame(found).mean(), strict=True))
                rows.append(
                    key | {"metric": metric} | means | {"budgets": len(found), "shortlisted": metric in shortlist}
                )
    return pd.DataFrame(rows)


def composite(points: pd.DataFrame) -> pd.DataFrame:
    """Of two generators that it was not fitted to, at the same ratio, how often does a predictor pick the better?

    With one held out there would be nothing to pick between.
    """
    rows = []
    for init, panels in groups(points, ["init"]):
        grids = {key["dataset"]: full_grid(panel) for key, panel in groups(panels, ["dataset"])}
        for dataset, (metrics, values, scores) in grids.items():
            key, pairs = {"dataset": dataset} | init, _pairs(len(scores))
            if len(scores) >= _FEWEST_GENERATORS and metrics:
                folds = (_fit([(np.delete(values, pair, 0), np.delete(scores, pair, 0))]) for pair in pairs)
                rows += [key | {"held_out": "generators"} | row for row in _judge(folds, pairs, values, scores)]
            others = [grid for name, grid in grids.items() if name != dataset and grid[0]]
            shared = [metric for metric in metrics if all(metric in grid[0] for grid in others)]
            if others and shared and pairs:
                *known, (own, _) = ((v[..., [m.index(x) for x in shared]], s) for m, v, s in (*others, grids[dataset]))
                fitted = _fit([(_standard(v), _standard(s[..., None])[..., 0]) for v, s in known])
                judged = _judge([fitted] * len(pairs), pairs, _standard(own), scores)
                rows += [key | {"held_out": "dataset"} | row for row in judged]
    return pd.DataFrame(rows)


def _pairs(count: int) -> list[tuple[int, int]]:
    pairs = list(itertools.combinations(range(count), 2))
    return [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))[:_MOST_PAIRS]]


def _standard(values: Floats) -> Floats:
    spread = values.std(axis=(0, 1))
    return np.asarray(values / np.where(spread > 0, spread, np.inf))


def _fit(grids: list[tuple[Floats, Floats]]) -> dict[str, Floats]:
    """Each predictor's weights for the metrics."""
    values = np.vstack([(own - own.mean(axis=0)).reshape(-1, own.shape[-1]) for own, _ in grids])
    scores = np.concatenate([(own - own.mean(axis=0)).ravel() for _, own in grids])
    spread = np.where(values.std(axis=0) > 1e-9 * np.abs(values).max(axis=0), values.std(axis=0), np.inf)
    scaled = values / spread
    # The penalty is fixed at the data's own weight, since a handful of generators cannot also tune it.
    ridge = np.linalg.solve(scaled.T @ scaled + len(scaled) * np.eye(len(spread)), scaled.T @ scores) / spread
    ranks = stats.rankdata(scaled, axis=0) - (len(scaled) + 1) / 2
    agreement = stats.rankdata(scores) @ ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    single = np.sign(agreement) * (np.arange(len(spread)) == np.abs(agreement).argmax())
    return {"composite": ridge, "best single metric": single, "random pick": np.zeros(len(spread))}


def _judge(
    folds: Iterable[dict[str, Floats]], pairs: list[tuple[int, int]], values: Floats, scores: Floats
) -> list[dict[str, object]]:
    outcomes = defaultdict(list)
    for fitted, (first, second) in zip(folds, pairs, strict=True):
        gaps = scores[first] - scores[second]
        for predictor, weights in fitted.items():
            right = (1 + np.sign((values[first] - values[second]) @ weights) * np.sign(gaps)) / 2
            outcomes[predictor].append([right.mean(), ((1 - right) * np.abs(gaps)).mean()])
    means = {predictor: np.mean(own, axis=0) for predictor, own in outcomes.items()}
    return [{"predictor": predictor, "right": right, "regret": regret} for predictor, (right, regret) in means.items()]
