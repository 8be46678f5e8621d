"""Whether a metric goes with mAP: the paper's correlations and checks, and a test that permutes whole generators."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy import stats

from boxvet.analysis.cleaning import PANEL, groups, metric_columns
from boxvet.boxes import Floats

BUDGETS = (0.25, 0.5, 1.0)
STAR = 0.05
_KEY_METRICS = 15
_MOST_PERMUTATIONS = 20_000
# What is left of a value after a perfect fit, as a share of its size.
_ROUNDING = 1e-10


def _without_rounding(residuals: Floats, values: Floats) -> Floats:
    """Ties stay ties, and what a fit explains wholly becomes constant."""
    unit = _ROUNDING * max(float(np.abs(values).max()), 1e-290)
    return np.asarray(np.round(residuals / unit) * unit)


def residuals(values: Floats, ratios: Floats) -> Floats:
    """From a straight line in the ratio."""
    design = np.column_stack([np.ones(len(ratios)), ratios])
    return _without_rounding(values - design @ np.linalg.lstsq(design, values)[0], values)


def _correlate(method: str, first: Floats, second: Floats) -> tuple[float, float]:
    if len(first) < 3 or not np.ptp(first) or not np.ptp(second):
        return math.nan, math.nan
    found = (stats.pearsonr if method == "pearson" else stats.spearmanr)(first, second)
    return float(found.statistic), float(found.pvalue)


def columns_for(panel: pd.DataFrame, metric: str) -> tuple[Floats, Floats, Floats]:
    """The metric, mAP and ratio of the points that have the metric."""
    values = panel[metric].to_numpy()
    known = ~np.isnan(values)
    return values[known], panel["map"].to_numpy()[known], panel["ratio"].to_numpy()[known]


def correlations(points: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for key, panel in groups(points, PANEL):
        for metric in metric_columns(points):
            values, scores, ratios = columns_for(panel, metric)
            if not len(values):
                continue
            views = {"raw": (values, scores), "residual": (residuals(values, ratios), residuals(scores, ratios))}
            for (view, pair), method in itertools.product(views.items(), ("pearson", "spearman")):
                r, p = _correlate(method, *pair)
                rows.append(key | {"metric": metric, "view": view, "method": method, "r": r, "p": p, "n": len(values)})
    table = pd.DataFrame(rows)
    if rows:
        finite = table.dropna(subset="p").groupby(["init", "view", "method"])["p"]
        table.insert(7, "q", finite.transform(stats.false_discovery_control).astype(float))
    return table


def residual_spearman(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["view"] == "residual") & (table["method"] == "spearman")]


def key_metrics(table: pd.DataFrame, init: str) -> list[str]:
    own = residual_spearman(table[table["init"] == init])
    return list(own["r"].abs().groupby(own["metric"]).max().dropna().nlargest(_KEY_METRICS).index)


def at_budgets(panel: pd.DataFrame) -> dict[float, pd.DataFrame]:
    return {budget: own for budget in BUDGETS if len(own := panel[np.isclose(panel["ratio"], budget)])}


def robustness(points: pd.DataFrame) -> pd.DataFrame:
    """Spearman across generators at each budget, and least squares with a fixed effect for each ratio."""
    from statsmodels.regression.linear_model import OLS

    rows = []
    for key, panel in groups(points, PANEL):
        budgets = at_budgets(panel)
        for metric in metric_columns(points):
            values, scores, ratios = columns_for(panel, metric)
            if not len(values):
                continue
            row = key | {"metric": metric, "coefficient": math.nan, "p": math.nan}
            effects = (ratios[:, None] == np.unique(ratios)).astype(float)
            within = _without_rounding(values - effects @ (values @ effects / effects.sum(axis=0)), values)
            if within.any() and len(values) > effects.shape[1] + 1 and np.ptp(scores):
                fit = OLS(scores, np.column_stack([within / within.std(), effects])).fit()
                row |= {"coefficient": fit.params[0] / within.std(), "p": fit.pvalues[0]}
            for budget, own in budgets.items():
                row[f"spearman_at_{budget:g}"] = _correlate("spearman", *columns_for(own, metric)[:2])[0]
            rows.append(row)
    return pd.DataFrame(rows)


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
    table = np.stack([_without_rounding(own - own.mean(axis=0), own) for own in np.moveaxis(table, -1, 0)], axis=-1)
    varies = np.asarray(table[..., :-1].any(axis=(0, 1)))
    return list(itertools.compress(metrics, varies)), table[..., :-1][..., varies], table[..., -1]


def permutations(points: pd.DataFrame) -> pd.DataFrame:
    """A generator's ratios are no independent points, so mAP changes hands between whole generators.

    `p` is for one metric. `p_any` is the chance that some metric would look this good, whichever, and
    `p_least` the lowest that it could be.
    """
    rows = []
    for key, panel in groups(points, PANEL):
        metrics, values, scores = full_grid(panel)
        count = len(scores)
        if count < 3 or not metrics or not scores.any():
            continue
        ours = stats.zscore(stats.rankdata(values.reshape(scores.size, -1), axis=0)).reshape(values.shape)
        theirs = stats.zscore(stats.rankdata(scores)).reshape(scores.shape)
        products = np.einsum("grm,hr->ghm", ours, theirs) / scores.size
        if math.factorial(count) <= _MOST_PERMUTATIONS:
            orders = np.array(list(itertools.permutations(range(count))))
        else:
            orders = np.random.default_rng(0).permuted(np.tile(np.arange(count), (_MOST_PERMUTATIONS, 1)), axis=1)
            orders[0] = np.arange(count)
        found = np.asarray(sum(products[generator, orders[:, generator]] for generator in range(count)))
        sizes, bars = np.abs(found), np.abs(found[0]) - 1e-12
        tops = sizes.max(axis=1)
        alone, among_all = (sizes >= bars).mean(axis=0), (tops[:, None] >= bars).mean(axis=0)
        rows += [
            key
            | {
                "metric": metric,
                "r": r,
                "p": p,
                "p_any": p_any,
                "p_least": (tops >= 1 - 1e-9).mean(),
                "generators": count,
                "ratios": scores.shape[1],
            }
            for metric, r, p, p_any in zip(metrics, found[0], alone, among_all, strict=True)
        ]
    return pd.DataFrame(rows)
