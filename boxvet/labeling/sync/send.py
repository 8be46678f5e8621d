"""Sends a task for every request that awaits an answer and has none.

Sending is a comparison of requests with tasks, so the same code serves the first push, conflicts, deleted tasks and a
new server.
"""

import time
from collections.abc import Sequence
from itertools import batched

from boxvet.console import note, progress
from boxvet.errors import BoxvetError, StudioUnavailable
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.review.recording import Changes
from boxvet.labeling.review.rounds import shows_rejection
from boxvet.labeling.studio.client import ImportFailed, NotFound
from boxvet.labeling.studio.pictures import PictureUrls
from boxvet.labeling.studio.projects import LockedProject
from boxvet.labeling.studio.task_json import TaskContent
from boxvet.labeling.sync.fetch import fetch_answers, forget_tasks
from boxvet.labeling.sync.task_rules import needs_task
from boxvet.terms import RequestKey
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.tasks import RequestWithoutTask

# Larger imports keep annotators' submits waiting for the server's database.
TASKS_PER_IMPORT = 500
_IMPORT_ATTEMPTS = 5
# A background import that has not ended by then was lost by the server's workers.
_IMPORT_LOST_SECONDS = 3600


def wants_checks(workspace: Workspace, pool: str) -> bool:
    return bool(workspace.policy(pool).checks and images_left(workspace, pool))


def has_tasks_to_send(workspace: Workspace, pool: str) -> bool:
    """Whether, as far as the ledger knows, some open image has no proposal or no task."""
    last = workspace.ledger.projects.last(pool)
    project_row = last.row if last else None
    return workspace.ledger.members.await_proposals(pool) or bool(_requests_to_send(workspace, pool, project_row))


def send_tasks(project: LockedProject, pictures: PictureUrls) -> int:
    """Returns how many were sent."""
    if project.record().import_sent_at is not None:
        _await_background_import(project)
        fetch_answers(project, Changes())
    # In the queue's order, which people who work down the table of tasks then follow too.
    waiting = _requests_to_send(project.workspace, project.pool, project.row)
    with progress(f"Sending tasks of {project.pool}", len(waiting)) as advance:
        for batch in batched(waiting, TASKS_PER_IMPORT):
            _send_batch(project, batch, pictures)
            advance(len(batch))
    return len(waiting)


def task_content(workspace: Workspace, key: RequestKey, picture_url: str) -> TaskContent:
    return TaskContent(key, workspace.ledger.requests.content(key), shows_rejection(workspace, key), picture_url)


def _requests_to_send(workspace: Workspace, pool: str, project_row: int | None) -> list[RequestWithoutTask]:
    checks = wants_checks(workspace, pool)
    requests = workspace.ledger.tasks.requests_without_task(pool, project_row)
    return [request for request in requests if needs_task(request, checks)]


def _send_batch(project: LockedProject, requests: Sequence[RequestWithoutTask], pictures: PictureUrls) -> None:
    """Tasks that arrive without their boxes are deleted and sent anew."""
    for _ in range(_IMPORT_ATTEMPTS):
        blank = _import(project, requests, pictures.of([request.name for request in requests]))
        deleted = project.tasks.delete_unanswered(list(blank)) if blank else set()
        if not deleted:
            return
        forget_tasks(project, deleted)
        requests = [request for task_id, request in blank.items() if task_id in deleted]
    raise StudioUnavailable("Label Studio keeps dropping the boxes of new tasks. Nothing is lost: run this again.")


def _import(
    project: LockedProject, requests: Sequence[RequestWithoutTask], picture_urls: Sequence[str]
) -> dict[int, RequestWithoutTask]:
    """If not all boxes arrived, returns the requests by the ids of their tasks."""
    workspace = project.workspace
    contents = [task_content(workspace, request.key, url) for request, url in zip(requests, picture_urls, strict=True)]
    # Noted first, so that after a kill the next command waits for this import and does not double it.
    with workspace.transaction() as transaction:
        transaction.projects.note_import_sent(project.row)

    def note_queued(import_id: int) -> None:
        with workspace.transaction() as transaction:
            transaction.projects.note_import_queued(project.row, import_id)

    try:
        imported = project.tasks.send(contents, note_queued)
    except ImportFailed:
        _forget_import(project)
        raise
    if len(imported.task_ids) != len(requests):
        # Which task is which has to be read from the server.
        _forget_import(project)
        fetch_answers(project, Changes())
        if imported.task_count != len(requests):
            raise BoxvetError(
                f"Label Studio stored {imported.task_count} of {len(requests)} tasks. Nothing is lost: run this again."
            )
        return {}
    sent = dict(zip(imported.task_ids, requests, strict=True))
    with workspace.transaction() as transaction:
        transaction.tasks.add_sent(project.row, sent)
        transaction.projects.note_import_confirmed(project.row, project.studio.clock)
    return {} if imported.has_all_boxes else sent


def _await_background_import(project: LockedProject) -> None:
    """One that an earlier command left running. Sending its tasks again meanwhile would double them."""
    record = project.record()
    if record.import_id is None or record.import_sent_at is None:
        return
    if time.time() < record.import_sent_at + _IMPORT_LOST_SECONDS:
        note("Waiting for Label Studio to finish the last import.")
        try:
            project.tasks.await_import(record.import_id)
        except (ImportFailed, NotFound) as error:
            note(f"The last import did not arrive whole, so what is missing is sent again. {error}")
    _forget_import(project)


def _forget_import(project: LockedProject) -> None:
    with project.workspace.transaction() as transaction:
        transaction.projects.forget_import(project.row)
