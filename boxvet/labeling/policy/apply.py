"""Applies a pool's policy to what has been learnt: thresholds, the queue, spares, checks and the certificate."""

import json
from collections.abc import Iterable
from typing import Any

from boxvet.labeling.policy.certificate import certify, current_bound, is_outdated
from boxvet.labeling.policy.checks import plant_checks
from boxvet.labeling.policy.queue import order_by_risk
from boxvet.labeling.policy.sample_answers import read_sample
from boxvet.labeling.policy.sample_plan import needs_new_sample, plan_sample, start_sample
from boxvet.labeling.policy.spares import set_spares_aside
from boxvet.labeling.pool.contents import state_counts, write_pool
from boxvet.labeling.pool.old_leaks import is_unchecked, recheck_pool, recheck_real
from boxvet.labeling.proposals.thresholds import retune
from boxvet.labeling.review.states import DECIDED
from boxvet.labeling.sync.send import awaits_proposals
from boxvet.workspace import Workspace

# Learning goes through the whole pool, so it waits until the reviews have grown by this many and by this share.
_NEW_REVIEWS, _GROWTH = 20, 0.2
# New thresholds must save this share of the correcting; far more if they would end a sample that is going well.
_LEAST_GAIN, _LEAST_GAIN_IN_SAMPLE = 0.03, 0.3


def set_policy(workspace: Workspace, pool: str, options: dict[str, Any]) -> None:
    """Remember the options that are not None for this pool."""
    with workspace.transaction():
        (stored,) = workspace.db.execute("SELECT policy FROM pools WHERE name = ?", [pool]).fetchone()
        merged = json.loads(stored) | {name: value for name, value in options.items() if value is not None}
        workspace.db.execute("UPDATE pools SET policy = ? WHERE name = ?", [json.dumps(merged), pool])


def catch_up(workspace: Workspace) -> None:
    """Judge again whatever was judged under other rules than today's, for commands that steer no pool."""
    behind = [pool for pool in workspace.pools() if is_outdated(workspace, pool) or is_unchecked(workspace, pool)]
    steer_pools(workspace, behind, reorder=False)


def steer_pools(workspace: Workspace, pools: Iterable[str], afresh: bool = False, reorder: bool = True) -> None:
    """Steer each, and write its folder."""
    recheck_real(workspace)
    for pool in pools:
        with workspace.lock_pool(pool):
            steer(workspace, pool, afresh, reorder)
            publish_pool(workspace, pool)


def publish_pool(workspace: Workspace, pool: str) -> None:
    """Write the pool's folder. The caller holds the pool's lock."""
    if write_pool(workspace, pool):
        # Labels were corrected by hand, which the certificate must take into account.
        steer(workspace, pool, reorder=False)
        write_pool(workspace, pool)


def steer(workspace: Workspace, pool: str, afresh: bool = False, reorder: bool = True) -> None:
    """Bring the ledger in line; `upkeep` tells the server. `afresh` is for when proposals or the policy changed.

    Without `reorder`, as when no server can be told, reviews change neither proposals nor the queue. The caller
    holds the pool's lock.
    """
    recheck_pool(workspace, pool)
    with workspace.transaction():
        wants_bound, bound = bool(workspace.policy(pool).max_error), current_bound(workspace, pool)
        set_spares_aside(workspace, pool)
        counts = state_counts(workspace, pool)
        reviews = sum(counts[state] for state in DECIDED)
        (before,) = workspace.db.execute("SELECT learned_from FROM pools WHERE name = ?", [pool]).fetchone()
        step = _NEW_REVIEWS if bound and bound.reviews_left <= _NEW_REVIEWS else max(_NEW_REVIEWS, _GROWTH * before)
        has_news = reorder and bool(counts["pending"]) and reviews >= before + step
        if has_news:
            going_well = wants_bound and bound and not bound.too_weak
            retune(workspace, pool, _LEAST_GAIN_IN_SAMPLE if going_well else _LEAST_GAIN)
            workspace.db.execute("UPDATE pools SET learned_from = ? WHERE name = ?", [reviews, pool])
        replan = has_news or afresh or wants_bound != bool(bound) or is_outdated(workspace, pool)
        if wants_bound:
            replan = _steer_sample(workspace, pool, replan, is_resumed=not bound)
        else:
            certify(workspace, pool, None)
            if replan:
                order_by_risk(workspace, pool)
        if replan:
            plant_checks(workspace, pool)


def _steer_sample(workspace: Workspace, pool: str, replan: bool, is_resumed: bool) -> bool:
    """Returns whether the queue may have changed."""
    listed = read_sample(workspace, pool)
    if not awaits_proposals(workspace, pool) and needs_new_sample(workspace, pool, listed):
        start_sample(workspace, pool)
        replan = True
    elif listed is None:
        return False
    if replan:
        plan_sample(workspace, pool, always=is_resumed)
        listed = read_sample(workspace, pool)
    has_queued_classes = certify(workspace, pool, listed, is_replanned=replan)
    return replan or has_queued_classes
