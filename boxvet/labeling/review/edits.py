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
        edits += [Edit(action, region, int(old[0])) for action in _actions(old, after.get(region))]
    return edits + [Edit("added", region, int(row[0])) for region, row in after.items() if region not in before]


def _actions(old: list[float], new: list[float] | None) -> list[str]:
    if new is None:
        return ["deleted"]
    actions = []
    if not has_same_place(old, new):
        actions.append("moved")
    if old[0] != new[0]:
        actions.append("relabelled")
    return actions or ["kept"]


def has_same_place(first: list[float], second: list[float]) -> bool:
    return all(abs(a - b) <= _UNMOVED for a, b in zip(first[1:5], second[1:5], strict=True))


def is_unchanged(before: Regions, after: Regions) -> bool:
    return all(edit.action == "kept" for edit in find_edits(before, after))
