"""Ultralytics' validator, made to finish every image and to hand over its boxes."""

import math
from pathlib import Path
from typing import Any, override

from ultralytics.models.rtdetr.val import RTDETRValidator
from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.utils.nms import non_max_suppression

from boxvet.errors import BoxvetError
from boxvet.models.yolo.child.decoding import most_boxes_for


def check_loaded(dataset: Any, split: str, expected: list[int]) -> None:
    """Ultralytics drops images and boxes that it dislikes, with only a warning."""
    images = len(dataset.labels)
    boxes = sum(len(label["cls"]) for label in dataset.labels)
    expected_images, expected_boxes = expected
    if images != expected_images or boxes != expected_boxes:
        raise BoxvetError(
            f"Ultralytics loaded {images} images with {boxes} boxes of the {split} split, which has "
            f"{expected_images} with {expected_boxes}. A file in the workspace's image store may be damaged; "
            "the run's log.txt names it."
        )


class PatientValidator(DetectionValidator):
    """Stock suppression gives up on a busy machine and leaves the remaining images with no boxes."""

    @override
    def init_metrics(self, model: Any) -> None:
        most_objects = max(len(label["cls"]) for label in self.dataloader.dataset.labels)
        self.args.max_det = most_boxes_for(most_objects)
        super().init_metrics(model)

    @override
    def postprocess(self, preds: Any) -> list[dict[str, Any]]:
        kept = non_max_suppression(
            preds,
            self.args.conf,
            self.args.iou,
            multi_label=True,
            max_det=self.args.max_det,
            end2end=self.end2end,
            max_time_img=math.inf,
        )
        return [
            {"bboxes": boxes[:, :4], "conf": boxes[:, 4], "cls": boxes[:, 5], "extra": boxes[:, 6:]} for boxes in kept
        ]


class Recording:
    """A mixin that keeps each image's boxes as rows. List it before the validator.

    Ultralytics calls `pred_to_json` only if `save_json` is set.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.rows: dict[str, list[list[float]]] = {}

    def eval_json(self, stats: dict[str, Any]) -> dict[str, Any]:
        return stats

    def pred_to_json(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> None:
        height, width = pbatch["ori_shape"]
        corners = predn["bboxes"].cpu().double().numpy() / [width, height, width, height]
        columns = zip(predn["cls"].tolist(), corners.round(6).tolist(), predn["conf"].tolist(), strict=True)
        self.rows[Path(pbatch["im_file"]).name] = [
            [int(class_id), *box, round(score, 6)] for class_id, box, score in columns
        ]


class RecordingValidator(Recording, PatientValidator):
    pass


class RecordingRtDetrValidator(Recording, RTDETRValidator):
    @override
    def pred_to_json(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> None:
        # RT-DETR's pictures are stretched to a square, and so are its boxes.
        super().pred_to_json(predn, pbatch | {"ori_shape": pbatch["imgsz"]})

    @override
    def scale_preds(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> dict[str, Any]:
        return predn | {"bboxes": predn["bboxes"].clip(0, self.args.imgsz)}
