"""What was repaired or left out on the way in: counted, summed up in a line, and listed in a file."""

from collections import Counter
from collections.abc import Iterable

from boxvet.files import write_csv
from boxvet.workspace.folder import Workspace

FINDINGS_FILE = "findings.csv"


def record_findings(workspace: Workspace, scope: str, findings: Iterable[tuple[str, str, str]]) -> None:
    """Store (what, source, detail) rows. Call inside a transaction."""
    workspace.db.executemany(
        "INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?)", [(scope, *finding) for finding in findings]
    )


def write_findings(workspace: Workspace) -> None:
    rows = workspace.db.execute("SELECT scope, what, source, detail FROM findings ORDER BY scope, what, source")
    write_csv(workspace.root / FINDINGS_FILE, ["set", "what", "source", "detail"], rows)


def count_findings(workspace: Workspace, scope: str) -> Counter[str]:
    """How many files each kind of finding concerns."""
    query = "SELECT what, count(*) FROM findings WHERE scope = ? GROUP BY what"
    return Counter(dict(workspace.db.execute(query, [scope]).fetchall()))
