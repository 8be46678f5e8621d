"""The teacher's candidates in the ledger, and the proposals that are cut from them. Call inside a transaction."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from boxvet.boxes import Boxes
from boxvet.labeling.maths.reasons import why
from boxvet.labeling.maths.risk import mean_confidence
from boxvet.labeling.maths.thresholds import Cut
from boxvet.labeling.review.edits import as_regions
from boxvet.workspace import Workspace

UNTOUCHED = """
    members.state IN ('pending', 'spare', 'certified')
    AND NOT EXISTS (SELECT 1 FROM review_events WHERE pool = members.pool AND image = members.image AND round >= 0)
    AND NOT EXISTS (SELECT 1 FROM requests WHERE pool = members.pool AND image = members.image AND round > 0)
"""
"""SQL: nobody has answered or skipped this member, as of the last pull."""
PROPOSED = """
    members JOIN requests ON requests.pool = members.pool AND requests.image = members.image AND requests.round = 0
"""
WITH_CANDIDATES = "LEFT JOIN candidates ON candidates.teacher = members.teacher AND candidates.image = members.image"
WITH_SIZE = "JOIN images ON images.id = members.image"


def store_candidates(workspace: Workspace, teacher: int, candidates: Iterable[tuple[str, Boxes]]) -> None:
    workspace.db.executemany(
        "INSERT OR REPLACE INTO candidates VALUES (?, ?, ?)",
        [(teacher, image, json.dumps(boxes.to_rows())) for image, boxes in candidates],
    )


def stored_boxes(text: str) -> Boxes:
    """Candidates or regions, as the ledger holds them."""
    rows = json.loads(text)
    return Boxes.from_rows(rows.values() if isinstance(rows, dict) else rows)


def stored_cut(workspace: Workspace, pool: str, teacher: int) -> Cut | None:
    row = workspace.db.execute("SELECT cut FROM cuts WHERE pool = ? AND teacher = ?", [pool, teacher]).fetchone()
    return Cut(**json.loads(row["cut"])) if row else None


def store_cut(workspace: Workspace, pool: str, teacher: int, cut: Cut) -> None:
    workspace.db.execute("INSERT OR REPLACE INTO cuts VALUES (?, ?, ?)", [pool, teacher, json.dumps(asdict(cut))])


def set_proposal(workspace: Workspace, pool: str, image: str, teacher: int, candidates: Boxes, cut: Cut) -> bool:
    """Give an untouched image its first proposal or a new one. Returns whether that changed anything."""
    db, key, proposal = workspace.db, [pool, image], cut.apply(candidates)
    query = f"SELECT version, teacher, why, regions FROM {PROPOSED} WHERE members.pool = ? AND members.image = ?"
    old = db.execute(query, key).fetchone()
    if old:
        if old["teacher"] == teacher and list(json.loads(old["regions"]).values()) == proposal.to_rows():
            return False
        db.execute("INSERT INTO earlier_proposals VALUES (?, ?, ?, ?, ?, ?)", [*key, *old])
    version = old["version"] + 1 if old else 0
    shown = [why(proposal, candidates, workspace.classes), json.dumps(as_regions(proposal, version))]
    db.execute(
        """INSERT INTO requests VALUES (?, ?, 0, 'proposal', ?, ?, 0, ?, ?)
        ON CONFLICT DO UPDATE SET why = excluded.why, regions = excluded.regions, version = excluded.version""",
        [*key, *shown, version, mean_confidence(proposal)],
    )
    db.execute("UPDATE members SET teacher = ? WHERE pool = ? AND image = ?", [teacher, *key])
    return True


def go_back_to_shown(workspace: Workspace, pool: str, image: str, task: dict[str, Any], answer: dict[str, Any]) -> None:
    """Make the proposal that an image's first answer started from its proposal again, if it was renewed meanwhile."""
    items = answer.get("result") if isinstance(answer.get("result"), list) else []
    ids = (re.fullmatch(r"(?:v(\d{1,9}))?p\d+", str(item.get("id"))) for item in items or () if isinstance(item, dict))
    # An editor that was open during the renewal shows only in the ids of the boxes.
    version = next((int(match[1] or 0) for match in ids if match), task["data"].get("version", 0))
    query = "SELECT * FROM earlier_proposals WHERE pool = ? AND image = ? AND version = ?"
    if shown := workspace.db.execute(query, [pool, image, str(version)]).fetchone():
        for change in (
            "UPDATE requests SET version = :version, why = :why, regions = :regions WHERE round = 0 AND",
            "UPDATE members SET teacher = :teacher WHERE",
        ):
            workspace.db.execute(f"{change} pool = :pool AND image = :image", dict(shown))
