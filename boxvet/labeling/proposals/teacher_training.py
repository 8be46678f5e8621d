"""Trains a YOLO teacher."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from boxvet.console import note, progress
from boxvet.errors import BoxvetError
from boxvet.labeling.pool.old_leaks import recheck_real
from boxvet.labeling.proposals.teacher import Teacher, register
from boxvet.models.yolo.architectures import RTDETR_HEAD, head_of
from boxvet.models.yolo.training import Training, compute, resolve_init
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import TeacherSettings
from boxvet.workspace.locks import Lock


def train_teacher(
    workspace: Workspace,
    *,
    init: str | None = None,
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
) -> Teacher:
    """Train a teacher on the real training split. It proposes the boxes of all images taken in from now on."""
    settings = workspace.config.teacher.overridden(init=init, epochs=epochs, imgsz=imgsz, batch=batch)
    if head_of(settings.model) == RTDETR_HEAD:
        raise BoxvetError(
            f"The teacher must be a YOLO. Change model = {settings.model!r} under [teacher] in boxvet.toml."
        )
    start = resolve_init(workspace, settings.init, settings.model, from_settings=init is None)
    recheck_real(workspace)
    with workspace.lock("teacher") as lock:
        origin = f"trained from {Path(settings.init).name}"
        return register(workspace, fit_teacher(lock, workspace.real_images("train"), start, settings, origin))


def fit_teacher(
    lock: Lock,
    images: Sequence[LabelledImage],
    start: str | Path,
    settings: TeacherSettings,
    origin: str,
    seed: int = 0,
) -> Teacher:
    """A teacher that is not registered yet. The lock is that of "teacher"."""
    workspace = lock.workspace
    # Never an earlier attempt's folder, whose checkpoint may be what this one starts from.
    folders = (workspace.root / "teachers" / f"training-{number}" for number in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    note(f"Training the teacher on {len(images)} images; the log is {folder / 'log.txt'}")
    splits = {"train": images, "val": workspace.real_images("val")}
    training = Training(workspace.classes, splits, start, settings.hyperparameters(), seed, compute(workspace))
    with progress("Teacher, epochs", settings.epochs) as advance:
        trained = training.perform(workspace.store.checked_location, folder, lambda _: advance(1))
    origin += f" for {trained.conditions['epochs']} epochs"
    return Teacher(0, trained.weights, origin, settings.imgsz, list(range(len(workspace.classes))))
