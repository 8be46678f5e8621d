"""How likely a proposal is to be wrong."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats, areas, iou
from boxvet.labeling.maths.thresholds import logit

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

COLUMNS = 9
_SAME_OBJECT = 0.3
_FOLDS = 5
# With fewer right or wrong reviews than this, a comparison of two models is noise.
_FEWEST_OF_A_KIND = 15
# Of the columns that `describe` gives.
_MEAN_CONFIDENCE = 0
_CONFIDENCE_ONLY = slice(0, 2)


def mean_confidence(proposal: Boxes) -> float:
    """0 with no box, which puts such images first."""
    return float(proposal.scores.mean()) if len(proposal) else 0.0


def unshown(proposal: Boxes, candidates: Boxes) -> Boxes:
    """The candidates that lie where no box is shown."""
    return candidates[np.asarray((iou(candidates.xyxy, proposal.xyxy) < _SAME_OBJECT).all(axis=1))]


def describe(proposal: Boxes, candidates: Boxes, disagreement: float = 0.0) -> list[float]:
    """The row that the models take. The first two values are all that the plain one sees."""
    hidden = unshown(proposal, candidates).scores
    return [
        mean_confidence(proposal),
        not len(proposal),
        proposal.scores.min(initial=1),
        hidden.max(initial=0),
        np.log1p(hidden.sum()),
        np.log1p(len(proposal)),
        np.triu(iou(proposal.xyxy, proposal.xyxy), 1).max(initial=0),
        np.sqrt(areas(proposal.xyxy).min(initial=1)),
        disagreement,
    ]


@dataclass(frozen=True)
class Risks:
    chances: Floats
    """Of each image, that it is wrong."""
    order: NDArray[np.intp]
    """Riskiest first."""


def assess(unseen: Floats, known: Floats, wrong: NDArray[np.bool_], learned: bool) -> Risks:
    """Ranks the rows of `unseen`, by a model that is fitted to the `known` rows and whether they were `wrong`.

    Unless `learned`, the order is by mean confidence, and the model only turns that into chances.
    """
    columns = slice(None) if learned else _CONFIDENCE_ONLY
    model = _fit(known, wrong, columns)
    chances = model.predict_proba(_scaled(unseen)[:, columns])[:, 1]
    safety = -chances if learned else unseen[:, _MEAN_CONFIDENCE]
    return Risks(chances, np.argsort(safety, kind="stable"))


def learning_wins(reviewed: Floats, wrong: NDArray[np.bool_]) -> bool:
    """Whether the full model beats mean confidence on reviews that it was not fitted to.

    It must rank better, and its log loss must be lower by a standard error. Ranking alone would flatter it, since
    these images were chosen by the other's score.
    """
    if min(wrong.sum(), (~wrong).sum()) < _FEWEST_OF_A_KIND:
        return False
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedKFold

    plain, full = np.empty((2, len(wrong)))
    for fitted, held_out in StratifiedKFold(_FOLDS, shuffle=True, random_state=0).split(reviewed, wrong):
        for chances, learned in ((plain, False), (full, True)):
            chances[held_out] = assess(reviewed[held_out], reviewed[fitted], wrong[fitted], learned).chances
    gains = np.log(np.where(wrong, full / plain, (1 - full) / (1 - plain)))
    standard_error = gains.std() / np.sqrt(len(gains))
    ranks_better = roc_auc_score(wrong, full) > roc_auc_score(wrong, -reviewed[:, _MEAN_CONFIDENCE])
    return bool(ranks_better and gains.mean() > standard_error)


def _scaled(rows: Floats) -> Floats:
    """Brings the columns to similar ranges, since the regression has one penalty for all of them."""
    confidence = logit(rows[:, _MEAN_CONFIDENCE].clip(0.2, 0.98))
    return np.column_stack([2 * confidence, 3 * rows[:, 1:]])


def _fit(rows: Floats, wrong: NDArray[np.bool_], columns: slice) -> LogisticRegression:
    from sklearn.linear_model import LogisticRegression

    # Two imaginary images, so that a model exists before both kinds have been seen.
    doubtful, sure = (Boxes.from_rows([[0, 0, 0, 0.3, 0.3, score]]) for score in (0.3, 0.95))
    rows = np.vstack([rows, describe(doubtful, doubtful), describe(sure, sure)])
    return LogisticRegression(solver="newton-cholesky").fit(_scaled(rows)[:, columns], [*wrong, True, False])
