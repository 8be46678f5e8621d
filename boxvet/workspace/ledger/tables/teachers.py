"""The teachers: the detectors that the user trained, adopted or refitted. `proposers` has all other sources."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from boxvet.terms import ProposerKind
from boxvet.workspace.ledger.sql import Table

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
    settings: Mapping[str, Any] = {}


class Teachers(Table):
    def latest(self, refitted: bool = True) -> TeacherRecord | None:
        """Without `refitted`, the latest that has learnt from no review."""
        query = f"""SELECT max(id) FROM teachers
            WHERE kind = '{ProposerKind.TEACHER}' AND (? OR origin NOT LIKE '{REFITTED} %')"""
        (number,) = self._row(query, refitted)
        return self.get(number) if number else None

    def get(self, number: int) -> TeacherRecord:
        query = "SELECT weights, origin, imgsz, class_map, val_map, val_map50, settings FROM teachers WHERE id = ?"
        weights, origin, imgsz, class_map, val_map, val_map50, settings = self._row(query, number)
        class_map, settings = json.loads(class_map), json.loads(settings)
        return TeacherRecord(number, weights, origin, imgsz, class_map, val_map, val_map50, settings)

    def weights(self) -> list[str]:
        """Also works on a backup's ledger of an earlier format."""
        return self._column("SELECT DISTINCT weights FROM teachers WHERE weights != ''")


class TeachersWriter(Teachers):
    def add(self, teacher: TeacherRecord) -> int:
        """Returns the id that it gets. Its own is ignored."""
        statement = """INSERT INTO teachers (weights, origin, imgsz, class_map, val_map, val_map50, settings)
            VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id"""
        detector = (teacher.weights, teacher.origin, teacher.imgsz, json.dumps(teacher.class_map))
        scores = (teacher.val_map, teacher.val_map50)
        return int(self._column(statement, *detector, *scores, json.dumps(teacher.settings))[0])
