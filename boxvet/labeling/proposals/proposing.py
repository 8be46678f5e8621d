"""Gives images their first boxes. Proposers find candidates, and the pool's thresholds cut the proposal from them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from boxvet.boxes import Boxes
from boxvet.console import progress
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE, Cut
from boxvet.labeling.proposals.fusing import Fuser, fit_fuser
from boxvet.labeling.proposals.lineup import Lineup, current_lineup, note_fusion
from boxvet.labeling.proposals.proposer import Proposer, in_commits
from boxvet.labeling.proposals.stored_boxes import BroughtBoxes
from boxvet.labeling.proposals.teacher import ensure_validated, load_teacher
from boxvet.labeling.proposals.thresholds import ensure_cut, set_proposal
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import PrelabelSettings
from boxvet.workspace.ledger import Transaction

FIRST_FUSION = "fusing the sources"


def propose_missing(workspace: Workspace, pool: str, settings: PrelabelSettings) -> Generator[tuple[int, int]]:
    """Propose boxes for the images that have none. After each commit, yields how many are done, and of how many."""
    members = workspace.ledger.members.without_proposal(pool)
    missing = [LabelledImage(member.name, member.width, member.height, labels="") for member in members]
    if not missing:
        return
    lineup = current_lineup(workspace, pool)
    leader = _leader(workspace, lineup, settings)
    fuser = fit_fuser(workspace, pool, lineup.quick) if len(lineup.quick.proposers) > 1 else None
    with workspace.transaction() as transaction:
        proposer = fuser.register(transaction, FIRST_FUSION) if fuser else leader.id
        if lineup.brought and lineup == lineup.quick:
            note_fusion(transaction, pool, proposer)

    predictions = leader.propose(workspace, missing, min(settings.conf or 1, LEAST_CONFIDENCE))
    done = 0
    with progress("Proposing boxes", len(missing)) as advance, closing(predictions):
        for batch in in_commits(predictions):
            found = [(missing[index].id, candidates) for index, candidates in batch]
            if fuser:
                with workspace.transaction() as transaction:
                    transaction.proposers.store_candidates(leader.id, found)
                _record_fused(workspace, fuser, proposer, [missing[index] for index, _ in batch], settings.conf)
            else:
                record_first_proposals(workspace, pool, proposer, found, settings.conf)
            advance(len(batch))
            done += len(batch)
            yield done, len(missing)


def record_first_proposals(
    workspace: Workspace, pool: str, proposer: int, found: Sequence[tuple[str, Boxes]], conf: float | None
) -> None:
    """`found` has each image's candidates. `conf` is a threshold that the user fixed."""
    with workspace.transaction() as transaction:
        transaction.proposers.store_candidates(proposer, found)
        _cut_first_proposals(workspace, transaction, pool, proposer, found, conf)


def _leader(workspace: Workspace, lineup: Lineup, settings: PrelabelSettings) -> Proposer:
    """The one proposer that is asked now. The boxes of any others are in the ledger already."""
    if lineup.teacher is None:
        return BroughtBoxes(lineup.brought[-1])
    teacher = load_teacher(workspace, lineup.teacher)
    ensure_validated(workspace, teacher)
    return replace(teacher, imgsz=settings.imgsz or teacher.imgsz)


def _record_fused(
    workspace: Workspace, fuser: Fuser, fusion: int, images: Sequence[LabelledImage], conf: float | None
) -> None:
    fused = fuser.fuse(workspace, images)
    with workspace.transaction() as transaction:
        transaction.proposers.store_fused(fusion, fused)
        found = [(each.image, each.candidates) for each in fused]
        _cut_first_proposals(workspace, transaction, fuser.pool, fusion, found, conf)


def _cut_first_proposals(
    workspace: Workspace,
    transaction: Transaction,
    pool: str,
    proposer: int,
    found: Sequence[tuple[str, Boxes]],
    conf: float | None,
) -> None:
    chosen = ensure_cut(workspace, transaction, pool, proposer)
    cut = Cut.fixed(conf, len(workspace.classes)) if conf else chosen
    for image, candidates in found:
        if transaction.proposals.claim(pool, image, conf):
            set_proposal(workspace, transaction, pool, image, proposer, candidates, cut)
