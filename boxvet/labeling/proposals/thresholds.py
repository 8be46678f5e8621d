"""Which of a proposer's candidates are shown: a pool's cut, kept at what its reviews show to be cheapest to correct."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.reasons import why
from boxvet.labeling.maths.risk import mean_confidence
from boxvet.labeling.maths.thresholds import Cut, Example, choose_cut, correction_seconds
from boxvet.labeling.review.edits import as_regions
from boxvet.terms import State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.proposers import JudgedCandidates

MOST_EXAMPLES = 1500
RENEWABLE = (State.PENDING, State.SPARE)
"""An untouched image in one of these states can get another proposal. A certified one keeps what was certified."""
VALIDATION_WORTH = 20
"""Once a pool has reviews, the validation split weighs as much as this many of them."""
_LEAST_SECONDS_SAVED = 10


def stored_cut(workspace: Workspace, pool: str, proposer: int) -> Cut | None:
    fields = workspace.ledger.proposers.cut(pool, proposer)
    return Cut(**fields) if fields else None


def ensure_cut(workspace: Workspace, transaction: Transaction, pool: str, proposer: int) -> Cut:
    """The cut in use, which is chosen and stored now if this proposer is new to the pool."""
    if cut := stored_cut(workspace, pool, proposer):
        return cut
    cut = choose_cut(_examples(workspace, pool, proposer), len(workspace.classes), workspace.policy(pool).wrong_iou)
    transaction.proposers.store_cut(pool, proposer, asdict(cut))
    return cut


def retune(workspace: Workspace, transaction: Transaction, pool: str, least_gain: float) -> None:
    """Renew the untouched proposals, if other thresholds save at least this share of the time spent correcting."""
    least_iou = workspace.policy(pool).wrong_iou
    by_proposer = defaultdict(list)
    for proposal in transaction.proposals.untouched(pool, RENEWABLE):
        if proposal.proposer and proposal.stored_candidates and proposal.conf is None:
            by_proposer[proposal.proposer].append(proposal)
    for proposer, proposals in by_proposer.items():
        examples = _examples(workspace, pool, proposer)
        best_cut = choose_cut(examples, len(workspace.classes), least_iou)
        seconds_now = correction_seconds(examples, ensure_cut(workspace, transaction, pool, proposer), least_iou)
        seconds_saved = seconds_now - correction_seconds(examples, best_cut, least_iou)
        if seconds_saved >= max(least_gain * seconds_now, _LEAST_SECONDS_SAVED):
            transaction.proposers.store_cut(pool, proposer, asdict(best_cut))
            for proposal in proposals:
                set_proposal(workspace, transaction, pool, proposal.image, proposer, proposal.candidates, best_cut)


def set_proposal(
    workspace: Workspace, transaction: Transaction, pool: str, image: str, proposer: int, candidates: Boxes, cut: Cut
) -> bool:
    """Give an untouched image its first proposal or a new one. Returns whether that changed anything."""
    shown = cut.apply(candidates)
    old = transaction.proposals.find(pool, image)
    if old and old.proposer == proposer and as_regions(shown, old.version) == old.regions:
        return False
    version = old.version + 1 if old else 0
    hint = why(shown, candidates, workspace.classes)
    transaction.proposals.store(
        pool, image, proposer, version, hint, as_regions(shown, version), mean_confidence(shown)
    )
    return True


def with_validation(reviews: list[Example], validation: list[Example]) -> list[Example]:
    weight = min(1.0, VALIDATION_WORTH / len(validation)) if reviews and validation else 1.0
    return reviews + [example._replace(weight=weight) for example in validation]


def _examples(workspace: Workspace, pool: str, proposer: int) -> list[Example]:
    reviews = _as_examples(workspace.ledger.proposers.on_reviewed(proposer, pool, MOST_EXAMPLES))
    validation = _as_examples(workspace.ledger.proposers.on_validation(proposer, MOST_EXAMPLES))
    return with_validation(reviews, validation)


def _as_examples(judged: Iterable[JudgedCandidates]) -> list[Example]:
    return [Example(candidates, boxes_of(labels), size) for candidates, labels, size, _ in judged]
