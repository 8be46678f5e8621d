"""An image's state, from everything that was asked and answered about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from boxvet.boxes import iou
from boxvet.labeling.review.edits import Regions, as_boxes

STATES = (
    "pending",
    "accepted",
    "corrected",
    "empty",
    "rejected",
    "skipped",
    "conflict",
    "suspect",
    "provided",
    "certified",
    "spare",
)
OPEN = ("pending", "conflict", "suspect")
"""An audit is finished when no image is in one of these."""
DECIDED = ("accepted", "corrected", "empty", "rejected")
LABELLED = ("accepted", "corrected", "provided", "certified")
SECOND_REVIEW = "second review"
CHECK_ROUND = -1
"""The round of a check task, which has no say in its image's state."""


@dataclass(frozen=True)
class Request:
    round: int
    cause: str
    after_event: int


@dataclass(frozen=True)
class Answer:
    """The latest version of an answer that has not been deleted."""

    round: int
    first_event: int
    event: int
    verdict: str
    regions: Regions | None = None
    reason: str = ""


@dataclass(frozen=True)
class Outcome:
    state: str
    answer: Answer | None = None
    """The answer that counts; for a conflict or a suspect image, the one to start again from."""
    ask_again: bool = False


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
    if usable := [answer for answer in since if answer.verdict in DECIDED]:
        decided_at = min(answer.first_event for answer in usable)
        usable += [answer for answer in before if answer.event > decided_at and answer.verdict in DECIDED]
        # Of agreeing answers, one that a person tightened is worth more than one waved through.
        best = max(usable, key=lambda answer: (answer.verdict == "corrected", answer.event))
        if all(agree(best, other, agreement_iou) for other in usable if other is not best):
            return Outcome(best.verdict, best)
        return Outcome("conflict", best, ask_again=True)
    if suspect := [answer for answer in since if answer.verdict == "suspect"]:
        return Outcome("suspect", max(suspect, key=lambda answer: answer.event), ask_again=True)

    if since:
        # Only skipped: the last decision stands, and with none the image is left out.
        for asked in reversed(earlier_requests):
            if any(answer.first_event > asked.after_event and answer.verdict in DECIDED for answer in before):
                decision = resolve([asked], before, agreement_iou)
                return decision if decision.state in DECIDED else Outcome("skipped")
        return Outcome("skipped")
    if not earlier_requests or request.cause == SECOND_REVIEW:
        return Outcome("pending")
    earlier = resolve(earlier_requests, before, agreement_iou)
    return Outcome(earlier.state, earlier.answer)


def agree(first: Answer, second: Answer, least_iou: float) -> bool:
    """Both reject the image, or their boxes pair up one to one, by class, with at least this overlap."""
    if "rejected" in (first.verdict, second.verdict):
        return first.verdict == second.verdict
    ours, theirs = as_boxes(first.regions or {}), as_boxes(second.regions or {})
    if len(ours) != len(theirs):
        return False
    fits = (iou(ours.xyxy, theirs.xyxy) >= least_iou - 1e-9) & (ours.classes[:, None] == theirs.classes)
    # Usually no box has a choice, which spares `status` the import.
    if (fits.sum(axis=1) <= 1).all():
        return bool(fits.any(axis=0).all())
    from scipy.optimize import linear_sum_assignment

    return bool(fits[linear_sum_assignment(fits, maximize=True)].all())
