"""Training and prediction, for teachers and students alike.

Every job runs in a child process, where Ultralytics and OpenVINO are cut off from the network and from the
user's own settings. The modules imported here load neither of them, nor torch.
"""

from boxvet.detector.jobs import (
    CHECKPOINT,
    LOADER_WORKERS,
    Compute,
    Epoch,
    Trained,
    describe,
    devices,
    predict,
    train,
    try_out,
)
from boxvet.detector.process import OutOfMemory, Stop, cause_of
from boxvet.detector.weights import starting_point

__all__ = [
    "CHECKPOINT",
    "LOADER_WORKERS",
    "Compute",
    "Epoch",
    "OutOfMemory",
    "Stop",
    "Trained",
    "cause_of",
    "describe",
    "devices",
    "predict",
    "starting_point",
    "train",
    "try_out",
]
