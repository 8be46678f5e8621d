"""How an audit is going: what annotators change, and how long the rest will take."""

import json
import statistics
from collections import Counter
from typing import Any

from boxvet.labeling.pools import state_counts, usable_states
from boxvet.labeling.regions import ACTIONS
from boxvet.labeling.states import DECIDED, OPEN, STATES
from boxvet.labeling.studio.projects import last_project
from boxvet.workspace import Workspace
from boxvet.workspace.findings import count_findings

# Longer than this on one image is a tab left open.
_MOST_SECONDS = 300


def pool_status(workspace: Workspace, pool: str) -> dict[str, Any]:
    counts = state_counts(workspace, pool)
    left = sum(counts[state] for state in OPEN)
    (generator,) = workspace.db.execute("SELECT generator FROM pools WHERE name = ?", [pool]).fetchone()
    project = last_project(workspace, pool)
    answers = workspace.db.execute(
        """SELECT annotator, min(seconds, ?), state = 'rejected' OR EXISTS (
            SELECT 1 FROM json_each(edits) WHERE json_extract(value, '$[0]') != 'kept')
        FROM members JOIN review_events ON review_events.id = members.answer WHERE members.pool = ?""",
        [_MOST_SECONDS, pool],
    ).fetchall()
    times = [seconds for _, seconds, _ in answers if seconds is not None]
    pace = statistics.fmean(times) if times else None
    query = f"SELECT avg(min(seconds, ?)) FROM review_events WHERE verdict IN {DECIDED}"
    # A pool that nobody has begun will go about as fast as the others.
    outlook = workspace.db.execute(query, [_MOST_SECONDS]).fetchone()[0] if left and pace is None else pace
    reviewed = sum(counts[state] for state in DECIDED)
    return {
        "images": counts.total(),
        "states": {state: counts[state] for state in STATES},
        "open": left,
        "usable": sum(counts[state] for state in usable_states(workspace)),
        "finished": not left,
        "project_id": project[1] if project else None,
        "server": project[0] if project else None,
        "correction_rate": sum(changed for *_, changed in answers) / reviewed if reviewed else None,
        "seconds_per_image": pace,
        "seconds_left": None if left and outlook is None else left * (outlook or 0.0),
        "annotators": dict(Counter(annotator for annotator, *_ in answers)),
        "boxes": _edits_by_class(workspace, pool),
        "generator": json.loads(generator or "null"),
        "findings": dict(count_findings(workspace, pool)),
    }


def _edits_by_class(workspace: Workspace, pool: str) -> dict[str, dict[str, Any]]:
    """For each class: the count of each action, and the share of its boxes that needed one."""
    edits = """FROM members JOIN review_events ON review_events.id = members.answer, json_each(edits)
        WHERE members.pool = ?"""
    tallies = ", ".join(f"sum(json_extract(value, '$[0]') = '{action}') AS {action}" for action in ACTIONS)
    rows = workspace.db.execute(
        f"""SELECT json_extract(value, '$[2]') AS class, {tallies},
            count(DISTINCT members.image || json_extract(value, '$[1]')) AS boxes
        {edits} GROUP BY class ORDER BY class""",
        [pool],
    )
    return {
        workspace.classes[row["class"]]: {action: row[action] for action in ACTIONS}
        | {"correction_rate": 1 - row["kept"] / row["boxes"]}
        for row in rows
    }
