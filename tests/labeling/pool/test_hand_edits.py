"""Label files that someone changes in pools/."""

import os
import shutil

import pytest
from helpers import PROPOSAL, PROPOSED_ROWS, cli, manifest, noise_folder, pool_labels, propose, small_dataset, states
from known_pools import known_pool, mostly_right, review

import boxvet
from boxvet.pipeline.demo import simulated

CORRECTION = "0 0.25 0.1875 0.25 0.125\n2 0.5 0.5 0.1 0.2\n"
CORRECTED_ROWS = [PROPOSED_ROWS[0], [2, 0.5, 0.5, 0.1, 0.2]]


def reviewed_pool(workspace, folder, count):
    propose(workspace, noise_folder(folder, count))
    review(workspace, {f"{index:04}.png": PROPOSAL for index in range(count)})


def label_file(workspace, source):
    return workspace.root / "pools/gen/labels" / f"{manifest(workspace)[source]['image']}.txt"


def copies(workspace):
    return [path.read_text() for path in workspace.root.glob("pools/gen/edited/*/*")]


def pull(workspace):
    return cli("-w", workspace.root, "pull-reviewed").stderr


def answer_anew(workspace, source):
    """In the ledger alone, as a pull does before it writes the folder."""
    simulated.review_without_server(workspace, "gen", [source], {source: PROPOSAL.remapped([0, -1])})


@pytest.fixture
def file(workspace, tmp_path):
    reviewed_pool(workspace, tmp_path / "generated", 3)
    return label_file(workspace, "0000.png")


def test_a_correction_becomes_an_answer(workspace, file):
    file.write_text(CORRECTION)
    assert "1 label files that were corrected in pools/gen now count as answers" in pull(workspace)
    assert "label files" not in pull(workspace) and copies(workspace) == [CORRECTION]
    shutil.rmtree(workspace.root / "pools")
    status = boxvet.status(workspace)["pools"]["gen"]
    assert pool_labels(workspace)["0000.png"] == CORRECTED_ROWS
    row = manifest(workspace)["0000.png"]
    assert (row["state"], row["annotator"]) == ("corrected", "edited by hand")
    assert (status["boxes"]["vehicle"]["kept"], status["boxes"]["aircraft"]["added"]) == (3, 1)


def test_a_provided_label_can_be_corrected(workspace, tmp_path):
    dataset = small_dataset(tmp_path / "given", splits={"train": 1})
    noise_folder(dataset / "train/images", 1).joinpath("0000.png").replace(dataset / "train/images/0.png")
    (dataset / "data.yaml").write_text("train: train/images\nnames: [vehicle, building, aircraft]\n")
    boxvet.add(workspace, dataset, pool="gen")
    (source,) = manifest(workspace)
    label_file(workspace, source).write_text(CORRECTION)
    for _ in range(2):
        boxvet.add(workspace, dataset, pool="gen")
        assert pool_labels(workspace) == {source: CORRECTED_ROWS}


def test_a_certified_label_can_be_corrected(workspace, tmp_path):
    review(workspace, known_pool(workspace, tmp_path, 60, lambda _, random: mostly_right(1, random), max_error=0.3))
    certified = [source for source, state in states(workspace).items() if state == "certified"]
    label_file(workspace, certified[0]).write_text(CORRECTION)
    bound = boxvet.pull_reviewed(workspace).bounds["gen"]
    assert bound.certified == list(states(workspace).values()).count("certified") < len(certified)
    assert pool_labels(workspace)[certified[0]] == CORRECTED_ROWS


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("7 0.5 0.5 0.1 0.1\n", "line 1: class 7 is not one of"),
        ("", "they hold no box"),
        ("0 0.25 0.1875 0.25 0.125\r\n1 0.625 0.6875 0.25 0.375", "the same boxes as before"),
    ],
)
def test_a_file_that_is_no_correction_is_kept_aside(text, reason, workspace, file):
    file.write_text(text)
    assert reason in pull(workspace)
    assert copies(workspace) == [text.replace("\r", "")] and pool_labels(workspace)["0000.png"] == PROPOSED_ROWS


def test_added_and_deleted_files(workspace, file):
    file.with_name("classes.txt").write_text("vehicle\n")
    file.unlink()
    output = pull(workspace)
    assert "1 label files were deleted" in output and "were moved to pools/gen/edited/" in output
    assert copies(workspace) == ["vehicle\n"] and pool_labels(workspace)["0000.png"] == PROPOSED_ROWS


def test_a_correction_does_not_overrule_an_answer_that_it_has_not_seen(workspace, file):
    file.write_text(CORRECTION)
    answer_anew(workspace, "0000.png")
    assert "older than the image's latest answer" in pull(workspace)
    assert copies(workspace) == [CORRECTION] and pool_labels(workspace)["0000.png"] == PROPOSED_ROWS[:1]


def test_an_old_file_that_was_copied_back_is_no_correction(workspace, file):
    file.write_text(CORRECTION)
    os.utime(file, (0, 0))
    assert "older than" in pull(workspace) and pool_labels(workspace)["0000.png"] == PROPOSED_ROWS


def test_a_script_that_rewrites_the_pool_changes_no_answer(workspace, tmp_path):
    reviewed_pool(workspace, tmp_path / "generated", 21)
    for path in workspace.root.glob("pools/gen/labels/*"):
        path.write_text(CORRECTION)
    assert "a script's work" in pull(workspace)
    assert set(states(workspace).values()) == {"accepted"} and len(copies(workspace)) == 21


@pytest.mark.parametrize("step", ["workspace.dataset_folder.write_file", "labeling.pool.folder.Copier"])
def test_what_a_killed_command_wrote_is_no_correction(step, workspace, file, monkeypatch):
    def killed(*_, **__):
        raise KeyboardInterrupt

    answer_anew(workspace, "0000.png")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"boxvet.{step}", killed)
        boxvet.pull_reviewed(workspace)
    assert "files" not in pull(workspace) and not copies(workspace)
    assert pool_labels(workspace)["0000.png"] == PROPOSED_ROWS[:1]


def test_a_folder_from_an_earlier_release_has_no_record_of_what_was_written(workspace, file):
    (workspace.root / "pools/gen/.written.json").unlink()
    file.write_text(CORRECTION)
    answer_anew(workspace, "0001.png")
    assert "1 changed files" in pull(workspace) and copies(workspace) == [CORRECTION]
