"""A task and the answers that people gave to it, as they come back from the editor and before they are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from boxvet.boxes import Rectangle
from boxvet.terms import RequestKey


class Shape(NamedTuple):
    """Something that is marked on the picture. If it is not a rectangle with one class, those two fields are None."""

    id: str
    class_name: str | None
    rectangle: Rectangle | None


@dataclass(frozen=True, slots=True)
class Submission:
    """The present version of one person's answer or skip."""

    name: str
    """The same for all its versions, and unique over different servers."""
    answered_at: str
    annotator: str
    seconds: float | None
    """None if nobody opened the editor."""
    payload: str = "{}"
    """The answer exactly as it came, which the ledger keeps."""
    is_skip: bool = False
    is_rejected_by_reviewer: bool = False
    is_malformed: bool = False
    picture_had_loaded: bool | None = True
    """None if the answer does not show it, as it has no shape."""
    was_prefilled: bool = True
    """The editor opened with the task's boxes."""
    shapes: Sequence[Shape] = ()
    is_rejection: bool = False
    added_reason_to_reject: str | None = None
    """A reason that the project's owner added beside ours, if one was ticked."""
    unknown_choice: str | None = None
    """A ticked choice of which we cannot know whether it makes the image unusable."""


@dataclass(frozen=True, slots=True)
class Task:
    key: RequestKey | None
    """What it says that it is about. None if boxvet did not make it, and nothing else is read of it then."""
    name: str = ""
    """Unique over different servers."""
    changed_at: str = ""
    """When it or any of its answers last changed."""
    proposal_version: int = 0
    why: str = ""
    submissions: Sequence[Submission] = ()
    has_unsent_edit: bool = False
    picture_is_served: bool = True


def as_moment(time: datetime) -> str:
    """Times are stored in one spelling, so that they compare as text."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")
