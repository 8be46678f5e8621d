"""Boxes that keep their identity through the editor, and what a person did to them."""

from typing import NamedTuple

from boxvet.boxes import Boxes

type Regions = dict[str, list[float]]
"""Region id to a row of `Boxes`: class, left, top, right, bottom, score."""

ACTIONS = ("kept", "moved", "relabelled", "deleted", "added")
# Above the editor's rounding, and far below a pixel.
_UNMOVED = 1e-5


class Edit(NamedTuple):
    action: str
    region: str
    class_id: int
    """The proposed class, or the drawn one for an added box."""


def as_regions(boxes: Boxes, version: int = 0) -> Regions:
    """The ids of a renewed proposal carry its version, so that an answer shows which one it started from."""
    prefix = f"v{version}" if version else ""
    return {f"{prefix}p{index}": row for index, row in enumerate(boxes.to_rows())}


def as_boxes(regions: Regions) -> Boxes:
    return Boxes.from_rows(regions.values())


def find_edits(before: Regions, after: Regions) -> list[Edit]:
    """Compared by region id; the editor's own `origin` misses deletions and typed changes.

    A box can be both moved and relabelled.
    """
    edits = []
    for region, old in before.items():
        new = after.get(region)
        if new is None:
            actions = ["deleted"]
        else:
            moved = any(abs(a - b) > _UNMOVED for a, b in zip(old[1:5], new[1:5], strict=True))
            actions = ["moved"] * moved + ["relabelled"] * (old[0] != new[0]) or ["kept"]
        edits += [Edit(action, region, int(old[0])) for action in actions]
    return edits + [Edit("added", region, int(row[0])) for region, row in after.items() if region not in before]


def is_unchanged(before: Regions, after: Regions) -> bool:
    return all(edit.action == "kept" for edit in find_edits(before, after))
