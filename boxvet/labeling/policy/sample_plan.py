"""Starts the list of images behind a pool's error bound, and plans its order."""

import math
from collections.abc import Sequence

import numpy as np

from boxvet.console import note
from boxvet.labeling.maths.bound import allowed_wrong, level
from boxvet.labeling.maths.order import Forecast, forecast, interleave
from boxvet.labeling.policy.certifiable import certifiable_images
from boxvet.labeling.policy.queue import Ranked, rank, set_queue
from boxvet.labeling.policy.sample_answers import SampleProgress, count_reviewed_usable
from boxvet.shuffle import seeded_random
from boxvet.terms import State
from boxvet.workspace import Workspace
from boxvet.workspace.config import PolicySettings
from boxvet.workspace.ledger import Transaction

# A sample's test is tuned to the number of wrong images that the bound allowed at its start: its `stake`.
# It needs far more draws once that number has moved by more than this factor.
_STAKE_DRIFT = 1.6
# A new plan discards draws and must be told to the server, so the turn to draws must move by this much.
_LEAST_SHIFT, _LEAST_SHIFT_SHARE = 20, 0.15


def needs_new_sample(workspace: Workspace, pool: str, progress: SampleProgress) -> bool:
    """Images that were added or renewed since the sample began must be reviewed, unless a new one is cheaper."""
    policy = workspace.policy(pool)
    allowed = allowed_wrong(policy.max_error, progress.usable)
    has_drifted = not 1 / _STAKE_DRIFT < progress.record.stake / (allowed + 1) < _STAKE_DRIFT
    unlisted = progress.certifiable_count - len(progress.unseen)
    if not progress.record.is_used:
        return has_drifted or unlisted > 0
    if has_drifted and progress.certifiable_count and progress.sample.evidence(allowed) < 1:
        is_certified = workspace.ledger.members.state_counts(pool)[State.CERTIFIED]
        if not is_certified:
            return True
    draws_for_new_sample = -2 * math.log(level(policy.confidence, progress.record.number + 1)) / policy.max_error
    return unlisted > min(draws_for_new_sample, progress.certifiable_count / 2)


def start_sample(workspace: Workspace, transaction: Transaction, pool: str) -> None:
    number, plans = 1, 0
    if old := transaction.samples.find(pool):
        number, plans = old.number, old.plans
        if old.is_used:
            note(f"{pool} has changed too much, in its images or its bound, so its random sample starts again.")
            number += 1
    images = sorted(certifiable_images(workspace, pool))
    usable = len(images) + count_reviewed_usable(workspace, pool)
    stake = allowed_wrong(workspace.policy(pool).max_error, usable) + 1
    transaction.samples.start(pool, number, stake, plans, images)


def plan_sample(
    workspace: Workspace, transaction: Transaction, pool: str, progress: SampleProgress, always: bool
) -> None:
    """Forecast the rest of the audit.

    If that calls for another order, or `always`, list anew the images that no annotator can have opened.
    """
    record = progress.record
    # A new list has no order yet, so none of it can be final.
    is_new = not transaction.samples.has_draws(pool)
    settled = 0 if is_new else record.settled
    final, unseen = progress.images[:settled], set(progress.unseen)
    open_to_choice = unseen.difference(final)

    ranking_before = transaction.pools.get(pool).ranking
    ranking, ranked = rank(workspace, pool)
    transaction.pools.set_ranking(pool, ranking)
    rest = [item for item in ranked if item.image in open_to_choice]
    expected = _forecast_audit(workspace.policy(pool), progress, rest)
    transaction.samples.set_expected_unseen(pool, len(rest) - expected.reviews)

    shift = abs(expected.risky_places - max(record.risky_until - settled, 0))
    if ranking is not ranking_before:
        shift += expected.risky
    if not (always or is_new or shift > max(_LEAST_SHIFT, _LEAST_SHIFT_SHARE * expected.reviews)):
        return

    order, drawn = interleave(len(rest), expected.risky, seeded_random(f"{workspace.id} {pool} {record.plans}"))
    planned = [rest[index].image for index in order]
    # Images that were answered out of turn, or can no longer be covered, come next and are no draws.
    out_of_turn = [(image, False) for image in progress.images[settled:] if image not in open_to_choice]
    tail = [*out_of_turn, *zip(planned, drawn.tolist(), strict=True)]
    transaction.samples.reorder(pool, settled, tail, risky_until=settled + len(out_of_turn) + expected.risky_places)

    maybe_open = [image for image in final if image in unseen]
    must_be_seen = [item.image for item in ranked if item.image not in unseen]
    set_queue(transaction, pool, [*maybe_open, *must_be_seen, *planned])


def _forecast_audit(policy: PolicySettings, progress: SampleProgress, rest: Sequence[Ranked]) -> Forecast:
    allowed = progress.allowed(policy.max_error)
    evidence_needed = -math.log(level(policy.confidence, progress.record.number))
    evidence_missing = max(evidence_needed - progress.sample.evidence(allowed), 0)
    chances = np.array([item.chance for item in rest])
    seconds = np.array([item.seconds for item in rest])
    return forecast(chances, seconds, allowed, evidence_missing)
