"""`prelabel --proposals`, prompts, fusion and origins, with no server and no detector."""

import itertools
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import cli, noise, noise_folder, read_csv
from known_pools import review
from ledger_edits import dump
from PIL.PngImagePlugin import PngInfo

import boxvet
from boxvet import BoxvetError
from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.improve import due_improvements, is_worth_improving
from boxvet.labeling.proposals.fusing import fit_fuser
from boxvet.labeling.proposals.in_use import compare_with_lineup_in_use
from boxvet.labeling.proposals.judging_set import judging_set
from boxvet.labeling.proposals.lineup import current_lineup
from boxvet.labeling.proposals.proposer import in_commits
from boxvet.labeling.studio.task_json import TaskContent, task_data
from boxvet.pipeline.studies.upstream import upstream_real_images
from boxvet.terms import ProposerKind, RequestKey

CAR, HOUSE, NOTHING = [0, 0.1, 0.1, 0.4, 0.5], [1, 0.55, 0.5, 0.95, 0.9], [2, 0.6, 0.05, 0.9, 0.3]


def predictions(folder, count, rows_of):
    """YOLO rows that end in a confidence, for the pictures of `noise_folder`."""
    folder.mkdir(exist_ok=True)
    for index in range(count):
        rows = rows_of(index)
        lines = format_labels(Boxes.from_rows(rows)).splitlines()
        (folder / f"{index:04}.txt").write_text(
            "".join(f"{line} {row[5]}\n" for line, row in zip(lines, rows, strict=True))
        )
    return folder


def large_noise(folder, count):
    """So large that no box counts as small."""
    for index in range(count):
        noise(folder / f"{index:04}.png", 1000 + index, (160, 120), compress_level=0)
    return folder


def shown(workspace):
    proposals = sorted(workspace.ledger.proposals.of_pool("gen"), key=lambda proposal: proposal.source)
    return [proposal.boxes.classes.tolist() for proposal in proposals]


def test_predictions_need_no_teacher_and_a_second_run_changes_nothing(workspace, tmp_path):
    images = noise_folder(tmp_path / "images", 3)
    labels = predictions(tmp_path / "labels", 2, lambda _: [[*CAR, 0.9], [*HOUSE, 0.1]])
    command = ["-w", workspace.root, "prelabel", images, "--pool", "gen", "--proposals", labels, "--no-push"]
    assert "3 pre-labelled" in cli(*command).output
    assert shown(workspace) == [[0], [0], []]
    assert "Boxes come from: brought in labels" in cli("-w", workspace.root, "status").output
    assert boxvet.status(workspace)["teacher"] is None and upstream_real_images(workspace, "gen") == 4
    before = dump(workspace)
    cli(*command)
    assert dump(workspace) == before
    with pytest.raises(BoxvetError, match="no teacher yet"):
        boxvet.prelabel(workspace, noise_folder(tmp_path / "more", 1, 50), pool="gen", push=False)


def test_corrected_predictions_renew_only_untouched_images(workspace, tmp_path):
    labels = predictions(tmp_path / "labels", 3, lambda _: [[*CAR, 0.9]])
    boxvet.prelabel(workspace, noise_folder(tmp_path / "images", 3), pool="gen", proposals=labels, push=False)
    (answered,) = review(workspace, dict.fromkeys(["0000.png"], Boxes.from_rows([CAR])), 1)
    predictions(labels, 3, lambda _: [[*HOUSE, 0.9]])
    assert boxvet.prelabel(workspace, pool="gen", proposals=labels, push=False).renewed == 2
    assert (answered, shown(workspace)) == ("0000.png", [[0], [1], [1]])
    assert boxvet.status(workspace)["pools"]["gen"]["box_sources"] == ["brought in labels"]


def test_each_box_names_the_sources_that_had_it(workspace, tmp_path):
    first = predictions(tmp_path / "=first", 1, lambda _: [[*CAR, 0.9], [*HOUSE, 0.6]])
    second = predictions(tmp_path / "second", 1, lambda _: [[*CAR, 0.8], [*NOTHING, 0.5]])
    images = noise_folder(tmp_path / "images", 1)
    boxvet.prelabel(workspace, images, pool="gen", proposals=[first, second], push=False)
    cli("-w", workspace.root, "origins", tmp_path / "boxes.csv", "--pool", "gen")
    assert {row["class"]: row["origins"] for row in read_csv(tmp_path / "boxes.csv")} == {
        "vehicle": "brought in =first; brought in second",
        "building": "brought in =first",
        "aircraft": "brought in second",
    }
    assert workspace.ledger.proposals.of_pool("gen")[0].disagreement == 0.6


@pytest.fixture
def two_sources(workspace, tmp_path):
    """80 images. One source has the car right. The other also knows the house, but invents a box it is surer of."""
    random = np.random.default_rng(0)
    careful = predictions(tmp_path / "careful", 80, lambda _: [[*CAR, 0.6], [*HOUSE, 0.15]])
    bold = predictions(
        tmp_path / "bold", 80, lambda _: [[*HOUSE, 0.4], [0, *NOTHING[1:], round(random.uniform(0.3, 0.9), 2)]]
    )
    boxvet.prelabel(workspace, large_noise(tmp_path / "images", 80), pool="gen", proposals=[careful, bold], push=False)
    return {f"{index:04}.png": Boxes.from_rows([CAR, HOUSE]) for index in range(80)}


def test_a_pull_fits_the_weights_once_there_are_reviews(workspace, two_sources):
    assert not due_improvements(workspace, "gen") and all(len(classes) == 3 for classes in shown(workspace))
    answered = review(workspace, two_sources, 40)
    seen = {each.source: each.regions for each in workspace.ledger.proposals.with_sources("gen", answered)}
    boxvet.pull_reviewed(workspace)

    pool = boxvet.status(workspace)["pools"]["gen"]
    (trial,) = pool["improvements"]
    assert (trial["improvement"], trial["adopted"], trial["judged"]) == ("fitted weights", True, 40)
    assert re.search(r"fitted weights +on +\d+% +40", cli("-w", workspace.root, "status").output)
    assert {each.source: each.regions for each in workspace.ledger.proposals.with_sources("gen", answered)} == seen
    review(workspace, two_sources)
    assert boxvet.status(workspace)["pools"]["gen"]["states"]["accepted"] > 20


def test_a_useless_model_gets_no_credit_for_freshly_fitted_weights(workspace, two_sources):
    review(workspace, two_sources, 40)
    with workspace.transaction() as transaction:
        blind = transaction.proposers.add(ProposerKind.BROUGHT, "finds nothing", {})
    lineup = current_lineup(workspace, "gen")
    with_blind = replace(lineup, brought=(*lineup.brought, blind))
    assert compare_with_lineup_in_use(workspace, fit_fuser(workspace, "gen", lineup)).wins()
    assert not compare_with_lineup_in_use(workspace, fit_fuser(workspace, "gen", with_blind)).wins()


def test_an_improvement_that_cannot_be_had_stops_nothing(workspace, two_sources):
    (workspace.root / "boxvet.toml").write_text('[improve]\nencoder = "empty"\ntries = ["second opinion"]\n')
    (workspace.root / "empty").mkdir()
    review(workspace, two_sources, 20)
    assert not is_worth_improving(workspace, "gen")
    output = cli("-w", workspace.root, "improve").output
    assert "fitted weights is on" in output and "second opinion could not be tried" in output
    reopened = boxvet.Workspace(workspace.root)
    assert "[improve]" in output and not due_improvements(reopened, "gen")
    assert [trial["improvement"] for trial in boxvet.improve(reopened)] == ["second opinion"]


def test_a_slow_proposers_boxes_are_committed_by_the_clock(monkeypatch):
    clock = itertools.count(step=6)
    monkeypatch.setattr("boxvet.labeling.proposals.proposer.time", SimpleNamespace(monotonic=lambda: next(clock)))
    assert list(in_commits(range(7))) == [[0, 1, 2], [3, 4, 5], [6]]


def test_a_fixed_threshold_is_left_alone(workspace, tmp_path):
    labels = predictions(tmp_path / "labels", 30, lambda _: [[*CAR, 0.9], [*HOUSE, 0.4]])
    boxvet.prelabel(
        workspace, noise_folder(tmp_path / "images", 30), pool="gen", proposals=labels, conf=0.5, push=False
    )
    review(workspace, {f"{index:04}.png": Boxes.from_rows([CAR, HOUSE]) for index in range(30)}, 20)
    assert boxvet.improve(workspace) == [] and shown(workspace) == [[0]] * 30


def test_reviews_show_that_a_generator_heeds_only_a_layouts_first_box(workspace, tmp_path):
    layout = {"prompt": "a vehicle", "phrases": ["vehicle", "vehicle"], "boxes": [CAR[1:], HOUSE[1:]]}
    lines = [json.dumps({"file_name": f"{index:04}.png", **layout}) for index in range(30)]
    (tmp_path / "layouts.jsonl").write_text("\n".join(lines))
    images = noise_folder(tmp_path / "images", 30)
    boxvet.prelabel(workspace, images, pool="gen", proposals=tmp_path / "layouts.jsonl", push=False)
    pool = boxvet.status(workspace)["pools"]["gen"]
    assert (pool["usable"], pool["open"], pool["prompts"]) == (0, 30, 30) and shown(workspace) == [[0, 0]] * 30
    review(workspace, {f"{index:04}.png": Boxes.from_rows([CAR]) for index in range(30)})
    assert boxvet.status(workspace)["pools"]["gen"]["states"]["accepted"] == 10


def test_a_prompt_is_kept_and_shown(workspace, tmp_path):
    text = PngInfo()
    text.add_text(
        "parameters", "a <b>red</b> vehicle for $5\nNegative prompt: building\nSteps: 20, Sampler: Euler, Seed: 1"
    )
    noise(tmp_path / "images/0000.png", 1000, pnginfo=text)
    labels = predictions(tmp_path / "labels", 1, lambda _: [[*CAR, 0.9]])
    boxvet.prelabel(workspace, tmp_path / "images", pool="gen", proposals=labels, push=False)
    key = RequestKey("gen", workspace.ledger.proposals.of_pool("gen")[0].image)
    data = task_data(TaskContent(key, workspace.ledger.requests.content(key), False, ""))
    assert data["why"].endswith('The generator was asked for: "a <b>red</b> vehicle for $5"')
    assert boxvet.remove(workspace, pool="gen") == 1 and workspace.ledger.prompts.count("gen") == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--proposals", "nowhere"], "nowhere does not exist"),
        (["--map", "a=b"], "give both"),
        (["--no-teacher"], "needs other boxes"),
    ],
)
def test_options_that_leave_no_source_are_refused_before_any_work(workspace, tmp_path, options, message):
    images = noise_folder(tmp_path / "images", 1)
    assert message in cli("-w", workspace.root, "prelabel", images, "--pool", "gen", *options, status=1).output
    assert workspace.pools() == []


def test_the_test_split_and_taught_reviews_never_judge(workspace, two_sources):
    review(workspace, two_sources, 10)
    reviewed = [image.id for image in workspace.ledger.members.confirmed("gen")]
    judged = {each.image.id for each in judging_set(workspace, "gen", 100, taught=reviewed[:4])}
    assert judged == {*reviewed[4:], *(image.id for image in workspace.real_images("val"))}


@pytest.mark.parametrize("name", ["best.pt", "runs/detect/weights", "typo"])
def test_a_mistyped_path_is_not_looked_for_on_the_hub(workspace, name):
    with pytest.raises(BoxvetError, match="is not a file or a folder"):
        boxvet.adopt_teacher(workspace, name)
