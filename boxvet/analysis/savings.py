"""How much real data synthetic data saves, by the power law of Burdorf, Plum and Hasenklever."""

import math
from typing import Any

import numpy as np
import pandas as pd

from boxvet.analysis.cleaning import LEAST_LEARNT, PANEL, REAL, groups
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
    # Whole images make a share a little inexact.
    misses = np.abs(own["n_real"].to_numpy()[:, None] - own["total"].to_numpy()[:, None] * _PAPERS_SHARES)
    counted = (
        (own["n_real"] / own["total"]).round(2).mask(misses.min(axis=1) <= 1, _PAPERS_SHARES[misses.argmin(axis=1)])
    )
    return own.assign(real_share=own["real_share"].fillna(counted))


def savings(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    targets = ["map50", *(name for name in runs if name.startswith("ap50_"))]
    for panel, own in groups(sized_runs(runs), PANEL):
        real = own[own["generator"] == REAL]
        if real.empty:
            real = runs[
                (runs["generator"] == REAL) & (runs["dataset"] == panel["dataset"]) & (runs["init"] == panel["init"])
            ]
            real = real[real["recipe"].isin(own["recipe"])].drop_duplicates(["seed", "n_real"])
        whole = real[real["n_real"] == runs.loc[runs["dataset"] == panel["dataset"], "n_real"].max()]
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


def _solve(curve: pd.DataFrame, target: str, goal: Floats, real_count: float, share: float) -> dict[str, Any] | None:
    # A perfect score has no logarithm of its error.
    curve = curve[curve[target] < 1]
    if curve["total"].nunique() < 2 or goal.mean() >= 1:
        return None
    sizes, errors = np.log10(curve["total"].to_numpy()), np.log10(1 - curve[target].to_numpy())

    def needed(errors: Floats, goals: Floats) -> tuple[Floats, Floats, Floats]:
        """For each column of `errors`: beta, gamma, and the total, which is infinite if more data does not help."""
        beta, gamma = np.polynomial.polynomial.polyfit(sizes, errors, 1)
        helps = gamma < -1e-9
        power = (np.log10((1 - goals).clip(min=1e-12)) - beta) / np.where(helps, gamma, -1)
        return beta, gamma, np.where(helps & (power < _OUT_OF_REACH), 10 ** power.clip(max=_OUT_OF_REACH), np.inf)

    upstream = curve["n_real_upstream"].max()

    def used(total: float) -> float:
        return _real_images_used(share * total, upstream, real_count)

    def saved(total: float) -> float:
        return 1 - used(total) / real_count if math.isfinite(total) else -math.inf

    (beta,), (gamma,), (total,) = needed(errors[:, None], goal.mean(keepdims=True))
    low = high = math.nan
    if len(sizes) >= _FEWEST_FOR_INTERVAL:
        random, line = np.random.default_rng(0), beta + gamma * sizes
        scatter = (errors - line) * math.sqrt(len(sizes) / (len(sizes) - 2))
        resampled = line[:, None] + random.choice(scatter, (len(sizes), _RESAMPLES))
        # The target's runs scatter as these do, which holds even if there is only one.
        goals = 1 - (1 - goal.mean()) * 10 ** random.choice(scatter, (len(goal), _RESAMPLES)).mean(axis=0)
        low, high = np.quantile(needed(resampled, goals)[2], [0.025, 0.975], method="nearest")
    reached = math.isfinite(total)
    beyond = not curve["total"].min() * 0.999 <= total <= curve["total"].max() * 1.001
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
        "flag": "never" if not reached else "extrapolated" if beyond else "",
        **{"beta": beta, "gamma": gamma, "goal": goal.mean(), "n_real": real_count, "runs": len(sizes)},
    }
