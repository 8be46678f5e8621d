"""Reads a project's changes into the ledger. The caller holds the pool's lock."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from urllib.parse import urljoin

from boxvet.console import note, progress
from boxvet.errors import BoxvetError
from boxvet.labeling.review.judging import has_no_shape
from boxvet.labeling.review.recording import Changes, identify, record_tasks
from boxvet.labeling.review.rounds import has_request
from boxvet.labeling.studio.client import Json
from boxvet.labeling.studio.editor import parse_task_key
from boxvet.labeling.studio.projects import Project

# A change is stamped before it waits for the server's database, so it can appear well after its time.
_LATE_COMMITS = timedelta(seconds=60)
_AT_ONCE = timedelta(milliseconds=10)
# The server tells its time in whole seconds.
_CLOCK_STEP = timedelta(seconds=1)
_IMPORT_LANDING_SECONDS = 20
_UNKNOWN_VERSION = -1


def refresh(project: Project, changes: Changes, everything: bool = False) -> None:
    """List the tasks that changed since last time, or all of them if the server's totals say we missed one."""
    _await_unconfirmed_import(project)
    began, last = project.studio.clock, project.get("listed_at")
    complete = everything or last is None or _has_readable_unread(project)
    if not complete:
        changed_after = datetime.fromisoformat(last) - _LATE_COMMITS
        _take_in(project, project.studio.list_tasks(project.id, changed_after), changes)
    if complete or project.studio.task_totals(project.id) != _ledger_totals(project):
        listed = project.studio.list_tasks(project.id)
        forget_tasks(project, _known_tasks(project) - {task["id"] for task in listed})
        _take_in(project, listed, changes)
    project.workspace.db.execute(
        """UPDATE projects SET listed_at = ?, import_sent_at = CASE WHEN import_id IS NOT NULL THEN import_sent_at END
        WHERE id = ?""",
        [began.isoformat(), project.row],
    )


def count_unread_answers(project: Project) -> int:
    """The server's answers about images for which the ledger has no proposal, as after a backup was restored."""
    query = "SELECT coalesce(sum(answers), 0) FROM tasks INDEXED BY tasks_unread WHERE project = ? AND unread"
    return int(project.workspace.db.execute(query, [project.row]).fetchone()[0])


def _has_readable_unread(project: Project) -> bool:
    query = """SELECT 1 FROM tasks INDEXED BY tasks_unread WHERE project = ? AND unread
        AND EXISTS (SELECT 1 FROM requests WHERE pool = ? AND image = tasks.image AND round = 0)"""
    return project.workspace.db.execute(query, [project.row, project.pool]).fetchone() is not None


def _await_unconfirmed_import(project: Project) -> None:
    """The server finishes an import whose sender was killed. Sending it again too soon would double it."""
    sent_at = project.get("import_sent_at")
    # An import with an id is waited for by the next push, so that answers can be read while it is stuck.
    if sent_at is None or project.get("import_id") is not None:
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
    imported_at = project.get("imported_at")
    stale = {task["id"]: task for task in listed if _has_news(project, task, imported_at)}
    if not stale:
        return
    users = project.studio.user_names()
    with progress(f"Pulling {project.pool}", len(stale)) as advance:
        for tasks in _prefetched(project.studio.fetch_tasks(project.id, list(stale))):
            without_picture = {task["id"] for task in tasks if _lacks_picture(project, task)}
            with project.workspace.transaction():
                readable = []
                for task in tasks:
                    # What the listing said, which is no newer than the answers that are recorded next.
                    if _note_task(project, task, stale[task["id"]]):
                        readable.append(task)
                record_tasks(project.workspace, readable, changes, users, True, without_picture)
                project.workspace.db.executemany(
                    "UPDATE tasks SET image = NULL, round = NULL WHERE project = ? AND task_id = ?",
                    [(project.row, task["id"]) for task in readable if not identify(project.workspace, task)],
                )
            advance(len(tasks))


def _note_task(project: Project, task: Json, listed: Json) -> bool:
    """Returns whether its answers can be read now. If not, it keeps its image from being pushed again."""
    db = project.workspace.db
    key = parse_task_key(task) if task["data"].get("pool") == project.pool else None
    image, round_number = key or (None, None)
    unread = key is not None and _must_wait(project, *key)
    # On SQLite, a new task can get the id of a deleted one.
    db.execute(
        "DELETE FROM tasks WHERE project = ? AND task_id = ? AND (image, round) IS NOT (?, ?)",
        [project.row, task["id"], image, round_number],
    )
    db.execute(
        """INSERT INTO tasks (project, task_id, image, round, version, unread, updated_at, answers, skips)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
        ON CONFLICT DO UPDATE SET unread = ?6, updated_at = ?7, answers = ?8, skips = ?9""",
        [project.row, task["id"], image, round_number, _UNKNOWN_VERSION, unread, *_version(listed)],
    )
    return not unread


def _must_wait(project: Project, image: str, round_number: int) -> bool:
    """An image's tasks are read once it has a proposal, and then in the order of their rounds."""
    if not has_request(project.workspace, project.pool, image, 0):
        return True
    query = """SELECT 1 FROM tasks INDEXED BY tasks_by_request
        WHERE project = ? AND image = ? AND round BETWEEN 0 AND ? AND unread"""
    return project.workspace.db.execute(query, [project.row, image, round_number - 1]).fetchone() is not None


def _lacks_picture(project: Project, task: Json) -> bool:
    """Asked only for an answer that does not show by itself whether the picture had loaded."""
    if not any(has_no_shape(annotation) for annotation in task["annotations"]):
        return False
    server = urljoin(project.studio.url, "/")
    url = urljoin(server, str(task["data"].get("image")))
    # Anyone logged in can change a task's address, and the token must go to no other host.
    if not url.startswith(server):
        return False
    try:
        project.studio.request("GET", url, follow_redirects=True)
    except BoxvetError:
        return True
    return False


def _prefetched(pages: Iterator[list[Json]]) -> Iterator[list[Json]]:
    """Each next page is fetched in a thread while the caller records this one."""
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(next, pages, None)
        while (page := upcoming.result()) is not None:
            upcoming = thread.submit(next, pages, None)
            yield page


def _version(listed: Json) -> tuple[str, int, int]:
    return listed["updated_at"], listed["total_annotations"], listed["cancelled_annotations"]


def _has_news(project: Project, listed: Json, imported_at: str | None) -> bool:
    query = "SELECT updated_at, answers, skips, image, unread FROM tasks WHERE project = ? AND task_id = ?"
    known = project.workspace.db.execute(query, [project.row, listed["id"]]).fetchone()
    if known is None:
        return True
    if known["unread"] and has_request(project.workspace, project.pool, known["image"], 0):
        return True
    if known["updated_at"] is None:
        return not _is_as_imported(listed, imported_at)
    return (known["updated_at"], known["answers"], known["skips"]) != _version(listed)


def _is_as_imported(listed: Json, imported_at: str | None) -> bool:
    created, updated = (datetime.fromisoformat(listed[moment]) for moment in ("created_at", "updated_at"))
    if imported_at and created > datetime.fromisoformat(imported_at) + _CLOCK_STEP:
        # It has the id of a task that was deleted, which a restored ledger cannot know.
        return False
    # Not by its counts alone: a change to a task writes the old count over that of an answer given at that moment.
    return updated - created < _AT_ONCE and not listed["total_annotations"] and not listed["cancelled_annotations"]
