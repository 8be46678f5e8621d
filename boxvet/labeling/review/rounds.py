"""Stores what reviewers say about an image, and opens a new round where their answers settle nothing."""

from boxvet.labeling.review.edits import labels_of
from boxvet.labeling.review.states import Answer, Outcome, resolve, standing_answers
from boxvet.terms import CONFIRMED, DECIDED, Cause, RequestKey, State, TaskKind
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.requests import Request

_WHY_AGAIN = {
    State.CONFLICT: "Two answers disagree, and one of them is shown. Yours decides.",
    State.SUSPECT: "An earlier answer could not be used: {reason}. Please review the image afresh.",
}
_CAUSES = {State.CONFLICT: Cause.CONFLICT, State.SUSPECT: Cause.SUSPECT}


def update_review(workspace: Workspace, transaction: Transaction, pool: str, image: str) -> None:
    """Work out and store an image's review, and queue it again if its answers conflict or are suspect."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    outcome = resolve(requests, answers, workspace.config.review.agreement_iou)
    answer = outcome.answer
    reason = answer.reason if answer else ""
    if outcome.ask_again:
        ask_again(workspace, transaction, pool, image, _WHY_AGAIN[outcome.state].format(reason=reason))
    event = answer.event if answer and outcome.state in DECIDED else None
    labels = labels_of(answer.regions or {}) if answer and outcome.state in CONFIRMED else None
    transaction.members.set_review(pool, image, outcome.state, reason, labels, event)


def ask_again(workspace: Workspace, transaction: Transaction, pool: str, image: str, why: str) -> None:
    """Open a new round, which starts from the answer that stands or else from what the last round showed."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    outcome = resolve(requests, answers, workspace.config.review.agreement_iou)
    shown = outcome.answer.regions if outcome.answer else None
    if shown is None:
        shown = transaction.requests.shown(RequestKey(pool, image, requests[-1].round))
    transaction.requests.add_round(pool, image, _CAUSES.get(outcome.state, Cause.SECOND_REVIEW), why, shown)


def before_second_review(workspace: Workspace, pool: str, image: str) -> Outcome:
    """What stands for a pending image until its second review comes."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    return resolve(requests[:-1] or requests, answers, workspace.config.review.agreement_iou)


def shows_rejection(workspace: Workspace, key: RequestKey) -> bool:
    """Whether the answer that a round starts from rejected the image."""
    if key.kind is not TaskKind.LATER_REVIEW:
        return False
    requests, answers = _asked_and_answered(workspace, key.pool, key.image)
    given_before = [answer for answer in answers if answer.first_event <= requests[key.round].after_event]
    start = resolve(requests[: key.round], given_before, workspace.config.review.agreement_iou).answer
    if start is None or start.regions is None:
        return shows_rejection(workspace, key._replace(round=key.round - 1))
    return start.verdict is State.REJECTED


def _asked_and_answered(workspace: Workspace, pool: str, image: str) -> tuple[list[Request], list[Answer]]:
    ledger = workspace.ledger
    return ledger.requests.reviews_of(pool, image), standing_answers(ledger.events.of_image(pool, image))
