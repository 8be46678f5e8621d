"""Tells the server of new boxes and new places in the queue. It takes one call for each task, so it is rationed."""

import heapq
from contextlib import suppress

from boxvet.console import progress
from boxvet.labeling.studio.client import NotFound
from boxvet.labeling.studio.projects import LockedProject
from boxvet.labeling.studio.tasks import SentTask
from boxvet.labeling.sync.send import task_content
from boxvet.labeling.sync.task_rules import needs_revising, wanted_overlap
from boxvet.workspace.ledger.tables.tasks import QueuedTask

FEWEST_REVISED, MOST_REVISED = 100, 500
_WITHIN_REACH = 300


def tasks_cheaper_to_replace(project: LockedProject) -> list[int]:
    """If a great many need revising, those that are too far back, in the queue and in the table, to be open."""
    tasks = project.workspace.ledger.tasks.queued(project.pool, project.row)
    head_of_queue = heapq.nsmallest(_WITHIN_REACH, tasks, key=lambda task: task.sent_place or 0)
    head_of_table = heapq.nsmallest(_WITHIN_REACH, tasks, key=lambda task: task.task_id)
    within_reach = {task.task_id for task in head_of_queue + head_of_table}
    distant = [task.task_id for task in tasks if needs_revising(task) and task.task_id not in within_reach]
    return distant if len(distant) > MOST_REVISED else []


def revise_tasks(project: LockedProject, ahead: int | None) -> None:
    """Revise the first `ahead` of the queue, or with None all. A task that has a draft is left alone."""
    double_share = project.workspace.policy(project.pool).double
    queue = project.workspace.ledger.tasks.queued(project.pool, project.row)
    head = queue[:ahead]
    # Tasks that the server would serve among these, though they belong further back.
    intruders = [task for task in queue[len(head) :] if (task.sent_place or 0) < head[-1].place]
    stale = {task.task_id: task for task in head + intruders[: len(head)] if needs_revising(task)}
    # A second opinion is asked for wherever the task stands, as annotators may get there before the next pull.
    stale |= {task.task_id: task for task in queue if task.overlap != wanted_overlap(task, double_share)}
    if not stale:
        return
    begun = {task.id for task in project.tasks.with_drafts()}
    with progress(f"Revising the tasks of {project.pool}", len(stale)) as advance:
        for sent in project.tasks.as_sent(list(stale.keys() - begun)):
            if sent.prediction_id is not None and not sent.is_answered:
                # It may have been deleted meanwhile, which the next pull will see.
                with suppress(NotFound):
                    _revise(project, stale[sent.id], sent, wanted_overlap(stale[sent.id], double_share))
            advance(1)


def _revise(project: LockedProject, task: QueuedTask, sent: SentTask, overlap: int) -> None:
    if task.sent_version != task.version:
        project.tasks.replace_content(sent, task_content(project.workspace, task.key, sent.picture_url), overlap)
    else:
        if task.sent_place != task.place:
            project.tasks.set_place(sent, task.place)
        if task.overlap != overlap:
            project.tasks.set_overlap(sent.id, overlap)
    with project.workspace.transaction() as transaction:
        transaction.tasks.note_revised(project.row, sent.id, task.place, task.version)
        transaction.tasks.set_overlap(project.row, sent.id, overlap)
