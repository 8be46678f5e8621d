"""The detector's jobs, as the rest of boxvet calls them."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from boxvet.boxes import Boxes
from boxvet.console import progress
from boxvet.detector.process import run_job


@dataclass(frozen=True)
class Compute:
    """Where a job runs. `precision` is "fp32", or "auto" for bf16 where the hardware has it."""

    device: str = "auto"
    precision: str = "auto"


@dataclass(frozen=True)
class Trained:
    weights: Path
    conditions: dict[str, Any]
    """What the run really used: epochs, device, precision, versions."""
    predictions: dict[str, dict[str, Boxes]]
    """For each scored split, the boxes of each image by file name."""
    ultralytics_map: dict[str, float]


def train(
    dataset: Path,
    counts: Mapping[str, tuple[int, int]],
    start: str | Path,
    recipe: Mapping[str, Any],
    seed: int,
    folder: Path,
    compute: Compute,
    title: str,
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
        **asdict(compute),
    }
    with (
        progress(f"{title}, epochs", recipe["epochs"]) as advance,
        closing(run_job("detector.training", request, folder / "log.txt")) as messages,
    ):
        for result in messages:
            advance(result.get("epochs_done", 0))
    predictions = {
        split: {name: Boxes.from_rows(rows) for name, rows in images.items()}
        for split, images in result["predictions"].items()
    }
    return Trained(Path(result["weights"]), result["conditions"], predictions, result["ultralytics_map"])


def describe(weights: Path, log: Path) -> tuple[list[str], int | None]:
    """A checkpoint's classes and, if it says, its image size. Refuses a file that is no YOLO detector."""
    (message,) = run_job("detector.checkpoint", {"weights": weights}, log)
    return message["names"], message["imgsz"]


def predict(
    weights: Path,
    images: Sequence[tuple[str, int, int]],
    *,
    imgsz: int,
    conf: float,
    class_map: Sequence[int],
    compute: Compute,
    cache: Path,
    log: Path,
) -> Generator[tuple[int, Boxes], None, None]:
    """Yield the index and boxes of each (path, width, height), in no fixed order.

    `class_map` gives our class for each of the checkpoint's, or -1 to ignore it.
    """
    if not images:
        return
    request = {
        "weights": weights,
        "images": images,
        "imgsz": imgsz,
        "conf": conf,
        "class_map": class_map,
        "cache": cache,
        **asdict(compute),
    }
    with closing(run_job("detector.prediction", request, log)) as messages:
        for message in messages:
            for index, rows in message["boxes"]:
                yield index, Boxes.from_rows(rows)
