"""The detector's jobs, as the rest of boxvet calls them."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from boxvet.boxes import Boxes
from boxvet.errors import BoxvetError
from boxvet.models.runtime.devices import Compute, is_surely_cpu
from boxvet.models.runtime.process import Stop, run_job

LOADER_WORKERS = 4
"""Processes that feed a student on a GPU. Their number decides what a seed draws, so it is the same everywhere."""
CHECKPOINT = "checkpoint.pt"
"""The file in a run's folder from which it can be resumed."""


@dataclass(frozen=True)
class Trained:
    weights: Path
    conditions: dict[str, Any]
    """What the run really used: epochs, device, precision, versions."""
    predictions: dict[str, dict[str, Boxes]]
    """For each scored split, the boxes of each image by file name."""
    ultralytics_map: dict[str, float]


class Epoch(NamedTuple):
    number: int
    """From 1."""
    val_map: float
    seconds: float
    """The whole epoch's."""
    training: float
    """The seconds spent on training."""
    validating: float
    """The seconds spent on validation."""
    gpu_share: float
    """The share of its GPU's memory that the run took at the peak; 0 on other devices."""


def train(
    dataset: Path,
    counts: Mapping[str, tuple[int, int]],
    start: str | Path,
    recipe: Mapping[str, Any],
    seed: int,
    folder: Path,
    compute: Compute,
    on_epoch: Callable[[Epoch], None],
    *,
    threads: int | None,
    resumable: bool,
    stop: Stop | None,
) -> Trained:
    """Train on `dataset/data.yaml`, keep the best validation checkpoint, and predict with it.

    `counts` gives the images and boxes that each split must load. If it has "test", that split is read
    from `dataset/test.yaml`, once, after training.
    """
    request = {
        "dataset": dataset,
        "counts": counts,
        "start": start,
        "recipe": recipe,
        "seed": seed,
        "folder": folder,
        "threads": threads,
        "resumable": resumable,
        **asdict(compute),
    }
    result = {}
    with closing(run_job("yolo.child.fit", request, folder / "log.txt", stop)) as messages:
        for result in messages:
            if "epoch" in result:
                on_epoch(Epoch(*result["epoch"]))
    if "weights" not in result:
        raise BoxvetError("Interrupted.")
    predictions = {
        split: {name: Boxes.from_rows(rows) for name, rows in images.items()}
        for split, images in result["predictions"].items()
    }
    return Trained(Path(result["weights"]), result["conditions"], predictions, result["ultralytics_map"])


def devices(wanted: str, log: Path) -> list[str]:
    """Every GPU, for "auto" or "cuda"; else the one device that `wanted` comes to."""
    if is_surely_cpu(wanted):
        return ["cpu"]
    (message,) = run_job("runtime.devices", {"wanted": wanted}, log)
    return list(message["devices"])


def try_out(compute: Compute, log: Path) -> dict[str, str]:
    """The `device` that a job would get, with its `name`, its `precision` and the version of `torch`."""
    (message,) = run_job("runtime.self_test", asdict(compute), log)
    return message


def describe(weights: Path, log: Path) -> tuple[list[str], int | None]:
    """A checkpoint's classes and, if it says, its image size. Refuses a file that is no YOLO detector."""
    (message,) = run_job("yolo.child.checkpoint", {"weights": weights}, log)
    return message["names"], message["imgsz"]


def predict(
    weights: Path,
    images: Sequence[tuple[str, int, int]],
    *,
    imgsz: int,
    conf: float,
    class_map: Sequence[int],
    most_objects: int,
    compute: Compute,
    cache: Path,
    log: Path,
) -> Generator[tuple[int, Boxes]]:
    """Yield the index and boxes of each (path, width, height), in no fixed order.

    `class_map` gives our class for each of the checkpoint's, or -1 to ignore it. `most_objects`, in any one image of
    the real data, sets how many unsure boxes are kept.
    """
    if not images:
        return
    request = {
        "weights": weights,
        "images": images,
        "imgsz": imgsz,
        "conf": conf,
        "class_map": class_map,
        "most_objects": most_objects,
        "cache": cache,
        **asdict(compute),
    }
    with closing(run_job("yolo.child.predict", request, log)) as messages:
        for message in messages:
            for index, rows in message["boxes"]:
                yield index, Boxes.from_rows(rows)
