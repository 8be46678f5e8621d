"""What a certificate must not cover: loose boxes, and classes that the teacher gets wrong."""

import json
import math

import numpy as np
import pytest
from helpers import cli, pool_labels, states
from known_pools import ELSEWHERE, OBJECT, known_pool, review
from ledger_edits import store_certificate_as_in_format_2

import boxvet
from boxvet.labeling.maths.bound import Sample
from boxvet.labeling.maths.classes import ImageClasses, held_back_classes, overlooked_classes
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.policy.certificate import current_bound
from boxvet.labeling.pool.contents import state_counts
from boxvet.pipeline.demo import simulated
from boxvet.workspace.config import Config, render_config

TIGHTENED = [0, 0.1, 0.1, 0.4, 0.28]
"""At IoU 0.6 with OBJECT."""
RELEASED_SETTINGS = """[policy]
# A box is wrong if the reviewer's has less than this IoU with it.
wrong_iou = 0.5
# My own note.
checks = 0.0

[train]
# Also train on repeated real images at each ratio, to tell more data from more steps.
control = false
"""


def always_loose(index, random):
    return [[*OBJECT, random.uniform(0.75, 0.99)]], [TIGHTENED]


def with_rare_class(every, true_rows):
    """One image in `every` has a confident box of the class "building", where the truth has `true_rows`."""

    def scene(index, random):
        score = random.uniform(0.75, 0.99)
        if index % every:
            return [[*OBJECT, score]], [OBJECT]
        return [[*OBJECT, score], [*ELSEWHERE, score]], [OBJECT, *true_rows]

    return scene


def certified(workspace):
    return {source for source, state in states(workspace).items() if state == "certified"}


def reopened(workspace, settings):
    (workspace.root / "boxvet.toml").write_text(settings)
    return boxvet.Workspace(workspace.root)


def test_a_pool_whose_every_box_is_tightened_is_not_certified(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 120, always_loose, size=(64, 64), max_error=0.1)
    assert len(review(workspace, truth)) == 120
    assert state_counts(workspace, "gen") == {"corrected": 120}


def test_a_certificate_that_rests_on_loose_boxes_is_taken_back_after_an_upgrade(workspace, tmp_path, monkeypatch):
    # The annotator tightens every box, while the bound is content with an IoU of 0.5.
    monkeypatch.setattr(simulated, "Tolerance", lambda _, size: Tolerance(0.75, size))
    lenient = reopened(workspace, "[policy]\nwrong_iou = 0.5\n")
    seen = review(lenient, known_pool(lenient, tmp_path, 200, always_loose, size=(64, 64), max_error=0.1))
    assert state_counts(workspace, "gen") == {"corrected": len(seen), "certified": 200 - len(seen)}
    store_certificate_as_in_format_2(workspace)

    (workspace.root / "boxvet.toml").write_text(RELEASED_SETTINGS)
    output = cli("-w", workspace.root, "status").output
    assert "no longer stands" in output and "Certified" not in output
    assert set(pool_labels(workspace)) == set(seen)
    assert json.loads(cli("-w", workspace.root, "status", "--json").stdout)["pools"]["gen"]["open"] == 200 - len(seen)


def test_the_defaults_that_the_release_wrote_are_replaced_once(workspace):
    settings = reopened(workspace, RELEASED_SETTINGS).config
    assert (settings.policy.wrong_iou, settings.train.control) == (0.75, True)
    upgraded = (workspace.root / "boxvet.toml").read_text()
    assert "# My own note.\nchecks = 0.0\n" in upgraded

    for text in (upgraded, render_config(Config())):
        by_hand = text.replace("wrong_iou = 0.75", "wrong_iou = 0.5").replace("control = true", "control = false")
        settings = reopened(workspace, by_hand).config
        assert (settings.policy.wrong_iou, settings.train.control) == (0.5, False)
    assert reopened(workspace, RELEASED_SETTINGS.replace("0.5", "0.55")).config.policy.wrong_iou == 0.55


@pytest.mark.slow
@pytest.mark.parametrize("true_rows", [[], [[2, *ELSEWHERE[1:]]]], ids=["invented", "mislabelled"])
def test_a_rare_class_that_is_wrong_throughout_goes_to_people(workspace, tmp_path, true_rows):
    truth = known_pool(workspace, tmp_path, 240, with_rare_class(20, true_rows), max_error=0.1)
    assert "handles them: building (12 unseen images)." in cli("-w", workspace.root, "status").output
    review(workspace, truth)
    assert not any(row[0] == 1 for rows in pool_labels(workspace).values() for row in rows)
    if not true_rows:
        assert len(certified(workspace)) > 140


def test_a_rare_class_is_certified_once_reviews_show_that_the_teacher_handles_it(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 600, with_rare_class(8, [ELSEWHERE]), max_error=0.1)
    rare = {source for source, boxes in truth.items() if len(boxes) == 2}
    while not current_bound(workspace, "gen").certified:
        review(workspace, truth, 10)
    waiting = {source for source, state in states(workspace).items() if state == "pending"}
    assert waiting <= rare and not certified(workspace) & rare
    assert current_bound(workspace, "gen").held_back == {"building": len(waiting)}

    assert len(review(workspace, truth)) <= 30
    assert len(certified(workspace) & rare) >= 40 and current_bound(workspace, "gen").held_back == {}


@pytest.mark.slow
def test_a_class_that_the_teacher_never_sees_is_not_left_out_of_most_images(workspace, tmp_path):
    def now_and_then_missed(index, random):
        return [[*OBJECT, random.uniform(0.75, 0.99)]], [OBJECT] if index % 20 else [OBJECT, ELSEWHERE]

    truth = known_pool(workspace, tmp_path, 240, now_and_then_missed, max_error=0.1)
    while not state_counts(workspace, "gen")["corrected"]:
        assert review(workspace, truth, 10)
    assert "mostly misses building" in cli("-w", workspace.root, "status").output
    review(workspace, truth)
    assert sum(len(rows) == 2 for rows in pool_labels(workspace).values()) >= 6


def test_a_class_is_overlooked_if_most_images_that_have_it_lacked_it():
    found, missed = ImageClasses(frozenset({0, 1}), frozenset({0, 1})), ImageClasses(frozenset({0}), frozenset({0, 1}))
    assert overlooked_classes([found, missed]) == {}
    assert overlooked_classes([found, missed, missed]) == {1: 3}


def test_how_often_a_class_that_is_too_often_wrong_is_released():
    """60 of 240 images have the class, and 16 of those have it wrong. It may be released in 5% of the audits."""
    random, false_releases, audits = np.random.default_rng(0), 0, 200
    for _ in range(audits):
        ranks = random.permutation(240)
        wrong = ranks < 16
        proposed = [frozenset({0, 1} if rank < 60 else {0}) for rank in ranks]
        for count in range(20, 240, 20):
            seen = np.arange(240) < count
            images = [
                ImageClasses(own, wrong=own - {0} if is_found else frozenset())
                for own, is_found in zip(proposed, seen & wrong, strict=True)
            ]
            sample = Sample(np.ones(240, bool), seen & ~wrong, seen & wrong, ~seen, count, stake=25)
            held = held_back_classes(sample, images, np.arange(240), allowed=24, limit=0.2, risk=0.05)
            if 1 not in [own.class_id for own in held]:
                false_releases += (wrong & ~seen).sum() > math.floor(0.2 * ((ranks < 60) & ~seen).sum())
                break
    assert false_releases <= 0.05 * audits
