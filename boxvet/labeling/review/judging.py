"""What one Label Studio annotation says about its image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from boxvet.boxes import DECIMALS
from boxvet.formats.label_studio import LOAD_MARKER, REJECT, VERDICT_CONTROL, is_rejected_by_reviewer, rectangle_corners
from boxvet.labeling.review.edits import Regions, is_unchanged

# The mouse stops at the edge; a turned box can reach a little past it, but not this many image sizes.
_WILD_DISTANCE = 1.0
_NOT_SHAPES = ("choices", "relation", "textarea", "rating")
_NOTE_GROUPS = "note"
"""Groups of choices whose names start like this have no say in an answer."""

REJECTION = {"from_name": VERDICT_CONTROL, "to_name": "image", "type": "choices", "value": {"choices": [REJECT]}}
LOAD_MARKER_REGION = {
    "id": LOAD_MARKER,
    "from_name": "label",
    "to_name": "image",
    "type": "rectanglelabels",
    "readonly": True,
    "value": {"x": 0, "y": 0, "width": 0, "height": 0, "rotation": 0, "rectanglelabels": []},
}
"""Only a region shows whether the picture had loaded, so a task with no box gets this one, which is not drawn."""


@dataclass(frozen=True)
class Question:
    """What was put to the annotator."""

    proposal: Regions
    shown: Regions
    """The proposal, or in a later round an earlier answer."""
    class_ids: Mapping[str, int]
    width: int
    height: int
    shows_rejection: bool = False
    """The task opened with "Reject image" ticked."""
    picture_is_served: bool = True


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
    if is_rejected_by_reviewer(annotation):
        return Verdict("suspect", reason="a reviewer rejected it in Label Studio")
    items = annotation.get("result")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return Verdict("suspect", reason="the answer is malformed")
    shapes = [item for item in items if item.get("type") not in _NOT_SHAPES]
    if any(_was_never_measured(item, annotation) for item in shapes):
        return Verdict("suspect", reason="the picture had not loaded")
    if not shapes and not question.picture_is_served:
        return Verdict("suspect", reason="the server did not have the picture")

    drawn = [item for item in shapes if item.get("id") != LOAD_MARKER]
    regions, problems = _read_boxes(drawn, question)
    reasons_to_reject, unknown_choices = _read_choices(items, drawn)
    is_as_shown = is_unchanged(question.shown, regions) and bool(reasons_to_reject) == question.shows_rejection
    if annotation.get("lead_time") is None and is_as_shown and not problems:
        return Verdict("suspect", reason="it was made from the proposal without opening the editor")
    if reasons_to_reject:
        added = [choice for choice in reasons_to_reject if choice != REJECT]
        return Verdict("rejected", regions, f'the choice "{added[0]}" counts as a rejection' if added else "")
    if unknown_choices:
        problems.append(f'the choice "{unknown_choices[0]}" is unknown to boxvet')
    if problems:
        return Verdict("suspect", regions, problems[0])
    was_prefilled = annotation.get("parent_prediction") or annotation.get("parent_annotation")
    if (question.shown or question.shows_rejection) and not drawn and not was_prefilled:
        return Verdict("suspect", reason="the boxes were not pre-filled")
    if not regions:
        return Verdict("empty", regions)
    turned = any(item["value"].get("rotation") for item in drawn)
    reason = "a turned box became its enclosing box" if turned else ""
    return Verdict("accepted" if is_unchanged(question.proposal, regions) else "corrected", regions, reason)


def has_no_shape(annotation: Mapping[str, Any]) -> bool:
    """Such an answer looks the same whether or not its picture had loaded."""
    items = annotation.get("result")
    if annotation.get("was_cancelled") or not isinstance(items, list):
        return False
    return all(isinstance(item, dict) and item.get("type") in _NOT_SHAPES for item in items)


def _read_boxes(drawn: Sequence[Mapping[str, Any]], question: Question) -> tuple[Regions, list[str]]:
    """The boxes that can be trusted, and what is wrong with the others."""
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
    return regions, problems


def _read_choices(
    items: Sequence[Mapping[str, Any]], drawn: Sequence[Mapping[str, Any]]
) -> tuple[list[str], list[str]]:
    """What was ticked about the whole picture: the reasons to reject it, and the choices whose meaning is unknown."""
    box_ids = {str(item["id"]) for item in drawn if "id" in item}
    reasons_to_reject, unknown = [], []
    for item in items:
        value, group = item.get("value"), str(item.get("from_name"))
        if item.get("type") != "choices" or not isinstance(value, dict) or not isinstance(value.get("choices"), list):
            continue
        is_about_a_box = str(item.get("id")) in box_ids
        for choice in value["choices"]:
            if choice == REJECT or group == VERDICT_CONTROL:
                reasons_to_reject.append(str(choice)[:60])
            elif not is_about_a_box and not group.startswith(_NOTE_GROUPS):
                unknown.append(str(choice)[:60])
    return reasons_to_reject, unknown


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
