"""Predictions and layouts, from their files to boxes by picture."""

import json
import shutil
import tempfile
from pathlib import Path

import box_strategies
import numpy as np
import pytest
from helpers import noise
from hypothesis import given, settings
from hypothesis import strategies as st

from boxvet import BoxvetError
from boxvet.boxes import Boxes
from boxvet.formats.predictions.matching import match_pictures
from boxvet.formats.predictions.reading import read_predictions
from boxvet.formats.predictions.scaling import to_boxes
from boxvet.formats.yolo_labels import format_labels

SIZE = (200, 100)
PICTURES = ("01.png", "02.png")
ROW = "1 0.5 0.5 0.2 0.4 0.75\n"
BOX = [1, 0.4, 0.3, 0.6, 0.7, 0.75]
RESULT = {"image_id": 1, "category_id": 0, "bbox": [80, 30, 40, 40], "score": 0.75}
LAYOUT = {"file_name": "01.png", "prompt": "a cat", "phrases": ["cat"], "boxes": [BOX[1:5]]}
LEGEND = {
    "images": [{"id": 1, "file_name": "02.png", "width": 400, "height": 200}, {"id": 2, "file_name": "01.png"}],
    "categories": [{"id": 7, "name": "cat"}, {"id": 0, "name": "dog"}],
    "annotations": [],
}
VOC = """<annotation><filename>01.png</filename><object><name>cat</name>
<bndbox><xmin>81</xmin><ymin>31</ymin><xmax>120</xmax><ymax>70</ymax></bndbox></object></annotation>"""


def read(folder, files, named="", pictures=PICTURES, size=SIZE):
    """Writes the files, and reads their folder or the one that is `named`."""
    for name, content in files.items():
        file = folder / "run" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    noise(folder / "picture.png", 0, SIZE)
    path = folder / "run" / named
    scratch = Path(tempfile.mkdtemp(dir=folder))
    predictions = read_predictions(path, scratch, dict.fromkeys(pictures, folder / "picture.png"), own_class_count=3)
    matches = match_pictures(path, predictions, pictures, left_out=())
    boxes = to_boxes(path, matches.records, dict.fromkeys(pictures, size), predictions.in_pixels)
    return predictions, {name: own.to_rows() for name, own in boxes.items()}


@settings(max_examples=20)
@given(box_strategies.boxes, st.tuples(st.integers(300, 4000), st.integers(300, 4000)))
def test_each_format_gives_back_the_boxes_in_their_order(boxes, size):
    # One box that shows the unit, and that the classes start at 0.
    boxes = Boxes.tidy([[0, 0, 0, 1, 1], *boxes.to_rows()])[0]
    scores = np.linspace(0.1, 0.9, len(boxes)).tolist()
    pixels = boxes.xyxy * (*size, *size)
    pixels[:, 2:] -= pixels[:, :2]
    columns = zip(boxes.classes.tolist(), pixels.tolist(), scores, strict=True)
    files = {
        "01.txt": "".join(map("{} {}\n".format, format_labels(boxes).splitlines(), scores, strict=True)),
        "results.json": [RESULT | {"category_id": c, "bbox": box, "score": score} for c, box, score in columns],
        "layouts.json": [{"image": "01", "label": "cat", "bboxes": boxes.xyxy.tolist(), "scores": scores}],
    }
    for name, content in files.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = np.array(read(Path(folder), {name: content}, size=size)[1]["01.png"])
        np.testing.assert_allclose(rows[:, 1:], np.column_stack([boxes.xyxy, scores]), atol=1.1e-6)
        assert name == "layouts.json" or rows[:, 0].tolist() == boxes.classes.tolist()


@pytest.mark.parametrize(
    ("files", "named", "classes", "row"),
    [
        ({"labels/01.txt": ROW * 2, "labels/README.txt": "By hand."}, "", None, BOX),
        ({"labels/01.txt": ROW, "classes.txt": "a\nb"}, "labels", ["a", "b"], BOX),
        ({"labels/01.txt": ROW, "data.yaml": "names: [a, b]", "predictions.json": [RESULT]}, "", ["a", "b"], BOX),
        ({"01.png.txt": "1 0.5 0.5 0.2 0.4"}, "", None, [*BOX[:5], 1]),
        ({"01.txt": "1 0.4 0.3 0.6 0.3 0.5 0.7 0.75"}, "", None, BOX),
        ({"01.txt": "1 0.9 0.5 0.3 0.4 0.2\n1 0.5 0.5 0 0 0.2"}, "", None, [1, 0.75, 0.3, 1, 0.7, 0.2]),
        ({"r.json": [RESULT | {"image_id": 9, "file_name": "x/01.jpg"}]}, "", None, [0, *BOX[1:]]),
        ({"r.jsonl": RESULT | {"image_id": "01"}}, "r.jsonl", None, [0, *BOX[1:]]),
        ({"r.json": [RESULT | {"image_id": 2}], "val.json": LEGEND}, "r.json", ["cat", "dog"], BOX),
        ({"c.json": LEGEND | {"annotations": [RESULT | {"image_id": 2}]}}, "", ["dog", "cat"], [0, *BOX[1:]]),
        ({"p.csv": "file;class;x1;y1;x2;y2;conf\n01.png;cat;80;30;120;70;0,75"}, "", ["cat"], [0, *BOX[1:]]),
        ({"01.txt": "cat 0 0 0 80 30 120 70 0 0 0 0 0 0 0 0.75"}, "", ["cat"], [0, *BOX[1:]]),
        ({"01.xml": VOC}, "", ["cat"], [0, *BOX[1:5], 1]),
        ({"l.jsonl": LAYOUT}, "", ["cat"], [0, *BOX[1:5], 1]),
        ({"l.json": {"01.png": {"labels": ["cat"], "locations": [BOX[1:5]]}}}, "", ["cat"], [0, *BOX[1:5], 1]),
        ({"01.json": {"phrases": ["cat"], "boxes": [BOX[1:5]]}}, "", ["cat"], [0, *BOX[1:5], 1]),
    ],
)
def test_formats(tmp_path, files, named, classes, row):
    predictions, boxes = read(tmp_path, files, named)
    assert boxes["01.png"] == [row]
    assert predictions.classes == classes
    assert predictions.has_scores == (row[-1] < 1)


def test_a_zip_is_read(tmp_path):
    read(tmp_path, {"labels/01.txt": ROW})
    shutil.move(shutil.make_archive(tmp_path / "all", "zip", tmp_path / "run"), tmp_path / "run")
    assert read(tmp_path, {}, "all.zip")[1] == {"01.png": [BOX]}


def test_pixels_follow_a_declared_size_of_the_same_shape(tmp_path):
    _, boxes = read(tmp_path, {"r.json": [RESULT], "val.json": LEGEND}, "r.json")
    assert boxes == {"02.png": [[1, 0.2, 0.15, 0.3, 0.35, 0.75]], "01.png": []}


def test_a_coco_file_with_other_ids_explains_nothing(tmp_path):
    predictions, boxes = read(tmp_path, {"r.json": [RESULT | {"file_name": "01.png"}], "val.json": LEGEND}, "r.json")
    assert (predictions.classes, list(boxes)) == (None, ["01.png"])


@pytest.mark.parametrize(("used", "first"), [((0, 1), 0), ((1, 3), 1), ((1, 2), None), ((2, 80), None)])
def test_the_first_category_id_is_never_guessed(tmp_path, used, first):
    predictions, _ = read(tmp_path, {"r.json": [RESULT | {"category_id": number} for number in used]})
    assert predictions.first_number == first


def test_folders_tell_namesakes_apart(tmp_path):
    _, boxes = read(tmp_path, {"labels/b/1.txt": ROW, "labels/a/1.txt": ""}, pictures=["a/1.png", "b/1.png"])
    assert boxes == {"a/1.png": [], "b/1.png": [BOX]}


def test_one_layout_serves_several_pictures_and_others_serve_none(tmp_path):
    pictures = ["a/01_generated.jpg", "b/01_generated_generated.jpg", "01/0.png"]
    layouts = [LAYOUT | {"file_name": f"{index:02}.jpg"} for index in range(50)]
    assert list(read(tmp_path, {"l.json": layouts}, pictures=pictures)[1]) == pictures


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "does not exist"),
        ({"notes.md": "Nothing."}, "(?s)not a dataset in a known format.*also reads"),
        ({"a.txt": ROW}, "None of the 2 pictures .* names a, but the pictures are 01.png, 02.png"),
        ({"a.xml": VOC.replace("01.png", "a.png")}, "None of the 2 pictures .* names a"),
        ({"l.json": [LAYOUT | {"file_name": "a.png"}]}, "None of the 2 pictures .* names a.png"),
        ({"a/01.txt": ROW, "b/01.txt": ROW}, "Both a/01 and b/01 .* could be about 01.png"),
        ({"01.txt": "1 100 50 40 40 0.75"}, "01.txt: line 1, '1 100 50 40 40 0.75': .* divide pixels"),
        ({"01.txt": "1 0.5 0.5 0.2 0.4 75"}, "confidence is 75, and must be from 0 to 1"),
        ({"01.txt": "1 0.95 0.5 0.5 0.2 0.4"}, "seems to come second"),
        ({"01.txt": "0.95 1 0.5 0.5 0.2 0.4"}, "(?s)last the confidence.*class 0.95 is not"),
        ({"01.txt": "1 0.7 0.7 0.9 0.95 0.95"}, "1 of 1 boxes .* far outside"),
        ({"01.txt": ROW, "02.txt": "class x y w h\n" + ROW}, "02.txt: line 1"),
        ({"01.txt": ROW, "02.txt": "1 0.5 0.5 0.2 0.4"}, "Only 1 of the 2 boxes .* have a confidence"),
        ({"01.txt": ROW, "classes.txt": "a"}, "class 1 is not one of"),
        ({"r.json": [RESULT | {"bbox": [0.4, 0.3, 0.2, 0.4]}]}, "takes pixels, not shares"),
        ({"r.json": [RESULT | {"bbox": [120, 50, 160, 90]}]}, r"to \(280, 140\), and the picture ends at \(200, 100\)"),
        ({"r.json": [RESULT | {"score": -1}]}, "result 1: its confidence is -1"),
        ({"r.json": [RESULT | {"category_id": 0.5}]}, "must be a whole number"),
        ({"r.json": [[RESULT]]}, "must be a flat list"),
        ({"r.json": json.dumps([RESULT])[:-2]}, "r.json: not valid"),
        ({"r.json": [RESULT, RESULT | {"image_id": 3}]}, "No picture is named by the image_id 3"),
        ({"r.json": [RESULT], "s.json": [RESULT]}, "several files of COCO results"),
        ({"r.json": [RESULT | {"category_id": 5}], "v.json": LEGEND}, "category_id 5 is not under"),
        ({"r.json": [RESULT, RESULT, RESULT | {"image_id": 5}], "v.json": LEGEND}, "image_id 5 is not under"),
        ({"r.json": [RESULT], "v.json": LEGEND, "w.json": LEGEND | {"images": []}}, "several COCO files"),
        ({"r.json": [RESULT], "v.json": LEGEND | {"images": [{}]}}, "cannot be read as COCO: .* is missing"),
        ({"r.json": [RESULT], "v.json": json.dumps(LEGEND).replace("400", "200")}, "for a picture of 200 x 200"),
        ({"c.json": LEGEND | {"annotations": [RESULT | {"score": 75}]}}, "confidence is 75"),
        ({"c.json": LEGEND | {"images": LEGEND["images"][:1], "annotations": []}, "1.xml": VOC}, "several formats"),
        ({"l.json": [LAYOUT | {"boxes": [[80, 30, 120, 70]]}]}, "layout 1: .* divide pixels"),
        ({"l.json": [LAYOUT | {"boxes": [[0.4, 0.3, 0.2, 0.4]]}]}, "give corners"),
        ({"l.json": [LAYOUT | {"boxes": [0.4]}]}, "a box must be"),
        ({"l.json": [LAYOUT | {"phrases": ["a", "b"]}]}, "1 boxes but 2 `phrases`"),
        ({"l.json": [LAYOUT | {"file_name": None}]}, "names no picture"),
        ({"l.json": [LAYOUT, {"file_name": "02.png"}]}, "layout 2: it has no `boxes`"),
        ({"l.json": [LAYOUT, LAYOUT | {"phrases": ["dog"]}]}, "2 different layouts for 01.png"),
        ({"l.json": [LAYOUT | {"file_name": f"{folder}/01.png"} for folder in "ab"]}, "layout of 01.png could be any"),
    ],
)
def test_refusals(tmp_path, files, message):
    with pytest.raises(BoxvetError, match=message):
        read(tmp_path, files)


@pytest.mark.parametrize(
    ("files", "pictures", "message"),
    [
        ({"1.txt": ROW}, ["a/1.png", "b/c/1.png"], "could mean any of a/1.png, b/c/1.png"),
        ({f"{name}.txt": ROW for name in "abc"}, ["a.png", "y.png", "z.png"], "Only 1 of the 3 pictures"),
        (
            {"r.json": [RESULT | {"image_id": index, "bbox": [index, 5, 70, 40]} for index in range(20)]},
            [f"{index}.png" for index in range(20)],
            "seem to be for smaller pictures",
        ),
    ],
)
def test_refusals_that_depend_on_the_pictures(tmp_path, files, pictures, message):
    with pytest.raises(BoxvetError, match=message):
        read(tmp_path, files, pictures=pictures)
