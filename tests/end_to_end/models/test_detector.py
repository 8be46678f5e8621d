"""The teacher, on real Ultralytics and OpenVINO."""

import contextlib
import functools
import http.server
import json
import os
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from helpers import BOXVET, cli, scene_folder, small_dataset
from PIL import Image

import boxvet
from boxvet import BoxvetError
from boxvet.boxes import Boxes, iou
from boxvet.labeling.proposals.teacher import current_teacher, validate
from boxvet.models.yolo.weights import starting_point

STOCK_AND_TORCH_ENGINE = """
import json, sys
from ultralytics import YOLO
from boxvet.models.yolo.child.engines import TorchEngine
from boxvet.models.yolo.child.predict import predict_with
images = json.loads(sys.argv[1])
model = YOLO("teacher.pt")
found = [model.predict(path, imgsz=128, verbose=False)[0].boxes for path, _, _ in images]
stock = [[[c, *box, s] for c, box, s in zip(b.cls.tolist(), b.xyxyn.tolist(), b.conf.tolist())] for b in found]
batches = predict_with(TorchEngine("teacher.pt", "fp32", "cpu"), images, 128, 0.25, [0, 1, 2], 10)
print("\\n" + json.dumps([stock, [rows for _, rows in sorted(pair for batch in batches for pair in batch)]]))
"""
NETWORK_SPY = """
import os, sys
def spy(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "urllib.Request"):
        with open(os.environ["SPY_LOG"], "a") as log:
            print(event, arguments, file=log)
        raise ConnectionRefusedError(event)
    if event == "exec" and "openvino_telemetry" in getattr(arguments[0], "co_filename", ""):
        with open(os.environ["SPY_LOG"], "a") as log:
            print("telemetry loaded", file=log)
sys.addaudithook(spy)
with open(os.environ["SPY_LOG"], "a") as log:
    print("watching", file=log)
"""


def proposals(workspace, pool):
    found = sorted(workspace.ledger.proposals.of_pool(pool), key=lambda proposal: proposal.source)
    return [proposal.boxes.to_rows() for proposal in found]


def test_the_teacher_learns_and_bf16_costs_no_accuracy(taught):
    teacher = current_teacher(taught)
    assert teacher.val_map50 > 0.8
    taught.config = taught.config.overridden(precision="fp32")
    assert validate(taught, teacher)[0].map == pytest.approx(teacher.val_map, abs=0.02)


def test_both_engines_propose_what_stock_predict_does(taught, tmp_path):
    scene_folder(tmp_path / "generated", 9, seed=7)
    images = []
    for path, size in zip(
        sorted((tmp_path / "generated").iterdir()), [(128, 128), (300, 210), (90, 128)] * 3, strict=True
    ):
        Image.open(path).resize(size).save(path)
        images.append([str(path), *size])
    taught.config = taught.config.overridden(precision="fp32", device="cpu")
    boxvet.prelabel(taught, tmp_path / "generated", pool="gen", conf=0.25, push=False)

    (tmp_path / "teacher.pt").write_bytes(current_teacher(taught).weights.read_bytes())
    command = [sys.executable, "-c", STOCK_AND_TORCH_ENGINE, json.dumps(images)]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    stock, by_torch = json.loads(output.splitlines()[-1])
    assert sum(map(len, stock)) >= 9
    for ours in (proposals(taught, "gen"), by_torch):
        for found, wanted in zip(map(Boxes.from_rows, ours), map(Boxes.from_rows, stock), strict=True):
            assert found.classes.tolist() == wanted.classes.tolist()
            assert (iou(found.xyxy, wanted.xyxy).diagonal() > 0.97).all()
            np.testing.assert_allclose(found.scores, wanted.scores, atol=1e-3)


def test_adopted_weights_are_matched_by_name(taught_once, tmp_path):
    original = boxvet.Workspace(taught_once)
    teacher = current_teacher(original)
    # Another order, another spelling, one class merged under a new name and one left out.
    (taught_once.parent / "scenes" / "renamed.yaml").write_text("names: [Ball, crate, cone]\n")
    workspace = boxvet.init(
        taught_once.parent / "scenes" / "renamed.yaml", tmp_path / "w", merge=["cone=spike"], keep=["spike,Ball"]
    )
    adopted = boxvet.adopt_teacher(workspace, teacher.weights)
    assert (adopted.class_map, adopted.imgsz) == ([0, -1, 1], 128)
    assert adopted.val_map50 > 0.7 and adopted.weights.is_relative_to(workspace.root)


def test_weights_that_know_none_of_the_classes(taught_once, workspace):
    with pytest.raises(BoxvetError, match="its own are: ball, crate, cone"):
        boxvet.adopt_teacher(workspace, current_teacher(boxvet.Workspace(taught_once)).weights)


def test_a_checkpoint_runs_no_code(workspace, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "trap.pt").write_bytes(pickle.dumps({"model": Trap()}, protocol=2))
    assert (
        "something other than a model"
        in cli("-w", workspace.root, "teacher", "--weights", tmp_path / "trap.pt", status=1).output
    )
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def weights_host(tmp_path, monkeypatch):
    (folder := tmp_path / "host").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("BOXVET_WEIGHTS_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("BOXVET_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_pretrained_weights_that_cannot_be_had(workspace, weights_host):
    output = cli("-w", workspace.root, "teacher", status=1).output
    assert all(option in output for option in ("--init scratch", "--init FILE", "--weights FILE"))
    (weights_host / "yolo11n.pt").write_text("<html>Please log in</html>")
    with pytest.raises(BoxvetError, match="could not be had"):
        starting_point("pretrained", "yolo11n", workspace.root)


def test_the_default_teacher_starts_from_downloaded_weights(taught, weights_host):
    (weights_host / "yolo11n.pt").write_bytes(current_teacher(taught).weights.read_bytes())
    teacher = boxvet.train_teacher(taught, epochs=1, imgsz=128)
    # A single epoch has no warm-up, so its mAP is a matter of luck. Its loss shows where it began.
    from_scratch, from_download = (
        np.genfromtxt(taught.root / f"teachers/training-{number}/results.csv", delimiter=",", names=True, ndmin=1)[0]
        for number in (1, 2)
    )
    assert from_download["trainbox_loss"] < 0.6 * from_scratch["trainbox_loss"]
    assert current_teacher(taught) == teacher


def test_training_and_prediction_try_no_connection_and_leave_the_users_settings(tmp_path):
    workspace = boxvet.init(small_dataset(tmp_path / "real", "names: [Straße]\n"), tmp_path / "workspace")
    (tmp_path / "spy").mkdir()
    (tmp_path / "spy" / "sitecustomize.py").write_text(NETWORK_SPY)
    (tmp_path / "home").mkdir()
    # Ultralytics and OpenVINO keep quiet by themselves under pytest and in CI.
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "ULTRALYTICS_API_KEY": "ul_" + "0" * 40}
    environment |= {"PYTHONPATH": str(tmp_path / "spy"), "SPY_LOG": str(tmp_path / "spy.log")}
    command = [*BOXVET, "-w", workspace.root, "teacher", "--init", "scratch", "--epochs", "1", "--imgsz", "64"]
    subprocess.run(command, env=environment, check=True)
    lines = (tmp_path / "spy.log").read_text().splitlines()
    assert set(lines) == {"watching"} and len(lines) >= 3
    assert not [path for path in (tmp_path / "home").rglob("*") if path.name in ("Ultralytics", "intel")]


def test_killing_the_command_ends_its_training(taught):
    command = psutil.Popen([*BOXVET, "-w", taught.root, "teacher", "--init", "scratch", "--imgsz", "128"])
    while not (taught.root / "teachers" / "training-2" / "args.yaml").exists():
        assert command.poll() is None
        time.sleep(0.1)
    worker = command.children()[0]
    command.kill()
    command.wait()
    deadline = time.monotonic() + 20
    with contextlib.suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    assert current_teacher(taught).id == 1


def test_an_image_that_ultralytics_drops_fails_the_run(workspace, monkeypatch):
    damaged = workspace.store.path(workspace.real_images("train")[0].name)
    damaged.unlink()
    damaged.write_bytes(b"no longer a picture")
    with pytest.raises(BoxvetError, match="boxvet repair"):
        boxvet.train_teacher(workspace, init="scratch", epochs=1, imgsz=64)
    monkeypatch.setattr(workspace.store, "checked_location", workspace.store.location)
    with pytest.raises(BoxvetError, match="loaded 3 images with 3 boxes of the train split, which has 4"):
        boxvet.train_teacher(workspace, init="scratch", epochs=1, imgsz=64)


def test_a_device_that_is_not_there(workspace):
    workspace.config = workspace.config.overridden(device="cuda:63")
    with pytest.raises(BoxvetError, match="cuda:63 is not available"):
        boxvet.train_teacher(workspace, init="scratch", epochs=1, imgsz=64)
