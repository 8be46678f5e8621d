"""Grouping, fusion, the crop classifier, tiles and the trial, on boxes whose faults are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from boxvet.boxes import Boxes, areas, intersection_areas, iou
from boxvet.labeling.maths.choices import Choices, Observed, fit_coefficients
from boxvet.labeling.maths.crops import Crops, KnownCrops, boxes_to_crop, fit_crop_classifier
from boxvet.labeling.maths.edits import Work, work
from boxvet.labeling.maths.fusion import Evidence, Fusion, Lesson, fit_fusion
from boxvet.labeling.maths.grouping import group
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.maths.thresholds import Cut
from boxvet.labeling.maths.tiles import boxes_in, tile_windows
from boxvet.labeling.maths.trial import Cost, compare

CLASSES, SIZE = 3, (1000, 1000)
NO_PROMPT = np.zeros(CLASSES, dtype=bool)
SHOWN = Cut.fixed(0.28, CLASSES)
seeded = given(st.integers(0, 10**6).map(np.random.default_rng))
few = settings(max_examples=40)


def scattered(random, most=8):
    count = random.integers(most + 1)
    top_left = random.uniform(0, 0.7, (count, 2))
    xyxy = np.hstack([top_left, top_left + random.uniform(0.02, 0.3, (count, 2))])
    return Boxes(xyxy.round(6), random.integers(CLASSES, size=count), random.uniform(0.06, 0.99, count))


def apart(random, score=1.0):
    """Three boxes that do not touch."""
    left = np.array([0.05, 0.38, 0.7]) + random.uniform(0, 0.04, 3)
    top = random.uniform(0.1, 0.6, 3)
    return Boxes(
        np.column_stack([left, top, left + 0.2, top + 0.2]), random.integers(CLASSES, size=3), np.full(3, score)
    )


def evidence(*proposed, is_prompted=NO_PROMPT):
    return Evidence(group(proposed, CLASSES), SIZE, is_prompted)


def seconds(fusion, lessons):
    shown = [SHOWN.apply(fusion.apply(lesson.evidence).candidates) for lesson in lessons]
    return sum(
        work(boxes, lesson.truth, Tolerance(0.75, SIZE)).correcting
        for boxes, lesson in zip(shown, lessons, strict=True)
    )


@few
@seeded
def test_fused_boxes_are_valid_and_each_lies_among_its_backers(random):
    proposed = [scattered(random) for _ in range(3)]
    candidates, backers, disagreement = Fusion().apply(evidence(*proposed, None))
    assert candidates.has_area().all() and ((candidates.scores > 0) & (candidates.scores < 1)).all()
    assert (np.diff(candidates.scores) <= 0).all() and 0 <= disagreement <= 1
    assert backers.any(axis=1).all() and not backers[:, 3].any()
    for own, has_backed in zip(proposed, backers.T, strict=False):
        assert (iou(candidates.xyxy[has_backed], own.xyxy).max(axis=1, initial=0) > 0.25).all()


@few
@seeded
def test_neither_the_order_of_proposers_nor_a_mirror_changes_the_result(random):
    def mirrored(boxes):
        return Boxes(boxes.xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0], boxes.classes, boxes.scores)

    proposed = [scattered(random) for _ in range(3)]
    plain = Fusion().apply(evidence(*proposed)).candidates
    turned = Fusion().apply(evidence(*map(mirrored, proposed[::-1]))).candidates
    np.testing.assert_allclose(mirrored(turned).to_rows(), plain.to_rows(), atol=2e-5)


def test_one_proposer_is_left_as_it_is_and_two_that_agree_are_surer():
    boxes = apart(np.random.default_rng(0), score=0.6).clipped()
    alone, both = (Fusion().apply(evidence(*proposed)) for proposed in ([boxes], [boxes, boxes]))
    np.testing.assert_allclose(alone.candidates.to_rows(), boxes.to_rows(), atol=1e-5)
    assert both.candidates.scores == pytest.approx([0.84] * 3) and both.disagreement == 0


def test_a_rider_and_a_bicycle_stay_two_objects():
    rider_and_bicycle = Boxes.from_rows([[0, 0.1, 0.1, 0.5, 0.8, 0.9], [1, 0.1, 0.25, 0.5, 0.9, 0.8]])
    shown = SHOWN.apply(Fusion().apply(evidence(rider_and_bicycle, rider_and_bicycle)).candidates)
    np.testing.assert_allclose(np.array(shown.to_rows())[:, :5], np.array(rider_and_bicycle.to_rows())[:, :5])


def test_a_disputed_class_is_shown_once_and_keeps_its_rival_and_silence_is_no_dispute():
    first, second = (
        Boxes.from_rows([[class_id, 0.1, 0.1, 0.5, 0.5, score]]) for class_id, score in ((0, 0.9), (1, 0.8))
    )
    fused = Fusion().apply(evidence(first, second))
    assert fused.candidates.classes.tolist() == [0, 1] and fused.disagreement == 0.9
    assert Cut.fixed(0.05, CLASSES).apply(fused.candidates).classes.tolist() == [0]
    assert Fusion().apply(evidence(first, None)).disagreement == 0
    assert (
        Fusion().apply(evidence(first, second, is_prompted=np.array([False, True, False]))).candidates.classes[0] == 1
    )


def loose(truth, random):
    return [Boxes(truth.xyxy + np.array([-1, -1, 1, 1]) * 0.025, truth.classes, truth.scores * 0.8)], NO_PROMPT


def one_invents_boxes(truth, random):
    invented = Boxes.from_rows([[0, 0.4, 0.85, 0.5, 0.95, 0.95]])
    return [Boxes(truth.xyxy, truth.classes, truth.scores * 0.6), invented], NO_PROMPT


def one_knows_places_and_one_classes(truth, random):
    placed = Boxes(truth.xyxy, random.integers(CLASSES, size=3), truth.scores * 0.9)
    named = Boxes(truth.xyxy + random.uniform(-0.035, 0.035, (3, 4)), truth.classes, truth.scores * 0.7)
    return [placed, named], NO_PROMPT


def only_the_prompt_knows_the_class(truth, random):
    truth.classes[:] = truth.classes[0]
    return [Boxes(truth.xyxy, random.integers(CLASSES, size=3), truth.scores * 0.9)], np.arange(3) == truth.classes[0]


@pytest.mark.parametrize(
    "scene", [loose, one_invents_boxes, one_knows_places_and_one_classes, only_the_prompt_knows_the_class]
)
def test_twenty_reviews_mend_what_the_default_gets_wrong(scene):
    random, lessons = np.random.default_rng(0), []
    for _ in range(50):
        truth = apart(random)
        proposed, is_prompted = scene(truth, random)
        lessons.append(Lesson(evidence(*proposed, is_prompted=is_prompted), truth))
    reviewed, unseen = lessons[:20], lessons[20:]
    assert seconds(fit_fusion(reviewed, 0.75), unseen) < 0.15 * seconds(Fusion(), unseen)


@pytest.mark.parametrize("proposed", [Boxes.from_rows(), apart(np.random.default_rng(1), 0.5)], ids=len)
@pytest.mark.parametrize("truth", [Boxes.from_rows(), apart(np.random.default_rng(2))], ids=len)
def test_fitting_to_empty_images(proposed, truth):
    fusion = fit_fusion([Lesson(evidence(proposed), truth)] * 3, 0.75)
    assert len(fusion.apply(evidence(Boxes.from_rows())).candidates) == 0
    assert np.isfinite(fusion.apply(evidence(apart(np.random.default_rng(3), 0.9))).candidates.xyxy).all()


def test_the_regression_is_scikit_learns_where_the_default_is_even():
    random = np.random.default_rng(0)
    features = random.normal(size=(200, 3))
    is_yes = random.random(200) < 1 / (1 + np.exp(-features @ [1, -2, 0]))
    observed = Observed(Choices.yes_or_no(np.zeros(200), features), np.column_stack([is_yes, ~is_yes]), weight=1.0)
    theirs = LogisticRegression(alpha=4, fit_intercept=False, tol=1e-8).fit(features, is_yes)
    np.testing.assert_allclose(fit_coefficients([observed]), theirs.coef_[0], atol=2e-3)


def test_the_crop_classifier_learns_classes_and_what_is_deleted():
    random = np.random.default_rng(0)

    def image():
        boxes = apart(random, 0.5)
        kinds = [*boxes.classes[:2], CLASSES]  # The last box holds only background.
        embeddings = np.eye(8)[kinds] + random.normal(0, 0.1, (3, 8))
        return boxes, KnownCrops(Crops(boxes.xyxy, embeddings.astype(np.float32)), boxes[:2], proposed=3)

    classifier = fit_crop_classifier([image()[1] for _ in range(30)], CLASSES)
    boxes, known = image()
    opinion = classifier.opinion(group([boxes], CLASSES), known.crops)
    assert opinion.class_scores[:2].argmax(axis=1).tolist() == boxes.classes[:2].tolist()
    assert opinion.worth == pytest.approx([1, 1, 0], abs=0.3)


@few
@seeded
def test_a_later_proposer_changes_no_earlier_crop(random):
    first, second = scattered(random), scattered(random)
    before, after = boxes_to_crop([first], 5), boxes_to_crop([first, second], 5)
    assert after[: len(before)].tolist() == before.tolist()
    assert np.triu(iou(after, after), 1).max(initial=0) < 0.6


@few
@seeded
def test_each_object_lies_whole_in_a_tile_and_maps_back(random):
    truth = scattered(random)
    windows = tile_windows(truth, scattered(random, 2), (0.35, 1.2), random)
    assert windows.min() >= 0 and windows.max() <= 1 + 1e-9
    shares = intersection_areas(truth.xyxy, windows) / areas(truth.xyxy)[:, None]
    for corners, window in zip(truth.xyxy, windows[shares.argmax(axis=1)], strict=True):
        restored = boxes_in(window, truth).xyxy * np.tile(window[2:] - window[:2], 2) + np.tile(window[:2], 2)
        assert iou(corners[None], restored).max() > 0.99


def test_a_trial_seldom_adopts_what_is_no_better_and_finds_a_real_gain():
    random = np.random.default_rng(0)

    def costs(mean):
        return [Cost(Work(0, drawn=int(count)), 1.0) for count in random.poisson(mean, 60)]

    # One standard error lets a sixth of equal challengers through, which costs only a renewal.
    assert np.mean([compare(costs(2), costs(2)).wins() for _ in range(300)]) < 0.2
    assert np.mean([compare(costs(2), costs(2.5)).wins() for _ in range(300)]) < 0.02
    assert np.mean([compare(costs(2), costs(1.3)).wins() for _ in range(300)]) > 0.95
    assert not compare(costs(9)[:1], costs(0)[:1]).wins() and not compare([], []).wins()
