"""Which tasks the server should have: when one is sent, and when it is withdrawn. Pure functions.

`wants_checks` says that the pool's policy asks for check tasks, and that its audit is still going on.
"""

from boxvet.shuffle import is_among
from boxvet.terms import DECIDED, State, TaskKind
from boxvet.workspace.ledger.tables.tasks import QueuedTask, RequestWithoutTask, UnansweredTask


def needs_task(request: RequestWithoutTask, wants_checks: bool) -> bool:
    """An open image needs a task for its latest round only. A check needs one until it is answered."""
    if request.key.kind is TaskKind.CHECK:
        return wants_checks and not request.is_answered_check
    return not request.has_later_round


def should_withdraw(task: UnansweredTask, wants_checks: bool) -> bool:
    """Whether nothing needs this task's answer.

    Even so, it stays while someone has it open or has a draft of it. The server checks that at the moment of deletion.
    """
    image_was_removed = task.state is None
    if image_was_removed or task.has_later_round:
        return True
    if task.was_skipped:
        # One person skipped this very task, and the queue offers it to the others, who may yet decide the image.
        return False
    if task.is_duplicate:
        # An import that landed late has doubled it, and the other task stays.
        return True
    if task.key.kind is TaskKind.CHECK:
        return task.is_answered_check or not wants_checks
    # Here `skipped` means that the image is left out, though nobody skipped this task, as when it is a leak.
    return task.state in (*DECIDED, State.SKIPPED, State.CERTIFIED, State.SPARE)


def needs_revising(task: QueuedTask) -> bool:
    """Whether its boxes or its place in the queue have changed since the server was told."""
    return (task.sent_place, task.sent_version) != (task.place, task.version)


def wanted_overlap(task: QueuedTask, double_share: float) -> int:
    """How many people the queue should give the task to."""
    is_double_review = task.key.kind is TaskKind.FIRST_REVIEW and is_among(
        task.key.image, double_share, "double review"
    )
    was_abandoned_and_offered = task.held_at is not None and task.overlap == 2
    return 2 if is_double_review or was_abandoned_and_offered else 1
