"""Studies with real Ultralytics: shared, comparable and resumable runs."""

import contextlib
import io
import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from helpers import BOXVET, cli, read_csv, scene_dataset, set_labels
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from small_studies import record, twin, wait_until, weights

import boxvet
from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.models.yolo.jobs import Trained
from boxvet.pipeline.studies.mixes import Blend, Mixer
from boxvet.pipeline.studies.study import Study


def test_designs_share_runs_and_each_run_says_how_it_was_made(small):
    baseline, mixed = boxvet.train(small, ratios=[1])
    by_strategy = {row["strategy"]: row for row in boxvet.train(small, design="strategies", ratios=[1], seeds=[0])}
    assert (by_strategy["real-only"]["run"], by_strategy["mixed"]["run"]) == (baseline["run"], mixed["run"])
    tuned, pretrained = by_strategy["pretrain-finetune"], by_strategy["synthetic-only"]
    assert (tuned["n_real"], tuned["n_synthetic"], tuned["recipe"]) == (24, 24, mixed["recipe"])
    assert not torch.equal(weights(small, tuned), weights(small, baseline))
    assert "Transferred" in (small.root / tuned["run"] / "log.txt").read_text()

    whole, half = boxvet.train(small, design="savings", shares=[0.5], sizes=1, seeds=[0])
    assert whole["run"] == baseline["run"] and (half["n_real"], half["n_synthetic"], half["real_share"]) == (
        18,
        18,
        0.5,
    )
    assert len(list(small.root.glob("runs/*/weights/best.pt"))) == 5 and len(boxvet.results(small)) == 8
    assert {path.name for path in (small.root / half["run"]).iterdir()} == {
        *("args.yaml", "images.csv", "log.txt", "results.csv", "run.json", "test-predictions.json", "weights")
    }
    used = {row["image"] for row in read_csv(small.root / half["run"] / "images.csv") if row["split"] == "train"}
    assert used == {image.name for image in Mixer(small).take(Blend("gen", 18, 18)).images}
    assert used != {image.name for image in Mixer(small).take(Blend("gen", 18, 18, shuffle=1)).images}
    made = record(small, half)
    assert (made["optimizer"], made["batch"], made["recipe"]["lr0"]) == ("AdamW", 8, 0.002) and made["versions"][
        "torch"
    ]

    # The twentieth image is in the mixes of 24, and so in what was fine-tuned from one.
    twentieth = Mixer(small).draw("gen", 1).added[19]
    set_labels(small, twentieth.id, "0 0.5 0.5 0.1 0.1\n")
    outdated = {row["run"] for row in boxvet.results(small, outdated=True)}
    assert outdated == {mixed["run"], pretrained["run"], tuned["run"]}


def test_a_study_that_is_interrupted_and_then_killed_ends_as_an_unbroken_one(small, tmp_path):
    unbroken = twin(small, tmp_path / "unbroken")
    options = {"pools": ["gen"], "ratios": [0.5], "seeds": [0, 1], "epochs": 12, "jobs": 2}
    expected = boxvet.train(unbroken, **options)
    assert not torch.equal(weights(unbroken, expected[0]), weights(unbroken, expected[1]))

    command = [*BOXVET, "-w", small.root, "train", "--ratios", "0.5", "--seeds", "0,1", "--epochs", "12", "--jobs", "2"]

    def begun():
        return {file.parent for name in ("checkpoint.pt", "run.json") for file in small.root.glob(f"runs/*/{name}")}

    # A shell's background job ignores Ctrl-C, and the command would inherit that.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as first:
        wait_until(lambda: len(begun()) == 2, first)
        first.send_signal(signal.SIGINT)
    assert first.returncode == 1 and not boxvet.results(small)

    with psutil.Popen(command) as second:
        wait_until(lambda: boxvet.results(small) and len(begun()) > len(boxvet.results(small)), second)
        children = second.children()
        second.kill()
    psutil.wait_procs(children, 5)
    finished = {small.root / row["run"] / "log.txt" for row in boxvet.results(small)}
    logs = {log: log.read_bytes() for log in finished}
    assert {run["state"] for run in boxvet.plan(small, **options).runs} >= {"done", "begun"}

    rows = boxvet.train(small, **options)
    assert rows == expected and {log: log.read_bytes() for log in finished} == logs
    assert all(torch.equal(weights(small, row), weights(unbroken, row)) for row in rows)
    assert all(len(read_csv(small.root / row["run"] / "results.csv")) == 12 for row in rows)
    assert sum(len(record(small, row)["resumed_at"]) for row in rows) >= 3


def test_a_failed_run_stops_no_other(small):
    damaged = small.store.path(Mixer(small).draw("gen", 1).added[-1].name)
    content = damaged.read_bytes()
    damaged.unlink()
    damaged.write_bytes(b"no longer a picture")
    result = cli("-w", small.root, "train", "--ratios", "0.5,1", status=1)
    assert "1 runs failed and 2 are done" in result.stderr and "best.pt" in result.stdout
    assert "gen-1 from scratch, seed 0: 1 pictures in image-store/" in result.stderr and "log.txt" in result.stderr
    damaged.write_bytes(content)
    assert cli("-w", small.root, "train", "--ratios", "0.5,1").stderr.count("Training ") == 1


def test_a_full_disk_loses_at_most_an_epoch(small):
    """Writes fail once the first epoch is saved, by a limit on the size of files."""
    command = [*BOXVET, "-w", small.root, "train", "--pool", "gen", "--ratios", "0.5", "--epochs", "6", "--jobs", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: list(small.root.glob("runs/*/checkpoint.pt")), process)
        for child in process.children():
            child.rlimit(psutil.RLIMIT_FSIZE, (10**7, 10**7))
        assert "File too large" in process.stderr.read() and process.wait() == 1
    rows = boxvet.train(small, ratios=[0.5], epochs=6, jobs=2)
    assert [row["epochs"] for row in rows] == [6, 6] and any(record(small, row)["resumed_at"] for row in rows)


def test_a_plan_lists_and_estimates_and_trains_nothing(small):
    arguments = [
        "-w",
        small.root,
        "train",
        "--plan",
        "--preset",
        "quick",
        "--init",
        "scratch",
        "--imgsz",
        "64",
        "--control",
    ]
    lines = cli(*arguments).stdout.splitlines()
    titles = ["real", "gen-1", "repeated-real-1", "gen-0.25", "repeated-real-0.25"]
    assert [line.split()[0] for line in lines[1:-1]] == titles and "GB of disk" in lines[-1]
    assert not list(small.root.glob("runs/*/"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--preset fast", "quick"),
        ("--shares 0.1", "--shares does not apply"),
        ("--design savings --ratios 1", "--ratios does not"),
        ("--model resnet", "model"),
        ("--jobs 0", "jobs"),
    ],
)
def test_options_that_make_no_sense(workspace, arguments, message):
    assert message in cli("-w", workspace.root, "train", *arguments.split(), status=1).output


@pytest.mark.parametrize("model", ["yolo26n", "rtdetr-resnet50"])
def test_other_detectors_as_students(model, tmp_path):
    workspace = boxvet.init(scene_dataset(tmp_path / "scenes", train=4, val=2, test=2), tmp_path / "workspace")
    (row,) = boxvet.train(workspace, inits=["scratch"], model=model, epochs=1, imgsz=128, batch=2)
    assert 0 <= row["map"] <= 1 and record(workspace, row)["recipe"]["start"] == f"{model}.yaml"
    predicted = json.loads((workspace.root / row["run"] / "test-predictions.json").read_text())
    assert all(0 <= corner <= 1 for rows in predicted.values() for box in rows for corner in box[1:5])


def pycocotools_on(annotations, image_of, predictions):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = annotations
        truth.createIndex()
        categories, found = sorted(truth.cats), []
        for name, rows in predictions.items():
            width, height = image_of[name]["width"], image_of[name]["height"]
            for class_id, left, top, right, bottom, score in rows:
                box = [left * width, top * height, (right - left) * width, (bottom - top) * height]
                found.append(
                    {"image_id": image_of[name]["id"], "category_id": categories[class_id], "bbox": box, "score": score}
                )
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.params.imgIds = [image["id"] for image in image_of.values()]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats


def test_the_scores_are_those_of_pycocotools_on_the_published_annotations(public_data, tmp_path):
    """No quick student finds much in COCO, so the predictions are shaken labels, and boxes inside the crowds."""
    workspace = boxvet.init(public_data / "coco-mini", tmp_path, split=["test=*val2017/*"])
    study = Study.of(workspace, (), None, None, inits=["scratch"])
    runs, random, predictions = study.runs(), np.random.default_rng(0), {}
    for image in workspace.real_images("test"):
        rows = boxes_of(image.labels).to_rows()
        rows += [
            [c, x, y, (x + right) / 2, (y + bottom) / 2]
            for c, x, y, right, bottom, _ in boxes_of(image.crowds).to_rows()
        ]
        shaken = [[row[0], *np.add(row[1:5], random.normal(0, 0.006, 4)), random.random()] for row in rows]
        boxes = Boxes.from_rows(shaken).clipped()
        predictions[image.name] = boxes[boxes.has_area()]
    run = runs.resolve(study.cells()[0], Mixer(workspace))
    runs.finish(run, Trained(tmp_path, {"epochs": 0}, {"val": {}, "test": predictions}, {"test": 0}))
    runs.enter_cell(run)

    (row,) = boxvet.results(workspace)
    kept = json.loads((tmp_path / row["run"] / "test-predictions.json").read_text())
    annotations = json.loads((public_data / "coco-mini/annotations/instances_val2017.json").read_text())
    for annotation in annotations["annotations"]:
        annotation["area"] = annotation["bbox"][2] * annotation["bbox"][3]  # Published areas are of the outlines.
    by_name = {image["file_name"]: image for image in annotations["images"]}
    image_of = {real.image.name: by_name[Path(real.source).name] for real in workspace.ledger.real.images("test")}
    theirs = pycocotools_on(annotations, image_of, kept)
    ours = [row[column] for column in ("map", "map50", "map_small", "map_medium", "map_large")]
    assert ours == pytest.approx(theirs[[0, 1, 3, 4, 5]], abs=1e-9) and 0.3 < row["map"] < 0.9
    annotations["annotations"] = [annotation for annotation in annotations["annotations"] if not annotation["iscrowd"]]
    assert pycocotools_on(annotations, image_of, kept)[0] < row["map"] - 1e-6
