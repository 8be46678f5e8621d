"""The review policy's pure parts."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxvet.boxes import Boxes
from boxvet.labeling.maths import risk
from boxvet.labeling.maths.bound import Sample, level, settled_length
from boxvet.labeling.maths.edits import Work, is_wrong, seconds_saved_by_showing, work
from boxvet.labeling.maths.faults import Fault, plant
from boxvet.labeling.maths.order import forecast, interleave
from boxvet.labeling.maths.reasons import why
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.maths.thresholds import Cut, Example, choose_cut, correction_seconds
from boxvet.labeling.review.edits import as_boxes, as_regions
from boxvet.pipeline.demo.simulated import correct

LEFT, RIGHT = [0.05, 0.05, 0.25, 0.25], [0.7, 0.7, 0.9, 0.9]
SIZE = (1000, 500)
TIGHT = Tolerance(0.75, SIZE)
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def boxes(*rows):
    return Boxes.from_rows(rows)


def random_boxes(random, count):
    corners = random.random((count, 2)) * 0.6
    xyxy = np.hstack([corners, corners + 0.1 + 0.3 * random.random((count, 2))])
    return Boxes(xyxy, random.integers(0, 2, count), random.uniform(0.05, 1, count))


@pytest.mark.parametrize(
    ("truth", "expected", "seconds"),
    [
        (boxes([0, *LEFT]), Work(1), 2.5),
        (boxes([0, 0.05, 0.05, 0.25, 0.2]), Work(1), 2.5),
        (boxes([0, 0.05, 0.05, 0.25, 0.199]), Work(1, adjusted=1, edits=1), 6.5),
        (boxes([0, 0.05, 0.05, 0.25, 0.109]), Work(1, deleted=1, drawn=1, edits=2), 11.5),
        (boxes([1, *LEFT]), Work(1, relabelled=1, edits=1), 4.5),
        (boxes([1, 0.05, 0.05, 0.25, 0.15]), Work(1, adjusted=1, relabelled=1, edits=1), 8.5),
        (boxes([0, *LEFT], [0, *RIGHT]), Work(1, drawn=1, edits=1), 9.5),
        (boxes(), Work(1, deleted=1, edits=1), 4.5),
    ],
    ids=["kept", "IoU 0.75", "tightened", "IoU under 0.3", "relabelled", "both", "added", "deleted"],
)
def test_what_counts_as_wrong_and_what_it_costs(truth, expected, seconds):
    done = work(boxes([0, *LEFT]), truth, TIGHT)
    assert (done, done.seconds) == (expected, seconds)
    assert is_wrong(boxes([0, *LEFT]), truth, TIGHT) == (expected.edits > 0)


def test_a_rejected_image_is_wrong():
    assert is_wrong(boxes([0, *LEFT]), None, TIGHT)


@pytest.mark.parametrize(
    ("width", "height", "slips", "is_right"),
    [
        (12, 12, [-2, -2, 2, 2], True),
        (12, 12, [2, 2, -2, -2], True),
        (12, 12, [2, 2, 2, 2], True),
        (12, 12, [-2.5, -2, 2, 2], False),
        (6, 100, [2, 0, 2, 0], True),
        (6, 200, [2, 0, 2, 0], False),
        (2, 2, [2, 2, 2, 2], False),
    ],
)
def test_a_small_object_may_slip_by_two_pixels_a_side(width, height, slips, is_right):
    corners = np.array([101, 57, 101 + width, 57 + height])
    proposal, truth = (Boxes.tidy([[0, *box]], *SIZE)[0] for box in (corners + slips, corners))
    assert is_wrong(proposal, truth, TIGHT) != is_right
    assert is_wrong(proposal, truth, Tolerance(0.75, (4000, 2000)))


def test_two_boxes_on_one_object_are_not_both_right():
    assert work(boxes([0, *LEFT], [0, *LEFT]), boxes([0, *LEFT], [0, *RIGHT]), TIGHT) == Work(2, 1, 1, edits=2)


@given(seeds)
def test_hiding_weak_boxes_changes_nothing_for_the_others(random):
    proposal, truth = random_boxes(random, 12), random_boxes(random, 8)
    confident = proposal.scores > 0.5
    saved = seconds_saved_by_showing(proposal, truth, TIGHT)
    assert (saved[confident] == seconds_saved_by_showing(proposal[confident], truth, TIGHT)).all()
    assert work(truth, truth, Tolerance(1, SIZE)).edits == 0


@given(seeds)
def test_what_one_box_saves_is_the_difference_in_work(random):
    proposal, truth = random_boxes(random, 1), random_boxes(random, 8)
    without, shown = (work(own, truth, TIGHT).seconds for own in (boxes(), proposal))
    assert seconds_saved_by_showing(proposal, truth, TIGHT).tolist() == [without - shown]


@given(seeds)
def test_the_simulated_annotator_leaves_nothing_wrong_and_touches_no_right_box(random):
    truth = random_boxes(random, 6)
    proposal = Boxes(truth.xyxy + random.normal(0, 0.015, (6, 4)), random.integers(0, 2, 6), truth.scores)[1:]
    shown = as_regions(proposal)
    answer = correct(shown, truth, TIGHT)
    assert not is_wrong(as_boxes(answer), truth, TIGHT)
    changed = sum(shown.get(region) != answer.get(region) for region in shown.keys() | answer.keys())
    assert changed == work(proposal, truth, TIGHT).edits


def test_a_loose_box_is_worth_showing_as_adjusting_is_quicker_than_drawing():
    loose, tight = boxes([0, *LEFT, 0.3]), boxes([0, 0.05, 0.05, 0.25, 0.15])
    assert len(choose_cut([Example(loose, tight, SIZE)] * 40, 1, 0.75).apply(loose)) == 1


def one_box_examples(class_id, right_above, random, count):
    scores = random.uniform(0.05, 1, count)
    return [
        Example(boxes([class_id, *LEFT, s]), boxes([class_id, *LEFT]) if s > right_above else boxes(), SIZE)
        for s in scores
    ]


def test_each_class_gets_its_own_threshold_where_the_data_allow():
    random = np.random.default_rng(0)
    examples = one_box_examples(0, 0.7, random, 300) + one_box_examples(1, 0.15, random, 300)
    examples += one_box_examples(2, 0.9, random, 2)
    cut = choose_cut(examples, 4, 0.5)
    assert cut.first_thresholds[:2] == pytest.approx([0.66, 0.14], abs=0.05)
    assert cut.first_thresholds[2] == pytest.approx(cut.first_thresholds[3], abs=0.1)
    assert correction_seconds(examples, cut, 0.5) < 0.2 * correction_seconds(examples, Cut.fixed(0.25, 4), 0.5)


def test_an_images_only_box_is_judged_apart_from_those_beside_a_better_one():
    alone, beside = boxes([0, *LEFT, 0.2]), boxes([0, *LEFT, 0.9], [0, *RIGHT, 0.4])
    cut = choose_cut([Example(alone, alone, SIZE), Example(beside, beside[:1], SIZE)] * 20, 1, 0.5)
    assert (len(cut.apply(alone)), len(cut.apply(beside))) == (1, 1)


def test_with_no_evidence_the_threshold_is_where_a_calibrated_box_pays():
    assert choose_cut([], 1, 0.5).thresholds[0] == pytest.approx(2.5 / 9, abs=0.04)
    assert choose_cut([], 1, 0.5).overlap == 1


def test_doubled_boxes_are_hidden_only_where_objects_do_not_overlap():
    pair = boxes([0, *LEFT, 0.9], [1, 0.05, 0.05, 0.25, 0.2, 0.8])
    assert len(choose_cut([Example(pair, pair[:1], SIZE)] * 20, 2, 0.5).apply(pair)) == 1
    assert len(choose_cut([Example(pair, pair, SIZE)] * 20, 2, 0.5).apply(pair)) == 2


@pytest.mark.parametrize(
    ("shown", "hidden", "text"),
    [
        ([[0, *RIGHT, 0.9]], [[0, *LEFT, 0.2]], "Possible missed sign, top left."),
        ([[0, *RIGHT, 0.3]], [], "Doubtful sign, bottom right."),
        ([[0, *RIGHT, 0.6]], [[1, *RIGHT, 0.3]], "The sign, bottom right, could be light."),
        ([[0, *LEFT, 0.9], [0, *LEFT, 0.8]], [], "Two boxes may be on one object, top left."),
        ([], [[1, 0.4, 0.4, 0.6, 0.6, 0.2]], "No box was proposed. Possible missed light, centre."),
        (
            [[0, 0.9, 0.9, 1, 1, 0.9]],
            [[0, *LEFT, 0.06]],
            "Nothing stands out. Check the boxes, and look for missed objects.",
        ),
    ],
)
def test_the_reasons_in_plain_words(shown, hidden, text):
    assert why(boxes(*shown), boxes(*shown, *hidden), ["sign", "light"]) == text


def reviews(random, count, misses_matter):
    rows, wrong = [], []
    for score, hidden in random.uniform([0.3, 0], [1, 0.3], (count, 2)):
        rows.append(risk.describe(boxes([0, *LEFT, score]), boxes([0, *RIGHT, hidden])))
        wrong.append(hidden > 0.2 if misses_matter else random.random() > score)
    return np.array(rows), np.array(wrong)


def test_a_learned_risk_replaces_mean_confidence_only_where_it_is_better():
    random = np.random.default_rng(0)
    assert risk.learning_wins(*reviews(random, 120, misses_matter=True))
    assert not risk.learning_wins(*reviews(random, 20, misses_matter=True))
    assert sum(risk.learning_wins(*reviews(random, 120, misses_matter=False)) for _ in range(15)) <= 1
    rows, wrong = reviews(random, 120, misses_matter=True)
    assert (np.diff(rows[risk.assess(rows, rows, wrong, learned=False).order, 0]) >= 0).all()
    assert wrong[risk.assess(rows, rows, wrong, learned=True).order[:20]].mean() >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.2, 0.05])
@pytest.mark.parametrize("pattern", ["1111111111111", "0010110111111", "1100110011001"])
def test_the_chance_of_a_false_certificate_exactly(pattern, chance):
    """Over every placing of the wrong images, every moment to stop, and every limit. Draws are at the 1s."""
    drawn = np.array([mark == "1" for mark in pattern])
    for wrong_count in range(1, 6):
        false = 0.0
        for places in itertools.combinations(range(len(drawn)), wrong_count):
            wrong = np.isin(np.arange(len(drawn)), places)
            # An undrawn place takes a wrong image while there is one: a perfect ranking, which the test must survive.
            left_wrong, left = np.cumsum(wrong[::-1])[::-1], np.arange(len(drawn), 0, -1)
            share = np.where(drawn, left_wrong / left, left_wrong > 0)
            if not (likelihood := np.where(wrong, share, 1 - share).prod()):
                continue
            for seen in (np.arange(len(drawn)) < count for count in range(len(drawn))):
                sample = Sample(drawn, seen & ~wrong, seen & wrong, ~seen, len(drawn), stake=4)
                if sample.most_wrong(chance) < (wrong & ~seen).sum():
                    false += likelihood
                    break
        assert false <= chance


def test_the_evidence_of_a_clean_sample_by_hand():
    seen = np.arange(100) < 2
    sample = Sample(np.ones(100, bool), seen, np.zeros(100, bool), ~seen, 2, stake=10)
    by_gap = [(90 + gap) / 90 * (89 + gap) / 89 for gap in (3, 5, 6, 6.5, 7, 7.5, 8, 9)]
    assert sample.evidence(allowed=9) == pytest.approx(math.log(np.mean(by_gap)))


@given(seeds)
def test_not_knowing_an_answer_never_adds_evidence(random):
    wrong, seen = random.random(200) < 0.04, np.arange(200) < 120
    known = Sample(random.random(200) < 0.7, seen & ~wrong, seen & wrong, ~seen, 130, stake=11)
    hidden = seen & (random.random(200) < 0.03)
    skipped = replace(known, right=known.right & ~hidden, wrong=known.wrong & ~hidden)
    assert replace(skipped, unseen=known.unseen | hidden).evidence(10) <= skipped.evidence(10) <= known.evidence(10)
    assert known.evidence(9) <= known.evidence(10)


def test_a_skipped_draw_weighs_as_a_wrong_one():
    drawn, seen, first = np.ones(300, bool), np.arange(300) < 80, np.arange(300) == 0
    clean = Sample(drawn, seen, ~drawn, ~seen, 80, stake=16)
    assert replace(clean, right=seen & ~first).evidence(15) <= replace(
        clean, right=seen & ~first, wrong=first
    ).evidence(15)
    assert replace(clean, right=seen & ~first).evidence(15) < clean.evidence(15) - 1


def test_all_of_a_pools_samples_share_one_chance_to_err():
    assert sum(level(0.95, number) for number in range(1, 60)) == pytest.approx(0.05)


def test_the_settled_part_ends_with_the_last_task_that_may_be_open():
    assert settled_length(np.array([0, 1, 0, 0, 1, 1, 0, 1], bool), 3) == 6
    assert settled_length(np.array([0, 1, 0], bool), 3) == 3


def test_draws_are_uniform_among_the_images_not_yet_listed():
    random, shares = np.random.default_rng(0), []
    for _ in range(400):
        order, drawn = interleave(30, 8, random)
        assert sorted(order) == list(range(30))
        assert all(order[place] == order[place:].min() for place in np.flatnonzero(~drawn))
        shares += [((order[at:] < order[at]).sum() + random.random()) / (30 - at) for at in np.flatnonzero(drawn)]
    assert np.histogram(shares, 5, (0, 1))[0] / len(shares) == pytest.approx([0.2] * 5, abs=0.015)


def test_the_forecast_takes_the_risky_images_first_and_knows_a_hopeless_pool():
    seconds = np.full(1000, 2.5)
    expected = forecast(np.r_[np.full(100, 0.9), np.full(900, 0.005)], seconds, 50, 3.3)
    assert 80 <= expected.risky <= 120 and 140 <= expected.reviews <= 230
    assert forecast(np.full(1000, 0.8), seconds, 50, 3.3).reviews > 900


@given(seeds)
def test_a_planted_fault_is_caught_by_the_original_boxes_and_not_by_the_faulty(random):
    proposal = random_boxes(random, int(random.integers(1, 5)))
    if planted := plant(proposal, 2, random):
        faulty, fault = planted
        assert fault.is_caught(proposal, TIGHT) and not fault.is_caught(faulty, TIGHT)
        assert faulty.has_area().all()
    else:
        assert len(proposal) > 1


def test_a_fault_that_is_only_half_mended_is_not_caught():
    nudged = boxes([0, 0.05, 0.05, 0.25, 0.17])
    assert not Fault("shifted", [0, *LEFT]).is_caught(nudged, TIGHT)
    assert not Fault("invented", [0, *LEFT]).is_caught(nudged, TIGHT)
