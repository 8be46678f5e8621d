"""The answer, in a few plain sentences."""

import math
from dataclasses import dataclass

import pandas as pd

from boxvet.analysis.cleaning import CONTROL, REAL
from boxvet.analysis.gain_claim import TOO_FEW, gain_claim
from boxvet.analysis.next_step import Step, next_step
from boxvet.analysis.permutations import ENOUGH_POWER, MODERATE_CORRELATION, generators_needed
from boxvet.metrics.catalogue import COLUMNS

LEVEL = 0.05
"""The chance that a report claims a gain or a predictive metric where there is none. Each kind gets half."""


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
    step: Step | None
    """What would make the verdict firmer."""
    command: str | None = None
    """The command that takes that step. A results table alone does not hold what that needs."""

    @property
    def next_step(self) -> str | None:
        """The advice, with its command on a second line."""
        if self.step is None:
            return None
        return f"{self.step.advice}\n{self.command}" if self.command else self.step.advice

    @property
    def sentences(self) -> list[str]:
        return [sentence for paragraph in self.paragraphs for sentence in paragraph]


def verdict(panel: dict[str, str], runs: pd.DataFrame, tables: dict[str, pd.DataFrame], level: float) -> Verdict:
    """For one dataset and initialisation. `runs` and `tables` hold only its rows."""
    ratios = runs[runs["design"] == "ratios"]
    winner = next((pick for pick in tables["best"].to_dict("records") if pick["judged"]), None)
    gain, sentences = gain_claim(winner, ratios) if len(ratios) else (TOO_FEW, [])
    metrics, about_metrics = _metrics(tables, ratios, level)
    parts = (sentences, about_metrics, _savings(tables["savings"]), _strategies(tables["strategies"]))
    paragraphs = [part for part in parts if part] or [["Too few runs to tell."]]
    step = next_step(winner, ratios, not tables["correlations"].empty, level)
    return Verdict(panel["dataset"], panel["init"], gain, metrics, paragraphs, step)


def _metrics(tables: dict[str, pd.DataFrame], runs: pd.DataFrame, level: float) -> tuple[list[str], list[str]]:
    tests = tables["permutations"]
    if not len(tables["correlations"]):
        return [], []
    count = int(tests["generators"].iloc[0]) if len(tests) else len(set(runs["generator"]) - {REAL, CONTROL})
    needed = generators_needed(level)
    if count < needed:
        return [], [
            f"Too few generators to tell whether a metric predicts mAP: that takes {needed}, and there are {count}."
        ]
    if not len(tests):
        return [], ["No metric can be tested: each is constant across the generators, or has blanks."]
    if tests["p_least"].iloc[0] > level:
        return [], ["Too few runs to tell whether a metric predicts mAP: among so many, one would fit by chance."]
    tests = tests.sort_values("r", key=lambda strengths: -strengths.abs(), kind="stable")
    top = tests.iloc[0]
    passed = list(tests.loc[tests["p_any"] <= level, "metric"])
    figures = (
        f"rank correlation {top['r']:+.2f} over {count} generators, p = {top['p_any']:.2g} among {len(tests)} metrics"
    )
    if not passed:
        return [], [f"No metric is shown to predict mAP. The nearest is {top['metric']} ({figures}).", _power(top)]
    sentence = f"{top['metric']} predicts which generator is better ({figures})"
    opposite_reading = "lower" if top["r"] > 0 else "higher"
    if top["metric"] in COLUMNS and COLUMNS[top["metric"]].better == opposite_reading:
        sentence += ", though in the opposite direction to its usual reading"
    if runners_up := passed[1:4]:
        sentence += f"; so do {', '.join(runners_up)}"
    return passed, [f"{sentence}."]


def _power(test: pd.Series[float]) -> str:
    moderate = f"one of {MODERATE_CORRELATION:g} would be found {test['power_at_half']:.0%} of the time"
    if math.isnan(test["r_detectable"]):
        return f"That says little: this study could well miss even a near-perfect correlation, and {moderate}."
    return (
        f"This study would find a true correlation of {test['r_detectable']:g} at least {ENOUGH_POWER:.0%} of the "
        f"time, and can miss a weaker one: {moderate}."
    )


def _savings(table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    mixed = table[(table["target"] == "map50") & (table["generator"] != REAL)]
    if mixed.empty:
        return []
    measured = mixed[mixed["flag"] == ""]
    if len(measured):
        return _describe_saving(measured.sort_values(["saved", "saved_in_training"]).iloc[-1])
    early = mixed[mixed["total_needed"] < mixed["smallest"]]
    if len(early):
        fit = early.iloc[int(early["saved"].argmax())]
        outlook = _used_all(fit) or "Smaller ones would show the saving."
        return [f"With {fit['generator']}, even the smallest mix beats all real images.", outlook]
    reason = "any saving would be extrapolated" if (mixed["flag"] != "never").any() else "more data does not help them"
    return [f"No mix reaches the mAP50 of all real images within the sizes that were trained: {reason}."]


def _used_all(fit: pd.Series[float]) -> str | None:
    if fit["real_upstream"] >= fit["n_real"]:
        return f"That saves nothing, as its teacher or generator used all {fit['n_real']:.0f}."
    return None


def _describe_saving(fit: pd.Series[float]) -> list[str]:
    curve = (
        f"With {fit['generator']} and {fit['real_share']:.0%} real images, the fitted curve reaches the mAP50 of all "
        f"{fit['n_real']:.0f} real ones with {fit['real_needed']:.0f} of them in training."
    )
    if used_all := _used_all(fit):
        return [curve, used_all]
    if fit["saved"] <= 0:
        return [curve, "That saves nothing."]

    interval = "too few runs for an interval"
    if not math.isnan(fit["saved_low"]):
        low = "none at all" if fit["saved_low"] == -math.inf else f"{fit['saved_low']:.0%}"
        interval = f"95% interval {low} to {fit['saved_high']:.0%}"
    saving = f"a saving of {fit['saved']:.0%} ({interval})"
    if math.isnan(fit["real_upstream"]):
        return [curve, f"If its images and labels owe nothing to the real ones, as a simulator's do, that is {saving}."]
    return [curve, f"Counting the {fit['real_upstream']:.0f} that its teacher or generator used, that is {saving}."]


def _strategies(table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    comparisons = table.query("comparison == 'pretrain-finetune less mixed' and score == 'map'")
    sentences = []
    for row in comparisons.head(3).to_dict("records"):
        noise = "one seed" if row["pairs"] < 2 else f"95% interval {row['low']:+.4f} to {row['high']:+.4f}"
        sentences.append(
            f"Pretraining on {row['generator']} and then fine-tuning differs from mixing "
            f"by {row['mean']:+.4f} mAP ({noise})."
        )
    return sentences
