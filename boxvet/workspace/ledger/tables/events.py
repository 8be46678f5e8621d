"""Review events: one row for each version of each answer. The schema refuses to change or delete them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from boxvet.boxes import Regions
from boxvet.terms import CHECK_ROUND, CONFIRMED, DECIDED, FIRST_ROUND, Action, Edit, Mark, RequestKey, State
from boxvet.workspace.ledger.sql import Table, decode_regions, sql_list

_COUNTED = "members JOIN review_events ON review_events.id = members.answer"
_VERDICTS: dict[str, State | Mark] = {verdict.value: verdict for verdict in (*State, *Mark)}


class NewEvent(NamedTuple):
    request: RequestKey
    task: str
    task_version: str
    """When the task or any of its answers last changed."""
    answer: str
    """This and `task` are names that stay unique over different servers."""
    answered_at: str
    verdict: State | Mark
    annotator: str = ""
    seconds: float | None = None
    reason: str = ""
    regions: Regions | None = None
    edits: Sequence[Edit] = ()
    """Against the proposal."""
    payload: str = "{}"
    """The answer exactly as it came, in JSON."""


class Event(NamedTuple):
    id: int
    request: RequestKey
    task: str
    task_version: str
    answer: str
    answered_at: str
    verdict: State | Mark
    annotator: str
    reason: str
    regions: Regions | None


class CountedAnswer(NamedTuple):
    """The answer that gives an image its state."""

    seconds: float | None
    found_fault: bool
    """It rejected the image, or edited the proposal."""


class CheckAnswer(NamedTuple):
    annotator: str
    regions: Regions
    fault: list[Any]
    """The fields of the `Fault` that was planted."""
    size: tuple[int, int]


class ClassEdits(NamedTuple):
    class_id: int
    boxes: int
    actions: dict[Action, int]
    """A box can be both moved and relabelled, so these can add up to more than `boxes`."""


class Events(Table):
    def count(self) -> int:
        return self._count("SELECT count(*) FROM review_events")

    def get(self, event: int) -> Event:
        return self._events("id = ?", event)[0]

    def of_image(self, pool: str, image: str) -> list[Event]:
        """The oldest first."""
        return self._events("pool = ? AND image = ? ORDER BY id", pool, image)

    def has_any(self, key: RequestKey) -> bool:
        return self._exists("SELECT 1 FROM review_events WHERE pool = ? AND image = ? AND round = ?", *key)

    def count_annotators(self, pool: str) -> int:
        return self._count("SELECT count(DISTINCT annotator) FROM review_events WHERE pool = ?", pool)

    def counted_annotators(self, pool: str) -> dict[str, str]:
        """By image, who gave the answer that counts."""
        return dict(self._rows(f"SELECT members.image, annotator FROM {_COUNTED} WHERE members.pool = ?", pool))

    def counted_answers(self, pool: str, most_seconds: float) -> list[CountedAnswer]:
        query = f"""SELECT min(seconds, ?), state = 'rejected' OR EXISTS (
                SELECT 1 FROM json_each(edits) WHERE json_extract(value, '$[0]') != '{Action.KEPT}')
            FROM {_COUNTED} WHERE members.pool = ?"""
        return [CountedAnswer(*row) for row in self._rows(query, most_seconds, pool)]

    def counted_edits(self, pool: str) -> list[ClassEdits]:
        tallies = ", ".join(f"sum(json_extract(value, '$[0]') = '{action}')" for action in Action)
        query = f"""SELECT json_extract(value, '$[2]') AS class,
                count(DISTINCT members.image || json_extract(value, '$[1]')), {tallies}
            FROM {_COUNTED}, json_each(edits) WHERE members.pool = ? GROUP BY class ORDER BY class"""
        return [
            ClassEdits(class_id, boxes, dict(zip(Action, counts, strict=True)))
            for class_id, boxes, *counts in self._rows(query, pool)
        ]

    def mean_seconds(self, most_seconds: float) -> float | None:
        """Of the decisions in all pools."""
        query = f"SELECT avg(min(seconds, ?)) FROM review_events WHERE verdict IN {sql_list(DECIDED)}"
        mean: float | None = self._row(query, most_seconds)[0]
        return mean

    def seconds_by_annotator(self, pool: str, most_seconds: float) -> dict[str, list[float | None]]:
        """For the latest version of every answer that was ever given: skips, checks and deleted ones too."""
        query = f"""SELECT annotator, min(seconds, ?2) FROM review_events WHERE pool = ?1 AND id IN (
            SELECT max(id) FROM review_events WHERE pool = ?1 AND verdict NOT IN {sql_list(Mark)}
            GROUP BY task, answer)"""
        times = defaultdict(list)
        for annotator, seconds in self._rows(query, pool, most_seconds):
            times[annotator].append(seconds)
        return times

    def check_answers(self, pool: str) -> list[CheckAnswer]:
        """Each as it was first pulled. Rejections and skips, which say nothing about the fault, are left out."""
        query = f"""SELECT min(review_events.id), annotator, regions, fault, width, height
            FROM checks CROSS JOIN review_events USING (pool, image) JOIN images ON images.id = image
            WHERE pool = ? AND round = {CHECK_ROUND} AND verdict IN {sql_list(CONFIRMED)} GROUP BY task, answer"""
        return [
            CheckAnswer(annotator, decode_regions(regions), json.loads(fault), (width, height))
            for _, annotator, regions, fault, width, height in self._rows(query, pool)
        ]

    def repeated_first_reviews(self, pool: str) -> list[Event]:
        """For the proposals that got several decisions, each person's first. By image, and then the oldest first."""
        decisions = f"FROM review_events WHERE pool = ?1 AND round = {FIRST_ROUND} AND verdict IN {sql_list(DECIDED)}"
        repeated = f"SELECT image {decisions} GROUP BY image HAVING count(DISTINCT task || answer) > 1"
        firsts = f"SELECT min(id) {decisions} AND image IN ({repeated}) GROUP BY image, annotator"
        return self._events(f"id IN ({firsts}) ORDER BY image, id", pool)

    def _events(self, condition: str, *values: object) -> list[Event]:
        query = f"""SELECT id, pool, image, round, task, task_version, answer, answered_at, verdict, annotator, reason,
            regions FROM review_events WHERE {condition}"""
        return [_event(*row) for row in self._rows(query, *values)]


def _event(number: int, pool: str, image: str, round_number: int, *columns: Any) -> Event:
    task, task_version, answer, answered_at, verdict, annotator, reason, stored_regions = columns
    regions = decode_regions(stored_regions) if stored_regions else None
    request = RequestKey(pool, image, round_number)
    return Event(
        number, request, task, task_version, answer, answered_at, _VERDICTS[verdict], annotator, reason, regions
    )


class EventsWriter(Events):
    def append(self, events: Iterable[NewEvent]) -> None:
        statement = """INSERT INTO review_events (pool, image, round, task, task_version, answer, answered_at, verdict,
            annotator, seconds, reason, regions, edits, payload) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
        self._change_each(statement, map(_stored, events))


def _stored(event: NewEvent) -> tuple[object, ...]:
    request, *plain_columns, regions, edits, payload = event
    stored_regions = None if regions is None else json.dumps(regions)
    return (*request, *plain_columns, stored_regions, json.dumps(edits), payload)
