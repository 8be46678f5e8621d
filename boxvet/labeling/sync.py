"""Reads a project's changes into the ledger. The caller holds the pool's lock."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from boxvet.console import note, progress
from boxvet.labeling.reviews import Changes, identify, record_tasks
from boxvet.labeling.studio.client import Json
from boxvet.labeling.studio.projects import Project

# A change is stamped before it waits for the server's database, so it can appear well after its time.
_LATE_COMMITS = timedelta(seconds=60)
_AT_ONCE = timedelta(milliseconds=10)
_IMPORT_LANDING_SECONDS = 20


def refresh(project: Project, changes: Changes, everything: bool = False) -> None:
    """List the tasks that changed since last time, or all of them if the server's totals say we missed one."""
    _await_unconfirmed_import(project)
    began, last = project.studio.clock, project.get("listed_at")
    complete = everything or last is None
    if not complete:
        changed_after = datetime.fromisoformat(last) - _LATE_COMMITS
        _take_in(project, project.studio.list_tasks(project.id, changed_after), changes)
    if complete or project.studio.task_totals(project.id) != _ledger_totals(project):
        listed = project.studio.list_tasks(project.id)
        forget_tasks(project, _known_tasks(project) - {task["id"] for task in listed})
        _take_in(project, listed, changes)
    project.workspace.db.execute(
        "UPDATE projects SET listed_at = ?, import_sent_at = NULL WHERE id = ?",
        [began.isoformat(), project.row],
    )


def _await_unconfirmed_import(project: Project) -> None:
    """The server finishes an import whose sender was killed. Sending it again too soon would double it."""
    if (sent_at := project.get("import_sent_at")) is None:
        return
    deadline = min(sent_at, time.time()) + _IMPORT_LANDING_SECONDS
    if time.time() < deadline:
        note("Checking whether the last, interrupted push arrived.")
    while time.time() < deadline and project.studio.task_totals(project.id)[0] <= _ledger_totals(project)[0]:
        time.sleep(0.5)


def _ledger_totals(project: Project) -> tuple[int, int]:
    query = "SELECT count(*), coalesce(sum(answers), 0) FROM tasks WHERE project = ?"
    tasks, answers = project.workspace.db.execute(query, [project.row]).fetchone()
    return tasks, answers


def _known_tasks(project: Project) -> set[int]:
    query = "SELECT task_id FROM tasks WHERE project = ?"
    return {task_id for (task_id,) in project.workspace.db.execute(query, [project.row])}


def forget_tasks(project: Project, task_ids: Iterable[int]) -> None:
    """The answers of a deleted task stay in the ledger. If it had none, the next push sends it again."""
    with project.workspace.transaction():
        project.workspace.db.executemany(
            "DELETE FROM tasks WHERE project = ? AND task_id = ?",
            [(project.row, task_id) for task_id in task_ids],
        )


def _take_in(project: Project, listed: Iterable[Json], changes: Changes) -> None:
    workspace = project.workspace
    stale = {task["id"]: task for task in listed if _has_news(project, task)}
    if not stale:
        return
    users = project.studio.user_names()
    with progress(f"Pulling {project.pool}", len(stale)) as advance:
        for tasks in _prefetched(project.studio.fetch_tasks(project.id, list(stale))):
            with workspace.transaction():
                record_tasks(workspace, tasks, changes, users, live=True)
                for task in tasks:
                    identity = identify(workspace, task)
                    request = identity[1:] if identity and identity[0] == project.pool else (None, None)
                    # What the listing said, which is no newer than the answers just recorded.
                    workspace.db.execute(
                        """INSERT INTO tasks (project, task_id, image, round, updated_at, answers, skips)
                        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                        ON CONFLICT DO UPDATE SET image = ?3, round = ?4, updated_at = ?5, answers = ?6, skips = ?7""",
                        [project.row, task["id"], *request, *_version(stale[task["id"]])],
                    )
            advance(len(tasks))


def _prefetched(pages: Iterator[list[Json]]) -> Iterator[list[Json]]:
    """Each next page is fetched in a thread while the caller records this one."""
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(next, pages, None)
        while (page := upcoming.result()) is not None:
            upcoming = thread.submit(next, pages, None)
            yield page


def _version(listed: Json) -> tuple[str, int, int]:
    return listed["updated_at"], listed["total_annotations"], listed["cancelled_annotations"]


def _has_news(project: Project, listed: Json) -> bool:
    query = "SELECT updated_at, answers, skips FROM tasks WHERE project = ? AND task_id = ?"
    known = project.workspace.db.execute(query, [project.row, listed["id"]]).fetchone()
    if known is None:
        return True
    # Not by its counts alone: a change to a task writes the old count over that of an answer given at that moment.
    created, updated = (datetime.fromisoformat(listed[moment]) for moment in ("created_at", "updated_at"))
    as_imported = known["updated_at"] is None and updated - created < _AT_ONCE and not any(_version(listed)[1:])
    return not as_imported and tuple(known) != _version(listed)
