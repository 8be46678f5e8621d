"""Each time that an image was put to annotators, as a review or as a check. `proposals` renews the first rounds."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from boxvet.boxes import Regions
from boxvet.terms import CHECK_ROUND, FIRST_ROUND, Cause, RequestKey
from boxvet.workspace.ledger.sql import Table, decode_regions

_BY_KEY = "pool = ? AND image = ? AND round = ?"


class Request(NamedTuple):
    round: int
    cause: Cause
    after_event: int
    """The id of the last review event before it was made. Answers that begin later respond to this request."""


class RequestContent(NamedTuple):
    """What a request's task shows."""

    source: str
    why: str
    teacher: int | None
    version: int
    place: float
    regions: Regions
    prompt: str = ""


class PlantedCheck(NamedTuple):
    image: str
    beside: str
    """The image whose place in the queue it shares."""


class Requests(Table):
    def has(self, key: RequestKey) -> bool:
        return self._exists(f"SELECT 1 FROM requests WHERE {_BY_KEY}", *key)

    def shown(self, key: RequestKey) -> Regions:
        return decode_regions(self._row(f"SELECT regions FROM requests WHERE {_BY_KEY}", *key)[0])

    def content(self, key: RequestKey) -> RequestContent:
        query = f"""SELECT source, why, teacher, version, place, regions, coalesce(prompt, '')
            FROM requests JOIN members USING (pool, image) LEFT JOIN prompts USING (pool, image) WHERE {_BY_KEY}"""
        source, why, teacher, version, place, regions, prompt = self._row(query, *key)
        return RequestContent(source, why, teacher, version, place, decode_regions(regions), prompt)

    def reviews_of(self, pool: str, image: str) -> list[Request]:
        """An image's rounds in their order, without its check."""
        query = f"""SELECT round, cause, after_event FROM requests
            WHERE pool = ? AND image = ? AND round != {CHECK_ROUND} ORDER BY round"""
        return [Request(number, Cause(cause), after) for number, cause, after in self._rows(query, pool, image)]

    def checks(self, pool: str) -> list[PlantedCheck]:
        return [PlantedCheck(*row) for row in self._rows("SELECT image, beside FROM checks WHERE pool = ?", pool)]


class RequestsWriter(Requests):
    def add_round(self, pool: str, image: str, cause: Cause, why: str, shown: Regions) -> RequestKey:
        """Put an image to the annotators, for the first time or again."""
        statement = f"""INSERT INTO requests (pool, image, cause, why, regions, round, after_event)
            VALUES (?1, ?2, ?3, ?4, ?5,
                (SELECT count(*) FROM requests WHERE pool = ?1 AND image = ?2 AND round != {CHECK_ROUND}),
                (SELECT coalesce(max(id), 0) FROM review_events))
            RETURNING round"""
        (number,) = self._column(statement, pool, image, cause, why, json.dumps(shown))
        return RequestKey(pool, image, number)

    def add_check(self, pool: str, check: PlantedCheck, fault: Sequence[object], why: str, shown: Regions) -> None:
        self._change("INSERT INTO checks VALUES (?, ?, ?, ?)", pool, *check, json.dumps(fault))
        statement = f"""INSERT INTO requests (pool, image, round, cause, why, regions, after_event)
            VALUES (?, ?, {CHECK_ROUND}, '{Cause.CHECK}', ?, ?, 0)"""
        self._change(statement, pool, check.image, why, json.dumps(shown))

    def move_check(self, pool: str, image: str, beside: str) -> None:
        self._change("UPDATE checks SET beside = ? WHERE pool = ? AND image = ?", beside, pool, image)

    def place_checks(self, pool: str) -> None:
        """Give each check the place in the queue of the image that it stands beside."""
        self._change(
            f"""UPDATE requests SET place = neighbour.place FROM checks, requests AS neighbour
            WHERE requests.pool = ?1 AND requests.round = {CHECK_ROUND}
                AND (checks.pool, checks.image) = (?1, requests.image)
                AND (neighbour.pool, neighbour.image, neighbour.round) = (?1, checks.beside, {FIRST_ROUND})""",
            pool,
        )
