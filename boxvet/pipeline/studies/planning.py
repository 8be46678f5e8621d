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
from boxvet.pipeline.studies.study import Study
from boxvet.workspace import Workspace

DONE, BEGUN, TO_DO, WAITING = "done", "begun", "to do", "waits for its audit"
_BATCHES_MEASURED, _EPOCHS_MEASURED = 4, 3
_MOST_PROBES, _EPOCHS_NEVER_REACHED = 16, 10_000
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
    runs, mixer = study.runs(), Mixer(workspace)
    listed, sizes, example = [], {}, None
    for cell in study.cells():
        run = None if images_left(workspace, cell.generator) else runs.resolve(cell, mixer)
        images = cell.stages[-1].real + cell.stages[-1].added
        begun = run and (runs.folder(run) / CHECKPOINT).exists()
        state = WAITING if run is None else DONE if run.is_done else BEGUN if begun else TO_DO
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
    held_out = {split: len(images) for split, images in example.training.splits.items() if split != "train"}
    each = _WEIGHTS_SHARE * pace.checkpoint_bytes + _BYTES_PER_TEST_IMAGE * held_out["test"]
    per_image = _BYTES_PER_LISTED_IMAGE + epochs * _LOG_BYTES_PER_BATCH / batch
    disk = len(sizes) * each + per_image * sum(sizes.values()) + 2 * pace.at_once * pace.checkpoint_bytes
    return Plan(listed, pace.at_once, max(*times, sum(times) / pace.at_once), round(disk))


def _measure(study: Study, like: Training, scratch: Path, run_count: int) -> _Pace:
    """With as many runs at once as there will be, since they slow each other."""
    count = _BATCHES_MEASURED * study.settings.batch
    splits = {split: images[:count] for split, images in like.splits.items()}
    splits["train"] = (study.workspace.real_images("train") * count)[:count]
    probe = replace(
        like, splits=splits, recipe={**like.recipe, "epochs": _EPOCHS_NEVER_REACHED, "patience": _EPOCHS_NEVER_REACHED}
    )
    # Only epochs that began with all probes at work count.
    begun: dict[str, float] = {}
    timed: list[Epoch] = []
    with closing(study.executor()) as executor:
        began, started = time.monotonic(), 0
        while len(timed) < _EPOCHS_MEASURED:
            at_once = max(1, min(run_count, executor.capacity()))
            while started < min(at_once, _MOST_PROBES):
                executor.start(str(started), probe, scratch / str(started))
                started, timed = started + 1, []
            for name, news in executor.wait(1):
                if not isinstance(news, Epoch):
                    raise BoxvetError(f"The measurement failed: {news}")
                begun.setdefault(name, time.monotonic())
                if len(begun) == started and time.monotonic() - news.seconds >= max(begun.values()):
                    timed.append(news)
    last = timed[-1]
    per_epoch = last.seconds - last.training + last.validating * (len(like.splits["val"]) / len(splits["val"]) - 1)
    scoring = last.validating * (len(like.splits["val"]) + len(like.splits["test"])) / len(splits["val"])
    per_run = min(begun.values()) - began + scoring
    return _Pace(at_once, per_run, per_epoch, last.training / count, (scratch / "0" / CHECKPOINT).stat().st_size)
