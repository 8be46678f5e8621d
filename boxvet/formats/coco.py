"""COCO JSON: the official files, and Roboflow's and CVAT's exports."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from boxvet.boxes import turned
from boxvet.files import write_file
from boxvet.formats.dataset import ENCLOSED, Annotations, Entry, Finding, Row, enclosing, number, split_named
from boxvet.formats.documents import MALFORMED, explain, load_json, mentions
from boxvet.formats.exported import Exported, copied
from boxvet.formats.tree import Tree

_USUAL_NAME = re.compile(r"instances_|_annotations\.coco\.")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


class _Image(msgspec.Struct, gc=False):
    id: int | float | str
    file_name: str
    width: Any = 0
    height: Any = 0


class _Annotation(msgspec.Struct, gc=False):
    id: Any = None
    image_id: int | float | str | None = None
    category_id: int | float | str | None = None
    bbox: Any = None
    iscrowd: Any = 0
    ignore: Any = 0
    attributes: Any = None
    # Most of a file's bytes, and needed only where there is no box.
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _Category(msgspec.Struct):
    id: int | float | str
    name: str | int
    supercategory: Any = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


def find(tree: Tree) -> list[Path]:
    files = [file for file in tree.files(".json") if tree.only or not file.name.startswith(_OTHER_TASKS)]
    files = [file for file in files if _USUAL_NAME.match(file.name) or mentions(file, b'"categories"', b'"file_name"')]
    # Beside a train file, a trainval file only repeats it and the val file.
    return [file for file in files if "trainval" not in file.name or _train_file(file) not in files]


def _train_file(trainval: Path) -> Path:
    return trainval.with_name(trainval.name.replace("trainval", "train"))


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("COCO", in_pixels=True)
    for file in files:
        try:
            _read_file(tree, tree.source(file), load_json(file, _File), annotations)
        except MALFORMED as error:
            annotations.problems.append(f"{tree.source(file)}: {explain(error)}")
    return annotations


def _key(identifier: object) -> str:
    """Tools write the same id as 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0")


def _read_file(tree: Tree, name: str, content: _File, annotations: Annotations) -> None:
    class_of = _read_categories(content, annotations)
    split = split_named(*reversed(name.split("/")))
    entries: dict[str, Entry] = {}
    for image in content.images:
        if _key(image.id) in entries:
            annotations.problems.append(f"{name}: two images have the id {image.id}; give each its own")
        try:
            entry = entries[_key(image.id)] = tree.add_entry(annotations, image.file_name, split, name)
            entry.declared_size = (number(image.width or 0), number(image.height or 0))
        except ValueError as error:
            annotations.problems.append(f"{name}, image {image.id}: {error}")
            entries.setdefault(_key(image.id), Entry("", "", split))

    for index, annotation in enumerate(content.annotations):
        try:
            owner, class_id = entries.get(_key(annotation.image_id)), class_of.get(_key(annotation.category_id))
            if class_id is None:
                raise ValueError(f"category_id {annotation.category_id} is not under `categories`")
            if owner is None:
                annotations.findings.append(
                    Finding("boxes of an unlisted image left out", f"{name}, image {annotation.image_id}")
                )
                continue
            is_crowd = _is_set(annotation.iscrowd) or _is_set(annotation.ignore)
            (owner.crowds if is_crowd else owner.rows).append(_read_box(annotation, class_id, owner, annotations))
        except MALFORMED as error:
            annotations.problems.append(f"{name}, annotations[{index}] (id {annotation.id}): {explain(error)}")


def _is_set(flag: Any) -> bool:
    return bool(flag) and str(flag).lower() not in ("0", "false")


def _read_categories(content: _File, annotations: Annotations) -> dict[str, int]:
    categories = content.categories
    if len({_key(category.id) for category in categories}) < len(categories):
        raise ValueError("two categories have the same id; give each its own")
    if all(_key(category.id).isdecimal() for category in categories):
        categories = sorted(categories, key=lambda category: int(_key(category.id)))
    # Roboflow lists the project itself first, as a category with no boxes that is the others' supercategory.
    if len(categories) > 1 and all(other.supercategory == categories[0].name for other in categories[1:]):
        first = _key(categories[0].id)
        if first == "0" and not any(_key(annotation.category_id) == first for annotation in content.annotations):
            categories = categories[1:]
    return {_key(category.id): annotations.class_id(category.name) for category in categories}


def _read_box(annotation: _Annotation, class_id: int, entry: Entry, annotations: Annotations) -> Row:
    if not annotation.bbox:
        polygons = msgspec.json.decode(annotation.segmentation)
        if not polygons or not isinstance(polygons, list):
            raise ValueError("it has no bbox and no polygon")
        annotations.findings.append(Finding(ENCLOSED, entry.source))
        values = [number(value) for polygon in polygons for value in polygon]
        return enclosing(class_id, zip(values[::2], values[1::2], strict=True))
    if not isinstance(annotation.bbox, list) or len(annotation.bbox) != 4:
        raise ValueError("bbox must be [left, top, width, height] in pixels")
    left, top, width, height = map(number, annotation.bbox)
    if width < 0 or height < 0:
        raise ValueError("the width or height of its bbox is negative")
    if isinstance(annotation.attributes, dict) and (angle := number(annotation.attributes.get("rotation") or 0)):
        annotations.findings.append(Finding(ENCLOSED, entry.source))
        return class_id, *turned(left, top, left + width, top + height, angle, left + width / 2, top + height / 2)
    return class_id, left, top, left + width, top + height


def write(folder: Path, classes: Sequence[str], splits: Mapping[str, Sequence[Exported]]) -> None:
    """The official layout, with ids from 1."""
    for split, images in splits.items():
        listed: list[dict[str, Any]] = []
        boxes: list[dict[str, Any]] = []
        for image_id, image in enumerate(copied(split, images, folder / split), start=1):
            listed.append({"id": image_id, "file_name": image.name, "width": image.width, "height": image.height})
            for is_crowd, (class_id, left, top, right, bottom) in image.pixel_rows():
                bbox = [round(value, 6) for value in (left, top, right - left, bottom - top)]
                box = {"image_id": image_id, "category_id": class_id + 1, "bbox": bbox, "iscrowd": int(is_crowd)}
                boxes.append({"id": len(boxes) + 1, **box, "area": round(bbox[2] * bbox[3], 4), "segmentation": []})
        categories = [{"id": index, "name": name} for index, name in enumerate(classes, start=1)]
        content = {"info": {}, "licenses": [], "images": listed, "annotations": boxes, "categories": categories}
        write_file(folder / "annotations" / f"instances_{split}.json", msgspec.json.encode(content))
