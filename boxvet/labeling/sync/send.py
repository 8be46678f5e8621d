"""Sends a task for every image that awaits an answer and has none. The caller holds the pool's lock."""

import json
import sqlite3
import time
from collections.abc import Sequence
from itertools import batched

from boxvet.console import note, progress
from boxvet.errors import BoxvetError, StudioUnavailable
from boxvet.labeling.review.judging import LOAD_MARKER_REGION, REJECTION
from boxvet.labeling.review.recording import Changes
from boxvet.labeling.review.rounds import shows_rejection
from boxvet.labeling.review.states import CHECK_ROUND, OPEN
from boxvet.labeling.studio.client import ImportFailed, Json, NotFound
from boxvet.labeling.studio.editor import MODEL_VERSION, editor_regions, task_key
from boxvet.labeling.studio.pictures import PictureUrls
from boxvet.labeling.studio.projects import Project
from boxvet.labeling.sync.fetch import forget_tasks, refresh
from boxvet.workspace import Workspace

# Larger imports keep annotators' submits waiting for the server's database.
TASKS_PER_IMPORT = 500
_IMPORT_ATTEMPTS = 5
# A background import that has not ended by then was lost by the server's workers.
_IMPORT_LOST_SECONDS = 3600

UNPROPOSED = """
    FROM members WHERE pool = :pool AND state IN ('pending', 'spare')
        AND NOT EXISTS (SELECT 1 FROM requests WHERE requests.pool = :pool AND requests.image = members.image)
"""
WANTED_CHECK = f"""
    :checks AND EXISTS (SELECT 1 FROM members AS other WHERE other.pool = :pool AND other.state IN {OPEN})
    AND NOT EXISTS (SELECT 1 FROM review_events WHERE pool = :pool AND image = members.image AND round = {CHECK_ROUND})
"""
_WITHOUT_TASK = f"""
    FROM members JOIN requests USING (pool, image)
    WHERE pool = :pool AND CASE WHEN round = {CHECK_ROUND} THEN {WANTED_CHECK} ELSE state IN {OPEN}
            AND round = (SELECT max(round) FROM requests AS own WHERE own.pool = :pool AND own.image = members.image)
        END
        AND NOT EXISTS (
            SELECT 1 FROM tasks INDEXED BY tasks_by_request
            WHERE project = :project AND tasks.image = members.image AND tasks.round = requests.round)
"""


def awaits_proposals(workspace: Workspace, pool: str) -> bool:
    return workspace.db.execute(f"SELECT 1 {UNPROPOSED}", {"pool": pool}).fetchone() is not None


def tasks_to_send(workspace: Workspace, pool: str) -> bool:
    """Whether, as far as the ledger knows, some open image has no proposal or no task."""
    query = f"SELECT EXISTS (SELECT 1 {_WITHOUT_TASK}) OR EXISTS (SELECT 1 {UNPROPOSED})"
    project = workspace.db.execute("SELECT id FROM projects WHERE pool = ? ORDER BY used_at DESC", [pool]).fetchone()
    names = {"pool": pool, "project": project and project["id"], "checks": workspace.policy(pool).checks}
    return bool(workspace.db.execute(query, names).fetchone()[0])


def push(project: Project, pictures: PictureUrls) -> int:
    """Returns how many tasks were sent."""
    db = project.workspace.db
    if project.get("import_sent_at") is not None:
        _await_background_import(project)
        refresh(project, Changes())
    # In the queue's order, which people who work down the table of tasks then follow too.
    waiting = db.execute(
        f"""SELECT image, round, version, place, image || (SELECT suffix FROM images WHERE id = image) AS name
        {_WITHOUT_TASK} ORDER BY place, source""",
        {"pool": project.pool, "project": project.row, "checks": project.workspace.policy(project.pool).checks},
    ).fetchall()
    with progress(f"Sending tasks of {project.pool}", len(waiting)) as advance:
        for batch in batched(waiting, TASKS_PER_IMPORT):
            _send(project, batch, pictures)
            advance(len(batch))
    return len(waiting)


def _send(project: Project, requests: Sequence[sqlite3.Row], pictures: PictureUrls) -> None:
    """On SQLite, an import that has to wait for an annotator's submit loses its boxes. Such tasks are sent anew."""
    for _ in range(_IMPORT_ATTEMPTS):
        urls = pictures.of([request["name"] for request in requests])
        contents = [task_content(project, r["image"], r["round"], url) for r, url in zip(requests, urls, strict=True)]
        blank = _import(project, requests, [{"data": data, "predictions": [boxes]} for data, boxes in contents])
        if not blank or not (deleted := project.studio.delete_unanswered(project.id, list(blank))):
            return
        forget_tasks(project, deleted)
        requests = [request for task_id, request in blank.items() if task_id in deleted]
    raise StudioUnavailable("Label Studio keeps dropping the boxes of new tasks. Nothing is lost: run this again.")


def task_content(project: Project, image: str, round_number: int, url: str) -> tuple[Json, Json]:
    """A request as a task's data and its prediction."""
    query = "SELECT * FROM requests JOIN members USING (pool, image) WHERE pool = ? AND image = ? AND round = ?"
    request = project.workspace.db.execute(query, [project.pool, image, round_number]).fetchone()
    data = {
        "image": url,
        "pool": project.pool,
        "source": request["source"],
        "why": request["why"],
        "key": task_key(image, round_number),
        "teacher": request["teacher"],
        "version": request["version"],
    }
    result = editor_regions(json.loads(request["regions"]), project.workspace.classes)
    if not result:
        result.append(LOAD_MARKER_REGION)
    if shows_rejection(project.workspace, project.pool, image, round_number):
        result.append(REJECTION)
    return data, {"model_version": MODEL_VERSION, "score": request["place"], "result": result}


def _import(project: Project, requests: Sequence[sqlite3.Row], tasks: list[Json]) -> dict[int, sqlite3.Row]:
    """If not all boxes arrived, returns the requests by the ids of their tasks."""
    db = project.workspace.db
    db.execute("UPDATE projects SET import_sent_at = ? WHERE id = ?", [time.time(), project.row])

    def note_queued(import_id: int) -> None:
        db.execute("UPDATE projects SET import_id = ? WHERE id = ?", [import_id, project.row])

    try:
        imported = project.studio.send_import(project.id, note_queued, params={"return_task_ids": "true"}, json=tasks)
    except ImportFailed:
        _forget_import(project)
        raise
    task_ids = imported.get("task_ids") or []
    if len(task_ids) != len(tasks):
        # Which task is which has to be read from the server.
        _forget_import(project)
        refresh(project, Changes())
        if imported["task_count"] != len(tasks):
            raise BoxvetError(
                f"Label Studio stored {imported['task_count']} of {len(tasks)} tasks. Nothing is lost: run this again."
            )
        return {}
    sent = dict(zip(task_ids, requests, strict=True))
    with project.workspace.transaction():
        db.executemany(
            "INSERT OR REPLACE INTO tasks (project, task_id, image, round, version, place) VALUES (?, ?, ?, ?, ?, ?)",
            [(project.row, task_id, *request[:4]) for task_id, request in sent.items()],
        )
        db.execute("UPDATE projects SET imported_at = ? WHERE id = ?", [project.studio.clock.isoformat(), project.row])
        _forget_import(project)
    return {} if imported["prediction_count"] == len(tasks) else sent


def _await_background_import(project: Project) -> None:
    """One that an earlier command left running. Sending its tasks again meanwhile would double them."""
    if (import_id := project.get("import_id")) is None:
        return
    if time.time() < project.get("import_sent_at") + _IMPORT_LOST_SECONDS:
        note("Waiting for Label Studio to finish the last import.")
        try:
            project.studio.await_import(project.id, import_id)
        except (ImportFailed, NotFound) as error:
            note(f"The last import did not arrive whole, so what is missing is sent again. {error}")
    _forget_import(project)


def _forget_import(project: Project) -> None:
    change = "UPDATE projects SET import_sent_at = NULL, import_id = NULL WHERE id = ?"
    project.workspace.db.execute(change, [project.row])
