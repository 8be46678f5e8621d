"""What an answer from Label Studio means, whether it comes in a pull or in an exported dataset."""

from collections.abc import Mapping
from typing import Any

from boxvet.boxes import turned
from boxvet.formats.dataset import number

REJECT = "Reject image"
VERDICT_CONTROL = "verdict"
"""The choices in boxvet's projects. Owners may add reasons of their own to them, and each rejects the image."""
LOAD_MARKER = "picture-loaded"
"""The id of a region with no area, in tasks that have no box. The editor gives it a size if the picture has loaded."""


def rectangle_corners(value: Mapping[str, Any], aspect: float) -> tuple[float, float, float, float]:
    """The box around a rectangle of the editor, as shares of an image whose width / height is `aspect`."""
    x, y, width, height = (number(value[key]) / 100 for key in ("x", "y", "width", "height"))
    # The angle is about (x, y), and true in pixels rather than in shares of the sides.
    angle = number(value.get("rotation") or 0)
    left, top, right, bottom = turned(x * aspect, y, (x + width) * aspect, y + height, angle, x * aspect, y)
    return left / aspect, top, right / aspect, bottom


def is_rejected_by_reviewer(annotation: Mapping[str, Any]) -> bool:
    """Whether a reviewer turned this answer down, in an edition of Label Studio that has reviewers.

    The mark goes once the annotator updates the answer, or the reviewer fixes it or deletes the review.
    """
    return annotation.get("last_action") == "rejected"


def is_rejection(item: Mapping[str, Any]) -> bool:
    value = item.get("value")
    return item.get("type") == "choices" and isinstance(value, dict) and REJECT in (value.get("choices") or ())
