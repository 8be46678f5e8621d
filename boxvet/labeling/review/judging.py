"""What one answer says about its image, and whether it can be trusted. Pure functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from boxvet.boxes import DECIMALS, Box, Regions
from boxvet.labeling.review.edits import is_unchanged
from boxvet.labeling.review.tasks import Shape, Submission
from boxvet.terms import State

REJECTED_BY_REVIEWER = "a reviewer rejected it in Label Studio"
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
    shows_rejection: bool = False
    """The task opened with "Reject image" ticked."""
    picture_is_served: bool = True


@dataclass(frozen=True)
class Verdict:
    state: State
    regions: Regions | None = None
    """For a suspect answer, the boxes that are worth showing again."""
    reason: str = ""


class _Untrusted(Exception):
    """Says what is wrong with one box."""


def judge(submission: Submission, question: Question) -> Verdict:
    if submission.is_skip:
        return Verdict(State.SKIPPED)
    if reason := _why_worthless(submission, question):
        return Verdict(State.SUSPECT, reason=reason)

    regions, problems = _read_boxes(submission.shapes, question)
    is_as_shown = is_unchanged(question.shown, regions) and submission.is_rejection == question.shows_rejection
    if submission.seconds is None and is_as_shown and not problems:
        return Verdict(State.SUSPECT, reason="it was made from the proposal without opening the editor")
    if submission.is_rejection:
        added = submission.added_reason_to_reject
        return Verdict(State.REJECTED, regions, f'the choice "{added}" counts as a rejection' if added else "")
    if submission.unknown_choice is not None:
        problems.append(f'the choice "{submission.unknown_choice}" is unknown to boxvet')
    if problems:
        return Verdict(State.SUSPECT, regions, problems[0])
    had_something_to_show = bool(question.shown) or question.shows_rejection
    if had_something_to_show and not submission.shapes and not submission.was_prefilled:
        return Verdict(State.SUSPECT, reason="the boxes were not pre-filled")
    if not regions:
        return Verdict(State.EMPTY, regions)

    state = State.ACCEPTED if is_unchanged(question.proposal, regions) else State.CORRECTED
    has_turned_box = any(shape.rectangle and shape.rectangle.degrees for shape in submission.shapes)
    return Verdict(state, regions, "a turned box became its enclosing box" if has_turned_box else "")


def _why_worthless(submission: Submission, question: Question) -> str | None:
    """The reason, if not even its boxes are worth showing again."""
    if submission.is_rejected_by_reviewer:
        return REJECTED_BY_REVIEWER
    if submission.is_malformed:
        return "the answer is malformed"
    if submission.picture_had_loaded is False:
        return "the picture had not loaded"
    if submission.picture_had_loaded is None and not question.picture_is_served:
        return "the server did not have the picture"
    return None


def _read_boxes(shapes: Sequence[Shape], question: Question) -> tuple[Regions, list[str]]:
    """The boxes that can be trusted, and what is wrong with the others."""
    regions: Regions = {}
    problems = []
    for index, shape in enumerate(shapes):
        try:
            box = _read_box(shape, question)
        except _Untrusted as problem:
            problems.append(str(problem))
            continue
        if box.right > box.left and box.bottom > box.top:
            is_repeated_id = shape.id in regions
            regions[f"{shape.id}-{index}" if is_repeated_id else shape.id] = box
    return regions, problems


def _read_box(shape: Shape, question: Question) -> Box:
    if shape.class_name is None or shape.rectangle is None:
        raise _Untrusted("a region is not a box with one class")
    if shape.class_name not in question.class_ids:
        raise _Untrusted(f"the class {shape.class_name[:60]} is unknown")

    left, top, right, bottom = corners = shape.rectangle.enclosing_corners(question.width / question.height)
    is_near = all(-_WILD_DISTANCE <= coordinate <= 1 + _WILD_DISTANCE for coordinate in corners)
    touches_picture = left <= 1 and top <= 1 and right >= 0 and bottom >= 0
    if not (is_near and touches_picture):
        raise _Untrusted("a box lies far outside the picture")
    clipped = (round(min(max(coordinate, 0.0), 1.0), DECIMALS) for coordinate in corners)
    return Box(question.class_ids[shape.class_name], *clipped)
