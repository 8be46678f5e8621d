"""The public sets as audits: a workspace with a teacher, a folder of other images, and their published labels."""

import csv
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml
from common import dataset

import boxvet
from boxvet.boxes import Boxes
from boxvet.files import file_digest
from boxvet.formats.yolo_labels import boxes_of, format_labels
from boxvet.labeling.proposals.teacher import current_teacher
from boxvet.shuffle import shuffle_key


@dataclass(frozen=True)
class Case:
    dataset: str
    train: int
    pool: int
    imgsz: int
    epochs: int
    one_class: bool = False
    most_validation: int | None = None


CASES = {
    "cells": Case("bccd-relabelled", train=30, pool=180, imgsz=320, epochs=300),
    "signs": Case("traffic-signs", train=500, pool=900, imgsz=256, epochs=50, one_class=True),
    "thermal": Case("thermal-dogs-people", train=80, pool=100, imgsz=224, epochs=100),
    "signs-15": Case("traffic-signs", train=500, pool=900, imgsz=256, epochs=50),
    "blood-cells": Case("blood-cells", train=200, pool=600, imgsz=320, epochs=60, most_validation=50),
    "aquarium": Case("aquarium", train=200, pool=380, imgsz=384, epochs=80),
}


def labelled_pictures(data: Path, case: Case) -> tuple[list[str], dict[Path, Boxes]]:
    """In a seeded order, and each picture once."""
    folder = dataset(data, case.dataset)
    names = yaml.safe_load((folder / "data.yaml").read_text())["names"]
    names = list(names.values()) if isinstance(names, dict) else names
    if (folder / "mapping.csv").exists():
        with (folder / "mapping.csv").open() as file:
            pairs = [(data / "bccd/JPEGImages" / row[0], folder / row[1]) for row in list(csv.reader(file))[1:]]
    elif (folder / "images").is_dir():
        pairs = [(path, folder / f"labels/{path.parent.name}/{path.stem}.txt") for path in folder.glob("images/*/*")]
    else:
        pairs = [(path, path.parents[1] / f"labels/{path.stem}.txt") for path in folder.glob("*/images/*.jpg")]
    pairs.sort(key=lambda pair: shuffle_key(pair[0].name, 0))
    new_class_of = [0] * len(names) if case.one_class else range(len(names))
    distinct = {file_digest(picture): (picture, labels) for picture, labels in pairs}
    truth = {picture: boxes_of(labels.read_text()).remapped(new_class_of) for picture, labels in distinct.values()}
    return ["sign"] if case.one_class else names, truth


def prepare(name: str, data: Path, work: Path) -> tuple[Path, dict[str, Boxes]]:
    """The case's folder, with `workspace` and `pool`, and the pool's labels by file name. A teacher is trained once."""
    case, folder = CASES[name], work / name
    names, truth = labelled_pictures(data, case)
    pictures = list(truth)
    # What is left over validates. A workspace needs a test split too, which no audit reads.
    parts = {"train": pictures[: case.train], "val": pictures[case.train : -case.pool - 1][: case.most_validation]}
    parts["test"], pool = [pictures[-case.pool - 1]], pictures[-case.pool :]
    if not (folder / "workspace/ledger.sqlite").exists():
        shutil.rmtree(folder, ignore_errors=True)
        for split, part in parts.items():
            for kind in ("images", "labels"):
                (folder / "real" / kind / split).mkdir(parents=True)
            for picture in part:
                shutil.copy(picture, folder / "real/images" / split)
                (folder / f"real/labels/{split}/{picture.stem}.txt").write_text(format_labels(truth[picture]))
        (folder / "real/data.yaml").write_text(yaml.safe_dump({"names": names}))
        (folder / "pool").mkdir()
        for picture in pool:
            shutil.copy(picture, folder / "pool")
        boxvet.init(folder / "real", folder / "workspace")
    (folder / "workspace/boxvet.toml").write_text(f"[teacher]\npatience = {case.epochs}\n")
    workspace = boxvet.Workspace(folder / "workspace")
    if current_teacher(workspace) is None:
        boxvet.train_teacher(workspace, init="scratch", epochs=case.epochs, imgsz=case.imgsz)
    workspace.close()
    return folder, {picture.name: truth[picture] for picture in pool}
