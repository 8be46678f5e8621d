"""labelme, box CSV, KITTI, imagefolder, SOLO and Replicator, on files laid out as their tools write them."""

import base64
import json

import numpy as np
import pytest
from dataset_files import SIZE, found, pixel_boxes, read, write
from helpers import noise

import boxvet
from boxvet import BoxvetError
from boxvet.cli import main
from boxvet.formats.reading import READERS

CAT = ("cat", 10, 20, 40, 60)
KITTI_REST = "1.5 1.6 3.9 -16.5 2.3 58.4 1.57"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def by_source(dataset):
    """Like `pixel_boxes`, for formats whose file names repeat in each folder."""
    return {
        sample.source: [
            (dataset.classes[c], *np.multiply(box, SIZE * 2).round(2)) for c, *box, _ in sample.boxes.to_rows()
        ]
        for sample in dataset.samples
    }


def test_the_command_offers_every_format():
    (option,) = (option for option in main.commands["init"].params if option.name == "format")
    assert list(option.type.choices) == list(READERS)


def labelme(image_path, *shapes, **more):
    listed = [
        {"label": label, "shape_type": kind, "points": points} | dict(rest) for label, kind, points, *rest in shapes
    ]
    return {"shapes": listed, "imagePath": image_path, "imageWidth": 200, "imageHeight": 100} | more


def test_labelme_shapes(root):
    noise(root / "a.jpg", 0, SIZE)
    content = labelme(
        "renamed since.jpg",
        ("cat", "rectangle", [[40, 60], [10, 20]]),
        ("ball", "circle", [[100, 50], [103, 54]]),
        ("sofa", "polygon", [[0, 0], [9, 0], [5, 9]], ("group_id", 0)),
        ("sofa", None, [[50, 5], [60, 5], [55, 30]], ("group_id", 0)),
        ("ant", "mask", [[1, 2], [3, 5]]),
        ("ant", "oriented_rectangle", [[20, 10], [30, 20], [20, 30], [10, 20]]),
        ("tail", "line", [[1, 1], [9, 9]]),
        ("__ignore__", "rectangle", [[1, 1], [9, 9]]),
    )
    write(root / "a.json", content)
    write(root / "settings.json", {"theme": "dark"})
    dataset = read(root)
    assert dataset.classes == ["ant", "ball", "cat", "sofa"]
    assert pixel_boxes(dataset)["train", "a.jpg"] == [
        CAT,
        ("ball", 95, 45, 105, 55),
        ("sofa", 0, 0, 60, 30),
        ("ant", 1, 2, 4, 6),
        ("ant", 10, 10, 30, 30),
    ]
    assert pixel_boxes(dataset, "crowds")["train", "a.jpg"] == [("any", 1, 1, 9, 9)]


def test_labelme_images_elsewhere_embedded_or_absent(root, tmp_path):
    cat = ("cat", "rectangle", [[10, 20], [40, 60]])
    noise(root / "photos/x.jpg", 0, SIZE)
    embedded = base64.b64encode(noise(tmp_path / "b.png", 1, SIZE).read_bytes()).decode()
    write(root / "val/a.json", labelme("..\\photos\\x.jpg", cat))
    write(root / "train/b.json", labelme("b.png", cat, imageData=embedded))
    write(root / "train/c.json", labelme("c.png", cat, imageData=None))
    dataset = read(root)
    assert pixel_boxes(dataset) == {("train", "b.json"): [CAT], ("val", "x.jpg"): [CAT]}
    assert found(dataset) == {"listed image is absent"}
    write(root / "val/a.json", labelme("x.jpg", cat, ("cat", "rectangle", [[1, "x"], [9, 9]])))
    write(root / "val/cut.json", '{"shapes": [')
    with pytest.raises(BoxvetError, match=r"(?s)a.json, shape 2: 'x'.*cut.json"):
        read(root)


@pytest.mark.parametrize(
    "table",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,10,20,40,60\nb.jpg,200,100,,,,,\n",
        '"image","xmin","ymin","xmax","ymax","label"\r\n"a.jpg",10,20,40,60,"cat"\r\n"b.jpg"\r\n',
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,10,20,30,40,a.jpg\n,,,,,b.jpg",
        "image_id,x,y,width,height,class\na,10,20,30,40,cat\nb,NaN,NaN,NaN,NaN,none",
        "file,class,x_center,y_center,w,h\na.jpg,cat,0.125,0.4,0.15,0.4\nb.jpg",
        "\ufeffMy boxes;;\n\nFile Name;Class;X Min;Y Min;X Max;Y Max\na.jpg; cat ;10,0;20;40;60\n;;;\nb.jpg;;;;;",
        "My boxes\na.jpg,1e1,20,40,60,cat,\nb.jpg,,,,,,\n",
        "C:\\else\\a.jpg,10,20,40,60,cat\nb.jpg,,,,,\n",
    ],
)
def test_csv_as_tools_and_spreadsheets_write_it(table, root):
    for seed, name in enumerate(("a.jpg", "b.jpg")):
        noise(root / "images" / name, seed, SIZE)
    write(root / "valid_labels.csv", table)
    dataset = read(root)
    assert (pixel_boxes(dataset), dataset.findings) == ({("val", "a.jpg"): [CAT], ("val", "b.jpg"): []}, [])


def test_csv_with_a_split_column_one_class_and_predictions(root):
    noise(root / "a.jpg", 0, SIZE)
    write(root / "boxes.csv", "image,xmin,ymin,xmax,ymax,split\na.jpg,10,20,40,60,TEST")
    write(root / "found.csv", "image,xmin,ymin,xmax,ymax,score\na.jpg,1,2,4,6,0.3")
    assert pixel_boxes(read(root)) == {("test", "a.jpg"): [("object", *CAT[1:])]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,xmin,ymin,xmax,ymax,species\na.jpg,1,2,4,6,cat", "no column is named class"),
        ("image,class,xmin,ymin,xmax,ymax\na.jpg,cat,1,5,2,5,4,6", "line 2: it has more values"),
        ("image;class;xmin;ymin;xmax;ymax\na.jpg;cat;1,5;2;1.100;6", "line 2: '1,5' is not a number"),
        ("", "boxes.csv: it is empty"),
        ("image,class,x1,y1,x2,y2\na.jpg,cat,1,2,4\n\n,cat,1,2,4,6\na.jpg,cat,9,9,4,6", "(?s)line 2.*line 4.*line 5"),
    ],
)
def test_csv_that_would_be_misread_is_refused(table, message, root):
    noise(root / "a.jpg", 0, SIZE)
    write(root / "boxes.csv", table)
    with pytest.raises(BoxvetError, match=message):
        read(root)


def test_kitti(root):
    for number in range(4):
        for folder in ("training/image_2", "training/image_3", "testing/image_2"):
            noise(root / folder / f"00000{number}.png", number, SIZE)
        write(root / f"training/calib/00000{number}.txt", "P0:" + " 7.2e+02" * 12)
        write(root / f"training/label_2/00000{number}.txt", f"cat 0.00 0 1.85 10.00 20.00 40.00 60.00 {KITTI_REST}\n")
    write(root / "training/label_2/000001.txt", "")
    write(
        root / "training/label_2/000002.txt",
        f"DontCare -1 -1 -10 1 2 30 40 -1 -1 -1 -1000 -1000 -1000 -10\nroad sign 0 0 nan 1 2 3 4 {KITTI_REST}",
    )
    write(root / "results/data/000000.txt", f"cat 0 0 0 1 1 9 9 {KITTI_REST} 0.87")
    (root / "training/image_2/000003.png").unlink()
    # The test list numbers the frames of testing/, from 0 again.
    for split, numbers in (("train", "01"), ("val", "2"), ("test", "0123")):
        write(root / f"ImageSets/{split}.txt", "".join(f"00000{number}\n" for number in numbers))
    write(root / "classes.txt", "cat\nroad sign\n")
    dataset = read(root)
    assert pixel_boxes(dataset) == {
        ("train", "000000.png"): [CAT],
        ("train", "000001.png"): [],
        ("val", "000002.png"): [("road sign", 1, 2, 3, 4)],
    }
    assert {sample.source[:16] for sample in dataset.samples} == {"training/image_2"}
    assert pixel_boxes(dataset, "crowds")["val", "000002.png"] == [("any", 1, 2, 30, 40)]
    write(root / "training/label_2/000001.txt", "\ncat 0 0 0 10 20 40 60")
    with pytest.raises(BoxvetError, match=r"000001.txt, line 2: a row must be"):
        read(root)


CARD = """---
dataset_info:
  features:
  - name: weather
    dtype: {class_label: {names: [sun, rain]}}
  - name: objects
    sequence:
    - name: category
      dtype: {class_label: {names: {'0': ant, '1': bee, '2': cat}}}
---
"""


@pytest.mark.parametrize(
    ("objects", "more_files", "classes"),
    [
        ({"bbox": [[10, 20, 30, 40]], "categories": [2]}, {}, ["class_0", "class_1", "class_2"]),
        ({"bbox": [[10, 20, 30, 40]], "category": [2]}, {"README.md": CARD}, ["ant", "bee", "cat"]),
        ({"bbox": [[10, 20, 30, 40]], "label": [1]}, {"classes.txt": "ant\ncat"}, ["ant", "cat"]),
        ([{"bbox": [10, 20, 30, 40], "category": "cat"}], {}, ["cat"]),
    ],
)
def test_imagefolder(objects, more_files, classes, root):
    for seed, (folder, own) in enumerate({"train": objects, "validation": {"bbox": [], "categories": []}}.items()):
        noise(root / folder / "a.png", seed, SIZE)
        write(root / folder / "metadata.jsonl", json.dumps({"file_name": "a.png", "objects": own}) + "\n")
    for name, content in more_files.items():
        write(root / name, content)
    dataset = read(root)
    assert dataset.classes == classes
    assert pixel_boxes(dataset) == {("train", "a.png"): [(classes[-1], *CAT[1:])], ("val", "a.png"): []}


def test_imagefolder_problems_are_named_by_line(root):
    noise(root / "a.png", 0, SIZE)
    objects = [{"bbox": [[1, 2, 3, 4]], "categories": categories} for categories in ([0], [0, 1], [-1], [])]
    write(root / "metadata.jsonl", "\n".join(json.dumps({"file_name": "a.png", "objects": own}) for own in objects))
    with pytest.raises(BoxvetError, match=r"(?s)line 2: `categories`.*line 3: class -1.*line 4: an object has no"):
        read(root)


def solo_capture(camera, *labelers):
    kind = "type.unity.com/unity.solo."
    annotations = [{"@type": f"{kind}BoundingBox3DAnnotation", "values": [{"labelName": "cat", "size": [1, 1, 1]}]}]
    annotations += [{"@type": f"{kind}BoundingBox2DAnnotation"} | labeler for labeler in labelers]
    picture = {"filename": f"step0.{camera}.png", "dimension": [200.0, 100.0]}
    return {"@type": f"{kind}RGBCamera", "id": camera, "annotations": annotations} | picture


def test_solo(root):
    cat = {"instanceId": 3, "labelId": 7, "labelName": "cat", "origin": [10.0, 20.0], "dimension": [30.0, 40.0]}
    spec = [{"label_id": 1, "label_name": "dog"}, {"label_id": 7, "label_name": "cat"}]
    definition = {"@type": "type.unity.com/unity.solo.BoundingBox2DAnnotation", "spec": spec}
    write(root / "annotation_definitions.json", {"annotationDefinitions": [definition]})
    captures = [solo_capture("camera", {"values": [cat]}), solo_capture("side", {}), solo_capture("top")]
    for sequence in range(3):
        write(root / f"sequence.{sequence}/step0.frame_data.json", {"captures": captures})
    for sequence in range(2):
        for name in ("camera", "side", "top", "camera.semantic segmentation"):
            noise(root / f"sequence.{sequence}/step0.{name}.png", sequence, SIZE)
    dataset = read(root)
    assert dataset.classes == ["dog", "cat"]
    assert by_source(dataset) == {
        f"sequence.{sequence}/step0.{camera}.png": boxes
        for sequence in range(2)
        for camera, boxes in (("camera", [CAT]), ("side", []))
    }
    assert found(dataset) == {"listed image is absent", "picture of a camera with no 2D box labeler left out"}
    twice = solo_capture("camera", {"values": [cat]}, {"values": [cat | {"labelName": "pet"}]})
    write(root / "sequence.0/step0.frame_data.json", {"captures": [twice]})
    with pytest.raises(BoxvetError, match="call one object cat and pet"):
        read(root)


def replicator_frame(root, pattern, frame, boxes, labels, annotator="bounding_box_2d_tight"):
    """`pattern` is a file's path, with {0} for its annotator."""
    corners = [(name, "<i4") for name in ("x_min", "y_min", "x_max", "y_max")]
    noise(root / f"{pattern.format('rgb')}_{frame}.png", int(frame), SIZE)
    start = root / pattern.format(annotator)
    write(start.with_name(f"{start.name}_labels_{frame}.json"), labels)
    np.save(f"{start}_{frame}.npy", np.array(boxes, [("semanticId", "<u4"), *corners, ("occlusionRatio", "<f4")]))


@pytest.mark.parametrize("pattern", ["{0}", "RenderProduct_01/{0}/{0}", "{0}/RenderProduct_01_{0}"])
def test_replicator(pattern, root):
    cat = (10, 20, 39, 59)
    replicator_frame(root, pattern, "0000", [(0, *cat, 1.0)], {"0": {"class": "cat"}})
    replicator_frame(root, pattern, "0000", [(0, 0, 0, 99, 99, 0)], {"0": {"class": "cat"}}, "bounding_box_2d_loose")
    replicator_frame(root, pattern, "0001", [(0, 0, 0, 199, 99, -1)], {"0": {"class": "dog,pet"}})
    replicator_frame(root, pattern, "0002", [], {})
    hidden = [(0, *cat, 0.2), (0, 1, 1, 9, 9, 1.0), (0, 2**31 - 1, 2**31 - 1, -(2**31), -(2**31), -1)]
    replicator_frame(root, pattern, "0003", hidden, {"0": {"class": "cat"}}, "bounding_box_2d_loose")
    expected = [[CAT], [("dog+pet", 0, 0, 200, 100)], [], [CAT]]
    names = [f"{pattern.format('rgb')}_000{frame}.png" for frame in range(4)]
    assert by_source(read(root)) == dict(zip(names, expected, strict=True))


def test_replicator_files_that_are_missing_cut_short_or_pickled(root):
    for frame in ("0000", "0001", "0002"):
        replicator_frame(root, "{0}", frame, [(0, 1, 1, 9, 9, 0)], {"0": {"class": "cat"}})
    (root / "bounding_box_2d_tight_labels_0000.json").unlink()
    (root / "bounding_box_2d_tight_0001.npy").write_bytes(b"")
    np.save(root / "bounding_box_2d_tight_0002.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(BoxvetError, match=r"(?s)labels_0000.json.*missing.*0001.npy: it is damaged.*0002.npy.*pickle"):
        read(root)


def test_rendered_frames_become_a_pool(workspace, root):
    for frame in ("0000", "0001"):
        replicator_frame(root, "{0}", frame, [(4, 10, 20, 39, 59, 0)], {"4": {"class": "men's car"}})
    with pytest.raises(BoxvetError, match="""--map 'men'"'"'s car='"""):
        boxvet.add(workspace, root, pool="rendered")
    assert boxvet.add(workspace, root, pool="rendered", map=["men's car=vehicle"]).states == {"provided": 2}
