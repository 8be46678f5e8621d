"""Brought boxes and improvements, with a real server, teacher and child processes."""

import threading
import time

import psutil
import pytest
from helpers import cli, noise_folder, open_next, project_id, scene_folder, server_tasks, start_draft
from known_pools import review
from tiny_detectors import tiny_sam

import boxvet
from boxvet.boxes import Boxes
from boxvet.labeling.improve import improvements_folder
from boxvet.pipeline.demo import simulated


def with_a_margin(truth):
    """As reviewers who leave room around each object would draw them."""
    widened = {}
    for source, boxes in truth.items():
        sizes = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
        margins = 0.15 * sizes[:, [0, 1, 0, 1]] * [-1, -1, 1, 1]
        widened[source] = Boxes(boxes.xyxy + margins, boxes.classes, boxes.scores).clipped()
    return widened


@pytest.mark.parametrize(
    ("file", "row", "message"),
    [
        ("other-{}.txt", "0 0.5 0.5 0.2 0.2 0.9", "other-0"),
        ("000{}.txt", "0 16 12 8 6 0.9", "pixels"),
        ("000{}.txt", "7 0.5 0.5 0.2 0.2 0.9", "--map 7="),
    ],
)
def test_predictions_that_do_not_fit_push_nothing(workspace, studio, tmp_path, file, row, message):
    (tmp_path / "labels").mkdir()
    for index in range(3):
        (tmp_path / "labels" / file.format(index)).write_text(row)
    images = noise_folder(tmp_path / "images", 3)
    command = ["-w", workspace.root, "prelabel", images, "--pool", "gen", "--proposals", tmp_path / "labels"]
    assert message in cli(*command, status=1).output
    assert workspace.ledger.projects.last("gen") is None and workspace.ledger.proposals.of_pool("gen") == []

    for index in range(3):
        (tmp_path / "labels" / file.format(index)).unlink()
        (tmp_path / f"labels/000{index}.txt").write_text("0 0.5 0.5 0.2 0.2 0.9")
    assert "3 tasks pushed" in cli(*command).output


def test_watch_improves_the_waiting_tasks_and_leaves_a_begun_one(taught, studio, tmp_path, monkeypatch):
    monkeypatch.setattr("boxvet.labeling.improve._LEAST_AT_STAKE", 60)
    # At its usual priority it would starve beside the other tests.
    monkeypatch.setattr("boxvet.pipeline.audit.background._NICENESS", 0)
    (taught.root / "boxvet.toml").write_text("improve = {tries = []}\nreview = {poll_seconds = 0.3}\n")
    truth = with_a_margin(scene_folder(tmp_path / "generated", 50, seed=9))
    boxvet.prelabel(taught, tmp_path / "generated", pool="gen")
    simulated.work_queue(taught, studio, project_id(taught), truth, 25)
    begun = open_next(studio, taught)
    start_draft(studio, begun)

    stop, deadline = threading.Event(), time.monotonic() + 200

    def renewed():
        return [task for task in server_tasks(studio, taught) if task["data"]["teacher"] != 1]

    def stop_once_renewed(_):
        if len(renewed()) == 24 or time.monotonic() > deadline:
            stop.set()

    with boxvet.Workspace(taught.root) as watching:
        boxvet.watch(watching, on_pull=stop_once_renewed, stop=stop)
    assert len(renewed()) == 24 and begun["id"] not in {task["id"] for task in renewed()}
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    assert not any(str(taught.root) in child.cmdline() for child in children)

    simulated.audit(taught, studio, project_id(taught), truth)
    boxvet.pull_reviewed(taught)
    pool = boxvet.status(taught)["pools"]["gen"]
    assert pool["finished"] and pool["improvements"][0]["gain"] > 0.5 and pool["states"]["accepted"] > 12


def test_every_improvement_runs_and_only_winners_keep_their_weights(taught, tiny_dinov2, tmp_path, monkeypatch):
    monkeypatch.setattr("boxvet.labeling.proposals.improvements._LEAST_ADJUSTING", -1)
    # So that the refit learns from tiles.
    monkeypatch.setattr("boxvet.labeling.proposals.pool_refit._SMALL_OBJECT", 100)
    monkeypatch.setattr("boxvet.labeling.proposals.pool_refit._WANTED_OBJECT", 40)
    settings = {"encoder": tiny_dinov2, "segmenter": str(tiny_sam(tmp_path / "sam")), "refit_images": 32}
    taught.config = taught.config.overridden(improve=settings)
    truth = scene_folder(tmp_path / "generated", 46, seed=9)
    boxvet.prelabel(taught, tmp_path / "generated", pool="gen", push=False)
    review(taught, truth, 42)

    trials = {trial["improvement"]: trial for trial in boxvet.improve(taught)}
    assert list(trials) == ["fitted weights", "size", "second opinion", "second detector", "tightening", "refit"]
    assert all(trial["judged"] >= 8 and not trial["failure"] for trial in trials.values()), trials
    kept = list(improvements_folder(taught, "gen").iterdir())
    assert len(kept) == trials["second detector"]["adopted"] + trials["refit"]["adopted"]
    assert boxvet.status(taught)["teacher"]["id"] == 1 and boxvet.improve(taught) == []
