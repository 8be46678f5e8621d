"""Deletes tasks that would waste an annotator's time. The caller holds the pool's lock and has just refreshed."""

from contextlib import suppress

from boxvet.labeling.states import DECIDED
from boxvet.labeling.studio.client import NotFound
from boxvet.labeling.studio.projects import Project
from boxvet.labeling.sync import forget_tasks


def remove_wasteful_tasks(project: Project) -> None:
    """Never one with an answer or a draft. If its image still needs a task, the next push sends a good one."""
    db = project.workspace.db
    # Needless: about a removed or decided image, overtaken by a later round, or doubled by an import that landed late.
    unanswered = db.execute(
        f"""SELECT task_id, state IS NULL OR (state IN {DECIDED} AND skips = 0)
            OR round < (SELECT max(round) FROM requests WHERE pool = members.pool AND image = members.image)
            OR (skips = 0 AND EXISTS (
                SELECT 1 FROM tasks AS twin INDEXED BY tasks_by_request
                WHERE twin.project = own.project AND twin.image = own.image AND twin.round = own.round
                    AND (twin.answers + twin.skips > 0 OR twin.task_id < own.task_id)))
        FROM tasks AS own LEFT JOIN members ON members.pool = ? AND members.image = own.image
        WHERE project = ? AND answers = 0 AND own.image IS NOT NULL""",
        [project.pool, project.row],
    ).fetchall()
    if not unanswered:
        return
    # Anyone logged in can delete the teacher's boxes.
    blank = {task["id"] for task in project.studio.list_tasks_without_prediction(project.id)}
    wasteful = {task_id for task_id, needless in unanswered if needless or task_id in blank}
    if not wasteful:
        return
    wasteful -= {task["id"] for task in project.studio.list_tasks_with_drafts(project.id)}
    for task_id in sorted(wasteful):
        # Looked at once more, as deleting a task would delete an answer that has just come in.
        tasks = [task for page in project.studio.fetch_tasks(project.id, [task_id]) for task in page]
        if any(not annotation["was_cancelled"] for task in tasks for annotation in task["annotations"]):
            continue
        with suppress(NotFound):
            project.studio.call("DELETE", f"/api/tasks/{task_id}/")
        forget_tasks(project, [task_id])
