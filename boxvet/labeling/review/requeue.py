"""Sends reviewed images for a second review."""

import math
from collections.abc import Mapping, Sequence

from boxvet.boxes import Regions
from boxvet.errors import BoxvetError
from boxvet.labeling.review.rounds import update_review
from boxvet.shuffle import shuffle_key
from boxvet.terms import DECIDED, Cause, Handling, RequestKey, State
from boxvet.workspace.ledger import Ledger
from boxvet.workspace.ledger.tables.members import Member
from boxvet.workspace.locks import PoolLock

_REVIEWED = (*DECIDED, State.SKIPPED)
_REQUEUEABLE = (*_REVIEWED, State.CERTIFIED)


def request_second_review(
    lock: PoolLock, sources: Sequence[str], states: Sequence[str], annotator: str | None, share: float
) -> int:
    """Mark the images that pass every given filter; the next push sends them. Returns how many."""
    if unknown := set(states) - set(_REQUEUEABLE):
        raise BoxvetError(f"--state takes {', '.join(_REQUEUEABLE)}, and not {', '.join(sorted(unknown))}.")
    if not 0 < share <= 1:
        raise BoxvetError(f"--share must be above 0 and at most 1, such as 0.1, and not {share}.")
    workspace, pool = lock.workspace, lock.pool
    with workspace.transaction() as transaction:
        chosen = [member for member in transaction.members.of_pool(pool) if member.handling is not Handling.LEAK]
        if sources:
            chosen = _named(chosen, set(sources), pool)
        if annotator:
            chosen = _answered_by(annotator, chosen, transaction.events.counted_annotators(pool), pool)
        # Certified images go only when they are asked for, by their state or by name.
        wanted_states = states or (_REQUEUEABLE if sources else _REVIEWED)
        chosen = [member for member in chosen if member.state in wanted_states]
        chosen.sort(key=lambda member: shuffle_key(member.image, "second review"))
        chosen = chosen[: math.ceil(round(share * len(chosen), 9))]
        for member in chosen:
            why, shown = _starting_point(workspace.ledger, pool, member)
            transaction.requests.add_round(pool, member.image, Cause.SECOND_REVIEW, why, shown)
            update_review(workspace, transaction, pool, member.image)
    return len(chosen)


def _named(members: list[Member], names: set[str], pool: str) -> list[Member]:
    named = [member for member in members if member.source in names or member.name in names]
    if missing := names - {member.source for member in named} - {member.name for member in named}:
        raise BoxvetError(
            f"The pool {pool} has no image {', '.join(sorted(missing))}. "
            f"Use the `source` or `file` column of pools/{pool}/manifest.csv."
        )
    return named


def _answered_by(annotator: str, members: list[Member], annotator_of: Mapping[str, str], pool: str) -> list[Member]:
    everyone = sorted(set(annotator_of.values()))
    if annotator not in everyone:
        raise BoxvetError(f"No answer in {pool} is by {annotator}. There are: {', '.join(everyone) or 'none'}.")
    return [member for member in members if annotator_of.get(member.image) == annotator]


def _starting_point(ledger: Ledger, pool: str, member: Member) -> tuple[str, Regions]:
    """What the second review's task says, and the boxes that it shows."""
    answer = ledger.events.get(member.answer) if member.answer else None
    if answer and answer.regions is not None:
        why = f"Second review of an answer by {answer.annotator} ({member.state}). Yours replaces it."
        return why, answer.regions
    proposal = ledger.requests.shown(RequestKey(pool, member.image))
    if member.state is State.SKIPPED:
        return "This image was skipped before.", proposal
    return "Someone asked for this image to be looked at.", proposal
