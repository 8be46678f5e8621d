import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import BOXVET, cli, read_csv

import boxvet
from boxvet.boxes import Boxes, intersection_areas
from boxvet.labeling.studio.server import EmbeddedServer
from boxvet.pipeline.generators.paste import CutAndPaste
from boxvet.workspace.config import Config


def test_the_workspace_is_the_option_then_the_variable_then_a_parent(workspace, tmp_path, monkeypatch):
    def found(*arguments):
        return json.loads(cli(*arguments, "--json").stdout)["workspace"]

    other = boxvet.init(tmp_path / "real", tmp_path / "other")
    monkeypatch.chdir(tmp_path)
    assert "boxvet init" in cli("status", status=1).output
    monkeypatch.chdir(workspace.root / "image-store")
    assert found("status") == str(workspace.root)
    monkeypatch.setenv("BOXVET_WORKSPACE", str(other.root))
    assert found("status") == str(other.root)
    assert found("-w", workspace.root, "status") == found("status", "-w", workspace.root) == str(workspace.root)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("prelabel images", 2, "--pool"),
        ("prelabel images --pool gen --conf 25", 2, "--conf"),
        ("prelabel images --pool gen", 1, "boxvet teacher"),
        ("teacher --weights a.pt --epochs 3", 2, "--init FILE"),
        ("teacher --weights a.pt", 1, "not a file"),
        ("teacher --init scratch --imgsz 100", 1, "multiple of 32"),
        ("pull-reviewed", 1, "no pool yet"),
        ("train --pool gen", 1, "no pool named gen"),
        ("train --ratios half", 2, "list of numbers"),
        ("train --ratios nan", 1, "ratios"),
        ("requeue --pool gen", 2, "Say which"),
    ],
)
def test_refusals(arguments, status, message, workspace):
    result = cli("-w", workspace.root, *arguments.split(), status=status)
    assert message in result.stderr and not result.stdout


def test_the_written_settings_are_the_defaults(workspace):
    assert "# Keep images that a person found empty" in (workspace.root / "boxvet.toml").read_text()
    assert workspace.config == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[review]\nkeep_emtpy = true", "review.keep_emtpy = True: there is no such setting"),
        ("[prelabel]\nconf = 25", "prelabel.conf"),
        ("[prelabel\n", "line 1"),
    ],
)
def test_bad_settings(text, message, workspace):
    (workspace.root / "boxvet.toml").write_text(text, encoding="utf-8-sig")
    assert message in cli("-w", workspace.root, "status", status=1).output


def test_a_newer_or_damaged_ledger_is_refused(workspace):
    workspace.db.execute("PRAGMA user_version = 99")
    workspace.close()
    assert "Upgrade boxvet" in cli("-w", workspace.root, "status", status=1).output
    (workspace.root / "ledger.sqlite").write_bytes(b"not a database" * 100)
    assert "backup" in cli("-w", workspace.root, "status", status=1).output


def test_the_api_loads_no_heavy_library():
    script = "import boxvet, sys; [getattr(boxvet, name) for name in boxvet.__all__]; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "ultralytics", "openvino"} & set(loaded)


def test_cut_and_paste_reads_training_images_only(taught):
    for split in ("val", "test"):
        for image in taught.real_images(split):
            taught.store.path(image.name).unlink()
    generator, random = CutAndPaste(taught), np.random.default_rng(0)
    drawn = [generator.draw(random)[1] for _ in range(50)]
    assert sum(map(len, drawn)) > 50 * 2.5
    for boxes in drawn:
        assert not Boxes.tidy(boxes.to_rows())[1]
        assert np.triu(intersection_areas(boxes.xyxy, boxes.xyxy), 1).max() < 1e-5


def test_the_demo_ends_by_itself_and_keeps_off_a_team_server(studio, tmp_path):
    projects = studio.call("GET", "/api/projects/")["count"]
    command = [*BOXVET, "demo", "--epochs", "2"]
    output = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    workspace = boxvet.Workspace(tmp_path / "boxvet-demo")
    assert not EmbeddedServer(workspace).is_running()
    assert "Too few runs to tell" in output.stdout and (workspace.root / "report/report.html").exists()
    assert "simulated annotator" in output.stdout and "toy data" in output.stdout and "test mAP" in output.stdout
    assert [row["generator"] for row in read_csv(workspace.root / "results.csv")] == ["real", "toy-generator"]
    assert all(
        name.startswith("simulated") for name in boxvet.status(workspace)["pools"]["toy-generator"]["annotators"]
    )
    assert studio.call("GET", "/api/projects/")["count"] == projects
