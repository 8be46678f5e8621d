"""The teacher: the detector whose boxes annotators start from."""

import itertools
import math
import shlex
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.console import note, progress
from boxvet.errors import BoxvetError
from boxvet.files import file_digest, printable, write_file
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE
from boxvet.labeling.pool.old_leaks import recheck_real
from boxvet.labeling.proposals.class_names import DROPPED, match_classes
from boxvet.metrics.detection import AveragePrecision
from boxvet.models.yolo import jobs as yolo
from boxvet.models.yolo.architectures import RTDETR_HEAD, head_of
from boxvet.models.yolo.training import Training, compute, resolve_init, score_predictions
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.config import TeacherSettings
from boxvet.workspace.ledger.tables.teachers import TeacherRecord
from boxvet.workspace.locks import Lock

SCORING_CONFIDENCE = 0.001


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
    return Teacher(0, trained.weights, origin, settings.imgsz, list(range(len(workspace.classes))), math.nan, math.nan)


def adopt_teacher(workspace: Workspace, weights: Path | str, *, imgsz: int | None = None) -> Teacher:
    """Make a checkpoint the teacher. Its classes are matched by name, and those that we lack are ignored."""
    weights = Path(weights).expanduser()
    if not weights.is_file():
        raise BoxvetError(f"{weights} is not a file. --weights takes a YOLO detector's .pt checkpoint.")
    names, trained_imgsz = yolo.describe(weights, _log(workspace))
    imgsz = workspace.config.teacher.overridden(imgsz=imgsz or trained_imgsz).imgsz
    class_map = [DROPPED if ours is None else ours for ours in match_classes(workspace, names)]
    if unknown := [name for index, name in enumerate(workspace.classes) if index not in class_map]:
        if len(unknown) == len(workspace.classes):
            raise BoxvetError(
                f"{weights.name} knows none of this workspace's classes ({', '.join(unknown)}); its own are: "
                f"{', '.join(names)}. Fine-tune it with `boxvet teacher --init {shlex.quote(str(weights))}`."
            )
        note(f"{weights.name} does not know {', '.join(unknown)}: annotators must draw every such box.")
    with workspace.lock("teacher"):
        copy = workspace.root / "teachers" / f"adopted-{file_digest(weights)[:16]}.pt"
        write_file(copy, weights.read_bytes())
        return register(
            workspace, Teacher(0, copy, f"adopted from {printable(weights.name)}", imgsz, class_map, math.nan, math.nan)
        )


def register(workspace: Workspace, teacher: Teacher, candidates: Iterable[tuple[str, Boxes]] = ()) -> Teacher:
    """Score a teacher and make it the current one. `candidates` are its boxes on other images that it has not seen."""
    scores, validated = validate(workspace, teacher)
    stored_path = teacher.weights.relative_to(workspace.root).as_posix()
    record = TeacherRecord(0, stored_path, teacher.origin, teacher.imgsz, teacher.class_map, scores.map, scores.map50)
    with workspace.transaction() as transaction:
        number = transaction.teachers.add(record)
        transaction.teachers.store_candidates(number, [*validated, *candidates])
    return replace(teacher, id=number, val_map=scores.map, val_map50=scores.map50)


def validate(workspace: Workspace, teacher: Teacher) -> tuple[AveragePrecision, list[tuple[str, Boxes]]]:
    """The scores on the real validation split, through the very code that proposes boxes, and its candidates."""
    images = workspace.real_images("val")
    predicted = candidates_of(workspace, teacher, images, "Validating the teacher", SCORING_CONFIDENCE)
    kept = [(image.id, boxes[boxes.scores >= LEAST_CONFIDENCE]) for image, boxes in zip(images, predicted, strict=True)]
    return score_predictions(workspace, images, predicted), kept


def ensure_validated(workspace: Workspace, teacher: Teacher) -> None:
    """A teacher from a workspace of format 1 has no candidates to choose thresholds on."""
    if not workspace.ledger.teachers.has_candidates(teacher.id):
        _, validated = validate(workspace, teacher)
        with workspace.transaction() as transaction:
            transaction.teachers.store_candidates(teacher.id, validated)


def candidates_of(
    workspace: Workspace, teacher: Teacher, images: Sequence[LabelledImage], title: str, conf: float = LEAST_CONFIDENCE
) -> list[Boxes]:
    pictures = [(image.name, image.width, image.height) for image in images]
    predicted = {}
    with progress(title, len(images)) as advance:
        for index, boxes in predict_with_teacher(workspace, teacher, pictures, teacher.imgsz, conf):
            predicted[index] = boxes
            advance(1)
    return [predicted[index] for index in range(len(images))]


def current_teacher(workspace: Workspace, refitted: bool = True) -> Teacher | None:
    """The latest; without `refitted`, the latest that has learnt from no review."""
    record = workspace.ledger.teachers.latest(refitted)
    if record is None:
        return None
    weights = workspace.root / record.weights
    return Teacher(record.id, weights, record.origin, record.imgsz, record.class_map, record.val_map, record.val_map50)


def predict_with_teacher(
    workspace: Workspace, teacher: Teacher, images: Sequence[tuple[str, int, int]], imgsz: int, conf: float
) -> Generator[tuple[int, Boxes]]:
    """The index and boxes of each stored (name, width, height), in no fixed order."""
    return yolo.predict(
        teacher.weights,
        [(workspace.store.location(name), width, height) for name, width, height in images],
        imgsz=imgsz,
        conf=conf,
        class_map=teacher.class_map,
        most_objects=_most_objects(workspace),
        compute=compute(workspace),
        cache=workspace.root / "teachers" / "converted",
        log=_log(workspace),
    )


def _most_objects(workspace: Workspace) -> int:
    labels = workspace.real_labels("train") + workspace.real_labels("val")
    return max(rows.count("\n") for rows in labels)


def _log(workspace: Workspace) -> Path:
    return workspace.root / "teachers" / "log.txt"
