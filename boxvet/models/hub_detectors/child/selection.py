"""Chooses, among all the boxes that a network gives for a picture, those worth keeping."""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.ops import batched_nms

from boxvet.boxes import Boxes, Floats
from boxvet.models.yolo.child.decoding import most_boxes_for

_SUPPRESSION_IOU = 0.5
# The limit on their number applies only to boxes that are less confident than this.
_CONFIDENT = 0.25


def classified(corners: Floats, scores: Floats, class_map: Sequence[int], conf: float) -> Boxes:
    """Give each box the best of our classes, and keep it if that passes `conf`. `scores` is boxes x labels."""
    our_class = np.asarray(class_map[: scores.shape[1]], dtype=np.int64)
    wanted = np.flatnonzero(our_class >= 0)
    if not len(wanted):
        return Boxes.from_rows()
    best_labels = wanted[scores[:, wanted].argmax(axis=1)]
    best_scores = scores[:, wanted].max(axis=1)
    boxes = Boxes(corners, our_class[best_labels], best_scores.round(5)).clipped()
    return boxes[(best_scores > conf) & boxes.has_area()]


def without_repeats(boxes: Boxes) -> Boxes:
    """Keep the most confident of those boxes of a class that mostly overlap."""
    corners, scores, classes = map(torch.tensor, (boxes.xyxy, boxes.scores, boxes.classes))
    return boxes[batched_nms(corners, scores, classes, _SUPPRESSION_IOU).numpy()]


def most_confident(boxes: Boxes, most_objects: int) -> Boxes:
    confident_count = int((boxes.scores >= _CONFIDENT).sum())
    best_first = np.argsort(-boxes.scores, kind="stable")
    return boxes[best_first[: max(most_boxes_for(most_objects), confident_count)]]
