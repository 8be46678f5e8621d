"""`train --plan`: the runs, and their time and disk from a short measurement."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.labeling.pool.contents import images_left
from boxvet.models.yolo.jobs import CHECKPOINT, Epoch
from boxvet.models.yolo.training import Training
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.pipeline.studies.runs import Run, Runs
from boxvet.pipeline.studies.study import Study
from boxvet.workspace import Workspace

DONE, BEGUN, TO_DO, WAITING = "done", "begun", "to do", "waits for its audit"
_BATCHES_MEASURED, _EPOCHS_MEASURED = 4, 3
_MOST_PROBES = 16
_EPOCHS_NEVER_REACHED = 10_000
# A checkpoint has five copies of the weights in fp32, and best.pt one in fp16.
_WEIGHTS_SHARE = 0.1
_BYTES_PER_TEST_IMAGE, _BYTES_PER_LISTED_IMAGE, _LOG_BYTES_PER_BATCH = 12_000, 150, 200


@dataclass(frozen=True)
class Plan:
    runs: list[dict[str, Any]]
    """In the order of training: `title`, `images` and `state`."""
    at_once: int
    seconds: float
    """If no run stops early, and those that were begun start again."""
    disk_bytes: int


@dataclass(frozen=True)
class _Pace:
    """The `per_` fields are seconds."""

    at_once: int
    per_run: float
    per_epoch: float
    per_image: float
    checkpoint_bytes: int


def plan(
    workspace: Workspace,
    *,
    pools: Sequence[str] = (),
    preset: str | None = None,
    ray: str | None = None,
    **options: Any,
) -> Plan:
    """What `train` would do with the same options. It trains for a few seconds, and keeps nothing of that."""
    study = Study.of(workspace, pools, preset, ray, **options)
    study.check_sizes()
    runs = study.runs()
    mixer = Mixer(workspace)
    listed = []
    sizes = {}  # Of the runs that are left. Cells that share a run count once.
    example = None
    for cell in study.cells():
        run = None if images_left(workspace, cell.generator) else runs.resolve(cell, mixer)
        images = cell.stages[-1].real + cell.stages[-1].added
        state = _state_of(run, runs)
        listed.append({"title": cell.title, "images": images, "state": state})
        example = example or run
        if state != DONE:
            sizes[run.id if run else cell] = images
    if not sizes or example is None:
        return Plan(listed, 0, 0.0, 0)

    note("Measuring the pace with a few short epochs.")
    with workspace.scratch() as scratch:
        pace = _measure(study, example.training, scratch, len(sizes))
    epochs, batch = study.settings.epochs, study.settings.batch
    times = [pace.per_run + epochs * (pace.per_epoch + pace.per_image * images) for images in sizes.values()]
    evenly_shared = sum(times) / pace.at_once

    test_images = len(example.training.splits["test"])
    bytes_per_run = _WEIGHTS_SHARE * pace.checkpoint_bytes + _BYTES_PER_TEST_IMAGE * test_images
    bytes_per_image = _BYTES_PER_LISTED_IMAGE + epochs * _LOG_BYTES_PER_BATCH / batch
    # While a run saves a checkpoint, the old one and the new one are both on disk.
    checkpoint_bytes = 2 * pace.at_once * pace.checkpoint_bytes
    disk_bytes = len(sizes) * bytes_per_run + bytes_per_image * sum(sizes.values()) + checkpoint_bytes
    return Plan(listed, pace.at_once, max(*times, evenly_shared), round(disk_bytes))


def _state_of(run: Run | None, runs: Runs) -> str:
    if run is None:
        return WAITING
    if run.is_done:
        return DONE
    if (runs.folder(run) / CHECKPOINT).exists():
        return BEGUN
    return TO_DO


def _measure(study: Study, like: Training, scratch: Path, run_count: int) -> _Pace:
    """Time short trial runs, or probes. As many go at once as in the study, since runs slow each other."""
    count = _BATCHES_MEASURED * study.settings.batch
    splits = {split: images[:count] for split, images in like.splits.items()}
    splits["train"] = (study.workspace.real_images("train") * count)[:count]
    probe = replace(
        like, splits=splits, recipe={**like.recipe, "epochs": _EPOCHS_NEVER_REACHED, "patience": _EPOCHS_NEVER_REACHED}
    )
    first_epoch_ended: dict[str, float] = {}
    timed: list[Epoch] = []
    with closing(study.executor()) as executor:
        began = time.monotonic()
        started = 0
        while len(timed) < _EPOCHS_MEASURED:
            at_once = max(1, min(run_count, executor.capacity()))
            while started < min(at_once, _MOST_PROBES):
                executor.start(str(started), probe, scratch / str(started))
                started += 1
                timed = []
            for name, news in executor.wait(1):
                if not isinstance(news, Epoch):
                    raise BoxvetError(f"The measurement failed: {news}")
                first_epoch_ended.setdefault(name, time.monotonic())
                # Only epochs that began with all probes at work count.
                epoch_began = time.monotonic() - news.seconds
                if len(first_epoch_ended) == started and epoch_began >= max(first_epoch_ended.values()):
                    timed.append(news)

    # A probe validates on a part of the split, so its time is scaled up to the whole.
    last = timed[-1]
    probe_val_images = len(splits["val"])
    val_images, test_images = len(like.splits["val"]), len(like.splits["test"])
    further_validating = last.validating * (val_images / probe_val_images - 1)
    scoring = last.validating * (val_images + test_images) / probe_val_images
    starting = min(first_epoch_ended.values()) - began
    return _Pace(
        at_once,
        per_run=starting + scoring,
        per_epoch=last.seconds - last.training + further_validating,
        per_image=last.training / count,
        checkpoint_bytes=(scratch / "0" / CHECKPOINT).stat().st_size,
    )
