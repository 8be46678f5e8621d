"""Trains and scores one detector. Teachers and students differ only in what they are given."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxvet.boxes import Boxes
from boxvet.files import check_is_text
from boxvet.formats.yolo_labels import boxes_of
from boxvet.metrics.detection import AveragePrecision, average_precision
from boxvet.models.runtime.devices import Compute
from boxvet.models.runtime.process import Stop
from boxvet.models.yolo import jobs as yolo
from boxvet.models.yolo.jobs import Epoch, Trained
from boxvet.models.yolo.weights import starting_point
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.dataset_folder import write_dataset


def compute(workspace: Workspace) -> Compute:
    return Compute(workspace.config.device, workspace.config.precision)


def resolve_init(workspace: Workspace, init: str, model: str, from_settings: bool) -> str | Path:
    """A path in boxvet.toml is relative to the workspace; one in an option, to the current folder."""
    return starting_point(init, model, workspace.root if from_settings else Path.cwd())


@dataclass(frozen=True)
class Training:
    """All that a detector's training depends on. It needs no workspace, so it can travel to another machine."""

    classes: Sequence[str]
    splits: Mapping[str, Sequence[LabelledImage]]
    start: str | Path
    recipe: Mapping[str, Any]
    seed: int
    compute: Compute
    resumable: bool = False
    threads: int | None = None

    def perform(
        self,
        locate: Callable[[str], str],
        folder: Path,
        on_epoch: Callable[[Epoch], None],
        stop: Stop | None = None,
    ) -> Trained:
        """Train in `folder`. `locate` gives the file of an image's name."""
        check_is_text(folder, "Ultralytics")
        check_is_text(Path(self.start), "Ultralytics")
        # A dataset of its own, as Ultralytics writes caches beside the labels and trusts them later.
        dataset = folder / "dataset"
        shutil.rmtree(dataset, ignore_errors=True)
        for torn in folder.glob(".*.partial"):
            torn.unlink()
        counts = {
            split: (len(images), sum(image.labels.count("\n") for image in images))
            for split, images in self.splits.items()
        }
        try:
            write_dataset(dataset, self.classes, self.splits, locate)
            trained = yolo.train(
                dataset,
                counts,
                self.start,
                self.recipe,
                self.seed,
                folder,
                self.compute,
                on_epoch,
                threads=self.threads,
                resumable=self.resumable,
                stop=stop,
            )
        finally:
            shutil.rmtree(dataset, ignore_errors=True)
        trained.weights.with_name("last.pt").unlink()
        return trained


def score_predictions(
    workspace: Workspace, images: Sequence[LabelledImage], predicted: Sequence[Boxes], by_size: bool = False
) -> AveragePrecision:
    truth, crowds = [boxes_of(image.labels) for image in images], [boxes_of(image.crowds) for image in images]
    pixels = [image.width * image.height for image in images] if by_size else []
    return average_precision(truth, predicted, len(workspace.classes), crowds, pixels)
