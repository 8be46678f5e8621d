"""Workspaces that earlier releases wrote open whole and go on: format 1 from 0.1.0, and format 2 from 0.3.0."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from helpers import ROOT, answer, manifest, read_csv, server_tasks, states
from ledger_edits import table_rows
from old_workspaces import FORMAT_1, FORMAT_2, unpack

import boxvet
from boxvet.labeling.proposals.teacher import current_teacher

each_format = pytest.mark.parametrize("case", [FORMAT_1, FORMAT_2], ids=lambda case: case.name)


@each_format
def test_every_row_is_kept_and_the_views_are_the_same(case, tmp_path):
    folder = unpack(case, tmp_path / "old")
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        db.row_factory = sqlite3.Row
        before = {table: [dict(row) for row in db.execute(f"SELECT * FROM {table}")] for table in tables}
    for task in before["tasks"]:
        if "version" in task and task["round"] > 0:
            task["version"] = -1  # So that the next pull renews it.
    workspace = boxvet.Workspace(folder)
    for table, rows in before.items():
        source = "runs JOIN cells ON run = id" if table == "runs" else table
        after = table_rows(workspace, source)
        assert all(old.items() <= new.items() for old, new in zip(rows, after, strict=True)), table
    assert boxvet.status(workspace)["runs"] == {"current": 2, "outdated": 0}
    assert list(manifest(workspace).values()) == read_csv(case / "manifest.csv")
    for old, new in zip(read_csv(case / "results.csv"), read_csv(folder / "results.csv"), strict=True):
        assert old.items() <= new.items()
    assert not (folder / "pools/gen/edited").exists()


def test_spares_certificates_and_removals_are_told_from_what_reviewers_said(tmp_path):
    folder = unpack(FORMAT_2, tmp_path / "old")
    stored = [("spare", ""), ("certified", ""), ("skipped", "removed"), ("skipped", "")]
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db, db:
        images = [image for (image,) in db.execute("SELECT image FROM members WHERE pool = 'gen' LIMIT 4")]
        changes = [(*columns, image) for columns, image in zip(stored, images, strict=True)]
        db.executemany("UPDATE members SET state = ?, reason = ? WHERE pool = 'gen' AND image = ?", changes)
    with boxvet.Workspace(folder) as workspace:
        upgraded = [workspace.ledger.members.find("gen", image) for image in images]
    assert [member.state for member in upgraded] == [state for state, _ in stored]
    assert [member.handling for member in upgraded] == ["spare", "certified", "removed", "as reviewed"]


def test_format_3_opens_whole_and_its_refitted_teacher_is_not_judged_on_what_it_may_have_learnt(tmp_path):
    folder = unpack(FORMAT_2, tmp_path / "old")
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
        db.executescript((ROOT / "boxvet/workspace/ledger/migrations/003.sql").read_text() + "PRAGMA user_version = 3;")
        db.executescript("UPDATE teachers SET origin = 'refitted from teacher 1 on 30 reviews'")
        answered = {image for (image,) in db.execute("SELECT image FROM review_events")}
    with boxvet.Workspace(folder) as workspace:
        assert current_teacher(workspace).taught == answered and answered
        assert boxvet.status(workspace)["pools"]["gen"]["improvements"] == []
        assert list(manifest(workspace).values()) == read_csv(FORMAT_2 / "manifest.csv")
        assert {name for row in boxvet.origins(workspace, pool="gen") for name in row["origins"]} == {"teacher 1"}


@each_format
def test_its_finished_runs_are_not_trained_again(case, tmp_path):
    workspace = boxvet.Workspace(unpack(case, tmp_path / "old"))
    recipe = {"inits": ["scratch"], "epochs": 1, "imgsz": 64, "batch": 2}
    rows = boxvet.train(workspace, pools=["sim"], ratios=[0.5], control=False, **recipe)
    assert [row["run"] for row in rows] == [row["run"] for row in read_csv(case / "results.csv")]
    assert not list(workspace.root.glob("runs/*/log.txt"))


def put_open_tasks_back(studio, folder):
    """Give the test's server the project that the release left, and the old ledger the ids that it has there."""
    tasks = json.loads((FORMAT_2 / "open-tasks.json").read_text())
    settings = {
        "title": "boxvet: gen",
        "label_config": (FORMAT_2.parent / "label-studio/audit-config.xml").read_text(),
        "sampling": "Uncertainty sampling",
    }
    project = studio.call("POST", "/api/projects/", json=settings)
    new_ids = studio.send_import(project["id"], params={"return_task_ids": "true"}, json=tasks)["task_ids"]
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db, db:
        change = "UPDATE projects SET server = ?, project_id = ?, created_at = ?, listed_at = NULL"
        db.execute(change, [studio.url, project["id"], project["created_at"]])
        db.execute("UPDATE tasks SET task_id = -task_id")
        moves = [(new_id, -task["id"]) for new_id, task in zip(new_ids, tasks, strict=True)]
        db.executemany("UPDATE tasks SET task_id = ? WHERE task_id = ?", moves)
    return new_ids


def test_an_audit_with_a_bound_goes_on_with_the_tasks_that_the_release_sent(studio, tmp_path):
    folder = unpack(FORMAT_2, tmp_path / "old")
    task_ids = put_open_tasks_back(studio, folder)
    workspace = boxvet.Workspace(folder)
    boxvet.pull_reviewed(workspace)
    tasks = server_tasks(studio, workspace)
    assert set(task_ids) <= {task["id"] for task in tasks}
    assert len({task["data"]["key"] for task in tasks}) == len(tasks)

    while boxvet.pull_reviewed(workspace).unfinished:
        waiting = [task for task in server_tasks(studio, workspace) if not task["annotations"]]
        for task in sorted(waiting, key=lambda task: task["predictions"][0]["score"])[:25]:
            answer(studio, task)
    assert workspace.ledger.samples.find("gen").number == 1
    (second_review,) = (task for task in tasks if task["data"]["key"].endswith("-1"))
    assert states(workspace)[second_review["data"]["source"]] == "rejected"
    assert boxvet.status(workspace)["pools"]["gen"]["checks"] > 3


def test_its_audit_goes_on(old_folder, studio):
    workspace = boxvet.Workspace(old_folder)
    assert boxvet.prelabel(workspace, pool="gen", move=True, max_error=0.05).pushed == 3
    for task in server_tasks(studio, workspace):
        answer(studio, task)
    assert not boxvet.pull_reviewed(workspace).unfinished


def test_several_commands_can_be_the_first_to_open_it(old_folder):
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda _: boxvet.Workspace(old_folder).pools(), range(6))) == [["gen", "sim"]] * 6
