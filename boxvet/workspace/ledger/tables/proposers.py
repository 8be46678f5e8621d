"""Every source of boxes, its candidates for each image, and the thresholds that each pool cuts those with.

They share the table `teachers`, and its ids, with the teachers themselves.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from boxvet.boxes import Boxes
from boxvet.terms import CONFIRMED, ProposerKind
from boxvet.workspace.ledger.sql import Table, decode_candidates, sql_list


class ProposerRecord(NamedTuple):
    id: int
    kind: ProposerKind
    origin: str
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        """For people."""
        return f"teacher {self.id}" if self.kind is ProposerKind.TEACHER else self.origin


class JudgedCandidates(NamedTuple):
    """A proposer's candidates for an image whose true boxes are known."""

    candidates: Boxes
    labels: str
    size: tuple[int, int]
    disagreement: float


class FusedCandidates(NamedTuple):
    image: str
    candidates: Boxes
    origins: list[list[int]]
    """For each candidate, the proposers that had a box there."""
    disagreement: float


class Proposers(Table):
    def get(self, proposer: int) -> ProposerRecord:
        kind, origin, settings = self._row("SELECT kind, origin, settings FROM teachers WHERE id = ?", proposer)
        return ProposerRecord(proposer, ProposerKind(kind), origin, json.loads(settings))

    def of_pool(self, pool: str) -> list[ProposerRecord]:
        """Those whose boxes this pool's proposals show."""
        query = "SELECT DISTINCT teacher FROM members WHERE pool = ? AND teacher IS NOT NULL ORDER BY teacher"
        return [self.get(proposer) for proposer in self._column(query, pool)]

    def has_candidates(self, proposer: int) -> bool:
        return self._exists("SELECT 1 FROM candidates WHERE teacher = ?", proposer)

    def seen_among(self, proposer: int, images: Sequence[str]) -> set[str]:
        query = "SELECT image FROM candidates WHERE teacher = ? AND image IN (SELECT value FROM json_each(?))"
        return set(self._column(query, proposer, json.dumps(images)))

    def candidates(self, proposer: int, images: Sequence[str]) -> dict[str, Boxes]:
        """For those of the images that it has seen."""
        query = "SELECT image, boxes FROM candidates WHERE teacher = ? AND image IN (SELECT value FROM json_each(?))"
        return {image: decode_candidates(boxes) for image, boxes in self._rows(query, proposer, json.dumps(images))}

    def origins(self, proposer: int, image: str) -> list[list[int]] | None:
        """Those of `FusedCandidates`. None unless the proposer is a fusion."""
        row = self._row("SELECT origins FROM candidates WHERE teacher = ? AND image = ?", proposer, image)
        return json.loads(row[0]) if row and row[0] else None

    def on_validation(self, proposer: int, limit: int) -> list[JudgedCandidates]:
        """Images with a crowd region are left out, as what a detector finds there is neither right nor wrong."""
        query = """SELECT boxes, labels, width, height, disagreement
            FROM real_images JOIN candidates USING (image) JOIN images ON id = image
            WHERE split = 'val' AND teacher = ? AND crowds = '' ORDER BY image LIMIT ?"""
        return self._judged(query, proposer, limit)

    def on_reviewed(self, proposer: int, pool: str, limit: int, shown: bool = True) -> list[JudgedCandidates]:
        """The latest reviews first. Without `shown`, only images whose reviewers saw another proposer's boxes."""
        query = f"""SELECT boxes, labels, width, height, disagreement
            FROM members JOIN candidates USING (image) JOIN images ON id = image
            WHERE pool = ?1 AND candidates.teacher = ?2 AND state IN {sql_list(CONFIRMED)}
                AND (?3 OR members.teacher IS NOT ?2)
            ORDER BY answer DESC LIMIT ?4"""
        return self._judged(query, pool, proposer, shown, limit)

    def cut(self, pool: str, proposer: int) -> dict[str, Any] | None:
        """The fields of the `Cut` that boxvet chose."""
        row = self._row("SELECT cut FROM cuts WHERE pool = ? AND teacher = ?", pool, proposer)
        return json.loads(row[0]) if row else None

    def latest_with_cut(self, pool: str) -> int | None:
        """The latest proposer of which the pool has proposals whose thresholds boxvet chose."""
        query = """SELECT max(teacher) FROM cuts WHERE pool = ?
            AND EXISTS (SELECT 1 FROM members WHERE pool = cuts.pool AND teacher = cuts.teacher AND conf IS NULL)"""
        proposer: int | None = self._row(query, pool)[0]
        return proposer

    def _judged(self, query: str, *values: object) -> list[JudgedCandidates]:
        return [
            JudgedCandidates(decode_candidates(boxes), labels, (width, height), disagreement)
            for boxes, labels, width, height, disagreement in self._rows(query, *values)
        ]


class ProposersWriter(Proposers):
    def add(self, kind: ProposerKind, origin: str, settings: Mapping[str, Any]) -> int:
        statement = """INSERT INTO teachers (weights, imgsz, class_map, kind, origin, settings)
            VALUES ('', 0, '[]', ?, ?, ?) RETURNING id"""
        return int(self._column(statement, kind, origin, json.dumps(settings))[0])

    def find_or_add(self, kind: ProposerKind, origin: str, settings: Mapping[str, Any]) -> int:
        """Proposers of one kind and the same settings give the same boxes, so they are one."""
        row = self._row("SELECT id FROM teachers WHERE kind = ? AND settings = ?", kind, json.dumps(settings))
        return int(row[0]) if row else self.add(kind, origin, settings)

    def store_candidates(self, proposer: int, candidates: Iterable[tuple[str, Boxes]]) -> None:
        rows = [(proposer, image, json.dumps(boxes.to_rows())) for image, boxes in candidates]
        self._change_each("INSERT OR REPLACE INTO candidates (teacher, image, boxes) VALUES (?, ?, ?)", rows)

    def store_fused(self, proposer: int, fused: Iterable[FusedCandidates]) -> None:
        rows = [
            (proposer, image, json.dumps(candidates.to_rows()), json.dumps(origins), disagreement)
            for image, candidates, origins, disagreement in fused
        ]
        self._change_each("INSERT OR REPLACE INTO candidates VALUES (?, ?, ?, ?, ?)", rows)

    def forget_unused_candidates(self, proposer: int) -> None:
        """Those that no proposal is cut from any more."""
        statement = """DELETE FROM candidates
            WHERE teacher = ?1 AND image NOT IN (SELECT image FROM members WHERE teacher = ?1)"""
        self._change(statement, proposer)

    def store_cut(self, pool: str, proposer: int, cut: Mapping[str, Any]) -> None:
        self._change("INSERT OR REPLACE INTO cuts VALUES (?, ?, ?)", pool, proposer, json.dumps(cut))
