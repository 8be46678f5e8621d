"""The tasks of one project on the server, in our own types."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urljoin

from boxvet.errors import BoxvetError
from boxvet.labeling.review.tasks import Task
from boxvet.labeling.studio.answer_json import parse_task
from boxvet.labeling.studio.client import Json, NotFound, Studio
from boxvet.labeling.studio.task_json import TaskContent, parse_task_key, task_data, task_prediction
from boxvet.terms import RequestKey


class ListedTask(NamedTuple):
    id: int
    created_at: str
    updated_at: str
    answers: int
    """This count can be too low: a change to a task writes its whole row back, over an answer given at that moment."""
    skips: int


class SentTask(NamedTuple):
    """A task as we sent it."""

    id: int
    key: RequestKey | None
    picture_url: str
    prediction_id: int | None
    """None if it has lost its boxes."""
    is_answered: bool
    """Or skipped."""


class Imported(NamedTuple):
    task_ids: list[int]
    """In the order in which they were sent. Some servers do not say."""
    task_count: int
    has_all_boxes: bool
    """On SQLite, the server retries an import that found the database locked, and then drops its predictions."""


def parse_sent_task(task: Json) -> SentTask:
    prediction_id = task["predictions"][0]["id"] if task["predictions"] else None
    picture_url = str(task["data"].get("image"))
    return SentTask(task["id"], parse_task_key(task), picture_url, prediction_id, bool(task.get("annotations")))


class ProjectTasks:
    def __init__(self, studio: Studio, project_id: int, classes: Sequence[str]) -> None:
        self._studio = studio
        self._project_id = project_id
        self._classes = classes

    def totals(self) -> tuple[int, int]:
        """How many tasks and how many submitted answers."""
        return self._studio.task_totals(self._project_id)

    def listed(self, changed_after: datetime | None = None) -> list[ListedTask]:
        return _as_listed(self._studio.list_tasks(self._project_id, changed_after))

    def with_drafts(self) -> list[ListedTask]:
        return _as_listed(self._studio.list_tasks_with_drafts(self._project_id))

    def locked(self) -> set[int]:
        """Those that the queue has handed to someone who has neither submitted nor skipped them."""
        return {task["id"] for task in self._studio.list_locked_tasks(self._project_id)}

    def without_boxes(self) -> set[int]:
        return {task["id"] for task in self._studio.list_tasks_without_prediction(self._project_id)}

    def last_draft_time(self, task_id: int) -> str | None:
        try:
            drafts = self._studio.call("GET", f"/api/tasks/{task_id}/drafts")
        except NotFound:
            return None
        return max((str(draft["updated_at"]) for draft in drafts), default=None)

    def with_answers(self, task_ids: Sequence[int]) -> Iterator[dict[int, Task]]:
        """A page at a time, by id."""
        user_names = self._studio.user_names()
        for page in _prefetched(self._studio.fetch_tasks(self._project_id, task_ids)):
            yield {task["id"]: self._parse(task, user_names) for task in page}

    def as_sent(self, task_ids: Sequence[int]) -> Iterator[SentTask]:
        for page in self._studio.fetch_tasks(self._project_id, task_ids, predictions=True):
            yield from map(parse_sent_task, page)

    def send(self, contents: Sequence[TaskContent], on_queued: Callable[[int], None]) -> Imported:
        """`on_queued` gets the id of an import that the server runs in the background, before the wait for it."""
        tasks = [
            {"data": task_data(content), "predictions": [task_prediction(content, self._classes)]}
            for content in contents
        ]
        account = self._studio.send_import(self._project_id, on_queued, params={"return_task_ids": "true"}, json=tasks)
        return Imported(account.get("task_ids") or [], account["task_count"], account["prediction_count"] == len(tasks))

    def await_import(self, import_id: int) -> None:
        self._studio.await_import(self._project_id, import_id)

    def replace_content(self, task: SentTask, content: TaskContent, overlap: int) -> None:
        """In place, so that someone who has the task open can still submit it."""
        prediction = task_prediction(content, self._classes) | {"task": task.id}
        self._studio.call("PATCH", f"/api/predictions/{task.prediction_id}/", json=prediction)
        self._studio.call("PATCH", f"/api/tasks/{task.id}/", json={"data": task_data(content), "overlap": overlap})

    def set_place(self, task: SentTask, place: float) -> None:
        self._studio.call("PATCH", f"/api/predictions/{task.prediction_id}/", json={"score": place})

    def set_overlap(self, task_id: int, overlap: int) -> None:
        """How many people the queue gives the task to."""
        self._studio.call("PATCH", f"/api/tasks/{task_id}/", json={"overlap": overlap})

    def delete_unanswered(self, task_ids: Sequence[int], skipped: bool = False, abandoned: bool = False) -> set[int]:
        """Returns those that are gone. `Studio.delete_unanswered` says which stay."""
        return self._studio.delete_unanswered(self._project_id, task_ids, skipped, abandoned)

    def _parse(self, task_json: Json, user_names: Mapping[int, str]) -> Task:
        task = parse_task(task_json, user_names)
        # The server is asked only about an answer that does not show by itself whether the picture had loaded.
        is_in_doubt = any(answer.picture_had_loaded is None and not answer.is_skip for answer in task.submissions)
        if is_in_doubt and self._lacks_picture(str(task_json["data"].get("image"))):
            return replace(task, picture_is_served=False)
        return task

    def _lacks_picture(self, picture_url: str) -> bool:
        server = urljoin(self._studio.url, "/")
        url = urljoin(server, picture_url)
        # Anyone logged in can change a task's address, and the token must go to no other host.
        if not url.startswith(server):
            return False
        try:
            self._studio.request("GET", url, follow_redirects=True)
        except BoxvetError:
            return True
        return False


def _as_listed(tasks: Iterable[Json]) -> list[ListedTask]:
    fields = operator.itemgetter("id", "created_at", "updated_at", "total_annotations", "cancelled_annotations")
    return [ListedTask(*fields(task)) for task in tasks]


def _prefetched(pages: Iterator[list[Json]]) -> Iterator[list[Json]]:
    """Each next page is fetched in a thread while the caller records this one."""
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(next, pages, None)
        while (page := upcoming.result()) is not None:
            upcoming = thread.submit(next, pages, None)
            yield page
