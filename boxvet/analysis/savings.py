"""How much real data synthetic data saves, by the power law of Burdorf, Plum and Hasenklever."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxvet.analysis.cleaning import LEAST_LEARNT, PANEL, REAL, groups, rows_of
from boxvet.boxes import Floats

_PAPERS_SHARES = np.array([0, 0.05, 0.1, 0.2, 0.5, 1])
_RESAMPLES = 1000
_FEWEST_FOR_INTERVAL = 4
# The logarithm of a total that nobody could train on.
_OUT_OF_REACH = 15


def sized_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The savings runs, with their `total` and with `real_share` worked out where it is not given."""
    own = runs[runs["design"] == "savings"].assign(total=lambda table: table["n_real"] + table["n_synthetic"])
    own = own[own["total"] > 0]
    # Images come in whole numbers, so a run within one image of a share in the paper is given that share.
    misses = np.abs(own["n_real"].to_numpy()[:, None] - own["total"].to_numpy()[:, None] * _PAPERS_SHARES)
    nearest_shares = _PAPERS_SHARES[misses.argmin(axis=1)]
    counted = (own["n_real"] / own["total"]).round(2)
    counted = counted.mask(misses.min(axis=1) <= 1, nearest_shares)
    return own.assign(real_share=own["real_share"].fillna(counted))


def savings(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    targets = ["map50", *(name for name in runs if name.startswith("ap50_"))]
    for panel, own in groups(sized_runs(runs), PANEL):
        real = own[own["generator"] == REAL]
        if real.empty:
            # A baseline of another design will do, if it was trained in the same way.
            real = rows_of(runs[runs["generator"] == REAL], panel)
            real = real[real["recipe"].isin(own["recipe"])].drop_duplicates(["seed", "n_real"])
        real_count = runs.loc[runs["dataset"] == panel["dataset"], "n_real"].max()
        whole = real[real["n_real"] == real_count]
        for key, curve in groups(own, ["generator", "real_share"]):
            for target in targets:
                goal = whole[target].dropna().to_numpy()
                if not len(goal) or goal.mean() < LEAST_LEARNT:
                    continue
                if found := _solve(curve, target, goal, whole["n_real"].iloc[0], key["real_share"]):
                    rows.append(panel | {"generator": key["generator"], "target": target} | key | found)
    return pd.DataFrame(rows)


def _real_images_used(in_training: float, upstream: float, real_count: float) -> float:
    """Those of the run, and the `upstream` ones that its teacher or generator learnt from, each counted once.

    A run draws its real images at random, so that many of them are expected to be upstream too.
    """
    upstream = 0 if math.isnan(upstream) else min(upstream, real_count)
    return max(in_training, upstream + in_training * (1 - upstream / real_count))


class _PowerLaws(NamedTuple):
    """Fits of log10(1 - score) = beta + gamma * log10(total images)."""

    beta: Floats
    gamma: Floats
    total_needed: Floats
    """To reach the goal. It is infinite if more data does not help."""


def _fit_power_laws(sizes: Floats, errors: Floats, goals: Floats) -> _PowerLaws:
    """One for each column of `errors` and its goal. Sizes and errors are logarithms."""
    beta, gamma = np.polynomial.polynomial.polyfit(sizes, errors, 1)
    helps = gamma < -1e-9
    goal_errors = np.log10((1 - goals).clip(min=1e-12))
    log_totals = (goal_errors - beta) / np.where(helps, gamma, -1)
    is_reached = helps & (log_totals < _OUT_OF_REACH)
    return _PowerLaws(beta, gamma, np.where(is_reached, 10 ** log_totals.clip(max=_OUT_OF_REACH), np.inf))


def _total_interval(sizes: Floats, errors: Floats, line: Floats, goal: Floats) -> tuple[float, float]:
    """A 95% interval of the total needed, from resampling the errors' scatter around their fitted `line`."""
    if len(sizes) < _FEWEST_FOR_INTERVAL:
        return math.nan, math.nan
    random = np.random.default_rng(0)
    scatter = (errors - line) * math.sqrt(len(sizes) / (len(sizes) - 2))
    resampled = line[:, None] + random.choice(scatter, (len(sizes), _RESAMPLES))
    # The runs on all real images are taken to scatter as much, since there may be only one of them.
    goal_scatter = random.choice(scatter, (len(goal), _RESAMPLES)).mean(axis=0)
    goals = 1 - (1 - goal.mean()) * 10**goal_scatter
    totals = _fit_power_laws(sizes, resampled, goals).total_needed
    low, high = np.quantile(totals, [0.025, 0.975], method="nearest")
    return low, high


def _solve(curve: pd.DataFrame, target: str, goal: Floats, real_count: float, share: float) -> dict[str, Any] | None:
    """How many images the runs of `curve` need to reach the `goal` scores, and how many real ones that saves."""
    # A perfect score has an error of 0, which has no logarithm.
    curve = curve[curve[target] < 1]
    if curve["total"].nunique() < 2 or goal.mean() >= 1:
        return None
    sizes = np.log10(curve["total"].to_numpy())
    errors = np.log10(1 - curve[target].to_numpy())
    upstream = curve["n_real_upstream"].max()

    def used(total: float) -> float:
        return _real_images_used(share * total, upstream, real_count)

    def saved(total: float) -> float:
        return 1 - used(total) / real_count if math.isfinite(total) else -math.inf

    (beta,), (gamma,), (total,) = _fit_power_laws(sizes, errors[:, None], goal.mean(keepdims=True))
    low, high = _total_interval(sizes, errors, beta + gamma * sizes, goal)
    reached = math.isfinite(total)
    if not reached:
        flag = "never"
    elif curve["total"].min() * 0.999 <= total <= curve["total"].max() * 1.001:
        flag = ""
    else:
        flag = "extrapolated"
    return {
        "total_needed": total if reached else math.nan,
        "real_needed": share * total if reached else math.nan,
        "saved": saved(total) if reached else math.nan,
        "saved_low": math.nan if math.isnan(high) else saved(high),
        "saved_high": math.nan if math.isnan(low) else saved(low),
        "real_upstream": upstream,
        "real_used": used(total) if reached else math.nan,
        "saved_in_training": 1 - share * total / real_count if reached else math.nan,
        "smallest": curve["total"].min(),
        "largest": curve["total"].max(),
        "flag": flag,
        "beta": beta,
        "gamma": gamma,
        "goal": goal.mean(),
        "n_real": real_count,
        "runs": len(sizes),
    }
