"""Average precision against a plain run of pycocotools."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxvet.boxes import Boxes
from boxvet.metrics.detection import average_precision, resampled_map

SIDE, CLASSES = 512, 3
seeded = given(st.integers(0, 10**6).map(np.random.default_rng))


def scenes(random, count, strays=2):
    """Truth, predictions and crowds, with tied scores. The last class is predicted and never there."""

    def boxes(xyxy, classes):
        return Boxes(xyxy, np.arange(len(xyxy)) % classes, random.random(len(xyxy)).round(1))

    def places(count):
        corners = random.random((count, 2)) * 0.7
        return np.hstack([corners, corners + random.uniform(0.04, 0.3, (count, 1))])

    truth, crowds = ([boxes(places(random.integers(most)), 2) for _ in range(count)] for most in (4, 2))
    guesses = (np.vstack([own.xyxy, crowd.xyxy, places(strays)]) for own, crowd in zip(truth, crowds, strict=True))
    return truth, [boxes(own + random.normal(0, 0.005, own.shape), CLASSES) for own in guesses], crowds


def plain_run(truth, predicted, crowds):
    """The precision by IoU threshold, recall, class and size."""

    def annotations(images, is_crowd=0):
        for image_id, boxes in enumerate(images):
            for class_id, *corners, score in boxes.to_rows():
                left, top, right, bottom = np.multiply(corners, SIDE)
                box = {"bbox": [left, top, right - left, bottom - top], "area": (right - left) * (bottom - top)}
                yield box | {"image_id": image_id, "category_id": class_id, "score": score, "iscrowd": is_crowd}

    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(truth))],
        "categories": [{"id": index} for index in range(CLASSES)],
        "annotations": [
            box | {"id": number} for number, box in enumerate([*annotations(truth), *annotations(crowds, 1)], start=1)
        ],
    }
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(list(annotations(predicted))), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    return np.ma.masked_less(evaluation.eval["precision"][..., -1], 0)


def close_to(precision, axis=None):
    return pytest.approx(np.ma.filled(precision.mean(axis), np.nan).tolist(), abs=1e-12, nan_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "strays"), [(1, 2), (12, 2), (3, 400), (450, 2)])
@settings(max_examples=4)
@seeded
def test_every_figure_is_pycocotools_own(count, strays, random):
    truth, predicted, crowds = scenes(random, count, strays)
    found = average_precision(truth, predicted, CLASSES, crowds, [SIDE**2] * count)
    overall, *by_size = np.moveaxis(plain_run(truth, predicted, crowds), -1, 0)
    assert (found.map, found.map50) == (close_to(overall), close_to(overall[0]))
    assert (found.ap_by_class, found.ap50_by_class) == (close_to(overall, (0, 1)), close_to(overall[0], 0))
    assert found.map_by_size == dict(zip(("small", "medium", "large"), map(close_to, by_size), strict=True))


@pytest.mark.slow
@settings(max_examples=20)
@seeded
def test_a_resample_scores_as_those_images_would(random):
    truth, predicted, crowds = scenes(random, 12)
    # A repeated image's tied boxes would take turns with each other.
    predicted = [Boxes(own.xyxy, own.classes, random.random(len(own))) for own in predicted]
    counts = random.multinomial(12, [1 / 12] * 12, 3)
    for taken, found in zip(counts, resampled_map(truth, predicted, CLASSES, crowds, counts), strict=True):
        sides = [[side[index] for index in np.repeat(range(12), taken)] for side in (truth, predicted, crowds)]
        assert found == close_to(plain_run(*sides)[..., 0])


def test_perfect_predictions_score_one_and_none_score_zero():
    truth, nothing = scenes(np.random.default_rng(0), 20)[0], [Boxes.from_rows()] * 20
    assert average_precision(truth, truth, CLASSES).map == 1
    assert average_precision(truth, nothing, CLASSES).map == 0
    assert math.isnan(average_precision(nothing, nothing, CLASSES).map)
    assert np.isnan(resampled_map(nothing, nothing, CLASSES, (), np.ones((2, 20)))).tolist() == [True, True]


@pytest.mark.parametrize("false_alarms", [0, 100])
def test_every_object_of_a_crowded_image_can_be_found(false_alarms):
    corners = np.array([(column / 20, row / 20) for column in range(20) for row in range(20)])
    cells = np.hstack([corners, corners + 0.04])
    truth = Boxes(cells[:200], np.zeros(200, int), np.ones(200))
    # The false alarms are the most confident, so precision ends at 200 of 300.
    scores = np.concatenate([np.full(200, 0.5), np.full(false_alarms, 0.9)])
    predicted = Boxes(cells[: len(scores)], np.zeros(len(scores), int), scores)
    assert average_precision([truth], [predicted], 1).map == pytest.approx(200 / len(scores))


def test_average_precision_of_a_loose_box():
    truth = [Boxes.from_rows([[0, 0, 0, 0.5, 1]])]
    scores = average_precision(truth, [Boxes.from_rows([[0, 0, 0, 0.36, 1, 0.9]])], 2)
    # An IoU of 0.72 passes five of the ten thresholds.
    assert (scores.map, scores.map50) == pytest.approx((0.5, 1))
    assert math.isnan(scores.ap50_by_class[1])


@pytest.mark.slow
def test_a_further_detection_takes_little_memory():
    def peak(count):
        truth, predicted, _ = scenes(np.random.default_rng(0), count, strays=20)
        tracemalloc.start()
        average_precision(truth, predicted, CLASSES)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(5)  # For the imports.
    assert (peak(1000) - peak(400)) / (600 * 20) < 150
