"""Public datasets, whose counts must agree with their publishers' once the listed repairs are counted."""

import io
import re
import shutil

import pytest
from helpers import read_csv, real_splits
from PIL import Image

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.pool.intake import take_in


def summary(workspace):
    status = boxvet.status(workspace)
    images, boxes = ([split[kind] for split in status["real"].values()] for kind in ("images", "boxes"))
    return images, sum(boxes), status["findings"]


def boxes_left_out(dataset, workspace):
    left_out = [row["source"] for row in read_csv(workspace.root / "findings.csv") if "left out" in row["what"]]
    files = [(dataset / source.replace("images", "labels")).with_suffix(".txt") for source in left_out]
    return sum(len(file.read_text().split()) // 5 for file in files)


@pytest.mark.slow
def test_thermal_dogs_and_people(public_data, tmp_path):
    workspace = boxvet.init(public_data / "thermal-dogs-people", tmp_path)
    assert summary(workspace)[:2] == ([142, 41, 20], 257)
    balance = boxvet.first_look(workspace)["balance"]
    assert {name: sum(counts.values()) for name, counts in balance.items()} == {"dog": 117, "person": 140}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "images", "boxes", "copies", "across"),
    [("traffic-signs", 1500, 1631, 55, 23), ("traffic-signs-rendered", 400, 733, 65, 28)],
)
def test_traffic_signs(name, images, boxes, copies, across, public_data, tmp_path):
    workspace = boxvet.init(public_data / name, tmp_path)
    kept, kept_boxes, findings = summary(workspace)
    assert sum(kept) + copies == images and kept_boxes + boxes_left_out(public_data / name, workspace) == boxes
    assert sum(count for what, count in findings.items() if what.startswith("copy")) == across


@pytest.mark.slow
def test_resplit_keeps_the_frames_of_a_sign_together(public_data, tmp_path):
    def tracks_across_splits(**options):
        workspace = boxvet.init(public_data / "traffic-signs", tmp_path / str(len(options)), **options)
        splits = {}
        for source, split in real_splits(workspace).items():
            if track := re.search(r"/(\d{5}_\d{5})_\d{5}_png", source):
                splits.setdefault(track[1], set()).add(split)
        return sum(len(own) > 1 for own in splits.values())

    assert tracks_across_splits() > 90 and tracks_across_splits(resplit=True) <= 5


@pytest.mark.slow
def test_altered_copies_of_photos_are_found(public_data, tmp_path):
    workspace = boxvet.init(public_data / "traffic-signs", tmp_path / "workspace")
    (tmp_path / "copies").mkdir()
    for image in workspace.real_images("test"):
        copy = Image.open(io.BytesIO(workspace.store.path(image.name).read_bytes())).resize((256, 256))
        copy.save(tmp_path / "copies" / image.name, quality=75)
    with pytest.raises(BoxvetError, match="None of the"):
        take_in(workspace, tmp_path / "copies", "gen")


@pytest.mark.slow
def test_rendered_signs_as_a_pool(public_data, tmp_path):
    workspace = boxvet.init(public_data / "traffic-signs", tmp_path, merge=["*=sign"])
    added = boxvet.add(workspace, public_data / "traffic-signs-rendered", pool="rendered")
    assert (added.states, added.findings["duplicate left out"]) == ({"provided": 335}, 65)


@pytest.mark.slow
def test_bccd(public_data, tmp_path):
    images, boxes, findings = summary(boxvet.init(public_data / "bccd", tmp_path))
    assert (images, findings["box of no area dropped"]) == ([205, 87, 72], 2)
    assert boxes == 4888 - 2


@pytest.mark.slow
def test_bccd_relabelled(public_data, tmp_path):
    labels = public_data / "bccd-relabelled"
    with pytest.raises(BoxvetError, match="--images DIR"):
        boxvet.init(labels, tmp_path / "workspace")
    for row in read_csv(labels / "mapping.csv"):
        target = (tmp_path / row["label_file"].replace("labels", "pictures")).with_suffix(".jpg")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(public_data / "bccd" / "JPEGImages" / row["bccd_image"], target)
    workspace = boxvet.init(labels, tmp_path / "workspace", images=tmp_path / "pictures")
    images, boxes, _ = summary(workspace)
    assert (sum(images), boxes, workspace.classes) == (221, 5607, ["WBC", "RBC", "Platelets"])


@pytest.mark.slow
def test_coco_mini(public_data, tmp_path):
    workspace = boxvet.init(public_data / "coco-mini", tmp_path)
    (train, val, test), boxes, findings = summary(workspace)
    crowds = sum(real.image.crowds.count("\n") for real in workspace.ledger.real.images())
    assert (train + test, val, boxes + crowds, crowds, len(workspace.classes)) == (29, 28, 574, 7, 80)
    assert findings["listed image is absent"] == 102
