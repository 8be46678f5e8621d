"""What was repaired or left out on the way in. A scope is "real" or a pool's name."""

from collections import Counter
from collections.abc import Iterable

from boxvet.formats.dataset import Finding
from boxvet.workspace.ledger.sql import Table


class Findings(Table):
    def all(self) -> list[tuple[str, Finding]]:
        """With their scopes."""
        rows = self._rows("SELECT scope, what, source, detail FROM findings ORDER BY scope, what, source")
        return [(scope, Finding(*finding)) for scope, *finding in rows]

    def of_kind(self, scope: str, what: str) -> list[Finding]:
        query = "SELECT what, source, detail FROM findings WHERE scope = ? AND what = ?"
        return [Finding(*row) for row in self._rows(query, scope, what)]

    def counts(self, scope: str) -> Counter[str]:
        """How many files each kind of finding concerns."""
        return Counter(dict(self._rows("SELECT what, count(*) FROM findings WHERE scope = ? GROUP BY what", scope)))

    def sources(self, scope: str) -> set[str]:
        return set(self._column("SELECT source FROM findings WHERE scope = ?", scope))

    def is_unchecked(self, scope: str) -> bool:
        """Whether its pictures came in under a looser leak check than today's."""
        return self._exists("SELECT 1 FROM unchecked_sets WHERE name = ?", scope)


class FindingsWriter(Findings):
    def record(self, scope: str, findings: Iterable[Finding]) -> None:
        rows = [(scope, *finding) for finding in findings]
        self._change_each("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?)", rows)

    def forget_sources(self, scope: str, sources: Iterable[str]) -> None:
        rows = [(scope, source) for source in sources]
        self._change_each("DELETE FROM findings WHERE scope = ? AND source = ?", rows)

    def forget_detail(self, scope: str, detail: str) -> None:
        self._change("DELETE FROM findings WHERE scope = ? AND detail = ?", scope, detail)

    def mark_checked(self, scope: str) -> None:
        self._change("DELETE FROM unchecked_sets WHERE name = ?", scope)
