"""The images whose true boxes are known, from which a pool's fusion learns and on which its improvements are judged."""

from collections.abc import Collection
from typing import NamedTuple

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.thresholds import Example
from boxvet.labeling.proposals.thresholds import VALIDATION_WORTH
from boxvet.shuffle import is_among
from boxvet.workspace import LabelledImage, Workspace

HELD_OUT_SHARE = 0.25
"""Of the reviews. No network ever learns from these."""
# The validation split is left out once it would weigh less than this many reviews.
_LEAST_VALIDATION_WORTH = 3


class Judged(NamedTuple):
    image: LabelledImage
    weight: float = 1.0
    is_review: bool = True
    """Else it is of the validation split."""

    @property
    def truth(self) -> Boxes:
        return boxes_of(self.image.labels)

    def example(self, candidates: Boxes) -> Example:
        return Example(candidates, self.truth, (self.image.width, self.image.height), self.weight)


def is_held_out(workspace: Workspace, image: LabelledImage) -> bool:
    """By hash, so that an image which is held out once is never taught."""
    return is_among(image.id, HELD_OUT_SHARE, f"refit {workspace.id}")


def reviewed_images(workspace: Workspace, pool: str) -> list[LabelledImage]:
    """The latest reviews first. Copies of real images are left out, as the teacher has learnt those."""
    real_images = workspace.ledger.real.sources()
    return [image for image in workspace.ledger.members.confirmed(pool) if image.id not in real_images]


def judging_set(
    workspace: Workspace, pool: str, limit: int, taught: Collection[str] = (), validation: bool = True
) -> list[Judged]:
    """At most `limit` reviews that are not among the `taught`, and as many validation images.

    Those are real and the pool's are not, so they count for less and less as the reviews grow.
    """
    reviews = [image for image in reviewed_images(workspace, pool) if image.id not in taught][:limit]
    judged = [Judged(image) for image in reviews]
    worth = VALIDATION_WORTH**2 / (VALIDATION_WORTH + len(reviews))
    if validation and worth >= _LEAST_VALIDATION_WORTH:
        # What a detector finds in a crowd region is neither right nor wrong.
        real = sorted(image for image in workspace.real_images("val") if not image.crowds)[:limit]
        weight = min(1.0, worth / len(real)) if reviews and real else 1.0
        judged += [Judged(image, weight, is_review=False) for image in real]
    return judged
