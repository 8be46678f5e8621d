"""Tasks that someone has open or has begun. They are not withdrawn, and an audit that has ended waits for them.

The server does not learn that a tab was closed. So a task counts as abandoned once it has shown no sign of work for
some minutes. It stays on the server all the same, and its answer counts whenever it comes.
"""

import time
from contextlib import suppress

from boxvet.labeling.review.reviewers import MOST_SECONDS
from boxvet.labeling.studio.client import NotFound
from boxvet.labeling.studio.projects import LockedProject, Project
from boxvet.terms import OPEN
from boxvet.workspace import Workspace

SECONDS_UNTIL_ABANDONED = MOST_SECONDS


def note_tasks_in_hand(project: LockedProject) -> int:
    """Ask the server which tasks people are at, and note that in the ledger.

    Returns how many other drafts there are, which are edits of answers that were never sent.
    """
    draft_times: dict[int, str | None] = dict.fromkeys(project.tasks.locked())
    unsent_edits = 0
    for task in project.tasks.with_drafts():
        if task.answers and task.id not in draft_times:
            unsent_edits += 1
        else:
            draft_times[task.id] = project.tasks.last_draft_time(task.id)
    with project.workspace.transaction() as transaction:
        transaction.tasks.set_held(project.row, draft_times)
    return unsent_edits


def abandoned_tasks(project: Project) -> set[int]:
    held = project.workspace.ledger.tasks.held(project.row)
    return {task_id for task_id, held_at in held.items() if _is_abandoned(held_at)}


def count_in_hand(workspace: Workspace, pool: str) -> int:
    """How many tasks people were working on at the last pull. Abandoned ones do not count."""
    ledger = workspace.ledger
    times = [
        held_at for project in ledger.projects.of_pool(pool) for held_at in ledger.tasks.held(project.row).values()
    ]
    return sum(not _is_abandoned(held_at) for held_at in times)


def offer_abandoned_tasks(project: LockedProject) -> None:
    """Once the queue has nothing else, let others take the tasks that a closed tab keeps from them."""
    if not (abandoned := abandoned_tasks(project)):
        return
    queue = project.workspace.ledger.tasks.queued(project.pool, project.row)
    waiting = [task for task in queue if task.state in OPEN]
    if any(task.held_at is None for task in waiting):
        return
    for task in waiting:
        if task.task_id in abandoned and task.overlap == 1:
            # A lock cannot be lifted, but the task can be given room for a second person.
            with suppress(NotFound):
                project.tasks.set_overlap(task.task_id, 2)
            with project.workspace.transaction() as transaction:
                transaction.tasks.set_overlap(project.row, task.task_id, 2)


def _is_abandoned(last_sign_of_work: float) -> bool:
    return last_sign_of_work <= time.time() - SECONDS_UNTIL_ABANDONED
