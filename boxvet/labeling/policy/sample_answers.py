"""Reads what reviewers have answered about the list of images behind a pool's error bound.

Call inside a transaction.
"""

import json
import sqlite3
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.bound import Sample, allowed_wrong, settled_length
from boxvet.labeling.maths.classes import ImageClasses, overlooked_classes, reviewed_classes
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.proposals.proposals import UNTOUCHED, stored_boxes
from boxvet.labeling.review.edits import as_boxes
from boxvet.labeling.review.rounds import before_second_review
from boxvet.labeling.review.states import DECIDED, LABELLED
from boxvet.workspace import Workspace

# An image with no box is always put to a person, so that no unseen image becomes background.
# Nor is one certified that someone rejected when it came as a check.
COVERABLE = f"""
    state != 'spare' AND requests.regions != '{{}}' AND {UNTOUCHED} AND NOT EXISTS (
        SELECT 1 FROM review_events WHERE pool = members.pool AND image = members.image AND verdict = 'rejected')
"""
_TASKS_IN_HAND, _PER_ANNOTATOR = 10, 3


@dataclass(frozen=True)
class Listed:
    """A pool's sample as it stands."""

    number: int
    images: list[str]
    classes: list[ImageClasses]
    sample: Sample
    usable: int
    """How many images the pool would have if the unseen ones were certified."""

    @property
    def unseen(self) -> list[str]:
        return [self.images[index] for index in np.flatnonzero(self.sample.unseen)]

    @cached_property
    def overlooked(self) -> dict[int, int]:
        return overlooked_classes(self.classes)

    def allowed(self, max_error: float) -> int:
        """How many unseen images may be wrong.

        Each could hide a class that the teacher overlooks, so no more than the reviewed images that have that class.
        """
        return min([allowed_wrong(max_error, self.usable), *self.overlooked.values()])


def sample_row(workspace: Workspace, pool: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = workspace.db.execute("SELECT * FROM samples WHERE pool = ?", [pool]).fetchone()
    return row


def reviewed_usable(workspace: Workspace, pool: str) -> int:
    query = "SELECT count(*) FROM members WHERE pool = ? AND state IN ('accepted', 'corrected')"
    return int(workspace.db.execute(query, [pool]).fetchone()[0])


def read_sample(workspace: Workspace, pool: str) -> Listed | None:
    """Also notes how much of the list has become final, and whether it has been used."""
    if (row := sample_row(workspace, pool)) is None:
        return None
    db, least_iou = workspace.db, workspace.policy(pool).wrong_iou
    entries = db.execute(
        f"""SELECT entries.image, drawn, entries.regions, state, labels,
            requests.regions = entries.regions AS same, {COVERABLE} AS coverable,
            EXISTS (SELECT 1 FROM requests WHERE pool = members.pool AND image = members.image AND round > 0)
                AS requeued
        FROM sample_entries AS entries
        LEFT JOIN members ON members.pool = entries.pool AND members.image = entries.image
        LEFT JOIN requests ON requests.pool = entries.pool AND requests.image = entries.image AND round = 0
        WHERE entries.pool = ? ORDER BY position""",
        [pool],
    ).fetchall()

    flags, classes, requeued_usable = [], [], 0
    for entry in entries:
        state, truth = entry["state"], None
        if state == "pending" and entry["requeued"]:
            earlier = before_second_review(workspace, pool, entry["image"])
            state, truth = earlier.state, as_boxes((earlier.answer and earlier.answer.regions) or {})
            requeued_usable += state in LABELLED
        own = _judge_classes(workspace, entry, state, truth, least_iou)
        is_wrong = state == "rejected" or bool(own.wrong) or not own.true <= own.proposed
        is_unseen = entry["same"] and entry["coverable"]
        flags.append((entry["drawn"], state in DECIDED and not is_wrong, is_wrong, is_unseen))
        classes.append(own)
    drawn, right, wrong, unseen = np.array(flags, dtype=bool).reshape(-1, 4).T

    settled = row["settled"]
    (annotators,) = db.execute("SELECT count(DISTINCT annotator) FROM review_events WHERE pool = ?", [pool]).fetchone()
    if annotators:
        settled = max(settled, settled_length(unseen, _TASKS_IN_HAND + _PER_ANNOTATOR * annotators))
    used = bool(row["used"] or (drawn & (right | wrong)).any())
    db.execute("UPDATE samples SET settled = ?, used = ? WHERE pool = ?", [settled, used, pool])
    usable = reviewed_usable(workspace, pool) + requeued_usable + int(unseen.sum())
    sample = Sample(drawn, right, wrong, unseen, settled, row["stake"])
    return Listed(row["number"], [entry["image"] for entry in entries], classes, sample, usable)


def _judge_classes(
    workspace: Workspace, entry: sqlite3.Row, state: str, truth: Boxes | None, least_iou: float
) -> ImageClasses:
    """Against `truth` if it is given, and else against the image's labels."""
    proposed = frozenset(int(box[0]) for box in json.loads(entry["regions"]).values())
    if state not in DECIDED:
        return ImageClasses(proposed)
    if state == "rejected":
        return ImageClasses(proposed, wrong=proposed)
    if state == "accepted" and entry["same"]:
        return ImageClasses(proposed, true=proposed)
    width, height = workspace.db.execute("SELECT width, height FROM images WHERE id = ?", [entry["image"]]).fetchone()
    if truth is None:
        truth = boxes_of(entry["labels"])
    return reviewed_classes(stored_boxes(entry["regions"]), truth, Tolerance(least_iou, (width, height)))
