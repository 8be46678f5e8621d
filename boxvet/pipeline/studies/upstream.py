"""The real training images that a pool owes something to, whichever of them a run is then given."""

import json

from boxvet.labeling.pool.contents import REAL, REPEATED_REAL
from boxvet.workspace import Workspace


def upstream_real_images(workspace: Workspace, pool: str) -> int | None:
    """How many its generator or teacher used. None if it came with labels, and the settings do not say."""
    if pool in (REAL, REPEATED_REAL):
        return 0
    db = workspace.db
    (real_count,) = db.execute("SELECT count(*) FROM real_images WHERE split = 'train'").fetchone()
    stored = db.execute("SELECT generator FROM pools WHERE name = ?", [pool]).fetchone()
    generator = json.loads(stored["generator"]) if stored and stored["generator"] else {}
    query = "SELECT origin FROM teachers WHERE id IN (SELECT teacher FROM members WHERE pool = ?)"
    teacher_origins = [origin for (origin,) in db.execute(query, [pool])]

    has_own_teacher = any(not origin.startswith("adopted") for origin in teacher_origins)
    if has_own_teacher or generator.get("kind") == "cut-and-paste":
        return int(real_count)
    # An adopted teacher knows these classes, so it has most likely learnt them from these images.
    assumed = real_count if teacher_origins else None
    return workspace.config.designs.upstream_real_images.get(pool, assumed)
