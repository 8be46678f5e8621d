"""Deletes tasks from the server, but never one that someone has open, has begun or has answered."""

from collections.abc import Collection, Container
from itertools import batched

from boxvet.console import progress
from boxvet.labeling.review.recording import Changes
from boxvet.labeling.studio.projects import LockedProject
from boxvet.labeling.sync.fetch import fetch_answers, forget_tasks
from boxvet.labeling.sync.in_hand import abandoned_tasks
from boxvet.labeling.sync.send import wants_checks
from boxvet.labeling.sync.task_rules import should_withdraw

_TASKS_PER_DELETION = 500


def withdraw_needless_tasks(project: LockedProject) -> None:
    """Also those that have lost their boxes, which anyone logged in can delete. The next push sends good ones."""
    unanswered = list(project.workspace.ledger.tasks.unanswered(project.pool, project.row))
    if not unanswered:
        return
    checks = wants_checks(project.workspace, project.pool)
    blank = project.tasks.without_boxes()
    needless = [task for task in unanswered if should_withdraw(task, checks) or task.task_id in blank]
    withdraw_tasks(project, [task.task_id for task in needless if not task.was_skipped])
    withdraw_tasks(project, [task.task_id for task in needless if task.was_skipped], skipped=True)


def withdraw_tasks_of(project: LockedProject, images: Container[str]) -> set[str]:
    """For images that are about to be removed. Returns those whose tasks stay, as someone is at them."""

    def image_by_task() -> dict[int, str]:
        unanswered = project.workspace.ledger.tasks.unanswered(project.pool, project.row)
        return {
            task.task_id: task.key.image for task in unanswered if task.key.image in images and not task.was_skipped
        }

    task_ids = image_by_task().keys()
    abandoned = task_ids & abandoned_tasks(project)
    withdraw_tasks(project, task_ids - abandoned)
    withdraw_tasks(project, abandoned, abandoned=True)
    # A task may have stayed because it was answered just now.
    fetch_answers(project, Changes())
    return set(image_by_task().values())


def withdraw_tasks(
    project: LockedProject, task_ids: Collection[int], skipped: bool = False, abandoned: bool = False
) -> int:
    """Returns how many are gone. The options say that these tasks are known to be skipped, or to be abandoned."""
    count = 0
    with progress(f"Withdrawing tasks of {project.pool}", len(task_ids)) as advance:
        for batch in batched(sorted(task_ids), _TASKS_PER_DELETION):
            deleted = project.tasks.delete_unanswered(batch, skipped, abandoned)
            forget_tasks(project, deleted)
            count += len(deleted)
            advance(len(batch))
    return count
