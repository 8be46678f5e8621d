"""Real datasets, as people have them."""

import shutil

import pytest
import yaml
from dataset_files import read
from helpers import cli, noise, read_csv, small_dataset

import boxvet
from boxvet import BoxvetError
from boxvet.formats.writers.yolo import write_description

NAMES = "names: [vehicle, building, aircraft]\n"
CLEAN = "0 0.5 0.5 0.2 0.4\n1 0.25 0.25 0.001 0.1\n"


def sizes(workspace):
    return [split["images"] for split in boxvet.status(workspace)["real"].values()]


def findings(workspace):
    return {(row["what"], row["source"]) for row in read_csv(workspace.root / "findings.csv")}


@pytest.mark.slow
@pytest.mark.parametrize(
    "splits",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n",
        "train: ./train/images\nvalid: ./valid/images\n",
        "path: /home/else/data\ntrain: train/images\nval: valid/images\ntest:\n",
        "path: ../datasets/mine\ntrain: train\nval: valid\ntest: test\n",
        "train: C:\\Users\\else\\set\\train\\images\nval: C:\\Users\\else\\set\\valid\\images\n",
        "train: [train/images]\nval:\n  - valid/images\n",
        "train: list.txt\nval: valid/images\n",
        "download: open('ran', 'w')\n",
    ],
)
def test_layouts_are_found_from_any_folder(splits, tmp_path, monkeypatch):
    dataset = small_dataset(tmp_path / "set", splits + NAMES)
    lines = ["./train/images/0.png", "train/images/1.png", "/else/set/train/images/2.png", "train\\images\\3.png"]
    (dataset / "list.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    monkeypatch.chdir(tmp_path)
    workspace = boxvet.init("set/data.yaml", "workspace")
    assert sizes(workspace) == [4, 2, 2]
    assert not findings(workspace) and not list(tmp_path.rglob("ran"))


def test_the_ultralytics_layout_below_a_folder_named_images(tmp_path):
    flat, dataset = small_dataset(tmp_path / "flat"), tmp_path / "images" / "set"
    for split in ("train", "valid", "test"):
        for kind in ("images", "labels"):
            shutil.copytree(flat / split / kind, dataset / kind / split)
    (dataset / "set.yaml").write_text("train: images/train\nval: images/valid\nnames: {1: b, 0: a}\n")
    workspace = boxvet.init(dataset, tmp_path / "workspace")
    assert workspace.classes == ["a", "b"]
    assert boxvet.status(workspace)["real"]["train"] == {"images": 4, "boxes": 4}


def test_a_linked_image_folder_keeps_the_labels_beside_the_link(tmp_path):
    dataset = small_dataset(tmp_path / "set")
    (dataset / "train" / "images").symlink_to((dataset / "train" / "images").rename(tmp_path / "elsewhere"))
    assert boxvet.status(boxvet.init(dataset, tmp_path / "workspace"))["real"]["train"] == {"images": 4, "boxes": 4}


def test_class_names_keep_their_spelling(tmp_path):
    dataset = small_dataset(tmp_path / "set", "names: [0, no, Straße, a<b&c, =1+1, $x, 007, null]\n")
    names = ["0", "no", "Straße", "a<b&c", "=1+1", "$x", "007", "null"]
    assert boxvet.init(dataset, tmp_path / "workspace").classes == names
    write_description(tmp_path / "out.yaml", names, {})
    assert list(yaml.safe_load((tmp_path / "out.yaml").read_bytes())["names"].values()) == names


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        b"\n0\t0.5\t0.5\t0.2\t0.4 \n\n1.0 0.25 0.25 1e-3 0.1",
        b"0 0.4 0.3 0.6 0.3 0.5 0.7\n1 0.25 0.25 0.001 0.1\n",
        (CLEAN + "0 0.5 0.5 0.2 0.4\n2 0.5 0.5 0 0.3\n").encode(),
    ],
)
def test_label_files_as_people_save_them(content, tmp_path):
    dataset = small_dataset(tmp_path / "set", label=CLEAN)
    (dataset / "train" / "labels" / "0.txt").write_bytes(content)
    odd, clean = read(dataset).samples[:2]
    assert odd.boxes.to_rows() == clean.boxes.to_rows()


def test_all_bad_lines_are_refused_at_once(tmp_path):
    dataset = small_dataset(tmp_path / "set")
    (dataset / "train" / "labels" / "1.txt").write_text("0 .5 .5 .1 .1\n0 120 80 30 40\n7 .5 .5 .1 .1\n")
    (dataset / "test" / "labels" / "0.txt").write_text("0 nan .5 .1 .1\n0 .5 .5\n0 .5 .5 .1 .1 .9\n0 0,5 0,5 0,1 0,1")
    output = cli("-w", tmp_path / "workspace", "init", dataset, status=1).output
    for line in (2, 3):
        assert f"train/labels/1.txt, line {line}" in output
    for line in (1, 2, 3, 4):
        assert f"test/labels/0.txt, line {line}" in output
    assert not (tmp_path / "workspace").exists()


def test_repairs_and_leaks_are_listed(tmp_path):
    dataset = small_dataset(tmp_path / "set")
    images = dataset / "train" / "images"
    (dataset / "train" / "labels" / "0.txt").write_text("0 0.95 0.5 0.2 0.2\n")
    noise(images / "unlabelled.png", 50)
    noise(images / "leak.png", 200, compress_level=0)
    (images / "cut.png").write_bytes((images / "1.png").read_bytes()[:300])
    (images / "Thumbs.db").write_text("x")
    (images / "._1.png").write_text("x")
    for name in ("leak", "cut"):
        (dataset / "train" / "labels" / f"{name}.txt").write_text(CLEAN)
    workspace = boxvet.init(dataset, tmp_path / "workspace")
    assert sizes(workspace) == [5, 2, 2]
    assert findings(workspace) == {
        ("box clipped to the image", "train/images/0.png"),
        ("no label file, taken as background", "train/images/unlabelled.png"),
        ("copy of a test image left out of train", "train/images/leak.png"),
        ("unreadable image left out", "train/images/cut.png"),
    }


@pytest.mark.parametrize("splits", ["", "train: train/images\nval: train/images\ntest: ../test/images\n"])
def test_missing_splits_are_drawn_the_same_way_each_time(splits, tmp_path):
    dataset = small_dataset(tmp_path / "set", splits + NAMES, {"train": 40})
    first, second = (boxvet.init(dataset, tmp_path / name) for name in "ab")
    assert sizes(first) == [28, 6, 6]
    assert first.real_images("test") == second.real_images("test")


def test_a_test_split_without_labels_is_not_taken_for_background(tmp_path):
    dataset = small_dataset(tmp_path / "set", splits={"train": 18, "valid": 2, "test": 5})
    shutil.rmtree(dataset / "test" / "labels")
    assert boxvet.status(boxvet.init(dataset, tmp_path / "w"))["real"]["test"] == {"images": 3, "boxes": 3}


@pytest.mark.parametrize(
    ("options", "classes", "class_ids"),
    [
        (["--merge", "vehicle,aircraft=machine"], ["machine", "building"], "0 1 0"),
        (["--merge", "*=thing"], ["thing"], "0 0 0"),
        (["--keep", "aircraft, building"], ["building", "aircraft"], "0 1"),
        (["--merge", "aircraft=vehicle", "--keep", "vehicle"], ["vehicle"], "0 0"),
    ],
)
def test_merge_and_keep(options, classes, class_ids, tmp_path):
    dataset = small_dataset(tmp_path / "set", label="0 .2 .2 .1 .1\n1 .5 .5 .1 .1\n2 .8 .8 .1 .1\n")
    cli("init", dataset, "-w", tmp_path / "workspace", *options)
    workspace = boxvet.Workspace(tmp_path / "workspace")
    assert workspace.classes == classes
    assert workspace.real_images("val")[0].labels.split()[::5] == class_ids.split()


@pytest.mark.parametrize(
    ("description", "options", "message"),
    [
        (NAMES, {"keep": ["car"]}, "the classes are: vehicle, building, aircraft"),
        (NAMES, {"keep": ["aircraft"]}, "has no box of aircraft"),
        (NAMES, {"merge": ["vehicle"]}, "OLD,OLD=NEW"),
        (NAMES + "nc: 2\n", {}, "nc: 2"),
        (NAMES + "val: valdi/pictures\n", {}, "valdi/pictures"),
        ("names: [a, a]\n", {}, "twice"),
        ("names: {0: a, 0: b}\n", {}, "twice"),
        ("names: {0: a, 2: b}\n", {}, "no gap"),
        ("names: [a\n", {}, "not valid YAML"),
    ],
)
def test_a_refusal_leaves_nothing(description, options, message, tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(BoxvetError, match=message):
        boxvet.init(small_dataset(tmp_path / "set", description), tmp_path / "mine", **options)
    assert not list((tmp_path / "mine").iterdir())


def test_a_path_that_fits_two_folders_is_refused(tmp_path):
    small_dataset(tmp_path)
    with pytest.raises(BoxvetError, match="could mean"):
        read(small_dataset(tmp_path / "set", "train: ../train/images\n" + NAMES))


def test_no_labels_at_all(tmp_path):
    dataset = small_dataset(tmp_path / "set")
    shutil.rmtree(dataset / "train" / "labels")
    with pytest.raises(BoxvetError, match=r"train/labels/0\.txt"):
        read(dataset)


def test_init_takes_over_nothing(workspace, tmp_path):
    with pytest.raises(BoxvetError, match="already"):
        boxvet.init(tmp_path / "real", workspace.root)
    (tmp_path / "mine" / "runs").mkdir(parents=True)
    with pytest.raises(BoxvetError, match="has runs"):
        boxvet.init(tmp_path / "real", tmp_path / "mine")


def test_another_workspace_in_the_dataset_is_not_part_of_it(tmp_path):
    dataset = small_dataset(tmp_path / "set")
    (dataset / "data.yaml").unlink()
    (dataset / "classes.txt").write_text("vehicle\n")
    inner = boxvet.init(dataset, dataset / "first")
    boxvet.generate(inner, pool="pasted", count=9)
    assert boxvet.init(dataset, tmp_path / "second").real_images("train") == inner.real_images("train")


def test_datasets_side_by_side_are_not_taken_for_the_first(tmp_path):
    for name in "ab":
        small_dataset(tmp_path / "sets" / name)
    with pytest.raises(BoxvetError, match="several descriptions"):
        read(tmp_path / "sets")


def test_of_copies_the_labelled_one_stays_and_stray_labels_are_listed(tmp_path):
    dataset = small_dataset(tmp_path / "set")
    shutil.copy(dataset / "train" / "images" / "1.png", dataset / "train" / "images" / "1 - Copy.png")
    (dataset / "train" / "labels" / "lost.txt").write_text(CLEAN)
    workspace = boxvet.init(dataset, tmp_path / "workspace")
    assert boxvet.status(workspace)["real"]["train"] == {"images": 4, "boxes": 4}
    assert ("label file of no image in any split", "train/labels/lost.txt") in findings(workspace)
