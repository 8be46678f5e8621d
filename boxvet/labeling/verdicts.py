"""What one Label Studio annotation says about its image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from boxvet.boxes import DECIMALS
from boxvet.formats.label_studio import is_rejection, rectangle_corners
from boxvet.labeling.regions import Regions, is_unchanged

# The mouse stops at the edge; a turned box can reach a little past it, but not this many image sizes.
_WILD_DISTANCE = 1.0


@dataclass(frozen=True)
class Question:
    """What was put to the annotator."""

    proposal: Regions
    shown: Regions
    """The proposal, or in a later round an earlier answer."""
    class_ids: Mapping[str, int]
    width: int
    height: int


@dataclass(frozen=True)
class Verdict:
    state: str
    regions: Regions | None = None
    """For a suspect answer, the boxes that are worth showing again."""
    reason: str = ""


class _Untrusted(Exception):
    pass


def judge(annotation: Mapping[str, Any], question: Question) -> Verdict:
    if annotation.get("was_cancelled"):
        return Verdict("skipped")
    items = annotation.get("result")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return Verdict("suspect", reason="the answer is malformed")
    drawn = [item for item in items if item.get("type") not in ("choices", "relation", "textarea", "rating")]
    if any(_was_never_measured(item, annotation) for item in drawn):
        return Verdict("suspect", reason="the picture had not loaded")

    regions: Regions = {}
    problems = []
    for index, item in enumerate(drawn):
        try:
            row = _read_box(item, question)
        except _Untrusted as problem:
            problems.append(str(problem))
            continue
        if row[3] > row[1] and row[4] > row[2]:
            region_id = str(item.get("id"))
            regions[region_id if region_id not in regions else f"{region_id}-{index}"] = row

    if any(is_rejection(item) for item in items):
        return Verdict("rejected", regions)
    if problems:
        return Verdict("suspect", regions, problems[0])
    started_from_boxes = annotation.get("parent_prediction") or annotation.get("parent_annotation")
    if question.shown and not drawn and not started_from_boxes:
        return Verdict("suspect", reason="the boxes were not pre-filled")
    if annotation.get("lead_time") is None and is_unchanged(question.shown, regions):
        return Verdict("suspect", reason="it was made from the proposal without opening the editor")
    if not regions:
        return Verdict("empty", regions)
    turned = any(item["value"].get("rotation") for item in drawn)
    reason = "a turned box became its enclosing box" if turned else ""
    return Verdict("accepted" if is_unchanged(question.proposal, regions) else "corrected", regions, reason)


def _was_never_measured(item: Mapping[str, Any], annotation: Mapping[str, Any]) -> bool:
    """With no picture, the editor hands a predicted region back as it came, with only `origin` appended."""
    if "origin" not in item:
        return False
    predicted = (annotation.get("prediction") or {}).get("result") or []
    handed_back = any(region.get("id") == item.get("id") and [*region, "origin"] == [*item] for region in predicted)
    return handed_back or item.get("original_width") in (None, 0, 1)


def _read_box(item: Mapping[str, Any], question: Question) -> list[float]:
    try:
        value = item["value"]
        (name,) = value["rectanglelabels"]
        corners = rectangle_corners(value, question.width / question.height)
        class_id = question.class_ids.get(name)
    except KeyError, TypeError, ValueError, OverflowError:
        raise _Untrusted("a region is not a box with one class") from None
    if class_id is None:
        raise _Untrusted(f"the class {str(name)[:60]} is unknown")

    plausible = all(-_WILD_DISTANCE <= coordinate <= 1 + _WILD_DISTANCE for coordinate in corners)
    if not plausible or max(corners[:2]) > 1 or min(corners[2:]) < 0:
        raise _Untrusted("a box lies far outside the picture")
    return [class_id, *(round(min(max(corner, 0.0), 1.0), DECIMALS) for corner in corners), 1.0]
