"""Cityscapes polygons, as boxes of its eight instance classes."""

from pathlib import Path

from boxvet.formats.dataset import Annotations, Entry, clean_name, declared_size, enclosing, number, split_named
from boxvet.formats.documents import load_json, noting_problem
from boxvet.formats.tree import Tree

CLASS_OF_ID = {
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}


def find(tree: Tree) -> list[Path]:
    return tree.files("_gtfine_polygons.json") or tree.files("_gtcoarse_polygons.json")


def add_frame(tree: Tree, annotations: Annotations, name: str, split: str) -> Entry:
    """The entry of the frame that a file named CITY_SEQUENCE_FRAME_TYPE belongs to."""
    frame = "_".join(name.split("_")[:3])
    return tree.add_entry(annotations, f"{frame}_leftImg8bit.png", split, "leftImg8bit", origin="")


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("Cityscapes", in_pixels=True)
    class_ids = {name: annotations.class_id(name) for name in CLASS_OF_ID.values()}
    for file in files:
        with noting_problem(annotations.problems, tree.source(file)):
            content = load_json(file)
            entry = add_frame(tree, annotations, file.name, split_named(file.parent.parent.name))
            entry.declared_size = declared_size(content.get("imgWidth"), content.get("imgHeight"))
            for item in content["objects"]:
                label = clean_name(item["label"]).lower()
                class_id = class_ids.get(label.removesuffix("group"))
                if class_id is None or item.get("deleted") or not item["polygon"]:
                    continue
                _, left, top, right, bottom = enclosing(class_id, ((number(x), number(y)) for x, y in item["polygon"]))
                # A polygon's corners are whole pixels inside it, so the box ends one pixel further.
                row = (class_id, left, top, right + 1, bottom + 1)
                if label.endswith("group"):
                    entry.crowds.append(row)
                else:
                    entry.rows.append(row)
    return annotations
