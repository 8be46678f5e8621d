"""The manual against the product."""

import re

import pytest
from dataset_files import coco, write
from helpers import cli, noise, small_dataset
from manual import PAGES, ROOT, commands_in

import boxvet
from boxvet.cli import main


def test_every_command_and_function_is_in_the_reference():
    reference = "".join((ROOT / "docs" / page).read_text() for page in ("reference.md", "python.md"))
    assert [name for name in (*main.commands, *boxvet.__all__) if not re.search(rf"[`.]{name}\b", reference)] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", page.read_text()):
            assert (page.parent / target).is_file(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (
                    page,
                    anchor,
                )


@pytest.mark.slow
def test_the_lines_for_the_papers_datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_dataset(tmp_path / "traffic-signs")
    frame = {"imgWidth": 900, "imgHeight": 800}
    shapes = {"rider": [[10, 10], [29, 49]], "bicycle": [[5, 40], [44, 79]]}
    for seed, place in enumerate(["train/ulm"] * 6 + ["train/hamburg", "val/lindau", "test/berlin"]):
        name, labelled = f"{place}/{place.split('/')[1]}_{seed:06}_000019", "test" not in place
        noise(tmp_path / f"cityscapes/leftImg8bit/{name}_leftImg8bit.png", seed, (900, 800), compress_level=0)
        polygons = [{"label": label, "polygon": polygon} for label, polygon in shapes.items() if labelled]
        write(tmp_path / f"cityscapes/gtFine/{name}_gtFine_polygons.json", frame | {"objects": polygons})
        people = [{"label": label, "bbox": [10 * n, 10, 20, 50]} for n, label in enumerate(("rider", "person (other)"))]
        if labelled:
            write(tmp_path / f"cityscapes/gtBboxCityPersons/{name}_gtBboxCityPersons.json", frame | {"objects": people})
        noise(tmp_path / f"coco/train2017/{seed}.jpg", seed, (200, 100))
    boxes = [(seed, 64 if seed else 1, [9, 9, 30, 30]) for seed in range(9)]
    content = coco([(seed, f"{seed}.jpg") for seed in range(9)], boxes, [(1, "person"), (64, "potted plant")])
    write(tmp_path / "coco/annotations/instances_train2017.json", content)

    expected = {
        "pedestrians": ("pedestrian", 768),
        "signs": ("traffic sign", 32),
        "plants": ("potted plant", 512),
        "streets": ("bicycle", 900),
    }
    for arguments in (command for command in commands_in(ROOT / "docs/data.md") if command[0] == "-w"):
        cli(*arguments)
        workspace = boxvet.Workspace(arguments[1])
        assert [len(workspace.real_images(split)) for split in ("train", "val", "test")] == [6, 1, 1]
        (image,) = workspace.real_images("test")
        (row,) = image.labels.splitlines()
        assert (workspace.classes[int(row.split()[0])], image.width) == expected.pop(arguments[1])
    assert not expected
