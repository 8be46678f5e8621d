"""COCO JSON: the official files, and Roboflow's and CVAT's exports."""

import re
from pathlib import Path
from typing import Any

import msgspec

from boxvet.formats.dataset import (
    ENCLOSED,
    NO_AREA,
    Annotations,
    Entry,
    Finding,
    Row,
    declared_size,
    enclosing,
    is_set,
    names_upwards,
    number,
    sized_row,
    split_named,
    turned_row,
)
from boxvet.formats.documents import MALFORMED, explain, load_json, mentions, noting_problem
from boxvet.formats.sources import without_predictions
from boxvet.formats.tree import Tree

_USUAL_NAME = re.compile(r"instances_|_annotations\.coco\.")
_KEYPOINTS = "person_keypoints_"
_OTHER_TASKS = ("captions_", _KEYPOINTS, "panoptic_", "stuff_", "image_info_")


class _Image(msgspec.Struct, gc=False):
    id: int | float | str
    file_name: str | None = None
    width: Any = None
    height: Any = None


class _Annotation(msgspec.Struct, gc=False):
    id: Any = None
    image_id: int | float | str | None = None
    category_id: int | float | str | None = None
    bbox: Any = None
    iscrowd: Any = 0
    ignore: Any = 0
    attributes: Any = None
    score: Any = None
    # Most of a file's bytes, and needed only where there is no box.
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _Category(msgspec.Struct):
    id: int | float | str
    name: str | int
    supercategory: Any = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] | None = None


def find(tree: Tree) -> list[Path]:
    listed = tree.files(".json")
    files = [file for file in listed if (tree.only or not file.name.startswith(_OTHER_TASKS)) and _is_coco(file)]
    # Keypoint files have boxes too, but beside instances they only repeat some of those.
    files = files or [file for file in listed if file.name.startswith(_KEYPOINTS) and _is_coco(file)]
    # Beside a train file, a trainval file only repeats it and the val file.
    return [file for file in files if "trainval" not in file.name or _train_file(file) not in files]


def _is_coco(file: Path) -> bool:
    return bool(_USUAL_NAME.match(file.name)) or mentions(file, b'"categories"', b'"file_name"', b'"images"')


def _has_scores(file: Path) -> bool:
    """Some tools give every label a score of 1."""
    if not mentions(file, b'"score"'):
        return False
    try:
        boxes = load_json(file, _File).annotations or []
        return bool(boxes) and min(number(box.score) for box in boxes) < 1
    except MALFORMED:
        return False


def _train_file(trainval: Path) -> Path:
    return trainval.with_name(trainval.name.replace("trainval", "train"))


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("COCO", in_pixels=True)
    for file in without_predictions(tree, files, _has_scores, annotations):
        name = tree.source(file)
        with noting_problem(annotations.problems, name):
            _read_file(tree, name, load_json(file, _File), annotations)
    return annotations


def id_key(identifier: object) -> str:
    """Tools write the same id as 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0")


def _read_file(tree: Tree, name: str, content: _File, annotations: Annotations) -> None:
    class_of = _read_categories(content, annotations)
    entries = _read_images(tree, name, content.images, annotations)
    for index, annotation in enumerate(content.annotations or ()):
        try:
            owner = entries.get(id_key(annotation.image_id))
            class_id = class_of.get(id_key(annotation.category_id))
            if class_id is None:
                raise ValueError(f"category_id {annotation.category_id} is not under `categories`")
            if owner is None:
                annotations.findings.append(
                    Finding("boxes of an unlisted image left out", f"{name}, image {annotation.image_id}")
                )
                continue
            if row := _read_box(annotation, class_id, owner, annotations):
                if is_set(annotation.iscrowd) or is_set(annotation.ignore):
                    owner.crowds.append(row)
                else:
                    owner.rows.append(row)
                    if annotation.score is not None:
                        owner.scores.append(annotation.score)
        except MALFORMED as error:
            annotations.problems.append(f"{name}, annotations[{index}] (id {annotation.id}): {explain(error)}")


def _read_images(tree: Tree, name: str, images: list[_Image], annotations: Annotations) -> dict[str, Entry]:
    """The entries by their images' ids."""
    split = split_named(*names_upwards(name))
    entries: dict[str, Entry] = {}
    for image in images:
        key = id_key(image.id)
        if key in entries:
            annotations.problems.append(f"{name}: two images have the id {image.id}; give each its own")
        try:
            reference = image.file_name or f"{name}, image {image.id}"
            entries[key] = tree.add_entry(annotations, reference, split, name, origin=name)
            entries[key].declared_size = declared_size(image.width, image.height)
        except ValueError as error:
            annotations.problems.append(f"{name}, image {image.id}: {error}")
            # A stand-in, so that its boxes are not also reported as those of an unlisted image.
            entries.setdefault(key, Entry("", "", split))
    return entries


def _read_categories(content: _File, annotations: Annotations) -> dict[str, int]:
    categories = content.categories
    if len({id_key(category.id) for category in categories}) < len(categories):
        raise ValueError("two categories have the same id; give each its own")
    if all(id_key(category.id).isdecimal() for category in categories):
        categories = sorted(categories, key=lambda category: int(id_key(category.id)))
    # Roboflow lists the project itself first, as a category with no boxes that is the others' supercategory.
    if len(categories) > 1 and all(other.supercategory == categories[0].name for other in categories[1:]):
        first = id_key(categories[0].id)
        if first == "0" and not any(
            id_key(annotation.category_id) == first for annotation in content.annotations or ()
        ):
            categories = categories[1:]
    return {id_key(category.id): annotations.class_id(category.name) for category in categories}


def _read_box(annotation: _Annotation, class_id: int, entry: Entry, annotations: Annotations) -> Row | None:
    if not annotation.bbox:
        row = _around_segmentation(class_id, msgspec.json.decode(annotation.segmentation))
        annotations.findings.append(Finding(ENCLOSED if row else NO_AREA, entry.source))
        return row
    row = sized_row(class_id, annotation.bbox)
    if isinstance(annotation.attributes, dict) and (angle := number(annotation.attributes.get("rotation") or 0)):
        annotations.findings.append(Finding(ENCLOSED, entry.source))
        return turned_row(row, angle)
    return row


def _around_segmentation(class_id: int, segmentation: Any) -> Row | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        from pycocotools import mask

        # pycocotools divides by the height in C, which would end the process.
        if min(map(number, segmentation["size"])) < 1:
            raise ValueError("its mask has no size")
        is_compressed = isinstance(segmentation["counts"], str)
        runs = segmentation if is_compressed else mask.frPyObjects(segmentation, *segmentation["size"])
        return sized_row(class_id, mask.toBbox(runs).tolist())
    values = [number(value) for polygon in segmentation for value in polygon]
    return enclosing(class_id, zip(values[::2], values[1::2], strict=True)) if values else None
