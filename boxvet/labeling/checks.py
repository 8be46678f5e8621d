"""Check tasks: a confident proposal with a planted fault. Their answers are about the reviewer, never the image."""

import json

from boxvet.labeling.policy.faults import plant
from boxvet.labeling.policy.reasons import why
from boxvet.labeling.policy.risk import mean_confidence
from boxvet.labeling.proposals import PROPOSED, UNTOUCHED, stored_boxes
from boxvet.labeling.regions import as_regions
from boxvet.labeling.states import CHECK_ROUND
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
    # Where the teacher is surest, the fault is surest to be one; and the image's own task comes last, if ever.
    hosts = {image: stored_boxes(waiting[image]) for image in waiting.keys() - planted if lonely}
    for image in sorted(hosts, key=lambda image: (-mean_confidence(hosts[image]), image)):
        if not lonely or not len(hosts[image]):
            break
        if made := plant(hosts[image], len(workspace.classes), seeded_random(f"{workspace.id} {image}")):
            shown, fault = made
            db.execute("INSERT INTO checks VALUES (?, ?, ?, ?)", [pool, image, lonely.pop(), json.dumps(fault)])
            db.execute(
                "INSERT INTO requests VALUES (?, ?, ?, 'check', ?, ?, 0, 0, 0)",
                [pool, image, CHECK_ROUND, why(shown, shown, workspace.classes), json.dumps(as_regions(shown))],
            )
    db.execute(
        f"""UPDATE requests SET place = neighbour.place FROM checks, requests AS neighbour
        WHERE requests.pool = :pool AND requests.round = {CHECK_ROUND}
            AND (checks.pool, checks.image) = (:pool, requests.image)
            AND (neighbour.pool, neighbour.image, neighbour.round) = (:pool, checks.beside, 0)""",
        {"pool": pool},
    )
