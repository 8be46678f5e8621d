"""Training whose scores a test chooses, for verdicts that real detectors will not give on demand."""

import numpy as np

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.models.yolo.jobs import Trained
from boxvet.pipeline.studies.study import Study

_CONDITIONS = {"device": "cpu", "precision": "fp32", "versions": {}}


class PlantedRuns:
    """Takes the place of a study's executor. `iou_of` gives the overlap of a training's boxes with the true ones."""

    def __init__(self, monkeypatch):
        self.iou_of = lambda training: 0.8
        self.trained, self._news = [], []
        monkeypatch.setattr(Study, "executor", lambda _: self)

    def has_room(self):
        return True

    def start(self, name, training, folder):
        self.trained.append(training)
        predictions = {
            split: {image.name: _narrowed(boxes_of(image.labels), self.iou_of(training)) for image in images}
            for split, images in training.splits.items()
        }
        conditions = _CONDITIONS | {"epochs": training.recipe["epochs"]}
        self._news.append((name, Trained(folder, conditions, predictions, {"test": 0})))
        return "nowhere"

    def wait(self, seconds):
        news, self._news = self._news, []
        return news

    def close(self):
        pass


def _narrowed(boxes, iou):
    left, top, right, bottom = boxes.xyxy.T
    return Boxes(np.column_stack([left, top, left + iou * (right - left), bottom]), boxes.classes, boxes.scores)


def distinct_images(training):
    return len({image.name for image in training.splits["train"]})
