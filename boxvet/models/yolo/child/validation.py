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
    loaded = [len(dataset.labels), sum(len(label["cls"]) for label in dataset.labels)]
    if loaded != expected:
        raise BoxvetError(
            f"Ultralytics loaded {loaded[0]} images with {loaded[1]} boxes of the {split} split, which has "
            f"{expected[0]} with {expected[1]}. A file in the workspace's image store may be damaged; "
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
        return [{"bboxes": x[:, :4], "conf": x[:, 4], "cls": x[:, 5], "extra": x[:, 6:]} for x in kept]


class Recording:
    """Goes before a validator, and keeps each image's boxes as rows. Needs `save_json`, which calls the hook."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.rows: dict[str, list[list[float]]] = {}

    def eval_json(self, stats: dict[str, Any]) -> dict[str, Any]:
        return stats

    def pred_to_json(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> None:
        height, width = pbatch["ori_shape"]
        corners = predn["bboxes"].cpu().double().numpy() / [width, height, width, height]
        columns = zip(predn["cls"].tolist(), corners.round(6).tolist(), predn["conf"].tolist(), strict=True)
        self.rows[Path(pbatch["im_file"]).name] = [[int(c), *box, round(score, 6)] for c, box, score in columns]


class RecordingValidator(Recording, PatientValidator):
    pass


class RecordingRtDetrValidator(Recording, RTDETRValidator):
    @override
    def pred_to_json(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> None:
        # Its pictures are stretched to a square, and so are its boxes.
        super().pred_to_json(predn, pbatch | {"ori_shape": pbatch["imgsz"]})

    @override
    def scale_preds(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> dict[str, Any]:
        return predn | {"bboxes": predn["bboxes"].clip(0, self.args.imgsz)}
