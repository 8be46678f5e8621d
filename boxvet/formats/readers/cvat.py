"""CVAT's own XML, for images and for video."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from boxvet.formats.dataset import (
    ENCLOSED,
    NO_AREA,
    Annotations,
    Entry,
    Finding,
    Row,
    declared_size,
    enclosing,
    names_upwards,
    number,
    split_named,
    turned_row,
)
from boxvet.formats.documents import MALFORMED, explain, load_xml, mentions, noting_problem
from boxvet.formats.tree import Tree


def find(tree: Tree) -> list[Path]:
    return [file for file in tree.files(".xml") if mentions(file, b"<annotations>", b"<meta>")]


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("CVAT XML", in_pixels=True)
    for file in files:
        name = tree.source(file)
        with noting_problem(annotations.problems, name):
            root = load_xml(file)
            for label in root.iterfind("meta/*/labels/label"):
                if label.findtext("type") not in ("tag", "skeleton", "points", "polyline", "cuboid"):
                    annotations.class_id(label.findtext("name"))
            _read_images(tree, root, name, annotations)
            _read_tracks(tree, root, name, annotations)
    return annotations


def _read_images(tree: Tree, root: Element, name: str, annotations: Annotations) -> None:
    for image in root.iterfind("image"):
        subset = image.get("subset", "")
        split = split_named(subset, *names_upwards(name))
        entry = tree.add_entry(annotations, f"{subset}/{image.attrib['name']}", split, name, origin=name)
        entry.declared_size = declared_size(image.get("width"), image.get("height"))
        for shape in image:
            _add_shape(shape, shape.get("label"), entry, name, annotations)


def _read_tracks(tree: Tree, root: Element, name: str, annotations: Annotations) -> None:
    """Frames that no track passes through are left out, as nothing says that anyone looked at them."""
    frames: dict[tuple[str, int], Entry] = {}
    for track in root.iterfind("track"):
        subset = track.get("subset", "")
        for shape in track:
            if shape.get("outside") == "1" or "frame" not in shape.attrib:
                continue
            frame = int(number(shape.get("frame")))
            if (subset, frame) not in frames:
                split = split_named(subset, *names_upwards(name))
                reference = f"{subset}/frame_{frame:06}"
                frames[subset, frame] = tree.add_entry(annotations, reference, split, name, origin=name)
            _add_shape(shape, track.get("label"), frames[subset, frame], name, annotations)


def _add_shape(shape: Element, label: str | None, entry: Entry, name: str, annotations: Annotations) -> None:
    if shape.tag not in ("box", "polygon", "ellipse", "mask"):
        if shape.tag != "tag":
            annotations.findings.append(Finding(NO_AREA, entry.source, shape.tag))
        return
    try:
        entry.rows.append(_read_shape(shape, annotations.class_id(label)))
        if shape.tag != "box" or number(shape.get("rotation", 0)):
            annotations.findings.append(Finding(ENCLOSED, entry.source))
    except MALFORMED as error:
        annotations.problems.append(f"{name}, a {shape.tag} of {entry.source}: {explain(error)}")


def _read_shape(shape: Element, class_id: int) -> Row:
    def values(*names: str) -> list[float]:
        return [number(shape.attrib[name]) for name in names]

    angle = number(shape.get("rotation", 0))  # Clockwise degrees about the centre.
    if shape.tag == "polygon":
        points = (point.split(",") for point in shape.attrib["points"].split(";"))
        return enclosing(class_id, ((number(x), number(y)) for x, y in points))
    if shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return class_id, left, top, left + width, top + height
    if shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
        return class_id, x - across, y - down, x + across, y + down
    left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
    return turned_row((class_id, left, top, right, bottom), angle)
