"""Trains and scores one detector. Teachers and students differ only in what they are given."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from boxvet import detector
from boxvet.boxes import Boxes
from boxvet.formats.yolo import write_description, write_split
from boxvet.formats.yolo_labels import boxes_of
from boxvet.metrics.detection import AveragePrecision, average_precision
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import Recipe


def compute(workspace: Workspace) -> detector.Compute:
    return detector.Compute(workspace.config.device, workspace.config.precision)


def resolve_init(workspace: Workspace, init: str, model: str, from_settings: bool) -> str | Path:
    """A path in boxvet.toml is relative to the workspace; one in an option, to the current folder."""
    return detector.starting_point(init, model, workspace.root if from_settings else Path.cwd())


def write_dataset(workspace: Workspace, folder: Path, splits: Mapping[str, Sequence[LabelledImage]]) -> None:
    """A YOLO dataset whose data.yaml has no test split, so that nothing can pick a checkpoint on it."""
    for split, images in splits.items():
        entries: dict[str, tuple[str, str]] = {}
        for index, image in enumerate(images):
            name = f"{index}-{image.name}" if image.name in entries else image.name
            entries[name] = (workspace.store.location(image.name), image.labels)
        write_split(folder, split, entries)
    write_description(folder / "data.yaml", workspace.classes, {"train": "images/train", "val": "images/val"})
    if "test" in splits:
        write_description(folder / "test.yaml", workspace.classes, {"train": "images/train", "val": "images/test"})


def train_detector(
    workspace: Workspace,
    folder: Path,
    splits: Mapping[str, Sequence[LabelledImage]],
    start: str | Path,
    recipe: Recipe,
    seed: int,
    title: str,
) -> detector.Trained:
    """Train in `folder`, from scratch if an earlier attempt left something there."""
    shutil.rmtree(folder, ignore_errors=True)
    # A dataset of its own, as Ultralytics writes caches beside the labels and trusts them later.
    dataset = folder / "dataset"
    write_dataset(workspace, dataset, splits)
    counts = {
        split: (len(images), sum(image.labels.count("\n") for image in images)) for split, images in splits.items()
    }
    trained = detector.train(dataset, counts, start, recipe.hyperparameters(), seed, folder, compute(workspace), title)
    shutil.rmtree(dataset)
    trained.weights.with_name("last.pt").unlink()
    return trained


def score_predictions(
    workspace: Workspace, images: Sequence[LabelledImage], predicted: Sequence[Boxes]
) -> AveragePrecision:
    truth, crowds = [boxes_of(image.labels) for image in images], [boxes_of(image.crowds) for image in images]
    return average_precision(truth, predicted, len(workspace.classes), crowds)
