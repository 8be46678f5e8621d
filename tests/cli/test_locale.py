"""Names of files that are not valid in the locale's encoding."""

import os
import shutil
import subprocess

import pytest
from helpers import BOXVET, cli, noise, noise_folder, propose, small_dataset

import boxvet
from boxvet import BoxvetError
from boxvet.pipeline.maintenance import status

LATIN_1 = os.fsdecode(b"caf\xe9")
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def dataset_with(folder, stem):
    small_dataset(folder)
    noise(folder / f"train/images/{stem}.png", 7000)
    (folder / f"train/labels/{stem}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    return folder


def test_a_dataset_a_workspace_an_export_and_a_backup_may_have_such_names(tmp_path):
    root, exported, backup = (tmp_path / f"{LATIN_1}-{part}" for part in ("study", "export", "backup"))
    cli("-w", root, "init", dataset_with(tmp_path / LATIN_1, LATIN_1))
    cli("-w", root, "export", "--out", exported)
    cli("-w", root, "backup", backup)
    assert len(list((exported / "images/train").iterdir())) == 5
    assert boxvet.status(boxvet.Workspace(backup))["dataset"] == "caf\\xe9"


def test_an_export_in_a_locale_that_lacks_a_names_letters(tmp_path):
    workspace = boxvet.init(dataset_with(tmp_path / "real", "naïve"), tmp_path / "study")
    command = [*BOXVET, "-w", workspace.root, "export", "--out", tmp_path / "export"]
    subprocess.run(command, env=os.environ | ASCII_LOCALE, check=True)
    assert len(list(tmp_path.glob("export/*/train/na*ve.*"))) == 2


@pytest.mark.slow
def test_paths_that_other_programs_cannot_use_are_refused(workspace, studio, tmp_path, monkeypatch):
    propose(workspace, noise_folder(tmp_path / "generated", 1))
    monkeypatch.setenv("BOXVET_SHARED_IMAGES", str(tmp_path / LATIN_1))
    with pytest.raises(BoxvetError, match=r"Label Studio cannot use .*caf\\xe9.*Rename"):
        boxvet.prelabel(workspace, pool="gen")
    moved = boxvet.Workspace(shutil.copytree(workspace.root, tmp_path / f"{LATIN_1}-study"))
    with pytest.raises(BoxvetError, match=r"Ultralytics cannot use .*caf\\xe9.*Rename"):
        boxvet.train_teacher(moved, init="scratch", epochs=1, imgsz=64)


def test_any_other_such_name_ends_in_a_message(workspace, monkeypatch):
    monkeypatch.setattr(status, "next_command", lambda opened: opened.ledger.pools.find(LATIN_1))
    assert "Rename that file or folder" in cli("-w", workspace.root, "status", status=1).stderr
