"""Applies a pool's policy to the ledger, step by step: spares, thresholds, the queue, the certificate and checks."""

from collections.abc import Mapping
from typing import Any

from boxvet.labeling.maths.trial import LEAST_GAIN
from boxvet.labeling.policy.certificate import (
    Bound,
    certify,
    current_bound,
    is_judged_by_old_rules,
    revoke_certificate,
)
from boxvet.labeling.policy.checks import plant_checks
from boxvet.labeling.policy.queue import order_by_risk
from boxvet.labeling.policy.sample_answers import note_sample_progress
from boxvet.labeling.policy.sample_plan import needs_new_sample, plan_sample, start_sample
from boxvet.labeling.policy.spares import set_spares_aside
from boxvet.labeling.pool.old_leaks import recheck_pool
from boxvet.labeling.proposals.thresholds import retune
from boxvet.terms import DECIDED, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.locks import PoolLock

# Learning goes through the whole pool, so it waits until the reviews have grown by this many and by this share.
_NEW_REVIEWS, _GROWTH = 20, 0.2
_LEAST_GAIN_IN_SAMPLE = 0.3


def set_policy(workspace: Workspace, pool: str, options: Mapping[str, Any]) -> None:
    """Remember the options that are not None for this pool."""
    given = {name: value for name, value in options.items() if value is not None}
    with workspace.transaction() as transaction:
        transaction.pools.update_policy_options(pool, given)


def apply_policy(lock: PoolLock, *, afresh: bool = False, reorder: bool = True) -> None:
    """`afresh` plans the queue anew, for when proposals or the policy have changed.

    Without `reorder`, as when no server can be told, new reviews change neither proposals nor the queue.
    """
    workspace, pool = lock.workspace, lock.pool
    recheck_pool(lock)
    with workspace.transaction() as transaction:
        wants_bound = bool(workspace.policy(pool).max_error)
        bound = current_bound(workspace, pool)
        set_spares_aside(workspace, transaction, pool)
        has_learnt = reorder and _learn_from_reviews(workspace, transaction, pool, bound)
        was_switched = wants_bound != bool(bound)
        afresh = afresh or (reorder and transaction.pools.get(pool).needs_plan)
        if afresh:
            transaction.pools.set_needs_plan(pool, False)
        replan = afresh or has_learnt or was_switched or is_judged_by_old_rules(workspace, pool)
        if wants_bound:
            replan = _update_sample(workspace, transaction, pool, replan, is_resumed=not bound)
        else:
            revoke_certificate(transaction, pool)
            if replan:
                order_by_risk(workspace, transaction, pool)
        if replan:
            plant_checks(workspace, transaction, pool)


def least_gain(workspace: Workspace, pool: str, bound: Bound | None) -> float:
    """The share of the correcting that new proposals must save: far more if they would end a promising sample."""
    is_going_well = workspace.policy(pool).max_error and bound and not bound.too_weak
    return _LEAST_GAIN_IN_SAMPLE if is_going_well else LEAST_GAIN


def _learn_from_reviews(workspace: Workspace, transaction: Transaction, pool: str, bound: Bound | None) -> bool:
    """Choose the thresholds again, if enough new reviews have come in. Returns whether they have."""
    counts = transaction.members.state_counts(pool)
    reviews = sum(counts[state] for state in DECIDED)
    reviews_before = transaction.pools.get(pool).learned_from
    is_nearly_certified = bound and bound.reviews_left <= _NEW_REVIEWS
    step = _NEW_REVIEWS if is_nearly_certified else max(_NEW_REVIEWS, _GROWTH * reviews_before)
    if not counts[State.PENDING] or reviews < reviews_before + step:
        return False
    retune(workspace, transaction, pool, least_gain(workspace, pool, bound))
    transaction.pools.set_learned_from(pool, reviews)
    return True


def _update_sample(workspace: Workspace, transaction: Transaction, pool: str, replan: bool, is_resumed: bool) -> bool:
    """Start, plan and judge the sample behind the bound. Returns whether the queue may have changed."""
    progress = note_sample_progress(workspace, transaction, pool)
    has_all_proposals = not transaction.members.await_proposals(pool)
    if has_all_proposals and (progress is None or needs_new_sample(workspace, pool, progress)):
        start_sample(workspace, transaction, pool)
        progress = note_sample_progress(workspace, transaction, pool)
        replan = True
    if progress and replan:
        plan_sample(workspace, transaction, pool, progress, always=is_resumed)
        progress = note_sample_progress(workspace, transaction, pool)
    if progress is None:
        return False
    has_queued_classes = certify(workspace, transaction, pool, progress, is_replanned=replan)
    return replan or has_queued_classes
