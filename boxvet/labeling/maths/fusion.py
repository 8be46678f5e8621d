"""Makes one set of candidates from all that is known about an image, with weights that are fitted to reviews.

Four small models run in turn: where each object's sides are, what its class is, how good its box is, and whether a
better box makes it needless. Each corrects a plain default, which is what an unfitted `Fusion` gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats, areas, intersection_areas, iou
from boxvet.labeling.maths.choices import Choices, Observed, fit_coefficients
from boxvet.labeling.maths.edits import ADJUSTABLE_IOU, CHECK, DELETE, DRAW, savings, seconds_saved_by_showing
from boxvet.labeling.maths.grouping import Groups
from boxvet.labeling.maths.right_box import Size, Tolerance
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE, logit

# Moving a side by this times a positive amount makes the box larger.
_OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])
_SAME_OBJECT = 0.5
_SIDE_PENALTY = 0.3
# Added to each class's votes, so that a class for which nobody voted can still win on other evidence.
_BASE_VOTE = 0.02
# Until reviews say otherwise, a class that the prompt names is this much more likely.
_PROMPT_ODDS = 3.0
_RIVAL_CHANCE = 0.2


class Opinion(NamedTuple):
    """What the crop classifier says about each group. The rows of groups that it has not seen are 0."""

    has_seen: NDArray[np.bool_]
    class_scores: Floats
    worth: Floats
    """From about 0 for background to about 1 for a box that fits its object."""


class Evidence(NamedTuple):
    """All that is known about one image before its review."""

    groups: Groups
    size: Size
    is_prompted: NDArray[np.bool_]
    """For each class, whether the image's prompt names it."""
    opinion: Opinion | None = None


class Lesson(NamedTuple):
    evidence: Evidence
    truth: Boxes
    weight: float = 1.0


class Fused(NamedTuple):
    candidates: Boxes
    """A score is the share of a box's drawing time that showing it is expected to save, counted from a deletion.
    Where the class is in doubt, the box comes again with the rival class and a lower score."""
    backers: NDArray[np.bool_]
    """For each candidate and each proposer, whether the proposer had a box there."""
    disagreement: float
    """From 0 if all proposers are equally sure of the same boxes and classes, to 1."""


@dataclass(frozen=True)
class Fusion:
    """The coefficients of each model. None leaves its default."""

    sides: Floats | None = None
    classes: Floats | None = None
    quality: Floats | None = None
    need: Floats | None = None

    def apply(self, evidence: Evidence) -> Fused:
        corners = _corners(evidence.groups, self.sides)
        class_chances = _class_choices(evidence).chances(self.classes)
        boxes = _scored(corners, class_chances, _quality_choices(evidence, corners, class_chances), self.quality)
        boxes = _scored(corners, class_chances, _need_choices(boxes), self.need)
        candidates, rows = _with_rivals(boxes, class_chances)
        return Fused(candidates, evidence.groups.scores[rows] > 0, _disagreement(evidence.groups))


def fit_fusion(lessons: Sequence[Lesson], least_iou: float) -> Fusion:
    lessons = [lesson for lesson in lessons if len(lesson.evidence.groups)]
    if not lessons:
        return Fusion()
    sides = _fit_sides(lessons)
    corners = [_corners(lesson.evidence.groups, sides) for lesson in lessons]

    class_cases = list(map(_observed_classes, lessons, corners, strict=True))
    classes = fit_coefficients(class_cases)
    class_chances = [case.choices.chances(classes) for case in class_cases]

    quality_cases = []
    for lesson, own_corners, chances in zip(lessons, corners, class_chances, strict=True):
        choices = _quality_choices(lesson.evidence, own_corners, chances)
        boxes = _scored(own_corners, chances, choices, None)
        seconds = savings(boxes, lesson.truth, Tolerance(least_iou, lesson.evidence.size)).max(axis=1, initial=0)
        quality_cases.append(_observed_savings(choices, seconds, lesson.weight))
    quality = fit_coefficients(quality_cases)

    need_cases = []
    for lesson, own_corners, chances, case in zip(lessons, corners, class_chances, quality_cases, strict=True):
        boxes = _scored(own_corners, chances, case.choices, quality)
        seconds = seconds_saved_by_showing(boxes, lesson.truth, Tolerance(least_iou, lesson.evidence.size))
        need_cases.append(_observed_savings(_need_choices(boxes), seconds + CHECK + DELETE, lesson.weight))
    return Fusion(sides, classes, quality, fit_coefficients(need_cases))


def _lengths(corners: Floats) -> Floats:
    """For each side, the box's length in the direction in which that side moves."""
    return np.tile(corners[:, 2:] - corners[:, :2], 2).clip(min=1e-6)


def _side_features(groups: Groups) -> Floats:
    """Groups x sides x features: how far out each proposer puts the side, and whether it has a say at all."""
    mean = groups.mean_corners
    reaches = (groups.corners - mean[:, None]) * _OUTWARDS / _lengths(mean)[:, None]
    shares = np.broadcast_to(groups.shares[:, :, None], reaches.shape)
    return np.concatenate([shares * reaches, (shares > 0) * reaches, shares], axis=1).transpose(0, 2, 1)


def _corners(groups: Groups, coefficients: Floats | None) -> Floats:
    mean = groups.mean_corners
    if coefficients is None:
        return mean
    moves = (_side_features(groups) @ coefficients).clip(-0.4, 0.4)
    return np.asarray(mean + moves * _OUTWARDS * _lengths(mean)).clip(0, 1)


def _fit_sides(lessons: Sequence[Lesson]) -> Floats | None:
    from sklearn.linear_model import Ridge

    features, moves, weights = [], [], []
    for (groups, *_), truth, weight in lessons:
        mean = groups.mean_corners
        rows, true_rows = _matches(mean, truth, _SAME_OBJECT)
        features.append(_side_features(groups)[rows])
        moves.append((truth.xyxy[true_rows] - mean[rows]) * _OUTWARDS / _lengths(mean[rows]))
        weights.append(weight * groups.joint_scores[rows])
    all_moves = np.concatenate(moves).ravel()
    if not len(all_moves):
        return None
    all_features = np.concatenate(features).reshape(len(all_moves), -1)
    all_weights = np.concatenate(weights).repeat(4)
    model = Ridge(_SIDE_PENALTY, fit_intercept=False).fit(all_features, all_moves, all_weights)
    # What counts is to get many sides close, so a second fit pays less heed to those that stay far off.
    misses = np.abs(all_moves - model.predict(all_features))
    return np.asarray(model.fit(all_features, all_moves, all_weights / (1 + (misses / 0.08) ** 2)).coef_)


def _matches(corners: Floats, truth: Boxes, least_iou: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The boxes that lie on a true one, and which one that is."""
    overlaps = iou(corners, truth.xyxy)
    rows = np.flatnonzero(overlaps.max(axis=1, initial=0) >= least_iou)
    return rows, overlaps[rows].argmax(axis=1) if len(rows) else rows


def _class_choices(evidence: Evidence) -> Choices:
    votes = evidence.groups.votes.transpose(0, 2, 1).astype(np.float64)
    log_votes = np.log(votes.sum(axis=2) + _BASE_VOTE)
    is_prompted = np.broadcast_to(evidence.is_prompted, log_votes.shape)
    features = [votes, log_votes, is_prompted]
    if evidence.opinion:
        features.append(5 * evidence.opinion.class_scores)
    return Choices(log_votes + np.log(_PROMPT_ODDS) * is_prompted, np.dstack(features))


def _observed_classes(lesson: Lesson, corners: Floats) -> Observed:
    choices = _class_choices(lesson.evidence)
    rows, true_rows = _matches(corners, lesson.truth, ADJUSTABLE_IOU)
    outcomes = np.zeros_like(choices.defaults)
    outcomes[rows, lesson.truth.classes[true_rows]] = 1
    return Observed(choices, outcomes, lesson.weight)


def _quality_choices(evidence: Evidence, corners: Floats, class_chances: Floats) -> Choices:
    groups = evidence.groups
    scores, default = groups.scores, logit(groups.joint_scores)
    has_box = scores > 0
    agreements = iou(corners[:, None], groups.corners)[:, 0]
    log_side = np.log(np.sqrt(areas(corners)).clip(min=1e-3) / 0.1)
    features = [
        has_box,
        ~has_box & groups.has_looked,
        has_box * logit(scores),
        has_box * 5 * (agreements - 0.8),
        default,
        class_chances.max(axis=1),
        evidence.is_prompted[class_chances.argmax(axis=1)],
        np.full(len(groups), evidence.is_prompted.any()),
        log_side,
        log_side**2,
        (np.abs(corners - 0.5) > 0.495).any(axis=1),  # It touches the image's edge.
    ]
    if evidence.opinion:
        features += [evidence.opinion.has_seen, 5 * evidence.opinion.worth]
    return Choices.yes_or_no(default, np.column_stack(features).astype(np.float64))


def _need_choices(boxes: Boxes) -> Choices:
    """A box is needless if a better one lies on it, around it or inside it."""
    better = np.where(boxes.scores > boxes.scores[:, None], boxes.scores, 0)
    shared, own_areas = intersection_areas(boxes.xyxy, boxes.xyxy), areas(boxes.xyxy).clip(min=1e-12)
    overlaps = (iou(boxes.xyxy, boxes.xyxy), shared / own_areas[:, None], shared / own_areas)
    features = [5 * (overlap**2 * better).max(axis=1, initial=0) for overlap in overlaps]
    features += [5 * (overlaps[0] * (better > 0)).max(axis=1, initial=0), logit(boxes.scores), np.ones(len(boxes))]
    features.append(~better.any(axis=1))
    return Choices.yes_or_no(logit(boxes.scores), np.column_stack(features))


def _observed_savings(choices: Choices, seconds: Floats, weight: float) -> Observed:
    """`seconds` are counted from the cost of a box that must be deleted."""
    share = seconds / (DELETE + DRAW)
    return Observed(choices, np.column_stack([share, 1 - share]), weight)


def _scored(corners: Floats, class_chances: Floats, choices: Choices, coefficients: Floats | None) -> Boxes:
    return Boxes(corners, class_chances.argmax(axis=1), choices.chances(coefficients)[:, 0])


def _with_rivals(boxes: Boxes, class_chances: Floats) -> tuple[Boxes, NDArray[np.intp]]:
    """The candidates worth keeping, most confident first, and the group of each."""
    is_own_class = np.arange(class_chances.shape[1]) == boxes.classes[:, None]
    rows, classes = np.nonzero(is_own_class | (class_chances >= _RIVAL_CHANCE))
    scores = boxes.scores[rows] * np.where(is_own_class, 1, class_chances)[rows, classes]
    candidates = replace(boxes[rows], classes=classes, scores=scores.round(5)).clipped()
    kept = np.flatnonzero(candidates.has_area() & (scores >= LEAST_CONFIDENCE))
    kept = kept[np.argsort(-scores[kept], kind="stable")]
    return candidates[kept], rows[kept]


def _disagreement(groups: Groups) -> float:
    """The widest gap between two proposers' confidences in one object and class."""
    votes = groups.votes[:, groups.has_looked]
    return round(float(np.ptp(votes, axis=1).max()), 3) if votes.size else 0.0
