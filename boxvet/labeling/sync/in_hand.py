"""Tasks that someone has open or has begun. They are not withdrawn, and an audit that has ended waits for them.

The server does not learn that a tab was closed. So a task counts as abandoned once it has shown no sign of work for
some minutes. It stays on the server all the same, and its answer counts whenever it comes.
"""

import time
from contextlib import suppress

from boxvet.labeling.review.reviewers import MOST_SECONDS
from boxvet.labeling.review.states import OPEN
from boxvet.labeling.studio.client import NotFound
from boxvet.labeling.studio.projects import Project
from boxvet.workspace import Workspace

SECONDS_UNTIL_ABANDONED = MOST_SECONDS


def look_for_tasks_in_hand(project: Project) -> int:
    """Ask the server which tasks people are at, and note that in the ledger. The caller holds the pool's lock.

    Returns how many other drafts there are, which are edits of answers that were never sent.
    """
    studio, db = project.studio, project.workspace.db
    draft_times: dict[int, str | None] = {task["id"]: None for task in studio.list_locked_tasks(project.id)}
    unsent_edits = 0
    for task in studio.list_tasks_with_drafts(project.id):
        if task["total_annotations"] and task["id"] not in draft_times:
            unsent_edits += 1
        else:
            draft_times[task["id"]] = _last_draft_time(project, task["id"])

    with project.workspace.transaction():
        db.executemany(
            "UPDATE tasks SET held_at = NULL, draft_saved_at = NULL WHERE project = ? AND task_id = ?",
            [(project.row, task_id) for task_id in _held_tasks(project) if task_id not in draft_times],
        )
        db.executemany(
            """UPDATE tasks SET held_at = ?1, draft_saved_at = ?2
            WHERE project = ?3 AND task_id = ?4 AND image IS NOT NULL
                AND (held_at IS NULL OR draft_saved_at IS NOT ?2)""",
            [(time.time(), saved_at, project.row, task_id) for task_id, saved_at in draft_times.items()],
        )
    return unsent_edits


def _last_draft_time(project: Project, task_id: int) -> str | None:
    try:
        drafts = project.studio.call("GET", f"/api/tasks/{task_id}/drafts")
    except NotFound:
        return None
    return max((str(draft["updated_at"]) for draft in drafts), default=None)


def _held_tasks(project: Project) -> dict[int, float]:
    """The time of each one's last sign of work, by its id."""
    query = "SELECT task_id, held_at FROM tasks INDEXED BY tasks_in_hand WHERE project = ? AND held_at IS NOT NULL"
    return dict(project.workspace.db.execute(query, [project.row]).fetchall())


def abandoned_tasks(project: Project) -> set[int]:
    long_ago = time.time() - SECONDS_UNTIL_ABANDONED
    return {task_id for task_id, held_at in _held_tasks(project).items() if held_at <= long_ago}


def count_in_hand(workspace: Workspace, pool: str) -> int:
    """How many tasks people were working on at the last pull. Abandoned ones do not count."""
    query = """SELECT count(*) FROM tasks INDEXED BY tasks_in_hand
        WHERE project IN (SELECT id FROM projects WHERE pool = ?) AND held_at IS NOT NULL AND held_at > ?"""
    return int(workspace.db.execute(query, [pool, time.time() - SECONDS_UNTIL_ABANDONED]).fetchone()[0])


def offer_abandoned_tasks(project: Project) -> None:
    """Once the queue has nothing else, let others take the tasks that a closed tab would keep from them for a day."""
    if not (abandoned := abandoned_tasks(project)):
        return
    db = project.workspace.db
    waiting = db.execute(
        f"""SELECT task_id, overlap, held_at FROM tasks JOIN members ON members.image = tasks.image AND pool = ?
        WHERE project = ? AND answers + skips = 0 AND state IN {OPEN}""",
        [project.pool, project.row],
    ).fetchall()
    if any(task["held_at"] is None for task in waiting):
        return
    for task in waiting:
        if task["task_id"] in abandoned and task["overlap"] == 1:
            # A lock cannot be lifted, but the task can be given room for a second person.
            with suppress(NotFound):
                project.studio.call("PATCH", f"/api/tasks/{task['task_id']}/", json={"overlap": 2})
            db.execute("UPDATE tasks SET overlap = 2 WHERE project = ? AND task_id = ?", [project.row, task["task_id"]])
