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


def average_precision(
    truth: Sequence[Boxes], predicted: Sequence[Boxes], class_count: int, crowds: Sequence[Boxes] = ()
) -> AveragePrecision:
    """COCO mAP@0.50:0.95 and mAP@0.50 with 100 boxes an image and class. IoU does not depend on image size.

    A detection inside one of an image's `crowds` counts neither way.
    """
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_as_coco(truth, class_count, crowds), _as_coco(predicted, class_count), "bbox")
        parameters = evaluation.params
        parameters.areaRng, parameters.areaRngLbl, parameters.maxDets = parameters.areaRng[:1], ["all"], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # IoU threshold x recall x class
    return AveragePrecision(
        _mean(precision), _mean(precision[0]), [_mean(precision[0, :, index]) for index in range(class_count)]
    )


def _mean(precision: Any) -> float:
    defined = precision[precision > -1]
    return float(np.mean(defined)) if defined.size else math.nan


def _as_coco(images: Sequence[Boxes], class_count: int, crowds: Sequence[Boxes] = ()) -> COCO:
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
                "area": (right - left) * (bottom - top),
                "score": score,
                "iscrowd": is_crowd,
            }
            for number, (image_id, is_crowd, (class_id, left, top, right, bottom, score)) in enumerate(rows, start=1)
        ],
    }
    coco.createIndex()
    return coco
