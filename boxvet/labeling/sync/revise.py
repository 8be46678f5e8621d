"""Brings a project's tasks in line with the ledger. The caller holds the pool's lock and has just refreshed."""

import heapq
import sqlite3
from collections.abc import Collection
from itertools import batched

from boxvet.console import progress
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.review.states import CHECK_ROUND, DECIDED, OPEN
from boxvet.labeling.studio.client import Json, NotFound
from boxvet.labeling.studio.pictures import PictureUrls, serve_pool
from boxvet.labeling.studio.projects import Project, ensure_prefill
from boxvet.labeling.sync.fetch import forget_tasks
from boxvet.labeling.sync.send import WANTED_CHECK, push, task_content
from boxvet.shuffle import is_among

FEWEST_REVISED, MOST_REVISED = 100, 500
_TASKS_PER_DELETION = 500
_WITHIN_REACH = 300


def keep_up(project: Project, ahead: int | None, pictures: PictureUrls | None = None) -> int:
    """Delete, send and revise tasks. Returns how many new ones were sent.

    The server changes tasks one call at a time, so only the first `ahead` of the queue are revised; None is all.
    """
    remove_wasteful_tasks(project)
    if not images_left(project.workspace, project.pool):
        return 0
    serve_pool(project)
    replaced = delete_tasks(project, _cheaper_to_replace(project)) if ahead is None else 0
    sent = push(project, pictures or PictureUrls(project))
    _revise_tasks(project, ahead)
    ensure_prefill(project)
    return sent - replaced


def remove_wasteful_tasks(project: Project) -> None:
    """Never one that someone has open, begun or answered. If its image needs a task, the next push sends a good one."""
    # Needless: about an image that is removed, decided, certified or spare; overtaken by a later round; or doubled
    # by an import that landed late.
    unanswered = project.workspace.db.execute(
        f"""SELECT task_id, skips > 0, state IS NULL
            OR CASE WHEN round = {CHECK_ROUND} THEN NOT ({WANTED_CHECK}) AND skips = 0
                ELSE (state IN {(*DECIDED, "skipped", "certified", "spare")} AND skips = 0)
                OR round < (SELECT max(round) FROM requests WHERE pool = members.pool AND image = members.image) END
            OR (skips = 0 AND EXISTS (
                SELECT 1 FROM tasks AS twin INDEXED BY tasks_by_request
                WHERE twin.project = own.project AND twin.image = own.image AND twin.round = own.round
                    AND (twin.answers + twin.skips > 0 OR twin.task_id < own.task_id)))
        FROM tasks AS own LEFT JOIN members ON members.pool = :pool AND members.image = own.image
        WHERE project = :project AND answers = 0 AND own.image IS NOT NULL AND NOT unread""",
        {"pool": project.pool, "project": project.row, "checks": project.workspace.policy(project.pool).checks},
    ).fetchall()
    if not unanswered:
        return
    # Anyone logged in can delete the teacher's boxes.
    blank = {task["id"] for task in project.studio.list_tasks_without_prediction(project.id)}
    wasteful = [(task_id, skipped) for task_id, skipped, needless in unanswered if needless or task_id in blank]
    for kind in (False, True):
        delete_tasks(project, [task_id for task_id, skipped in wasteful if skipped == kind], skipped=kind)


def delete_tasks(project: Project, task_ids: Collection[int], skipped: bool = False, abandoned: bool = False) -> int:
    """Returns how many nobody had open, begun or answered, and so are gone. The options are the client's."""
    count = 0
    with progress(f"Withdrawing tasks of {project.pool}", len(task_ids)) as advance:
        for batch in batched(sorted(task_ids), _TASKS_PER_DELETION):
            deleted = project.studio.delete_unanswered(project.id, batch, skipped, abandoned)
            forget_tasks(project, deleted)
            count += len(deleted)
            advance(len(batch))
    return count


def _open_tasks(project: Project) -> list[sqlite3.Row]:
    """In the order that the ledger wants, with what the server was last told."""
    return project.workspace.db.execute(
        f"""SELECT task_id, tasks.place AS sent_place, tasks.version AS sent_version, overlap, held_at,
            requests.place, requests.version, requests.image, requests.round
        FROM tasks JOIN requests ON (requests.pool, requests.image, requests.round) = (:pool, tasks.image, tasks.round)
        JOIN members ON members.pool = :pool AND members.image = tasks.image
        WHERE project = :project AND answers + skips = 0 AND (state IN {OPEN} OR tasks.round = {CHECK_ROUND})
        ORDER BY requests.place, task_id""",
        {"pool": project.pool, "project": project.row},
    ).fetchall()


def _is_outdated(task: sqlite3.Row) -> bool:
    return (task["sent_place"], task["sent_version"]) != (task["place"], task["version"])


def _cheaper_to_replace(project: Project) -> list[int]:
    """Of a great many outdated tasks, those that are too far back, in the queue and in the table, to be open."""
    tasks = _open_tasks(project)
    orders = (lambda task: task["sent_place"] or 0, lambda task: task["task_id"])
    within_reach = {task["task_id"] for order in orders for task in heapq.nsmallest(_WITHIN_REACH, tasks, key=order)}
    distant = [task["task_id"] for task in tasks if _is_outdated(task) and task["task_id"] not in within_reach]
    return distant if len(distant) > MOST_REVISED else []


def _revise_tasks(project: Project, ahead: int | None) -> None:
    """In place, so that an annotator who has a task open can still submit it."""
    share = project.workspace.policy(project.pool).double
    queue = _open_tasks(project)
    head = queue[:ahead]
    # Tasks that the server would serve among these, though they belong further back.
    intruders = [task for task in queue[len(head) :] if (task["sent_place"] or 0) < head[-1]["place"]]

    def wanted_overlap(task: sqlite3.Row) -> int:
        is_double = task["round"] == 0 and is_among(task["image"], share, "double review")
        is_offered_to_others = task["held_at"] is not None and task["overlap"] == 2
        return 2 if is_double or is_offered_to_others else 1

    # A second opinion is asked for wherever the task stands, as annotators may get there before the next pull.
    stale = {task["task_id"]: task for task in queue if task["overlap"] != wanted_overlap(task)} | {
        task["task_id"]: task for task in (*head, *intruders[: len(head)]) if _is_outdated(task)
    }
    if not stale:
        return
    begun = {task["id"] for task in project.studio.list_tasks_with_drafts(project.id)}
    with progress(f"Revising the tasks of {project.pool}", len(stale)) as advance:
        for page in project.studio.fetch_tasks(project.id, list(stale.keys() - begun), predictions=True):
            for sent in page:
                if sent["predictions"] and not sent["annotations"]:
                    _revise(project, stale[sent["id"]], sent, wanted_overlap(stale[sent["id"]]))
                advance(1)


def _revise(project: Project, task: sqlite3.Row, sent: Json, overlap: int) -> None:
    data, prediction = task_content(project, task["image"], task["round"], sent["data"]["image"])
    try:
        if task["sent_version"] != task["version"]:
            change = prediction | {"task": sent["id"]}
        else:
            change = {"score": prediction["score"]} if task["sent_place"] != task["place"] else {}
        if change:
            project.studio.call("PATCH", f"/api/predictions/{sent['predictions'][0]['id']}/", json=change)
        if (task["sent_version"], task["overlap"]) != (task["version"], overlap):
            project.studio.call("PATCH", f"/api/tasks/{sent['id']}/", json={"data": data, "overlap": overlap})
    except NotFound:
        return
    project.workspace.db.execute(
        "UPDATE tasks SET place = ?, version = ?, overlap = ? WHERE project = ? AND task_id = ?",
        [task["place"], task["version"], overlap, project.row, sent["id"]],
    )
