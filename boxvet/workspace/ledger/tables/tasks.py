"""What we last knew of each task in Label Studio. A `project` here is a row of `projects`.

A task is unread if it is about an image for which the ledger has no proposal yet, as after a backup was restored.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from boxvet.terms import CHECK_ROUND, FIRST_ROUND, OPEN, RequestKey, State
from boxvet.workspace.ledger.sql import Table, sql_list

_UNKNOWN_VERSION = -1
# Both are about `own`, a request or a task of the pool ?1.
_HAS_LATER_ROUND = f"""own.round != {CHECK_ROUND}
    AND own.round < coalesce((SELECT max(round) FROM requests WHERE pool = ?1 AND image = own.image), 0)"""
_IS_ANSWERED_CHECK = f"""own.round = {CHECK_ROUND}
    AND EXISTS (SELECT 1 FROM review_events WHERE pool = ?1 AND image = own.image AND round = {CHECK_ROUND})"""
_HAS_PROPOSAL = f"EXISTS (SELECT 1 FROM requests WHERE pool = ?1 AND image = tasks.image AND round = {FIRST_ROUND})"


class TaskActivity(NamedTuple):
    """If none of these has changed, a task has no new answer."""

    updated_at: str | None
    """None until a pull has read the task."""
    answers: int
    skips: int


class KnownTask(NamedTuple):
    activity: TaskActivity
    has_become_readable: bool
    """It is unread, and its image now has a proposal."""


class RequestWithoutTask(NamedTuple):
    key: RequestKey
    name: str
    """Of its picture, in the store."""
    version: int
    place: float
    has_later_round: bool
    """The image has a later round."""
    is_answered_check: bool


class UnansweredTask(NamedTuple):
    task_id: int
    key: RequestKey
    state: State | None
    """Its image's. None if that has left the pool."""
    was_skipped: bool
    has_later_round: bool
    is_answered_check: bool
    is_duplicate: bool
    """Another task asks the same, and is older or has been answered or skipped."""


class QueuedTask(NamedTuple):
    """A task that waits for its first answer, as the ledger wants it and as the server was last told."""

    task_id: int
    key: RequestKey
    state: State
    place: float
    version: int
    sent_place: float | None
    sent_version: int
    overlap: int
    """How many people the server gives it to."""
    held_at: float | None


class Tasks(Table):
    def ids(self, project: int) -> set[int]:
        return set(self._column("SELECT task_id FROM tasks WHERE project = ?", project))

    def totals(self, project: int) -> tuple[int, int]:
        """How many tasks and how many submitted answers."""
        tasks, answers = self._row("SELECT count(*), coalesce(sum(answers), 0) FROM tasks WHERE project = ?", project)
        return tasks, answers

    def among(self, pool: str, project: int, task_ids: Sequence[int]) -> dict[int, KnownTask]:
        """By id. Those that the ledger does not know are missing."""
        query = f"""SELECT task_id, updated_at, answers, skips, unread AND {_HAS_PROPOSAL} FROM tasks
            WHERE project = ?2 AND task_id IN (SELECT value FROM json_each(?3))"""
        return {
            task_id: KnownTask(TaskActivity(updated_at, answers, skips), is_readable)
            for task_id, updated_at, answers, skips, is_readable in self._rows(
                query, pool, project, json.dumps(task_ids)
            )
        }

    def first_and_last_unanswered(self, project: int) -> set[int]:
        query = "SELECT min(task_id), max(task_id) FROM tasks WHERE project = ? AND image IS NOT NULL AND answers = 0"
        return set(filter(None, self._row(query, project)))

    def picture_names(self, pool: str, project: int) -> set[str]:
        """Of the pool's images that have a task."""
        query = """SELECT id || suffix FROM members JOIN images ON id = image
            WHERE pool = ? AND id IN (SELECT image FROM tasks WHERE project = ?)"""
        return set(self._column(query, pool, project))

    def unread_images(self, project: int) -> list[str]:
        return self._column("SELECT image FROM tasks INDEXED BY tasks_unread WHERE project = ? AND unread", project)

    def count_unread_answers(self, project: int) -> int:
        query = "SELECT coalesce(sum(answers), 0) FROM tasks INDEXED BY tasks_unread WHERE project = ? AND unread"
        return self._count(query, project)

    def any_has_become_readable(self, pool: str, project: int) -> bool:
        query = f"SELECT 1 FROM tasks INDEXED BY tasks_unread WHERE project = ?2 AND unread AND {_HAS_PROPOSAL}"
        return self._exists(query, pool, project)

    def has_unread_earlier_round(self, project: int, key: RequestKey) -> bool:
        query = f"""SELECT 1 FROM tasks INDEXED BY tasks_by_request
            WHERE project = ? AND image = ? AND round >= {FIRST_ROUND} AND round < ? AND unread"""
        return self._exists(query, project, key.image, key.round)

    def requests_without_task(self, pool: str, project: int | None) -> list[RequestWithoutTask]:
        """The checks, and the requests about open images, in the queue's order."""
        rows = self._rows(
            f"""SELECT image, round, image || (SELECT suffix FROM images WHERE id = image), version, place,
                {_HAS_LATER_ROUND}, {_IS_ANSWERED_CHECK}
            FROM members JOIN requests AS own USING (pool, image)
            WHERE pool = ?1 AND (round = {CHECK_ROUND} OR state IN {sql_list(OPEN)}) AND NOT EXISTS (
                SELECT 1 FROM tasks INDEXED BY tasks_by_request
                WHERE project = ?2 AND tasks.image = own.image AND tasks.round = own.round)
            ORDER BY place, source""",
            pool,
            project,
        )
        return [RequestWithoutTask(RequestKey(pool, image, number), *rest) for image, number, *rest in rows]

    def unanswered(self, pool: str, project: int) -> Iterator[UnansweredTask]:
        """Without those that are unread, or that someone else added."""
        rows = self._rows(
            f"""SELECT task_id, own.image, round, state, skips > 0, {_HAS_LATER_ROUND}, {_IS_ANSWERED_CHECK}, EXISTS (
                SELECT 1 FROM tasks AS twin INDEXED BY tasks_by_request
                WHERE twin.project = ?2 AND twin.image = own.image AND twin.round = own.round
                    AND (twin.answers + twin.skips > 0 OR twin.task_id < own.task_id))
            FROM tasks AS own LEFT JOIN members ON members.pool = ?1 AND members.image = own.image
            WHERE project = ?2 AND answers = 0 AND own.image IS NOT NULL AND NOT unread""",
            pool,
            project,
        )
        for task_id, image, number, state, *facts in rows:
            yield UnansweredTask(task_id, RequestKey(pool, image, number), State(state) if state else None, *facts)

    def queued(self, pool: str, project: int) -> list[QueuedTask]:
        """The checks and the open images' tasks that nobody has answered or skipped, in the order that we want."""
        rows = self._rows(
            f"""SELECT task_id, tasks.image, tasks.round, state, requests.place, requests.version,
                tasks.place, tasks.version, overlap, held_at
            FROM tasks JOIN requests ON (requests.pool, requests.image, requests.round) = (?1, tasks.image, tasks.round)
            JOIN members ON members.pool = ?1 AND members.image = tasks.image
            WHERE project = ?2 AND answers + skips = 0 AND (state IN {sql_list(OPEN)} OR tasks.round = {CHECK_ROUND})
            ORDER BY requests.place, task_id""",
            pool,
            project,
        )
        return [
            QueuedTask(task_id, RequestKey(pool, image, number), State(state), *rest)
            for task_id, image, number, state, *rest in rows
        ]

    def held(self, project: int) -> dict[int, float]:
        """For each task that someone has open or has begun, the time of its last sign of work."""
        query = "SELECT task_id, held_at FROM tasks INDEXED BY tasks_in_hand WHERE project = ? AND held_at IS NOT NULL"
        return dict(self._rows(query, project))


class TasksWriter(Tasks):
    def add_sent(self, project: int, sent: Mapping[int, RequestWithoutTask]) -> None:
        """By the ids that the server gave them."""
        statement = (
            "INSERT OR REPLACE INTO tasks (project, task_id, image, round, version, place) VALUES (?, ?, ?, ?, ?, ?)"
        )
        rows = [
            (project, task_id, request.key.image, request.key.round, request.version, request.place)
            for task_id, request in sent.items()
        ]
        self._change_each(statement, rows)

    def note_seen(
        self, project: int, task_id: int, key: RequestKey | None, activity: TaskActivity, is_unread: bool
    ) -> None:
        """A task with no `key` was added by someone else."""
        image, number = (key.image, key.round) if key else (None, None)
        # On SQLite, the server can give a new task the id of a deleted one.
        other_task = "DELETE FROM tasks WHERE project = ? AND task_id = ? AND (image, round) IS NOT (?, ?)"
        self._change(other_task, project, task_id, image, number)
        statement = f"""INSERT INTO tasks (project, task_id, image, round, version, unread, updated_at, answers, skips)
            VALUES (?1, ?2, ?3, ?4, {_UNKNOWN_VERSION}, ?5, ?6, ?7, ?8)
            ON CONFLICT DO UPDATE SET unread = ?5, updated_at = ?6, answers = ?7, skips = ?8"""
        self._change(statement, project, task_id, image, number, is_unread, *activity)

    def mark_foreign(self, project: int, task_ids: Iterable[int]) -> None:
        statement = "UPDATE tasks SET image = NULL, round = NULL WHERE project = ? AND task_id = ?"
        self._change_each(statement, [(project, task_id) for task_id in task_ids])

    def forget(self, project: int, task_ids: Iterable[int]) -> None:
        """The answers of a deleted task stay in the ledger. If it had none, the next push sends it again."""
        statement = "DELETE FROM tasks WHERE project = ? AND task_id = ?"
        self._change_each(statement, [(project, task_id) for task_id in task_ids])

    def note_revised(self, project: int, task_id: int, place: float, version: int) -> None:
        statement = "UPDATE tasks SET place = ?, version = ? WHERE project = ? AND task_id = ?"
        self._change(statement, place, version, project, task_id)

    def set_overlap(self, project: int, task_id: int, overlap: int) -> None:
        self._change("UPDATE tasks SET overlap = ? WHERE project = ? AND task_id = ?", overlap, project, task_id)

    def set_held(self, project: int, draft_times: Mapping[int, str | None]) -> None:
        """Note all tasks that people are at, each with the time of its draft. A new time is a new sign of work."""
        self._change_each(
            "UPDATE tasks SET held_at = NULL, draft_saved_at = NULL WHERE project = ? AND task_id = ?",
            [(project, task_id) for task_id in self.held(project) if task_id not in draft_times],
        )
        self._change_each(
            """UPDATE tasks SET held_at = ?1, draft_saved_at = ?2 WHERE project = ?3 AND task_id = ?4
                AND image IS NOT NULL AND (held_at IS NULL OR draft_saved_at IS NOT ?2)""",
            [(time.time(), saved_at, project, task_id) for task_id, saved_at in draft_times.items()],
        )
