"""The sample behind each pool's error bound: a list of its unseen images, some chosen and some drawn at random."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from boxvet.boxes import Regions
from boxvet.terms import FIRST_ROUND, State
from boxvet.workspace.ledger.sql import Table, decode_regions


class SampleRecord(NamedTuple):
    number: int
    """From 1. Each new sample gets a smaller share of the chance to err."""
    stake: float
    """About how many wrong images the bound allowed when the sample began. The test is tuned to that."""
    plans: int
    """How often the list was ordered. It seeds the draws, so that none is used twice."""
    settled: int
    """This many entries are final."""
    is_used: bool
    """An answer to one of its draws has been seen."""
    risky_until: int
    """Where the list turns from mostly risky images to mostly draws."""
    expected_unseen: int
    """How many images are forecast to need no review."""
    certified_at: int | None
    """How many entries were final when it first gave a certificate."""
    standing: dict[str, Any] | None
    """The fields of the `Bound` as of the last pull. None while the pool asks for none."""


class SampleEntry(NamedTuple):
    image: str
    is_drawn: bool
    stored_regions: str
    state: State | None
    """None if the image has left the pool."""
    labels: str | None
    has_same_proposal: bool
    """The image's proposal is still the one that the sample is about."""
    was_asked_again: bool

    @property
    def regions(self) -> Regions:
        """The proposal that the sample is about."""
        return decode_regions(self.stored_regions)

    @property
    def proposed_classes(self) -> frozenset[int]:
        return frozenset(int(class_id) for class_id, *_ in json.loads(self.stored_regions).values())


class Samples(Table):
    def find(self, pool: str) -> SampleRecord | None:
        query = """SELECT number, stake, plans, settled, used, risky_until, expected_unseen, certified_at, standing
            FROM samples WHERE pool = ?"""
        row = self._row(query, pool)
        if row is None:
            return None
        record = SampleRecord(*row)
        return record._replace(is_used=bool(record.is_used), standing=json.loads(row[-1] or "null"))

    def has_draws(self, pool: str) -> bool:
        return self._exists("SELECT 1 FROM sample_entries WHERE pool = ? AND drawn", pool)

    def entries(self, pool: str) -> list[SampleEntry]:
        """In the list's order."""
        rows = self._rows(
            f"""SELECT entries.image, drawn, entries.regions, state, labels, requests.regions IS entries.regions,
                EXISTS (SELECT 1 FROM requests WHERE pool = ?1 AND image = entries.image AND round > {FIRST_ROUND})
            FROM sample_entries AS entries
            LEFT JOIN members ON members.pool = ?1 AND members.image = entries.image
            LEFT JOIN requests ON requests.pool = ?1 AND requests.image = entries.image AND round = {FIRST_ROUND}
            WHERE entries.pool = ?1 ORDER BY position""",
            pool,
        )
        return [
            SampleEntry(image, is_drawn, regions, State(state) if state else None, labels, is_same, was_asked_again)
            for image, is_drawn, regions, state, labels, is_same, was_asked_again in rows
        ]


class SamplesWriter(Samples):
    def start(self, pool: str, number: int, stake: float, plans: int, images: Sequence[str]) -> None:
        """Replace the pool's sample with a list of these images and their present proposals. None is a draw yet."""
        self._change("DELETE FROM samples WHERE pool = ?", pool)
        self._change("INSERT INTO samples (pool, number, stake, plans) VALUES (?, ?, ?, ?)", pool, number, stake, plans)
        self._change_each(
            f"""INSERT INTO sample_entries SELECT pool, ?, image, FALSE, regions FROM requests
            WHERE pool = ? AND image = ? AND round = {FIRST_ROUND}""",
            [(position, pool, image) for position, image in enumerate(images)],
        )

    def reorder(self, pool: str, settled: int, tail: Sequence[tuple[str, bool]], risky_until: int) -> None:
        """Give the entries after the first `settled` a new order. `tail` has each image, and whether it was drawn."""
        taking_out = "DELETE FROM sample_entries WHERE pool = ? AND position >= ? RETURNING image, regions"
        regions = dict(self._rows(taking_out, pool, settled))
        rows = [
            (pool, position, image, is_drawn, regions[image])
            for position, (image, is_drawn) in enumerate(tail, start=settled)
        ]
        self._change_each("INSERT INTO sample_entries VALUES (?, ?, ?, ?, ?)", rows)
        statement = "UPDATE samples SET plans = plans + 1, settled = ?, risky_until = ? WHERE pool = ?"
        self._change(statement, settled, risky_until, pool)

    def set_progress(self, pool: str, settled: int, is_used: bool) -> None:
        self._change("UPDATE samples SET settled = ?, used = ? WHERE pool = ?", settled, is_used, pool)

    def set_expected_unseen(self, pool: str, count: int) -> None:
        self._change("UPDATE samples SET expected_unseen = ? WHERE pool = ?", count, pool)

    def set_standing(self, pool: str, standing: Mapping[str, Any] | None) -> None:
        self._change("UPDATE samples SET standing = ? WHERE pool = ?", json.dumps(standing) if standing else None, pool)

    def note_certificate(self, pool: str) -> None:
        """Only the first one counts."""
        self._change("UPDATE samples SET certified_at = coalesce(certified_at, settled) WHERE pool = ?", pool)
