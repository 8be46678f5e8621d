"""Trains the teacher further on the reviews so far, and keeps the result only if it would save edits."""

from collections.abc import Sequence
from dataclasses import dataclass

from boxvet.boxes import Boxes
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.edits import work
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE, Cut, Example, choose_cut
from boxvet.labeling.proposals.proposals import PROPOSED, UNTOUCHED, set_proposal, store_candidates
from boxvet.labeling.proposals.teacher import REFITTED, Teacher, candidates_of, current_teacher, fit_teacher, register
from boxvet.labeling.proposals.thresholds import MOST_EXAMPLES, pool_cut, with_validation
from boxvet.shuffle import is_among
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import TeacherSettings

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
    with workspace.lock("teacher"):
        old = current_teacher(workspace)
        assert old
        taught, held_out = _split_reviews(workspace, pools)
        real, validation = workspace.real_images("train"), workspace.real_images("val")
        origin = f"{REFITTED} from teacher {old.id} on {len(taught)} reviews"
        new = fit_teacher(workspace, real + taught, old.weights, settings, origin, seed)
        images = held_out + validation
        before, after = (candidates_of(workspace, teacher, images, "Comparing the teachers") for teacher in (old, new))
        edits = [_edits(workspace, pools, candidates, images, len(held_out)) for candidates in (before, after)]
        trial = Trial(new, len(taught), len(held_out), *edits)
        if not trial.adopted:
            return trial
        new = register(workspace, new, zip((image.id for image in held_out), after, strict=False))
        return Trial(new, len(taught), len(held_out), *edits)


def _split_reviews(workspace: Workspace, pools: Sequence[str]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """By hash, so that an image which is held out once is never taught."""
    reviewed = {
        row[0]: LabelledImage(*row)
        for pool in pools
        for row in workspace.db.execute(
            """SELECT id || suffix, width, height, labels FROM members JOIN images ON id = image
            WHERE pool = ? AND state IN ('accepted', 'corrected', 'empty')
                AND image NOT IN (SELECT image FROM real_images)""",
            [pool],
        )
    }
    held_out = [image for image in reviewed.values() if is_among(image.id, _HELD_OUT, f"refit {workspace.id}")]
    taught = [reviewed[name] for name in sorted(reviewed.keys() - {image.name for image in held_out})]
    if len(held_out) < _FEWEST_HELD_OUT or not taught:
        raise BoxvetError(
            f"There are {len(reviewed)} reviewed images, too few to learn from and to judge the result on. "
            f"Refit once about {round(2 * _FEWEST_HELD_OUT / _HELD_OUT)} are reviewed."
        )
    return taught, held_out[:MOST_EXAMPLES]


def _edits(
    workspace: Workspace, pools: Sequence[str], candidates: list[Boxes], images: list[LabelledImage], held_out: int
) -> int:
    """On the first `held_out` images. Each half of them is cut with thresholds that were chosen without it."""
    examples = [
        Example(boxes, boxes_of(image.labels), (image.width, image.height))
        for boxes, image in zip(candidates, images, strict=True)
    ]
    halves, validation = (examples[:held_out:2], examples[1:held_out:2]), examples[held_out:]
    least_iou, conf = workspace.policy(pools[0]).wrong_iou, workspace.config.prelabel.conf
    edits = 0
    for judged, other in (halves, halves[::-1]):
        if conf:
            cut = Cut.fixed(conf, len(workspace.classes))
        else:
            cut = choose_cut(with_validation(other, validation), len(workspace.classes), least_iou)
        for example in judged:
            edits += work(cut.apply(example.candidates), example.truth, Tolerance(least_iou, example.size)).edits
    return edits


def renew_proposals(workspace: Workspace, pool: str, teacher: Teacher) -> int:
    """Have `teacher` propose anew for the untouched images that other teachers proposed for. Returns how many."""
    renewable = f"members.pool = ? AND teacher != ? AND state != 'certified' AND {UNTOUCHED}"
    query = (
        f"SELECT id || suffix, width, height, conf FROM {PROPOSED} JOIN images ON id = members.image WHERE {renewable}"
    )
    rows = workspace.db.execute(query, [pool, teacher.id]).fetchall()
    if rows:
        note(f"Renewing the proposals of {pool} that nobody has touched.")
    images = [LabelledImage(name, width, height, "") for name, width, height, _ in rows]
    least = min([LEAST_CONFIDENCE, *(row["conf"] for row in rows if row["conf"])])
    found = list(zip(images, rows, candidates_of(workspace, teacher, images, "Proposing boxes", least), strict=True))
    renewed = 0
    # In one go, so that no pull starts a sample of half-renewed images.
    with workspace.lock_pool(pool), workspace.transaction():
        chosen = pool_cut(workspace, pool, teacher.id)
        query = f"SELECT image FROM members WHERE {renewable}"
        still_untouched = {image for (image,) in workspace.db.execute(query, [pool, teacher.id])}
        for image, row, candidates in found:
            if image.id in still_untouched:
                store_candidates(workspace, teacher.id, [(image.id, candidates)])
                cut = Cut.fixed(row["conf"], len(workspace.classes)) if row["conf"] else chosen
                renewed += set_proposal(workspace, pool, image.id, teacher.id, candidates, cut)
    return renewed
