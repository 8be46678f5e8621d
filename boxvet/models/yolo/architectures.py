"""The names of Ultralytics' models, checked against its own descriptions without importing it."""

import re
from importlib.metadata import distribution
from pathlib import Path

import yaml

from boxvet.errors import BoxvetError

YOLO_HEADS = ("Detect", "v10Detect")
RTDETR_HEAD = "RTDETRDecoder"
# Ultralytics rebuilt these families without anchors, and marks their weights with a "u".
_REBUILT_FAMILIES = ("yolov3", "yolov5")
_REMEDY = "Name a detector, such as yolo11n, yolo26s or rtdetr-l."


def weights_name(model: str) -> str:
    suffix = "u" if model.startswith(_REBUILT_FAMILIES) else ""
    return f"{_architecture(model)}{suffix}.pt"


def description_name(model: str) -> str:
    """What Ultralytics builds the untrained model from."""
    if head_of(model) is None:
        raise BoxvetError(f"Ultralytics has no architecture named {model}. {_REMEDY}")
    return f"{_architecture(model)}.yaml"


def check_is_detector(model: str) -> None:
    """A name with no description of its own passes, as it may be weights of another, such as yolov8n-oiv7."""
    head = head_of(model)
    if head not in (*YOLO_HEADS, RTDETR_HEAD, None):
        raise BoxvetError(f"{model} is no plain box detector: its head is {head}. {_REMEDY}")


def head_of(model: str) -> str | None:
    """The kind of the model's last layer, which says what it predicts. None if Ultralytics does not describe it."""
    # The weights yolov5n6 are of the architecture yolov5n-p6.
    name = re.sub(r"(\d[nslmx])6$", r"\1-p6", _architecture(model))
    # Most families describe all their sizes in one file: yolo11s is in yolo11.yaml.
    family = re.sub(r"(\d)[nslmx]", r"\1", name, count=1)
    folder = Path(str(distribution("ultralytics-opencv-headless").locate_file("ultralytics/cfg/models")))
    for file in (*folder.glob(f"*/{name}.yaml"), *folder.glob(f"*/{family}.yaml")):
        head_layers = yaml.safe_load(file.read_bytes())["head"]
        _inputs, _repeats, kind, _arguments = head_layers[-1]
        return str(kind)
    return None


def _architecture(model: str) -> str:
    return model.removesuffix("u") if model.startswith(_REBUILT_FAMILIES) else model
