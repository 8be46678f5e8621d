"""COCO results: a list of image_id, category_id, bbox and score, which names neither images nor classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxvet.boxes import Box
from boxvet.errors import BoxvetError, refuse_all
from boxvet.files import some_of
from boxvet.formats.class_lists import MOST_CLASSES
from boxvet.formats.dataset import clean_name, declared_size, number, sized_row
from boxvet.formats.documents import MALFORMED, explain, first_bytes, mentions
from boxvet.formats.predictions.class_files import classes_beside
from boxvet.formats.predictions.records import Predictions, Record, all_or_none_scored, confidence, load_document
from boxvet.formats.readers.coco import id_key
from boxvet.formats.tree import Tree

_EXPECTED = '{"image_id": "0001", "category_id": 1, "bbox": [left, top, width, height], "score": 0.87}'


@dataclass
class _Legend:
    """What the ids mean, from the COCO file that the detector was run on."""

    images: dict[str, Record]
    categories: dict[str, str]


def find(tree: Tree) -> list[Path]:
    return [file for file in tree.files(".json", ".jsonl") if _is_results(file)]


def _is_results(file: Path) -> bool:
    is_list = file.suffix.lower() == ".jsonl" or first_bytes(file).lstrip().startswith(b"[")
    return is_list and mentions(file, b'"category_id"', b'"bbox"') and not mentions(file, b'"objects"')


def read(tree: Tree, file: Path, own_class_count: int) -> Predictions:
    results = load_document(file)
    if not all(isinstance(result, dict) for result in results):
        raise BoxvetError(f"{file} must be a flat list of results, each like {_EXPECTED}.")
    legend = _legend_beside(file, results)
    class_of = {key: index for index, key in enumerate(legend.categories)} if legend else None
    records = dict(legend.images) if legend else {}
    problems = []
    for index, result in enumerate(results):
        try:
            row = sized_row(_class_id(result["category_id"], class_of), result["bbox"])
            record = _record_of(result, records, is_closed=bool(legend and legend.images))
            record.rows.append(Box(*row, confidence(result.get("score", 1))))
        except MALFORMED as error:
            problems.append(f"result {index + 1}: {explain(error)}")
    if problems:
        raise refuse_all(f"Correct these results in {file}. Each is like {_EXPECTED}:", problems)

    has_scores = all_or_none_scored(file, sum("score" in result for result in results), len(results))
    predictions = Predictions(list(records.values()), None, in_pixels=True, has_scores=has_scores)
    predictions.omits_empty = not (legend and legend.images)
    if legend:
        predictions.classes = list(legend.categories.values())
    else:
        listed, _ = classes_beside(Tree(file.parent, tree.scratch, only=file))
        _settle_numbering(predictions, listed, own_class_count)
    return predictions


def _class_id(category: object, class_of: dict[str, int] | None) -> int:
    if class_of is not None:
        if id_key(category) not in class_of:
            raise ValueError(f"category_id {category} is not under `categories` in the COCO file beside it")
        return class_of[id_key(category)]
    value = number(category)
    if not value.is_integer() or not 0 <= value <= MOST_CLASSES:
        raise ValueError(f"category_id {category} must be a whole number from 0 to {MOST_CLASSES:,}")
    return int(value)


def _record_of(result: dict[str, Any], records: dict[str, Record], is_closed: bool) -> Record:
    """Unless a COCO file has listed the images, and so `is_closed`, a new one is added to `records`."""
    if is_closed:
        key = id_key(result["image_id"])
        if key not in records:
            raise ValueError(f"image_id {key} is not under `images` in the COCO file beside it")
        return records[key]
    file_name = result.get("file_name")
    key = str(file_name) if file_name else id_key(result["image_id"])
    if key not in records:
        records[key] = Record(key, is_number=not file_name and not isinstance(result["image_id"], str))
    return records[key]


def _settle_numbering(predictions: Predictions, listed: list[str] | None, own_class_count: int) -> None:
    """Ultralytics counts classes from 1, and YOLOv5 from 0. Only the use of the first or the last tells which."""
    used = {row.class_id for record in predictions.records for row in record.rows}
    class_count = len(listed) if listed else own_class_count
    if 0 in used:
        first = 0
    elif max(used, default=0) == class_count:
        first = 1
    else:
        predictions.first_number = None
        return
    if not listed:
        predictions.first_number = first
    elif max(used) - first < class_count:
        # The name in front stands for the unused number 0.
        predictions.classes = ["0"] * first + listed
    else:
        predictions.first_number = None


def _legend_beside(file: Path, results: list[dict[str, Any]]) -> _Legend | None:
    legends = {}
    for other in sorted(file.parent.glob("*.json")):
        if other != file and other.is_file() and mentions(other, b'"categories"', b'"name"'):
            legend = _read_legend(other)
            if _explains(legend, results):
                legends[other.name] = legend
    first = next(iter(legends.values()), None)
    if any(legend != first for legend in legends.values()):
        raise BoxvetError(
            f"The ids in {file} could be those of several COCO files beside it: {some_of(list(legends))}. "
            "Put it in a folder with only the one that the detector was run on."
        )
    return first


def _read_legend(file: Path) -> _Legend:
    content = load_document(file)
    try:
        images = {}
        for image in content.get("images", ()):
            size = declared_size(image.get("width"), image.get("height"))
            images[id_key(image["id"])] = Record(str(image["file_name"]), declared_size=size)
        categories = {id_key(category["id"]): clean_name(str(category["name"])) for category in content["categories"]}
    except MALFORMED as error:
        raise BoxvetError(f"{file} lies beside the results, and cannot be read as COCO: {explain(error)}.") from None
    return _Legend(images, categories)


def _explains(legend: _Legend, results: list[dict[str, Any]]) -> bool:
    """Whether most results use its images' ids. If they do not, its categories' ids cannot be trusted either."""
    if not legend.images:
        return True
    agreeing = 0
    for result in results:
        image = legend.images.get(id_key(result.get("image_id")))
        file_name = str(result.get("file_name") or "").rpartition("/")[2]
        agreeing += image is not None and image.reference.endswith(file_name)
    return 2 * agreeing > len(results)
