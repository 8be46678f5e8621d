"""Gives images their first boxes. A teacher finds candidates, and the pool's thresholds cut the proposal from them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import batched

from boxvet.boxes import Boxes
from boxvet.console import note, progress
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE, Cut
from boxvet.labeling.proposals.teacher import Teacher, candidates_of, ensure_validated, predict_with_teacher
from boxvet.labeling.proposals.thresholds import RENEWABLE, ensure_cut, set_proposal
from boxvet.workspace import Workspace
from boxvet.workspace.config import PrelabelSettings
from boxvet.workspace.ledger.tables.images import LabelledImage
from boxvet.workspace.ledger.tables.proposals import Proposal

_PROPOSALS_PER_COMMIT = 100


def propose_missing(
    workspace: Workspace, pool: str, teacher: Teacher, settings: PrelabelSettings
) -> Generator[tuple[int, int]]:
    """Propose boxes for the images that have none. After each commit, yields how many are done, and of how many."""
    missing = workspace.ledger.members.without_proposal(pool)
    if not missing:
        return
    ensure_validated(workspace, teacher)
    pictures = [(member.name, member.width, member.height) for member in missing]
    least_confidence = min(settings.conf or 1, LEAST_CONFIDENCE)
    predictions = predict_with_teacher(workspace, teacher, pictures, settings.imgsz or teacher.imgsz, least_confidence)
    done = 0
    with progress("Proposing boxes", len(missing)) as advance, closing(predictions):
        for batch in batched(predictions, _PROPOSALS_PER_COMMIT):
            found = [(missing[index].image, candidates) for index, candidates in batch]
            record_first_proposals(workspace, pool, teacher.id, found, settings.conf)
            advance(len(batch))
            done += len(batch)
            yield done, len(missing)


def record_first_proposals(
    workspace: Workspace, pool: str, teacher: int, found: Sequence[tuple[str, Boxes]], conf: float | None
) -> None:
    """`found` has each image's candidates. `conf` is a threshold that the user fixed."""
    with workspace.transaction() as transaction:
        chosen = ensure_cut(workspace, transaction, pool, teacher)
        cut = Cut.fixed(conf, len(workspace.classes)) if conf else chosen
        transaction.teachers.store_candidates(teacher, found)
        for image, candidates in found:
            if transaction.proposals.claim(pool, image, conf):
                set_proposal(workspace, transaction, pool, image, teacher, candidates, cut)


def renew_proposals(workspace: Workspace, pool: str, teacher: Teacher) -> int:
    """Have `teacher` propose anew for the untouched images that other teachers proposed for. Returns how many."""

    def renewable() -> list[Proposal]:
        untouched = workspace.ledger.proposals.untouched(pool, RENEWABLE)
        return [proposal for proposal in untouched if proposal.teacher not in (None, teacher.id)]

    old_proposals = renewable()
    if old_proposals:
        note(f"Renewing the proposals of {pool} that nobody has touched.")
    images = [LabelledImage(old.name, *old.size, labels="") for old in old_proposals]
    least_confidence = min([LEAST_CONFIDENCE, *(old.conf for old in old_proposals if old.conf)])
    found = candidates_of(workspace, teacher, images, "Proposing boxes", least_confidence)
    renewed = 0
    # In one go, so that no pull starts a sample of half-renewed images.
    with workspace.lock_pool(pool), workspace.transaction() as transaction:
        chosen = ensure_cut(workspace, transaction, pool, teacher.id)
        still_untouched = {proposal.image for proposal in renewable()}
        for old, candidates in zip(old_proposals, found, strict=True):
            if old.image in still_untouched:
                transaction.teachers.store_candidates(teacher.id, [(old.image, candidates)])
                cut = Cut.fixed(old.conf, len(workspace.classes)) if old.conf else chosen
                renewed += set_proposal(workspace, transaction, pool, old.image, teacher.id, candidates, cut)
    return renewed
