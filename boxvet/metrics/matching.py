"""Pairs detections with true boxes through pycocotools, and keeps only what average precision needs."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxvet.boxes import Boxes, Floats, Integers
from boxvet.metrics.arrays import blocks

SIZES = ("all", "small", "medium", "large")
# pycocotools takes about a kilobyte for each box.
_IMAGES_AT_ONCE = 200
COCO_DETECTIONS = 100


class Matches(NamedTuple):
    """Of one class and size of object. The last axis of `hits` and `ignored` is the detections, image by image."""

    images: Integers
    objects: Integers
    detections: Integers
    """How many of each those images have."""
    scores: Floats
    hits: NDArray[np.bool_]
    ignored: NDArray[np.bool_]
    """A row for each IoU threshold, from 0.5 to 0.95."""

    @classmethod
    def joined(cls, parts: Sequence[Sequence[Any]]) -> Matches:
        return cls(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)))


def detection_limit(truth: Iterable[Boxes]) -> int:
    """How many detections of a class count in an image. It is COCO's 100 wherever that many can find every object.

    For fuller images it is twice their objects, so that some false alarms do not push true ones out.
    """
    crowded = (boxes for boxes in truth if len(boxes) > COCO_DETECTIONS)
    most_objects = max((int(np.bincount(boxes.classes).max()) for boxes in crowded), default=0)
    return 2 * most_objects if most_objects > COCO_DETECTIONS else COCO_DETECTIONS


def match(
    truth: Sequence[Boxes],
    predicted: Sequence[Boxes],
    class_count: int,
    crowds: Sequence[Boxes],
    pixels: Sequence[int] = (),
) -> Iterator[tuple[str, int, Matches]]:
    """For each size and class that has any box. Sizes other than "all" need each image's count of `pixels`."""
    limit = detection_limit(truth)
    found = defaultdict(list)
    for part in blocks(len(truth), _IMAGES_AT_ONCE):
        evaluation = _evaluate(truth[part], predicted[part], class_count, crowds[part], pixels[part], limit)
        images = defaultdict(list)
        for image in filter(None, evaluation.evalImgs):
            size = SIZES[evaluation.params.areaRng.index(image["aRng"])]
            images[size, int(image["category_id"])].append(_fields_of_matches(image, part.start))
        for key, own in images.items():
            found[key].append(Matches.joined(own))
    return ((size, class_id, Matches.joined(parts)) for (size, class_id), parts in sorted(found.items()))


def _fields_of_matches(image: dict[str, Any], first_image: int) -> list[Any]:
    """From pycocotools' record of one image, in a block that starts at `first_image`."""
    image_id = first_image + image["image_id"]
    objects = np.count_nonzero(image["gtIgnore"] == 0)
    scores = image["dtScores"]
    return [[image_id], [objects], [len(scores)], scores, image["dtMatches"] > 0, image["dtIgnore"] > 0]


def _evaluate(
    truth: Sequence[Boxes],
    predicted: Sequence[Boxes],
    class_count: int,
    crowds: Sequence[Boxes],
    pixels: Sequence[int],
    limit: int,
) -> Any:
    with redirect_stdout(io.StringIO()):
        coco_truth = _as_coco(truth, crowds, class_count, pixels)
        coco_predicted = _as_coco(predicted, (), class_count, pixels)
        evaluation = COCOeval(coco_truth, coco_predicted, "bbox")
        size_count = len(SIZES) if pixels else 1
        evaluation.params.areaRng = evaluation.params.areaRng[:size_count]
        evaluation.params.maxDets = [limit]
        evaluation.evaluate()
    return evaluation


def _as_coco(images: Sequence[Boxes], crowds: Sequence[Boxes], class_count: int, pixels: Sequence[int]) -> COCO:
    annotations: list[dict[str, Any]] = []
    for is_crowd, boxes_by_image in ((0, images), (1, crowds)):
        for image_id, boxes in enumerate(boxes_by_image):
            image_area = pixels[image_id] if pixels else 1
            for class_id, left, top, right, bottom, score in boxes.to_rows():
                width, height = right - left, bottom - top
                annotation = {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": class_id,
                    "bbox": [left, top, width, height],
                    "area": width * height * image_area,
                    "score": score,
                    "iscrowd": is_crowd,
                }
                annotations.append(annotation)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(images))],
        "categories": [{"id": class_id} for class_id in range(class_count)],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
