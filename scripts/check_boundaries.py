"""Fails if SQL stands outside the ledger, or Label Studio's paths and JSON outside the code that talks to it."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Boundary:
    subject: str
    texts: re.Pattern[str]
    """Matches the string literals that give the subject away."""
    names: frozenset[str]
    """Likewise for attributes and imported names."""
    homes: tuple[str, ...]
    """The files and folders in which it may stand."""


BOUNDARIES = (
    Boundary(
        "SQL",
        re.compile(r"\b(SELECT .*\bFROM|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA|WHERE)\b", re.DOTALL),
        frozenset({"connection", "execute", "executemany", "executescript"}),
        (
            "boxvet/workspace/ledger",
            # These two have databases of their own: a cache that can be deleted, and the server's.
            "boxvet/models/encoders/cache.py",
            "boxvet/labeling/studio/embedded/launcher.py",
        ),
    ),
    Boundary(
        "Label Studio's paths or JSON",
        re.compile(
            r"/(api|data|user)/\w|^(rectanglelabels|from_name|to_name|lead_time|was_cancelled|completed_by"
            r"|parent_prediction|total_annotations|last_action|label_config|model_version)$"
        ),
        frozenset({"Json", "call", "list_tasks", "fetch_tasks", "send_import"}),
        (
            "boxvet/labeling/studio",
            # An export is also a format of datasets.
            "boxvet/formats/label_studio.py",
            "boxvet/formats/readers/label_studio.py",
        ),
    ),
)


def breaches(path: str, source: str) -> Iterator[str]:
    """`path` is relative to the repository."""
    boundaries = [boundary for boundary in BOUNDARIES if not path.startswith(boundary.homes)]
    for node in ast.walk(ast.parse(source)):
        for boundary in boundaries:
            if _gives_away(node, boundary):
                yield f"{path}:{node.lineno}: {boundary.subject} must stay in {boundary.homes[0]}"


def _gives_away(node: ast.AST, boundary: Boundary) -> bool:
    match node:
        case ast.Constant(value=str(text)):
            return bool(boundary.texts.search(text))
        case ast.Attribute(attr=name) | ast.alias(name=name):
            return name in boundary.names
    return False


def main() -> int:
    found = []
    for file in sorted((ROOT / "boxvet").rglob("*.py")):
        found += breaches(file.relative_to(ROOT).as_posix(), file.read_text(encoding="utf-8"))
    print("\n".join(found) or "SQL and Label Studio's JSON are where they belong.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
