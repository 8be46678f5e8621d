"""The answer, in a few plain sentences."""

import math
import shlex
from dataclasses import dataclass
from typing import Any

import pandas as pd

from boxvet.analysis.cleaning import CONTROL, REAL
from boxvet.metrics.catalogue import COLUMNS

LEVEL = 0.05
"""The chance that a report claims a gain or a predictive metric where there is none. Each kind gets half."""
GAIN, NO_GAIN, TOO_FEW = "gain", "no gain beyond noise", "too few runs to tell"
_USUAL_SEEDS = 3


@dataclass(frozen=True)
class Verdict:
    dataset: str
    init: str
    gain: str
    """"gain", "no gain beyond noise" or "too few runs to tell"."""
    metrics: list[str]
    """Those that predict mAP, by the test that permutes generators."""
    paragraphs: list[list[str]]
    """On the gain, the metrics, the savings and the strategies, where there is something to say."""
    next_step: str | None

    @property
    def sentences(self) -> list[str]:
        return [sentence for paragraph in self.paragraphs for sentence in paragraph]


def verdict(panel: dict[str, str], runs: pd.DataFrame, tables: dict[str, pd.DataFrame], level: float) -> Verdict:
    """For one dataset and initialisation. `runs` and `tables` hold only its rows."""
    ratios = runs[runs["design"] == "ratios"]
    # The bound holds for whichever mix is picked, so one that has been repeated comes first.
    picks = tables["best"].to_dict("records")
    winner = min(picks, key=lambda pick: pick["seeds"] < 2 or pick["picked_on"] == "test", default=None)
    gain, sentences = _gain(winner, ratios) if len(ratios) else (TOO_FEW, [])
    metrics, about_metrics = _metrics(tables, ratios, level)
    parts = (sentences, about_metrics, _savings(tables["savings"]), _strategies(tables["strategies"]))
    paragraphs = [part for part in parts if part] or [["Too few runs to tell."]]
    return Verdict(
        panel["dataset"], panel["init"], gain, metrics, paragraphs, _next_step(winner, ratios, tables, level)
    )


def _gain(winner: dict[Any, Any] | None, runs: pd.DataFrame) -> tuple[str, list[str]]:
    if winner is None:
        missing = "run with synthetic images" if (runs["generator"] == REAL).any() else "baseline on real images alone"
        return TOO_FEW, [f"Too few runs to tell whether synthetic data helps: there is no {missing}."]
    relative = f", {winner['relative_gain']:+.1%}" if math.isfinite(winner["relative_gain"]) else ""
    result = (
        f"The best mix on {winner['picked_on']}, {winner['generator']} at ratio {winner['ratio']:g}, takes test mAP "
        f"from {winner['baseline']:.4f} to {winner['map']:.4f} ({winner['gain']:+.4f}{relative})."
    )
    if min(winner["seeds"], winner["baseline_seeds"]) < 2:
        return TOO_FEW, [
            "Too few runs to tell whether synthetic data helps.",
            result,
            "One seed cannot show how much of that is luck.",
        ]
    noise = (
        f"Runs vary by about {winner['run_sd']:.4f} with the seed, and this mix is the best of {winner['candidates']}."
    )
    if winner["sure_low"] <= 0:
        return NO_GAIN, ["No gain beyond noise.", result, noise]
    if winner["image_low"] <= 0:
        return NO_GAIN, [
            "No gain beyond noise.",
            result,
            "That holds across seeds, but another test set could undo it.",
        ]
    sentences = [
        "Synthetic data helps.",
        result,
        f"{noise} Allowing for both, it gains at least {winner['sure_low']:.4f}.",
    ]
    if winner["control_low"] > 0:
        sentences.append(f"It also beats repeating real images, by {winner['over_control']:.4f}.")
    elif winner["control_seeds"]:
        sentences[0] = "Synthetic data helps, but perhaps no more than training for longer."
        sentences.append(
            f"Against repeating real images it is at {winner['over_control']:+.4f}, which is not shown to be above 0: "
            "the gain may come from the extra training steps."
        )
    return GAIN, sentences


def generators_needed(level: float) -> int:
    return next(count for count in range(3, 20) if 1 / math.factorial(count) <= level)


def _metrics(tables: dict[str, pd.DataFrame], runs: pd.DataFrame, level: float) -> tuple[list[str], list[str]]:
    tests = tables["permutations"]
    if not len(tables["correlations"]):
        return [], []
    count = int(tests["generators"].iloc[0]) if len(tests) else len(set(runs["generator"]) - {REAL, CONTROL})
    if count < (needed := generators_needed(level)):
        return [], [
            f"Too few generators to tell whether a metric predicts mAP: that takes {needed}, and there are {count}."
        ]
    if not len(tests):
        return [], ["No metric can be tested: each is constant across the generators, or has blanks."]
    if tests["p_least"].iloc[0] > level:
        return [], ["Too few runs to tell whether a metric predicts mAP: among so many, one would fit by chance."]
    tests = tests.iloc[(-tests["r"].abs()).argsort(kind="stable")]
    top, passed = tests.iloc[0], list(tests.loc[tests["p_any"] <= level, "metric"])
    figures = (
        f"rank correlation {top['r']:+.2f} over {count} generators, p = {top['p_any']:.2g} among {len(tests)} metrics"
    )
    if not passed:
        return [], [f"No metric is shown to predict mAP. The nearest is {top['metric']} ({figures})."]
    sentence = f"{top['metric']} predicts which generator is better ({figures})"
    if top["metric"] in COLUMNS and COLUMNS[top["metric"]].better == ("lower" if top["r"] > 0 else "higher"):
        sentence += ", though in the opposite direction to its usual reading"
    return passed, [sentence + (f"; so do {', '.join(passed[1:4])}." if passed[1:] else ".")]


def _savings(table: pd.DataFrame) -> list[str]:
    if not len(table) or (mixed := table[(table["target"] == "map50") & (table["generator"] != REAL)]).empty:
        return []
    if (measured := mixed[mixed["flag"] == ""]).empty:
        if len(early := mixed[mixed["total_needed"] < mixed["smallest"]]):
            return [
                f"With {early['generator'].iloc[0]}, even the smallest mix beats all real images. "
                "Smaller ones would show the saving."
            ]
        reason = (
            "any saving would be extrapolated" if (mixed["flag"] != "never").any() else "more data does not help them"
        )
        return [f"No mix reaches the mAP50 of all real images within the sizes that were trained: {reason}."]
    top = measured.iloc[int(measured["saved"].argmax())]
    low = "none at all" if top["saved_low"] == -math.inf else f"{top['saved_low']:.0%}"
    interval = (
        " (too few runs for an interval)"
        if math.isnan(top["saved_low"])
        else f" (95% interval {low} to {top['saved_high']:.0%})"
    )
    outcome = f"a saving of {top['saved']:.0%}{interval}" if top["saved"] > 0 else "which saves nothing"
    return [
        f"With {top['generator']} and {top['real_share']:.0%} real images, the fitted curve reaches the mAP50 of all "
        f"{top['n_real']:.0f} real ones with {top['real_needed']:.0f}, {outcome}.",
        "That is inflated if the generator or its teacher learnt from more real images than these.",
    ]


def _strategies(table: pd.DataFrame) -> list[str]:
    sentences = []
    if len(table):
        for row in table.query("comparison == 'pretrain-finetune less mixed' and score == 'map'").to_dict("records")[
            :3
        ]:
            noise = "one seed" if row["pairs"] < 2 else f"95% interval {row['low']:+.4f} to {row['high']:+.4f}"
            sentences.append(
                f"Pretraining on {row['generator']} and then fine-tuning differs from mixing "
                f"by {row['mean']:+.4f} mAP ({noise})."
            )
    return sentences


def _next_step(
    winner: dict[Any, Any] | None, runs: pd.DataFrame, tables: dict[str, pd.DataFrame], level: float
) -> str | None:
    if winner is None:
        return "Train the baseline and the mixes: boxvet train"
    is_winner = (runs["generator"] == winner["generator"]) & (runs["ratio"] == winner["ratio"])
    seeds = sorted({int(seed) for seed in runs.loc[is_winner | (runs["generator"] == REAL), "seed"]})
    command = f"boxvet train --pool {shlex.quote(winner['generator'])} --ratios {winner['ratio']:g}"
    if winner["init"] in ("scratch", "pretrained"):
        command += f" --init {winner['init']}"

    def with_seeds(count: int) -> str:
        chosen = [*seeds, *range(seeds[-1] + 1, seeds[-1] + 1 + count - len(seeds))]
        return f"{command} --seeds {','.join(map(str, chosen))}"

    if winner["seed_pairs"] < _USUAL_SEEDS:
        return f"More seeds of the baseline and the best mix, with the same recipe: {with_seeds(_USUAL_SEEDS)}"
    if winner["sure_low"] <= 0 < winner["gain"] and winner["gain"] > winner["run_sd"]:
        return f"Twice the seeds may settle it: {with_seeds(2 * len(seeds))}"
    if winner["sure_low"] > 0 and winner["control_seeds"] < winner["seeds"]:
        return f"The control, to tell more data from more steps: {with_seeds(0)} --control"
    if not len(tables["correlations"]):
        return "Score the pools, to see whether a metric predicts this: boxvet score"
    if len(set(runs["generator"]) - {REAL, CONTROL}) < generators_needed(level):
        return "Another generator, at the same ratios."
    return None
