"""What an answer from Label Studio means, whether it comes in a pull or in an exported dataset."""

from collections.abc import Mapping
from typing import Any

from boxvet.boxes import Rectangle
from boxvet.formats.dataset import number

REJECT = "Reject image"
VERDICT_CONTROL = "verdict"
"""The choices in boxvet's projects. Owners may add reasons of their own to them, and each rejects the image."""
LOAD_MARKER = "picture-loaded"
"""The id of a region with no area, in tasks that have no box. The editor gives it a size if the picture has loaded."""


def read_rectangle(value: Mapping[str, Any]) -> Rectangle:
    """The editor gives a rectangle in percent of the image."""
    left, top, width, height = (number(value[key]) / 100 for key in ("x", "y", "width", "height"))
    return Rectangle(left, top, width, height, degrees=number(value.get("rotation") or 0))


def is_rejected_by_reviewer(annotation: Mapping[str, Any]) -> bool:
    """Whether a reviewer turned this answer down, in an edition of Label Studio that has reviewers.

    The mark goes once the annotator updates the answer, or the reviewer fixes it or deletes the review.
    """
    return annotation.get("last_action") == "rejected"


def is_rejection(item: Mapping[str, Any]) -> bool:
    value = item.get("value")
    return item.get("type") == "choices" and isinstance(value, dict) and REJECT in (value.get("choices") or ())
