"""The teacher: the detector whose boxes annotators start from."""

import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE
from boxvet.labeling.proposals.proposer import candidates_of
from boxvet.metrics.detection import AveragePrecision
from boxvet.models.hub_detectors import jobs as hub_detectors
from boxvet.models.yolo import jobs as yolo
from boxvet.models.yolo.training import compute, score_predictions
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.ledger.tables.teachers import TeacherRecord

SCORING_CONFIDENCE = 0.001


@dataclass(frozen=True)
class Teacher:
    id: int
    weights: Path
    origin: str
    imgsz: int
    class_map: list[int]
    val_map: float = math.nan
    val_map50: float = math.nan
    taught: frozenset[str] = frozenset()
    prompts: list[str] | None = None
    """What it looks for, if it is an open-vocabulary detector."""
    usual_imgsz: int | None = None
    """At this size, a transformers detector scales pictures by its own rule, which may also limit the shorter side."""

    @property
    def is_yolo(self) -> bool:
        """Else it is a transformers detector, and `weights` lies in the folder that holds it."""
        return self.weights.suffix != ".safetensors"

    def propose(
        self, workspace: Workspace, images: Sequence[LabelledImage], conf: float
    ) -> Generator[tuple[int, Boxes]]:
        pictures = [(workspace.store.location(image.name), image.width, image.height) for image in images]
        if self.is_yolo:
            return yolo.predict(
                self.weights,
                pictures,
                imgsz=self.imgsz,
                conf=conf,
                class_map=self.class_map,
                most_objects=_most_objects(workspace),
                compute=compute(workspace),
                cache=workspace.root / "teachers" / "converted",
                log=teachers_log(workspace),
            )
        return hub_detectors.predict(
            self.weights.parent,
            pictures,
            imgsz=None if self.imgsz == self.usual_imgsz else self.imgsz,
            conf=conf,
            class_map=self.class_map,
            prompts=self.prompts,
            most_objects=_most_objects(workspace),
            compute=compute(workspace),
            log=teachers_log(workspace),
        )


def current_teacher(workspace: Workspace, refitted: bool = True) -> Teacher | None:
    """The latest; without `refitted`, the latest that has learnt from no review."""
    record = workspace.ledger.teachers.latest(refitted)
    return load_teacher(workspace, record.id) if record else None


def load_teacher(workspace: Workspace, number: int) -> Teacher:
    record = workspace.ledger.teachers.get(number)
    return Teacher(
        record.id,
        workspace.root / record.weights,
        record.origin,
        record.imgsz,
        record.class_map,
        record.val_map,
        record.val_map50,
        frozenset(record.settings.get("taught", ())),
        record.settings.get("prompts"),
        record.settings.get("usual_imgsz"),
    )


def register(workspace: Workspace, teacher: Teacher, candidates: Iterable[tuple[str, Boxes]] = ()) -> Teacher:
    """Score a teacher and make it the current one. `candidates` are its boxes on other images that it has not seen."""
    scores, validated = validate(workspace, teacher)
    stored_path = teacher.weights.relative_to(workspace.root).as_posix()
    settings = {"taught": sorted(teacher.taught), "prompts": teacher.prompts, "usual_imgsz": teacher.usual_imgsz}
    record = TeacherRecord(
        0, stored_path, teacher.origin, teacher.imgsz, teacher.class_map, scores.map, scores.map50, settings
    )
    with workspace.transaction() as transaction:
        number = transaction.teachers.add(record)
        transaction.proposers.store_candidates(number, [*validated, *candidates])
    return replace(teacher, id=number, val_map=scores.map, val_map50=scores.map50)


def validate(workspace: Workspace, teacher: Teacher) -> tuple[AveragePrecision, list[tuple[str, Boxes]]]:
    """The scores on the real validation split, through the very code that proposes boxes, and its candidates."""
    images = workspace.real_images("val")
    predicted = candidates_of(workspace, teacher, images, "Validating the teacher", SCORING_CONFIDENCE)
    kept = [(image.id, boxes[boxes.scores >= LEAST_CONFIDENCE]) for image, boxes in zip(images, predicted, strict=True)]
    return score_predictions(workspace, images, predicted), kept


def ensure_validated(workspace: Workspace, teacher: Teacher) -> None:
    """A teacher from a workspace of format 1 has no candidates to choose thresholds on."""
    if not workspace.ledger.proposers.has_candidates(teacher.id):
        _, validated = validate(workspace, teacher)
        with workspace.transaction() as transaction:
            transaction.proposers.store_candidates(teacher.id, validated)


def teachers_log(workspace: Workspace) -> Path:
    return workspace.root / "teachers" / "log.txt"


def _most_objects(workspace: Workspace) -> int:
    labels = workspace.real_labels("train") + workspace.real_labels("val")
    return max(rows.count("\n") for rows in labels)
