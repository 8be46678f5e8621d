"""The pools themselves. Their images are in `members`."""

import json
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from boxvet.errors import BoxvetError
from boxvet.workspace.ledger.sql import Table


class Ranking(StrEnum):
    """What a pool's queue is ordered by."""

    MEAN_CONFIDENCE = "mean confidence"
    LEARNED = "learned risk"


class PoolRecord(NamedTuple):
    generate_settings: dict[str, Any] | None
    """Set if the command `generate` made its images."""
    policy_options: dict[str, Any]
    """Those that override [policy] in the settings."""
    learned_from: int
    """How many reviews it had when its queue was last ranked."""
    ranking: Ranking
    lineup: dict[str, Any]
    """What its boxes are made from, as `proposals/lineup.py` stores it."""
    needs_plan: bool
    """Its proposals have changed since its queue was last planned."""


class Pools(Table):
    def names(self) -> list[str]:
        return self._column("SELECT name FROM pools ORDER BY name")

    def find(self, pool: str) -> PoolRecord | None:
        query = "SELECT generator, policy, learned_from, ranking, lineup, needs_plan FROM pools WHERE name = ?"
        row = self._row(query, pool)
        if row is None:
            return None
        settings, options, learned_from, ranking, lineup, needs_plan = row
        settings, options, lineup = json.loads(settings or "null"), json.loads(options), json.loads(lineup)
        return PoolRecord(settings, options, learned_from, Ranking(ranking), lineup, bool(needs_plan))

    def get(self, pool: str) -> PoolRecord:
        if record := self.find(pool):
            return record
        raise BoxvetError(f"The pool {pool} has been removed.")


class PoolsWriter(Pools):
    def add(self, pool: str, generate_settings: Mapping[str, Any] | None) -> None:
        """Unless it exists."""
        settings = json.dumps(generate_settings) if generate_settings else None
        self._change("INSERT OR IGNORE INTO pools (name, generator) VALUES (?, ?)", pool, settings)

    def update_policy_options(self, pool: str, options: Mapping[str, Any]) -> None:
        merged = {**self.get(pool).policy_options, **options}
        self._change("UPDATE pools SET policy = ? WHERE name = ?", json.dumps(merged), pool)

    def set_learned_from(self, pool: str, reviews: int) -> None:
        self._change("UPDATE pools SET learned_from = ? WHERE name = ?", reviews, pool)

    def set_ranking(self, pool: str, ranking: Ranking) -> None:
        self._change("UPDATE pools SET ranking = ? WHERE name = ?", ranking, pool)

    def update_lineup(self, pool: str, fields: Mapping[str, Any]) -> None:
        merged = {**self.get(pool).lineup, **fields}
        self._change("UPDATE pools SET lineup = ? WHERE name = ?", json.dumps(merged), pool)

    def set_needs_plan(self, pool: str, needs_plan: bool) -> None:
        self._change("UPDATE pools SET needs_plan = ?1 WHERE name = ?2 AND needs_plan != ?1", needs_plan, pool)

    def delete(self, pool: str) -> None:
        """It must have no members."""
        self._change("DELETE FROM projects WHERE pool = ?", pool)
        self._change("DELETE FROM findings WHERE scope = ?", pool)
        self._change("DELETE FROM pools WHERE name = ?", pool)
