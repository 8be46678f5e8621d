"""Gives new boxes to the images that nobody has touched."""

from collections.abc import Mapping, Sequence
from itertools import batched

from boxvet.boxes import Boxes
from boxvet.console import note
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE, Cut
from boxvet.labeling.proposals.fusing import Fuser, fit_fuser, judged_for
from boxvet.labeling.proposals.lineup import Lineup, current_lineup, fusions_in_step, load_models, note_fusion
from boxvet.labeling.proposals.proposer import candidates_of, ensure_candidates
from boxvet.labeling.proposals.teacher import Teacher
from boxvet.labeling.proposals.thresholds import RENEWABLE, ensure_cut, set_proposal
from boxvet.terms import State
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.ledger.tables.proposals import Proposal

# The head of the queue gets its new boxes without waiting for the rest of a large pool.
_IMAGES_PER_RENEWAL = 500
MOST_JUDGED_BY_MODELS = 80


def improvable(workspace: Workspace, pool: str) -> list[Proposal]:
    """In the queue's order. Boxes that came as labels, or at a threshold that the user fixed, stay as they are."""
    untouched = workspace.ledger.proposals.untouched(pool, [State.PENDING], in_queue_order=True)
    return [proposal for proposal in untouched if proposal.proposer and proposal.conf is None]


def out_of_step(workspace: Workspace, pool: str) -> list[Proposal]:
    """Those that lack what the pool's lineup has gained, such as images that were taken in later."""
    in_step = fusions_in_step(workspace, pool)
    if in_step is None:
        return []
    return [proposal for proposal in improvable(workspace, pool) if proposal.proposer not in in_step]


def is_behind(workspace: Workspace, pool: str) -> bool:
    """Whether any proposal is out of step, without reading them all."""
    in_step = fusions_in_step(workspace, pool)
    return in_step is not None and workspace.ledger.proposals.has_improvable(pool, except_by=in_step)


def catch_up(workspace: Workspace, pool: str, reason: str) -> int:
    """Renew the proposals that are out of step. Returns how many."""
    proposals = out_of_step(workspace, pool)
    if not proposals:
        return 0
    lineup = current_lineup(workspace, pool)
    run_on_judged(workspace, pool, lineup)
    return renew_with_fuser(workspace, fit_fuser(workspace, pool, lineup), proposals, reason)


def renew_after_new_sources(workspace: Workspace, pool: str, reason: str) -> int:
    """Like `catch_up`, but quick: a pool whose improvements take time leaves them to `improve`."""
    lineup = current_lineup(workspace, pool)
    if lineup == lineup.quick:
        return catch_up(workspace, pool, reason)
    if is_behind(workspace, pool):
        note(f"To bring the waiting tasks in step with these sources, run `boxvet improve --pool {pool}`.")
    return 0


def run_on_judged(workspace: Workspace, pool: str, lineup: Lineup, limit: int = MOST_JUDGED_BY_MODELS) -> None:
    """Enough of them to fit a fusion and to judge it, before any time is spent on the rest of the pool."""
    judged = judged_for(workspace, pool, lineup, limit)
    _run_models(workspace, lineup, [each.image for each in judged])


def renew_with_fuser(workspace: Workspace, fuser: Fuser, proposals: Sequence[Proposal], reason: str) -> int:
    pool = fuser.pool
    with workspace.transaction() as transaction:
        fusion = fuser.register(transaction, reason)
        note_fusion(transaction, pool, fusion)
    renewed = 0
    waiting: dict[str, Boxes] = {}
    for chunk in batched(proposals, _IMAGES_PER_RENEWAL):
        images = list(map(_as_image, chunk))
        _run_models(workspace, fuser.lineup, images)
        fused = fuser.fuse(workspace, images)
        with workspace.transaction() as transaction:
            transaction.proposers.store_fused(fusion, fused)
        waiting |= {each.image: each.candidates for each in fused}
        # Under a bound all change in one go, since each renewal may start the sample again.
        if not workspace.policy(pool).max_error:
            renewed += _show(workspace, pool, fusion, waiting)
            waiting = {}
    return renewed + _show(workspace, pool, fusion, waiting)


def renew_with_teacher(workspace: Workspace, pool: str, teacher: Teacher) -> int:
    """Have `teacher` alone propose anew for the untouched images that others proposed for. Returns how many."""
    untouched = workspace.ledger.proposals.untouched(pool, RENEWABLE)
    proposals = [proposal for proposal in untouched if proposal.proposer not in (None, teacher.id)]
    if proposals:
        note(f"Renewing the proposals of {pool} that nobody has touched.")
    least_confidence = min([LEAST_CONFIDENCE, *(proposal.conf for proposal in proposals if proposal.conf)])
    predicted = candidates_of(workspace, teacher, list(map(_as_image, proposals)), "Proposing boxes", least_confidence)
    found = {proposal.image: boxes for proposal, boxes in zip(proposals, predicted, strict=True)}
    with workspace.transaction() as transaction:
        transaction.proposers.store_candidates(teacher.id, found.items())
    return _show(workspace, pool, teacher.id, found)


def _show(workspace: Workspace, pool: str, proposer: int, candidates: Mapping[str, Boxes]) -> int:
    """Cut new proposals for those of the images that are still untouched."""
    if not candidates:
        return 0
    renewed = 0
    with workspace.lock_pool(pool), workspace.transaction() as transaction:
        chosen = ensure_cut(workspace, transaction, pool, proposer)
        for old in transaction.proposals.untouched(pool, RENEWABLE, among=list(candidates)):
            cut = Cut.fixed(old.conf, len(workspace.classes)) if old.conf else chosen
            renewed += set_proposal(workspace, transaction, pool, old.image, proposer, candidates[old.image], cut)
        # The next pull does that, as the server must learn of a new order at once.
        transaction.pools.set_needs_plan(pool, True)
    return renewed


def _run_models(workspace: Workspace, lineup: Lineup, images: Sequence[LabelledImage]) -> None:
    for model in load_models(workspace, lineup):
        ensure_candidates(workspace, model, images)


def _as_image(proposal: Proposal) -> LabelledImage:
    return LabelledImage(proposal.name, *proposal.size, labels="")
