"""Trains the teacher further on the reviews so far, and keeps the result only if it would save time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from boxvet.errors import BoxvetError
from boxvet.labeling.maths.thresholds import Example
from boxvet.labeling.maths.trial import Cost, compare, held_out_costs
from boxvet.labeling.proposals.judging_set import HELD_OUT_SHARE, Judged, is_held_out, reviewed_images
from boxvet.labeling.proposals.proposer import candidates_of
from boxvet.labeling.proposals.teacher import Teacher, current_teacher, register
from boxvet.labeling.proposals.teacher_training import fit_teacher
from boxvet.labeling.proposals.thresholds import MOST_EXAMPLES
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import TeacherSettings
from boxvet.workspace.ledger.tables.teachers import REFITTED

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
    seconds_before: float
    seconds_after: float
    """The modelled time of those edits, which decides."""
    adopted: bool


def refit(workspace: Workspace, pools: Sequence[str], settings: TeacherSettings, seed: int = 0) -> Trial:
    with workspace.lock("teacher") as lock:
        old = current_teacher(workspace)
        assert old
        taught, held_out = _split_reviews(workspace, pools)
        origin = f"{REFITTED} from teacher {old.id} on {len(taught)} reviews"
        new = fit_teacher(lock, workspace.real_images("train") + taught, old.weights, settings, origin, seed)
        new = replace(new, taught=old.taught | {image.id for image in taught})
        old_examples, new_examples = (_examples(workspace, teacher, held_out) for teacher in (old, new))
        before, after = (_costs(workspace, pools[0], examples) for examples in (old_examples, new_examples))
        comparison = compare(before, after)
        if comparison.wins():
            # It has not learnt from the held-out reviews, so its thresholds can be chosen on them.
            found = [(image.id, example.candidates) for image, example in zip(held_out, new_examples, strict=True)]
            new = register(workspace, new, found)
        return Trial(
            new,
            trained_on=len(taught),
            held_out=len(held_out),
            edits_before=sum(cost.work.edits for cost in before),
            edits_after=sum(cost.work.edits for cost in after),
            seconds_before=comparison.seconds_before,
            seconds_after=comparison.seconds_after,
            adopted=comparison.wins(),
        )


def _split_reviews(workspace: Workspace, pools: Sequence[str]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    reviewed = sorted({image.name: image for pool in pools for image in reviewed_images(workspace, pool)}.values())
    held_out = [image for image in reviewed if is_held_out(workspace, image)]
    taught = [image for image in reviewed if not is_held_out(workspace, image)]
    if len(held_out) < _FEWEST_HELD_OUT or not taught:
        raise BoxvetError(
            f"There are {len(reviewed)} reviewed images, too few to learn from and to judge the result on. "
            f"Refit once about {round(2 * _FEWEST_HELD_OUT / HELD_OUT_SHARE)} are reviewed."
        )
    return taught, held_out[:MOST_EXAMPLES]


def _examples(workspace: Workspace, teacher: Teacher, images: Sequence[LabelledImage]) -> list[Example]:
    candidates = candidates_of(workspace, teacher, images, "Comparing the teachers")
    return [Judged(image).example(boxes) for image, boxes in zip(images, candidates, strict=True)]


def _costs(workspace: Workspace, pool: str, examples: Sequence[Example]) -> list[Cost]:
    least_iou = workspace.policy(pool).wrong_iou
    return held_out_costs(examples, len(workspace.classes), least_iou, workspace.config.prelabel.conf)
