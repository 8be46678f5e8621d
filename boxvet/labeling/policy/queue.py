"""Ranks a pool's untouched images by risk. Call inside a transaction."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats
from boxvet.console import tracked
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths import risk
from boxvet.labeling.maths.edits import CHECK, LOOK, is_wrong
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.proposals.proposals import (
    PROPOSED,
    UNTOUCHED,
    WITH_CANDIDATES,
    WITH_SIZE,
    stored_boxes,
    stored_cut,
)
from boxvet.labeling.proposals.thresholds import MOST_EXAMPLES, validation_examples
from boxvet.labeling.review.states import DECIDED
from boxvet.workspace import Workspace

LEARNED, MEAN_CONFIDENCE = "learned risk", "mean confidence"
# More would drown what the pool's own reviews say.
_MOST_VALIDATION_IMAGES = 100
_WAITING = f"members.pool = :pool AND state != 'spare' AND {UNTOUCHED}"

type Known = tuple[list[float], bool]
"""A proposal as the risk models see it, and whether it was wrong."""


class Ranked(NamedTuple):
    image: str
    chance: float
    """That it is wrong."""
    seconds: float
    """To check it if it is right."""


def rank(workspace: Workspace, pool: str) -> list[Ranked]:
    """Riskiest first."""
    reviews = _reviews(workspace, pool)
    return _ranked(workspace, pool, reviews, _choose_model(workspace, pool, reviews))


def order_by_risk(workspace: Workspace, pool: str) -> None:
    """The queue of an audit in which people see every image."""
    reviews = _reviews(workspace, pool)
    if _choose_model(workspace, pool, reviews):
        set_queue(workspace, pool, [ranked.image for ranked in _ranked(workspace, pool, reviews, learned=True)])
        return
    # The places that proposals start with, so that the server has nothing to learn.
    confidence = "coalesce((SELECT avg(json_extract(value, '$[5]')) FROM json_each(regions)), 0)"
    workspace.db.execute(
        f"UPDATE requests SET place = {confidence} WHERE pool = ? AND round = 0 AND abs(place - {confidence}) > 1e-9",
        [pool],
    )


def set_queue(workspace: Workspace, pool: str, images: Sequence[str]) -> None:
    (size,) = workspace.db.execute("SELECT count(*) FROM members WHERE pool = ?", [pool]).fetchone()
    workspace.db.executemany(
        "UPDATE requests SET place = ? WHERE pool = ? AND image = ? AND round = 0",
        [(position / size, pool, image) for position, image in enumerate(images, start=1)],
    )


def _choose_model(workspace: Workspace, pool: str, reviews: list[Known]) -> bool:
    learned = risk.learning_wins(*_table(reviews))
    workspace.db.execute("UPDATE pools SET ranking = ? WHERE name = ?", [LEARNED if learned else MEAN_CONFIDENCE, pool])
    return learned


def _ranked(workspace: Workspace, pool: str, reviews: list[Known], learned: bool) -> list[Ranked]:
    query = f"SELECT members.image, regions, boxes FROM {PROPOSED} {WITH_CANDIDATES} WHERE {_WAITING}"
    images, rows, seconds = [], [], []
    for member in tracked(f"Ranking {pool}", workspace.db.execute(query, {"pool": pool}).fetchall()):
        proposal = stored_boxes(member["regions"])
        images.append(member["image"])
        rows.append(risk.describe(proposal, stored_boxes(member["boxes"] or "[]")))
        seconds.append(LOOK + CHECK * len(proposal))
    if not images:
        return []
    risks = risk.assess(np.array(rows), *_table([*reviews, *_validation(workspace, pool)]), learned)
    return [Ranked(images[index], risks.chances[index], seconds[index]) for index in risks.order]


def _teachers(workspace: Workspace, pool: str) -> list[int]:
    """Those whose proposals are waiting; 0 stands for labels that came with the images."""
    query = f"SELECT DISTINCT coalesce(teacher, 0) FROM members WHERE {_WAITING}"
    return [teacher for (teacher,) in workspace.db.execute(query, {"pool": pool})]


def _reviews(workspace: Workspace, pool: str) -> list[Known]:
    least_iou = workspace.policy(pool).wrong_iou

    def known(member: sqlite3.Row) -> Known:
        proposal = stored_boxes(member["regions"])
        truth = None if member["state"] == "rejected" else boxes_of(member["labels"])
        tolerance = Tolerance(least_iou, (member["width"], member["height"]))
        return risk.describe(proposal, stored_boxes(member["boxes"] or "[]")), is_wrong(proposal, truth, tolerance)

    query = f"""SELECT regions, boxes, state, labels, width, height FROM {PROPOSED} {WITH_CANDIDATES} {WITH_SIZE}
        WHERE members.pool = ? AND state IN {DECIDED}
            AND coalesce(members.teacher, 0) IN (SELECT value FROM json_each(?))
        ORDER BY answer DESC LIMIT {MOST_EXAMPLES}"""
    return [known(member) for member in workspace.db.execute(query, [pool, str(_teachers(workspace, pool))])]


def _validation(workspace: Workspace, pool: str) -> Iterable[Known]:
    least_iou = workspace.policy(pool).wrong_iou
    for teacher in _teachers(workspace, pool):
        if cut := stored_cut(workspace, pool, teacher):
            for candidates, truth, size, _ in validation_examples(workspace, teacher)[:_MOST_VALIDATION_IMAGES]:
                proposal = cut.apply(candidates)
                yield risk.describe(proposal, candidates), is_wrong(proposal, truth, Tolerance(least_iou, size))


def _table(known: Sequence[Known]) -> tuple[Floats, NDArray[np.bool_]]:
    rows = np.array([row for row, _ in known], dtype=np.float64).reshape(-1, risk.COLUMNS)
    return rows, np.array([wrong for _, wrong in known], dtype=bool)
