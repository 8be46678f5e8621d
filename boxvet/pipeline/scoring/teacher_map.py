"""The teacher's mAP on a pool.

People review the riskiest images first, so unless they have seen all, what they saw is no fair sample. The random
draws behind the error bound then stand in for the images that nobody saw.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.pool.contents import usable_images
from boxvet.labeling.proposals.proposer import candidates_of
from boxvet.labeling.proposals.teacher import SCORING_CONFIDENCE, Teacher, current_teacher
from boxvet.metrics.catalogue import Scores, Undefined
from boxvet.metrics.detection import resampled_map
from boxvet.metrics.matching import detection_limit
from boxvet.models.encoders.cache import open_cache
from boxvet.terms import OPEN, State
from boxvet.workspace import LabelledImage, Workspace

_MOST_IMAGES_SCORED = 5000
_FEWEST_DRAWS = 10
_UNSEEN = (*OPEN, State.CERTIFIED)


def teacher_scores(workspace: Workspace, pool: str, cache: Path) -> Scores:
    """`teacher_map`, by the latest teacher that has learnt from no pool."""
    scores = Scores()
    scores.attempt(["teacher_map"], lambda: [_teacher_map(workspace, pool, cache)])
    return scores


def _teacher_map(workspace: Workspace, pool: str, cache: Path) -> float:
    teacher = current_teacher(workspace, refitted=False)
    if teacher is None:
        raise Undefined("there is no teacher")
    weights = review_weights(workspace, pool)
    reviewed = [image for image in usable_images(workspace, pool) if not image.certified]
    # Names are hashes, so the first are a random sample.
    images = sorted(image for image in reviewed if weights.get(image.id, 1) > 0)[:_MOST_IMAGES_SCORED]
    if not images:
        raise Undefined("no image is reviewed")
    truth = [boxes_of(image.labels) for image in images]
    predicted = _predictions(
        workspace, teacher, images, detection_limit(truth), cache, f"Running the teacher on {pool}"
    )
    counts = np.array([[weights.get(image.id, 1) for image in images]], dtype=float)
    # Only the proportions matter, and the lightest image must count as a whole one.
    return float(resampled_map(truth, predicted, len(workspace.classes), (), counts / counts.min())[0])


def review_weights(workspace: Workspace, pool: str) -> dict[str, float]:
    """For how many of the pool's images each one of its sample stands. Any other stands for itself."""
    samples = workspace.ledger.samples
    unseen = workspace.ledger.members.ids(pool, _UNSEEN)
    if not unseen:
        return {}
    sample, entries = samples.find(pool), samples.entries(pool)
    images = [entry.image for entry in entries]
    is_draw = np.array([entry.is_drawn and entry.image not in unseen for entry in entries], dtype=bool)
    if sample:
        # The rest of the list may yet be planned anew, so its draws do not count.
        is_draw[sample.settled :] = False
    if not unseen.issubset(images) or is_draw.sum() < _FEWEST_DRAWS:
        raise Undefined("the images reviewed so far are no fair sample of the pool")
    return dict(zip(images, draw_weights(is_draw).tolist(), strict=True))


def draw_weights(is_draw: NDArray[np.bool_]) -> Floats:
    """Des Raj's estimator, for a list in which a draw was picked uniformly from itself and all that follow.

    Each draw gives an unbiased picture of the list: the images before it, and itself for all the rest. These weights
    are the mean of those pictures.
    """
    later_draws = is_draw.sum() - np.cumsum(is_draw)
    images_left = len(is_draw) - np.arange(len(is_draw))
    return np.asarray((later_draws + is_draw * images_left) / is_draw.sum())


def _predictions(
    workspace: Workspace, teacher: Teacher, images: Sequence[LabelledImage], limit: int, cache: Path, title: str
) -> list[Boxes]:
    """At most `limit` of each class in an image, as no more count."""
    with open_cache(cache / f"teacher-{teacher.id}-{workspace.config.precision}-{limit}.sqlite") as kept:
        known = kept.keys()
        missing = [image for image in images if image.id not in known]
        found = candidates_of(workspace, teacher, missing, title, SCORING_CONFIDENCE)
        kept.put(
            (image.id, _first_of_each_class(boxes, limit).to_rows())
            for image, boxes in zip(missing, found, strict=True)
        )
        return [Boxes.from_rows(kept.get(image.id).reshape(-1, 6).tolist()) for image in images]


def _first_of_each_class(boxes: Boxes, limit: int) -> Boxes:
    is_kept = np.ones(len(boxes), dtype=bool)
    for class_id in np.unique(boxes.classes):
        is_kept[np.flatnonzero(boxes.classes == class_id)[limit:]] = False
    return boxes[is_kept]
