"""Each statistic against another computation of it, and against truths that were planted."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from analysis_cases import EFFECTS, LAWS, following, one
from scipy import stats
from tables import METRICS, grid, power_laws, with_control

from boxvet import BoxvetError
from boxvet.analysis import analyse


@pytest.fixture
def random():
    return np.random.default_rng(0)


def points(runs):
    return runs[runs["generator"] != "real"].groupby(["generator", "ratio"], as_index=False).mean(numeric_only=True)


@pytest.mark.parametrize(("before", "after", "text"), [(0.4562, 0.4910, "+0.0348, +7.6%"), (0.1599, 0.2088, "+30.6%")])
def test_the_papers_gains(before, after, text):
    found = analyse(pd.DataFrame({"generator": ["real", "dit"], "ratio": [0, 1], "map": [before, after]}))
    assert text in " ".join(found.verdicts[0].sentences) and found.verdicts[0].gain == "too few runs to tell"
    assert found.verdicts[0].next_step.startswith("Train 3 seeds of the baseline, dit at ratio 1 and its control")


def test_the_winner_is_picked_on_validation():
    runs = {"generator": ["real", "a", "b"], "ratio": [0, 1, 1], "map": [0.4, 0.5, 0.45], "val_map": [0.4, 0.41, 0.6]}
    best = analyse(pd.DataFrame(runs)).tables["best"]
    assert list(zip(best["picked_on"], best["generator"], strict=True)) == [("validation", "b"), ("test", "a")]


def test_intervals_over_seeds_and_the_control(random):
    runs = grid(random, EFFECTS, seeds=4).replace({"generator": {"g0": "repeated-real"}})
    found = analyse(runs.sample(frac=1, random_state=0))
    row = one(found.tables["gains"], generator="g4", ratio=0.5)
    cell, baseline = (
        runs.query(query)["map"].to_numpy() for query in ("generator == 'g4' and ratio == 0.5", "ratio == 0")
    )
    control = runs.query("generator == 'repeated-real' and ratio == 0.5")["map"].to_numpy()
    assert (row["seed_low"], row["seed_high"]) == pytest.approx(stats.ttest_rel(cell, baseline).confidence_interval())
    assert (row["control_low"], row["control_high"]) == pytest.approx(
        stats.ttest_rel(cell, control).confidence_interval()
    )
    assert row["seed_sd"] == pytest.approx(np.std(cell - baseline, ddof=1))
    assert found.verdicts[0].gain == "gain" and "over the control" in " ".join(found.verdicts[0].sentences)
    assert set(found.tables["correlations"]["n"]) == {35}


def test_a_gain_that_another_test_set_could_undo_is_not_claimed(random):
    runs = with_control(random, grid(random, EFFECTS)).assign(run=lambda table: table.index.astype(str))
    for spread, verdict in ((0.001, "gain"), (0.2, "no gain beyond noise")):
        resampled = {("signs", run.run): random.normal(run.map, spread, 1000) for run in runs.itertuples()}
        found = analyse(runs, resampled, {("signs", "g5"): 0.3})
        assert found.verdicts[0].gain == verdict
    row = one(found.tables["gain-per-hour"], generator="g5")
    assert row["gain_per_hour"] == pytest.approx(row["over_control"] / (0.3 * 200 * row["ratio"] / 60))


def test_correlations_and_their_q(random):
    from statsmodels.formula.api import ols
    from statsmodels.stats.multitest import multipletests

    runs = {name: grid(random, EFFECTS, slope=0.02, dataset=name) for name in ("signs", "plants")}
    tables = analyse(pd.concat([*runs.values(), grid(random, init="pretrained")])).tables
    table, own = tables["correlations"], points(runs["plants"])
    left = {name: ols(f"{name} ~ ratio", own).fit().resid for name in ("kd_dinov2", "map")}
    for view, pair in {"raw": (own["kd_dinov2"], own["map"]), "residual": left.values()}.items():
        for method, test in {"pearson": stats.pearsonr, "spearman": stats.spearmanr}.items():
            row = one(table, dataset="plants", metric="kd_dinov2", view=view, method=method)
            assert (row["r"], row["p"]) == pytest.approx(tuple(test(*pair)))
    family = table.query("init == 'scratch' and view == 'residual' and method == 'spearman'")
    assert len(family) == 12 and list(family["q"]) == pytest.approx(multipletests(family["p"], method="fdr_bh")[1])

    row, fit = (
        one(tables["robustness"], dataset="plants", metric="kd_dinov2"),
        ols("map ~ kd_dinov2 + C(ratio)", own).fit(),
    )
    assert (row["coefficient"], row["p"]) == pytest.approx((fit.params["kd_dinov2"], fit.pvalues["kd_dinov2"]))
    assert row["spearman_at_0.5"] == pytest.approx(
        own[own["ratio"] == 0.5].corr("spearman", numeric_only=True)["map"]["kd_dinov2"]
    )


def test_the_permutation_test_by_brute_force(random):
    runs = grid(random, EFFECTS[:5], ratios=(0.25, 1))
    own = points(runs)
    within = own[[*METRICS, "map"]] - own.groupby("ratio")[[*METRICS, "map"]].transform("mean")
    scores = within["map"].to_numpy().reshape(5, 2)
    found = np.abs(
        [
            stats.spearmanr(within[list(METRICS)], scores[list(order)].ravel())[0][-1, :-1]
            for order in itertools.permutations(range(5))
        ]
    )
    table = analyse(runs).tables["permutations"]
    assert list(table["p"]) == pytest.approx((found >= found[0] - 1e-9).mean(axis=0))
    assert list(table["p_any"]) == pytest.approx((found.max(axis=1)[:, None] >= found[0] - 1e-9).mean(axis=0))


def test_a_metric_that_follows_the_ratio_loses_its_star_and_one_that_follows_the_generator_keeps_it(random):
    runs = grid(random, EFFECTS, slope=0.08, seeds=1)
    runs["kd_inception"] = -following(runs, EFFECTS) + random.normal(0, 0.003, len(runs))
    runs["fd_dinov2"] = runs["ratio"] + random.normal(0, 0.05, len(runs))
    runs["class_jsd"] = 0.3 * runs["ratio"] + 0.1
    found = analyse(runs)
    q = found.tables["correlations"].query("method == 'spearman'").set_index(["metric", "view"])["q"]
    assert q["fd_dinov2", "raw"] < 0.05 < q["fd_dinov2", "residual"] and q["kd_inception", "residual"] < 0.05
    assert q["class_jsd", "raw"] < 0.05 and math.isnan(q["class_jsd", "residual"])
    assert found.verdicts[0].metrics == ["kd_inception"]
    right = found.tables["composite"].set_index("predictor")["right"]
    assert right["random pick"] == 0.5 and right["best single metric"] > 0.9 and right["composite"] > 0.7


@pytest.mark.slow
def test_the_composite_is_judged_on_what_it_has_not_seen(random):
    right = [analyse(grid(random, random.normal(0, 0.02, 6), seeds=1)).tables["composite"]["right"] for _ in range(25)]
    assert np.mean(right, axis=0) == pytest.approx([0.5] * 3, abs=0.12)
    runs = pd.concat([grid(random, EFFECTS, dataset=name, seeds=1) for name in "abc"])
    runs["kd_inception"] = following(runs, EFFECTS) * np.where(runs["dataset"] == "c", -1, 1)
    table = analyse(runs).tables["composite"].query("dataset == 'c' and predictor == 'best single metric'")
    assert list(table["held_out"]) == ["generators", "dataset"] and list(table["right"].round()) == [1, 0]


def test_screening_by_hand():
    rows = [
        ("a", 0.25, 0.5, 1, -3),
        ("b", 0.25, 0.4, 2, 1),
        ("c", 0.25, 0.3, 3, 2),
        ("a", 1, 0.5, 1, 1),
        ("b", 1, 0.6, 1, 1),
        ("c", 1, 0.3, 3, 1),
        ("a", 1.5, 0.1, 1, 9),
        ("b", 1.5, 0.9, 2, 0),
    ]
    runs = pd.DataFrame(rows, columns=["generator", "ratio", "map", "kd_value_inception", "ct_dinov2"])
    table = analyse(runs.assign(recall_dinov2=runs["kd_value_inception"])).tables["screening"].set_index("metric")
    tau = (1 + 2 / math.sqrt(6)) / 2
    assert list(table.loc["kd_inception", ["tau", "top1", "regret"]]) == pytest.approx([tau, 0.75, 0.025])
    assert list(table.loc["recall_dinov2", ["tau", "top1", "regret"]]) == pytest.approx([-tau, 0, 0.25])
    assert list(table.loc["ct_dinov2", ["tau", "top1", "regret", "budgets"]]) == pytest.approx([-1 / 3, 0, 0.1, 1])


def test_the_papers_saving_from_a_known_power_law(random):
    found = analyse(power_laws(random, LAWS))
    row = one(found.tables["savings"], real_share=0.1, target="map50")
    assert (round(row["total_needed"]), round(row["real_needed"]), round(row["saved"], 2), row["flag"]) == (
        7783,
        778,
        0.71,
        "",
    )
    assert row["gamma"] == pytest.approx(-0.25) and "a saving of 71%" in found.verdicts[0].sentences[1]
    assert one(found.tables["savings"], real_share=0.1, target="ap50_car")["saved"] == row["saved"]
    flags = found.tables["savings"].query("target == 'map50'").set_index("real_share")["flag"]
    assert dict(flags) == {0: "never", 0.05: "extrapolated", 0.1: "", 1: ""}


@pytest.mark.slow
def test_the_interval_of_a_saving_covers_it(random):
    rows = [
        one(analyse(power_laws(random, LAWS, noise=0.01)).tables["savings"], real_share=0.1, target="map50")
        for _ in range(40)
    ]
    assert sum(row["saved_low"] < 1 - 778.3 / 2727 < row["saved_high"] for row in rows) >= 34
    assert np.mean([row["saved_high"] - row["saved_low"] for row in rows]) < 0.12


def test_strategies(random):
    scores = {
        "real-only": random.normal(0.4, 0.01, 5),
        "mixed": random.normal(0.5, 0.01, 5),
        "pretrain-finetune": random.normal(0.45, 0.01, 5),
    }
    rows = [
        ("real" if name == "real-only" else "renderer", 1, "strategies", name, *run)
        for name, own in scores.items()
        for run in enumerate(own)
    ]
    table = analyse(pd.DataFrame(rows, columns=["generator", "ratio", "design", "strategy", "seed", "map"])).tables[
        "strategies"
    ]
    row = one(table, comparison="pretrain-finetune less mixed")
    assert (row["low"], row["high"]) == pytest.approx(
        stats.ttest_rel(scores["pretrain-finetune"], scores["mixed"]).confidence_interval()
    )


@pytest.mark.slow
def test_noise_with_an_effect_for_each_generator_is_seldom_called_a_finding(random):
    """A short version of benchmarks/bench_report.py. No generator helps, and no metric knows which harm."""
    grids = (grid(random, random.normal(0, 0.02, 6).clip(max=0), ratios=(0.25, 0.5, 1)) for _ in range(60))
    found = [analyse(with_control(random, runs)) for runs in grids]
    assert sum(each.verdicts[0].gain == "gain" or bool(each.verdicts[0].metrics) for each in found) <= 5
    assert sum((each.tables["correlations"].query("view == 'residual'")["q"] < 0.05).any() for each in found) > 15


def test_what_cannot_be_compared_is_left_out_and_named(random):
    runs = grid(random, EFFECTS, seeds=1).assign(recipe="r1", class_jsd=0.5)
    clean = analyse(runs.drop(index=[5, 9, 12]))
    untidy = pd.concat(
        [runs, runs.loc[[3]], runs.loc[[5]].assign(map=0.9), runs.loc[[7]].assign(recipe="r2", map=0.9)],
        ignore_index=True,
    )
    untidy.loc[9, "map"], untidy.loc[12, "design"], untidy.loc[0, "generator"] = math.nan, "other", "Real"
    untidy[["map", "map50", "val_map", "ratio"]] *= 100
    found = analyse(untidy, recipes=["r1"])
    for name in ("gains", "correlations", "permutations"):
        pd.testing.assert_frame_equal(found.tables[name], clean.tables[name], check_dtype=False)
    said = " ".join(found.notes)
    for part in (
        "Scores were given in percent",
        "Ratios were",
        "row 43): each repeats",
        "(row 5, row 44)",
        "another recipe",
        "(row 9): no score",
        "3 mixes of the grid are missing",
        "uncorrelated with anything: class_jsd",
    ):
        assert part in said


def test_one_generator_no_baseline_and_mixed_units(random):
    runs = grid(random, [0.05])
    assert "that takes 5, and there are 1" in analyse(runs).verdicts[0].sentences[-1]
    assert "no baseline" in analyse(runs[runs["ratio"] > 0]).verdicts[0].sentences[0]
    runs.loc[4, "map"] = 45.1
    with pytest.raises(BoxvetError, match="mixes percent and shares"):
        analyse(runs)


def test_tables_that_other_people_make(random):
    runs = grid(random, EFFECTS).assign(kd_inception=lambda table: -following(table, EFFECTS))
    expected = analyse(runs)
    baselines = [runs[:3].assign(generator=name, kd_dinov2=number) for number, name in enumerate(("g0", "g1"))]
    theirs = pd.concat([*baselines, runs[3:]]).drop(columns=["design", "seed", "n_real", "n_synthetic"])
    found = analyse(
        theirs.assign(ratio=100 * theirs["ratio"], recall=theirs["map"], **{"mAP@0.5": theirs["map50"], "by": "me"})
    )
    assert found.verdicts == expected.verdicts and expected.verdicts[0].metrics == ["kd_inception"]
    assert "recall, mAP@0.5, by" in " ".join(found.notes)

    savings = power_laws(random, LAWS)
    assert analyse(savings.drop(columns=["design", "map"])).verdicts == analyse(savings).verdicts
    assert analyse(savings.query("n_real < 900")).tables["savings"].empty


def test_holes_in_the_grid_cost_only_their_part(random):
    runs = grid(random, [*EFFECTS, 0]).assign(kd_inception=lambda table: -following(table, [*EFFECTS, 0]))
    runs = runs.query("generator != 'g6' or ratio == 1").copy()
    runs.loc[(runs["generator"] == "g2") & (runs["ratio"] == 0.5), [*METRICS, "kd_inception"]] = math.nan
    found = analyse(runs)
    assert found.verdicts[0].metrics == ["kd_inception"]
    assert list(found.tables["permutations"].iloc[0][["generators", "ratios"]]) == [6, 6]
    assert (
        "Too few runs to tell whether a metric"
        in analyse(runs.query("ratio in (0, 1) and generator < 'g5'")).verdicts[0].sentences[-1]
    )


def test_repeating_the_best_mix_settles_the_verdict_though_another_then_leads(random):
    repeated = "generator == 'real' or (generator in ('g5', 'repeated-real') and ratio == 1)"
    runs = with_control(random, grid(random, EFFECTS)).query(f"seed == 0 or {repeated}").copy()
    runs.loc[(runs["generator"] == "g5") & (runs["ratio"] == 0.5), "val_map"] = 0.6
    (verdict,) = analyse(runs).verdicts
    assert verdict.gain == "gain" and "several seeds and a control, g5 at ratio 1," in verdict.sentences[1]
