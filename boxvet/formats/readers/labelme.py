"""labelme and X-AnyLabeling: one JSON file for each image."""

import base64
import math
import os
from pathlib import Path, PureWindowsPath
from typing import Any

from boxvet.console import tracked
from boxvet.files import write_file
from boxvet.formats.dataset import (
    ANY_CLASS,
    ENCLOSED,
    NO_AREA,
    Annotations,
    Entry,
    Finding,
    Row,
    declared_size,
    enclosing,
    folders_upwards,
    is_set,
    number,
    split_named,
)
from boxvet.formats.documents import load_json, mentions, noting_problem
from boxvet.formats.tree import Tree

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
# labelme's own converters give these two labels a meaning.
_IGNORE, _BACKGROUND = "__ignore__", "_background_"


def find(tree: Tree) -> list[Path]:
    return tree.files_of_folders_with(".json", lambda file: mentions(file, b'"imagePath"', b'"shapes"'))


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("labelme", in_pixels=True)
    for file in tracked("Reading labels", files):
        name = tree.source(file)
        with noting_problem(annotations.problems, name):
            content = load_json(file)
            if isinstance(content, dict) and "shapes" in content:
                entry = _add_entry(tree, file, content, annotations)
                entry.declared_size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
                _add_shapes(content["shapes"] or [], entry, name, annotations)
    annotations.sort_classes()
    return annotations


def _add_entry(tree: Tree, file: Path, content: dict[str, Any], annotations: Annotations) -> Entry:
    name = tree.source(file)
    split = split_named(*folders_upwards(name))
    origin = os.path.dirname(name) or "."
    image_path = PureWindowsPath(content.get("imagePath") or file.stem).as_posix()
    # The file's own name comes first, since imagePath goes stale when files are renamed.
    for place in (file.with_suffix(PureWindowsPath(image_path).suffix), file.parent / image_path):
        if tree.image_at(place):
            return tree.add_entry_at(annotations, place, split, origin)
    if content.get("imageData") and not tree.images_root:
        embedded = tree.scratch / "embedded" / str(len(annotations.entries))
        write_file(embedded, base64.b64decode(content["imageData"]))
        entry = Entry(str(embedded), name, split, origin=origin)
        annotations.entries.append(entry)
        return entry
    own_name = name.rpartition(".")[0]
    reference = own_name if tree.index.find(own_name, name) else image_path
    return tree.add_entry(annotations, reference, split, name, origin)


def _add_shapes(shapes: list[dict[str, Any]], entry: Entry, name: str, annotations: Annotations) -> None:
    objects: dict[object, Row] = {}
    for index, shape in enumerate(shapes, start=1):
        with noting_problem(annotations.problems, f"{name}, shape {index}"):
            kind = (shape.get("shape_type") or "polygon").strip().lower()
            label = shape["label"]
            if kind in _WITHOUT_AREA or not shape["points"]:
                annotations.findings.append(Finding(NO_AREA, entry.source, kind))
                continue
            if label == _BACKGROUND:
                continue
            class_id = ANY_CLASS if label == _IGNORE else annotations.class_id(label)
            row = _box_around(class_id, kind, [(number(x), number(y)) for x, y in shape["points"]])
            if kind != "rectangle":
                annotations.findings.append(Finding(ENCLOSED, entry.source))
            if class_id == ANY_CLASS or is_set(shape.get("difficult")):
                entry.crowds.append(row)
            elif kind == "rectangle" or shape.get("group_id") is None:
                objects[index] = row
            else:
                # Outlines with one label and group are parts of one object, as when another hides its middle.
                group = (class_id, str(shape["group_id"]))
                objects[group] = _around_both(row, objects.get(group, row))
    entry.rows = list(objects.values())


def _around_both(first: Row, second: Row) -> Row:
    class_ids, lefts, tops, rights, bottoms = zip(first, second, strict=True)
    return int(class_ids[0]), min(lefts), min(tops), max(rights), max(bottoms)


def _box_around(class_id: int, kind: str, points: list[tuple[float, float]]) -> Row:
    if kind == "circle":
        (x, y), on_edge = points
        radius = math.dist((x, y), on_edge)
        return class_id, x - radius, y - radius, x + radius, y + radius
    _, left, top, right, bottom = enclosing(class_id, points)
    if kind == "mask":
        # A mask's corners are whole pixels inside it, so the box ends one pixel further.
        return class_id, left, top, right + 1, bottom + 1
    return class_id, left, top, right, bottom
