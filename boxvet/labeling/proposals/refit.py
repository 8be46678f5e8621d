"""Trains the teacher further on the reviews so far, and keeps the result only if it would save edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from boxvet.errors import BoxvetError
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.edits import work
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.maths.thresholds import Cut, Example, choose_cut
from boxvet.labeling.proposals.teacher import Teacher, candidates_of, current_teacher, fit_teacher, register
from boxvet.labeling.proposals.thresholds import MOST_EXAMPLES, with_validation
from boxvet.shuffle import is_among
from boxvet.terms import CONFIRMED
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import TeacherSettings
from boxvet.workspace.ledger.tables.teachers import REFITTED

_HELD_OUT = 0.25
_FEWEST_HELD_OUT = 4


@dataclass(frozen=True)
class Trial:
    teacher: Teacher
    """The new one."""
    trained_on: int
    held_out: int
    """Reviews."""
    edits_before: int
    edits_after: int
    """What the held-out images would need under each teacher."""

    @property
    def adopted(self) -> bool:
        return self.edits_after < self.edits_before


def refit(workspace: Workspace, pools: Sequence[str], settings: TeacherSettings, seed: int = 0) -> Trial:
    with workspace.lock("teacher") as lock:
        old = current_teacher(workspace)
        assert old
        taught, held_out = _split_reviews(workspace, pools)
        real, validation = workspace.real_images("train"), workspace.real_images("val")
        origin = f"{REFITTED} from teacher {old.id} on {len(taught)} reviews"
        new = fit_teacher(lock, real + taught, old.weights, settings, origin, seed)
        old_examples, new_examples = (_examples(workspace, teacher, held_out + validation) for teacher in (old, new))
        trial = Trial(
            new,
            trained_on=len(taught),
            held_out=len(held_out),
            edits_before=_edits(workspace, pools[0], old_examples[: len(held_out)], old_examples[len(held_out) :]),
            edits_after=_edits(workspace, pools[0], new_examples[: len(held_out)], new_examples[len(held_out) :]),
        )
        if not trial.adopted:
            return trial
        # It has not learnt from the held-out reviews, so its thresholds can be chosen on them.
        candidates = [(image.id, example.candidates) for image, example in zip(held_out, new_examples, strict=False)]
        return replace(trial, teacher=register(workspace, new, candidates))


def _split_reviews(workspace: Workspace, pools: Sequence[str]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """By hash, so that an image which is held out once is never taught."""
    real_images = workspace.ledger.real.sources()
    reviewed = {
        image.name: image
        for pool in pools
        for image in workspace.ledger.members.labelled(pool, CONFIRMED)
        if image.id not in real_images
    }
    held_out = [image for image in reviewed.values() if is_among(image.id, _HELD_OUT, f"refit {workspace.id}")]
    taught = [reviewed[name] for name in sorted(reviewed.keys() - {image.name for image in held_out})]
    if len(held_out) < _FEWEST_HELD_OUT or not taught:
        raise BoxvetError(
            f"There are {len(reviewed)} reviewed images, too few to learn from and to judge the result on. "
            f"Refit once about {round(2 * _FEWEST_HELD_OUT / _HELD_OUT)} are reviewed."
        )
    return taught, held_out[:MOST_EXAMPLES]


def _examples(workspace: Workspace, teacher: Teacher, images: Sequence[LabelledImage]) -> list[Example]:
    candidates = candidates_of(workspace, teacher, images, "Comparing the teachers")
    return [
        Example(boxes, boxes_of(image.labels), (image.width, image.height))
        for boxes, image in zip(candidates, images, strict=True)
    ]


def _edits(workspace: Workspace, pool: str, reviews: list[Example], validation: list[Example]) -> int:
    """How many the reviews would need. Each half of them is cut with thresholds that were chosen without it."""
    least_iou = workspace.policy(pool).wrong_iou
    fixed_threshold = workspace.config.prelabel.conf
    even, odd = reviews[::2], reviews[1::2]
    edits = 0
    for judged, other in ((even, odd), (odd, even)):
        if fixed_threshold:
            cut = Cut.fixed(fixed_threshold, len(workspace.classes))
        else:
            cut = choose_cut(with_validation(other, validation), len(workspace.classes), least_iou)
        for example in judged:
            edits += work(cut.apply(example.candidates), example.truth, Tolerance(least_iou, example.size)).edits
    return edits
