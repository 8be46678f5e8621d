"""Lists what was repaired or left out on the way in, in a file."""

from boxvet.files import write_csv
from boxvet.workspace import Workspace

FINDINGS_FILE = "findings.csv"


def write_findings(workspace: Workspace) -> None:
    rows = [(scope, *finding) for scope, finding in workspace.ledger.findings.all()]
    write_csv(workspace.root / FINDINGS_FILE, ["set", "what", "source", "detail"], rows)
