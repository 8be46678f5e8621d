"""Thresholds, certificates and spares in the ledger, with a simulated annotator and no server."""

import json
import shutil
from collections import Counter
from functools import partial

import pytest
from helpers import cli, manifest, pool_labels, read_csv, small_dataset, states
from known_pools import ELSEWHERE, OBJECT, always_wrong, false_alarms, known_pool, mostly_right, next_in_queue, review
from ledger_edits import fix_threshold

import boxvet
from boxvet.boxes import Boxes
from boxvet.labeling.policy.certificate import current_bound
from boxvet.labeling.pool.contents import state_counts
from boxvet.pipeline.demo import simulated
from boxvet.pipeline.studies.mixes import Mixer


def pool(workspace):
    return boxvet.status(workspace)["pools"]["gen"]


def sample_number(workspace):
    return workspace.ledger.samples.find("gen").number


def with_state(workspace, state):
    return [source for source, own in states(workspace).items() if own == state]


def configure(workspace, text):
    (workspace.root / "boxvet.toml").write_text(text)
    return boxvet.Workspace(workspace.root)


@pytest.fixture
def certified(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 300, max_error=0.05)
    review(workspace, truth)
    assert state_counts(workspace, "gen")["certified"] > 150
    return workspace, truth


@pytest.mark.slow
def test_by_default_no_unseen_image_reaches_a_pool(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 300)
    served = review(workspace, truth, 290)
    assert all(len(truth[source]) == 2 for source in served[:25])
    assert set(pool_labels(workspace)) == set(served)
    assert (pool(workspace)["finished"], pool(workspace)["bound"], pool(workspace)["open"]) == (False, None, 10)


def test_a_certificate_finishes_the_audit_and_its_images_stay_distinguishable(certified, tmp_path):
    workspace, truth = certified
    unseen, status = with_state(workspace, "certified"), pool(workspace)
    assert status["finished"] and status["usable"] == 300 and status["bound"]["certified"] == len(unseen)
    assert sum(len(truth[source]) == 2 for source in unseen) <= 15
    assert status["bound"]["error_at_most"] <= 0.05
    assert pool_labels(workspace)[unseen[0]] == [pytest.approx([0, 0.25, 0.25, 0.3, 0.3])]
    assert manifest(workspace)[unseen[0]]["annotator"] == ""
    assert (
        "Certified: at most 5% of the pool is wrong, with 95% confidence" in cli("-w", workspace.root, "status").output
    )

    (folder,) = boxvet.mix(workspace, ratios=[75])
    assert {row["source"] for row in read_csv(folder / "manifest.csv") if row["state"] == "certified"} == set(unseen)
    boxvet.export(workspace, tmp_path / "out", pool="gen")
    assert len(read_csv(tmp_path / "out/certified.csv")) == len(unseen)


@pytest.mark.slow
def test_repeated_pulls_change_nothing(certified):
    workspace, _ = certified
    before = (states(workspace), current_bound(workspace, "gen"))
    for _ in range(3):
        boxvet.pull_reviewed(workspace)
        boxvet.prelabel(workspace, pool="gen", push=False)
    assert (states(workspace), current_bound(workspace, "gen")) == before


def test_later_edits_take_a_certificate_back(certified):
    workspace, _ = certified
    accepted, unseen = with_state(workspace, "accepted"), with_state(workspace, "certified")
    simulated.review_without_server(workspace, "gen", accepted, dict.fromkeys(accepted, Boxes.from_rows([ELSEWHERE])))
    boxvet.pull_reviewed(workspace)
    assert with_state(workspace, "pending") == unseen
    assert not set(pool_labels(workspace)) & set(unseen)


@pytest.mark.slow
def test_a_tighter_bound_reopens_the_audit_and_none_sends_everything(certified):
    workspace, truth = certified
    assert boxvet.prelabel(workspace, pool="gen", push=False, max_error=0.01).awaiting_review > 150
    assert boxvet.prelabel(workspace, pool="gen", push=False, max_error=0.05).awaiting_review == 0
    done = boxvet.prelabel(workspace, pool="gen", push=False, max_error=0)
    assert done.bound is None and len(review(workspace, truth)) == done.awaiting_review > 150


@pytest.mark.slow
def test_a_certified_image_can_be_put_to_a_person(certified):
    workspace, _ = certified
    source = with_state(workspace, "certified")[0]
    assert boxvet.requeue(workspace, [source], pool="gen", push=False) == 1
    assert states(workspace)[source] == "pending"


@pytest.mark.slow
def test_a_few_added_images_are_reviewed_and_many_start_the_sample_again(certified, tmp_path):
    workspace, truth = certified
    few = known_pool(workspace, tmp_path, 12, first=300)
    assert sorted(review(workspace, few)) == sorted(few) and sample_number(workspace) == 1

    many = known_pool(workspace, tmp_path, 300, always_wrong, first=400)
    assert sample_number(workspace) == 2 and not with_state(workspace, "certified")
    review(workspace, truth | many)
    assert len(set(many) & set(with_state(workspace, "certified"))) <= 0.05 * 612


def test_images_added_before_any_answer_cost_the_sample_nothing(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 20, max_error=0.05) | known_pool(workspace, tmp_path, 280, first=20)
    assert len(review(workspace, truth)) < 150 and sample_number(workspace) == 1


def test_answers_out_of_order_do_not_stand_in_for_draws(workspace, tmp_path):
    """Someone picks the easy images from the table. A fifth of the pool is wrong, and nothing shows which."""

    def hidden_errors(index, random):
        return [[*OBJECT, 0.9]], [OBJECT] if index % 5 else [OBJECT, ELSEWHERE]

    truth = known_pool(workspace, tmp_path, 300, hidden_errors, max_error=0.05)
    easy = [source for source in next_in_queue(workspace, 300) if len(truth[source]) == 1]
    for start in range(0, 200, 20):
        simulated.review_without_server(workspace, "gen", easy[start : start + 20], truth)
        assert not state_counts(workspace, "gen")["certified"]


@pytest.mark.slow
def test_a_weak_teacher_is_reported_early_and_the_audit_runs_to_the_end(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 200, always_wrong, max_error=0.05)
    review(workspace, truth, 20)
    assert current_bound(workspace, "gen").too_weak
    assert "too weak" in cli("-w", workspace.root, "pull-reviewed").output
    assert len(review(workspace, truth)) == 180
    assert "No image was certified" in cli("-w", workspace.root, "status").output


@pytest.mark.slow
def test_an_image_with_no_box_is_never_certified(workspace, tmp_path):
    def some_empty(index, random):
        return mostly_right(1, random) if index % 4 else ([], [])

    truth = known_pool(workspace, tmp_path, 400, some_empty, max_error=0.05)
    review(workspace, truth)
    counts = Counter(states(workspace).values())
    assert counts["empty"] == 100 and counts["certified"] > 150


def test_thresholds_follow_the_reviews_unless_the_user_set_one(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 60, false_alarms)
    fixed = next_in_queue(workspace, 60)[-1]
    fix_threshold(workspace, fixed, 0.25)
    first = review(workspace, truth, 20)
    assert pool(workspace)["thresholds"]["building"]["others"] > 0.5
    review(workspace, truth)
    assert set(with_state(workspace, "corrected")) == {*first, fixed}


@pytest.mark.slow
def test_a_sample_starts_again_when_much_better_thresholds_are_found(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 400, false_alarms, max_error=0.05)
    assert len(review(workspace, truth)) < 200
    assert all(len(rows) == 1 for rows in pool_labels(workspace).values())
    assert sample_number(workspace) == 2


def test_a_learned_risk_takes_over_where_confidence_misleads(workspace, tmp_path):
    def small_boxes_are_wrong(index, random):
        box = OBJECT if index % 3 else [0, 0.1, 0.1, 0.15, 0.15]
        return [[*box, random.uniform(0.9, 0.99)]], [OBJECT]

    truth = known_pool(workspace, tmp_path, 240, small_boxes_are_wrong)
    review(workspace, truth, 80)
    assert pool(workspace)["ranking"] == "learned risk"
    review(workspace, truth, 80)
    assert len(with_state(workspace, "corrected")) == 80


def test_only_needed_reviews_the_prefix_that_a_full_audit_would_mix(tmp_path):
    workspace = boxvet.init(small_dataset(tmp_path / "real"), tmp_path / "workspace")
    workspace = configure(workspace, "[mix]\nratios = [1, 5]\n")
    truth = known_pool(workspace, tmp_path, 100)
    truth |= dict.fromkeys(list(truth)[::4]) | dict.fromkeys(list(truth)[1::8], Boxes.from_rows())
    everything = boxvet.Workspace(shutil.copytree(workspace.root, tmp_path / "everything"))
    review(everything, truth)

    assert boxvet.prelabel(workspace, pool="gen", push=False, only_needed=True).awaiting_review == 20
    assert 20 < len(review(workspace, truth)) < 50
    assert (pool(workspace)["usable"], pool(workspace)["finished"]) == (20, True)
    assert Mixer(workspace).draw("gen", 5).digest == Mixer(everything).draw("gen", 5).digest
    with pytest.raises(boxvet.BoxvetError, match="spare images"):
        boxvet.mix(workspace, ratios=[8])

    workspace = configure(workspace, "[mix]\nratios = [8]\n")
    assert boxvet.pull_reviewed(workspace).states["gen"]["pending"] == 12
    review(workspace, truth)
    assert Mixer(workspace).draw("gen", 8).digest == Mixer(everything).draw("gen", 8).digest
    assert boxvet.prelabel(workspace, pool="gen", push=False, only_needed=False).awaiting_review > 30


@pytest.mark.slow
def test_only_needed_with_a_bound_tops_up_without_a_new_sample(workspace, tmp_path):
    workspace = configure(workspace, "[mix]\nratios = [75]\n")
    truth = known_pool(workspace, tmp_path, 400, max_error=0.05, only_needed=True)
    truth |= {source: None for source, boxes in truth.items() if len(boxes) == 2}
    assert len(review(workspace, truth)) < 170
    assert (pool(workspace)["usable"], sample_number(workspace)) == (300, 1)


def test_the_cost_of_a_generator(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 12)
    truth |= {"0/0001.png": None, "0/0002.png": None, "0/0003.png": Boxes.from_rows()}
    review(workspace, truth)
    status = json.loads(cli("-w", workspace.root, "status", "--json").stdout)["pools"]["gen"]
    assert [status[f"{kind}_share"] for kind in ("edited", "empty", "rejected")] == pytest.approx(
        [1 / 12, 1 / 12, 2 / 12]
    )
    seconds = 12 * 2.5 + 7 + 2
    assert status["minutes_per_usable_image"] == pytest.approx(seconds / 60 / 9)
    assert status["annotators"]["simulated"] == {
        "answers": 12,
        "seconds_per_image": seconds / 12,
        "checks": 0,
        "catch_rate": None,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "option", ["--max-error 5", "--max-error nan", "--confidence 1", "--checks 0.9", "--double -1"]
)
def test_a_policy_out_of_range_is_refused_before_anything_is_stored(workspace, tmp_path, option):
    known_pool(workspace, tmp_path, 2)
    output = cli("-w", workspace.root, "prelabel", "--pool", "gen", "--no-push", *option.split(), status=1).output
    assert option.split()[0][2:].replace("-", "_") in output and workspace.policy("gen") == workspace.config.policy


@pytest.mark.slow
def test_a_spot_check_of_reviewed_images_leaves_the_certificate_standing(certified):
    workspace, _ = certified
    unseen = with_state(workspace, "certified")
    assert boxvet.requeue(workspace, pool="gen", share=0.5, push=False) > 20
    assert with_state(workspace, "certified") == unseen and not pool(workspace)["finished"]


@pytest.mark.slow
def test_no_mix_or_export_rests_on_a_bound_that_is_no_longer_asked_for(workspace, tmp_path):
    asking = configure(workspace, "[policy]\nmax_error = 0.05\n")
    seen = review(asking, known_pool(asking, tmp_path, 300))
    workspace = configure(workspace, "")
    assert boxvet.export(workspace, tmp_path / "out", pool="gen") == {"train": len(seen)} and len(seen) < 150
    with pytest.raises(boxvet.BoxvetError, match="not finished"):
        boxvet.mix(workspace)


@pytest.mark.slow
def test_a_bound_that_is_changed_before_any_answer_is_as_good_as_a_first_one(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path, 300, max_error=0.4)
    boxvet.prelabel(workspace, pool="gen", push=False, max_error=0.05)
    sample = workspace.ledger.samples.find("gen")
    assert (sample.number, sample.stake) == (1, 16)
    assert len(review(workspace, truth)) < 150


def test_an_order_that_no_server_can_be_told_to_change_still_certifies(workspace, tmp_path, monkeypatch):
    truth = known_pool(workspace, tmp_path, 600, max_error=0.05)
    order = next_in_queue(workspace, 600)
    monkeypatch.setattr(simulated, "apply_policy", partial(simulated.apply_policy, reorder=False))
    for start in range(0, 450, 30):
        simulated.review_without_server(workspace, "gen", order[start : start + 30], truth)
    assert state_counts(workspace, "gen")["certified"] == 150
