"""Average precision, as pycocotools computes it."""

import io
import math
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxvet.boxes import Boxes


@dataclass(frozen=True)
class AveragePrecision:
    """A figure is NaN where there is no true box to find."""

    map: float
    map50: float
    ap50_by_class: list[float]
    ap_by_class: list[float]
    map_by_size: dict[str, float]
    """For COCO's small, medium and large objects, which part at 32 and 96 pixels squared."""


def average_precision(
    truth: Sequence[Boxes],
    predicted: Sequence[Boxes],
    class_count: int,
    crowds: Sequence[Boxes] = (),
    pixels: Sequence[int] | None = None,
) -> AveragePrecision:
    """COCO mAP@0.50:0.95 and mAP@0.50 with 100 boxes an image and class. IoU does not depend on image size.

    A detection inside one of an image's `crowds` counts neither way. The sizes need each image's count of `pixels`.
    """
    evaluation = match(truth, predicted, class_count, crowds, pixels)
    with redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    by_size = np.moveaxis(evaluation.eval["precision"][..., 0], -1, 0)  # Size x IoU threshold x recall x class
    precision, classes = by_size[0], range(class_count)
    return AveragePrecision(
        _mean(precision),
        _mean(precision[0]),
        [_mean(precision[0, :, index]) for index in classes],
        [_mean(precision[..., index]) for index in classes],
        dict(zip(evaluation.params.areaRngLbl[1:], map(_mean, by_size[1:]), strict=True)),
    )


def match(
    truth: Sequence[Boxes],
    predicted: Sequence[Boxes],
    class_count: int,
    crowds: Sequence[Boxes],
    pixels: Sequence[int] | None = None,
) -> Any:
    """A `COCOeval` that has paired the boxes of each image."""
    with redirect_stdout(io.StringIO()):
        sides = _as_coco(truth, crowds, class_count, pixels), _as_coco(predicted, (), class_count, pixels)
        evaluation = COCOeval(*sides, "bbox")
        parameters, sizes = evaluation.params, 4 if pixels else 1
        parameters.areaRng, parameters.areaRngLbl = parameters.areaRng[:sizes], parameters.areaRngLbl[:sizes]
        parameters.maxDets = [100]
        evaluation.evaluate()
    return evaluation


def _mean(precision: Any) -> float:
    defined = precision[precision > -1]
    return float(np.mean(defined)) if defined.size else math.nan


def _as_coco(images: Sequence[Boxes], crowds: Sequence[Boxes], class_count: int, pixels: Sequence[int] | None) -> COCO:
    rows = [
        (image_id, is_crowd, row)
        for is_crowd, kind in enumerate((images, crowds))
        for image_id, boxes in enumerate(kind)
        for row in boxes.to_rows()
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(images))],
        "categories": [{"id": class_id} for class_id in range(class_count)],
        "annotations": [
            {
                "id": number,
                "image_id": image_id,
                "category_id": class_id,
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top) * (pixels[image_id] if pixels else 1),
                "score": score,
                "iscrowd": is_crowd,
            }
            for number, (image_id, is_crowd, (class_id, left, top, right, bottom, score)) in enumerate(rows, start=1)
        ],
    }
    coco.createIndex()
    return coco
