"""Detectors of the transformers library. A child takes seconds to start, so most tests call its jobs directly."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image
from tiny_detectors import tiny_detr, tiny_grounding_dino, tiny_owl, tiny_rt_detr

from boxvet.boxes import Boxes, iou
from boxvet.errors import BoxvetError
from boxvet.models.hub_detectors import jobs
from boxvet.models.runtime.devices import Compute
from boxvet.models.runtime.hub import fetch_model

CLASSES = ["cat", "dog", "bird"]
BUILDERS = {
    "detr": partial(tiny_detr, classes=CLASSES),
    "rt_detr": partial(tiny_rt_detr, classes=CLASSES),
    "owlv2": tiny_owl,
    "owlvit": partial(tiny_owl, version="OwlViT"),
    "grounding-dino": tiny_grounding_dino,
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {family: build(tmp_path_factory.mktemp(family)) for family, build in BUILDERS.items()}


@pytest.fixture
def paths(tmp_path):
    """A wide picture and a tall one."""
    random = np.random.default_rng(0)
    made = []
    for width, height in ((120, 70), (50, 90)):
        made.append(str(tmp_path / f"{width}.png"))
        Image.fromarray(random.integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((width, height)).save(made[-1])
    return made


def described(folder):
    from boxvet.models.hub_detectors.child import describe

    messages = []
    describe.run(lambda **message: messages.append(message), str(folder))
    return jobs.Description(**messages[0])


def predicted(folder, paths, *, imgsz=None, conf=0.001, class_map=(0, 1, 2), prompts=CLASSES):
    from boxvet.models.hub_detectors.child import predict

    found = []

    def receive(index, rows):
        found.append(Boxes.from_rows(rows))

    predict.run(receive, str(folder), paths, imgsz, conf, list(class_map), prompts, 10, "cpu")
    return found


def as_transformers_finds(folder, path, family):
    """All boxes, by the library's own processing before and after the network."""
    import torch
    import transformers

    picture = Image.open(path)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    if family in ("detr", "rt_detr"):
        network = transformers.AutoModelForObjectDetection.from_pretrained(folder)
        inputs = processor(images=picture, return_tensors="pt")
        post_process = processor.post_process_object_detection
    else:
        network = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
        inputs = processor(images=picture, text=[CLASSES], return_tensors="pt")
        post_process = processor.post_process_grounded_object_detection
    with torch.no_grad():
        outputs = network(**inputs)
    if family == "grounding-dino":
        # The library would count the marks between the names too, and gives words in place of a class.
        names_only = torch.full_like(outputs.logits, -torch.inf)
        names_only[..., 1:7:2] = outputs.logits[..., 1:7:2]
        outputs.logits = names_only
    (found,) = post_process(outputs, threshold=0.001, target_sizes=[(picture.height, picture.width)])
    classes = outputs.logits[0].argmax(dim=1) // 2 if family == "grounding-dino" else found["labels"]
    corners = found["boxes"].double().numpy() / np.tile(picture.size, 2)
    boxes = Boxes(corners, classes.numpy(), found["scores"].double().numpy()).clipped()
    return boxes[boxes.has_area()]


def is_among(boxes, others):
    """For each box, whether the others have it too, with its class and score."""
    differences = np.array(boxes.to_rows())[:, None] - np.array(others.to_rows())[None]
    return (np.abs(differences).max(axis=2) < 1e-4).any(axis=1)


def repeats(boxes, others):
    return (iou(boxes.xyxy, others.xyxy) > 0.5) & (boxes.classes[:, None] == others.classes)


@pytest.mark.parametrize("family", BUILDERS)
def test_boxes_are_those_of_transformers(tiny, paths, family):
    for path, ours in zip(paths, predicted(tiny[family], paths), strict=True):
        theirs = as_transformers_finds(tiny[family], path, family)
        assert len(ours) >= 3
        assert list(ours.scores) == sorted(ours.scores.round(5), reverse=True)
        if family == "rt_detr":
            # The library keeps the best pairs of box and class, and we keep each box's best class.
            ours = ours[ours.scores > theirs.scores.min()]
            assert is_among(theirs, ours)[0]
        assert is_among(ours, theirs).all()
        if family == "detr":
            assert len(ours) == len(theirs)
        elif family != "rt_detr":
            assert repeats(theirs, ours).any(axis=1).all()
            assert repeats(ours, ours).sum() == len(ours)


def test_the_child_gives_an_image_the_boxes_that_it_gets_alone(tiny, paths, tmp_path, monkeypatch):
    alone = [predicted(tiny["detr"], [path], imgsz=128)[0] for path in paths]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    found = jobs.predict(
        tiny["detr"],
        [(path, *Image.open(path).size) for path in paths],
        imgsz=128,
        conf=0.001,
        class_map=[0, 1, 2],
        prompts=None,
        most_objects=10,
        compute=Compute("cpu"),
        log=tmp_path / "log.txt",
    )
    together = dict(found)
    for index, boxes in enumerate(alone):
        assert len(together[index]) == len(boxes)
        assert is_among(together[index], boxes).all()


def test_classes_are_mapped_and_unsure_boxes_dropped(tiny, paths):
    (every,) = predicted(tiny["detr"], paths[:1], class_map=[-1, 7, -1])
    assert set(every.classes) == {7}
    (sure,) = predicted(tiny["detr"], paths[:1], class_map=[-1, 7, -1], conf=every.scores[3:5].mean())
    assert sure.to_rows() == every[:4].to_rows()
    assert not len(predicted(tiny["owlv2"], paths[:1], class_map=[-1] * 3)[0])


@pytest.mark.parametrize(
    ("family", "imgsz", "size"),
    [("detr", 240, (140, 240)), ("rt_detr", 100, (128, 128)), ("owlv2", 240, (64, 64))],
)
def test_the_size_is_followed_where_the_model_allows(tiny, paths, family, imgsz, size):
    from boxvet.models.hub_detectors.child.loading import load_detector
    from boxvet.models.hub_detectors.child.pictures import prepare

    assert prepare(load_detector(tiny[family]), Image.open(paths[0]), imgsz)["pixel_values"].shape[2:] == size
    assert len(predicted(tiny[family], paths[:1], imgsz=imgsz)[0])


def test_prompts_beyond_the_length_of_a_text_are_asked_in_another(tiny, paths):
    folder = tiny["grounding-dino"]
    last = ["Stop_sign", "speed. sign"]
    (both,) = predicted(folder, paths[:1], prompts=CLASSES + last, class_map=range(5))
    (first_text,) = predicted(folder, paths[:1])
    (second_text,) = predicted(folder, paths[:1], prompts=["stop sign", "speed sign"], class_map=[3, 4])
    assert len(first_text) and len(second_text)
    assert sorted(both.to_rows()) == sorted(first_text.to_rows() + second_text.to_rows())


@pytest.mark.parametrize("family", ["owlv2", "grounding-dino"])
def test_a_long_prompt_is_cut_and_none_is_refused(tiny, paths, family):
    assert len(predicted(tiny[family], paths[:1], prompts=["cat dog " * 20], class_map=[0])[0])
    with pytest.raises(BoxvetError, match="needs the names of the classes"):
        predicted(tiny[family], paths, prompts=None)


def test_a_description_has_the_classes_by_id(tiny, tmp_path):
    gaps = tiny_detr(tmp_path / "gaps", ["N/A", "cat", "N/A", "dog"])
    assert jobs.describe(gaps, tmp_path / "log.txt") == (["", "cat", "", "dog"], 96)
    assert described(tiny["owlv2"]) == (None, 64)
    assert described(tiny["grounding-dino"]) == (None, 96)


@pytest.mark.parametrize(
    ("family", "lost", "complaint"),
    [
        ("detr", "config.json", "no transformers model"),
        ("detr", "model.safetensors", "no detector that can be loaded"),
        ("detr", "preprocessor_config.json", "no detector that can be loaded"),
        ("owlv2", "tokenizer.json", "tokenizer"),
        ("grounding-dino", "tokenizer.json", "tokenizer"),
    ],
)
def test_a_folder_that_lacks_a_file_is_refused(tiny, tmp_path, family, lost, complaint):
    folder = shutil.copytree(tiny[family], tmp_path / "model", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(BoxvetError, match=complaint):
        described(folder)


def test_what_is_no_detector_is_refused(tiny, tiny_dinov2, tmp_path):
    from transformers import DetrModel

    with pytest.raises(BoxvetError, match="dinov2, which is no detector"):
        described(tiny_dinov2)
    headless = shutil.copytree(tiny["detr"], tmp_path / "headless")
    DetrModel.from_pretrained(headless).save_pretrained(headless)
    with pytest.raises(BoxvetError, match=r"lacks \d+ of the detector's weights"):
        described(headless)


def test_a_model_that_cannot_be_had_is_refused_with_the_remedy(tiny, tmp_path):
    assert fetch_model(str(tiny["detr"]), "") == tiny["detr"]
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(BoxvetError, match=r"has no model\.safetensors.* Do this\."):
        fetch_model(str(tmp_path), "Do this.")
    with pytest.raises(BoxvetError, match=r"is no folder, and could not be had.* Do this\."):
        fetch_model(str(tmp_path / "absent"), "Do this.")


def test_real_detr_finds_the_large_objects_of_coco(public_data, monkeypatch, capsys, online):
    import huggingface_hub

    try:
        folder = fetch_model("facebook/detr-resnet-50", "")
    except BoxvetError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    capsys.readouterr()
    assert fetch_model("facebook/detr-resnet-50", "") == folder
    assert "Downloading" not in capsys.readouterr().err

    coco = json.loads((public_data / "coco-mini/annotations/instances_val2017.json").read_text())
    classes, imgsz = described(folder)
    assert imgsz == 1333
    assert {index: name for index, name in enumerate(classes) if name}.items() >= {
        (category["id"], category["name"]) for category in coco["categories"]
    }
    # A refrigerator and an oven; and a fork, a bowl and a table.
    files = [public_data / f"coco-mini/val2017/{image_id:012}.jpg" for image_id in (802, 99053)]
    found = predicted(folder, list(map(str, files)), imgsz=640, conf=0.7, class_map=range(len(classes)))
    checked = 0
    for file, boxes in zip(files, found, strict=True):
        large = _large_objects(coco, file)
        assert repeats(large, boxes).any(axis=1).all()
        checked += len(large)
    assert checked == 5


def _large_objects(coco, file):
    rows = []
    for annotation in coco["annotations"]:
        if annotation["image_id"] == int(file.stem) and annotation["area"] > 96**2:
            left, top, width, height = annotation["bbox"]
            rows.append((annotation["category_id"], left, top, left + width, top + height))
    boxes, _ = Boxes.tidy(rows, *Image.open(file).size)
    return boxes
