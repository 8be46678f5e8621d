"""The teacher: the detector whose boxes annotators start from."""

import itertools
import json
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boxvet import detector
from boxvet.boxes import Boxes
from boxvet.console import note, progress
from boxvet.errors import BoxvetError
from boxvet.files import file_digest, write_file
from boxvet.labeling.classes import DROPPED, match_classes
from boxvet.labeling.training import compute, resolve_init, score_predictions, train_detector
from boxvet.workspace import Workspace

_SCORING_CONFIDENCE = 0.001


@dataclass(frozen=True)
class Teacher:
    id: int
    weights: Path
    origin: str
    imgsz: int
    class_map: list[int]
    val_map: float
    val_map50: float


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
    start = resolve_init(workspace, settings.init, settings.model, from_settings=init is None)
    splits = {split: workspace.real_images(split) for split in ("train", "val")}
    with workspace.lock("teacher"):
        # Never an earlier attempt's folder, whose checkpoint may be what this one starts from.
        folders = (workspace.root / "teachers" / f"training-{number}" for number in itertools.count(1))
        folder = next(folder for folder in folders if not folder.exists())
        note(f"Training the teacher on {len(splits['train'])} images; the log is {folder / 'log.txt'}")
        trained = train_detector(workspace, folder, splits, start, settings, 0, "Teacher")
        origin = f"trained from {Path(settings.init).name} for {trained.conditions['epochs']} epochs"
        return _register(workspace, trained.weights, origin, settings.imgsz, list(range(len(workspace.classes))))


def adopt_teacher(workspace: Workspace, weights: Path | str, *, imgsz: int | None = None) -> Teacher:
    """Make a checkpoint the teacher. Its classes are matched by name, and those that we lack are ignored."""
    weights = Path(weights).expanduser()
    if not weights.is_file():
        raise BoxvetError(f"{weights} is not a file. --weights takes a YOLO detector's .pt checkpoint.")
    names, trained_imgsz = detector.describe(weights, _log(workspace))
    imgsz = workspace.config.teacher.overridden(imgsz=imgsz or trained_imgsz).imgsz
    class_map = [DROPPED if ours is None else ours for ours in match_classes(workspace, names)]
    if unknown := [name for index, name in enumerate(workspace.classes) if index not in class_map]:
        if len(unknown) == len(workspace.classes):
            raise BoxvetError(
                f"{weights.name} knows none of this workspace's classes ({', '.join(unknown)}); its own are: "
                f"{', '.join(names)}. Fine-tune it with `boxvet teacher --init {weights}`."
            )
        note(f"{weights.name} does not know {', '.join(unknown)}: annotators must draw every such box.")
    with workspace.lock("teacher"):
        copy = workspace.root / "teachers" / f"adopted-{file_digest(weights)[:16]}.pt"
        write_file(copy, weights.read_bytes())
        return _register(workspace, copy, f"adopted from {weights.name}", imgsz, class_map)


def _next_id(workspace: Workspace) -> int:
    return int(workspace.db.execute("SELECT coalesce(max(id), 0) + 1 FROM teachers").fetchone()[0])


def _register(workspace: Workspace, weights: Path, origin: str, imgsz: int, class_map: list[int]) -> Teacher:
    teacher = Teacher(_next_id(workspace), weights, origin, imgsz, class_map, 0.0, 0.0)
    val_map, val_map50 = validate(workspace, teacher)
    stored_path = weights.relative_to(workspace.root).as_posix()
    workspace.db.execute(
        "INSERT INTO teachers VALUES (?, ?, ?, ?, ?, ?, ?)",
        [teacher.id, stored_path, origin, imgsz, json.dumps(class_map), val_map, val_map50],
    )
    return replace(teacher, val_map=val_map, val_map50=val_map50)


def validate(workspace: Workspace, teacher: Teacher) -> tuple[float, float]:
    """mAP and mAP50 on the real validation split, through the very code that proposes boxes."""
    images = workspace.real_images("val")
    predicted = {}
    with progress("Validating the teacher", len(images)) as advance:
        sizes = [(image.name, image.width, image.height) for image in images]
        for index, boxes in propose(workspace, teacher, sizes, teacher.imgsz, _SCORING_CONFIDENCE):
            predicted[index] = boxes
            advance(1)
    scores = score_predictions(workspace, images, [predicted[index] for index in range(len(images))])
    return scores.map, scores.map50


def current_teacher(workspace: Workspace) -> Teacher | None:
    row = workspace.db.execute("SELECT * FROM teachers ORDER BY id DESC LIMIT 1").fetchone()
    if row is None:
        return None
    return Teacher(
        **dict(row) | {"weights": workspace.root / row["weights"], "class_map": json.loads(row["class_map"])}
    )


def propose(
    workspace: Workspace, teacher: Teacher, images: Sequence[tuple[str, int, int]], imgsz: int, conf: float
) -> Generator[tuple[int, Boxes], None, None]:
    """The index and boxes of each stored (name, width, height), in no fixed order."""
    return detector.predict(
        teacher.weights,
        [(workspace.store.location(name), width, height) for name, width, height in images],
        imgsz=imgsz,
        conf=conf,
        class_map=teacher.class_map,
        compute=compute(workspace),
        cache=workspace.root / "teachers" / "converted",
        log=_log(workspace),
    )


def _log(workspace: Workspace) -> Path:
    return workspace.root / "teachers" / "log.txt"
