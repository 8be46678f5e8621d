"""What annotators see: the editor's layout, and a task with its boxes."""

import colorsys
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from boxvet.formats.label_studio import REJECT
from boxvet.labeling.regions import Regions
from boxvet.labeling.states import CHECK_ROUND

MODEL_VERSION = "boxvet"
"""Boxes pre-fill only where this equals the project's, so it is the same for every teacher."""

_STEPS = (
    "Every object needs one tight box of the right class. If that is so, press Ctrl+Enter.",
    "Draw: press the class's key, then drag. Change: click a box, then drag it or press a class's key.",
    "Delete: click a box, then press Backspace. If there is no object, delete every box and submit.",
    "Garbled or unusable picture: press X, then submit. Unsure, or no picture: press Skip.",
)
INSTRUCTIONS = "".join(f"<p>{step}</p>" for step in _STEPS)
# The key shows in the table of tasks, where a check should pass for a proposal.
_CHECK_MARK = "00"
_WINDOW_PIXELS = 700
_HOTKEYS = "1234567890"
_GOLDEN_RATIO = 0.618034


def label_config(classes: Sequence[str], width: float, height: float) -> str:
    """The layout for pictures of about this size, which get as much of the window as they can fill."""
    view = Element("View", style="display:flex;gap:56px;align-items:flex-start")
    SubElement(
        SubElement(view, "View", style=f"flex:0 1 calc((100vh - 150px) * {max(width / height, 1):.2f});min-width:0"),
        "Image",
        name="image",
        value="$image",
        width="100%",
        maxWidth="100%",
        maxHeight="calc(100vh - 150px)",
        defaultZoom="fit",
        zoom="true",
        zoomControl="true",
        rotateControl="false",
        # Enlarged pictures keep their sharp pixels; shrunk ones would lose thin objects.
        smoothing=str(max(width, height) > _WINDOW_PIXELS).lower(),
    )
    side = SubElement(view, "View", style="flex:1 0 260px")
    if len(classes) > 2 * len(_HOTKEYS):
        SubElement(side, "Filter", name="filter", toName="label", hotkey="shift+f", minlength="1")
    labels = SubElement(
        side,
        "RectangleLabels",
        name="label",
        toName="image",
        canRotate="false",
        strokeWidth="2",
        opacity="0.1",
        showInline="true",
    )
    for index, name in enumerate(classes):
        label = SubElement(labels, "Label", value=name, background=class_colour(index))
        if "$" in name:
            # The editor would read a variable's name. It shows a look-alike and answers with the alias.
            label.attrib |= {"value": name.replace("$", "\N{FULLWIDTH DOLLAR SIGN}"), "alias": name}
        if index < len(_HOTKEYS):
            label.set("hotkey", _HOTKEYS[index])
    SubElement(SubElement(side, "Choices", name="verdict", toName="image"), "Choice", value=REJECT, hotkey="x")
    SubElement(side, "Header", value="Why this image", size="5")
    # Not a named Text tag: the server refuses uploads to a project with a second named field.
    SubElement(side, "Header", value="$why", size="6", style="font-size:16px;font-weight:400;margin:0 0 16px")
    SubElement(side, "Header", value="How to review", size="5")
    for step in _STEPS:
        SubElement(side, "Header", value=step, size="6", style="font-size:13px;font-weight:400;margin:6px 0")
    indent(view)
    return tostring(view, encoding="unicode")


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
    """The picture's size is left out on purpose: the editor adds it only if the picture has loaded."""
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
            "score": score,
        }
        for region_id, (class_id, left, top, right, bottom, score) in regions.items()
    ]
