"""The teachers, their candidate boxes, and the thresholds that each pool cuts those with."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from boxvet.boxes import Boxes
from boxvet.terms import CONFIRMED
from boxvet.workspace.ledger.sql import Table, decode_candidates, sql_list

REFITTED = "refitted"
"""How the origin of a teacher that has learnt from reviews begins."""


class TeacherRecord(NamedTuple):
    id: int
    weights: str
    """Relative to the workspace."""
    origin: str
    imgsz: int
    class_map: list[int]
    val_map: float
    val_map50: float


class JudgedCandidates(NamedTuple):
    """A teacher's candidates for an image whose true boxes are known."""

    candidates: Boxes
    labels: str
    size: tuple[int, int]


class Teachers(Table):
    def latest(self, refitted: bool = True) -> TeacherRecord | None:
        """Without `refitted`, the latest that has learnt from no review."""
        query = f"SELECT * FROM teachers WHERE ? OR origin NOT LIKE '{REFITTED} %' ORDER BY id DESC LIMIT 1"
        row = self._row(query, refitted)
        if row is None:
            return None
        number, weights, origin, imgsz, class_map, val_map, val_map50 = row
        return TeacherRecord(number, weights, origin, imgsz, json.loads(class_map), val_map, val_map50)

    def weights(self) -> list[str]:
        return self._column("SELECT DISTINCT weights FROM teachers")

    def origins(self, pool: str) -> list[str]:
        """Of the teachers that proposed boxes for this pool."""
        query = "SELECT origin FROM teachers WHERE id IN (SELECT teacher FROM members WHERE pool = ?)"
        return self._column(query, pool)

    def has_candidates(self, teacher: int) -> bool:
        return self._exists("SELECT 1 FROM candidates WHERE teacher = ?", teacher)

    def on_validation(self, teacher: int, limit: int) -> list[JudgedCandidates]:
        """Images with a crowd region are left out, as what a detector finds there is neither right nor wrong."""
        query = """SELECT boxes, labels, width, height
            FROM real_images JOIN candidates USING (image) JOIN images ON id = image
            WHERE split = 'val' AND teacher = ? AND crowds = '' ORDER BY image LIMIT ?"""
        return self._judged(query, teacher, limit)

    def on_reviewed(self, teacher: int, pool: str, limit: int) -> list[JudgedCandidates]:
        """The latest reviews first."""
        query = f"""SELECT boxes, labels, width, height
            FROM members JOIN candidates USING (image) JOIN images ON id = image
            WHERE pool = ? AND candidates.teacher = ? AND state IN {sql_list(CONFIRMED)} ORDER BY answer DESC LIMIT ?"""
        return self._judged(query, pool, teacher, limit)

    def cut(self, pool: str, teacher: int) -> dict[str, Any] | None:
        """The fields of the `Cut` that boxvet chose."""
        row = self._row("SELECT cut FROM cuts WHERE pool = ? AND teacher = ?", pool, teacher)
        return json.loads(row[0]) if row else None

    def latest_with_cut(self, pool: str) -> int | None:
        """The latest teacher of which the pool has proposals whose thresholds boxvet chose."""
        query = """SELECT max(teacher) FROM cuts WHERE pool = ?
            AND EXISTS (SELECT 1 FROM members WHERE pool = cuts.pool AND teacher = cuts.teacher AND conf IS NULL)"""
        teacher: int | None = self._row(query, pool)[0]
        return teacher

    def _judged(self, query: str, *values: object) -> list[JudgedCandidates]:
        return [
            JudgedCandidates(decode_candidates(boxes), labels, (width, height))
            for boxes, labels, width, height in self._rows(query, *values)
        ]


class TeachersWriter(Teachers):
    def add(self, teacher: TeacherRecord) -> int:
        """Returns the id that it gets. Its own is ignored."""
        stored = (teacher.weights, teacher.origin, teacher.imgsz, json.dumps(teacher.class_map))
        statement = "INSERT INTO teachers VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id"
        return int(self._column(statement, *stored, teacher.val_map, teacher.val_map50)[0])

    def store_candidates(self, teacher: int, candidates: Iterable[tuple[str, Boxes]]) -> None:
        rows = [(teacher, image, json.dumps(boxes.to_rows())) for image, boxes in candidates]
        self._change_each("INSERT OR REPLACE INTO candidates VALUES (?, ?, ?)", rows)

    def store_cut(self, pool: str, teacher: int, cut: Mapping[str, Any]) -> None:
        self._change("INSERT OR REPLACE INTO cuts VALUES (?, ?, ?)", pool, teacher, json.dumps(cut))
