"""Orders a pool's untouched images so that those most likely to be wrong come first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Floats
from boxvet.console import tracked
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths import risk
from boxvet.labeling.maths.edits import CHECK, LOOK, is_wrong
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.proposals.thresholds import MOST_EXAMPLES, stored_cut
from boxvet.terms import State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.pools import Ranking
from boxvet.workspace.ledger.tables.proposers import JudgedCandidates

# More would drown what the pool's own reviews say.
_MOST_VALIDATION_IMAGES = 100
_WAITING = (State.PENDING, State.CERTIFIED)


class Ranked(NamedTuple):
    image: str
    chance: float
    """That it is wrong."""
    seconds: float
    """To check it if it is right."""


class _Lesson(NamedTuple):
    """A proposal whose true boxes are known, as the risk models see it."""

    features: list[float]
    was_wrong: bool


def rank(workspace: Workspace, pool: str) -> tuple[Ranking, list[Ranked]]:
    """The better of the two rankings, and the images by it, riskiest first."""
    reviews = _lessons_from_reviews(workspace, pool)
    ranking = _better_ranking(reviews)
    return ranking, _ranked(workspace, pool, reviews, ranking)


def order_by_risk(workspace: Workspace, transaction: Transaction, pool: str) -> None:
    """Set the queue of an audit in which people see every image."""
    reviews = _lessons_from_reviews(workspace, pool)
    ranking = _better_ranking(reviews)
    transaction.pools.set_ranking(pool, ranking)
    if ranking is Ranking.LEARNED:
        set_queue(transaction, pool, [ranked.image for ranked in _ranked(workspace, pool, reviews, ranking)])
    else:
        # These are the places that tasks are first sent with, so usually the server needs no update.
        transaction.proposals.place_by_mean_confidence(pool)


def set_queue(transaction: Transaction, pool: str, images: Sequence[str]) -> None:
    size = transaction.members.count(pool)
    transaction.proposals.set_places(pool, {image: position / size for position, image in enumerate(images, start=1)})


def _better_ranking(reviews: Sequence[_Lesson]) -> Ranking:
    return Ranking.LEARNED if risk.learning_wins(*_as_arrays(reviews)) else Ranking.MEAN_CONFIDENCE


def _ranked(workspace: Workspace, pool: str, reviews: Sequence[_Lesson], ranking: Ranking) -> list[Ranked]:
    waiting = workspace.ledger.proposals.untouched(pool, _WAITING)
    if not waiting:
        return []
    features, seconds = [], []
    for proposal in tracked(f"Ranking {pool}", waiting):
        boxes = proposal.boxes
        features.append(risk.describe(boxes, proposal.candidates, proposal.disagreement))
        seconds.append(LOOK + CHECK * len(boxes))
    lessons = [*reviews, *_lessons_from_validation(workspace, pool)]
    risks = risk.assess(np.array(features), *_as_arrays(lessons), ranking is Ranking.LEARNED)
    return [Ranked(waiting[index].image, risks.chances[index], seconds[index]) for index in risks.order]


def _lessons_from_reviews(workspace: Workspace, pool: str) -> list[_Lesson]:
    """Only about the proposers whose proposals are still waiting."""
    ledger = workspace.ledger
    least_iou = workspace.policy(pool).wrong_iou
    proposers = ledger.proposals.proposers_of_untouched(pool, _WAITING)
    lessons = []
    for proposal in ledger.proposals.decided(pool, proposers, MOST_EXAMPLES):
        truth = None if proposal.state is State.REJECTED else boxes_of(proposal.labels or "")
        features = risk.describe(proposal.boxes, proposal.candidates, proposal.disagreement)
        lessons.append(_Lesson(features, is_wrong(proposal.boxes, truth, Tolerance(least_iou, proposal.size))))
    if len(proposers) == 1 and (proposer := proposers[0]):
        # What a new proposer would have shown on the images that were reviewed before it came.
        earlier = ledger.proposers.on_reviewed(proposer, pool, MOST_EXAMPLES - len(lessons), shown=False)
        lessons += _lessons_from(workspace, pool, proposer, earlier)
    return lessons


def _lessons_from_validation(workspace: Workspace, pool: str) -> Iterator[_Lesson]:
    for proposer in filter(None, workspace.ledger.proposals.proposers_of_untouched(pool, _WAITING)):
        judged = workspace.ledger.proposers.on_validation(proposer, _MOST_VALIDATION_IMAGES)
        yield from _lessons_from(workspace, pool, proposer, judged)


def _lessons_from(
    workspace: Workspace, pool: str, proposer: int, judged: Sequence[JudgedCandidates]
) -> Iterator[_Lesson]:
    least_iou = workspace.policy(pool).wrong_iou
    if cut := stored_cut(workspace, pool, proposer):
        for candidates, labels, size, disagreement in judged:
            shown = cut.apply(candidates)
            features = risk.describe(shown, candidates, disagreement)
            yield _Lesson(features, is_wrong(shown, boxes_of(labels), Tolerance(least_iou, size)))


def _as_arrays(lessons: Sequence[_Lesson]) -> tuple[Floats, NDArray[np.bool_]]:
    features = np.array([lesson.features for lesson in lessons], dtype=np.float64).reshape(-1, risk.COLUMNS)
    return features, np.array([lesson.was_wrong for lesson in lessons], dtype=bool)
