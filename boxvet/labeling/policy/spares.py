"""Holds back the images that no planned mix will use. Call inside a transaction."""

from boxvet.labeling.pool.contents import images_for, mix_position, usable_states
from boxvet.labeling.proposals.proposals import UNTOUCHED
from boxvet.labeling.review.states import OPEN
from boxvet.workspace import Workspace


def set_spares_aside(workspace: Workspace, pool: str) -> None:
    """Walk the pool's shuffle until the largest ratio is covered, if every open image proves usable."""
    db = workspace.db
    if not workspace.policy(pool).only_needed:
        db.execute("UPDATE members SET state = 'pending' WHERE pool = ? AND state = 'spare'", [pool])
        return
    (real_count,) = db.execute("SELECT count(*) FROM real_images WHERE split = 'train'").fetchone()
    missing = images_for(max(workspace.config.mix.ratios), real_count)
    members = db.execute(
        f"""SELECT image, image || suffix AS name, state, state != 'certified' AND {UNTOUCHED} AS movable
        FROM members JOIN images ON images.id = image WHERE pool = ?""",
        [pool],
    ).fetchall()
    hopeful = (*usable_states(workspace), *OPEN, "spare")
    changes = []
    for member in sorted(members, key=lambda member: mix_position(workspace, member["name"])):
        state = "pending" if missing > 0 else "spare"
        if member["movable"] and member["state"] != state:
            changes.append((state, pool, member["image"]))
        missing -= member["state"] in hopeful
    db.executemany("UPDATE members SET state = ? WHERE pool = ? AND image = ?", changes)
