"""Models by name, each family's way through OpenVINO, and how many boxes are kept."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import cli

import boxvet
from boxvet import BoxvetError
from boxvet.models.yolo.architectures import head_of, weights_name
from boxvet.models.yolo.child.decoding import Letterbox, decode, most_boxes_for
from boxvet.models.yolo.weights import starting_point

# One conversion of an untrained model, against torch on two canvases.
CONVERTED_AGAINST_TORCH = """
import json, sys
from pathlib import Path
sys.modules["openvino_telemetry"] = None
import numpy as np, torch
from ultralytics.nn.tasks import DetectionModel
from boxvet.models.yolo.child.engines import OpenVinoEngine, TorchEngine
errors = {}
for name in sys.argv[1:]:
    model = DetectionModel(f"{name}.yaml", nc=3, verbose=False)
    # An untrained network's signal dies out unless its normalisation has seen some input.
    for layer in model.modules():
        layer.momentum = 1.0
    model.train()(torch.rand(4, 3, 128, 128))
    torch.save({"model": model}, "model.pt")
    converted, plain = OpenVinoEngine("model.pt", "fp32", Path("cache")), TorchEngine("model.pt", "fp32", "cpu")
    errors[name] = 0
    for canvas in ((converted.stride, 3 * converted.stride), (192, 128)):
        images = np.random.default_rng(0).integers(0, 256, (1, *canvas, 3), dtype=np.uint8)
        for ours, theirs in zip(converted.for_canvas(*canvas)(images), plain.for_canvas(*canvas)(images), strict=True):
            errors[name] = max(errors[name], float(np.abs(ours - theirs).max() / np.abs(theirs).max()))
print("\\n" + json.dumps(errors))
"""


def conversion_errors(folder, *models):
    command = [sys.executable, "-c", CONVERTED_AGAINST_TORCH, *models]
    output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def test_the_families_in_the_manual_convert_for_any_canvas(tmp_path):
    errors = conversion_errors(tmp_path, "yolo26n", "yolov3-tiny")
    assert len(errors) == 2 and max(errors.values()) < 1e-3


@pytest.mark.parametrize(
    ("model", "weights", "description"),
    [
        ("yolo11n", "yolo11n.pt", "yolo11n.yaml"),
        ("yolov5n", "yolov5nu.pt", "yolov5n.yaml"),
        ("yolov5nu", "yolov5nu.pt", "yolov5n.yaml"),
        ("yolov5s6u", "yolov5s6u.pt", "yolov5s6.yaml"),
        ("yolov3-tinyu", "yolov3-tinyu.pt", "yolov3-tiny.yaml"),
        ("yolov9t", "yolov9t.pt", "yolov9t.yaml"),
        ("yolov10m", "yolov10m.pt", "yolov10m.yaml"),
        ("yolo26s-p2", "yolo26s-p2.pt", "yolo26s-p2.yaml"),
        ("rtdetr-l", "rtdetr-l.pt", "rtdetr-l.yaml"),
    ],
)
def test_a_models_files(model, weights, description, tmp_path):
    assert (weights_name(model), starting_point("scratch", model, tmp_path)) == (weights, description)


@pytest.mark.parametrize("model", ["yolo11n-seg", "yolo26s-pose", "yolov8n-obb", "yolo11n-cls", "yolov8s-world"])
@pytest.mark.parametrize("init", ["scratch", "pretrained"])
def test_a_model_for_another_task_is_refused_before_any_run(model, init, workspace):
    output = cli("-w", workspace.root, "train", "--model", model, "--init", init, status=1).output
    assert f"{model} is no plain box detector" in output and not list(workspace.root.glob("runs/*"))


def test_an_unknown_architecture(tmp_path):
    assert head_of("yolov8n-oiv7") is None
    with pytest.raises(BoxvetError, match="no architecture named yolo99n"):
        starting_point("scratch", "yolo99n", tmp_path)


def test_rt_detr_is_refused_as_a_teacher_before_it_trains(workspace):
    (workspace.root / "boxvet.toml").write_text('[teacher]\nmodel = "rtdetr-l"\n')
    with pytest.raises(BoxvetError, match="must be a YOLO"):
        boxvet.train_teacher(boxvet.Workspace(workspace.root), init="scratch")


@pytest.mark.parametrize(
    ("confidence", "most_objects", "kept"), [(0.9, 5, 4096), (0.1, 5, 300), (0.1, 400, 1200), (0.1, 2000, 4096)]
)
def test_the_limit_on_boxes_follows_the_data_and_spares_confident_ones(confidence, most_objects, kept):
    reach = np.full((4, 64, 64), 0.4)
    classes = np.full((1, 64, 64), np.log(confidence / (1 - confidence)))
    boxes = decode([reach, classes], Letterbox.fit(512, 512, 512, 32), 0.05, [0], most_boxes_for(most_objects))
    assert len(boxes) == kept
