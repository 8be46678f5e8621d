"""How each improvement to a pool's boxes did on held-out images."""

from typing import NamedTuple

from boxvet.workspace.ledger.sql import Table


class TrialRecord(NamedTuple):
    improvement: str
    teacher: int | None
    """The current one at that time."""
    reviews: int
    """How many the pool had when the trial began."""
    judged: int = 0
    """How many held-out images decided."""
    gain: float = 0.0
    """The share of their correcting seconds that it saved, against the boxes in use until then."""
    adopted: bool = False
    machine_seconds: float = 0.0
    """For the trial and, if it was adopted, for the rest of the pool."""
    failure: str = ""
    """Why it could not be tried."""


class Trials(Table):
    def of_pool(self, pool: str) -> list[TrialRecord]:
        """The earliest first."""
        query = f"SELECT {', '.join(TrialRecord._fields)} FROM trials WHERE pool = ? ORDER BY id"
        records = map(TrialRecord._make, self._rows(query, pool))
        return [record._replace(adopted=bool(record.adopted)) for record in records]


class TrialsWriter(Trials):
    def add(self, pool: str, trial: TrialRecord) -> None:
        self._change("INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", pool, *trial)
