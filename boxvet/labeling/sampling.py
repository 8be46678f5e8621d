"""The list of images behind a pool's error bound: starting it, reading its answers and planning the rest.

Call inside a transaction.
"""

import math
import sqlite3
from dataclasses import dataclass

import numpy as np

from boxvet.console import note
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.policy.bound import Sample, allowed_wrong, level, settled_length
from boxvet.labeling.policy.edits import is_wrong
from boxvet.labeling.policy.order import forecast, interleave
from boxvet.labeling.proposals import PROPOSED, UNTOUCHED, stored_boxes
from boxvet.labeling.ranking import rank, set_queue
from boxvet.labeling.regions import as_boxes
from boxvet.labeling.settling import before_second_review
from boxvet.labeling.states import DECIDED, LABELLED
from boxvet.shuffle import seeded_random
from boxvet.workspace import Workspace

# An image with no box is always put to a person, so that no unseen image becomes background.
# Nor is one certified that someone rejected when it came as a check.
_COVERABLE = f"""
    state != 'spare' AND requests.regions != '{{}}' AND {UNTOUCHED} AND NOT EXISTS (
        SELECT 1 FROM review_events WHERE pool = members.pool AND image = members.image AND verdict = 'rejected')
"""
_REVIEWED_USABLE = "SELECT count(*) FROM members WHERE pool = ? AND state IN ('accepted', 'corrected')"
# The test's bets are sized by the stake, and are poor if the bound has moved by more than this factor.
_STAKE_DRIFT = 1.6
# A new plan discards draws and must be told to the server, so the turn to draws must move by this much.
_LEAST_SHIFT, _LEAST_SHIFT_SHARE = 20, 0.15
_TASKS_IN_HAND, _PER_ANNOTATOR = 10, 3


@dataclass(frozen=True)
class Listed:
    """A pool's sample as it stands."""

    number: int
    images: list[str]
    sample: Sample
    usable: int
    """How many images the pool would have if the unseen ones were certified."""

    @property
    def unseen(self) -> list[str]:
        return [self.images[index] for index in np.flatnonzero(self.sample.unseen)]


def sample_row(workspace: Workspace, pool: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = workspace.db.execute("SELECT * FROM samples WHERE pool = ?", [pool]).fetchone()
    return row


def read_sample(workspace: Workspace, pool: str) -> Listed | None:
    """Also notes how much of the list has become final, and whether it has been used."""
    if (row := sample_row(workspace, pool)) is None:
        return None
    db, least_iou = workspace.db, workspace.policy(pool).wrong_iou
    entries = db.execute(
        f"""SELECT entries.image, drawn, entries.regions, state, labels,
            requests.regions = entries.regions AS same, {_COVERABLE} AS coverable,
            EXISTS (SELECT 1 FROM requests WHERE pool = members.pool AND image = members.image AND round > 0)
                AS requeued
        FROM sample_entries AS entries
        LEFT JOIN members ON members.pool = entries.pool AND members.image = entries.image
        LEFT JOIN requests ON requests.pool = entries.pool AND requests.image = entries.image AND round = 0
        WHERE entries.pool = ? ORDER BY position""",
        [pool],
    ).fetchall()

    requeued_usable = 0

    def flags(entry: sqlite3.Row) -> tuple[bool, ...]:
        nonlocal requeued_usable
        state, truth = entry["state"], None
        if state == "pending" and entry["requeued"]:
            earlier = before_second_review(workspace, pool, entry["image"])
            state, truth = earlier.state, as_boxes((earlier.answer and earlier.answer.regions) or {})
            requeued_usable += state in LABELLED
        decided = state in DECIDED
        wrong = decided and not (state == "accepted" and entry["same"])
        if wrong and state != "rejected":
            wrong = is_wrong(
                stored_boxes(entry["regions"]), boxes_of(entry["labels"]) if truth is None else truth, least_iou
            )
        return entry["drawn"], decided and not wrong, wrong, entry["same"] and entry["coverable"]

    drawn, right, wrong, unseen = np.array([flags(entry) for entry in entries], dtype=bool).reshape(-1, 4).T
    settled = row["settled"]
    (annotators,) = db.execute("SELECT count(DISTINCT annotator) FROM review_events WHERE pool = ?", [pool]).fetchone()
    if annotators:
        settled = max(settled, settled_length(unseen, _TASKS_IN_HAND + _PER_ANNOTATOR * annotators))
    used = bool(row["used"] or (drawn & (right | wrong)).any())
    db.execute("UPDATE samples SET settled = ?, used = ? WHERE pool = ?", [settled, used, pool])
    usable = db.execute(_REVIEWED_USABLE, [pool]).fetchone()[0] + requeued_usable + int(unseen.sum())
    sample = Sample(drawn, right, wrong, unseen, settled, row["stake"])
    return Listed(row["number"], [entry["image"] for entry in entries], sample, usable)


def needs_new_sample(workspace: Workspace, pool: str, listed: Listed | None) -> bool:
    """Images that were added or renewed since the sample began must be reviewed, unless a new one is cheaper."""
    query = f"SELECT count(*) FROM {PROPOSED} WHERE members.pool = ? AND {_COVERABLE}"
    (coverable,) = workspace.db.execute(query, [pool]).fetchone()
    row, policy = sample_row(workspace, pool), workspace.policy(pool)
    if listed is None or row is None:
        return True
    allowed = allowed_wrong(policy.max_error, listed.usable)
    drifted = not 1 / _STAKE_DRIFT < row["stake"] / (allowed + 1) < _STAKE_DRIFT
    if not row["used"]:
        return bool(drifted or coverable > len(listed.unseen))
    is_certified = workspace.db.execute(
        "SELECT 1 FROM members WHERE pool = ? AND state = 'certified'", [pool]
    ).fetchone()
    if drifted and coverable and not is_certified and listed.sample.evidence(allowed) < 1:
        return True
    usual_draws = -2 * math.log(level(policy.confidence, listed.number + 1)) / policy.max_error
    return bool(coverable - len(listed.unseen) > min(usual_draws, coverable / 2))


def start_sample(workspace: Workspace, pool: str) -> None:
    db, old = workspace.db, sample_row(workspace, pool)
    if old and old["used"]:
        note(f"{pool} has changed too much, in its images or its bound, so its random sample starts again.")
    query = f"""SELECT members.image, regions FROM {PROPOSED} WHERE members.pool = ? AND {_COVERABLE}"""
    entries = db.execute(query, [pool]).fetchall()
    stake = (
        allowed_wrong(
            workspace.policy(pool).max_error, len(entries) + db.execute(_REVIEWED_USABLE, [pool]).fetchone()[0]
        )
        + 1
    )
    db.execute("DELETE FROM samples WHERE pool = ?", [pool])
    db.execute(
        "INSERT INTO samples (pool, number, stake, plans) VALUES (?, ?, ?, ?)",
        [pool, old["number"] + old["used"] if old else 1, stake, old["plans"] if old else 0],
    )
    db.executemany(
        "INSERT INTO sample_entries VALUES (?, ?, ?, FALSE, ?)",
        [(pool, position, *entry) for position, entry in enumerate(entries)],
    )


def plan_sample(workspace: Workspace, pool: str, always: bool) -> None:
    """Forecast the rest of the audit.

    If that calls for another order, or `always`, list anew the images that no annotator can have opened.
    """
    db, policy, row = workspace.db, workspace.policy(pool), sample_row(workspace, pool)
    # A new list has no order yet, so none of it can be final.
    is_new = not db.execute("SELECT 1 FROM sample_entries WHERE pool = ? AND drawn", [pool]).fetchone()
    listed = read_sample(workspace, pool)
    assert row and listed
    settled = 0 if is_new else listed.sample.settled
    unseen, final = set(listed.unseen), listed.images[:settled]
    open_to_choice = unseen.difference(final)
    model = "SELECT ranking FROM pools WHERE name = ?"
    (model_before,), ranked = db.execute(model, [pool]).fetchone(), rank(workspace, pool)
    rest = [item for item in ranked if item.image in open_to_choice]

    allowed = allowed_wrong(policy.max_error, listed.usable)
    needed = -math.log(level(policy.confidence, listed.number)) - listed.sample.evidence(allowed)
    chances, seconds = np.array([item.chance for item in rest]), np.array([item.seconds for item in rest])
    expected = forecast(chances, seconds, allowed, max(needed, 0))
    db.execute("UPDATE samples SET expected_unseen = ? WHERE pool = ?", [len(rest) - expected.reviews, pool])
    shift = abs(expected.risky_places - max(row["risky_until"] - settled, 0))
    if model_before != db.execute(model, [pool]).fetchone()[0]:
        shift += expected.risky
    if not (always or is_new or shift > max(_LEAST_SHIFT, _LEAST_SHIFT_SHARE * expected.reviews)):
        return
    order, drawn = interleave(len(rest), expected.risky, seeded_random(f"{workspace.id} {pool} {row['plans']}"))
    planned = [rest[index].image for index in order]

    # Images that were answered out of turn, or can no longer be covered, come next and are no draws.
    tail = [(image, False) for image in listed.images[settled:] if image not in open_to_choice]
    tail += zip(planned, drawn.tolist(), strict=True)
    query = "DELETE FROM sample_entries WHERE pool = ? AND position >= ? RETURNING image, regions"
    regions = dict(db.execute(query, [pool, settled]).fetchall())
    db.executemany(
        "INSERT INTO sample_entries VALUES (?, ?, ?, ?, ?)",
        [(pool, position, image, draw, regions[image]) for position, (image, draw) in enumerate(tail, start=settled)],
    )
    db.execute(
        "UPDATE samples SET plans = plans + 1, settled = ?, risky_until = ? WHERE pool = ?",
        [settled, settled + len(tail) - len(planned) + expected.risky_places, pool],
    )
    must_be_seen = [item.image for item in ranked if item.image not in unseen]
    set_queue(workspace, pool, [*(image for image in final if image in unseen), *must_be_seen, *planned])
