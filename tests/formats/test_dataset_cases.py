"""Awkward datasets: the cases one by one, and then the kinds of trouble behind them."""

import json
import shutil

import dataset_cases
import numpy as np
import pytest
from dataset_cases import BOX, ROW, coco, photos, picture, put, region, task, voc, yolo
from dataset_files import found, read
from helpers import cli
from PIL import Image
from pycocotools import mask

import boxvet
from boxvet import BoxvetError

CASES = [name.removeprefix("case_") for name in vars(dataset_cases) if name.startswith("case_")]
OTHER_ROW = "0 0.7 0.7 0.2 0.2\n"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def splits(dataset):
    return {sample.source: sample.split for sample in dataset.samples}


def corners(dataset):
    """The different boxes of a dataset, in pixels."""
    return {
        tuple(np.multiply(box, sample.size * 2).round(2)) for sample in dataset.samples for box in sample.boxes.xyxy
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_case(name, root, tmp_path):
    right = getattr(dataset_cases, f"case_{name}")(root)
    cli("-w", tmp_path / "workspace", "init", *right["args"])
    workspace = boxvet.Workspace(tmp_path / "workspace")
    images = [workspace.real_images(split) for split in ("train", "val", "test")]
    rows = [line.split()[1:] for split in images for image in split for line in image.labels.splitlines()]
    assert (sum(map(len, images)), len(rows), workspace.classes) == (right["images"], right["boxes"], right["classes"])
    assert np.allclose(np.array(rows, float), BOX, atol=1e-5)
    assert right["splits"] in (None, tuple(map(len, images)))


# Split lists


@pytest.mark.parametrize(
    ("train", "val", "line"),
    [
        ("train.txt", "valid.txt", "/home/else/images/{}.jpg"),
        ("splits/train_list.txt", "splits/val_list.txt", "images\\{0}.jpg 1,2,3,4,0"),
        ("autosplit_train.txt", "autosplit_val.txt", "./images/{}.jpg"),
        ("ImageSets/trainval.txt", "ImageSets/val.txt", "{}"),
    ],
)
def test_split_lists_count_in_any_format(train, val, line, root):
    put(root / "labels.json", coco(photos(root / "images", 4)))
    put(root / train, "\r\n".join(map(line.format, ("a0", "a1", "a2"))))
    put(root / val, line.format("a2"))
    dataset = read(root)
    assert splits(dataset) == {"images/a0.jpg": "train", "images/a1.jpg": "train", "images/a2.jpg": "val"}
    assert ("image in no split list left out", "images/a3.jpg", "") in dataset.findings
    assert len(read(root, split_lists=False).samples) == 4


def test_a_test_list_alone_leaves_the_rest_for_training(root):
    put(root / "labels.json", coco(photos(root / "images", 2)))
    put(root / "test.txt", "a1.jpg")
    assert splits(read(root)) == {"images/a0.jpg": "train", "images/a1.jpg": "test"}


def test_a_list_does_not_move_the_namesake_of_an_absent_image(root):
    yolo(root / "images/day", root / "labels/day", 2)
    put(root / "train.txt", "images/day/a0.jpg\nimages/day/a1.jpg")
    put(root / "val.txt", "images/night/a0.jpg")
    assert set(splits(read(root)).values()) == {"train"}


def test_lines_that_name_no_labelled_image_are_counted(root):
    for folder in ("day", "night"):
        yolo(root / "images" / folder, root / "labels" / folder, 1)
    put(root / "val.txt", "images/day/a0.jpg\nimages/dawn/a0.jpg")
    dataset = read(root)
    assert splits(dataset) == {"images/day/a0.jpg": "val", "images/night/a0.jpg": "train"}
    assert [item.detail for item in dataset.findings] == ["1 of its 2 lines name a labelled image"]


def test_labels_that_are_not_utf8_are_named(root):
    yolo(root / "images", root / "labels", 1, ROW.encode("utf-16"))
    put(root / "classes.txt", "cat")
    with pytest.raises(BoxvetError, match=r"a0.txt: it is not UTF-8"):
        read(root)


def test_the_splits_of_a_description_outrank_lists_that_it_does_not_name(root):
    for split in ("train", "val"):
        yolo(root / "images" / split, root / "labels" / split, 1)
    put(root / "data.yaml", "train: images/train\nval: images/val\nnames: [cat]")
    put(root / "test.txt", "images/val/a0.jpg")
    assert splits(read(root)) == {"images/train/a0.jpg": "train", "images/val/a0.jpg": "val"}


def test_a_list_beside_those_that_a_description_names(root):
    yolo(root / "images", root / "labels", 3)
    for number, split in enumerate(("train", "val", "test")):
        put(root / f"{split}.txt", f"./images/a{number}.jpg")
    put(root / "data.yaml", "train: train.txt\nval: val.txt\nnames: [cat]")
    assert list(splits(read(root)).values()) == ["train", "val", "test"]


def test_folds_that_disagree_are_refused_unless_splits_are_drawn_anew(root, tmp_path):
    names = photos(root / "images")
    put(root / "labels.json", coco(names))
    for fold in range(2):
        put(root / f"fold{fold}/val.txt", names[fold])
        put(root / f"fold{fold}/train.txt", "\n".join(name for name in names if name != names[fold]))
    with pytest.raises(BoxvetError, match=r"fold0/train.txt and fold1/val.txt both list.*--resplit"):
        read(root)
    assert len(boxvet.init(root, tmp_path / "workspace", resplit=True).real_images("train")) == 6


# Two sources for one image


def two_coco_files(root, names):
    put(root / "first.json", coco(names))
    put(root / "second.json", coco([f"/upload/{name}" for name in names], bbox=(50, 30, 30, 20)))


def two_label_studio_exports(root, names):
    for export, x in (("first", 12.5), ("second", 50)):
        put(root / f"{export}.json", [task(i, f"/u/0a1b2c3d-{name}", [region(x=x)]) for i, name in enumerate(names)])


def two_voc_folders(root, names):
    for name in names:
        put(root / f"images/first/{name[:-4]}.xml", voc(name))
        put(root / f"second/{name[:-4]}.xml", voc(name, box=(1, 1, 9, 9)))


def two_yolo_places(root, names):
    for name in names:
        put(root / f"labels/{name[:-4]}.txt", ROW)
        put(root / f"images/{name[:-4]}.txt", OTHER_ROW)


def two_exports_with_their_own_images(root, names):
    for export, bbox in (("first", (1, 1, 9, 9)), ("second", (5, 5, 9, 9))):
        shutil.copytree(root / "images", root / export / "images")
        put(root / export / "result.json", coco([f"images/{name}" for name in names], bbox=bbox))


@pytest.mark.parametrize(
    "write",
    [two_coco_files, two_label_studio_exports, two_voc_folders, two_yolo_places, two_exports_with_their_own_images],
)
def test_two_sources_that_differ_are_refused(write, root):
    write(root, photos(root / "images", 3))
    with pytest.raises(BoxvetError, match=r"(?s)Two sources.* and .* differ on 3, such as .*a0.jpg"):
        read(root)


def test_naming_one_of_two_sources_reads_it(root):
    two_coco_files(root, photos(root / "images", 3))
    assert corners(read(root / "second.json")) == {(50, 30, 80, 50)}


def test_two_sources_that_agree_count_once_in_the_held_out_split(root):
    names = photos(root / "images", 2)
    put(root / "all.json", coco(names))
    put(root / "test.json", coco(names[1:]))
    assert [(sample.split, len(sample.boxes)) for sample in read(root).samples] == [("train", 1), ("test", 1)]


def test_an_image_that_one_file_labels_twice_is_listed(root):
    picture(root / "a.jpg")
    put(root / "export.json", [task(1, "/u/00000000-a.jpg", []), task(2, "/u/11111111-a.jpg", [region()])])
    dataset = read(root)
    assert [len(sample.boxes) for sample in dataset.samples] == [1]
    assert found(dataset) == {"labelled twice by one source; the record with most boxes is used"}


def test_yolo_predictions_beside_labels_that_lie_apart(root, tmp_path):
    yolo(tmp_path / "photos", root / "labels", 2)
    put(root / "runs/predict/labels/a0.txt", "0 0.7 0.7 0.2 0.2 0.41\n")
    dataset = read(root, images=tmp_path / "photos")
    assert (corners(dataset), found(dataset)) == ({(12, 16, 36, 32)}, {"predictions beside the labels left out"})


def test_scored_boxes_count_if_there_are_no_others(root):
    content = coco(photos(root, 1))
    content["annotations"][0]["score"] = 0.4
    put(root / "pseudo-labels.json", content)
    assert corners(read(root)) == {(12, 16, 36, 32)}


def test_by_products_of_a_conversion_are_listed_and_not_read(root):
    for name in photos(root / "images", 2):
        put(root / f"annotations/{name[:-4]}.xml", voc(name))
        put(root / f"labels/{name[:-4]}.txt", ROW)
    put(root / "boxes.csv", "filename,class,xmin,ymin,xmax,ymax\na0.jpg,cat,13,17,36,32\n")
    dataset = read(root)
    assert (dataset.format, [item.source for item in dataset.findings]) == (
        "Pascal VOC",
        ["labels/a0.txt", "boxes.csv"],
    )


# Names that the labelling tool changed


@pytest.mark.parametrize(
    ("exported", "own"),
    [
        ("0a1b2c3d-johns_cat_1", "john's cat (1).jpg"),
        ("9f8e7d6c__0a1b2c3d-caf\u00e9", "cafe\u0301.JPG"),
        ("9f8e7d6c__my%20cat", "my cat.jpg"),
        ("0a1b2c3d-20240101-gate", "20240101-gate.jpg"),
        ("0a1b2c3d-cat", "9f8e7d6c__0a1b2c3d-cat.jpg"),
    ],
)
def test_renamed_files_find_their_photos(exported, own, root):
    picture(root / "images" / own, format="JPEG")
    picture(root / "images/20240102-gate.jpg")
    put(root / f"labels/{exported}.txt", ROW)
    assert [sample.source for sample in read(root).samples] == [f"images/{own}"]
    shutil.rmtree(root / "labels")
    put(root / f"Annotations/{exported}.xml", voc(f"{exported}.jpg"))
    assert [sample.source for sample in read(root).samples] == [f"images/{own}"]


def test_two_photos_that_an_upload_names_alike_are_not_guessed_between(root):
    for name in ("cat (1).jpg", "cat_1.jpg"):
        picture(root / name)
    put(root / "export.json", [task(1, "/data/upload/1/0a1b2c3d-cat_1.jpg", [region()])])
    with pytest.raises(BoxvetError, match=r"could mean cat_1.jpg or cat \(1\).jpg"):
        read(root)


# Class names


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ({"label_list.txt": "cat\ndog\nbird"}, ["cat", "dog", "bird"]),
        ({"notes.json": {"categories": [{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]}}, ["cat", "dog"]),
        ({"classes.yaml": "names: [cat, dog]"}, ["cat", "dog"]),
        ({"data.yaml": "train: images\nnc: 2", "labels/classes.txt": "cat\ndog"}, ["cat", "dog"]),
        ({"data.yaml": "train: images\nnames: pets.txt", "pets.txt": "cat\ndog"}, ["cat", "dog"]),
        ({"a/classes.txt": "cat", "b/classes.txt": "cat\r\ndog\r\n"}, ["cat", "dog"]),
        ({"data.yaml": "train: images"}, ["class_0", "class_1"]),
        ({"labels/labels.txt": ROW}, ["class_0", "class_1"]),
    ],
)
def test_class_names_elsewhere_or_nowhere(files, classes, root):
    yolo(root / "images", root / "labels", 1, "1 0.5 0.5 0.2 0.2")
    for name, content in files.items():
        put(root / name, content)
    dataset = read(root)
    assert (dataset.classes, dataset.samples[0].boxes.classes.tolist()) == (classes, [1])


def test_class_lists_that_differ_are_refused_until_one_is_named(root):
    for split, names in (("train", "cat\ndog"), ("val", "dog\ncat")):
        yolo(root / "images" / split, root / "labels" / split, 1)
        put(root / "labels" / split / "classes.txt", names)
    with pytest.raises(BoxvetError, match=r"labels/train/classes.txt and labels/val/classes.txt"):
        read(root)
    assert read(root / "labels/val/classes.txt").classes == ["dog", "cat"]


@pytest.mark.parametrize("key", ["nc", "path", "names", "train", "unused"])
def test_nested_aliases_are_refused(key, root):
    yolo(root / "images", root / "labels", 1)
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(12))
    for text in (f"l0: &l0 [x]\n{levels}{key}: *l12", f"{key}: &itself [*itself]"):
        put(root / "data.yaml", text)
        with pytest.raises(BoxvetError, match=r"data.yaml: its aliases"):
            read(root)


def test_a_plain_alias_is_followed(root):
    yolo(root / "images", root / "labels", 1)
    put(root / "data.yaml", "pets: &pets [cat, dog]\nnames: *pets\ntrain: images")
    assert read(root).classes == ["cat", "dog"]


# Pictures that got lost


def test_label_maps_in_a_mask_folder_are_no_photos(root):
    label_map = Image.new("L", (96, 64))
    label_map.paste(255, (12, 16, 36, 32))
    picture(root / "images/a.png")
    (root / "masks").mkdir()
    for name in ("a.png", "b.png"):
        label_map.save(root / "masks" / name)
    put(root / "labels.json", coco(["a.png", "b.png"]))
    assert list(splits(read(root))) == ["images/a.png"]


def test_photos_in_a_mask_folder_may_share_names_with_others(root):
    names = [f"{folder}/{name}" for folder in ("mask", "no_mask") for name in photos(root / folder, 2)]
    put(root / "labels.json", coco(names))
    assert list(splits(read(root))) == names


def test_a_picture_of_a_kind_that_is_not_read_is_named(root):
    put(root / "images/phone.HEIC", b"\0\0\0\x18ftypheic")
    put(root / "labels.json", coco(["phone.HEIC", "a0.jpg"]))
    with pytest.raises(BoxvetError, match=r"images/phone.HEIC.*PNG"):
        read(root)
    picture(root / "images/a0.jpg")
    assert ("picture of a kind that is not read left out", "images/phone.HEIC", "") in read(root).findings


# One odd record or unused field


def test_odd_coco_records_stop_nothing(root):
    content = coco(photos(root, 3), categories=((1, 'NaN "cat"'),))
    pixels = np.zeros((64, 96), np.uint8, order="F")
    pixels[16:32, 12:36] = 1
    runs = {"size": [64, 96], "counts": mask.encode(pixels)["counts"].decode()}
    content["images"][0] |= {"width": "unknown", "height": None, "date": float("-inf")}
    content["images"].append({"id": 9, "coco_url": "elsewhere"})
    content["annotations"][1] |= {"bbox": [], "segmentation": runs}
    content["annotations"].append({"image_id": 2, "category_id": 1, "keypoints": [1, 1, 2]})
    put(root / "labels.json", content)
    dataset = read(root)
    assert (dataset.classes, [len(sample.boxes) for sample in dataset.samples]) == (['NaN "cat"'], [1, 1, 1])
    assert corners(dataset) == {(12, 16, 36, 32)}
    assert {"shape with no area left out", "listed image is absent"} < found(dataset)


def test_nan_in_a_box_is_refused(root):
    put(root / "labels.json", json.dumps(coco(photos(root, 1), bbox=(float("nan"), 1, 9, 9))))
    with pytest.raises(BoxvetError, match=r"annotations\[0\].*a number is missing"):
        read(root)


def test_a_voc_object_with_no_box_stops_nothing(root):
    picture(root / "a.jpg")
    put(root / "a.xml", voc("a.jpg", more="<object><name>daytime</name></object>"))
    dataset = read(root)
    assert (dataset.classes, found(dataset)) == (["cat"], {"shape with no area left out"})


def test_label_studio_answers_that_do_not_count(root):
    tasks = [task(i, f"/u/{name}", [region()]) for i, name in enumerate(photos(root, 6))]
    marker = region(id="picture-loaded", x=0, y=0, width=0, height=0, rectanglelabels=[])
    tasks[0]["annotations"][0]["last_action"] = "rejected"
    tasks[1] = task(1, "/u/a1.jpg", [region()], [region(x=60)])
    tasks[1]["annotations"][0]["last_action"] = "fixed_and_accepted"
    tasks[1]["annotations"][1]["last_action"] = "rejected"
    tasks[2]["annotations"][0]["result"] = [marker]
    tasks[3]["annotations"][0]["result"] = [marker | {"original_width": None}]
    tasks[4]["data"] |= {"key": "0", "pool": "p"}
    tasks[4]["annotations"][0]["result"] += [
        {"from_name": "verdict", "type": "choices", "value": {"choices": ["Blur"]}}
    ]
    tasks[5]["data"] = {"text": "no picture"}
    put(root / "export.json", tasks)
    dataset = read(root)
    assert [(s.source, len(s.boxes), len(s.crowds)) for s in dataset.samples] == [("a1.jpg", 1, 0), ("a2.jpg", 0, 0)]
    assert corners(dataset) == {(12, 16, 36, 32)}
    assert {item.source: item.what for item in dataset.findings} == {
        "/u/a0.jpg": "task whose answers a reviewer rejected left out",
        "/u/a3.jpg": "answer about a picture that had not loaded left out",
        "/u/a4.jpg": "rejected image left out",
        "export.json, task 5": "task that names no image file left out",
    }


# Images that were resized after labelling


def test_boxes_follow_images_that_were_shrunk(root):
    # Only the first box shows it, by reaching outside its image.
    for name, size, box in (("a", (192, 128), (101, 61, 180, 120)), ("b", (144, 96), (19, 25, 54, 48))):
        picture(root / f"{name}.jpg")
        put(root / f"{name}.xml", voc(name, box=box, size=size))
    assert corners(read(root)) == {(50, 30, 90, 60), (12, 16, 36, 32)}


def test_boxes_beyond_a_declared_size_show_that_it_is_wrong(root):
    for name, box in (("a", (51, 31, 90, 60)), ("b", (13, 17, 36, 32))):
        picture(root / f"{name}.jpg")
        put(root / f"{name}.xml", voc(name, box=box, size=(48, 32)))
    assert corners(read(root)) == {(50, 30, 90, 60), (12, 16, 36, 32)}


def test_images_enlarged_to_another_shape_are_refused(root):
    for name in photos(root):
        put(root / f"{name[:-4]}.xml", voc(name, size=(40, 40)))
    with pytest.raises(BoxvetError, match="keep to the declared size"):
        read(root)
