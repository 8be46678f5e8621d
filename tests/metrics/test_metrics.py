"""The dataset metrics against the reference's numbers and against other libraries."""

import json
import math

import numpy as np
import pytest
from helpers import CASES_FOLDER, ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats
from scipy.spatial.distance import cdist, jensenshannon

import boxvet
from boxvet.boxes import Boxes
from boxvet.metrics import METRICS, Layout, arrays, compare, compare_boxes, nearest
from boxvet.metrics.catalogue import BOX_METRICS, EMBEDDING_METRICS
from boxvet.metrics.layouts import strata_distance

CASES = CASES_FOLDER / "metrics"
EXPECTED = json.loads((CASES / "expected.json").read_text())
COUNTS = {"precision": 1 / 180, "recall": 1 / 180, "density": 1 / 180, "coverage": 1 / 180, "authpct": 100 / 180}
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def clouds(random, sizes, dimensions):
    mixing = random.normal(size=(dimensions, dimensions)) / np.sqrt(dimensions)
    return [
        random.normal(0.1 * index, 1 + 0.1 * index, (size, dimensions)) @ mixing for index, size in enumerate(sizes)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", EXPECTED)
def test_the_references_numbers(name, seed):
    sets = np.load(CASES / "embeddings.npz")
    scores = boxvet.metrics.compare(sets["real"], sets[name], sets["held_out"], seed)
    assert list(scores) == list(EMBEDDING_METRICS) and scores.keys() == EXPECTED[name].keys()
    for metric, expected in EXPECTED[name].items():
        if expected is None:
            assert math.isnan(scores[metric]) and "cell" in scores.reasons[metric]
        elif isinstance(expected, dict):
            tolerance = 0.3 if metric.startswith("ct") else 4 * expected["sd"]
            assert scores[metric] == pytest.approx(expected["mean"], abs=tolerance), metric
        else:
            tolerance = {"rel": 1e-2 if metric.startswith("fls") else 1e-4, "abs": COUNTS.get(metric, 1e-6)}
            assert scores[metric] == pytest.approx(expected, **tolerance), metric


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "dimensions"), [((300, 300), 40), ((60, 60), 100), ((4500, 4200), 24), ((30, 200), 64)]
)
def test_agreement_with_torch_fidelity_prdc_and_scipy(sizes, dimensions):
    import prdc
    import torch
    from torch_fidelity import metric_fid, metric_kid, metric_prc

    real, synthetic = clouds(np.random.default_rng(sizes), sizes, dimensions)
    ours, tensors = compare(real, synthetic), [torch.from_numpy(points) for points in (synthetic, real)]
    for name, value in prdc.compute_prdc(real, synthetic, nearest_k=5).items():
        assert ours[name] == pytest.approx(value, abs=5e-4)
    theirs = metric_prc.prc_features_to_metric(*tensors, prc_neighborhood=5, verbose=False)
    assert (ours["precision"], ours["recall"]) == pytest.approx((theirs["precision"], theirs["recall"]), abs=5e-4)

    (fid,) = metric_fid.fid_statistics_to_metric(*map(metric_fid.fid_features_to_statistics, tensors), False).values()
    first, second = np.cov(real.T), np.cov(synthetic.T)
    gap = np.square(real.mean(0) - synthetic.mean(0)).sum()
    by_root = gap + np.trace(first + second) - 2 * np.sqrt(linalg.eigvals(first @ second)).real.sum()
    assert [fid, by_root] == pytest.approx([ours["fd"]] * 2, rel=1e-4)
    kid = metric_kid.kid_features_to_metric(*tensors, kid_subset_size=min(1000, *sizes), verbose=False)
    mean, spread = kid.values()
    assert ours["kd"] == pytest.approx(mean, rel=1e-6, abs=spread * 0.5)


@pytest.mark.slow
@settings(max_examples=25)
@given(seeds)
def test_blocks_change_nothing(random):
    real, synthetic, held_out = clouds(random, random.integers(70, 100, 3), int(random.integers(2, 12)))
    whole = compare(real, synthetic, held_out)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays.blocks, "__defaults__", (23,))
        assert compare(real, synthetic, held_out) == pytest.approx(whole, rel=1e-6, nan_ok=True)
        found, table = nearest(real, synthetic), cdist(synthetic, real)
    assert (found.index == table.argmin(axis=1)).all() and found.distance == pytest.approx(table.min(axis=1))


@pytest.mark.parametrize("size", [50, 4200])
def test_a_set_against_itself_far_from_the_origin(size):
    points = np.random.default_rng(0).normal(100, 1, (size, 16)).astype(np.float32)
    scores = compare(points, points, only=["fd", "precision", "recall", "density", "coverage", "authpct", "sw_approx"])
    expected = {"fd": 0, "precision": 1, "recall": 1, "density": 1, "coverage": 1, "authpct": 0, "sw_approx": 0}
    assert scores == pytest.approx(expected, abs=1e-3)
    assert not nearest(points, points).distance.any()


def test_the_same_seed_gives_the_same_numbers():
    sets = clouds(np.random.default_rng(0), (1100, 150, 150), 8)
    assert compare(*sets, seed=3) == compare(*sets, seed=3) != compare(*sets, seed=4)
    assert compare(*sets, seed=3, only=["kd"]) == {"kd": compare(*sets, seed=3)["kd"]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("real_count", [0, 1, 2, 5, 6, 70])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 6, 70])
@pytest.mark.parametrize("held_out_count", [0, 1, 70])
def test_too_few_images_give_nan_with_a_reason(real_count, count, held_out_count):
    scores = compare(*clouds(np.random.default_rng(0), (real_count, count, held_out_count), 80))
    assert len(scores) == 13 and {name for name in scores if not math.isfinite(scores[name])} == set(scores.reasons)
    assert ("fd" in scores.reasons) == (min(real_count, count) < 2)


@pytest.mark.filterwarnings("error")
def test_constant_features_and_near_collapse():
    real, synthetic, held_out = clouds(np.random.default_rng(0), (150, 150, 150), 8)
    assert set(compare(real, np.ones((150, 8)), held_out).reasons.values()) == {
        "the features of the synthetic images are constant"
    }
    assert "the same" in compare(real, synthetic[np.arange(150) % 2], held_out).reasons["ct_modified"]
    padded = [np.hstack([points, np.zeros((150, 1))]) for points in (real, synthetic, held_out)]
    assert compare(*padded)["fls"] == pytest.approx(compare(real, synthetic, held_out)["fls"])


@pytest.mark.parametrize(
    ("synthetic", "message"),
    [
        (np.ones((9, 5)), r"\(images, 4\)"),
        (np.ones(9), "shape"),
        (np.full((9, 4), np.nan), "NaN"),
        ([["a"]], "numbers"),
    ],
)
def test_bad_arrays_are_refused(synthetic, message):
    with pytest.raises(boxvet.BoxvetError, match=message):
        compare(np.eye(4), synthetic)


def layout(*rows, width=1, height=1):
    return Layout.of(Boxes.from_rows(rows), width, height)


def test_box_metrics_by_hand():
    large, tiny, overlapping = [0, 0, 0, 0.5, 0.5], [1, 0.8, 0.8, 0.85, 0.85], [0, 0.1, 0.1, 0.6, 0.6]
    scores = compare_boxes([layout(large), layout(large)], [layout(large), layout(large, tiny, overlapping)])
    assert scores.keys() == BOX_METRICS.keys()
    assert scores["object_count_wass"] == 1 and scores["complexity_wass"] == 2.5
    assert scores["object_count_jsd"] == scores["strata_jsd"] == pytest.approx(jensenshannon([1, 0], [1, 1], 2) ** 2)
    assert scores["difficult_object_ratio_diff"] == 0.75
    assert scores["box_size_wass"] == pytest.approx(0.45 / 4) and scores["box_position_wass"] == pytest.approx(
        0.675 / 4
    )
    assert scores["class_jsd"] == pytest.approx(jensenshannon([1, 0], [3, 1], 2) ** 2)
    assert compare_boxes([layout(large)], [layout(large, width=2)])["box_shape_wass"] == pytest.approx(math.log(2))
    empty = compare_boxes([layout(large)], [layout()])
    assert empty["object_count_jsd"] == 1 and empty.reasons["class_jsd"] == "the synthetic images have no box"


@given(seeds)
def test_count_metrics_against_scipy(random):
    counts = [random.poisson(mean, 30) for mean in (2, 3)]
    scores = compare_boxes(*([layout(*[[0, 0, 0, 1, 1]] * count) for count in side] for side in counts))
    assert scores["object_count_wass"] == pytest.approx(stats.wasserstein_distance(*counts))
    assert scores["object_count_jsd"] == pytest.approx(
        jensenshannon(*(np.bincount(c, minlength=30) for c in counts), 2) ** 2
    )


def test_strata_tell_another_mix_of_scenes_from_another_look():
    random, kinds = np.random.default_rng(0), [layout([0, 0, 0, 1, 1]), layout([0, 0, 0, 0.05, 0.05])]

    def images(small_share, shift=0):
        small = random.random(300) < small_share
        return random.normal(shift, 1, (300, 8)) + 2 * small[:, None], [kinds[int(is_small)] for is_small in small]

    real, other_mix, other_look = images(0.2), images(0.8), images(0.2, shift=1)
    assert compare(real[0], other_mix[0], only=["kd"])["kd"] > 10
    assert abs(strata_distance(*real, *other_mix, 0)) < 1 < strata_distance(*real, *other_look, 0)


def test_the_manual_gives_each_metrics_direction_and_meaning():
    page = (ROOT / "docs" / "metrics.md").read_text()
    assert [
        name for name, metric in METRICS.items() if f"| `{name}` | {metric.meaning} | {metric.better} |" not in page
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(1001, 1000), (2300, 700), (10_001, 1200)])
def test_kd_of_large_sets_is_the_mean_over_its_subsets(sizes):
    first, second = (np.random.default_rng(size).normal(size / 5000, size=(size, 4)) for size in sizes)
    random, each = np.random.default_rng(3), []
    for _ in range(100):
        x, y = (own[random.choice(len(own), min(len(own), 1000), replace=False)] for own in (first, second))
        xx, yy, xy = (np.square(base := a @ b.T / 4 + 1) * base for a, b in ((x, x), (y, y), (x, y)))
        within = [(own.sum() - own.trace()) / (len(own) * (len(own) - 1)) for own in (xx, yy)]
        each.append(sum(within) - 2 * xy.mean())
    assert compare(first, second, seed=3, only=["kd"])["kd"] == pytest.approx(np.mean(each), rel=1e-5)
