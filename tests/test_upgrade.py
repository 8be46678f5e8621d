"""A workspace that release 0.1.0 wrote opens whole."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from helpers import answer, manifest, read_csv, server_tasks

import boxvet

FORMAT_1 = Path(__file__).parent / "cases" / "workspace-1"


@pytest.fixture
def old_folder(tmp_path):
    folder = tmp_path / "old"
    shutil.copytree(FORMAT_1 / "image-store", folder / "image-store")
    shutil.copy(FORMAT_1 / "boxvet.toml", folder)
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
        db.executescript((FORMAT_1 / "ledger.sql").read_text() + "PRAGMA journal_mode = WAL;")
    return folder


def test_every_row_is_kept_and_the_views_are_the_same(old_folder):
    with closing(sqlite3.connect(old_folder / "ledger.sqlite")) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        db.row_factory = sqlite3.Row
        before = {table: [dict(row) for row in db.execute(f"SELECT * FROM {table}")] for table in tables}
    workspace = boxvet.Workspace(old_folder)
    for table, rows in before.items():
        after = workspace.db.execute(f"SELECT * FROM {table}" + " JOIN cells ON run = id" * (table == "runs"))
        assert all(old.items() <= dict(new).items() for old, new in zip(rows, after, strict=True))
    assert boxvet.status(workspace)["runs"] == {"current": 2, "outdated": 0}
    assert list(manifest(workspace).values()) == read_csv(FORMAT_1 / "manifest.csv")
    for old, new in zip(read_csv(FORMAT_1 / "results.csv"), read_csv(old_folder / "results.csv"), strict=True):
        assert old.items() <= new.items()


def test_its_finished_runs_are_not_trained_again(old_folder):
    workspace = boxvet.Workspace(old_folder)
    rows = boxvet.train(workspace, pools=["sim"], ratios=[0.5], inits=["scratch"], epochs=1, imgsz=64, batch=2)
    assert [row["run"] for row in rows] == [row["run"] for row in read_csv(FORMAT_1 / "results.csv")]
    assert not list(old_folder.glob("runs/*/log.txt"))


def test_its_audit_goes_on(old_folder, studio):
    workspace = boxvet.Workspace(old_folder)
    assert boxvet.prelabel(workspace, pool="gen", move=True, max_error=0.05).pushed == 3
    for task in server_tasks(studio, workspace):
        answer(studio, task)
    assert not boxvet.pull_reviewed(workspace).unfinished


def test_several_commands_can_be_the_first_to_open_it(old_folder):
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda _: boxvet.Workspace(old_folder).pools(), range(6))) == [["gen", "sim"]] * 6
