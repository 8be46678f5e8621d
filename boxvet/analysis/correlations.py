"""Whether a metric goes with mAP: the paper's correlations and checks."""

import itertools
import math
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import stats

from boxvet.analysis.cleaning import PANEL, groups, metric_columns
from boxvet.boxes import Floats

BUDGETS = (0.25, 0.5, 1.0)
_STAR = 0.05
_FEWEST_POINTS_FOR_A_STAR = 5
_KEY_METRICS = 15
# What is left of a value after a perfect fit, as a share of its size.
_ROUNDING = 1e-10


def without_rounding(residuals: Floats, values: Floats) -> Floats:
    """Rounds floating-point error out of residuals, so that ties stay ties and a perfect fit leaves zeros."""
    unit = _ROUNDING * max(float(np.abs(values).max()), 1e-290)
    return np.asarray(np.round(residuals / unit) * unit)


def residuals(values: Floats, ratios: Floats) -> Floats:
    """What is left of the values once a straight line in the ratio is subtracted."""
    design = np.column_stack([np.ones(len(ratios)), ratios])
    return without_rounding(values - design @ np.linalg.lstsq(design, values)[0], values)


def _correlate(method: str, first: Floats, second: Floats) -> tuple[float, float]:
    if len(first) < 3 or not np.ptp(first) or not np.ptp(second):
        return math.nan, math.nan
    correlate = stats.pearsonr if method == "pearson" else stats.spearmanr
    result = correlate(first, second)
    p_value = float(result.pvalue)
    if method == "spearman":
        # SciPy's approximation gives a perfect ranking p = 0, though one order in n! is perfect by chance.
        chance_of_one_order = math.exp(-math.lgamma(len(first) + 1))
        p_value = max(p_value, 2 * chance_of_one_order)
    return float(result.statistic), p_value


def columns_for(panel: pd.DataFrame, metric: str) -> tuple[Floats, Floats, Floats]:
    """The metric, mAP and ratio of the points that have the metric."""
    values = panel[metric].to_numpy()
    known = ~np.isnan(values)
    return values[known], panel["map"].to_numpy()[known], panel["ratio"].to_numpy()[known]


def correlations(points: pd.DataFrame, testable: Collection[tuple[str, str]]) -> pd.DataFrame:
    """Stars go only to the `testable` datasets and initialisations, which have generators enough for a verdict."""
    rows = []
    for key, panel in groups(points, PANEL):
        for metric in metric_columns(points):
            values, scores, ratios = columns_for(panel, metric)
            if not len(values):
                continue
            views = {"raw": (values, scores), "residual": (residuals(values, ratios), residuals(scores, ratios))}
            # Around a line through three points, any two sets of residuals are in proportion.
            if len(values) <= 3 and np.ptp(ratios):
                views["residual"] = (np.empty(0), np.empty(0))
            for (view, pair), method in itertools.product(views.items(), ("pearson", "spearman")):
                r, p = _correlate(method, *pair)
                rows.append(key | {"metric": metric, "view": view, "method": method, "r": r, "p": p, "n": len(values)})
    table = pd.DataFrame(rows)
    if rows:
        finite = table.dropna(subset="p").groupby(["init", "view", "method"])["p"]
        table.insert(7, "q", finite.transform(stats.false_discovery_control).astype(float))
        is_testable = pd.MultiIndex.from_frame(table[PANEL]).isin(list(testable))
        table["star"] = (table["q"] < _STAR) & is_testable & (table["n"] >= _FEWEST_POINTS_FOR_A_STAR)
    return table


def residual_spearman(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["view"] == "residual") & (table["method"] == "spearman")]


def key_metrics(table: pd.DataFrame, init: str) -> list[str]:
    """The metrics whose residual correlation is strongest in any dataset."""
    rows = residual_spearman(table[table["init"] == init])
    strongest = rows["r"].abs().groupby(rows["metric"]).max()
    return list(strongest.dropna().nlargest(_KEY_METRICS).index)


def at_budgets(panel: pd.DataFrame) -> dict[float, pd.DataFrame]:
    """The points at each of the ratios `BUDGETS` that has any."""
    by_budget = {budget: panel[np.isclose(panel["ratio"], budget)] for budget in BUDGETS}
    return {budget: points for budget, points in by_budget.items() if len(points)}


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
            ratio_means = values @ effects / effects.sum(axis=0)
            within = without_rounding(values - effects @ ratio_means, values)
            if within.any() and len(values) > effects.shape[1] + 1 and np.ptp(scores):
                fit = OLS(scores, np.column_stack([within / within.std(), effects])).fit()
                row |= {"coefficient": fit.params[0] / within.std(), "p": fit.pvalues[0]}
            for budget, budget_points in budgets.items():
                budget_values, budget_scores, _ = columns_for(budget_points, metric)
                row[f"spearman_at_{budget:g}"], _ = _correlate("spearman", budget_values, budget_scores)
            rows.append(row)
    return pd.DataFrame(rows)
