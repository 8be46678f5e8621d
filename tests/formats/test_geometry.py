"""Properties of boxes, label text and the editor's coordinates."""

import math

import numpy as np
import pytest
from box_strategies import boxes
from hypothesis import given
from hypothesis import strategies as st

from boxvet.boxes import Box, Boxes, iou
from boxvet.formats.yolo_labels import boxes_of, format_labels, parse_labels
from boxvet.labeling.review.edits import as_boxes, as_regions
from boxvet.labeling.review.judging import Question, judge
from boxvet.labeling.studio.answer_json import parse_annotation
from boxvet.labeling.studio.task_json import editor_regions
from boxvet.models.yolo.child.decoding import Letterbox, decode

CLASSES = ["a", "b", "c"]
corner = st.floats(-0.2, 1.2)
rough_boxes = st.lists(st.tuples(st.integers(0, 2), corner, corner, corner, corner), max_size=8).map(Boxes.from_rows)
side = st.integers(10, 5000)


def submitted(result):
    moment = "2026-01-01T00:00:00Z"
    return parse_annotation({"id": 1, "created_at": moment, "updated_at": moment, "lead_time": 1, "result": result}, {})


def ask(regions, width=100, height=100):
    return Question(regions, regions, {name: index for index, name in enumerate(CLASSES)}, width, height)


@given(rough_boxes)
def test_tidying_leaves_nothing_to_tidy(rough):
    tidy, _ = Boxes.tidy(rough.to_rows())
    assert ((tidy.xyxy >= 0) & (tidy.xyxy <= 1)).all() and tidy.has_area().all()
    again, repairs = Boxes.tidy(tidy.to_rows())
    assert again.to_rows() == tidy.to_rows() and not repairs


@given(boxes)
def test_label_text_is_lossless(original):
    text = format_labels(original)
    assert boxes_of(text).to_rows() == original.to_rows()
    parsed, problems, _ = parse_labels(text, 3)
    assert not problems and Boxes.tidy(parsed)[0].to_rows() == original.to_rows()


@given(boxes, boxes)
def test_iou_is_symmetric_and_bounded(first, second):
    overlaps = iou(first.xyxy, second.xyxy)
    np.testing.assert_allclose(overlaps, iou(second.xyxy, first.xyxy).T)
    assert ((overlaps >= 0) & (overlaps <= 1 + 1e-9)).all()
    np.testing.assert_allclose(iou(first.xyxy, first.xyxy).diagonal(), 1)


@given(boxes, side, side)
def test_an_untouched_proposal_comes_back_exactly(proposal, width, height):
    regions = as_regions(proposal)
    verdict = judge(submitted(editor_regions(regions, CLASSES)), ask(regions, width, height))
    assert verdict.state == "accepted"
    assert sorted(as_boxes(verdict.regions).to_rows()) == sorted(proposal.to_rows())


@given(st.floats(-360, 360), st.integers(200, 900), st.integers(200, 900))
def test_a_turned_box_becomes_its_enclosing_box_in_pixels(angle, width, height):
    regions = {"p0": Box(0, 0.5, 0.5, 0.5 + 60 / width, 0.5 + 20 / height)}
    result = editor_regions(regions, CLASSES)
    result[0]["value"]["rotation"] = angle
    _, left, top, right, bottom, _ = judge(submitted(result), ask({}, width, height)).regions["p0"]
    cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
    assert (right - left) * width == pytest.approx(60 * cos + 20 * sin, abs=0.01)
    assert (bottom - top) * height == pytest.approx(60 * sin + 20 * cos, abs=0.01)


@given(side, side, st.sampled_from([64, 224, 512]))
def test_a_box_around_the_placed_picture_decodes_to_the_whole_picture(width, height, imgsz):
    letterbox = Letterbox.fit(width, height, imgsz, 32)
    canvas = letterbox.place(np.zeros((height, width, 3), np.uint8))
    rows, columns = np.nonzero(canvas[..., 0] == 0)
    cells = (canvas.shape[0] // 32, canvas.shape[1] // 32)
    reach, classes = np.zeros((4, *cells)), np.full((1, *cells), -9.0)
    reach[:, 0, 0] = np.array([16 - columns.min(), 16 - rows.min(), columns.max() - 15, rows.max() - 15]) / 32
    classes[0, 0, 0] = 0
    assert decode([reach, classes], letterbox, 0.25, [2]).to_rows() == [[2, 0, 0, 1, 1, 0.5]]
