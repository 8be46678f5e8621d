"""A task and its boxes, as the editor takes them."""

import colorsys
from collections.abc import Sequence
from typing import Any

from boxvet.labeling.review.edits import Regions
from boxvet.labeling.review.states import CHECK_ROUND

MODEL_VERSION = "boxvet"
"""Boxes pre-fill only where this equals the project's, so it is the same for every teacher."""

# The key shows in the table of tasks, where a check should pass for a proposal.
_CHECK_MARK = "00"
_GOLDEN_RATIO = 0.618034


def class_colour(index: int) -> str:
    # Not fully saturated, since pure blue vanishes on dark pictures.
    channels = colorsys.hsv_to_rgb((0.09 + index * _GOLDEN_RATIO) % 1, 0.6, 1)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def task_key(image: str, round_number: int) -> str:
    return f"{image}-{_CHECK_MARK if round_number == CHECK_ROUND else round_number}"


def parse_task_key(task: dict[str, Any]) -> tuple[str, int] | None:
    image, _, round_number = str(task["data"].get("key")).rpartition("-")
    if image and round_number == _CHECK_MARK:
        return image, CHECK_ROUND
    return (image, int(round_number)) if image and round_number.isdecimal() and len(round_number) < 9 else None


def editor_regions(regions: Regions, classes: Sequence[str]) -> list[dict[str, Any]]:
    """The picture's size is left out on purpose: the editor adds it only if the picture has loaded.

    So are the scores, which the editor would print on the boxes in place of their class names.
    """
    # The first box lies on top, and a box that lay behind a larger one could not be clicked.
    smallest_first = sorted(regions.items(), key=lambda region: _area(*region[1][1:5]))
    return [
        {
            "id": region_id,
            "from_name": "label",
            "to_name": "image",
            "type": "rectanglelabels",
            "value": {
                "x": round(100 * left, 4),
                "y": round(100 * top, 4),
                "width": round(100 * (right - left), 4),
                "height": round(100 * (bottom - top), 4),
                "rotation": 0,
                "rectanglelabels": [classes[int(class_id)]],
            },
        }
        for region_id, (class_id, left, top, right, bottom, _) in smallest_first
    ]


def _area(left: float, top: float, right: float, bottom: float) -> float:
    """Rounded, so that boxes of one size keep their order."""
    return round((right - left) * (bottom - top), 9)
