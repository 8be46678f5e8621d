"""Mixes, runs and the results table."""

import json
import shutil
import subprocess
import sys
import time

import pytest
from helpers import (
    BOXVET,
    answer,
    cli,
    noise_folder,
    project_id,
    propose,
    read_csv,
    scene_folder,
    server_tasks,
    stock_counts,
)
from hypothesis import given
from hypothesis import strategies as st

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.proposals.teacher import current_teacher
from boxvet.labeling.studio.connection import connect
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.pipeline.demo import simulated
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.shuffle import shuffle_key
from boxvet.workspace.dataset_folder import write_dataset

QUICK = {"inits": ["scratch"], "epochs": 1, "imgsz": 64, "control": False}


@pytest.fixture
def audited(workspace, studio, tmp_path):
    """A finished pool with 6 usable images, beside 4 real ones."""
    propose(workspace, noise_folder(tmp_path / "generated", 7))
    boxvet.prelabel(workspace, pool="gen")
    for index, task in enumerate(server_tasks(studio, workspace)):
        answer(studio, task, was_cancelled=index == 0)
    boxvet.pull_reviewed(workspace)
    return workspace


@given(st.sets(st.text(max_size=5), max_size=20), st.randoms())
def test_dropping_images_does_not_reorder_the_rest(names, random):
    order = sorted(names, key=lambda name: shuffle_key(name, 0))
    kept = random.sample(sorted(names), len(names) // 2)
    assert sorted(kept, key=lambda name: shuffle_key(name, 0)) == [name for name in order if name in kept]


def test_the_shuffle_is_pinned():
    assert sorted("abcde", key=lambda name: shuffle_key(name, 0)) == list("ebacd")


def test_mixes_are_nested_and_validate_on_real_images(audited):
    folders = boxvet.mix(audited, ratios=[1.5, 0.5, 1])
    contents = [{path.name for path in (folder / "images" / "train").iterdir()} for folder in folders]
    assert [len(names) for names in contents] == [6, 8, 10]
    assert {image.name for image in audited.real_images("train")} < contents[0] < contents[1] < contents[2]
    validation = {path.name for path in (folders[0] / "images" / "val").iterdir()}
    assert validation == {image.name for image in audited.real_images("val")}
    assert "test" not in (folders[0] / "data.yaml").read_text()
    assert stock_counts(folders[2] / "data.yaml") == (10, 4 + 6 * 2)


def test_a_pool_that_is_too_small_names_the_largest_ratio(audited):
    for command in ("mix", "train"):
        assert "largest ratio possible is 1.5" in cli("-w", audited.root, command, "--ratios", "200%", status=1).output


def test_a_label_edit_outdates_just_the_runs_that_used_it(audited, studio):
    rows = boxvet.train(audited, ratios=[0.25, 1], **QUICK)
    assert [(row["generator"], row["n_real"], row["n_synthetic"]) for row in rows] == [
        ("real", 4, 0),
        ("gen", 4, 1),
        ("gen", 4, 4),
    ]
    boxvet.mix(audited, ratios=[0.25, 1])
    weights = audited.root / rows[0]["run"] / "weights" / "best.pt"
    written = weights.stat().st_mtime_ns
    assert boxvet.train(audited, ratios=[0.25, 1], **QUICK) == rows and weights.stat().st_mtime_ns == written

    fourth = Mixer(audited).draw("gen", 1).added[3].name
    (task,) = (task for task in server_tasks(studio, audited) if task["data"]["image"].endswith(fourth))
    (old,) = task["annotations"]
    studio.call("PATCH", f"/api/annotations/{old['id']}/", json={"result": old["result"][:1]})
    boxvet.pull_reviewed(audited)
    assert [row["ratio"] for row in read_csv(audited.root / "results.csv")] == ["0.0", "0.25"]
    assert [row["run"] for row in read_csv(audited.root / "results-outdated.csv")] == [rows[2]["run"]]
    status = boxvet.status(audited)
    assert status["outdated_mixes"] == ["gen-1"]
    assert status["next"] == "boxvet train --pool gen --ratios 1 --seeds 0 --init scratch --epochs 1 --imgsz 64"
    assert (audited.root / rows[2]["run"] / "weights" / "best.pt").exists()

    (audited.root / "results.csv").unlink()
    shutil.rmtree(audited.root / "pools")
    boxvet.status(audited)
    assert len(read_csv(audited.root / "results.csv")) == 2 and (audited.root / "pools" / "gen" / "data.yaml").exists()


def stock_test_map(workspace, row, folder):
    splits = {split: workspace.real_images(split) for split in ("train", "val", "test")}
    write_dataset(folder, workspace.classes, splits, workspace.store.location)
    # Ultralytics would drop the apostrophe from the workspace's path.
    shutil.copy(workspace.root / row["run"] / "weights/best.pt", folder)
    script = """
from ultralytics import YOLO
print("\\n", YOLO("best.pt").val(data="test.yaml", rect=False, plots=False, save_dir="scored").box.map)
"""
    command = [sys.executable, "-c", script]
    return float(subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.split()[-1])


def test_scores_of_a_run_from_a_checkpoint_and_of_its_control(taught, tmp_path):
    options = {"inits": [str(current_teacher(taught).weights)], "epochs": 2, "imgsz": 128}
    baseline, control = boxvet.train(taught, ratios=[0.5], control=True, **options)
    assert (control["generator"], control["n_real"], control["n_synthetic"]) == ("repeated-real", 64, 0)
    for row in (baseline, control):
        assert row["map50"] > 0.6 and row["map"] == pytest.approx(row["ultralytics_map"], abs=0.03)
        assert row["map"] != row["val_map"]
        assert row["map50"] == pytest.approx(sum(row[f"ap50_{name}"] for name in taught.classes) / 3)
    assert baseline["ultralytics_map"] == pytest.approx(stock_test_map(taught, baseline, tmp_path / "stock"), abs=1e-4)
    predictions = json.loads((taught.root / baseline["run"] / "test-predictions.json").read_text())
    assert predictions.keys() == {image.name for image in taught.real_images("test")}
    assert ",".join(read_csv(taught.root / "results.csv")[0]).startswith(
        "dataset,init,generator,ratio,n_real,n_synthetic,seed,map,map50,val_map,ap50_ball,ap50_crate,ap50_cone,design"
    )


def test_when_audited_starts_each_pool_as_it_finishes_and_survives_a_restart(taught, embed, tmp_path):
    embed(taught)
    (taught.root / "boxvet.toml").write_text("[review]\npoll_seconds = 1\n")
    truth = {pool: scene_folder(tmp_path / pool, 8, seed) for seed, pool in enumerate(("early", "late"), start=20)}
    for pool in truth:
        boxvet.prelabel(taught, tmp_path / pool, pool=pool)
    with pytest.raises(BoxvetError, match="early: 8 pending"):
        boxvet.train(taught, ratios=[0.1], **QUICK)

    def audit_and_await_run(pool):
        with connect(taught) as studio:
            simulated.audit(taught, studio, project_id(taught, pool), truth[pool])
        deadline = time.monotonic() + 200
        # The baseline trains beside the pool's run, and either may end first.
        while not {"real", pool} <= set(generators := [row["generator"] for row in boxvet.results(taught)]):
            assert time.monotonic() < deadline and training.poll() in (None, 0)
            time.sleep(0.5)
        return generators

    options = [
        "--when-audited",
        "--ratios",
        "0.1",
        "--init",
        "scratch",
        "--epochs",
        "1",
        "--imgsz",
        "64",
        "--no-control",
    ]
    training = subprocess.Popen([*BOXVET, "-w", taught.root, "train", *options])
    try:
        assert audit_and_await_run("late") == ["real", "late"]
        EmbeddedServer(taught)._process().kill()
        time.sleep(2)
        assert audit_and_await_run("early") == ["real", "early", "late"]
        assert training.wait(60) == 0
    finally:
        training.kill()
