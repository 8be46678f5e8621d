"""The teacher's mAP on a pool whose riskiest images are reviewed first, and what a pool owes to the real images."""

import math

import numpy as np
import pytest
from helpers import noise_folder, propose
from known_pools import ELSEWHERE, OBJECT, known_pool, review
from ledger_edits import set_teacher_origin

import boxvet
from boxvet.boxes import Boxes
from boxvet.labeling.maths.order import interleave
from boxvet.labeling.pool.contents import state_counts
from boxvet.metrics.detection import average_precision
from boxvet.pipeline.scoring.teacher_map import draw_weights, teacher_scores
from boxvet.pipeline.studies.upstream import upstream_real_images
from boxvet.terms import State


def often_wrong_when_unsure(index, random):
    if index % 5:
        return [[*OBJECT, random.uniform(0.75, 0.99)]], [OBJECT]
    return [[*OBJECT, random.uniform(0.45, 0.7)]], [[0, *ELSEWHERE[1:]]]


@pytest.fixture
def stated_teacher(monkeypatch):
    """The teacher of a known pool has no weights. Its boxes are those in the ledger."""

    def candidates_of(workspace, teacher, images, *_):
        return [workspace.ledger.proposals.find("gen", image.id).candidates for image in images]

    monkeypatch.setattr("boxvet.pipeline.scoring.teacher_map.candidates_of", candidates_of)


def true_map(workspace, truth, states=State):
    proposals = workspace.ledger.proposals.of_pool("gen", states)
    true_boxes = [truth[proposal.source] for proposal in proposals]
    return average_precision(true_boxes, [proposal.candidates for proposal in proposals], 3).map


@pytest.mark.slow
def test_a_certified_pool_scores_as_if_people_had_seen_all_of_it(workspace, stated_teacher, tmp_path):
    truth = known_pool(workspace, tmp_path, 400, often_wrong_when_unsure, max_error=0.05)
    review(workspace, truth)
    assert state_counts(workspace, "gen")["certified"] > 100
    whole_pool = true_map(workspace, truth)
    assert true_map(workspace, truth, states=("accepted", "corrected")) < whole_pool - 0.15
    assert teacher_scores(workspace, "gen", tmp_path)["teacher_map"] == pytest.approx(whole_pool, abs=0.06)


def test_an_audit_of_every_image_has_no_figure_until_it_is_finished(workspace, stated_teacher, tmp_path):
    truth = known_pool(workspace, tmp_path, 40, often_wrong_when_unsure)
    review(workspace, truth, count=10)
    scores = teacher_scores(workspace, "gen", tmp_path)
    assert math.isnan(scores["teacher_map"]) and "no fair sample" in scores.reasons["teacher_map"]
    review(workspace, truth)
    assert teacher_scores(workspace, "gen", tmp_path)["teacher_map"] == pytest.approx(true_map(workspace, truth))


def test_the_weights_undo_the_order_by_risk():
    random, is_wrong = np.random.default_rng(0), np.arange(200) < 40
    estimates = []
    for _ in range(1000):
        order, is_draw = interleave(200, 30, random)
        is_draw[80:] = False
        weights = draw_weights(is_draw)
        assert weights.sum() == pytest.approx(200) and not weights[80:].any()
        estimates.append(weights @ is_wrong[order])
    assert np.mean(estimates) == pytest.approx(40, abs=0.6)


def test_the_real_images_that_each_kind_of_pool_used(workspace, tmp_path):
    boxvet.generate(workspace, "cut-and-paste", pool="pasted", count=2)
    propose(workspace, noise_folder(tmp_path / "generated", 2), boxes=Boxes.from_rows())
    assert [upstream_real_images(workspace, pool) for pool in ("real", "pasted", "gen")] == [0, 4, 4]

    (workspace.root / "boxvet.toml").write_text("[designs]\nupstream_real_images = {gen = 1, pasted = 1}\n")
    stated = boxvet.Workspace(workspace.root)
    assert [upstream_real_images(stated, pool) for pool in ("pasted", "gen")] == [4, 4]
    set_teacher_origin(workspace, "adopted from coco.pt")
    assert [upstream_real_images(own, "gen") for own in (workspace, stated)] == [4, 1]
