"""The whole loop, small enough for a laptop and with no weights to download."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from boxvet.boxes import Boxes
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import write_file
from boxvet.formats.dataset import Dataset, Sample
from boxvet.labeling.pool.contents import usable_images
from boxvet.labeling.prelabel import prelabel
from boxvet.labeling.proposals.teacher import current_teacher
from boxvet.labeling.proposals.teacher_training import train_teacher
from boxvet.labeling.studio.access import StudioAccess, studio_down, studio_up
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.connection import connect_embedded
from boxvet.layout import LEDGER_FILE
from boxvet.pipeline.audit.answers import pull_reviewed
from boxvet.pipeline.datasets.curation import Curation
from boxvet.pipeline.datasets.generators.paste import CutAndPaste
from boxvet.pipeline.datasets.init import creating_workspace, fill_workspace, read_dataset
from boxvet.pipeline.demo import scenes, simulated
from boxvet.pipeline.reporting.report import Report, report
from boxvet.pipeline.studies.results import Row
from boxvet.pipeline.studies.train import train
from boxvet.shuffle import shuffle_key
from boxvet.workspace import Workspace
from boxvet.workspace.config import Config, MixSettings, TeacherSettings, TrainSettings

_LEFT_FOR_A_PERSON = 5
_SPARE_IMAGES = 1.3  # Some are rejected or empty.
_RATIO = 0.5
_MARKER = "demo.txt"


@dataclass(frozen=True)
class _Size:
    images: dict[str, int]
    imgsz: int
    teacher_epochs: int
    student_epochs: int


_TOY = _Size({"train": 96, "val": 32, "test": 100}, imgsz=128, teacher_epochs=50, student_epochs=40)
_OWN_DATA = _Size({"train": 150, "val": 50, "test": 200}, imgsz=224, teacher_epochs=45, student_epochs=35)


@dataclass(frozen=True)
class DemoResult:
    workspace: Workspace
    rows: list[Row]
    report: Report


def demo(
    folder: Path | str | None = None,
    *,
    data: Path | str | None = None,
    epochs: int | None = None,
    review: Callable[[StudioAccess, int], None] | None = None,
) -> DemoResult:
    """Run everything on toy scenes, or on part of `data` with cut-and-paste images. The server ends stopped.

    A simulated annotator does the audit. If `review` is given, a few images are first left to a person: it
    is called with the server and their number, and returns when the person is done.
    """
    size = _OWN_DATA if data else _TOY
    if epochs is not None:
        size = replace(size, teacher_epochs=epochs, student_epochs=epochs)
    workspace = _open_or_create(folder, Path(data).expanduser() if data else None, size)
    # From its settings, so that a demo which goes on keeps the ratio that it began with.
    wanted_ratio = max(workspace.config.mix.ratios)
    pool = "cut-and-paste" if data else "toy-generator"
    with _embedded_server_only(workspace):
        note("1/4 Training a teacher from scratch on the real training images.")
        teacher = current_teacher(workspace) or train_teacher(workspace)
        note(f"The teacher's validation mAP50 is {teacher.val_map50:.3f}.")

        note(f"2/4 Generating images ({pool}) and pre-labelling them.")
        real_count = len(workspace.real_images("train"))
        with tempfile.TemporaryDirectory() as generated:
            count = round(_SPARE_IMAGES * wanted_ratio * real_count) + _LEFT_FOR_A_PERSON
            truth = _generate(workspace, Path(generated), count, paste=bool(data))
            prelabel(workspace, generated, pool=pool)

        note("3/4 A simulated annotator, who knows the true boxes, audits them through Label Studio's API.")
        _audit(workspace, pool, truth, review)

    note("4/4 Training on the real images alone, on the mix, and on repeated real images as the control.")
    ratio = min(wanted_ratio, int(100 * len(usable_images(workspace, pool)) / real_count) / 100)
    rows = train(workspace, pools=[pool], ratios=[ratio], epochs=epochs, control=True)
    return DemoResult(workspace, rows, report(workspace))


def _open_or_create(folder: Path | str | None, data: Path | None, size: _Size) -> Workspace:
    """A demo that was interrupted goes on where it stopped."""
    marker = f"Made by `boxvet demo` from {data.resolve() if data else 'toy scenes'}\n"

    def is_ours(root: Path) -> bool:
        return (root / _MARKER).is_file() and (root / _MARKER).read_text(encoding="utf-8") == marker

    if folder is None:
        names = (f"boxvet-demo-{number}".removesuffix("-1") for number in itertools.count(1))
        folder = next(name for name in names if not Path(name).exists() or is_ours(Path(name)))
    root = Path(folder).expanduser().resolve()
    note(f"The demo's workspace is {root}")
    if (root / LEDGER_FILE).exists():
        if not is_ours(root):
            raise BoxvetError(f"{root} is another workspace. Give the demo a new folder with -w DIR.")
        return Workspace(root)

    teacher = TeacherSettings().overridden(init="scratch", imgsz=size.imgsz, epochs=size.teacher_epochs, patience=100)
    student = TrainSettings(**teacher.hyperparameters(), inits=("scratch",)).overridden(epochs=size.student_epochs)
    config = Config(teacher=teacher, train=student, mix=MixSettings(ratios=(_RATIO,)))
    with creating_workspace(root, config) as workspace, workspace.scratch() as scratch:
        dataset = read_dataset(data, scratch, Curation()) if data else _toy_dataset(scratch, size)
        fill_workspace(workspace, _part_of(dataset, size), (), (), Curation())
    write_file(root / _MARKER, marker)
    return Workspace(root)


def _toy_dataset(folder: Path, size: _Size) -> Dataset:
    note("These are toy data: scenes that boxvet draws itself. The scores say nothing about real generators.")
    random = np.random.default_rng(0)
    samples = []
    for split, count in size.images.items():
        for index in range(count):
            picture, boxes = scenes.draw_scene(random, size.imgsz)
            picture.save(path := folder / f"{split}-{index}.png")
            samples.append(Sample(str(path), path.name, split, boxes))
    return Dataset("toy-scenes", "drawn by boxvet", list(scenes.CLASSES), samples, [])


def _part_of(dataset: Dataset, size: _Size) -> Dataset:
    shuffled = sorted(dataset.samples, key=lambda sample: shuffle_key(sample.source, 0))
    samples = []
    for split, most in size.images.items():
        samples += [sample for sample in shuffled if sample.split == split][:most]
    if len(samples) < len(shuffled):
        note(f"To stay quick, the demo uses {len(samples)} of the dataset's {len(shuffled)} images.")
    return replace(dataset, samples=samples)


def _generate(workspace: Workspace, folder: Path, count: int, paste: bool) -> dict[str, Boxes | None]:
    draw = CutAndPaste(workspace).draw if paste else scenes.imitate_scene
    random = np.random.default_rng(1)
    truth = {}
    for name in (f"{index:04}.png" for index in range(count)):
        picture, truth[name] = draw(random)
        picture.save(folder / name, compress_level=1)
    return truth


def _audit(
    workspace: Workspace,
    pool: str,
    truth: dict[str, Boxes | None],
    review: Callable[[StudioAccess, int], None] | None,
) -> None:
    project = workspace.ledger.projects.last(pool)
    assert project, "prelabel has just pushed this pool"
    with connect_embedded(workspace) as studio, sign_up(studio) as annotator:
        if review and simulated.audit(workspace, annotator, project.project_id, truth, leave=_LEFT_FOR_A_PERSON):
            review(studio_up(workspace), _LEFT_FOR_A_PERSON)
        # Again after each pull, which may queue images for a deciding answer.
        while True:
            pull_reviewed(workspace, pools=[pool])
            if not simulated.audit(workspace, annotator, project.project_id, truth):
                return


@contextmanager
def _embedded_server_only(workspace: Workspace) -> Iterator[None]:
    """Keeps the demo's tasks and its simulated annotator off a team's server."""
    hidden = {name: os.environ.pop(name) for name in ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY") if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
        studio_down(workspace)
