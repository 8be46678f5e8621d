"""What each mix gains over the baseline, and how much of that could be noise."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from boxvet.analysis.cleaning import CONTROL, PANEL, REAL, groups
from boxvet.boxes import Floats

type Resampled = Mapping[tuple[str, str], Floats]
"""By dataset and `run`: its mAP on each of the same resamples of the test images."""

_ENOUGH_FREEDOM = 10


def paired(runs: pd.DataFrame, others: pd.DataFrame, column: str = "map") -> dict[str, float]:
    """The differences at the seeds that both have, with Student's 95% interval."""
    differences = (runs.set_index("seed")[column] - others.set_index("seed")[column]).dropna()
    count, mean, deviation = len(differences), differences.mean(), differences.std()
    reach = stats.t.ppf(0.975, count - 1) * deviation / math.sqrt(count) if count > 1 else math.nan
    return {"pairs": count, "mean": mean, "sd": deviation, "low": mean - reach, "high": mean + reach}


def gains(runs: pd.DataFrame, resampled: Resampled) -> pd.DataFrame:
    """A row for each generator and ratio, and for the control."""
    rows = []
    for panel, own in groups(runs[runs["design"] == "ratios"], PANEL):
        baseline, controls = own[own["generator"] == REAL], own[own["generator"] == CONTROL]
        if baseline.empty:
            continue
        for key, cell in groups(own[own["generator"] != REAL], ["generator", "ratio"]):
            gain, start = cell["map"].mean() - baseline["map"].mean(), baseline["map"].mean()
            control = controls[(controls["ratio"] == key["ratio"]) & (key["generator"] != CONTROL)]
            row = {"seeds": len(cell), "val_map": cell["val_map"].mean(), "map": cell["map"].mean(), "baseline": start}
            row |= {"gain": gain, "relative_gain": gain / start if start else math.nan}
            row |= {f"seed_{name}": value for name, value in paired(cell, baseline).items()}
            row |= dict(zip(("image_low", "image_high"), _image_interval(cell, baseline, resampled), strict=True))
            row["over_control"] = cell["map"].mean() - control["map"].mean()
            row |= {f"control_{name}": paired(cell, control)[name] for name in ("low", "high")}
            rows.append(panel | key | row | {"n_synthetic": cell["n_synthetic"].mean()})
    return pd.DataFrame(rows)


def _image_interval(cell: pd.DataFrame, baseline: pd.DataFrame, resampled: Resampled) -> tuple[float, float]:
    sides = [[(run.dataset, getattr(run, "run", "")) for run in side.itertuples()] for side in (cell, baseline)]
    if not all(key in resampled for side in sides for key in side):
        return math.nan, math.nan
    ours, theirs = (np.mean([resampled[key] for key in side], axis=0) for side in sides)
    low, high = np.nanquantile(ours - theirs, [0.025, 0.975])
    return low, high


def best(runs: pd.DataFrame, gain_table: pd.DataFrame, level: float) -> pd.DataFrame:
    """The winner on validation, and the paper's, on test.

    `sure_low` is below the true gain of whichever mix was picked, except with the chance `level` in all.
    """
    rows = []
    candidates = gain_table[gain_table["generator"] != CONTROL] if len(gain_table) else gain_table
    for panel, cells in groups(candidates, PANEL) if len(candidates) else ():
        own = runs[
            (runs["design"] == "ratios") & (runs["dataset"] == panel["dataset"]) & (runs["init"] == panel["init"])
        ]
        deviation, freedom = run_noise(own)
        baselines, controls = (own["generator"] == REAL).sum(), own[own["generator"] == CONTROL]
        picks = {"validation": cells["val_map"], "test": cells["map"]}
        first = "validation" if cells["val_map"].notna().any() else "test"
        if cells["seeds"].iloc[int(picks[first].argmax())] < 2:
            picks[f"{first} among those with several seeds"] = picks[first].where(cells["seeds"] > 1)
        for picked_on, scores in picks.items():
            if scores.isna().all():
                continue
            winner: dict[Any, Any] = cells.iloc[int(scores.argmax())].to_dict()
            reach = stats.t.isf(level / len(cells), freedom) * deviation if freedom else math.nan
            sure_low = winner["gain"] - reach * math.sqrt(1 / winner["seeds"] + 1 / baselines)
            facts = {"baseline_seeds": baselines, "control_seeds": (controls["ratio"] == winner["ratio"]).sum()}
            facts |= {"candidates": len(cells), "run_sd": deviation, "sure_low": sure_low}
            rows.append(panel | {"picked_on": picked_on} | winner | facts)
    return pd.DataFrame(rows)


def run_noise(runs: pd.DataFrame) -> tuple[float, int]:
    """The standard deviation of a run's mAP around its mix's, and the degrees of freedom of that estimate.

    With few repeats, each generator's scatter around a line in log ratio counts too. That errs on the high side.
    """
    cells = runs.groupby(["generator", "ratio"])["map"]
    squares, freedom = float(((runs["map"] - cells.transform("mean")) ** 2).sum()), len(runs) - cells.ngroups
    if 0 < freedom < _ENOUGH_FREEDOM:
        for _, curve in groups(cells.agg(["mean", "size"]).reset_index().query("ratio > 0"), ["generator"]):
            if len(curve) > 2:
                _, (residual, *_) = np.polynomial.polynomial.polyfit(
                    np.log(curve["ratio"]), curve["mean"], 1, full=True, w=np.sqrt(curve["size"])
                )
                squares, freedom = squares + float(np.sum(residual)), freedom + len(curve) - 2
    return math.sqrt(squares / freedom) if freedom else math.nan, freedom


def per_hour(gain_table: pd.DataFrame, minutes_per_image: Mapping[tuple[str, str], float]) -> pd.DataFrame:
    """Each generator's best mix on validation, against the review that its images took."""
    rows = []
    for key, cells in groups(gain_table, [*PANEL, "generator"]) if len(gain_table) else ():
        if (minutes := minutes_per_image.get((key["dataset"], key["generator"]))) and cells["val_map"].notna().any():
            winner = cells.iloc[int(cells["val_map"].argmax())]
            hours = minutes * winner["n_synthetic"] / 60
            facts = {"ratio": winner["ratio"], "gain": winner["gain"], "review_hours": hours}
            rows.append(key | facts | {"gain_per_hour": winner["gain"] / hours})
    return pd.DataFrame(rows)


def strategies(runs: pd.DataFrame) -> pd.DataFrame:
    """Pretraining on synthetic images and then fine-tuning, less one mixed run; and each less real images alone."""
    rows = []
    for panel, own in groups(runs[runs["design"] == "strategies"], PANEL):
        real = own[own["generator"] == REAL]
        for key, cell in groups(own[own["strategy"].isin(["mixed", "pretrain-finetune"])], ["generator", "ratio"]):
            mixed, tuned = (cell[cell["strategy"] == name] for name in ("mixed", "pretrain-finetune"))
            for comparison, pair in {
                "pretrain-finetune less mixed": (tuned, mixed),
                "pretrain-finetune less real-only": (tuned, real),
                "mixed less real-only": (mixed, real),
            }.items():
                for score in ("map", "map50"):
                    if (found := paired(*pair, column=score))["pairs"]:
                        rows.append(panel | key | {"comparison": comparison, "score": score} | found)
    return pd.DataFrame(rows)
