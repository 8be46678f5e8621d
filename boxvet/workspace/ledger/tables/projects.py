"""What we last knew of each pool's project in Label Studio. Losing this and `tasks` loses no answer."""

import time
from datetime import datetime
from typing import NamedTuple

from boxvet.workspace.ledger.sql import Table

_COLUMNS = "id, server, project_id, created_at, listed_at, imported_at, import_sent_at, import_id"


class ProjectRecord(NamedTuple):
    row: int
    """The ledger's own id for it."""
    server: str
    """A URL, or "embedded"."""
    project_id: int
    """Label Studio's."""
    created_at: str
    listed_at: str | None
    """The server's time when the last complete pull began."""
    imported_at: str | None
    """The server's time when it confirmed the last import."""
    import_sent_at: float | None
    """Set while an import is unconfirmed."""
    import_id: int | None
    """Set while the server works on an import in the background."""


class Projects(Table):
    def get(self, row: int) -> ProjectRecord:
        return ProjectRecord(*self._row(f"SELECT {_COLUMNS} FROM projects WHERE id = ?", row))

    def of_pool(self, pool: str) -> list[ProjectRecord]:
        """The one that was used last comes first."""
        query = f"SELECT {_COLUMNS} FROM projects WHERE pool = ? ORDER BY used_at DESC"
        return [ProjectRecord(*row) for row in self._rows(query, pool)]

    def last(self, pool: str) -> ProjectRecord | None:
        """Where the pool was last seen. None if it was never pushed."""
        return next(iter(self.of_pool(pool)), None)


class ProjectsWriter(Projects):
    def add(self, pool: str, server: str, project_id: int, created_at: str) -> int:
        """Returns its row."""
        statement = """INSERT INTO projects (pool, server, project_id, created_at, used_at)
            VALUES (?, ?, ?, ?, ?) RETURNING id"""
        return int(self._column(statement, pool, server, project_id, created_at, time.time())[0])

    def note_used(self, row: int, server: str) -> None:
        self._change("UPDATE projects SET server = ?, used_at = ? WHERE id = ?", server, time.time(), row)

    def forget(self, pool: str, server: str) -> None:
        self._change("DELETE FROM projects WHERE pool = ? AND server = ?", pool, server)

    def note_listed(self, row: int, began: datetime) -> None:
        self._change("UPDATE projects SET listed_at = ? WHERE id = ?", began.isoformat(), row)

    def note_import_sent(self, row: int) -> None:
        self._change("UPDATE projects SET import_sent_at = ? WHERE id = ?", time.time(), row)

    def note_import_queued(self, row: int, import_id: int) -> None:
        self._change("UPDATE projects SET import_id = ? WHERE id = ?", import_id, row)

    def note_import_confirmed(self, row: int, server_time: datetime) -> None:
        self._change("UPDATE projects SET imported_at = ? WHERE id = ?", server_time.isoformat(), row)
        self.forget_import(row)

    def forget_import(self, row: int) -> None:
        self._change("UPDATE projects SET import_sent_at = NULL, import_id = NULL WHERE id = ?", row)
