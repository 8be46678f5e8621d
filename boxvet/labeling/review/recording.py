"""Writes the answers of tasks into the ledger, as review events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from boxvet.labeling.review.checks import plant_check
from boxvet.labeling.review.edits import as_boxes, find_edits, proposal_version
from boxvet.labeling.review.judging import REJECTED_BY_REVIEWER, Question, judge
from boxvet.labeling.review.rounds import ask_again, shows_rejection, update_review
from boxvet.labeling.review.tasks import Submission, Task
from boxvet.terms import CONFIRMED, Mark, RequestKey, State, TaskKind
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.events import Event, NewEvent
from boxvet.workspace.ledger.tables.requests import PlantedCheck

UNSENT_EDIT = "an edit was never sent with Update, so the submitted answer stands"
# No audit asks about one image this often, so a task that says so was not made by boxvet.
_MOST_ROUNDS = 100


@dataclass
class Changes:
    """What a pull found."""

    answers: int = 0
    """New or edited, skips included."""
    withdrawn: int = 0
    foreign_tasks: int = 0
    """Tasks that are not about any image of this workspace."""
    warnings: Counter[str] = field(default_factory=Counter)


def record_tasks(
    workspace: Workspace, transaction: Transaction, tasks: Iterable[Task], changes: Changes, *, live: bool
) -> set[RequestKey]:
    """Take in whole tasks, `live` from the server or else from an export. Returns the requests that they are about."""
    recorded, touched = set(), set()
    for task in tasks:
        key = task.key
        was_known = key is not None and transaction.requests.has(key)
        if key is None or not (was_known or _recover_request(workspace, transaction, key, task.why)):
            changes.foreign_tasks += 1
            continue
        recorded.add(key)
        has_news = _record_task(workspace, transaction, key, task, changes, live)
        if (has_news or not was_known) and key.kind is not TaskKind.CHECK:
            touched.add((key.pool, key.image))
        if task.has_unsent_edit:
            changes.warnings[UNSENT_EDIT] += 1
    # Only now, so that answers which arrive together are weighed together.
    for pool, image in sorted(touched):
        update_review(workspace, transaction, pool, image)
    return recorded


def _recover_request(workspace: Workspace, transaction: Transaction, key: RequestKey, why: str) -> bool:
    """Enter a check or a later round that the ledger lacks, as after a backup was restored. Returns whether it could.

    The answers to the image's earlier tasks must be recorded first, since a request overrules those before it.
    """
    requests = transaction.requests
    if not requests.has(key.first_review) or key.round > _MOST_ROUNDS:
        return False
    if key.kind is TaskKind.CHECK:
        proposal = as_boxes(requests.shown(key.first_review))
        return plant_check(workspace, transaction, key.pool, PlantedCheck(key.image, beside=key.image), proposal)
    # The tasks of rounds in between may be gone.
    while not requests.has(key):
        ask_again(workspace, transaction, key.pool, key.image, why)
    return True


def _record_task(
    workspace: Workspace, transaction: Transaction, key: RequestKey, task: Task, changes: Changes, live: bool
) -> bool:
    """Returns whether it brought any event."""
    image_history = transaction.events.of_image(key.pool, key.image)
    history = [event for event in image_history if event.task == task.name]
    # As from an old export, or a server that was restored from a backup or whose clock went back.
    is_older_than_ledger = any(event.task_version > task.changed_at for event in history)
    if is_older_than_ledger and not live:
        changes.warnings["a task is older than what was pulled before, and was ignored"] += 1
        return False

    is_first_answer = all(event.request.kind is TaskKind.CHECK for event in image_history)
    if task.submissions and is_first_answer and key.kind is TaskKind.FIRST_REVIEW:
        _go_back_to_shown(transaction, key, task)
    events = []
    for submission in sorted(task.submissions, key=lambda submission: submission.answered_at):
        if _is_new(submission, history, live):
            events.append(_answer_event(workspace, key, task, submission))
    events += _marks(key, task, history, is_older_than_ledger, live)
    for event in events:
        _count(event, changes)
    transaction.events.append(events)
    return bool(events)


def _go_back_to_shown(transaction: Transaction, key: RequestKey, task: Task) -> None:
    """If the proposal was renewed meanwhile, make the one that the first answer started from the proposal again."""
    # An editor that was open during the renewal shows that only in the ids of its boxes.
    version = proposal_version(shape.id for shape in task.submissions[0].shapes)
    transaction.proposals.go_back_to(key.pool, key.image, task.proposal_version if version is None else version)


def _is_new(submission: Submission, history: Sequence[Event], live: bool) -> bool:
    """Whether the ledger lacks this version of an answer."""
    recorded = [
        event
        for event in history
        if (event.answer, event.answered_at) == (submission.name, submission.answered_at)
        and isinstance(event.verdict, State)
    ]
    if not recorded:
        return True
    was_rejected = recorded[-1].reason == REJECTED_BY_REVIEWER
    if submission.is_rejected_by_reviewer:
        return not was_rejected and recorded[-1].verdict is not State.SKIPPED
    # A review need not change an answer's time. So an export, which may be old, cannot take a rejection back.
    return was_rejected and live


def _answer_event(workspace: Workspace, key: RequestKey, task: Task, submission: Submission) -> NewEvent:
    question = _question(workspace, key, task.picture_is_served)
    verdict = judge(submission, question)
    return NewEvent(
        key,
        task=task.name,
        task_version=task.changed_at,
        answer=submission.name,
        answered_at=submission.answered_at,
        verdict=verdict.state,
        annotator=submission.annotator,
        seconds=submission.seconds,
        reason=verdict.reason,
        regions=verdict.regions,
        edits=find_edits(question.proposal, verdict.regions or {}) if verdict.state in CONFIRMED else (),
        payload=submission.payload,
    )


def _question(workspace: Workspace, key: RequestKey, picture_is_served: bool) -> Question:
    requests = workspace.ledger.requests
    picture = workspace.ledger.images.get(key.image)
    shown = requests.shown(key)
    return Question(
        proposal=requests.shown(key.first_review) if key.kind is TaskKind.LATER_REVIEW else shown,
        shown=shown,
        class_ids={name: index for index, name in enumerate(workspace.classes)},
        width=picture.width,
        height=picture.height,
        shows_rejection=shows_rejection(workspace, key),
        picture_is_served=picture_is_served,
    )


def _marks(
    key: RequestKey, task: Task, history: Sequence[Event], is_older_than_ledger: bool, live: bool
) -> Iterator[NewEvent]:
    """For the answers that have gone from the task, and for those that are back as its server was restored."""
    present = {submission.name for submission in task.submissions}
    last_verdicts = {event.answer: event.verdict for event in history}
    for name, verdict in last_verdicts.items():
        # An older version of a task lacks answers that came later, which does not mean that they were deleted.
        if name not in present and isinstance(verdict, State) and not is_older_than_ledger:
            yield NewEvent(key, task.name, task.changed_at, name, task.changed_at, Mark.WITHDRAWN)
        elif name in present and verdict is Mark.WITHDRAWN and live:
            yield NewEvent(key, task.name, task.changed_at, name, task.changed_at, Mark.RESTORED)


def _count(event: NewEvent, changes: Changes) -> None:
    if event.verdict is Mark.WITHDRAWN:
        changes.withdrawn += 1
    else:
        changes.answers += 1
    if event.reason:
        prefix = "an answer is suspect: " if event.verdict is State.SUSPECT else ""
        changes.warnings[prefix + event.reason] += 1
