"""What kind of detection task a set of labels is."""

from collections.abc import Sequence

import numpy as np

from boxvet.boxes import Boxes, areas, iou

SMALL = 0.01
"""A box is small if it covers less than this share of its image."""


def regime(images: Sequence[Boxes]) -> dict[str, float | None]:
    """`mean_iou` is each image's mean over its pairs of boxes, averaged over the images that have a pair."""
    sizes = areas(np.concatenate([boxes.xyxy for boxes in images]))
    overlaps = [
        (iou(boxes.xyxy, boxes.xyxy).sum() - len(boxes)) / (len(boxes) * (len(boxes) - 1))
        for boxes in images
        if len(boxes) > 1
    ]
    return {
        "boxes_per_image": len(sizes) / len(images),
        "small_share": float((sizes < SMALL).mean()) if len(sizes) else None,
        "mean_area": float(sizes.mean()) if len(sizes) else None,
        "mean_iou": max(0.0, float(np.mean(overlaps))) if overlaps else None,
    }
