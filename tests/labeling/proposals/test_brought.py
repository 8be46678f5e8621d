"""Brought boxes meet a pool's members and the workspace's classes."""

import json
import shutil

import numpy as np
import pytest
from helpers import noise
from PIL import Image

from boxvet import BoxvetError
from boxvet.labeling.pool.intake import take_in
from boxvet.labeling.proposals.brought import read_brought


@pytest.fixture
def images(tmp_path):
    for index in (1, 2):
        noise(tmp_path / "gen" / f"{index}.png", 1000 + index)
    return tmp_path / "gen"


def write_rows(folder, classes_by_stem):
    folder.mkdir(exist_ok=True)
    for stem, classes in classes_by_stem.items():
        (folder / f"{stem}.txt").write_text("".join(f"{number} 0.5 0.5 0.2 0.4 0.75\n" for number in classes))
    return folder


def write_json(file, content):
    file.write_text(json.dumps(content))
    return file


def bring(workspace, path, images, *rules):
    """The classes of each member's boxes, by its source."""
    if images:
        take_in(workspace, images, "gen")
    sources = workspace.ledger.members.sources("gen")
    boxes = read_brought(workspace, "gen", path, images, rules).boxes
    return {sources[image]: own.classes.tolist() for image, own in boxes.items()}


def test_silence_means_no_detection_only_in_the_folders_that_were_predicted(workspace, images, tmp_path, capsys):
    noise(images / "later" / "3.png", 1003)
    run = write_rows(tmp_path / "run", {1: [2, 0], 9: [0]})
    assert bring(workspace, run, images) == {"1.png": [2, 0], "2.png": []}
    (told,) = capsys.readouterr().err.splitlines()
    assert all(part in told for part in ("ignored: 9.", "no detection: 2.png.", "not cover: later/3.png."))
    assert bring(workspace, run, None) == {"1.png": [2, 0], "2.png": []}


def test_a_name_means_the_picture_that_has_it_in_the_folder(workspace, images, tmp_path):
    run = write_rows(tmp_path / "run", {1: [1], 2: [2]})
    take_in(workspace, images, "gen")
    first = shutil.copytree(images, tmp_path / "first")
    noise(images / "1.png", 2000)
    assert bring(workspace, run, images) == {"1~2.png": [1], "2.png": [2]}
    assert bring(workspace, run, first) == {"1.png": [1], "2.png": [2]}
    with pytest.raises(BoxvetError, match=r"a later one is now 1~2\.png"):
        bring(workspace, run, None)
    assert bring(workspace, write_rows(run, {"1~2": [0]}), None) == {"1.png": [1], "1~2.png": [0], "2.png": [2]}


def test_a_member_is_found_under_a_new_name(workspace, images, tmp_path):
    take_in(workspace, images, "gen")
    (tmp_path / "again").mkdir()
    with Image.open(images / "1.png") as picture:
        picture.save(tmp_path / "again" / "new.bmp")
    assert bring(workspace, write_rows(tmp_path / "run", {"new": [1]}), tmp_path / "again") == {"1.png": [1]}


def test_predictions_about_pictures_that_were_left_out_are_ignored(workspace, images, tmp_path, capsys):
    shutil.copy(images / "1.png", images / "copy.png")
    shutil.copy(tmp_path / "real" / "test" / "images" / "0.png", images / "leak.png")
    noise(images / "grid.png", 7)
    (images / "broken.png").write_text("no picture")
    run = write_rows(tmp_path / "run", {1: [0], 2: [1], "copy": [2], "leak": [9], "grid": [9], "broken": [9]})
    assert bring(workspace, run, images) == bring(workspace, run, None) == {"1.png": [0], "2.png": [1]}
    assert not capsys.readouterr().err
    # The old member of that name must not get the boxes of a new picture that stayed out.
    shutil.copy(images / "leak.png", images / "2.png")
    assert bring(workspace, run, images) == {"1.png": [0]}


def test_rows_of_a_batch_are_named_by_their_numbers(workspace, tmp_path):
    np.savez(tmp_path / "batch.npz", np.random.default_rng(5).integers(0, 256, (2, 24, 32, 3), dtype=np.uint8))
    table = tmp_path / "boxes.csv"
    table.write_text("file,class,x1,y1,x2,y2,score\n000001,Aircraft,4,4,20,20,0.5\n")
    assert bring(workspace, table, tmp_path / "batch.npz") == {"batch.npz/000000": [], "batch.npz/000001": [2]}


def test_classes_by_number_and_by_name(workspace, images, tmp_path):
    run = write_rows(tmp_path / "run", {1: [0, 1, 3]})
    with pytest.raises(BoxvetError, match=r"class numbers 3, but .* from 0 to 2.*--map 3=vehicle"):
        bring(workspace, run, images)
    assert bring(workspace, run, None, "3=aircraft", "0=")["1.png"] == [1, 2]
    (run / "classes.txt").write_text("Aircraft\ncar\nunused\ntree\n")
    with pytest.raises(BoxvetError, match=r"no class for car, tree;.*--map car=vehicle"):
        bring(workspace, run, None)
    assert bring(workspace, run, None, "car=vehicle", "tree=")["1.png"] == [2, 0]


def test_category_ids_that_could_start_at_0_or_1_must_be_settled(workspace, images, tmp_path):
    def results(*numbers):
        rows = [{"image_id": 1, "category_id": number, "bbox": [4, 4, 9, 9], "score": 0.5} for number in numbers]
        return write_json(tmp_path / "predictions.json", rows)

    assert bring(workspace, results(3, 1), images)["1.png"] == [2, 0]
    with pytest.raises(BoxvetError, match=r"start at 0 or at 1.*--map 1=vehicle"):
        bring(workspace, results(1, 2), None)
    assert bring(workspace, results(1, 2), None, "1=vehicle", "2=building")["1.png"] == [0, 1]
    (tmp_path / "classes.txt").write_text("aircraft\nvehicle\n")
    assert bring(workspace, results(1, 2), None)["1.png"] == [2, 0]


def test_layouts_bring_prompts_and_their_phrases_name_classes(workspace, images, tmp_path, capsys):
    layout = {"prompt": " a\nstreet", "phrases": ["two red vehicles", "a tree"], "boxes": [[0, 0, 0.5, 0.5]] * 2}
    file = write_json(tmp_path / "layouts.json", [layout | {"image": f"{index}.jpg"} for index in range(9)])
    with pytest.raises(BoxvetError, match="no class for a tree;"):
        bring(workspace, file, images)
    brought = read_brought(workspace, "gen", file, images, ["a tree="])
    assert (brought.name, brought.has_scores) == ("layouts.json", False)
    assert [own.to_rows() for own in brought.boxes.values()] == [[[0, 0, 0, 0.5, 0.5, 1]]] * 2
    assert brought.prompts == dict.fromkeys(brought.boxes, "a street")
    assert not capsys.readouterr().err


def test_predictions_only_about_a_picture_that_was_left_out_are_refused(workspace, images, tmp_path):
    noise(images / "grid.png", 7)
    with pytest.raises(BoxvetError, match="says nothing about any of these pictures"):
        bring(workspace, write_rows(tmp_path / "run", {"grid": [0]}), images)
