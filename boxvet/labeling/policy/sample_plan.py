"""Starts the list of images behind a pool's error bound, and plans its order. Call inside a transaction."""

import math

import numpy as np

from boxvet.console import note
from boxvet.labeling.maths.bound import allowed_wrong, level
from boxvet.labeling.maths.order import forecast, interleave
from boxvet.labeling.policy.queue import rank, set_queue
from boxvet.labeling.policy.sample_answers import COVERABLE, Listed, read_sample, reviewed_usable, sample_row
from boxvet.labeling.proposals.proposals import PROPOSED
from boxvet.shuffle import seeded_random
from boxvet.workspace import Workspace

# The test's bets are sized by the stake, and are poor if the bound has moved by more than this factor.
_STAKE_DRIFT = 1.6
# A new plan discards draws and must be told to the server, so the turn to draws must move by this much.
_LEAST_SHIFT, _LEAST_SHIFT_SHARE = 20, 0.15


def needs_new_sample(workspace: Workspace, pool: str, listed: Listed | None) -> bool:
    """Images that were added or renewed since the sample began must be reviewed, unless a new one is cheaper."""
    query = f"SELECT count(*) FROM {PROPOSED} WHERE members.pool = ? AND {COVERABLE}"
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
    query = f"""SELECT members.image, regions FROM {PROPOSED} WHERE members.pool = ? AND {COVERABLE}"""
    entries = db.execute(query, [pool]).fetchall()
    stake = allowed_wrong(workspace.policy(pool).max_error, len(entries) + reviewed_usable(workspace, pool)) + 1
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

    allowed = listed.allowed(policy.max_error)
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
