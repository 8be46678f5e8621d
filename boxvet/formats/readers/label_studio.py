"""Label Studio's JSON export, as a dataset of any project with boxes or polygons."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from boxvet.files import IMAGE_SUFFIXES
from boxvet.formats.dataset import (
    ANY_CLASS,
    ENCLOSED,
    Annotations,
    Entry,
    Finding,
    enclosing,
    folders_upwards,
    names_upwards,
    number,
    split_named,
)
from boxvet.formats.documents import load_json, mentions, noting_problem
from boxvet.formats.label_studio import (
    LOAD_MARKER,
    VERDICT_CONTROL,
    is_rejected_by_reviewer,
    is_rejection,
    read_rectangle,
)
from boxvet.formats.tree import Tree


def find(tree: Tree) -> list[Path]:
    words = (b'"rectanglelabels"', b'"polygonlabels"', b'"from_name"')
    return [file for file in tree.files(".json") if any(mentions(file, word) for word in words)]


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("Label Studio JSON", in_pixels=False)
    for file in files:
        name = tree.source(file)
        with noting_problem(annotations.problems, name):
            for task in _tasks(file):
                if "data" not in task:
                    raise ValueError("its tasks have no `data`; in Label Studio, export JSON rather than JSON-MIN")
                with noting_problem(annotations.problems, f"{name}, task {task.get('id')}"):
                    _read_task(tree, name, task, annotations)
    if not annotations.classes and any(entry.crowds for entry in annotations.entries):
        annotations.problems.append("no region has exactly one class; give each one, with RectangleLabels or Labels")
    annotations.sort_classes()
    return annotations


def _tasks(file: Path) -> Iterable[Any]:
    """One at a time, since all of them as objects take several times the file's size."""
    content = load_json(file, list[msgspec.Raw] | dict[str, Any])
    return map(msgspec.json.decode, content) if isinstance(content, list) else [content]


def _read_task(tree: Tree, name: str, task: dict[str, Any], annotations: Annotations) -> None:
    reference = _image_reference(task["data"])
    if reference is None:
        annotations.findings.append(Finding("task that names no image file left out", f"{name}, task {task.get('id')}"))
        return
    answers = [answer for answer in task.get("annotations") or () if not answer.get("was_cancelled")]
    if not answers:
        annotations.findings.append(Finding("task with no answer left out", reference))
        return
    answers = [answer for answer in answers if not is_rejected_by_reviewer(answer)]
    if not answers:
        annotations.findings.append(Finding("task whose answers a reviewer rejected left out", reference))
        return
    answer = max(answers, key=lambda answer: (bool(answer.get("ground_truth")), answer.get("updated_at") or ""))
    items = answer["result"] or []
    if _rejects_image(task, items):
        annotations.findings.append(Finding("rejected image left out", reference))
        return
    if any(item.get("id") == LOAD_MARKER and not item.get("original_width") for item in items):
        annotations.findings.append(Finding("answer about a picture that had not loaded left out", reference))
        return
    split = split_named(*names_upwards(name), *folders_upwards(reference)[:2])
    entry = tree.add_entry(annotations, reference, split, name, origin=name)
    if len(answers) > 1:
        annotations.findings.append(Finding("several answers; the ground truth or else the last is used", entry.source))
    for region in _regions(items):
        _add_region(region, entry, annotations)


def _regions(items: list[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    """A shape and its class come as two items with one id when they have separate controls, so those are merged."""
    regions: dict[object, dict[str, Any]] = {}
    for index, item in enumerate(items):
        region = regions.setdefault(item.get("id", index), {})
        image_size = {key: item[key] for key in ("original_width", "original_height") if key in item}
        region |= item.get("value", {}) | image_size
    regions.pop(LOAD_MARKER, None)
    return regions.values()


def _rejects_image(task: dict[str, Any], items: list[dict[str, Any]]) -> bool:
    is_from_boxvet = {"key", "pool"} <= task["data"].keys()
    verdicts = [item for item in items if is_from_boxvet and item.get("from_name") == VERDICT_CONTROL]
    return any(map(is_rejection, items)) or any(item.get("value", {}).get("choices") for item in verdicts)


def _add_region(region: dict[str, Any], entry: Entry, annotations: Annotations) -> None:
    names = region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels") or []
    if "points" not in region and "height" not in region:
        if "choices" not in region and region.keys() - {"original_width", "original_height"}:
            annotations.findings.append(Finding("region that is no box or polygon left out", entry.source))
        return
    # An object of unclear class becomes a crowd region, so it is not trained on and detecting it is no mistake.
    has_one_class = len(names) == 1
    class_id = annotations.class_id(names[0]) if has_one_class else ANY_CLASS
    if not has_one_class:
        annotations.findings.append(Finding("box without exactly one class became a crowd region", entry.source))
    is_turned = bool(number(region.get("rotation") or 0))
    if "points" in region or is_turned:
        annotations.findings.append(Finding(ENCLOSED, entry.source))
    if "points" in region:
        row = enclosing(class_id, ((number(x) / 100, number(y) / 100) for x, y in region["points"]))
    else:
        aspect = number(region["original_width"]) / number(region["original_height"]) if is_turned else 1
        row = (class_id, *read_rectangle(region).enclosing_corners(aspect))
    if not all(-1 <= corner <= 2 for corner in row[1:]):
        raise ValueError("a region lies far outside the picture; coordinates must be percent")
    if has_one_class:
        entry.rows.append(row)
    else:
        entry.crowds.append(row)


def _image_reference(data: dict[str, Any]) -> str | None:
    for value in [data.get("image"), *data.values()]:
        url = urlsplit(str(value))
        # Local files and uploads in cloud storage have their path in the query.
        query = parse_qs(url.query)
        paths_in_query = query.get("d") or query.get("filepath")
        path = paths_in_query[0] if paths_in_query else unquote(url.path)
        if Path(path).suffix.lower() in IMAGE_SUFFIXES:
            return path
    return None
