"""What a person did to the boxes. Each box keeps its id through the editor, which is how they are compared."""

import re
from collections.abc import Iterable

from boxvet.boxes import Box, Boxes, Regions
from boxvet.formats.yolo_labels import format_labels
from boxvet.terms import Action, Edit

# Above the editor's rounding, and far below a pixel.
_UNMOVED = 1e-5
_PROPOSED_ID = re.compile(r"(?:v(?P<version>\d{1,9}))?p\d+")


def as_regions(boxes: Boxes, version: int = 0) -> Regions:
    """The ids of a renewed proposal carry its version, so that an answer shows which one it started from."""
    prefix = f"v{version}" if version else ""
    return {f"{prefix}p{index}": Box._make(row) for index, row in enumerate(boxes.to_rows())}


def proposal_version(region_ids: Iterable[str]) -> int | None:
    """The version that these ids carry. None if people drew all of these boxes."""
    for region_id in region_ids:
        if match := _PROPOSED_ID.fullmatch(region_id):
            return int(match["version"] or 0)
    return None


def as_boxes(regions: Regions) -> Boxes:
    return Boxes.from_rows(regions.values())


def labels_of(regions: Regions) -> str:
    """As YOLO rows."""
    boxes, _ = Boxes.tidy(regions.values())
    return format_labels(boxes)


def find_edits(before: Regions, after: Regions) -> list[Edit]:
    """The editor's own record of edits is not used, as it misses deletions and typed changes."""
    edits = []
    for region_id, shown in before.items():
        edits += [Edit(action, region_id, shown.class_id) for action in _actions(shown, after.get(region_id))]
    for region_id, drawn in after.items():
        if region_id not in before:
            edits.append(Edit(Action.ADDED, region_id, drawn.class_id))
    return edits


def _actions(shown: Box, answered: Box | None) -> list[Action]:
    if answered is None:
        return [Action.DELETED]
    actions = []
    if not has_same_place(shown, answered):
        actions.append(Action.MOVED)
    if shown.class_id != answered.class_id:
        actions.append(Action.RELABELLED)
    return actions or [Action.KEPT]


def has_same_place(first: Box, second: Box) -> bool:
    return all(abs(ours - theirs) <= _UNMOVED for ours, theirs in zip(first.corners, second.corners, strict=True))


def is_unchanged(before: Regions, after: Regions) -> bool:
    return all(edit.action is Action.KEPT for edit in find_edits(before, after))
