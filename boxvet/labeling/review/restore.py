"""Lets answers that were deleted in Label Studio count again."""

from datetime import UTC, datetime

from boxvet.labeling.review.rounds import update_review
from boxvet.labeling.review.tasks import as_moment
from boxvet.terms import OPEN, Mark
from boxvet.workspace.ledger.tables.events import NewEvent
from boxvet.workspace.locks import PoolLock


def restore_deleted(lock: PoolLock) -> int:
    """Undo the withdrawals of answers about images that are open. Returns how many."""
    workspace, pool = lock.workspace, lock.pool
    now = as_moment(datetime.now(UTC))
    count = 0
    with workspace.transaction() as transaction:
        for image in sorted(transaction.members.ids(pool, OPEN)):
            last_events = {(event.task, event.answer): event for event in transaction.events.of_image(pool, image)}
            restored = [
                NewEvent(event.request, event.task, event.task_version, event.answer, now, Mark.RESTORED)
                for event in last_events.values()
                if event.verdict is Mark.WITHDRAWN
            ]
            if restored:
                transaction.events.append(restored)
                update_review(workspace, transaction, pool, image)
                count += len(restored)
    return count
