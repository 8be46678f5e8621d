"""Opens checkpoints without running code from them."""

import math
import shutil
from collections.abc import Callable
from typing import Any

from ultralytics.nn.tasks import load_checkpoint

from boxvet.errors import BoxvetError
from boxvet.models.yolo.architectures import YOLO_HEADS


def plain_copy(weights: str) -> str:
    """A copy in the scratch folder: Ultralytics rewrites some paths, and downloads what it then misses."""
    return str(shutil.copyfile(weights, "checkpoint.pt"))


def load_detector(weights: str, heads: tuple[str, ...] = YOLO_HEADS) -> Any:
    remedy = "Give a .pt checkpoint of an Ultralytics YOLO detection model, such as a run's best.pt."
    try:
        model, _ = load_checkpoint(plain_copy(weights))
        head = type(model.model[-1]).__name__
    except Exception as error:
        raise BoxvetError(f"{weights} is damaged, or holds something other than a model. {remedy}") from error
    if head not in heads:
        raise BoxvetError(f"{weights} holds a model with a {head} head. {remedy}")
    return model


def run(send: Callable[..., None], weights: str) -> None:
    model = load_detector(weights)
    imgsz = model.args.get("imgsz")
    send(
        names=[str(model.names[index]) for index in range(len(model.names))],
        imgsz=math.ceil(imgsz / 32) * 32 if isinstance(imgsz, int) else None,
    )
