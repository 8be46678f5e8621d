"""SOLO, which Unity's Perception package writes: sequence.N/stepN.frame_data.json beside each camera's picture."""

from pathlib import Path
from typing import Any

from boxvet.console import tracked
from boxvet.formats.dataset import Annotations, Entry, Finding, declared_size, folders_upwards, sized_row, split_named
from boxvet.formats.documents import load_json, noting_problem
from boxvet.formats.tree import Tree


def find(tree: Tree) -> list[Path]:
    return tree.files(".frame_data.json")


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("Unity SOLO", in_pixels=True)
    for file in map(Path, tree.all_files("annotation_definitions.json")):
        with noting_problem(annotations.problems, tree.source(file)):
            for definition in filter(_is_boxes, load_json(file)["annotationDefinitions"]):
                for label in definition.get("spec") or ():
                    annotations.class_id(label["label_name"])
    has_order = bool(annotations.classes)
    for file in tracked("Reading labels", files):
        with noting_problem(annotations.problems, tree.source(file)):
            for capture in load_json(file).get("captures") or ():
                if capture.get("filename"):
                    _read_capture(tree, file, capture, annotations)
    if not has_order:
        annotations.sort_classes()
    return annotations


def _is_boxes(annotation: dict[str, Any]) -> bool:
    return str(annotation.get("@type")).endswith(".BoundingBox2DAnnotation")


def _read_capture(tree: Tree, file: Path, capture: dict[str, Any], annotations: Annotations) -> None:
    picture = file.parent / capture["filename"]
    labelers = list(filter(_is_boxes, capture.get("annotations") or ()))
    if not labelers:
        annotations.findings.append(
            Finding("picture of a camera with no 2D box labeler left out", tree.source(picture))
        )
        return
    split = split_named(*folders_upwards(tree.source(file)))
    entry = tree.add_entry_at(annotations, picture, split)
    if dimension := capture.get("dimension"):
        entry.declared_size = declared_size(*dimension)
    _add_boxes([box for labeler in labelers for box in labeler.get("values") or ()], entry, annotations)


def _add_boxes(boxes: list[dict[str, Any]], entry: Entry, annotations: Annotations) -> None:
    """A camera may have several labelers, each for classes of its own."""
    class_of: dict[object, str] = {}
    for index, box in enumerate(boxes):
        name = box["labelName"]
        earlier = class_of.setdefault(box.get("instanceId", index), name)
        if earlier != name:
            raise ValueError(f"two labelers call one object {earlier} and {name}; render with only one of them")
        entry.rows.append(sized_row(annotations.class_id(name), [*box["origin"], *box["dimension"]]))
