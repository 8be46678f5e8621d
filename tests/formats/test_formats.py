"""Each format's reader, on files laid out as its tools write them."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from dataset_files import SIZE, coco, found, pixel_boxes, read, write
from helpers import cli, noise
from PIL import Image, ImageOps
from scipy.io import savemat

from boxvet import BoxvetError
from boxvet.formats import documents


def voc(objects, size=SIZE, filename="stale.jpg"):
    items = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for name, a, b, c, d, extra in ((*item, "")[:6] for item in objects)
    )
    return (
        f"<annotation><filename>{filename}</filename><path>C:\\old\\{filename}</path>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{items}</annotation>"
    )


def test_official_coco_with_gaps_crowds_and_absent_files(tmp_path):
    root = tmp_path / "coco"
    categories = [(90, "dog"), (0, "cat")]
    train = coco(
        [(7, "1.jpg"), (8, "gone.jpg")],
        [(7, 90, [10, 20, 30, 40]), (7, 0, [0, 0, 50, 50], ("iscrowd", 1)), (8, 0, [1, 1, 5, 5])],
        categories,
    )
    val = coco(
        [("a", "1.jpg")],
        [("a", "0", ["1.5", 2, 3, 4], ("iscrowd", "0")), ("a", 90.0, [], ("segmentation", [[5, 5, 9, 5, 7, 20]]))],
        categories,
    )
    for seed, (split, content) in enumerate({"train2017": train, "val2017": val}.items()):
        noise(root / split / "1.jpg", seed, SIZE)
        write(root / "annotations" / f"instances_{split}.json", content)
        write(root / "annotations" / f"person_keypoints_{split}.json", content)
    dataset = read(root)
    assert dataset.classes == ["cat", "dog"]
    assert [sample.source for sample in dataset.samples] == ["train2017/1.jpg", "val2017/1.jpg"]
    assert pixel_boxes(dataset) == {
        ("train", "1.jpg"): [("dog", 10, 20, 40, 60)],
        ("val", "1.jpg"): [("cat", 1.5, 2, 4.5, 6), ("dog", 5, 5, 9, 20)],
    }
    assert pixel_boxes(dataset, "crowds")["train", "1.jpg"] == [("cat", 0, 0, 50, 50)]
    assert ("listed image is absent", "gone.jpg", "") in dataset.findings
    assert list(pixel_boxes(read(root / "annotations" / "instances_val2017.json"))) == [("val", "1.jpg")]

    (root / "val2017" / "1.jpg").unlink()
    assert pixel_boxes(read(root)) == {("train", "1.jpg"): [("dog", 10, 20, 40, 60)]}


def test_roboflow_coco_in_a_zip(tmp_path):
    content = coco([(0, "a.jpg")], [(0, 1, [10, 20, 30, 40])], [(0, "pets"), (1, "cat")])
    content["categories"][1]["supercategory"] = "pets"
    for seed, split in enumerate(("train", "valid")):
        noise(tmp_path / "export" / split / "a.jpg", seed, SIZE)
        (tmp_path / "export" / split / "_annotations.coco.json").write_bytes(json.dumps(content).encode("utf-8-sig"))
    shutil.make_archive(tmp_path / "pets", "zip", tmp_path, "export")
    dataset = read(tmp_path / "pets.zip")
    assert (dataset.name, dataset.classes) == ("pets", ["cat"])
    assert [(s.split, s.source) for s in dataset.samples] == [
        ("train", "export/train/a.jpg"),
        ("val", "export/valid/a.jpg"),
    ]


def test_cvat_coco_with_a_turned_box(tmp_path):
    noise(tmp_path / "set" / "images" / "default" / "a.png", 0, SIZE)
    content = coco([(1, "a.png")], [(1, 1, [80, 40, 40, 20], ("attributes", {"rotation": 90}))])
    write(tmp_path / "set" / "annotations" / "instances_default.json", content)
    assert pixel_boxes(read(tmp_path / "set")) == {("train", "a.png"): [("cat", 90, 30, 110, 70)]}


def test_all_coco_problems_are_named_at_once(tmp_path):
    noise(tmp_path / "set" / "a.png", 0, SIZE)
    boxes = [
        (1, 5, [1, 1, 9, 9]),
        (1, 1, [1, 1, 9]),
        (1, 1, [1, None, 9, 9]),
        (1, 1, [9, 9, -3, 4]),
        (1, 1, [1, 1, 9, 9]),
    ]
    write(tmp_path / "set" / "a.json", coco([(1, "a.png")], boxes))
    output = cli("-w", tmp_path / "w", "init", tmp_path / "set", status=1).output
    assert [f"a.json, annotations[{index}]" in output for index in range(5)] == [True] * 4 + [False]
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize(
    ("boxes", "size", "message"),
    [
        ([[0.1, 0.1, 0.5, 0.5]], SIZE, "takes pixels, not shares"),
        ([[120, 50, 190, 90 + step] for step in range(3)], SIZE, r"\[left, top, width, height\]"),
        ([[300, 100, 50, 50]], (400, 400), "resized after labelling"),
    ],
)
def test_coordinates_that_are_not_pixels_of_these_images(boxes, size, message, tmp_path):
    noise(tmp_path / "set" / "a.png", 0, SIZE)
    write(tmp_path / "set" / "a.json", coco([(1, "a.png")], [(1, 1, box) for box in boxes], size=size))
    with pytest.raises(BoxvetError, match=message):
        read(tmp_path / "set")


def test_a_name_that_fits_two_images_is_refused(tmp_path):
    for seed, folder in enumerate("ab"):
        noise(tmp_path / "set" / folder / "1.png", seed, SIZE)
    write(tmp_path / "set" / "labels.json", coco([(1, "1.png")], [(1, 1, [1, 1, 9, 9])]))
    with pytest.raises(BoxvetError, match="could mean"):
        read(tmp_path / "set")
    assert read(tmp_path / "set", images=tmp_path / "set" / "b").samples[0].path.endswith("b/1.png")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_on_the_stored_picture_are_turned_with_it(orientation, tmp_path):
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[10:30, 20:80] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    write(tmp_path / "set" / "a.json", coco([(1, "a.jpg")], [(1, 1, [20, 10, 60, 20])]))
    Image.fromarray(pixels).save(tmp_path / "set" / "a.jpg", exif=exif, quality=100)
    shown = (
        ImageOps.exif_transpose(Image.open(tmp_path / "set" / "a.jpg")).convert("L").point(lambda v: 255 * (v > 128))
    )
    assert pixel_boxes(read(tmp_path / "set", "stored"))["train", "a.jpg"] == [("cat", *shown.getbbox())]
    if orientation > 4:
        with pytest.raises(BoxvetError, match="--exif-frame"):
            read(tmp_path / "set")
        write(tmp_path / "set" / "a.json", coco([(1, "a.jpg")], [(1, 1, [20, 150, 60, 20])]))
        assert pixel_boxes(read(tmp_path / "set"))["train", "a.jpg"] == [("cat", 20, 150, 80, 170)]


def test_voc(tmp_path):
    root = tmp_path / "VOCdevkit" / "VOC2007"
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></part>"
    contents = {
        "a": voc([("person", 1, 1, 200, 100, part), ("dog", 11, 21, 40, 60, "<difficult>1</difficult>")]),
        "b": voc([("dog", 10.5, 20.25, 40.0, 60.0)], size=(0, 0)),
        "c": voc([("dog", 40, 60, 11, 21), ("dog", 9, 9, 9, 9)], size=(640, 480)),
        "d": voc([]),
    }
    for seed, (stem, content) in enumerate(contents.items()):
        noise(root / "JPEGImages" / f"{stem}.JPG", seed, SIZE)
        noise(root / "SegmentationClass" / f"{stem}.png", seed, SIZE)
        write(root / "Annotations" / f"{stem}.xml", content)
    for name, stems in {"train": "a", "val": "b", "trainval": "a\r\nb", "test": "c", "dog_train": "d  1"}.items():
        write(root / "ImageSets" / "Main" / f"{name}.txt", stems)
    dataset = read(tmp_path / "VOCdevkit")
    assert dataset.classes == ["dog", "person"]
    assert pixel_boxes(dataset) == {
        ("train", "a.JPG"): [("person", 0, 0, 200, 100)],
        ("val", "b.JPG"): [("dog", 10.5, 20.25, 40, 60)],
        ("test", "c.JPG"): [("dog", 10, 20, 40, 60)],
    }
    assert pixel_boxes(dataset, "crowds")["train", "a.JPG"] == [("dog", 10, 20, 40, 60)]
    assert len(found(dataset)) == 4


def test_voc_beside_its_images_with_every_problem_named(tmp_path):
    root = tmp_path / "set"
    noise(root / "valid" / "photo.jpg", 0, SIZE)
    write(root / "valid" / "renamed.xml", voc([("dog", 11, 21, 40, 60)], filename="photo.jpg"))
    assert pixel_boxes(read(root)) == {("val", "photo.jpg"): [("dog", 10, 20, 40, 60)]}
    write(root / "valid" / "bad.xml", voc([("dog", "12,5", 1, 9, 9), ("", 1, 1, 9, 9)]))
    write(root / "valid" / "cut.xml", "<annotation>\n<object>\n</annotation>")
    with pytest.raises(BoxvetError, match=r"(?s)bad.xml, object 1: '12,5'.*object 2.*cut.xml.*line 3"):
        read(root)


def test_xml_entities_and_size_are_bounded(tmp_path, monkeypatch):
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    secret = write(tmp_path / "secret.txt", "secret")
    for entities, use in (
        (f'<!ENTITY e0 "x">{levels}', "&e10;"),
        (f'<!ENTITY file SYSTEM "{secret.as_uri()}">', "&file;"),
    ):
        write(tmp_path / "set" / "a.xml", f"<!DOCTYPE annotation [{entities}]>" + voc([(use, 1, 1, 9, 9)]))
        with pytest.raises(BoxvetError, match="not valid XML"):
            read(tmp_path / "set")
    monkeypatch.setattr(documents, "MOST_XML_BYTES", 50)
    with pytest.raises(BoxvetError, match="over the limit"):
        read(tmp_path / "set")


def test_cvat_xml_for_images_and_video(tmp_path):
    labels = "<labels><label><name>dog</name></label><label><name>cat</name></label></labels>"
    write(
        tmp_path / "set" / "annotations.xml",
        f"""<annotations><version>1.1</version><meta><project>{labels}</project></meta>
        <image id="0" name="a.png" subset="Train" width="200" height="100">
          <box label="cat" xtl="10.5" ytl="20" xbr="40" ybr="60"/>
          <box label="cat" xtl="80" ytl="40" xbr="120" ybr="60" rotation="90.0"/>
          <polygon label="dog" points="5,5;9.5,5;7,20"/>
          <ellipse label="dog" cx="100" cy="50" rx="30" ry="10" rotation="90"/>
          <mask label="dog" rle="0, 12" left="1" top="2" width="3" height="4"/>
          <points label="dog" points="1,1"/><tag label="dog"/>
        </image>
        <image id="0" name="a.png" subset="Validation" width="200" height="100"/>
        <track id="0" label="dog" subset="Test">
          <box frame="3" outside="0" xtl="1" ytl="2" xbr="30" ybr="40"/>
          <box frame="4" outside="1" xtl="1" ytl="2" xbr="30" ybr="40"/>
        </track></annotations>""",
    )
    for seed, name in enumerate(("Train/a.png", "Validation/a.png", "Test/frame_000003.PNG", "Test/frame_000004.PNG")):
        noise(tmp_path / "set" / "images" / name, seed, SIZE)
    dataset = read(tmp_path / "set")
    assert dataset.classes == ["dog", "cat"]
    assert pixel_boxes(dataset) == {
        ("train", "a.png"): [
            ("cat", 10.5, 20, 40, 60),
            ("cat", 90, 30, 110, 70),
            ("dog", 5, 5, 9.5, 20),
            ("dog", 90, 20, 110, 80),
            ("dog", 1, 2, 4, 6),
        ],
        ("val", "a.png"): [],
        ("test", "frame_000003.PNG"): [("dog", 1, 2, 30, 40)],
    }


def test_label_studio_json(tmp_path):
    def task(image, *answers):
        return {"id": 1, "data": {"picture": image}, "annotations": list(answers)}

    size = {"from_name": "label", "original_width": 200, "original_height": 100}
    box = {"x": 10, "y": 20, "width": 20, "height": 10}
    turned = size | {"id": "a", "value": box | {"rotation": 90, "rectanglelabels": ["cat"]}}
    polygon = size | {"id": "b", "value": {"points": [[0, 0], [50, 10], [25, 40]], "polygonlabels": ["ant"]}}
    apart = [size | {"id": "c", "value": box}, size | {"id": "c", "value": box | {"labels": ["cat"]}}]
    tasks = [
        task("/data/upload/3/0a1b2c3d-a.png", {"result": [turned, polygon]}),
        task(
            "/data/local-files/?d=photos/b%20%23.png",
            {"result": [], "updated_at": "1"},
            {"result": apart, "updated_at": "2"},
        ),
        task("s3://bucket/c.png", {"result": [turned], "was_cancelled": True}),
    ]
    for seed, name in enumerate(("a.png", "b #.png", "c.png")):
        noise(tmp_path / "photos" / name, seed, SIZE)
    export = write(tmp_path / "set" / "project-3.json", tasks)
    with pytest.raises(BoxvetError, match="--images DIR"):
        read(export)
    dataset = read(export, images=tmp_path / "photos")
    assert pixel_boxes(dataset) == {
        ("train", "a.png"): [("cat", 10, 20, 20, 60), ("ant", 0, 0, 100, 40)],
        ("train", "b #.png"): [("cat", 20, 20, 60, 30)],
    }
    assert "task with no answer left out" in found(dataset)


def test_darknet_and_bare_class_lists(tmp_path):
    root = tmp_path / "set"
    for seed, split in enumerate(("train", "valid")):
        noise(root / f"obj_{split}_data" / "a.jpg", seed, SIZE)
        write(root / f"obj_{split}_data" / "a.txt", "1 0.5 0.5 0.2 0.4\n")
        write(root / f"{split}.txt", f"data/obj_{split}_data/a.jpg\n")
    write(root / "obj.names", "cat\r\nhot dog\r\n\r\n")
    data = write(
        root / "obj.data", "classes = 2\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\n"
    )
    expected = {(split, "a.jpg"): [("hot dog", 80, 30, 120, 70)] for split in ("train", "val")}
    assert pixel_boxes(read(root)) == expected
    data.unlink()
    (root / "obj.names").rename(root / "classes.txt")
    assert pixel_boxes(read(root)) == expected


@pytest.fixture
def cityscapes(tmp_path):
    root = tmp_path / "cityscapes"
    noise(root / "leftImg8bit" / "val" / "ulm" / "ulm_000001_000019_leftImg8bit.png", 0, (2048, 1024), compress_level=0)
    return root


def test_cityscapes_and_citypersons(cityscapes):
    frame = {"imgWidth": 2048, "imgHeight": 1024}
    triangle = [[10, 20], [39, 20], [15, 59]]
    labels = [{"label": "car"}, {"label": "road"}, {"label": "persongroup"}, {"label": "bus", "deleted": 1}]
    polygons = frame | {"objects": [label | {"polygon": triangle} for label in labels]}
    write(cityscapes / "gtFine" / "val" / "ulm" / "ulm_000001_000019_gtFine_polygons.json", polygons)
    key = ("val", "ulm_000001_000019_leftImg8bit.png")
    dataset = read(cityscapes)
    assert pixel_boxes(dataset) == {key: [("car", 10, 20, 40, 60)]}
    assert pixel_boxes(dataset, "crowds") == {key: [("person", 10, 20, 40, 60)]}

    people = [
        {"label": label, "bbox": [-5, 20, 30, 40], "bboxVis": [0, 20, 9, 9]} for label in ("sitting person", "ignore")
    ]
    boxes = write(
        cityscapes / "gtBboxCityPersons" / "val" / "ulm" / "ulm_000001_000019_gtBboxCityPersons.json",
        frame | {"objects": people},
    )
    with pytest.raises(BoxvetError, match="--format citypersons"):
        read(cityscapes)
    from_json = read(cityscapes, format="citypersons")
    boxes.unlink()
    rows = np.array([[label, -5, 20, 30, 40, 0, 0, 20, 9, 9] for label in (3, 0)], np.int16)
    cells = np.array([{"cityname": "ulm", "im_name": key[1], "bbs": rows}], dtype=object)
    savemat(cityscapes / "anno_val.mat", {"anno_val_aligned": cells})
    for dataset in (from_json, read(cityscapes, format="citypersons")):
        assert pixel_boxes(dataset) == {key: [("sitting person", 0, 20, 25, 60)]}
        assert pixel_boxes(dataset, "crowds") == {key: [("any", 0, 20, 25, 60)]}


def test_synscapes_and_its_translation(tmp_path):
    root = tmp_path / "Synscapes"
    box = {"xmin": 0.1, "xmax": 0.3, "ymin": 0.2, "ymax": 0.6, "zmin": 15, "zmax": 16}
    instance = {"bbox2d": {"1": box, "2": box}, "class": {"1": 33, "2": 24}, "occluded": {"1": 0.2, "2": 1.0}}
    write(root / "meta" / "7.json", {"instance": instance})
    for seed, folder in enumerate(("class", "instance", "rgb", "rgb-2k")):
        noise(root / "img" / folder / "7.png", seed, SIZE)
    dataset = read(root)
    assert dataset.samples[0].source == "img/rgb/7.png"
    assert pixel_boxes(dataset) == {("train", "7.png"): [("bicycle", 20, 20, 60, 60)]}
    for seed, name in enumerate(("7_input_label.jpg", "7_synthesized_image.jpg")):
        noise(tmp_path / "results" / name, seed, SIZE)
    assert [sample.source for sample in read(root, images=tmp_path / "results").samples] == ["7_synthesized_image.jpg"]


def test_a_zip_stays_inside_and_within_its_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "escape.zip", "w") as archive:
        archive.writestr("../../outside.txt", "x")
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("zeros", "0")
        archive.filelist[0].file_size = 10**12
    (tmp_path / "cut.zip").write_bytes((tmp_path / "escape.zip").read_bytes()[:40])
    for name, message in {"escape": "not a dataset", "bomb": "over the limit", "cut": "cannot be unpacked"}.items():
        assert message in cli("-w", tmp_path / "a" / "w", "init", tmp_path / f"{name}.zip", status=1).output
    assert not list(tmp_path.rglob("outside.txt"))


def test_a_damaged_json_file_is_named_with_its_line(tmp_path):
    write(tmp_path / "set" / "labels.json", '{"images": [\n{"id": 1,}\n]}')
    with pytest.raises(BoxvetError, match=r"labels\.json: line 2"):
        read(tmp_path / "set")


@pytest.mark.parametrize(
    "spoil", [lambda text: b"", lambda text: text.encode()[:90], lambda text: text.encode("utf-16")]
)
def test_a_damaged_split_is_not_passed_over(spoil, tmp_path):
    noise(tmp_path / "set" / "a.png", 0, SIZE)
    content = coco([(1, "a.png")], [(1, 1, [1, 1, 9, 9])])
    write(tmp_path / "set" / "train.json", content)
    (tmp_path / "set" / "val.json").write_bytes(spoil(json.dumps(content)))
    with pytest.raises(BoxvetError, match=r"val\.json: .*not valid UTF-8 JSON"):
        read(tmp_path / "set")


def test_class_names_lose_control_codes_and_have_one_spelling(tmp_path):
    noise(tmp_path / "set" / "a.png", 0, SIZE)
    categories = [(1, "\x1b[32mcat\x1b[0m\0"), (2, "caf\u00e9"), (3, " cafe\u0301\n")]
    write(tmp_path / "set" / "a.json", coco([(1, "a.png")], [(1, 3, [1, 1, 9, 9])], categories))
    assert read(tmp_path / "set").classes == ["cat", "caf\u00e9"]


def test_coco_trainval_counts_unless_train_repeats_it_and_masks_are_no_photos(tmp_path):
    root = tmp_path / "set"
    for seed, split in enumerate(("trainval", "test", "val")):
        noise(root / ("annotations/panoptic_val" if split == "val" else split) / f"{seed}.png", seed, SIZE)
        write(root / "annotations" / f"instances_{split}.json", coco([(1, f"{seed}.jpg")], [(1, 1, [1, 1, 9, 9])]))
    assert set(pixel_boxes(read(root))) == {("train", "0.png"), ("test", "1.png")}
    shutil.copy(root / "annotations" / "instances_trainval.json", root / "annotations" / "instances_train.json")
    assert len(read(root).samples) == 2


def test_names_that_repeat_in_every_sequence(tmp_path):
    for seed in range(3):
        noise(tmp_path / "set" / f"scene{seed}" / "rgb" / "0.png", seed, SIZE)
        write(tmp_path / "set" / f"scene{seed}" / "gt.json", coco([(1, "rgb/0.png")], [(1, 1, [seed, 0, 9, 9])]))
    lefts = {sample.source: round(200 * sample.boxes.xyxy[0, 0]) for sample in read(tmp_path / "set").samples}
    assert lefts == {f"scene{seed}/rgb/0.png": seed for seed in range(3)}


def test_yolo_labels_for_images_that_lie_elsewhere(tmp_path):
    root = tmp_path / "set"
    write(root / "obj.names", "cat\ndog\n")
    write(root / "valid.txt", "data/obj/b.jpg\n")
    for name, class_id in {"labels/train/a": 0, "labels/test/a": 1, "obj/b": 1}.items():
        write(root / f"{name}.txt", f"{class_id} 0.5 0.5 0.2 0.4\n")
    for seed, name in enumerate(("train/a.jpg", "b.jpg")):
        noise(tmp_path / "photos" / name, seed, SIZE)
    dataset = read(root, images=tmp_path / "photos")
    assert pixel_boxes(dataset) == {
        ("train", "a.jpg"): [("cat", 80, 30, 120, 70)],
        ("val", "b.jpg"): [("dog", 80, 30, 120, 70)],
    }
    assert found(dataset) == {"listed image is absent"}


def test_a_zip_with_windows_separators(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.write(noise(tmp_path / "a.png", 0, SIZE), "images\\train\\a.png")
        archive.writestr("labels\\train\\a.txt", "0 0.5 0.5 0.2 0.4")
        archive.writestr("data.yaml", "train: images/train\nnames: [cat]")
    assert pixel_boxes(read(tmp_path / "set.zip")) == {("train", "a.png"): [("cat", 80, 30, 120, 70)]}
