"""What the modules in `tables` share: running queries, and the stored form of boxes."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any

from boxvet.boxes import Box, Boxes, Regions
from boxvet.terms import CHECK_ROUND, FIRST_ROUND

UNANSWERED_SQL = f"""NOT EXISTS (
    SELECT 1 FROM review_events WHERE pool = members.pool AND image = members.image AND round != {CHECK_ROUND})"""
"""Nobody has answered or skipped this member. Its check task does not count."""
UNTOUCHED_SQL = f"""members.state IN ('pending', 'spare', 'certified') AND {UNANSWERED_SQL} AND NOT EXISTS (
    SELECT 1 FROM requests WHERE pool = members.pool AND image = members.image AND round > {FIRST_ROUND})"""
"""Besides, it has not been sent for a second review."""


class Table:
    """Values fill the query's `?` in their order, or its `?1`, `?2` and so on."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._connection.execute(query, values).fetchall()

    def _row(self, query: str, *values: object) -> Any:
        """The first, or None."""
        return self._connection.execute(query, values).fetchone()

    def _column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._connection.execute(query, values)]

    def _count(self, query: str, *values: object) -> int:
        return int(self._row(query, *values)[0])

    def _exists(self, query: str, *values: object) -> bool:
        return self._row(query, *values) is not None

    def _change(self, statement: str, *values: object) -> int:
        """Returns how many rows it changed."""
        return self._connection.execute(statement, values).rowcount

    def _change_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(statement, rows)


def sql_list(members: Iterable[StrEnum]) -> str:
    """For `IN`. It takes only our own enums, so no user's text gets into a query."""
    return "({})".format(", ".join(f"'{member}'" for member in members))


def decode_regions(stored: str) -> Regions:
    return {region_id: Box(*row) for region_id, row in json.loads(stored).items()}


def decode_candidates(stored: str | None) -> Boxes:
    return Boxes.from_rows(json.loads(stored or "[]"))
