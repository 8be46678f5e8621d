"""Keeps a certificate from covering a class that the teacher gets wrong. docs/effort.md has the argument.

A bound on the whole pool leaves room for a rare class to be wrong throughout.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxvet.boxes import Boxes, Integers
from boxvet.labeling.maths.bound import Flags, Sample, allowed_wrong
from boxvet.labeling.maths.edits import is_wrong
from boxvet.labeling.maths.right_box import Tolerance

_LEAST_CLASS_ERROR = 0.2
# What a right draw adds to the evidence, as a share of the class's limit. It is about the mean of `bound._GAPS`.
_EVIDENCE_OF_A_DRAW = 0.7


class ImageClasses(NamedTuple):
    proposed: frozenset[int]
    true: frozenset[int] = frozenset()
    """Empty until a reviewer has decided."""
    wrong: frozenset[int] = frozenset()
    """The proposed classes whose boxes were not all right; every one, if the image was rejected."""


@dataclass(frozen=True)
class HeldBack:
    """A class that reviews have not yet shown the teacher to handle."""

    class_id: int
    places: Integers
    """Where in the sample's list the images are in which it is proposed."""
    unseen: int
    reviews_left: int
    """A forecast."""


def reviewed_classes(proposal: Boxes, truth: Boxes, tolerance: Tolerance) -> ImageClasses:
    proposed = frozenset(proposal.classes.tolist())
    wrong = frozenset(
        class_id
        for class_id in proposed
        if is_wrong(proposal[proposal.classes == class_id], truth[truth.classes == class_id], tolerance)
    )
    return ImageClasses(proposed, frozenset(truth.classes.tolist()), wrong)


def class_error(max_error: float) -> float:
    """The share of a class's unseen images in which that class may be wrong."""
    return max(_LEAST_CLASS_ERROR, 2 * max_error)


def overlooked_classes(images: Sequence[ImageClasses]) -> dict[int, int]:
    """The classes that the teacher lacked in most reviewed images that have them, and how many images have them.

    No proposal tells which unseen images have such a class, so those cannot be held back.
    """
    found = Counter(class_id for image in images for class_id in image.true)
    missed = Counter(class_id for image in images for class_id in image.true - image.proposed)
    return {class_id: found[class_id] for class_id in sorted(missed) if 2 * missed[class_id] > found[class_id]}


def held_back_classes(
    sample: Sample, images: Sequence[ImageClasses], order: Integers, allowed: int, limit: float, risk: float
) -> list[HeldBack]:
    """The classes that may be wrong in more than a share `limit` of their unseen images.

    `allowed` is the pool's own limit. `order` lists the sample's places in the order in which classes are tested, and
    `sample` says which of them count as draws.
    """
    places_of = defaultdict(list)
    for place in order.tolist():
        for class_id in images[place].proposed:
            places_of[class_id].append(place)
    held_back = []
    for class_id, own_places in sorted(places_of.items()):
        places = np.array(own_places)
        unseen = int(sample.unseen[places].sum())
        allowed_in_class = allowed_wrong(limit, unseen)
        # A class this common needs no test of its own: it cannot exceed its limit unless the pool exceeds its own.
        if not unseen or allowed_in_class >= allowed:
            continue
        wrong = np.array([class_id in images[place].wrong for place in own_places])
        own = _sample_of_class(sample, places, wrong, limit)
        missing_evidence = -math.log(risk) - own.evidence(allowed_in_class)
        if missing_evidence > 0:
            held_back.append(HeldBack(class_id, places, unseen, _reviews_left(own, missing_evidence, limit)))
    return held_back


def _sample_of_class(sample: Sample, places: Integers, wrong: Flags, limit: float) -> Sample:
    """The part of a sample in which a class is proposed.

    That is a valid sample too, since a draw that shows the class is a uniform draw from the class's images.
    """
    decided = (sample.right | sample.wrong)[places]
    settled = int((places < sample.settled).sum())
    stake = allowed_wrong(limit, len(places)) + 1
    return Sample(sample.drawn[places], decided & ~wrong, wrong, sample.unseen[places], settled, stake)


def _reviews_left(sample: Sample, missing_evidence: float, limit: float) -> int:
    unseen = int(sample.unseen.sum())
    wrong_draws = (sample.drawn & sample.wrong).sum()
    right_draws = (sample.drawn & sample.right).sum()
    if wrong_draws > limit * (wrong_draws + right_draws):
        return unseen
    return min(unseen, math.ceil(missing_evidence / (_EVIDENCE_OF_A_DRAW * limit)))
