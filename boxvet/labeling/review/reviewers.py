"""How far the reviewers can be trusted: their pace, the planted faults that they catch, and their agreement."""

import itertools
import json
import sqlite3
import statistics
from collections import defaultdict
from typing import Any

from boxvet.labeling.maths.faults import Fault
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.proposals.proposals import stored_boxes
from boxvet.labeling.review.states import CHECK_ROUND, DECIDED, Answer, agree
from boxvet.workspace import Workspace

MOST_SECONDS = 300
"""Longer than this on one image is a tab left open."""
_LATEST = """
    FROM review_events WHERE pool = :pool AND id IN (
        SELECT max(id) FROM review_events WHERE pool = :pool AND verdict NOT IN ('withdrawn', 'restored')
        GROUP BY task, answer)
"""


def reviewing(workspace: Workspace, pool: str) -> dict[str, Any]:
    """Counts every answer that was ever given, as each took someone's time: skips, checks and deleted ones too."""
    names = {"pool": pool, "most": MOST_SECONDS}
    times = defaultdict(list)
    for annotator, seconds in workspace.db.execute(f"SELECT annotator, min(seconds, :most) {_LATEST}", names):
        times[annotator].append(seconds)
    catches = _catches(workspace, pool)
    annotators = {}
    for annotator, given in sorted(times.items()):
        timed, caught = [seconds for seconds in given if seconds is not None], catches.get(annotator, [])
        annotators[annotator] = {
            "answers": len(given),
            "seconds_per_image": statistics.fmean(timed) if timed else None,
            **_catch_rate(caught),
        }
    return {
        "annotators": annotators,
        "review_minutes": sum(seconds or 0 for given in times.values() for seconds in given) / 60,
        **_catch_rate([caught for own in catches.values() for caught in own]),
        **_agreement(workspace, pool),
    }


def catch_rate(workspace: Workspace, pool: str) -> float | None:
    caught = [caught for own in _catches(workspace, pool).values() for caught in own]
    return statistics.fmean(caught) if caught else None


def _catch_rate(caught: list[bool]) -> dict[str, Any]:
    return {"checks": len(caught), "catch_rate": statistics.fmean(caught) if caught else None}


def _catches(workspace: Workspace, pool: str) -> dict[str, list[bool]]:
    """By each answer as it was first pulled. A rejection or a skip says nothing about the fault."""
    rows = workspace.db.execute(
        f"""SELECT min(review_events.id), annotator, regions, fault, width, height
        FROM checks CROSS JOIN review_events USING (pool, image) JOIN images ON images.id = image
        WHERE pool = ? AND round = {CHECK_ROUND} AND verdict IN ('accepted', 'corrected', 'empty')
        GROUP BY task, answer""",
        [pool],
    )
    least_iou, catches = workspace.policy(pool).wrong_iou, defaultdict(list)
    for _, annotator, regions, fault, width, height in rows:
        tolerance = Tolerance(least_iou, (width, height))
        catches[annotator].append(Fault(*json.loads(fault)).is_caught(stored_boxes(regions), tolerance))
    return catches


def _agreement(workspace: Workspace, pool: str) -> dict[str, Any]:
    """Of the first two people who answered a proposal. Neither saw the other's answer."""
    answered = f"FROM review_events WHERE pool = :pool AND round = 0 AND verdict IN {DECIDED}"
    rows = workspace.db.execute(
        f"""SELECT image, min(id) AS id, verdict, regions {answered}
        AND image IN (SELECT image {answered} GROUP BY image HAVING count(DISTINCT task || answer) > 1)
        GROUP BY image, annotator ORDER BY image, id""",
        {"pool": pool},
    )

    def answer(row: sqlite3.Row) -> Answer:
        return Answer(0, row["id"], row["id"], row["verdict"], json.loads(row["regions"]))

    pairs = [list(map(answer, given))[:2] for _, given in itertools.groupby(rows, lambda row: row["image"])]
    agreed = [agree(pair[0], pair[1], workspace.config.review.agreement_iou) for pair in pairs if len(pair) == 2]
    return {"double_reviews": len(agreed), "agreement": statistics.fmean(agreed) if agreed else None}
