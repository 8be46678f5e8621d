"""What reviewers say about an image, from everything that was asked and answered about it. Pure functions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from boxvet.boxes import Regions, iou
from boxvet.labeling.review.edits import as_boxes
from boxvet.terms import DECIDED, Cause, Mark, State, TaskKind
from boxvet.workspace.ledger.tables.events import Event
from boxvet.workspace.ledger.tables.requests import Request


@dataclass(frozen=True)
class Answer:
    """The latest version of an answer that has not been deleted."""

    round: int
    first_event: int
    """The id of the review event of its first version. Ids grow with time, so they say what came first."""
    event: int
    """That of its latest version."""
    verdict: State
    regions: Regions | None = None
    reason: str = ""


@dataclass(frozen=True)
class Outcome:
    state: State
    answer: Answer | None = None
    """The answer that counts; for a conflict or a suspect image, the one to start again from."""
    ask_again: bool = False


def standing_answers(history: Iterable[Event]) -> list[Answer]:
    """The answers in an image's events that have not been deleted. Those to its check task have no say."""
    answers: dict[tuple[str, str], Answer] = {}
    is_withdrawn = {}
    for event in history:
        if event.request.kind is TaskKind.CHECK:
            continue
        name = (event.task, event.answer)
        is_withdrawn[name] = event.verdict is Mark.WITHDRAWN
        if isinstance(event.verdict, State):
            first_event = answers[name].first_event if name in answers else event.id
            answers[name] = Answer(
                event.request.round, first_event, event.id, event.verdict, event.regions, event.reason
            )
    return [answer for name, answer in answers.items() if not is_withdrawn[name]]


def resolve(requests: Sequence[Request], answers: Sequence[Answer], agreement_iou: float) -> Outcome:
    """Usable answers given since the image was last queued overrule all earlier ones.

    Editing an earlier answer is no new opinion, so it decides nothing. Made after a decision, it can contest it.
    """
    *earlier_requests, request = requests
    since = [
        answer
        for answer in answers
        if answer.first_event > request.after_event and (answer.verdict in DECIDED or answer.round == request.round)
    ]
    before = [answer for answer in answers if answer.first_event <= request.after_event]
    if decisions := [answer for answer in since if answer.verdict in DECIDED]:
        decided_at = min(answer.first_event for answer in decisions)
        edited_later = [answer for answer in before if answer.event > decided_at and answer.verdict in DECIDED]
        return _weigh(decisions + edited_later, agreement_iou)
    if suspect := [answer for answer in since if answer.verdict is State.SUSPECT]:
        return Outcome(State.SUSPECT, max(suspect, key=lambda answer: answer.event), ask_again=True)
    if since:
        return _after_skips(earlier_requests, before, agreement_iou)
    if not earlier_requests or request.cause is Cause.SECOND_REVIEW:
        return Outcome(State.PENDING)
    # It stays a conflict or suspect while it waits, and has been asked again already.
    earlier = resolve(earlier_requests, before, agreement_iou)
    return Outcome(earlier.state, earlier.answer)


def _weigh(decisions: Sequence[Answer], agreement_iou: float) -> Outcome:
    # Of agreeing answers, one that a person tightened is worth more than one waved through.
    best = max(decisions, key=lambda answer: (answer.verdict is State.CORRECTED, answer.event))
    if all(agree(best, other, agreement_iou) for other in decisions if other is not best):
        return Outcome(best.verdict, best)
    return Outcome(State.CONFLICT, best, ask_again=True)


def _after_skips(earlier_requests: Sequence[Request], before: Sequence[Answer], agreement_iou: float) -> Outcome:
    """The latest round was only skipped. The last decision then stands, and with none the image is left out."""
    for request in reversed(earlier_requests):
        if any(answer.first_event > request.after_event and answer.verdict in DECIDED for answer in before):
            decision = resolve([request], before, agreement_iou)
            return decision if decision.state in DECIDED else Outcome(State.SKIPPED)
    return Outcome(State.SKIPPED)


def agree(first: Answer, second: Answer, least_iou: float) -> bool:
    """Both reject the image, or their boxes pair up one to one, by class, with at least this overlap."""
    if State.REJECTED in (first.verdict, second.verdict):
        return first.verdict is second.verdict
    ours = as_boxes(first.regions or {})
    theirs = as_boxes(second.regions or {})
    if len(ours) != len(theirs):
        return False
    fits = (iou(ours.xyxy, theirs.xyxy) >= least_iou - 1e-9) & (ours.classes[:, None] == theirs.classes)
    # Usually each box fits at most one other. That needs no matching, and so no slow import of SciPy.
    if (fits.sum(axis=1) <= 1).all():
        return bool(fits.any(axis=0).all())
    from scipy.optimize import linear_sum_assignment

    return bool(fits[linear_sum_assignment(fits, maximize=True)].all())
