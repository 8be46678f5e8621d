"""How one pool's audit is going: what annotators change, and how long the rest will take."""

from dataclasses import asdict
from typing import Any

from boxvet.labeling.policy.certificate import Bound, current_bound
from boxvet.labeling.pool.contents import usable_states
from boxvet.labeling.proposals.lineup import current_lineup, fusions_in_step
from boxvet.labeling.proposals.thresholds import stored_cut
from boxvet.labeling.review.reviewers import MOST_SECONDS, mean_or_none, reviewing
from boxvet.terms import DECIDED, OPEN, Action, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Ledger


def pool_status(workspace: Workspace, pool: str) -> dict[str, Any]:
    ledger = workspace.ledger
    record, project = ledger.pools.get(pool), ledger.projects.last(pool)
    counts = ledger.members.state_counts(pool)
    left = sum(counts[state] for state in OPEN)
    reviewed = sum(counts[state] for state in DECIDED)
    usable = sum(counts[state] for state in usable_states(workspace))
    answers = ledger.events.counted_answers(pool, MOST_SECONDS)
    pace = mean_or_none([answer.seconds for answer in answers if answer.seconds is not None])
    bound = current_bound(workspace, pool)
    people = reviewing(workspace, pool)

    def share_of_reviewed(count: int) -> float | None:
        return count / reviewed if reviewed else None

    return {
        "images": counts.total(),
        "states": {state.value: counts[state] for state in State},
        "open": left,
        "usable": usable,
        "finished": not left,
        "project_id": project.project_id if project else None,
        "server": project.server if project else None,
        "correction_rate": share_of_reviewed(sum(answer.found_fault for answer in answers)),
        "seconds_per_image": pace,
        "seconds_left": _seconds_left(ledger, left, bound, pace),
        **people,
        "minutes_per_usable_image": people["review_minutes"] / usable if usable else None,
        "edited_share": share_of_reviewed(counts[State.CORRECTED]),
        "empty_share": share_of_reviewed(counts[State.EMPTY]),
        "rejected_share": share_of_reviewed(counts[State.REJECTED]),
        "bound": asdict(bound) if bound else None,
        "ranking": record.ranking.value,
        "thresholds": _thresholds(workspace, pool),
        "box_sources": _box_sources(workspace, pool),
        "prompts": ledger.prompts.count(pool),
        "improvements": _improvements(workspace, pool),
        "boxes": _edits_by_class(workspace, pool),
        "generator": record.generate_settings,
        "findings": dict(ledger.findings.counts(pool)),
    }


def _seconds_left(ledger: Ledger, left: int, bound: Bound | None, pace: float | None) -> float | None:
    if left and pace is None:
        # A pool that nobody has begun will go about as fast as the others.
        pace = ledger.events.mean_seconds(MOST_SECONDS)
        if pace is None:
            return None
    reviews_left = bound.reviews_left if bound else left
    return reviews_left * (pace or 0.0)


def _thresholds(workspace: Workspace, pool: str) -> dict[str, dict[str, float]] | None:
    """Those that boxvet chose for the pool's latest proposer."""
    proposer = workspace.ledger.proposers.latest_with_cut(pool)
    cut = stored_cut(workspace, pool, proposer) if proposer else None
    if cut is None:
        return None
    columns = zip(workspace.classes, cut.first_thresholds, cut.thresholds, strict=True)
    return {name: {"first": first, "others": others} for name, first, others in columns}


def _box_sources(workspace: Workspace, pool: str) -> list[str]:
    """What the waiting images' boxes are made from, if that is more than a teacher."""
    lineup = current_lineup(workspace, pool)
    if fusions_in_step(workspace, pool) is None:
        return []
    sources = [workspace.ledger.proposers.get(proposer).name for proposer in lineup.proposers]
    return [*sources, "second opinion"] if lineup.second_opinion else sources


def _improvements(workspace: Workspace, pool: str) -> list[dict[str, Any]]:
    """Each trial that was adopted, and for the improvements that never were, the latest trial."""
    trials = [trial for trial in workspace.ledger.trials.of_pool(pool) if trial.judged or trial.failure]
    adopted = [trial for trial in trials if trial.adopted]
    names_on = {trial.improvement for trial in adopted}
    others = {trial.improvement: trial for trial in trials if trial.improvement not in names_on}
    return [trial._asdict() for trial in [*adopted, *others.values()]]


def _edits_by_class(workspace: Workspace, pool: str) -> dict[str, dict[str, float]]:
    """For each class: the count of each action, and the share of its boxes that needed one."""
    by_class = {}
    for edits in workspace.ledger.events.counted_edits(pool):
        counts = {action.value: count for action, count in edits.actions.items()}
        correction_rate = 1 - edits.actions[Action.KEPT] / edits.boxes
        by_class[workspace.classes[edits.class_id]] = {**counts, "correction_rate": correction_rate}
    return by_class
