"""Runs the manual's commands and programs as they stand, made small, while a simulated annotator answers every task."""

import re
import shutil
import threading
from contextlib import suppress

import numpy as np
import pytest
from helpers import cli, noise_folder, project_id, read_csv, scene_dataset, scene_folder, small_dataset
from manual import PAGES, ROOT, blocks_in, commands_in
from tiny_diffusion import tiny_pipeline

import boxvet
from boxvet.boxes import Box
from boxvet.labeling.proposals.teacher import current_teacher
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.task_json import editor_regions

CLASSES = ["person", "crate", "cone"]
SETTINGS = """
teacher = {{epochs = 1, refit_epochs = 1, imgsz = 64}}
train = {{epochs = 1, imgsz = 64, control = false}}
improve = {{tries = []}}
review = {{poll_seconds = 0.5}}
score = {{encoders = ["dinov2"], dinov2 = "{dinov2}", size = 8, trials = 2}}
"""
SMALLER = {"3000": "4", "0,1,2": "0", "512": "16", "facebook/DiT-XL-2-256": "dit-pipeline", "street sign": "1"}
IN_ORDER = ["README", "auditing", "boxes", "effort", "metrics", "training", "report", "team", "data", "traffic-signs"]


@pytest.fixture
def annotator(studio):
    """Yields its e-mail address."""
    earlier = {project["id"] for project in studio.call("GET", "/api/projects/", params={"page_size": 1000})["results"]}
    answer = {"result": editor_regions({"drawn": Box(0, 0.2, 0.2, 0.6, 0.6)}, CLASSES), "lead_time": 3}
    stop = threading.Event()

    def work(own):
        while not stop.wait(0.5):
            for project in own.call("GET", "/api/projects/", params={"include": "id", "page_size": 1000})["results"]:
                with suppress(boxvet.BoxvetError):
                    while project["id"] not in earlier:
                        task = own.call("GET", f"/api/projects/{project['id']}/next/")
                        own.call("POST", f"/api/tasks/{task['id']}/annotations/", json=answer)

    with sign_up(studio) as own:
        (thread := threading.Thread(target=work, args=[own])).start()
        yield own.call("GET", "/api/current-user/whoami")["email"]
        stop.set()
        thread.join()


@pytest.fixture
def project(tmp_path, monkeypatch, taught, tiny_dinov2, annotator):
    """The current folder, with a dataset and generated images, and toy weights in place of the pretrained ones."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BOXVET_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache/weights").mkdir(parents=True)
    shutil.copy(current_teacher(taught).weights, tmp_path / "cache/weights/yolo11n.pt")
    scene_dataset(folder / "datasets/signs", train=16, val=8, test=8)
    (folder / "datasets/signs/data.yaml").write_text(f"names: {CLASSES}")
    scene_folder(folder / "samples/dit/g1", 48, seed=7)
    (folder / "study").mkdir()
    for workspace in (folder, folder / "study"):
        (workspace / "boxvet.toml").write_text(SETTINGS.format(dinov2=tiny_dinov2))
    return folder


def test_the_commands(project, studio, annotator, tiny_dinov2):
    for seed, name in enumerate(("photos", "dit", "adm")):
        noise_folder(project / name, 24, first_seed=100 * seed)
    (project / "predictions").mkdir()
    for picture in (project / "samples/dit/g1").iterdir():
        (project / "predictions" / f"{picture.stem}.txt").write_text("0 0.5 0.5 0.2 0.2 0.9\n")
    renders = small_dataset(project / "renders", "train: train/images\nnames: [pedestrian, tree]\n")
    shutil.make_archive("renders", "zip", renders)
    tiny_pipeline("class-conditional", project).save_pretrained("dit-pipeline")
    tiny_pipeline("text-to-image", project).save_pretrained("my-pipeline")
    (project / "examples").symlink_to(ROOT / "examples")
    words = SMALLER | {
        "path/to/dataset": "datasets/signs",
        "path/to/generated": "samples/dit",
        "name@example.com": annotator,
    }
    extras = {
        "train": ["--epochs", 1, "--imgsz", 64],
        "generate diffusers": ["--steps", 2],
        "score --real": ["--encoders", "dinov2", "--dinov2", tiny_dinov2],
    }
    pages = {page.parent.name if "examples" in page.parts else page.stem: page for page in PAGES if commands_in(page)}
    assert sorted(pages) == sorted(IN_ORDER)

    for name in IN_ORDER:
        for arguments in commands_in(pages[name]):
            # test_docs.py runs the lines that make other workspaces, and test_cluster.py has a cluster.
            if arguments[0] == "-w" or "--ray" in arguments:
                continue
            extra = [word for start, own in extras.items() if " ".join(arguments).startswith(start) for word in own]
            if "--export" in arguments:
                path = f"/api/projects/{project_id(boxvet.Workspace(project), 'dit')}/export"
                (project / arguments[-1]).write_bytes(studio.request("GET", path).content)
            if arguments[:2] == ["report", "signs"]:
                for other in arguments[1:3]:
                    boxvet.backup(boxvet.Workspace(project), project.parent / other).rename(project / other)
            result = cli(*(words.get(word, word) for word in arguments), *extra)
            if arguments == ["teacher"]:
                is_weak = boxvet.status(boxvet.Workspace(project))["teacher"]["val_map50"] < 0.2
                assert ("finds few objects" in result.stderr) == is_weak
            if arguments[0] == "requeue":
                cli("pull-reviewed", "--watch")

    assert {row["generator"] for row in read_csv(project / "results.csv")} == {"real", "dit"}
    assert boxvet.Workspace(project).pools() == ["dit", "dit-xl", "night", "pasted", "rendered"]
    assert len(list(project.glob("*/report.html"))) == 4


def test_the_programs(project, capsys):
    random = np.random.default_rng(0)
    names = {"real": random.normal(size=(80, 8)), "synthetic": random.normal(size=(80, 8))}
    pages = [ROOT / "docs/python.md", *(page for page in PAGES if page.stem != "python")]
    (project / "results.csv").symlink_to("study/results.csv")
    for program in (block for page in pages for block in blocks_in(page, "python")):
        exec(re.sub(r"epochs=\d+", "epochs=1", program).replace("[0, 1, 2]", "[0]"), names)
    printed = capsys.readouterr().out
    assert "'corrected': 48" in printed and "dit 1.0" in printed and "largest ratio possible is 3" in printed
    assert (project / "study/report/report.html").exists()
