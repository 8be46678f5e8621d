"""Orders a pool's untouched images so that those most likely to be wrong come first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats
from boxvet.console import tracked
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths import risk
from boxvet.labeling.maths.edits import CHECK, LOOK, is_wrong
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.proposals.thresholds import MOST_EXAMPLES, stored_cut, validation_examples
from boxvet.terms import State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.pools import Ranking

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
        features.append(risk.describe(boxes, proposal.candidates))
        seconds.append(LOOK + CHECK * len(boxes))
    lessons = [*reviews, *_lessons_from_validation(workspace, pool)]
    risks = risk.assess(np.array(features), *_as_arrays(lessons), ranking is Ranking.LEARNED)
    return [Ranked(waiting[index].image, risks.chances[index], seconds[index]) for index in risks.order]


def _lessons_from_reviews(workspace: Workspace, pool: str) -> list[_Lesson]:
    """Only about the teachers whose proposals are still waiting."""
    proposals = workspace.ledger.proposals
    least_iou = workspace.policy(pool).wrong_iou
    lessons = []
    for proposal in proposals.decided(pool, proposals.teachers_of_untouched(pool, _WAITING), MOST_EXAMPLES):
        truth = None if proposal.state is State.REJECTED else boxes_of(proposal.labels or "")
        lessons.append(_lesson(proposal.boxes, proposal.candidates, truth, Tolerance(least_iou, proposal.size)))
    return lessons


def _lessons_from_validation(workspace: Workspace, pool: str) -> Iterator[_Lesson]:
    least_iou = workspace.policy(pool).wrong_iou
    for teacher in workspace.ledger.proposals.teachers_of_untouched(pool, _WAITING):
        if teacher and (cut := stored_cut(workspace, pool, teacher)):
            for example in validation_examples(workspace, teacher, _MOST_VALIDATION_IMAGES):
                shown = cut.apply(example.candidates)
                yield _lesson(shown, example.candidates, example.truth, Tolerance(least_iou, example.size))


def _lesson(shown: Boxes, candidates: Boxes, truth: Boxes | None, tolerance: Tolerance) -> _Lesson:
    return _Lesson(risk.describe(shown, candidates), is_wrong(shown, truth, tolerance))


def _as_arrays(lessons: Sequence[_Lesson]) -> tuple[Floats, NDArray[np.bool_]]:
    features = np.array([lesson.features for lesson in lessons], dtype=np.float64).reshape(-1, risk.COLUMNS)
    return features, np.array([lesson.was_wrong for lesson in lessons], dtype=bool)
