"""The real training images that a pool owes something to, whichever of them a run is then given."""

from boxvet.labeling.pool.contents import REAL, REPEATED_REAL
from boxvet.terms import ProposerKind
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.proposers import ProposerRecord


def upstream_real_images(workspace: Workspace, pool: str) -> int | None:
    """How many its generator or teacher used. None if it came with labels, and the settings do not say."""
    if pool in (REAL, REPEATED_REAL):
        return 0
    ledger = workspace.ledger
    real_count = ledger.real.count("train")
    record = ledger.pools.find(pool)
    generate_settings = (record and record.generate_settings) or {}
    proposers = ledger.proposers.of_pool(pool)

    has_learnt_here = any(_learnt_from_real_split(workspace, proposer) for proposer in proposers)
    if has_learnt_here or generate_settings.get("kind") == "cut-and-paste":
        return real_count
    # Another detector knows these classes, so it has most likely learnt them from these images.
    assumed = real_count if proposers else None
    return workspace.config.designs.upstream_real_images.get(pool, assumed)


def _learnt_from_real_split(workspace: Workspace, proposer: ProposerRecord) -> bool:
    get, settings = workspace.ledger.proposers.get, proposer.settings
    match proposer.kind:
        case ProposerKind.TEACHER:
            return not proposer.origin.startswith("adopted")
        case ProposerKind.BROUGHT:
            return False
        case ProposerKind.RESIZED:
            return _learnt_from_real_split(workspace, get(settings["teacher"]))
        case ProposerKind.FUSION:
            parts = [_learnt_from_real_split(workspace, get(part)) for part in settings["proposers"]]
            return settings["second_opinion"] or any(parts)
    return True
