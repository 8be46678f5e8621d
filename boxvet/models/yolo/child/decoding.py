"""From a picture to the network's input, and from its logits back to boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes

_PADDING_GREY = 114
_SUPPRESSION_IOU = 0.7
# Ultralytics' own limit, which is ample for most data.
_USUAL_MOST_BOXES = 300
_BOXES_PER_OBJECT = 3
_CANDIDATES_PER_BOX = 10
# A box that is at least this confident is never dropped for the number of others.
_CONFIDENT = 0.25


def most_boxes_for(most_objects: int) -> int:
    """How many boxes of an image are kept, for data whose fullest image has this many objects."""
    return max(_USUAL_MOST_BOXES, _BOXES_PER_OBJECT * most_objects)


@dataclass(frozen=True)
class Letterbox:
    """Where an image lies on the network's canvas. It depends on that image alone, never on its batch."""

    width: int
    height: int
    canvas_width: int
    canvas_height: int

    @classmethod
    def fit(cls, width: int, height: int, imgsz: int, stride: int) -> Letterbox:
        scale = imgsz / max(width, height)
        scaled_width = max(1, round(width * scale))
        scaled_height = max(1, round(height * scale))
        canvas_width = math.ceil(scaled_width / stride) * stride
        canvas_height = math.ceil(scaled_height / stride) * stride
        return cls(scaled_width, scaled_height, canvas_width, canvas_height)

    @property
    def canvas(self) -> tuple[int, int]:
        return self.canvas_height, self.canvas_width

    @property
    def offset(self) -> tuple[int, int]:
        return (self.canvas_width - self.width) // 2, (self.canvas_height - self.height) // 2

    def place(self, picture: NDArray[Any]) -> NDArray[Any]:
        resized = cv2.resize(picture, (self.width, self.height), interpolation=cv2.INTER_LINEAR)
        if resized.shape[:2] == self.canvas:
            return resized
        canvas = np.full((*self.canvas, 3), _PADDING_GREY, dtype=np.uint8)
        left, top = self.offset
        canvas[top : top + self.height, left : left + self.width] = resized
        return canvas


def decode(
    logits: Sequence[NDArray[Any]],
    letterbox: Letterbox,
    conf: float,
    class_map: Sequence[int],
    most_boxes: int = _USUAL_MOST_BOXES,
) -> Boxes:
    """One image's boxes, most confident first. Only the cells that pass `conf` are decoded at all."""
    our_class = np.asarray(class_map)
    wanted = np.flatnonzero(our_class >= 0)
    least_logit = math.log(conf / (1 - conf))
    found = []
    for box_logits, all_class_logits in zip(logits[::2], logits[1::2], strict=True):
        class_logits = all_class_logits[wanted]
        rows, columns = np.nonzero(class_logits.max(axis=0) > least_logit)
        if not len(rows):
            continue
        candidates = class_logits[:, rows, columns].astype(np.float64)
        reach = _distances(box_logits[:, rows, columns].astype(np.float64))
        centres = np.stack([columns, rows]) + 0.5
        stride = letterbox.canvas_height / box_logits.shape[1]
        corners = np.concatenate([centres - reach[:2], centres + reach[2:]]) * stride
        scores = 1 / (1 + np.exp(-candidates.max(axis=0)))
        classes = our_class[wanted[candidates.argmax(axis=0)]]
        found.append(np.vstack([classes, corners, scores]).T)
    if not found:
        return Boxes.from_rows()

    table = np.concatenate(found)
    classes, corners, scores = table[:, 0].astype(np.int64), table[:, 1:5], table[:, 5]
    candidate_count = _count_to_keep(scores, _CANDIDATES_PER_BOX * most_boxes)
    best = np.argsort(-scores, kind="stable")[:candidate_count]
    classes, corners, scores = classes[best], corners[best], scores[best]
    xywh = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    kept = cv2.dnn.NMSBoxesBatched(xywh.tolist(), scores.tolist(), classes.tolist(), 0.0, _SUPPRESSION_IOU)
    shares = (corners - np.tile(letterbox.offset, 2)) / np.tile([letterbox.width, letterbox.height], 2)
    boxes = Boxes(shares, classes, scores.round(5))
    boxes = boxes[np.asarray(kept, dtype=np.int64)].clipped()
    boxes = boxes[boxes.has_area()]
    return boxes[: _count_to_keep(boxes.scores, most_boxes)]


def _count_to_keep(scores: NDArray[Any], limit: int) -> int:
    return max(limit, int((scores >= _CONFIDENT).sum()))


def _distances(box_logits: NDArray[Any]) -> NDArray[Any]:
    """4 x N distances from a cell's centre to the box's sides: the mean of each side's distribution."""
    bins = box_logits.reshape(4, -1, box_logits.shape[-1])
    if bins.shape[1] == 1:
        return bins[:, 0]
    weights = np.exp(bins - bins.max(axis=1, keepdims=True))
    return np.asarray(np.arange(bins.shape[1]) @ weights / weights.sum(axis=1))
