"""Makes a detector that was trained elsewhere the teacher: a YOLO checkpoint, or a transformers model."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

import xxhash

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import file_digest, printable, replacing, write_file
from boxvet.labeling.proposals.class_names import DROPPED, match_classes
from boxvet.labeling.proposals.teacher import Teacher, register, teachers_log
from boxvet.models.hub_detectors import jobs as hub_detectors
from boxvet.models.runtime.hub import data_files, fetch_model
from boxvet.models.yolo import jobs as yolo
from boxvet.workspace import Workspace

_WHAT_IT_TAKES = (
    "--weights takes a YOLO detector's .pt checkpoint, or a transformers detector's folder or name on the hub."
)
_FILE_SUFFIXES = (".pt", ".pth", ".onnx", ".safetensors")


def adopt_teacher(workspace: Workspace, weights: Path | str, *, imgsz: int | None = None) -> Teacher:
    """Make a YOLO checkpoint the teacher, or a transformers detector from a folder or the Hugging Face hub.

    Its classes are matched by name, and those that we lack are ignored. An open-vocabulary detector is prompted with
    ours.
    """
    path = Path(weights).expanduser()
    if path.is_file():
        return _adopt_yolo(workspace, path, imgsz)
    # A mistyped path must not be sent to the hub.
    looks_like_path = path.suffix in _FILE_SUFFIXES or len(path.parts) != 2 or path.parent.is_dir()
    if looks_like_path and not path.is_dir():
        raise BoxvetError(f"{path} is not a file or a folder. {_WHAT_IT_TAKES}")
    name = path.resolve().name if path.is_dir() else str(weights)
    return _adopt_transformer(workspace, fetch_model(str(path), _WHAT_IT_TAKES), name, imgsz)


def _adopt_yolo(workspace: Workspace, weights: Path, imgsz: int | None) -> Teacher:
    names, trained_imgsz = yolo.describe(weights, teachers_log(workspace))
    imgsz = workspace.config.teacher.overridden(imgsz=imgsz or trained_imgsz).imgsz
    remedy = f"Fine-tune it with `boxvet teacher --init {shlex.quote(str(weights))}`."
    class_map = _class_map(workspace, weights.name, names, remedy)
    with workspace.lock("teacher"):
        copy = workspace.root / "teachers" / f"adopted-{file_digest(weights)[:16]}.pt"
        write_file(copy, weights.read_bytes())
        return register(workspace, Teacher(0, copy, f"adopted from {printable(weights.name)}", imgsz, class_map))


def _adopt_transformer(workspace: Workspace, folder: Path, name: str, imgsz: int | None) -> Teacher:
    workspace.config.teacher.overridden(imgsz=imgsz)  # Refuses a bad size before the long work.
    description = hub_detectors.describe(folder, teachers_log(workspace))
    prompts = None
    if description.classes is None:
        prompts = [class_name.replace("_", " ") for class_name in workspace.classes]
        class_map = list(range(len(prompts)))
    else:
        remedy = "Train a teacher with `boxvet teacher`, or adopt an open-vocabulary detector."
        class_map = _class_map(workspace, name, description.classes, remedy)
    with workspace.lock("teacher"):
        weights = _copy_model(folder, workspace.root / "teachers")
        origin = f"adopted from {printable(name)}"
        usual = description.imgsz
        teacher = Teacher(0, weights, origin, imgsz or usual, class_map, prompts=prompts, usual_imgsz=usual)
        return register(workspace, teacher)


def _copy_model(folder: Path, teachers: Path) -> Path:
    """So that the workspace can move, and its boxes do not change when the hub does. Returns the first weights."""
    files = data_files(folder)
    digest = xxhash.xxh3_128_hexdigest(" ".join(map(file_digest, files)).encode())
    copy = teachers / f"adopted-{digest[:16]}"
    for file in files:
        with replacing(copy / file.name) as temporary:
            shutil.copyfile(file, temporary)
    return min(copy.glob("*.safetensors"))


def _class_map(workspace: Workspace, detector: str, names: Sequence[str], remedy: str) -> list[int]:
    class_map = [DROPPED if ours is None else ours for ours in match_classes(workspace, names)]
    unknown = [name for index, name in enumerate(workspace.classes) if index not in class_map]
    if len(unknown) == len(workspace.classes):
        raise BoxvetError(
            f"{detector} knows none of this workspace's classes ({', '.join(unknown)}); its own are: "
            f"{', '.join(filter(None, names))}. {remedy}"
        )
    if unknown:
        note(f"{detector} does not know {', '.join(unknown)}: annotators must draw every such box.")
    return class_map
