"""What a person sees in the editor on a laptop, and what their keys do.

With `stock`, the editor has nothing but the project's configuration, as on an existing server.
"""

import json
import shutil

import guide
import pytest
from browser import LAPTOP, editor
from helpers import noise, pool_labels, propose, small_dataset

import boxvet
from boxvet.boxes import Box, Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.review.edits import as_regions

KINDS = ("traffic light", "bus", "parking meter", "sheep", "tennis racket", "cup", "dining table", "oven")
EIGHTY_CLASSES = [f"{KINDS[index % 8]} {index // 8}" for index in range(80)]
LARGE, INSIDE_LARGE = [0, 0.05, 0.05, 0.6, 0.6], [1, 0.1, 0.1, 0.2, 0.2]


def pool_of_one(workspace, folder, boxes):
    noise(folder / "generated" / "a.png", 500, size=(416, 416))
    propose(workspace, folder / "generated", boxes=Boxes.from_rows([[*box, 0.9] for box in boxes]))
    return boxvet.prelabel(workspace, pool="gen").link


def assert_shown_whole(page, size):
    picture, canvas = page.frame(), page.page.locator(".konvajs-content").bounding_box()
    assert picture["width"] / picture["height"] == pytest.approx(size[0] / size[1], rel=0.01)
    assert (picture["x"], picture["y"]) == pytest.approx((canvas["x"], canvas["y"]), abs=0.5)
    spare_width, spare_height = canvas["width"] - picture["width"], canvas["height"] - picture["height"]
    assert min(spare_width, spare_height) == pytest.approx(0, abs=1)
    assert canvas["y"] + canvas["height"] <= page.page.locator(".lsf-bottombar").bounding_box()["y"]


def test_the_whole_picture_is_shown_at_any_size_and_shape(workspace, team_server, studio, tmp_path):
    sizes = {
        f"{w}x{h}.png": (w, h) for w, h in [(256, 256), (416, 416), (64, 400), (400, 64), (1600, 900), (700, 1400)]
    }
    for name, size in sizes.items():
        noise(tmp_path / "generated" / name, 500, size=size, compress_level=0)
    propose(workspace, tmp_path / "generated")
    with editor(team_server, boxvet.prelabel(workspace, pool="gen").link, stock=True) as page:
        assert guide.hidden_from_view(page) == []
        while page.source:
            assert_shown_whole(page, sizes.pop(page.source))
            page.submit()
    assert not sizes


@pytest.mark.parametrize("stock", [True, False])
def test_the_guide_key_by_key_with_eighty_classes(team_server, studio, tmp_path, stock):
    real = small_dataset(tmp_path / "real", f"names: {json.dumps(EIGHTY_CLASSES)}")
    workspace = boxvet.init(real, tmp_path / "workspace")
    crowd = [[20 + index, 0.05 * index, 0.9, 0.05 * index + 0.04, 0.95] for index in range(20)]
    false_alarm, misplaced = [2, 0.7, 0.1, 0.8, 0.2], [3, 0.7, 0.3, 0.8, 0.4]
    link = pool_of_one(workspace, tmp_path, [LARGE, INSIDE_LARGE, false_alarm, misplaced, *crowd])
    # Their keys are a digit, V, a letter with Shift, and none.
    missed = [[class_id, 0.1 + 0.1 * n, 0.4, 0.18 + 0.1 * n, 0.5] for n, class_id in enumerate([4, 21, 40, 79])]

    with editor(team_server, link, stock=stock) as page:
        assert page.page.locator(".lsf-label").all_inner_texts()[0].startswith("bus 0")
        assert page.page.locator(".lsf-label").count() == 80 and guide.hidden_from_view(page) == []
        assert_shown_whole(page, (416, 416))
        assert page.frame()["height"] > 0.8 * LAPTOP[1]
        if stock:
            assert page.page.get_by_text("Show region labels").first.is_visible()
            page.page.get_by_test_id("bottombar-settings-button").click()
            setting = page.page.locator(".lsf-settings__field", has_text="Show region labels")
            # This waits until the dialog has stopped moving, which a forced click would not.
            setting.hover()
            setting.locator("input").check(force=True)
            page.page.locator(".ant-modal-close").click()
            page.page.locator(".ant-modal-content").wait_for(state="hidden")
            page.settle()
            assert any(text.endswith(EIGHTY_CLASSES[0]) for text, *_ in guide.names_on_picture(page))
        guide.relabel(page, (0.15, 0.15), EIGHTY_CLASSES[50])
        for box in missed:
            guide.draw(page, EIGHTY_CLASSES[box[0]], box)
        guide.delete(page, (0.75, 0.15))
        guide.move(page, (0.75, 0.35), (0.1, 0.1))
        guide.resize(page, (0.85, 0.45), (0.9, 0.5), (0.95, 0.6))
        intended = [LARGE, [50, *INSIDE_LARGE[1:]], [3, 0.8, 0.4, 0.95, 0.6], *crowd, *missed]
        if not stock:
            painted = [text for text, *_ in guide.names_on_picture(page)]
            assert sorted(painted) == sorted(EIGHTY_CLASSES[box[0]] for box in intended)
        page.submit()
    boxvet.pull_reviewed(workspace)
    guide.assert_same_boxes(pool_labels(workspace)["a.png"], intended)


def centre(box):
    return (box.left + box.right) / 2, (box.top + box.bottom) / 2


def can_be_clicked(box, boxes):
    """At its centre, which no smaller box covers."""
    x, y = centre(box)
    near = [
        other
        for other in boxes
        if other.left - 0.01 < x < other.right + 0.01 and other.top - 0.01 < y < other.bottom + 0.01
    ]
    return box == min(near, key=lambda other: (other.right - other.left) * (other.bottom - other.top))


@pytest.mark.parametrize(("dataset", "class_count"), [("aquarium", 7), ("coco-mini", 80)])
def test_the_guide_on_the_most_crowded_real_photo(dataset, class_count, public_data, team_server, studio, tmp_path):
    workspace = boxvet.init(public_data / dataset, tmp_path / "workspace")
    photo = max(workspace.real_images("train"), key=lambda image: image.labels.count("\n"))
    truth = list(as_regions(boxes_of(photo.labels)).values())
    widest_first = sorted(truth, key=lambda box: box.left - box.right)
    mislabelled, doubled, *missed = [box for box in widest_first if can_be_clicked(box, truth)][:4]
    wrong_class = (mislabelled.class_id + 1) % class_count
    x, y = centre(doubled)
    false_alarm = Box(wrong_class, x - 0.01, y - 0.01, x + 0.01, y + 0.01)
    untouched = [box for box in truth if box not in (mislabelled, *missed)]
    proposal = [*untouched, mislabelled._replace(class_id=wrong_class), false_alarm]
    (tmp_path / "generated").mkdir()
    shutil.copy(workspace.store.path(photo.name), tmp_path / "generated")
    propose(workspace, tmp_path / "generated", boxes=Boxes.from_rows(proposal))

    with editor(team_server, boxvet.prelabel(workspace, pool="gen").link) as page:
        assert page.page.locator(".lsf-label").count() == class_count and guide.hidden_from_view(page) == []
        assert_shown_whole(page, (photo.width, photo.height))
        guide.relabel(page, centre(mislabelled), workspace.classes[mislabelled.class_id])
        guide.delete(page, centre(false_alarm))
        for box in missed:
            guide.draw(page, workspace.classes[box.class_id], box)
        painted = [text for text, *_ in guide.names_on_picture(page)]
        assert sorted(painted) == sorted(workspace.classes[box.class_id] for box in truth)
        page.page.screenshot(path=tmp_path / "editor.png")
        page.submit()
    boxvet.pull_reviewed(workspace)
    guide.assert_same_boxes(pool_labels(workspace)[photo.name], truth)


def test_the_embedded_editor_does_what_was_meant_without_esc_and_ctrl(workspace, team_server, studio, tmp_path):
    at_top_edge = [2, 0.7, 0, 0.8, 0.1]
    with editor(team_server, pool_of_one(workspace, tmp_path, [LARGE, INSIDE_LARGE, at_top_edge])) as page:
        assert all(y > 0 for _, _, y in guide.names_on_picture(page))
        warning = page.page.get_by_text("A box is selected")

        # A drag inside a box moves nothing. With a class chosen, it draws.
        page.drag((0.3, 0.3), (0.4, 0.4))
        assert not warning.is_visible()
        page.press("2")
        page.drag((0.3, 0.3), (0.4, 0.4))
        # The new box lies behind the large one.
        page.click(0.35, 0.35)
        assert warning.is_visible()
        page.press("3")
        # After a box is relabelled or moved, the next key is for a new box.
        page.press("1")
        page.drag((0.7, 0.7), (0.8, 0.8))
        page.click(0.15, 0.15)
        page.drag((0.15, 0.15), (0.2, 0.15))
        page.press("3")
        page.drag((0.1, 0.7), (0.2, 0.8))
        # A click beside a selected box starts no new one.
        page.click(0.75, 0.05)
        page.click(0.9, 0.5)
        page.click(0.95, 0.6)

        page.page.set_viewport_size({"width": 1366, "height": 600})
        page.page.wait_for_function("document.querySelector('.konvajs-content').offsetHeight < 500")
        page.settle()
        assert_shown_whole(page, (416, 416))
        page.submit()
    boxvet.pull_reviewed(workspace)
    drawn = [[2, 0.3, 0.3, 0.4, 0.4], [0, 0.7, 0.7, 0.8, 0.8], [2, 0.1, 0.7, 0.2, 0.8]]
    guide.assert_same_boxes(pool_labels(workspace)["a.png"], [LARGE, [1, 0.15, 0.1, 0.25, 0.2], at_top_edge, *drawn])
