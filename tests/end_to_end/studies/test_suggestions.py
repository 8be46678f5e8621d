"""Every command that boxvet suggests is run as it was printed, from a folder that is not the workspace."""

import html
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, cli, noise, noise_folder, propose, read_csv, set_labels, small_dataset
from ledger_edits import set_real_labels, store_runs_as_in_format_2
from planted_runs import PlantedRuns, distinct_images

import boxvet
from boxvet.cli import main
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.terms import State

REAL_IMAGES = 20
QUICK = ["--init", "scratch", "--epochs", 1, "--imgsz", 64]


def labelled_pool(folder, count, first_seed):
    (folder / "labels").mkdir(parents=True)
    for index in range(count):
        noise(folder / "images" / f"{index}.png", first_seed + index)
        (folder / "labels" / f"{index}.txt").write_text("0 0.5 0.5 0.2 0.4\n")
    (folder / "data.yaml").write_text("train: images\nnames: [vehicle]\n")
    return folder


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A workspace with a name that needs quoting, and the pool "gen", which reaches ratio 1."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BOXVET_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache/weights").mkdir(parents=True)
    for model in ("yolo11n", "yolo11s"):
        (tmp_path / f"cache/weights/{model}.pt").write_text(model)
    dataset = small_dataset(tmp_path / "real", splits={"train": REAL_IMAGES, "valid": 2, "test": 2})
    workspace = boxvet.init(dataset, tmp_path / "Ann's $HOME study")
    boxvet.add(workspace, labelled_pool(tmp_path / "gen", REAL_IMAGES, 1000), pool="gen")
    return workspace


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    """Drawing them is most of a report's time, and no suggestion depends on them."""
    monkeypatch.setattr("boxvet.analysis.report.page.figures", lambda findings: ())


@pytest.fixture
def planted(monkeypatch):
    return PlantedRuns(monkeypatch)


def run_in(workspace, *arguments, status=0):
    return cli("-w", workspace.root.name, *arguments, status=status).output


def suggestion(output):
    """The last command that is printed as the next one."""
    return re.findall(r"(?:^Next: |^    |again: )(boxvet .*)$", output, re.MULTILINE)[-1]


def paste(command):
    return cli(*shlex.split(command)[1:]).output


def recipes(workspace):
    return {row["recipe"] for row in boxvet.results(workspace)}


def edit_label(workspace, position):
    image = Mixer(workspace).draw("gen", 1).added[position]
    set_labels(workspace, image.id, "0 0.5 0.5 0.1 0.1\n")


def test_the_reports_command_trains_the_control_of_a_workspace_that_has_it_switched_off(study, planted, tmp_path):
    """In a real shell, with a real detector, and with a boxvet that is not on the PATH."""
    (study.root / "boxvet.toml").write_text("[train]\ncontrol = false\n")
    planted.iou_of = lambda training: 0.92 if distinct_images(training) > REAL_IMAGES else 0.62
    run_in(study, "train", *QUICK, "--ratios", 0.5, "--seeds", "0,1,2")
    output = run_in(study, "report")
    assert "there is no control" in output and "Synthetic data helps." not in output

    run_in(study, "train", *QUICK, "--ratios", 0.5, "--seeds", "0,1", "--control")
    without_boxvet = os.environ | {"PATH": os.defpath}
    report = [sys.executable, "-m", "boxvet", "report", study.root.name]
    subprocess.run(report, env=without_boxvet, check=True, capture_output=True)
    (command,) = re.findall("<pre>(.*)</pre>", (study.root / "report/report.html").read_text())
    subprocess.run(["bash", "-c", html.unescape(command)], cwd=tmp_path / "real", env=without_boxvet, check=True)
    controls = [row for row in boxvet.results(study) if row["generator"] == "repeated-real"]
    assert [row["seed"] for row in controls] == [0, 1, 2] and len(recipes(study)) == 1
    assert (study.root / controls[2]["run"] / "weights/best.pt").exists()


@pytest.mark.parametrize(
    "options",
    [
        "--init scratch --epochs 25 --imgsz 128 --model yolo26n --precision fp32",
        "--preset quick --model yolo11s",
        "--init 'my, first/best.pt' --patience 3",
    ],
)
@pytest.mark.parametrize("is_from_the_release", [False, True])
def test_more_seeds_keep_the_recipe(options, is_from_the_release, study, planted, tmp_path):
    (tmp_path / "my, first").mkdir()
    (tmp_path / "my, first/best.pt").write_text("weights")
    run_in(study, "train", *shlex.split(options), "--ratios", 1)
    settings = "[train]\nlr0 = 0.01\nbatch = 4\n"
    if is_from_the_release:
        store_runs_as_in_format_2(study)
        settings += 'inits = ["../my, first/best.pt"]\n'
    (study.root / "boxvet.toml").write_text(settings)
    paste(suggestion(run_in(study, "report")))
    assert len(planted.trained) == 9 and len(recipes(study)) == 1


def test_a_checkpoint_that_is_gone_gets_advice_and_no_command(study, planted, tmp_path):
    (tmp_path / "start.pt").write_text("weights")
    run_in(study, "train", "--init", "start.pt", "--ratios", 1)
    (tmp_path / "start.pt").write_text("other weights")
    (verdict,) = boxvet.report(study).findings.verdicts
    assert "Train 3 seeds" in verdict.next_step and verdict.command is None


def test_following_the_report_leads_from_no_run_to_a_verdict(study, planted, tiny_dinov2):
    settings = f'[train]\ninits = ["scratch"]\nepochs = 2\n[score]\nencoders = ["dinov2"]\ndinov2 = "{tiny_dinov2}"\n'
    (study.root / "boxvet.toml").write_text(settings + "trials = 1\nsize = 8\n[mix]\nratios = [1, 2]\n")

    def iou_of(training):
        if training.recipe["epochs"] < 50:
            return 0.1
        gain = 0.1 if distinct_images(training) > REAL_IMAGES else 0
        return 0.62 + gain + (0, 0.05, 0.15)[training.seed % 3]

    planted.iou_of = iou_of
    for said in ("there are none", "learnt nothing", "Train 3 seeds", "Twice the seeds", "Score the pools"):
        output = run_in(study, "report")
        assert said in output
        paste(suggestion(output))
    output = run_in(study, "report")
    assert "Synthetic data helps." in output and "Add another generator" in output


def test_after_savings_alone_the_report_suggests_the_mixes_with_that_recipe(study, planted):
    run_in(study, "train", *QUICK, "--design", "savings", "--shares", 0.5, "--sizes", 2, "--seeds", 0)
    assert {row["n_real_upstream"] for row in boxvet.results(study)} == {0, None}
    paste(suggestion(run_in(study, "report")))
    generators = {row["generator"] for row in boxvet.results(study) if row["design"] == "ratios"}
    assert generators == {"real", "gen", "repeated-real"} and len(recipes(study)) == 1


def test_status_suggests_only_ratios_that_each_pool_reaches(study, planted, tmp_path):
    boxvet.add(study, labelled_pool(tmp_path / "tiny", 1, 2000), pool="tiny")
    paste(suggestion(run_in(study, "status")))
    paste(suggestion(run_in(study, "status")))
    mixes = {(row["generator"], row["ratio"]) for row in boxvet.results(study) if row["n_synthetic"]}
    assert mixes == {("tiny", 0.05), *(("gen", ratio) for ratio in (0.1, 0.25, 0.5, 0.75, 1))}
    (command,) = re.findall("`(.*)`", run_in(study, "status").splitlines()[-1])
    assert "The report is" in paste(command)


def test_a_new_pool_is_trained_like_the_earlier_ones(study, planted, tmp_path):
    run_in(study, "train", *QUICK, "--ratios", 0.3)
    paste(suggestion(run_in(study, "add", labelled_pool(tmp_path / "new", 9, 2000), "--pool", "new")))
    assert len(planted.trained) == 4 and len(recipes(study)) == 1


@pytest.mark.parametrize(
    "design",
    ["--ratios 0.25,0.9,1", "--design strategies --ratios 1", "--design savings --shares 0,0.5 --sizes 2"],
)
def test_outdated_runs_are_named_and_status_renews_them(design, study, planted):
    run_in(study, "train", *QUICK, *design.split(), "--seeds", "3,4")
    before = len(boxvet.results(study))
    for position in range(14, REAL_IMAGES):
        edit_label(study, position)
    outdated = len(boxvet.results(study, outdated=True))
    output = run_in(study, "report")
    assert f"results-outdated.csv lists the {outdated}. Not trained again yet: gen" in output
    assert "Not trained again yet: gen" in (study.root / "report/report.html").read_text()
    assert shlex.split(suggestion(output))[:-1] == shlex.split(suggestion(run_in(study, "status")))[:-1]

    for _ in range(2):
        if boxvet.status(study)["next"]:
            paste(suggestion(run_in(study, "status")))
    assert len(boxvet.results(study)) == before and len(recipes(study)) == 1 and not boxvet.status(study)["next"]


def test_a_ratio_that_the_pool_no_longer_reaches_is_not_suggested(study, planted):
    run_in(study, "train", *QUICK, "--ratios", "0.5,1")
    run_in(study, "mix", "--ratios", "0.5,1")
    first = Mixer(study).draw("gen", 1).added[0]
    set_labels(study, first.id, None, State.REJECTED)
    paste(suggestion(run_in(study, "status")))
    assert boxvet.status(study)["next"] is None
    paste(suggestion(run_in(study, "status")))
    assert boxvet.status(study)["outdated_mixes"] == ["gen-1"]


def test_the_recipe_that_was_asked_for_last_is_judged(study, planted):
    def left_out_epochs(output):
        return re.search(r"Runs of \w+ \(epochs (\d+)\) are left out", output)[1]

    many = ["train", "--init", "scratch", "--ratios", "0.5,1", "--epochs", 30]
    run_in(study, *many)
    run_in(study, "train", "--init", "scratch", "--ratios", 1, "--epochs", 60)
    output = run_in(study, "report")
    assert left_out_epochs(output) == "30" and "--epochs 60" in suggestion(output)
    assert left_out_epochs(paste(re.search("`(.*)` judges those", output)[1])) == "60"
    run_in(study, *many)
    assert left_out_epochs(run_in(study, "report")) == "60" and len(planted.trained) == 8


def test_an_audit_that_is_open_again_comes_before_more_seeds(study, planted, tmp_path):
    run_in(study, "train", *QUICK, "--ratios", 0.5)
    propose(study, noise_folder(tmp_path / "more", 1, first_seed=5000))
    assert suggestion(run_in(study, "report")).startswith("boxvet prelabel --pool gen -w ")


def test_runs_that_were_scored_on_100_boxes_of_a_fuller_image_are_renewed(study, planted):
    run_in(study, "train", *QUICK, "--ratios", 1)
    grid = "".join(f"0 {0.025 + index % 20 / 20} {0.05 + index // 20 / 10} 0.04 0.08\n" for index in range(200))
    set_real_labels(study, study.real_images("test")[0].id, grid)
    planted.iou_of = lambda training: 1
    output = run_in(study, "report")
    assert "counted at most 100 boxes" in output
    paste(suggestion(output))
    assert [float(row["map"]) for row in read_csv(study.root / "results.csv")] == [1, 1, 1]


def test_the_control_is_trained_by_default_but_not_by_the_papers_preset(study, planted):
    def generators(*options):
        return {row["generator"] for row in boxvet.train(study, ratios=[1], inits=["scratch"], **dict(options))}

    assert generators() == generators(("preset", "quick")) == {"real", "gen", "repeated-real"}
    assert generators(("preset", "paper-ratios")) == {"real", "gen"}


def test_the_audits_suggestions(taught, studio, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise_folder(tmp_path / "IMAGES", 2)
    paste(suggestion(run_in(taught, "status")) + " --no-push")
    assert "2 tasks pushed" in (output := paste(suggestion(run_in(taught, "status"))))
    assert "NAME: 2 pending" in paste(suggestion(output))
    (command,) = re.findall("`(boxvet .*?)`", run_in(taught, "train", status=1))
    assert "NAME: 2 pending" in paste(command)
    assert "NAME: 2 pending" in paste(suggestion(run_in(taught, "restore", "--pool", "NAME")))


def test_a_refusal_names_the_workspace_in_its_remedy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.move(small_dataset(tmp_path / "real"), "DATASET")
    (command,) = re.findall("`(.*)`", cli("-w", "new study", "status", status=1).output)
    assert suggestion(paste(command)) == "boxvet teacher -w 'new study'"
    assert Path("new study/ledger.sqlite").exists()


def test_every_command_that_a_message_names_is_one_that_boxvet_takes():
    sources = "".join(path.read_text() for path in (ROOT / "boxvet").rglob("*.py"))
    named = set(re.findall(r'`boxvet ([a-z][^`\n"]*)`', sources))
    assert len(named) > 15
    for text in named:
        command, words = main, shlex.split(re.sub(r"\{.*?\}", "VALUE", text))
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        if words:
            assert command.make_context("boxvet", [*words, "-w", "study"]).args == [], text
