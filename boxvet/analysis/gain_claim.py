"""Whether synthetic data helped.

At fixed epochs a larger training set also means more steps. So a mix must beat both the baseline and the control,
which repeats real images in place of the synthetic ones.
"""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from boxvet.analysis.cleaning import LEAST_LEARNT, REAL

GAIN, NO_GAIN, TOO_FEW = "gain", "no gain beyond noise", "too few runs to tell"
_TOO_FEW_RUNS = "Too few runs to tell whether synthetic data helps"

type Winner = Mapping[Any, Any]
"""The judged row of the table `best`."""


def learnt_nothing(winner: Winner) -> bool:
    return bool(max(winner["map"], winner["baseline"]) < LEAST_LEARNT)


def gain_claim(winner: Winner | None, runs: pd.DataFrame) -> tuple[str, list[str]]:
    """The outcome and its sentences, of which the first is the headline."""
    if winner is None:
        missing = "run with synthetic images" if (runs["generator"] == REAL).any() else "baseline on real images alone"
        return TOO_FEW, [f"{_TOO_FEW_RUNS}: there is no {missing}."]
    if learnt_nothing(winner):
        scores = f"Test mAP is {winner['baseline']:.4f} on real images alone and {winner['map']:.4f} for the best mix."
        return TOO_FEW, [
            "The detectors learnt nothing, so these runs cannot tell whether synthetic data helps.",
            scores,
        ]

    scores_found = _describe_scores(winner)
    if min(winner["seeds"], winner["baseline_seeds"]) < 2:
        return TOO_FEW, [f"{_TOO_FEW_RUNS}.", *scores_found, "One seed cannot show how much of that is luck."]
    if doubt := _doubt(winner, winner["sure_low"], winner["image_low"]):
        return NO_GAIN, ["No gain beyond noise.", *scores_found, doubt]
    if not winner["control_seeds"]:
        reason = "A larger set also means more training steps, and repeating the real images may gain as much."
        return TOO_FEW, [f"{_TOO_FEW_RUNS}: there is no control.", *scores_found, reason]
    if winner["control_seeds"] < 2:
        return TOO_FEW, [f"{_TOO_FEW_RUNS}: the control has one seed.", *scores_found]
    if doubt := _doubt(winner, winner["sure_over_control"], winner["control_image_low"]):
        return NO_GAIN, ["No gain beyond noise over repeating the real images.", *scores_found, doubt]
    bounds = (
        f"Allowing for both, it gains at least {winner['sure_over_control']:.4f} over the control, "
        f"and {winner['sure_low']:.4f} over the baseline."
    )
    return GAIN, ["Synthetic data helps.", *scores_found, _describe_noise(winner), bounds]


def _describe_scores(winner: Winner) -> list[str]:
    relative = f", {winner['relative_gain']:+.1%}" if math.isfinite(winner["relative_gain"]) else ""
    sentences = [
        f"The best mix on {winner['picked_on']}, {winner['generator']} at ratio {winner['ratio']:g}, takes test mAP "
        f"from {winner['baseline']:.4f} to {winner['map']:.4f} ({winner['gain']:+.4f}{relative})."
    ]
    if winner["control_seeds"]:
        sentences.append(
            f"The control, which repeats real images for as many steps, scores {winner['control']:.4f}, "
            f"so the synthetic images account for {winner['over_control']:+.4f}."
        )
    return sentences


def _describe_noise(winner: Winner) -> str:
    return (
        f"Runs vary by about {winner['run_sd']:.4f} with the seed, and this mix is the best of {winner['candidates']}."
    )


def _doubt(winner: Winner, low_over_seeds: float, low_over_images: float) -> str | None:
    """Why a gain with these lower bounds is not shown. The second is NaN where no predictions were kept."""
    if low_over_seeds <= 0:
        return _describe_noise(winner)
    if low_over_images <= 0:
        return "That holds across seeds, but another test set could undo it."
    return None
