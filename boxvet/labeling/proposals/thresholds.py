"""Keeps a pool's thresholds at what its reviews show to be cheapest. Call inside a transaction."""

from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.thresholds import Cut, Example, choose_cut, correction_seconds
from boxvet.labeling.proposals.proposals import UNTOUCHED, set_proposal, store_cut, stored_boxes, stored_cut
from boxvet.workspace import Workspace

MOST_EXAMPLES = 1500
# Once a pool has reviews, the validation split weighs as much as this many of them.
_VALIDATION_WORTH = 20
_LEAST_SECONDS_SAVED = 10


def _example(candidates: str, labels: str, width: int, height: int) -> Example:
    return Example(stored_boxes(candidates), boxes_of(labels), (width, height))


def validation_examples(workspace: Workspace, teacher: int) -> list[Example]:
    # What a detector finds inside a crowd region is neither right nor wrong.
    rows = workspace.db.execute(
        """SELECT boxes, labels, width, height FROM real_images JOIN candidates USING (image) JOIN images ON id = image
        WHERE split = 'val' AND teacher = ? AND crowds = '' ORDER BY image LIMIT ?""",
        [teacher, MOST_EXAMPLES],
    )
    return [_example(*row) for row in rows]


def with_validation(reviews: list[Example], validation: list[Example]) -> list[Example]:
    weight = min(1.0, _VALIDATION_WORTH / len(validation)) if reviews and validation else 1.0
    return reviews + [example._replace(weight=weight) for example in validation]


def _examples(workspace: Workspace, pool: str, teacher: int) -> list[Example]:
    rows = workspace.db.execute(
        """SELECT boxes, labels, width, height FROM members JOIN candidates USING (image) JOIN images ON id = image
        WHERE pool = ? AND candidates.teacher = ? AND state IN ('accepted', 'corrected', 'empty')
        ORDER BY answer DESC LIMIT ?""",
        [pool, teacher, MOST_EXAMPLES],
    )
    reviews = [_example(*row) for row in rows]
    return with_validation(reviews, validation_examples(workspace, teacher))


def pool_cut(workspace: Workspace, pool: str, teacher: int) -> Cut:
    """The cut in use, which is chosen now if this teacher is new to the pool."""
    if (cut := stored_cut(workspace, pool, teacher)) is None:
        cut = choose_cut(_examples(workspace, pool, teacher), len(workspace.classes), workspace.policy(pool).wrong_iou)
        store_cut(workspace, pool, teacher, cut)
    return cut


def retune(workspace: Workspace, pool: str, least_gain: float) -> None:
    """Renew the untouched proposals, if other thresholds save at least this share of the time spent correcting."""
    renewable = f"""FROM members JOIN candidates USING (teacher, image)
        WHERE pool = ? AND conf IS NULL AND state != 'certified' AND {UNTOUCHED}"""
    least_iou = workspace.policy(pool).wrong_iou
    for (teacher,) in workspace.db.execute(f"SELECT DISTINCT teacher {renewable}", [pool]).fetchall():
        examples = _examples(workspace, pool, teacher)
        cut = choose_cut(examples, len(workspace.classes), least_iou)
        before, after = (correction_seconds(examples, c, least_iou) for c in (pool_cut(workspace, pool, teacher), cut))
        if before - after >= max(least_gain * before, _LEAST_SECONDS_SAVED):
            store_cut(workspace, pool, teacher, cut)
            query = f"SELECT image, boxes {renewable} AND teacher = ?"
            for image, boxes in workspace.db.execute(query, [pool, teacher]).fetchall():
                set_proposal(workspace, pool, image, teacher, stored_boxes(boxes), cut)
