"""Finds the tasks of a project that have changed, and records their answers."""

import time
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from boxvet.console import note, progress
from boxvet.labeling.review.recording import Changes, record_tasks
from boxvet.labeling.review.tasks import Task
from boxvet.labeling.studio.projects import LockedProject
from boxvet.labeling.studio.tasks import ListedTask
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.tasks import KnownTask, TaskActivity

# A change is stamped before it waits for the server's database, so it can appear well after its time.
_LATE_COMMITS = timedelta(seconds=60)
_AT_ONCE = timedelta(milliseconds=10)
# The server tells its time in whole seconds.
_CLOCK_STEP = timedelta(seconds=1)
_IMPORT_LANDING_SECONDS = 20


def fetch_answers(project: LockedProject, changes: Changes, full: bool = False) -> None:
    """List the tasks that changed since last time, or all of them if the server's totals say we missed one."""
    known_tasks = project.workspace.ledger.tasks
    _await_unconfirmed_import(project)
    began, listed_at = project.studio.clock, project.record().listed_at
    needs_all = True
    if listed_at and not full and not known_tasks.any_has_become_readable(project.pool, project.row):
        _take_in(project, project.tasks.listed(datetime.fromisoformat(listed_at) - _LATE_COMMITS), changes)
        needs_all = project.tasks.totals() != known_tasks.totals(project.row)
    if needs_all:
        listed = project.tasks.listed()
        forget_tasks(project, known_tasks.ids(project.row) - {task.id for task in listed})
        _take_in(project, listed, changes)
    with project.workspace.transaction() as transaction:
        transaction.projects.note_listed(project.row, began)
        if project.record().import_id is None:
            # If an unconfirmed import has landed, its tasks are known now.
            transaction.projects.forget_import(project.row)


def forget_tasks(project: LockedProject, task_ids: Iterable[int]) -> None:
    with project.workspace.transaction() as transaction:
        transaction.tasks.forget(project.row, task_ids)


def _await_unconfirmed_import(project: LockedProject) -> None:
    """The server finishes an import whose sender was killed. Sending it again too soon would double it."""
    record = project.record()
    # An import with an id is waited for by the next push, so that answers can be read while it is stuck.
    if record.import_sent_at is None or record.import_id is not None:
        return
    deadline = min(record.import_sent_at, time.time()) + _IMPORT_LANDING_SECONDS
    if time.time() < deadline:
        note("Checking whether the last, interrupted push arrived.")
    known_count, _ = project.workspace.ledger.tasks.totals(project.row)
    while time.time() < deadline:
        server_count, _ = project.tasks.totals()
        if server_count > known_count:
            return
        time.sleep(0.5)


def _take_in(project: LockedProject, listed: Sequence[ListedTask], changes: Changes) -> None:
    workspace = project.workspace
    known = workspace.ledger.tasks.among(project.pool, project.row, [task.id for task in listed])
    imported_at = project.record().imported_at
    changed = {task.id: task for task in listed if _has_news(task, known.get(task.id), imported_at)}
    if not changed:
        return
    with progress(f"Pulling {project.pool}", len(changed)) as advance:
        for page in project.tasks.with_answers(list(changed)):
            with workspace.transaction() as transaction:
                readable = {}
                for task_id, task in page.items():
                    # The listing's activity is stored, as it is no newer than the answers that are recorded next.
                    if _note_task(project, transaction, task, changed[task_id]):
                        readable[task_id] = task
                recorded = record_tasks(workspace, transaction, readable.values(), changes, live=True)
                foreign = [task_id for task_id, task in readable.items() if task.key not in recorded]
                transaction.tasks.mark_foreign(project.row, foreign)
            advance(len(page))


def _note_task(project: LockedProject, transaction: Transaction, task: Task, listed: ListedTask) -> bool:
    """Returns whether its answers can be read now. If not, it keeps its image from being pushed again."""
    key = task.key if task.key and task.key.pool == project.pool else None
    # An image's tasks are read once it has a proposal, and then in the order of their rounds.
    must_wait = key is not None and (
        not transaction.requests.has(key.first_review) or transaction.tasks.has_unread_earlier_round(project.row, key)
    )
    transaction.tasks.note_seen(project.row, listed.id, key, _activity(listed), is_unread=must_wait)
    return not must_wait


def _activity(listed: ListedTask) -> TaskActivity:
    return TaskActivity(listed.updated_at, listed.answers, listed.skips)


def _has_news(listed: ListedTask, known: KnownTask | None, imported_at: str | None) -> bool:
    if known is None or known.has_become_readable:
        return True
    if known.activity.updated_at is None:
        return not _is_as_imported(listed, imported_at)
    return known.activity != _activity(listed)


def _is_as_imported(listed: ListedTask, imported_at: str | None) -> bool:
    created = datetime.fromisoformat(listed.created_at)
    if imported_at and created > datetime.fromisoformat(imported_at) + _CLOCK_STEP:
        # It has the id of a task that was deleted, which a restored ledger cannot know.
        return False
    # The counts alone are not enough, since they can be too low.
    was_changed = datetime.fromisoformat(listed.updated_at) - created >= _AT_ONCE
    return not (was_changed or listed.answers or listed.skips)
