"""What each mix gains over the baseline and over the control, and how much of that could be noise."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from boxvet.analysis.cleaning import CONTROL, PANEL, REAL, groups, rows_of
from boxvet.boxes import Floats

type Resampled = Mapping[tuple[str, str], Floats]
"""By dataset and `run`: its mAP on each of the same resamples of the test images."""

_ENOUGH_FREEDOM = 10
# Below this mAP a baseline is mostly luck, and any gain looks huge as a percentage of it.
_LEAST_BASELINE_FOR_PERCENT = 0.05


def paired(runs: pd.DataFrame, others: pd.DataFrame, column: str = "map") -> dict[str, float]:
    """The differences at the seeds that both have, with Student's 95% interval."""
    theirs = dict(zip(others["seed"].to_numpy(), others[column].to_numpy(), strict=True))
    ours = zip(runs["seed"].to_numpy(), runs[column].to_numpy(), strict=True)
    differences = np.array([score - theirs.get(seed, math.nan) for seed, score in ours])
    differences = differences[~np.isnan(differences)]
    count = len(differences)
    mean = differences.mean() if count else math.nan
    deviation = differences.std(ddof=1) if count > 1 else math.nan
    reach = special.stdtrit(count - 1, 0.975) * deviation / math.sqrt(count) if count > 1 else math.nan
    return {"pairs": count, "mean": mean, "sd": deviation, "low": mean - reach, "high": mean + reach}


def gains(runs: pd.DataFrame, resampled: Resampled) -> pd.DataFrame:
    """A row for each generator and ratio, and for the control."""
    rows = []
    for panel, own in groups(runs[runs["design"] == "ratios"], PANEL):
        baseline = own[own["generator"] == REAL]
        controls = own[own["generator"] == CONTROL]
        if baseline.empty:
            continue
        for key, cell in groups(own[own["generator"] != REAL], ["generator", "ratio"]):
            control = controls[(controls["ratio"] == key["ratio"]) & (key["generator"] != CONTROL)]
            scores = {"seeds": len(cell), "val_map": cell["val_map"].mean(), "map": cell["map"].mean()}
            gained = _over_baseline(cell, baseline, resampled) | _over_control(cell, control, resampled)
            rows.append(panel | key | scores | gained | {"n_synthetic": cell["n_synthetic"].mean()})
    return pd.DataFrame(rows)


def _over_baseline(cell: pd.DataFrame, baseline: pd.DataFrame, resampled: Resampled) -> dict[str, float]:
    start = baseline["map"].mean()
    gain = cell["map"].mean() - start
    image_low, image_high = _image_interval(cell, baseline, resampled)
    return {
        "baseline": start,
        "gain": gain,
        "relative_gain": gain / start if start >= _LEAST_BASELINE_FOR_PERCENT else math.nan,
        **{f"seed_{name}": value for name, value in paired(cell, baseline).items()},
        "image_low": image_low,
        "image_high": image_high,
    }


def _over_control(cell: pd.DataFrame, control: pd.DataFrame, resampled: Resampled) -> dict[str, float]:
    by_seed = paired(cell, control)
    image_low, image_high = _image_interval(cell, control, resampled)
    return {
        "control": control["map"].mean(),
        "control_seeds": len(control),
        "over_control": cell["map"].mean() - control["map"].mean(),
        "control_low": by_seed["low"],
        "control_high": by_seed["high"],
        "control_image_low": image_low,
        "control_image_high": image_high,
    }


def _image_interval(cell: pd.DataFrame, others: pd.DataFrame, resampled: Resampled) -> tuple[float, float]:
    if others.empty or not resampled:
        return math.nan, math.nan
    our_runs, their_runs = _run_keys(cell), _run_keys(others)
    if not all(key in resampled for key in our_runs + their_runs):
        return math.nan, math.nan
    ours = np.mean([resampled[key] for key in our_runs], axis=0)
    theirs = np.mean([resampled[key] for key in their_runs], axis=0)
    low, high = np.nanquantile(ours - theirs, [0.025, 0.975])
    return low, high


def _run_keys(runs: pd.DataFrame) -> list[tuple[Any, Any]]:
    """The runs' keys in a `Resampled`. A table from outside a workspace may lack the column `run`."""
    return [(run.dataset, getattr(run, "run", "")) for run in runs.itertuples()]


def best(runs: pd.DataFrame, gain_table: pd.DataFrame, level: float) -> pd.DataFrame:
    """The mix that scores best on validation, and the one that scores best on test, which is how the paper picks.

    `sure_low` is a lower bound on the true gain over the baseline, and `sure_over_control` on that over the control.
    Each holds for all mixes at once, except with the chance `level`, so picking the best does not flatter it.
    `judged` marks the pick that the verdict is about.
    """
    if gain_table.empty:
        return pd.DataFrame()
    rows = []
    for panel, cells in groups(gain_table[gain_table["generator"] != CONTROL], PANEL):
        own = rows_of(runs[runs["design"] == "ratios"], panel)
        deviation, freedom = run_noise(own)
        reach = stats.t.isf(level / len(cells), freedom) * deviation if freedom else math.nan
        baseline_seeds = (own["generator"] == REAL).sum()
        picks, judged = _picks(cells)
        for picked_on, scores in picks.items():
            winner: dict[Any, Any] = cells.iloc[int(scores.argmax())].to_dict()
            seeds, control_seeds = winner["seeds"], winner["control_seeds"]
            facts = {
                "baseline_seeds": baseline_seeds,
                "candidates": len(cells),
                "run_sd": deviation,
                "sure_low": winner["gain"] - reach * _spread_of_difference(seeds, baseline_seeds),
                "sure_over_control": winner["over_control"] - reach * _spread_of_difference(seeds, control_seeds),
                "judged": picked_on == judged,
            }
            rows.append(panel | {"picked_on": picked_on} | winner | facts)
    return pd.DataFrame(rows)


def _picks(cells: pd.DataFrame) -> tuple[dict[str, pd.Series[float]], str]:
    """The scores that each way of picking goes by, and the way that the verdict takes.

    The bounds hold for whichever mix is picked, so the verdict can prefer one with enough runs to be judged.
    """
    if cells["val_map"].notna().any():
        split = "validation"
        picks = {"validation": cells["val_map"], "test": cells["map"]}
    else:
        split = "test"
        picks = {"test": cells["map"]}
    scores = picks[split]
    is_repeated = (cells["seeds"] > 1) & scores.notna()
    preferences = {
        "with several seeds and a control": is_repeated & (cells["control_seeds"] > 1),
        "with several seeds": is_repeated,
    }
    for description, qualifies in preferences.items():
        if qualifies.iloc[int(scores.argmax())]:
            break
        if qualifies.any():
            narrowed = f"{split} among those {description}"
            return picks | {narrowed: scores.where(qualifies)}, narrowed
    return picks, split


def _spread_of_difference(seeds: int, other_seeds: int) -> float:
    """Between the means of two sets of runs, in units of one run's standard deviation."""
    return math.sqrt(1 / seeds + 1 / other_seeds) if other_seeds else math.nan


def run_noise(runs: pd.DataFrame) -> tuple[float, int]:
    """The standard deviation of a run's mAP around its mix's, and the degrees of freedom of that estimate.

    With few repeats, each generator's scatter around a line in log ratio counts too. That errs on the high side.
    """
    cells = runs.groupby(["generator", "ratio"])["map"]
    squares = float(((runs["map"] - cells.transform("mean")) ** 2).sum())
    freedom = len(runs) - cells.ngroups
    if not freedom:
        return math.nan, 0
    if freedom < _ENOUGH_FREEDOM:
        mixes = cells.agg(["mean", "size"]).reset_index().query("ratio > 0")
        for _, curve in groups(mixes, ["generator"]):
            if len(curve) > 2:
                _, (residual, *_) = np.polynomial.polynomial.polyfit(
                    np.log(curve["ratio"]), curve["mean"], 1, full=True, w=np.sqrt(curve["size"])
                )
                squares += float(np.sum(residual))
                freedom += len(curve) - 2
    return math.sqrt(squares / freedom), freedom


def per_hour(gain_table: pd.DataFrame, minutes_per_image: Mapping[tuple[str, str], float]) -> pd.DataFrame:
    """What each generator's best mix on validation gains over the control, against the review that it took."""
    if gain_table.empty:
        return pd.DataFrame()
    rows = []
    for key, cells in groups(gain_table, [*PANEL, "generator"]):
        minutes = minutes_per_image.get((key["dataset"], key["generator"]))
        if minutes and cells["val_map"].notna().any():
            winner = cells.iloc[int(cells["val_map"].argmax())]
            hours = minutes * winner["n_synthetic"] / 60
            facts = {name: winner[name] for name in ("ratio", "gain", "over_control")}
            rows.append(key | facts | {"review_hours": hours, "gain_per_hour": winner["over_control"] / hours})
    return pd.DataFrame(rows)


def strategies(runs: pd.DataFrame) -> pd.DataFrame:
    """Pretraining on synthetic images and then fine-tuning, less one mixed run; and each less real images alone."""
    rows = []
    for panel, own in groups(runs[runs["design"] == "strategies"], PANEL):
        real = own[own["generator"] == REAL]
        for key, cell in groups(own[own["strategy"].isin(["mixed", "pretrain-finetune"])], ["generator", "ratio"]):
            mixed = cell[cell["strategy"] == "mixed"]
            tuned = cell[cell["strategy"] == "pretrain-finetune"]
            comparisons = {
                "pretrain-finetune less mixed": (tuned, mixed),
                "pretrain-finetune less real-only": (tuned, real),
                "mixed less real-only": (mixed, real),
            }
            for comparison, (ours, theirs) in comparisons.items():
                for score in ("map", "map50"):
                    difference = paired(ours, theirs, column=score)
                    if difference["pairs"]:
                        rows.append(panel | key | {"comparison": comparison, "score": score} | difference)
    return pd.DataFrame(rows)
