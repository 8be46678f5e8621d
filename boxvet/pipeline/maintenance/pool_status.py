"""How an audit is going: what annotators change, and how long the rest will take."""

import json
import statistics
from dataclasses import asdict
from typing import Any

from boxvet.labeling.policy.certificate import current_bound
from boxvet.labeling.pool.contents import state_counts, usable_states
from boxvet.labeling.proposals.proposals import stored_cut
from boxvet.labeling.review.edits import ACTIONS
from boxvet.labeling.review.reviewers import MOST_SECONDS, reviewing
from boxvet.labeling.review.states import DECIDED, OPEN, STATES
from boxvet.labeling.studio.projects import last_project
from boxvet.workspace import Workspace
from boxvet.workspace.findings import count_findings


def pool_status(workspace: Workspace, pool: str) -> dict[str, Any]:
    counts = state_counts(workspace, pool)
    left = sum(counts[state] for state in OPEN)
    generator, ranking = workspace.db.execute("SELECT generator, ranking FROM pools WHERE name = ?", [pool]).fetchone()
    project = last_project(workspace, pool)
    answers = workspace.db.execute(
        """SELECT min(seconds, ?), state = 'rejected' OR EXISTS (
            SELECT 1 FROM json_each(edits) WHERE json_extract(value, '$[0]') != 'kept')
        FROM members JOIN review_events ON review_events.id = members.answer WHERE members.pool = ?""",
        [MOST_SECONDS, pool],
    ).fetchall()
    times = [seconds for seconds, _ in answers if seconds is not None]
    pace = statistics.fmean(times) if times else None
    query = f"SELECT avg(min(seconds, ?)) FROM review_events WHERE verdict IN {DECIDED}"
    # A pool that nobody has begun will go about as fast as the others.
    outlook = workspace.db.execute(query, [MOST_SECONDS]).fetchone()[0] if left and pace is None else pace
    reviewed = sum(counts[state] for state in DECIDED)
    usable, edited = sum(counts[state] for state in usable_states(workspace)), counts["corrected"]
    bound, people = current_bound(workspace, pool), reviewing(workspace, pool)
    to_review = bound.reviews_left if bound else left
    return {
        "images": counts.total(),
        "states": {state: counts[state] for state in STATES},
        "open": left,
        "usable": usable,
        "finished": not left,
        "project_id": project[1] if project else None,
        "server": project[0] if project else None,
        "correction_rate": sum(changed for *_, changed in answers) / reviewed if reviewed else None,
        "seconds_per_image": pace,
        "seconds_left": None if left and outlook is None else to_review * (outlook or 0.0),
        **people,
        "minutes_per_usable_image": people["review_minutes"] / usable if usable else None,
        **{
            f"{name}_share": count / reviewed if reviewed else None
            for name, count in {"edited": edited, "empty": counts["empty"], "rejected": counts["rejected"]}.items()
        },
        "bound": asdict(bound) if bound else None,
        "ranking": ranking,
        "thresholds": _thresholds(workspace, pool),
        "boxes": _edits_by_class(workspace, pool),
        "generator": json.loads(generator or "null"),
        "findings": dict(count_findings(workspace, pool)),
    }


def _thresholds(workspace: Workspace, pool: str) -> dict[str, dict[str, float]] | None:
    """Those that boxvet chose for the pool's latest teacher."""
    query = """SELECT max(teacher) FROM cuts WHERE pool = ?
        AND EXISTS (SELECT 1 FROM members WHERE pool = cuts.pool AND teacher = cuts.teacher AND conf IS NULL)"""
    cut = stored_cut(workspace, pool, workspace.db.execute(query, [pool]).fetchone()[0])
    if cut is None:
        return None
    columns = zip(workspace.classes, cut.first_thresholds, cut.thresholds, strict=True)
    return {name: {"first": first, "others": others} for name, first, others in columns}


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
