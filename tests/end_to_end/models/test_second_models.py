"""The patch detector's head, the segmenter, and a transformers detector as the teacher."""

import shutil

import numpy as np
import pytest
import torch
from helpers import cli, noise_folder, scene_folder
from tiny_detectors import tiny_detr, tiny_owl

import boxvet
from boxvet.boxes import Boxes, iou
from boxvet.models.patch_detector.child.head import Example, detect, fit_head
from boxvet.models.runtime.devices import choose_device
from boxvet.models.runtime.hub import fetch_model
from boxvet.models.segmenter import outlining
from boxvet.workspace.checkpoints import is_whole


def test_the_head_learns_places_and_classes_on_grids_that_are_not_square():
    random = np.random.default_rng(0)

    def example():
        rows, columns = (8, 12) if random.random() < 0.5 else (12, 8)
        class_id, left, top = random.integers(2), random.integers(columns - 4), random.integers(rows - 4)
        right, bottom = left + random.integers(2, 5), top + random.integers(2, 5)
        patches = torch.from_numpy(random.normal(0, 0.1, (16, rows, columns)))
        patches[8 * class_id : 8 * class_id + 8, top:bottom, left:right] += 1
        return Example(
            patches, Boxes.from_rows([[class_id, left / columns, top / rows, right / columns, bottom / rows]])
        )

    device = choose_device("auto")
    head = fit_head([example() for _ in range(60)], class_count=2, steps=120, device=device)
    for patches, truth in (example() for _ in range(10)):
        best = detect(head, patches.to(device), conf=0.2)[:1]
        assert best.classes == truth.classes and iou(best.xyxy, truth.xyxy) > 0.55


def test_real_sam_tightens_loose_boxes(tmp_path, online):
    try:
        weights = fetch_model("facebook/sam2.1-hiera-tiny", "")
    except boxvet.BoxvetError as error:
        pytest.skip(str(error))
    truth = scene_folder(tmp_path / "scenes", 2, seed=3)
    images, messages = [], []
    for name, boxes in truth.items():
        loose = Boxes(boxes.xyxy + np.array([-0.04, -0.03, 0.04, 0.05]), boxes.classes, boxes.scores).clipped()
        assert iou(loose.xyxy, boxes.xyxy).diagonal().mean() < 0.7
        images.append((str(tmp_path / "scenes" / name), loose.to_rows()))
    outlining.run(lambda **message: messages.append(message), str(weights), images, "auto", "auto")
    for message, boxes in zip(messages, truth.values(), strict=True):
        assert iou(Boxes.from_rows(message["boxes"]).xyxy, boxes.xyxy).diagonal().mean() > 0.8


def test_a_transformers_teacher_is_matched_by_name_and_lives_in_the_workspace(workspace, tmp_path):
    folder = tiny_detr(tmp_path / "detr", ["Aircraft", "tree", "vehicle"])
    result = cli("-w", workspace.root, "teacher", "--weights", folder)
    assert "does not know building" in result.stderr and "adopted from detr" in result.output
    shutil.rmtree(folder)
    boxvet.prelabel(workspace, noise_folder(tmp_path / "images", 2), pool="gen", conf=0.01, push=False)
    classes = {row["class"] for row in boxvet.origins(workspace, pool="gen")}
    assert classes and classes <= {"aircraft", "vehicle"}
    assert "Only a YOLO" in cli("-w", workspace.root, "teacher", "--refit", status=1).output

    (weights,) = boxvet.backup(workspace, tmp_path / "backup").glob("teachers/adopted-*/model.safetensors")
    assert is_whole(weights)
    weights.write_bytes(weights.read_bytes()[:-8])
    assert not is_whole(weights)


def test_an_open_vocabulary_teacher_is_prompted_with_the_classes(workspace, tmp_path):
    teacher = boxvet.adopt_teacher(workspace, tiny_owl(tmp_path / "owl"))
    assert (teacher.prompts, teacher.class_map) == (workspace.classes, [0, 1, 2])
    assert workspace.ledger.proposers.on_validation(teacher.id, 10)
