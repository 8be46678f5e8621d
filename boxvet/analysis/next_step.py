"""What would make a verdict firmer. Only a workspace can turn that into a command."""

import itertools
from dataclasses import dataclass
from enum import Enum, auto

import pandas as pd

from boxvet.analysis.cleaning import CONTROL, REAL
from boxvet.analysis.gain_claim import Winner, learnt_nothing
from boxvet.analysis.permutations import generators_needed

_USUAL_SEEDS = 3


class Need(Enum):
    MIXES = auto()
    LONGER_TRAINING = auto()
    SEEDS = auto()
    """Of one mix, its control and the baseline."""
    METRICS = auto()
    GENERATOR = auto()
    RENEWAL = auto()
    """Of runs that a workspace has outdated."""
    AUDIT = auto()


@dataclass(frozen=True)
class Step:
    need: Need
    advice: str
    generator: str = ""
    ratio: float = 0
    seeds: tuple[int, ...] = ()
    """These three say which runs to train, if the step is about one mix."""


def next_step(winner: Winner | None, runs: pd.DataFrame, has_metrics: bool, level: float) -> Step | None:
    """`runs` are those of the ratios design, for one dataset and initialisation."""
    if winner is None:
        return Step(Need.MIXES, "Train the baseline, the mixes and the control.")
    if training := _more_training(winner, runs):
        return training
    if not has_metrics:
        return Step(Need.METRICS, "Score the pools, to see whether a metric predicts this.")
    if len(set(runs["generator"]) - {REAL, CONTROL}) < generators_needed(level):
        return Step(Need.GENERATOR, "Add another generator, at the same ratios.")
    return None


def _more_training(winner: Winner, runs: pd.DataFrame) -> Step | None:
    mix = f"{winner['generator']} at ratio {winner['ratio']:g}"

    def step(need: Need, advice: str, seed_count: int) -> Step:
        return Step(need, advice, winner["generator"], winner["ratio"], _seeds(winner, runs, seed_count))

    if learnt_nothing(winner):
        return step(Need.LONGER_TRAINING, "Train for more epochs. If that does not help, check the labels.", 1)
    seed_count = max(_USUAL_SEEDS, winner["seeds"])
    if min(winner["seeds"], winner["baseline_seeds"]) < _USUAL_SEEDS:
        advice = f"Train {seed_count} seeds of the baseline, {mix} and its control, with the same recipe."
        return step(Need.SEEDS, advice, seed_count)
    if winner["control_seeds"] < _USUAL_SEEDS:
        return step(Need.SEEDS, f"Train {seed_count} seeds of the control for {mix}, with the same recipe.", seed_count)
    is_unproven = min(winner["sure_low"], winner["sure_over_control"]) <= 0
    is_promising = min(winner["gain"], winner["over_control"]) > winner["run_sd"]
    if is_unproven and is_promising:
        advice = f"Twice the seeds of the baseline, {mix} and its control may settle it."
        return step(Need.SEEDS, advice, 2 * seed_count)
    return None


def _seeds(winner: Winner, runs: pd.DataFrame, count: int) -> tuple[int, ...]:
    """The mix's own seeds come first and then the baseline's, so that the fewest runs are new."""
    is_winner = (runs["generator"] == winner["generator"]) & (runs["ratio"] == winner["ratio"])
    chosen: set[int] = set()
    for seed in itertools.chain(runs["seed"][is_winner], runs["seed"][runs["generator"] == REAL], itertools.count()):
        chosen.add(int(seed))
        if len(chosen) == count:
            break
    return tuple(sorted(chosen))
