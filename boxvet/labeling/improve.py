"""Tries each improvement to a pool's boxes when it is due, and adopts those that held-out images show to save time."""

import secrets
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from boxvet.console import machine_time
from boxvet.errors import BoxvetError
from boxvet.labeling.policy.apply import least_gain
from boxvet.labeling.policy.certificate import current_bound
from boxvet.labeling.proposals.fusing import Fuser, fit_fuser
from boxvet.labeling.proposals.improvements import FITTED_WEIGHTS, IMPROVEMENTS, Improvement, Offer
from boxvet.labeling.proposals.in_use import compare_with_lineup_in_use, costs_in_use
from boxvet.labeling.proposals.lineup import current_lineup, fusions_in_step, replace_lineup
from boxvet.labeling.proposals.renewing import (
    catch_up,
    improvable,
    is_behind,
    out_of_step,
    renew_with_fuser,
    run_on_judged,
)
from boxvet.models.runtime.process import cause_of
from boxvet.terms import CONFIRMED, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.trials import TrialRecord

CATCHING_UP = "catching up"
# A trial is repeated once the reviews have grown by this many and by this factor.
_NEW_REVIEWS_FOR_WEIGHTS, _GROWTH_FOR_WEIGHTS = 20, 1.2
_NEW_REVIEWS, _GROWTH_AFTER_WIN, _GROWTH_AFTER_LOSS = 40, 2.5, 3
_FEWEST_JUDGED = 8
# With less correcting left than this, in seconds, it is not worth slowing the machine down unasked.
_LEAST_AT_STAKE = 15 * 60


def improve_pool(workspace: Workspace, pool: str, retry_failed: bool = False) -> Iterator[TrialRecord]:
    """Run the trials that are due, and yield each as it ends. New proposals reach the server with the next pull.

    With `retry_failed`, an improvement that could not be tried last time is due at once.
    """
    with workspace.lock(f"improving-{pool}"):
        catch_up(workspace, pool, CATCHING_UP)
        latest = _latest_trials(workspace, pool)
        to_retry = {name for name, trial in latest.items() if trial.failure and retry_failed}
        while due := due_improvements(workspace, pool, to_retry):
            to_retry.discard(due[0].name)
            if trial := _try(workspace, pool, due[0]):
                yield trial


def fit_weights_if_due(workspace: Workspace, pool: str) -> bool:
    """What a pull has time for, in a pool with several kinds of evidence. Returns whether proposals were renewed."""
    has_evidence = fusions_in_step(workspace, pool) is not None or workspace.ledger.prompts.count(pool)
    if not has_evidence or FITTED_WEIGHTS not in due_improvements(workspace, pool):
        return False
    lineup = current_lineup(workspace, pool)
    waiting = [proposal.image for proposal in improvable(workspace, pool)]
    if any(len(workspace.ledger.proposers.seen_among(model, waiting)) < len(waiting) for model in lineup.models):
        return False  # A detector would have to run.
    with workspace.try_lock(f"improving-{pool}") as is_free:
        trial = _try(workspace, pool, FITTED_WEIGHTS, runs_models=False) if is_free else None
    return bool(trial and trial.adopted)


def is_worth_improving(workspace: Workspace, pool: str) -> bool:
    """Whether there is something to try, and enough correcting left for it to matter."""
    if not due_improvements(workspace, pool) and not is_behind(workspace, pool):
        return False
    bound = current_bound(workspace, pool)
    waiting = workspace.ledger.members.state_counts(pool)[State.PENDING]
    reviews_left = min(bound.reviews_left, waiting) if bound else waiting
    costs = costs_in_use(workspace, pool)
    if not costs:
        return False
    seconds_each = sum(cost.weight * cost.work.correcting for cost in costs) / sum(cost.weight for cost in costs)
    return reviews_left * seconds_each >= _LEAST_AT_STAKE


def due_improvements(workspace: Workspace, pool: str, to_retry: Collection[str] = ()) -> list[Improvement]:
    if not workspace.ledger.proposals.has_improvable(pool):
        return []
    lineup, reviews = current_lineup(workspace, pool), _review_count(workspace, pool)
    if lineup.brought and reviews < _NEW_REVIEWS_FOR_WEIGHTS:
        return []  # Brought boxes do not cover the validation split, so nothing can be judged yet.
    last = {name: trial for name, trial in _latest_trials(workspace, pool).items() if name not in to_retry}
    wanted = [FITTED_WEIGHTS, *(each for each in IMPROVEMENTS if each.name in workspace.config.improve.tries)]
    return [each for each in wanted if reviews >= _reviews_needed(each, last.get(each.name))]


def describe_trial(trial: Mapping[str, Any]) -> str:
    """From the fields of a `TrialRecord`."""
    if trial["failure"]:
        return f"{trial['improvement']} could not be tried. {trial['failure']}"
    effect = f"{abs(trial['gain']):.0%} {'less' if trial['gain'] >= 0 else 'more'} correcting"
    evidence = f"{effect} on {trial['judged']} held-out images, after {trial['reviews']} reviews"
    outcome = "is on" if trial["adopted"] else "was not adopted"
    return f"{trial['improvement']} {outcome}: {evidence}. It took {machine_time(trial['machine_seconds'])}."


def improvements_folder(workspace: Workspace, pool: str) -> Path:
    return workspace.root / "teachers" / "improvements" / pool


def _latest_trials(workspace: Workspace, pool: str) -> dict[str, TrialRecord]:
    """Of each improvement, with today's teacher."""
    teacher = current_lineup(workspace, pool).teacher
    return {trial.improvement: trial for trial in workspace.ledger.trials.of_pool(pool) if trial.teacher == teacher}


def _reviews_needed(improvement: Improvement, last: TrialRecord | None) -> float:
    if last is None:
        return improvement.fewest_reviews
    if improvement is FITTED_WEIGHTS:
        return max(last.reviews + _NEW_REVIEWS_FOR_WEIGHTS, _GROWTH_FOR_WEIGHTS * last.reviews)
    growth = _GROWTH_AFTER_WIN if last.adopted else _GROWTH_AFTER_LOSS
    return max(last.reviews + _NEW_REVIEWS, growth * last.reviews)


def _try(workspace: Workspace, pool: str, improvement: Improvement, runs_models: bool = True) -> TrialRecord | None:
    """None if it had nothing to offer. A failure, such as a model that cannot be downloaded, stops no other trial."""
    began = time.monotonic()
    folder = improvements_folder(workspace, pool) / secrets.token_hex(4)
    offer = Offer(workspace, pool, current_lineup(workspace, pool), folder)
    trial = TrialRecord(improvement.name, offer.lineup.teacher, _review_count(workspace, pool))
    try:
        if lineup := improvement.offer(offer):
            if runs_models:
                run_on_judged(workspace, pool, lineup, improvement.most_judged)
            trial = _judge_and_adopt(workspace, fit_fuser(workspace, pool, lineup), trial)
    except BoxvetError as error:
        trial = trial._replace(failure=cause_of(error))
    finally:
        _delete_unused_weights(workspace, pool)
    trial = trial._replace(machine_seconds=round(time.monotonic() - began, 1))
    with workspace.transaction() as transaction:
        transaction.trials.add(pool, trial)
    return trial if trial.judged or trial.failure else None


def _judge_and_adopt(workspace: Workspace, fuser: Fuser, trial: TrialRecord) -> TrialRecord:
    pool = fuser.pool
    comparison = compare_with_lineup_in_use(workspace, fuser)
    gain_needed = least_gain(workspace, pool, current_bound(workspace, pool))
    wins = comparison.images >= _FEWEST_JUDGED and comparison.wins(gain_needed)
    if wins:
        with workspace.transaction() as transaction:
            replace_lineup(transaction, pool, fuser.lineup)
        renew_with_fuser(workspace, fuser, out_of_step(workspace, pool), trial.improvement)
    return trial._replace(judged=comparison.images, gain=round(comparison.gain, 4), adopted=wins)


def _review_count(workspace: Workspace, pool: str) -> int:
    counts = workspace.ledger.members.state_counts(pool)
    return sum(counts[state] for state in CONFIRMED)


def _delete_unused_weights(workspace: Workspace, pool: str) -> None:
    """Those of a loser, of a model that a winner has replaced, or of a trial that was killed."""
    extras = map(workspace.ledger.proposers.get, current_lineup(workspace, pool).extras)
    in_use = [workspace.root / extra.settings["weights"] for extra in extras if "weights" in extra.settings]
    for folder in improvements_folder(workspace, pool).glob("*"):
        if not any(weights.is_relative_to(folder) for weights in in_use):
            shutil.rmtree(folder, ignore_errors=True)
