"""The real training images that a pool owes something to, whichever of them a run is then given."""

from boxvet.labeling.pool.contents import REAL, REPEATED_REAL
from boxvet.workspace import Workspace


def upstream_real_images(workspace: Workspace, pool: str) -> int | None:
    """How many its generator or teacher used. None if it came with labels, and the settings do not say."""
    if pool in (REAL, REPEATED_REAL):
        return 0
    ledger = workspace.ledger
    real_count = ledger.real.count("train")
    record = ledger.pools.find(pool)
    generate_settings = (record and record.generate_settings) or {}
    teacher_origins = ledger.teachers.origins(pool)

    has_own_teacher = any(not origin.startswith("adopted") for origin in teacher_origins)
    if has_own_teacher or generate_settings.get("kind") == "cut-and-paste":
        return real_count
    # An adopted teacher knows these classes, so it has most likely learnt them from these images.
    assumed = real_count if teacher_origins else None
    return workspace.config.designs.upstream_real_images.get(pool, assumed)
