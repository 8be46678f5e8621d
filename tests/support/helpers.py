"""Small builders shared by the tests."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from PIL import Image

from boxvet.boxes import Boxes
from boxvet.cli import main
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.pool.intake import take_in
from boxvet.labeling.review.edits import as_regions
from boxvet.pipeline.demo import scenes
from boxvet.terms import State
from boxvet.workspace.ledger.tables.teachers import TeacherRecord

ROOT = Path(__file__).parents[2]
CASES_FOLDER = ROOT / "tests" / "cases"
BOXVET = [sys.executable, "-m", "boxvet"]
PROPOSAL = Boxes.from_rows([[0, 0.125, 0.125, 0.375, 0.25, 0.91], [1, 0.5, 0.5, 0.75, 0.875, 0.42]])
PROPOSED_ROWS = [[0, 0.25, 0.1875, 0.25, 0.125], [1, 0.625, 0.6875, 0.25, 0.375]]


def noise(path, seed, size=(32, 24), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, **options)
    return path


def noise_folder(folder, count, first_seed=1000):
    for index in range(count):
        noise(folder / f"{index:04}.png", first_seed + index)
    return folder


def small_dataset(folder, description=None, splits=None, label="0 0.5 0.5 0.2 0.4\n"):
    """Noise pictures in the Roboflow layout, each with one box."""
    for offset, (split, count) in enumerate((splits or {"train": 4, "valid": 2, "test": 2}).items()):
        (folder / split / "labels").mkdir(parents=True)
        for index in range(count):
            noise(folder / split / "images" / f"{index}.png", 100 * offset + index)
            (folder / split / "labels" / f"{index}.txt").write_text(label)
    default = "train: train/images\nval: valid/images\ntest: test/images\nnames: [vehicle, building, aircraft]\n"
    (folder / "data.yaml").write_text(description or default, encoding="utf-8")
    return folder


def scene_folder(folder, count, seed):
    """Toy scenes, and their true boxes by file name."""
    folder.mkdir(parents=True)
    random, truth = np.random.default_rng(seed), {}
    for name in (f"{index:04}.png" for index in range(count)):
        picture, truth[name] = scenes.draw_scene(random)
        picture.save(folder / name)
    return truth


def scene_dataset(folder, **counts):
    for seed, (split, count) in enumerate(counts.items()):
        (folder / "labels" / split).mkdir(parents=True)
        for name, boxes in scene_folder(folder / "images" / split, count, seed).items():
            (folder / "labels" / split / name).with_suffix(".txt").write_text(format_labels(boxes))
    (folder / "data.yaml").write_text(f"names: {list(scenes.CLASSES)}\n")
    return folder


def propose(workspace, images, pool="gen", boxes=PROPOSAL):
    """Take images in with known boxes as their proposal, so that a test can state its results exactly."""
    take_in(workspace, images, pool)
    teacher = stand_in_teacher(workspace)
    with workspace.transaction() as transaction:
        for member in transaction.members.without_proposal(pool):
            transaction.proposals.store(pool, member.image, teacher, 0, "A test", as_regions(boxes), first_place=0)


def stand_in_teacher(workspace):
    """The id of the workspace's teacher. If it has none, it gets one with no weights."""
    if teacher := workspace.ledger.teachers.latest():
        return teacher.id
    with workspace.transaction() as transaction:
        return transaction.teachers.add(TeacherRecord(0, "none.pt", "fixed boxes", 64, [], 0, 0))


def members(workspace, pool="gen"):
    """By source, in the order of their sources."""
    found = sorted(workspace.ledger.members.of_pool(pool), key=lambda member: member.source)
    return {member.source: member for member in found}


def set_labels(workspace, image, labels, state=State.PROVIDED):
    """In whichever pools have the image, and with no answer that would explain it."""
    with workspace.transaction() as transaction:
        for pool in workspace.pools():
            transaction.members.set_review(pool, image, state, "", labels, answer=None)


def real_splits(workspace):
    """By source."""
    return {real.source: real.split for real in workspace.ledger.real.images()}


def project_id(workspace, pool="gen"):
    return workspace.ledger.projects.last(pool).project_id


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def manifest(workspace, pool="gen"):
    return {row["source"]: row for row in read_csv(workspace.root / "pools" / pool / "manifest.csv")}


def states(workspace, pool="gen"):
    return {source: row["state"] for source, row in manifest(workspace, pool).items()}


def pool_labels(workspace, pool="gen"):
    """The label rows on disk by source, after checking that the folders hold nothing else."""
    folder = workspace.root / "pools" / pool
    files = {source: row["file"] for source, row in manifest(workspace, pool).items() if row["file"]}
    assert {path.name for path in (folder / "images").iterdir()} == set(files.values())
    assert len(list((folder / "labels").iterdir())) == len(files)
    texts = {source: (folder / "labels" / file).with_suffix(".txt").read_text() for source, file in files.items()}
    return {source: [[float(v) for v in line.split()] for line in text.splitlines()] for source, text in texts.items()}


def server_tasks(studio, workspace, pool="gen"):
    project = project_id(workspace, pool)
    ids = [task["id"] for task in studio.list_tasks(project)]
    return [task for page in studio.fetch_tasks(project, ids, predictions=True) for task in page]


def answer(studio, task, keep=slice(None), extra=(), **fields):
    """Submit the regions of a task's prediction that `keep` selects, as the editor would."""
    prediction = task["predictions"][0]
    measured = {"original_width": 32, "original_height": 24}
    result = [measured | region | {"origin": "prediction"} for region in prediction["result"][keep]] + list(extra)
    annotation = {"result": result, "parent_prediction": prediction["id"], "lead_time": 4.0} | fields
    return studio.call("POST", f"/api/tasks/{task['id']}/annotations/", json=annotation)


def ticked(choice, group="verdict"):
    """A choice about the whole picture, as the editor sends it."""
    return {"from_name": group, "to_name": "image", "type": "choices", "value": {"choices": [choice]}}


def open_next(annotator, workspace, pool="gen"):
    """The task that the queue hands to this person, and so locks."""
    return annotator.call("GET", f"/api/projects/{project_id(workspace, pool)}/next/")


def start_draft(annotator, task):
    return annotator.call("POST", f"/api/tasks/{task['id']}/drafts", json={"result": task["predictions"][0]["result"]})


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def stock_counts(description):
    """How many images and boxes stock Ultralytics loads for training."""
    script = """
import sys
from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset
data = check_det_dataset(sys.argv[1])
labels = YOLODataset(img_path=data["train"], data=data).labels
print("\\n", len(labels), sum(len(label["cls"]) for label in labels))
"""
    output = subprocess.run([sys.executable, "-c", script, description], capture_output=True, text=True, check=True)
    return tuple(map(int, output.stdout.split()[-2:]))
