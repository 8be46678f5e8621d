"""Check tasks: a confident proposal with a planted fault. Their answers are about the reviewer, never the image."""

import json

from boxvet.boxes import Boxes
from boxvet.labeling.maths.faults import plant
from boxvet.labeling.maths.reasons import why
from boxvet.labeling.maths.risk import mean_confidence
from boxvet.labeling.proposals.proposals import PROPOSED, UNTOUCHED, stored_boxes
from boxvet.labeling.review.edits import as_regions
from boxvet.labeling.review.states import CHECK_ROUND
from boxvet.shuffle import is_among, seeded_random
from boxvet.workspace import Workspace


def plant_checks(workspace: Workspace, pool: str) -> None:
    """Put a check beside the policy's share of the waiting images. Call inside a transaction."""
    db, share = workspace.db, workspace.policy(pool).checks
    if not share:
        return
    checks = db.execute("SELECT image, beside FROM checks WHERE pool = ?", [pool]).fetchall()
    planted, accompanied = ({check[column] for check in checks} for column in ("image", "beside"))
    query = (
        f"SELECT members.image, regions FROM {PROPOSED} WHERE members.pool = ? AND state = 'pending' AND {UNTOUCHED}"
    )
    waiting = dict(db.execute(query, [pool]).fetchall())
    lonely = [image for image in waiting if image not in accompanied and is_among(image, share, "check")]
    # A check that was recovered from the server stands beside its own image until it is given a place.
    for image, beside in checks:
        if image == beside and lonely and not _is_answered(workspace, pool, image):
            db.execute("UPDATE checks SET beside = ? WHERE pool = ? AND image = ?", [lonely.pop(), pool, image])
    # Where the teacher is surest, the fault is surest to be one; and the image's own task comes last, if ever.
    hosts = {image: stored_boxes(waiting[image]) for image in waiting.keys() - planted if lonely}
    for image in sorted(hosts, key=lambda image: (-mean_confidence(hosts[image]), image)):
        if not lonely or not len(hosts[image]):
            break
        if plant_check(workspace, pool, image, hosts[image], beside=lonely[-1]):
            lonely.pop()
    db.execute(
        f"""UPDATE requests SET place = neighbour.place FROM checks, requests AS neighbour
        WHERE requests.pool = :pool AND requests.round = {CHECK_ROUND}
            AND (checks.pool, checks.image) = (:pool, requests.image)
            AND (neighbour.pool, neighbour.image, neighbour.round) = (:pool, checks.beside, 0)""",
        {"pool": pool},
    )


def plant_check(workspace: Workspace, pool: str, image: str, proposal: Boxes, beside: str) -> bool:
    """Returns whether the proposal had room for a fault."""
    if not len(proposal):
        return False
    made = plant(proposal, len(workspace.classes), seeded_random(f"{workspace.id} {image}"))
    if not made:
        return False
    shown, fault = made
    workspace.db.execute("INSERT INTO checks VALUES (?, ?, ?, ?)", [pool, image, beside, json.dumps(fault)])
    workspace.db.execute(
        "INSERT INTO requests VALUES (?, ?, ?, 'check', ?, ?, 0, 0, 0)",
        [pool, image, CHECK_ROUND, why(shown, shown, workspace.classes), json.dumps(as_regions(shown))],
    )
    return True


def _is_answered(workspace: Workspace, pool: str, image: str) -> bool:
    query = "SELECT 1 FROM review_events WHERE pool = ? AND image = ? AND round = ?"
    return workspace.db.execute(query, [pool, image, CHECK_ROUND]).fetchone() is not None
