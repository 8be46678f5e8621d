"""What the verdict may and may not claim."""

import math

import numpy as np
import pandas as pd
import pytest
from analysis_cases import EFFECTS, LAWS, following, one
from tables import METRICS, grid, power_laws, with_control

from boxvet import BoxvetError
from boxvet.analysis import analyse
from boxvet.analysis.cleaning import clean, points_of
from boxvet.analysis.permutations import permutations
from boxvet.analysis.report.figures import figures


@pytest.fixture
def random():
    return np.random.default_rng(0)


def three_arms(random, baseline, control, mix, noise=0.01):
    scores = {"real": baseline, "repeated-real": control, "pasted": mix}
    rows = [
        {"generator": name, "ratio": float(name != "real"), "seed": seed, "map": abs(random.normal(score, noise))}
        for name, score in scores.items()
        for seed in range(3)
        if score is not None
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("scores", "gain", "headline"),
    [
        ((0.43, 0.56, 0.56), "no gain beyond noise", "No gain beyond noise over repeating the real images."),
        ((0.43, 0.56, 0.65), "gain", "Synthetic data helps."),
        ((0.43, 0.30, 0.42), "no gain beyond noise", "No gain beyond noise."),
        ((0.43, None, 0.65), "too few runs to tell", "there is no control."),
    ],
)
def test_help_is_claimed_only_over_both_the_control_and_the_baseline(scores, gain, headline, random):
    (verdict,) = analyse(three_arms(random, *scores)).verdicts
    assert verdict.gain == gain and verdict.sentences[0].endswith(headline)


def test_a_control_with_one_seed_or_at_another_ratio_proves_nothing(random):
    runs = three_arms(random, 0.43, 0.45, 0.65)
    is_control = runs["generator"] == "repeated-real"
    for table in (runs[~is_control | (runs["seed"] == 0)], runs.assign(ratio=runs["ratio"].mask(is_control, 0.5))):
        (verdict,) = analyse(table).verdicts
        assert verdict.gain == "too few runs to tell" and "control for pasted at ratio 1" in verdict.next_step


def test_a_gain_over_the_control_that_another_test_set_could_undo_is_not_claimed(random):
    runs = three_arms(random, 0.2, 0.55, 0.65).assign(run=lambda table: table.index.astype(str))
    resampled = {("results", run.run): random.normal(run.map, 0.1, 1000) for run in runs.itertuples()}
    assert analyse(runs).verdicts[0].gain == "gain"
    assert "another test set could undo it" in analyse(runs, resampled).verdicts[0].sentences[-1]


@pytest.mark.slow
def test_images_that_are_worth_as_much_as_repeated_real_ones_are_seldom_said_to_help(random):
    """A short version of benchmarks/bench_report.py."""
    grids = (grid(random, [0, 0], slope=0.1, ratios=(0.5, 1)).drop(columns=list(METRICS)) for _ in range(30))
    found = [analyse(with_control(random, runs, slope=0.1)) for runs in grids]
    assert all(each.tables["best"]["sure_low"].min() > 0 for each in found), "every one beats the baseline"
    assert sum(each.verdicts[0].gain == "gain" for each in found) <= 1


def test_no_gain_is_shown_where_nothing_was_learnt(random):
    found = analyse(three_arms(random, 0.001, 0.001, 0.002, noise=1e-6))
    (verdict,) = found.verdicts
    assert verdict.gain == "too few runs to tell" and "learnt nothing" in verdict.sentences[0]
    assert "%" not in " ".join(verdict.sentences) and found.tables["gains"]["relative_gain"].isna().all()

    (verdict,) = analyse(three_arms(random, 0.001, 0.002, 0.3, noise=1e-4)).verdicts
    assert verdict.gain == "gain" and "%" not in " ".join(verdict.sentences)
    savings = power_laws(random, LAWS)
    assert analyse(savings.assign(map50=savings["map50"] / 1000, ap50_car=0)).tables["savings"].empty


@pytest.mark.parametrize(
    ("upstream", "saved", "said"),
    [
        (math.nan, 0.71, "If its images and labels owe nothing to the real ones"),
        (0, 0.71, "a saving of 71%"),
        # 1,000 upstream, and those of the 778 in training that are not among them.
        (1000, 1 - (1000 + 778 * 1727 / 2727) / 2727, "Counting the 1000"),
        (2727, 0, "saves nothing, as its teacher or generator used all 2727"),
    ],
)
def test_savings_count_the_real_images_that_the_teacher_or_generator_used(upstream, saved, said, random):
    runs = power_laws(random, LAWS)
    found = analyse(runs.assign(n_real_upstream=np.where(runs["generator"] == "real", 0, upstream)))
    row = one(found.tables["savings"], real_share=0.1, target="map50")
    assert (row["saved"], row["saved_high"]) == pytest.approx((saved, saved), abs=0.005)
    assert round(row["saved_in_training"], 2) == 0.71 and said in " ".join(found.verdicts[0].sentences)


def test_training_on_synthetic_images_alone_saves_nothing_if_they_were_made_from_the_real_ones(random):
    runs = power_laws(random, {1: LAWS[1], 0: LAWS[0.1]}).assign(n_real_upstream=2727)
    found = analyse(runs)
    assert one(found.tables["savings"], real_share=0, target="map50")["saved"] == 0
    assert "100%" not in " ".join(found.verdicts[0].sentences)


@pytest.mark.slow
def test_no_metric_predicts_comes_with_the_correlation_that_would_have_been_found(random):
    effects = random.normal(0, 0.02, 7)
    runs = grid(random, effects, seeds=1, ratios=(0.25, 0.5, 1))
    found = analyse(runs)
    detectable = found.tables["permutations"]["r_detectable"].iloc[0]
    assert f"would find a true correlation of {detectable:g} at least 80%" in found.verdicts[0].sentences[-1]

    points = points_of(clean(runs)[0])
    signal = points["map"] - points.groupby("ratio")["map"].transform("mean")

    def is_found(correlation):
        noise = following(points, random.normal(size=7)) + random.normal(0, 0.3, len(points))
        planted = correlation * signal / signal.std() + math.sqrt(1 - correlation**2) * noise / noise.std()
        return permutations(points.assign(planted=planted), 0.025)["p_any"].iloc[-1] <= 0.025

    assert sum(is_found(detectable) for _ in range(20)) >= 13
    assert sum(is_found(detectable - 0.3) for _ in range(10)) <= 5


def test_more_generators_could_find_a_weaker_correlation(random):
    tests = [analyse(grid(random, random.normal(0, 0.02, count), seeds=1)).tables["permutations"] for count in (6, 20)]
    few, many = (table.iloc[0] for table in tests)
    assert many["r_detectable"] < 0.85 < few["r_detectable"] and many["power_at_half"] > few["power_at_half"]


@pytest.mark.parametrize(
    ("generators", "ratios", "has_stars"),
    [(1, (0.25, 0.5, 1), False), (3, (1,), False), (4, (0.5, 1), False), (6, (0.5, 1), True)],
)
def test_no_stars_beside_a_verdict_of_too_few_generators(generators, ratios, has_stars, random):
    runs = grid(random, EFFECTS[:generators], slope=0.05, ratios=ratios)
    found = analyse(runs.assign(kd_dinov2=-runs["map"]))
    heatmaps = [figure for section, _, figure in figures(found) if section == "correlations"]
    texts = [text.get_text() for figure in heatmaps for axes in figure.axes for text in axes.texts]
    assert any("*" in text for text in texts) == found.tables["correlations"]["star"].any() == has_stars
    assert ("Too few generators" in " ".join(found.verdicts[0].sentences)) != has_stars


def test_a_perfect_ranking_of_three_points_is_as_likely_as_one_in_three(random):
    runs = grid(random, EFFECTS[:3], ratios=(1,))
    table = analyse(runs.assign(kd_dinov2=runs["map"])).tables["correlations"]
    assert one(table, metric="kd_dinov2", view="raw", method="spearman")["p"] == pytest.approx(1 / 3)


def test_the_last_recipe_of_a_table_is_judged_though_an_earlier_one_has_more_runs(random):
    earlier = with_control(random, grid(random, EFFECTS)).assign(recipe="long")
    later = grid(random, [0.0], seeds=1, ratios=(1,)).assign(recipe="short")
    runs = pd.concat([earlier, later])
    found = analyse(runs)
    assert set(found.runs["recipe"]) == {"short"} and "another recipe (long)" in found.notes[0]
    assert analyse(runs, recipes=["long"]).verdicts[0].gain == "gain"
    with pytest.raises(BoxvetError, match="takes one of these: long, short"):
        analyse(runs, recipes=["other"])
