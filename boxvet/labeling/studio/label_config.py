"""The editor's layout, as the XML that Label Studio calls a project's labeling configuration."""

import colorsys
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, XMLParser, fromstring, indent, tostring

from boxvet.formats.label_studio import REJECT
from boxvet.labeling.studio import instructions

_GOLDEN_RATIO = 0.618034
_STYLE = Path(__file__).with_name("label_config.css")
# Tells the elements that are made anew each time from those that the project's owner added.
_OURS = {"madeBy": "boxvet"}
_WINDOW_PIXELS = 700
_MOST_IN_ONE_COLUMN, _MOST_BESIDE_PANELS = 10, 30

# In the order in which Label Studio hands keys out. Left out are X, which rejects, and the editor's own H, R and U.
_LETTERS = "qwetasdfgzcvbyiopjklnm"
_SHIFT = "\N{UPWARDS WHITE ARROW}"
_CLASS_KEYS = (*"1234567890", *_LETTERS, *(f"{_SHIFT}+{key}" for key in _LETTERS + "34567890"))


def label_config(classes: Sequence[str], width: float, height: float, own_rules: str = "") -> str:
    """The layout of a new project, for pictures of about this size."""
    # Enlarged pictures keep their sharp pixels; shrunk ones would lose thin objects.
    smoothing = str(max(width, height) > _WINDOW_PIXELS).lower()
    return renewed_config(f'<View><Image name="image" smoothing="{smoothing}"/></View>', classes, own_rules)


def renewed_config(current: str, classes: Sequence[str], own_rules: str) -> str:
    """Today's layout, with all that the owner added to the `current` one. Renewing it again changes nothing."""
    old = fromstring(current, XMLParser(target=TreeBuilder(insert_comments=True)))
    taken_keys = {element.get("hotkey", "") for element in old.iter() if element.tag not in ("Label", "Filter")}
    image = _take_out(old, "Image", "image")
    labels = _take_out(old, "RectangleLabels", "label")
    verdict = _take_out(old, "Choices", "verdict")
    _fit_picture(image)
    _list_classes(labels, classes, taken_keys)
    _offer_rejection(verdict)

    root = Element("View", _OURS, className="boxvet-editor")
    SubElement(root, "Style", _OURS).text = _STYLE.read_text(encoding="utf-8")
    SubElement(root, "View", _OURS, className="boxvet-picture").append(image)
    side = SubElement(root, "View", _OURS, className=_side_style(len(labels)))
    side.extend([labels, verdict, *_added_by_owner(old)])
    selection_hint = _add_text(side, "boxvet-selected", instructions.SELECTED)
    selection_hint.set("visibleWhen", "region-selected")

    text = SubElement(side, "View", _OURS, className="boxvet-text")
    # Not a named Text tag: the server refuses uploads to a project with a second named field.
    _add_text(text, "boxvet-why", "Why this image: $why")
    if own_rules.strip():
        _add_text(text, "boxvet-rules", _without_variables(own_rules.strip()))
    _add_text(text, "boxvet-steps", *instructions.STEPS)
    _add_text(text, "boxvet-names-tip", instructions.NAMES_TIP)
    indent(root)
    return tostring(root, encoding="unicode")


def _take_out(root: Element, tag: str, name: str) -> Element:
    """Remove a named element from wherever it is, with its attributes and children. If there is none, make one."""
    for parent in root.iter():
        for child in parent:
            if child.tag == tag and child.get("name") == name:
                parent.remove(child)
                return child
    return Element(tag, name=name)


def _fit_picture(image: Element) -> None:
    height = "calc(100vh - 130px)"
    image.attrib |= {"value": "$image", "width": "100%", "maxWidth": "100%", "height": height, "maxHeight": height}
    image.attrib |= {"defaultZoom": "fit", "zoom": "true", "zoomControl": "true", "rotateControl": "false"}
    # The move tool would answer to V, which is a class's key, and a click selects a box without it.
    image.set("selectionControl", "false")


def _list_classes(labels: Element, classes: Sequence[str], taken_keys: set[str]) -> None:
    """A class that is already listed keeps its colour and its key, which annotators have learnt."""
    for attribute, value in {"toName": "image", "canRotate": "false", "strokeWidth": "2", "opacity": "0.1"}.items():
        labels.attrib.setdefault(attribute, value)
    listed = {label.get("alias", label.get("value")): label for label in labels.iter("Label")}
    used_keys = taken_keys | {label.get("hotkey", "") for label in listed.values()}
    free_keys = [key for key in _CLASS_KEYS if key not in used_keys]
    for index, name in enumerate(classes):
        label = listed.get(name)
        if label is None:
            label = SubElement(labels, "Label", value=_without_variables(name), background=class_colour(index))
            if "$" in name:
                label.set("alias", name)  # The editor answers with the alias.
        if "hotkey" not in label.attrib and free_keys:
            label.set("hotkey", free_keys.pop(0))
    if len(labels) > _MOST_IN_ONE_COLUMN:
        labels[:] = sorted(labels, key=lambda label: label.get("value", "").casefold())


def _offer_rejection(verdict: Element) -> None:
    verdict.set("toName", "image")
    if not any(choice.get("value") == REJECT for choice in verdict):
        verdict.insert(0, Element("Choice", value=REJECT, hotkey="x"))


def _side_style(class_count: int) -> str:
    if class_count <= _MOST_IN_ONE_COLUMN:
        return "boxvet-side"
    if class_count <= _MOST_BESIDE_PANELS:
        return "boxvet-side boxvet-columns"
    return "boxvet-side boxvet-columns boxvet-wide"


def _add_text(parent: Element, style: str, *paragraphs: str) -> Element:
    view = SubElement(parent, "View", _OURS, className=style)
    for paragraph in paragraphs:
        SubElement(view, "Header", _OURS, value=paragraph, size="5")
    return view


def _without_variables(text: str) -> str:
    """The editor reads "$name" as a variable, so each dollar sign is replaced with a character that looks like it."""
    return text.replace("$", "\N{FULLWIDTH DOLLAR SIGN}")


def _added_by_owner(parent: Element) -> list[Element]:
    added = []
    for child in parent:
        is_ours = _OURS.items() <= child.attrib.items()
        if is_ours or _is_from_0_3(child):
            added += _added_by_owner(child)
        else:
            added.append(child)
    return added


def _is_from_0_3(element: Element) -> bool:
    """boxvet 0.3 did not mark its elements."""
    match element.tag:
        case "View":
            return element.get("style", "").startswith(("flex:0 1 calc((100vh - 150px)", "flex:1 0 260px"))
        case "Header":
            return element.get("value") in ("Why this image", "$why", "How to review", *instructions.STEPS_OF_0_3)
        case "Filter":
            return element.get("name") == "filter"
    return False


def class_colour(index: int) -> str:
    # The golden ratio keeps the hues apart. They are not fully saturated, as pure blue vanishes on dark pictures.
    channels = colorsys.hsv_to_rgb((0.09 + index * _GOLDEN_RATIO) % 1, 0.6, 1)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
