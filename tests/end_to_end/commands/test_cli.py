import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import BOXVET, cli, noise_folder, propose, small_dataset
from ledger_edits import set_format_version

import boxvet
from boxvet.boxes import Boxes, intersection_areas
from boxvet.cli import main
from boxvet.pipeline.datasets.generators.paste import CutAndPaste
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
    set_format_version(workspace, 99)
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


def commands(group=main, path=()):
    yield path
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_help_has_an_example_on_one_line_that_parses(path):
    (example,) = re.findall(r"Example: .*?boxvet ([^)\n]*)", cli(*path, "--help").stdout)
    command, words = main, shlex.split(example)
    words = words[2:] if words[0] == "-w" else words
    assert words[: len(path)] == list(path)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert command.make_context("boxvet", words).args == []


def test_help_loads_no_library_but_click():
    script = "import sys; before = set(sys.modules); import boxvet.cli; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"boxvet", "click"}


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("pre", "prelabel"),
        ("studio inv", "invite"),
        ("train --when", "--when-audited"),
        ("train --design sa", "savings"),
        ("-w workspace requeue --pool g", "gen"),
        ("train -w workspace --pool ''", "gen"),
    ],
)
def test_completion_in_bash(typed, completed, workspace, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 1))
    boxvet.status(workspace)
    script = f"""eval "$(_BOXVET_COMPLETE=bash_source boxvet)"
        COMP_WORDS=(boxvet {typed}); COMP_CWORD={len(typed.split())}
        _boxvet_completion boxvet; echo "${{COMPREPLY[@]}}" """
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shell = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert shell.stdout.split() == [completed], shell.stderr


def test_names_that_the_terminal_cannot_show(tmp_path):
    dataset = small_dataset(tmp_path / "real", "train: train/images\nval: valid/images\nnames: [犬]\n")
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    command = [*BOXVET, "-w", tmp_path / "workspace", "init", dataset]
    assert rb"\u72ac" in subprocess.run(command, env=environment, capture_output=True, check=True).stdout
