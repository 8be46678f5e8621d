"""Label Studio's JSON export, as a dataset of any project with boxes or polygons."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from boxvet.boxes import turned
from boxvet.files import IMAGE_SUFFIXES
from boxvet.formats.dataset import ENCLOSED, Annotations, Entry, Finding, enclosing, number, split_named
from boxvet.formats.documents import MALFORMED, explain, load_json, mentions
from boxvet.formats.tree import Tree

REJECT = "Reject image"


def find(tree: Tree) -> list[Path]:
    words = (b'"rectanglelabels"', b'"polygonlabels"', b'"from_name"')
    return [file for file in tree.files(".json") if any(mentions(file, word) for word in words)]


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("Label Studio JSON", in_pixels=False)
    for file in files:
        name = tree.source(file)
        try:
            for task in _tasks(file):
                if "data" not in task:
                    raise ValueError("its tasks have no `data`; in Label Studio, export JSON rather than JSON-MIN")
                try:
                    _read_task(tree, name, task, annotations)
                except MALFORMED as error:
                    annotations.problems.append(f"{name}, task {task.get('id')}: {explain(error)}")
        except MALFORMED as error:
            annotations.problems.append(f"{name}: {explain(error)}")
    annotations.sort_classes()
    return annotations


def _tasks(file: Path) -> Iterable[Any]:
    """One at a time, since all of them as objects take several times the file's size."""
    content = load_json(file, list[msgspec.Raw] | dict[str, Any])
    return map(msgspec.json.decode, content) if isinstance(content, list) else [content]


def _read_task(tree: Tree, name: str, task: dict[str, Any], annotations: Annotations) -> None:
    reference = _image_reference(tree, task["data"])
    answers = [answer for answer in task.get("annotations") or () if not answer.get("was_cancelled")]
    if not answers:
        annotations.findings.append(Finding("task with no answer left out", reference))
        return
    answers = [answer for answer in answers if not is_rejected_by_reviewer(answer)]
    if not answers:
        annotations.findings.append(Finding("task whose answers a reviewer rejected left out", reference))
        return
    answer = max(answers, key=lambda answer: (bool(answer.get("ground_truth")), answer.get("updated_at") or ""))
    if any(is_rejection(item) for item in answer["result"]):
        annotations.findings.append(Finding("rejected image left out", reference))
        return
    split = split_named(*reversed(name.split("/")), *reversed(reference.split("/")[-3:-1]))
    entry = tree.add_entry(annotations, reference, split, name)
    if len(answers) > 1:
        annotations.findings.append(Finding("several answers; the ground truth or else the last is used", entry.source))
    # A shape and its class come as two items with one id when they have separate controls.
    regions: dict[object, dict[str, Any]] = {}
    for index, item in enumerate(answer["result"]):
        region = regions.setdefault(item.get("id", index), {})
        region |= item.get("value", {}) | {
            key: item[key] for key in ("original_width", "original_height") if key in item
        }
    for region in regions.values():
        _add_region(region, entry, annotations)


def _add_region(region: dict[str, Any], entry: Entry, annotations: Annotations) -> None:
    names = region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels")
    if "points" not in region and "height" not in region:
        if "choices" not in region and region.keys() - {"original_width", "original_height"}:
            annotations.findings.append(Finding("region that is no box or polygon left out", entry.source))
        return
    if not names or len(names) != 1:
        raise ValueError("a region does not have exactly one class")
    class_id = annotations.class_id(names[0])
    if "points" in region or region.get("rotation"):
        annotations.findings.append(Finding(ENCLOSED, entry.source))
    if "points" in region:
        row = enclosing(class_id, ((number(x) / 100, number(y) / 100) for x, y in region["points"]))
    else:
        aspect = number(region["original_width"]) / number(region["original_height"]) if region.get("rotation") else 1
        row = (class_id, *rectangle_corners(region, aspect))
    if not all(-1 <= corner <= 2 for corner in row[1:]):
        raise ValueError("a region lies far outside the picture; coordinates must be percent")
    entry.rows.append(row)


def rectangle_corners(value: Mapping[str, Any], aspect: float) -> tuple[float, float, float, float]:
    """The box around a rectangle of the editor, as shares of an image whose width / height is `aspect`."""
    x, y, width, height = (number(value[key]) / 100 for key in ("x", "y", "width", "height"))
    # The angle is about (x, y), and true in pixels rather than in shares of the sides.
    angle = number(value.get("rotation") or 0)
    left, top, right, bottom = turned(x * aspect, y, (x + width) * aspect, y + height, angle, x * aspect, y)
    return left / aspect, top, right / aspect, bottom


def is_rejected_by_reviewer(annotation: Mapping[str, Any]) -> bool:
    """Whether a reviewer turned this answer down, in an edition of Label Studio that has reviewers.

    The mark goes once the annotator updates the answer, or the reviewer fixes it or deletes the review.
    """
    return annotation.get("last_action") == "rejected"


def is_rejection(item: Mapping[str, Any]) -> bool:
    value = item.get("value")
    return item.get("type") == "choices" and isinstance(value, dict) and REJECT in (value.get("choices") or ())


def _image_reference(tree: Tree, data: dict[str, Any]) -> str:
    for value in [data.get("image"), *data.values()]:
        url = urlsplit(str(value))
        path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
        if Path(path).suffix.lower() in IMAGE_SUFFIXES:
            # An upload's name starts with eight random characters that the user's own file lacks.
            return path if tree.find_image(path) else re.sub(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)", "", path)
    raise ValueError("its data name no image file")
