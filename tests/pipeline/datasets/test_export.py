import tempfile
from pathlib import Path

import numpy as np
import pytest
from box_strategies import boxes
from dataset_files import read
from helpers import cli, members, noise, small_dataset, stock_counts
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

import boxvet
from boxvet import BoxvetError
from boxvet.boxes import Boxes
from boxvet.formats.writers.exported import Exported
from boxvet.pipeline.datasets.export import WRITERS

CLASSES = ["a<b&c: d", "no", "Straße"]


@pytest.mark.slow
@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=60)
@given(boxes, boxes, st.integers(10, 8000), st.integers(10, 8000))
def test_boxes_survive_export_and_import(format, objects, crowds, width, height):
    size = np.array([width, height] * 2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Image.new("1", (width, height)).save(folder / "stored.png")
        whole = Exported(folder / "stored.png", "whole", width, height, *[Boxes.from_rows([[0, 0, 0, 1, 1]])] * 2)
        WRITERS[format](
            folder / "out",
            CLASSES,
            {"val": [Exported(folder / "stored.png", "a", width, height, objects, crowds), whole]},
        )
        dataset = read(folder / "out")
    assert dataset.classes == CLASSES
    sample = dataset.samples[0]
    for before, after in [(objects, sample.boxes)] + [(crowds, sample.crowds)] * (format != "yolo"):
        assert format == "voc" or len(before) == len(after)
        for class_id, *corners, _ in before.to_rows():
            # VOC has whole pixels, and at least two a side.
            sides = (np.subtract(corners[2:], corners[:2]) * size[:2]).min()
            tolerance = 0.01 if format != "voc" else 0.51 if sides >= 3 else 2.51
            errors = np.abs(after.xyxy[after.classes == class_id] - corners) * size
            assert errors.max(axis=1).min() <= tolerance


@pytest.mark.slow
@pytest.mark.parametrize("format", WRITERS)
def test_an_export_makes_the_same_workspace(format, tmp_path):
    dataset = small_dataset(tmp_path / "real", label="2 0.5 0.5 0.25 0.5\n")
    noise(dataset / "train" / "images" / "a b#é.png", 99)
    first = boxvet.init(dataset, tmp_path / "first")
    assert "train 5 images" in cli("-w", first.root, "export", "--format", format, "--out", tmp_path / "out").stdout
    second = boxvet.init(tmp_path / "out", tmp_path / "second")
    assert second.classes == first.classes
    for split in ("train", "val", "test"):
        assert second.real_images(split) == first.real_images(split)
    assert all(path.stat().st_nlink == 1 for path in (tmp_path / "out").rglob("*.png"))


@pytest.mark.slow
def test_pools_and_mixes_load_in_other_tools(workspace, tmp_path):
    boxvet.generate(workspace, pool="gen", count=4)
    pool_boxes = sum(
        member.labels.count("\n") for pool in workspace.pools() for member in members(workspace, pool).values()
    )
    assert boxvet.export(workspace, tmp_path / "pool", pool="gen") == {"train": 4}
    assert stock_counts(tmp_path / "pool" / "data.yaml") == (4, pool_boxes)
    counts = boxvet.export(workspace, tmp_path / "mix", format="coco", pool="gen", ratio=1)
    assert counts == {"train": 8, "val": 2, "test": 2}
    train = COCO(tmp_path / "mix" / "annotations" / "instances_train.json")
    assert (len(train.imgs), len(train.anns)) == (8, 4 + pool_boxes)
    assert boxvet.export(workspace, tmp_path / "test", format="voc", splits=["test"]) == {"test": 2}


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("real", {}, "not an empty folder"),
        ("workspace/pools/x", {}, "boxvet rewrites"),
        ("out", {"ratio": 1}, "needs --pool"),
        ("out", {"splits": ["valid"]}, "train, val, test"),
        ("out", {"pool": "gen"}, "no pool named"),
    ],
)
def test_refusals(out, options, message, workspace, tmp_path):
    with pytest.raises(BoxvetError, match=message):
        boxvet.export(workspace, tmp_path / out, **options)
    assert not (tmp_path / "out").exists()
