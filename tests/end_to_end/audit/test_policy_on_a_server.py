"""The review policy through a real Label Studio's own queue, with simulated annotators."""

import re
from collections import Counter

import pytest
from helpers import (
    answer,
    cli,
    manifest,
    open_next,
    pool_labels,
    project_id,
    scene_folder,
    server_tasks,
    start_draft,
    states,
)
from known_pools import false_alarms, known_pool, mostly_right, next_in_queue
from ledger_edits import reverse_queue, set_real_labels

import boxvet
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.sync import revise as upkeep
from boxvet.pipeline.demo import simulated


@pytest.fixture
def annotators(studio):
    with sign_up(studio, "simulated-a") as first, sign_up(studio, "simulated-b") as second:
        yield first, second


def sources_of(workspace, tasks):
    sources = workspace.ledger.members.sources("gen")
    return [sources[task.key.image] for task in tasks]


def test_a_certified_audit_by_two_annotators(workspace, studio, annotators, tmp_path):
    truth = known_pool(workspace, tmp_path, 240)
    pushed = cli("-w", workspace.root, "prelabel", "--pool", "gen", "--max-error", "5%", "--checks", "0.1").output
    assert "more reviews should show" in pushed or "too weak" in pushed
    tasks = server_tasks(studio, workspace)
    assert len({(*task["data"], *task["predictions"][0]) for task in tasks}) == 1
    begun = max(tasks, key=lambda task: task["predictions"][0]["score"])
    start_draft(studio, begun)

    served = []
    while boxvet.pull_reviewed(workspace).unfinished:
        for annotator in annotators * 2:
            served += simulated.work_queue(workspace, annotator, project_id(workspace), truth, 5)
    found = states(workspace)
    unseen = {source for source, state in found.items() if state == "certified"}
    assert len(unseen) > 100 and sum(len(truth[source]) == 2 for source in unseen) <= 12
    assert len(pool_labels(workspace)) == 240
    assert all(len(pool_labels(workspace)[source]) == len(truth[source]) for source in list(found.keys() - unseen)[:9])
    assert {task["id"] for task in server_tasks(studio, workspace)} == {begun["id"], *(task.id for task in served)}
    status = boxvet.status(workspace)["pools"]["gen"]
    assert len(status["annotators"]) == 2 and status["checks"] > 0 and status["catch_rate"] == 1

    # The task with a draft was not withdrawn, and its answer still counts.
    answer(studio, begun, keep=slice(0))
    boxvet.pull_reviewed(workspace)
    assert states(workspace)[begun["data"]["source"]] == "empty"


def test_a_task_that_is_answered_at_the_last_moment_is_not_withdrawn(workspace, studio, tmp_path):
    known_pool(workspace, tmp_path, 4)
    boxvet.prelabel(workspace, pool="gen")
    answered, begun, idle, unnamed = server_tasks(studio, workspace)
    answer(studio, answered)
    start_draft(studio, begun)
    assert studio.delete_unanswered(project_id(workspace), [answered["id"], begun["id"], idle["id"]]) == {idle["id"]}
    assert [task["id"] for task in server_tasks(studio, workspace)] == [answered["id"], begun["id"], unnamed["id"]]


def test_new_thresholds_renew_untouched_tasks_in_place(workspace, studio, annotators, tmp_path):
    truth = known_pool(workspace, tmp_path, 40, false_alarms)
    boxvet.prelabel(workspace, pool="gen")
    before = {task["id"]: task for task in server_tasks(studio, workspace)}
    simulated.work_queue(workspace, annotators[0], project_id(workspace), truth, 20)
    in_hand, begun = open_next(annotators[1], workspace), open_next(studio, workspace)
    start_draft(studio, begun)
    boxvet.pull_reviewed(workspace)

    after = {task["id"]: task for task in server_tasks(studio, workspace)}
    assert after.keys() == before.keys()
    assert Counter(len(task["predictions"][0]["result"]) for task in after.values()) == {2: 21, 1: 19}
    assert len(after[begun["id"]]["predictions"][0]["result"]) == 2
    renewed = open_next(annotators[0], workspace)
    assert len(renewed["predictions"][0]["result"]) == 1 and "Possible missed building" in renewed["data"]["why"]

    # Each answer is judged against the boxes that its annotator saw.
    for annotator, task in ((annotators[1], in_hand), (studio, begun), (annotators[0], renewed)):
        answer(annotator, task)
    boxvet.pull_reviewed(workspace)
    sources = [task["data"]["source"] for task in (in_hand, begun, renewed)]
    assert [(states(workspace)[s], len(pool_labels(workspace)[s])) for s in sources] == [
        ("accepted", n) for n in (2, 2, 1)
    ]


def test_the_server_follows_a_new_ranking(workspace, studio, annotators, tmp_path):
    truth = known_pool(workspace, tmp_path, 150)
    boxvet.prelabel(workspace, pool="gen")
    boxvet.prelabel(workspace, pool="gen", max_error=0.1)
    for _ in range(2):
        planned = next_in_queue(workspace, 20)
        served = simulated.work_queue(workspace, annotators[0], project_id(workspace), truth, 20)
        assert sources_of(workspace, served) == planned
        boxvet.pull_reviewed(workspace)


def test_checks_measure_each_annotator_and_never_reach_the_pool(workspace, studio, annotators, tmp_path):
    truth = known_pool(workspace, tmp_path, 40, lambda _, random: mostly_right(1, random))
    pushed = boxvet.prelabel(workspace, pool="gen", checks=0.4).pushed
    assert 48 <= pushed <= 64
    careful, careless = annotators
    simulated.work_queue(workspace, careful, project_id(workspace), truth, 20)
    for _ in range(pushed - 20):
        answer(careless, open_next(careless, workspace))
    assert not boxvet.pull_reviewed(workspace).unfinished

    assert set(states(workspace).values()) == {"accepted"}
    assert all(rows == [pytest.approx([0, 0.25, 0.25, 0.3, 0.3])] for rows in pool_labels(workspace).values())
    status = boxvet.status(workspace)["pools"]["gen"]
    assert [own["catch_rate"] for own in status["annotators"].values()] == [1, 0]
    assert status["checks"] == pushed - 40 and "planted faults" in cli("-w", workspace.root, "status").output


def test_double_review_reports_agreement(workspace, studio, annotators, tmp_path):
    truth = known_pool(workspace, tmp_path, 24)
    boxvet.prelabel(workspace, pool="gen", double=0.5)
    assert len(simulated.work_queue(workspace, annotators[0], project_id(workspace), truth, 99)) == 24
    disputed = open_next(annotators[1], workspace)
    answer(annotators[1], disputed, keep=slice(0))
    doubled = 1 + len(simulated.work_queue(workspace, annotators[1], project_id(workspace), truth, 99))
    boxvet.pull_reviewed(workspace)
    status = boxvet.status(workspace)["pools"]["gen"]
    assert 6 <= doubled == status["double_reviews"] <= 18
    assert status["agreement"] == pytest.approx(1 - 1 / doubled)
    assert states(workspace)[disputed["data"]["source"]] == "conflict"


def test_only_needed_pushes_a_prefix_and_tops_up(workspace, studio, tmp_path):
    truth = known_pool(workspace, tmp_path, 30)
    assert boxvet.prelabel(workspace, pool="gen", only_needed=True).pushed == 6
    simulated.work_queue(workspace, studio, project_id(workspace), dict.fromkeys(truth), 2)
    assert boxvet.pull_reviewed(workspace).queued == 2
    simulated.work_queue(workspace, studio, project_id(workspace), truth, 99)
    assert not boxvet.pull_reviewed(workspace).unfinished
    assert (len(pool_labels(workspace)), Counter(states(workspace).values())["spare"]) == (6, 22)


def test_a_refit_is_adopted_only_if_it_saves_edits_and_renews_only_untouched_tasks(taught, studio, tmp_path):
    truth = scene_folder(tmp_path / "generated", 70, seed=9)
    # Reviewers who swap two classes give the teacher something to learn.
    truth = {source: boxes.remapped([1, 1, 2]) for source, boxes in truth.items()}
    boxvet.prelabel(taught, tmp_path / "generated", pool="gen")
    assert "too few" in cli("-w", taught.root, "teacher", "--refit", status=1).output
    reviewed = set(sources_of(taught, simulated.work_queue(taught, studio, project_id(taught), truth, 55)))
    for real in taught.ledger.real.images():
        set_real_labels(taught, real.image.id, re.sub("^0 ", "1 ", real.image.labels, flags=re.MULTILINE))
    begun = open_next(studio, taught)
    start_draft(studio, begun)

    (taught.root / "boxvet.toml").write_text("[teacher]\nlr0 = 1\n")
    ruined = boxvet.refit_teacher(boxvet.Workspace(taught.root), epochs=2)
    assert not ruined.adopted and ruined.renewed == 0 and boxvet.status(taught)["teacher"]["id"] == 1

    (taught.root / "boxvet.toml").write_text("")
    assert "It renewed 15 untouched proposals" in cli("-w", taught.root, "teacher", "--refit", "--epochs", 15).output
    teachers = {task["data"]["source"]: task["data"]["teacher"] for task in server_tasks(studio, taught)}
    assert {source for source, teacher in teachers.items() if teacher == 1} == reviewed | {begun["data"]["source"]}
    answer(studio, begun)
    renewed = simulated.work_queue(taught, studio, project_id(taught), truth, 99)
    assert len(renewed) == 14 and sum(len(taught.ledger.requests.shown(task.key)) for task in renewed) > 14
    assert not boxvet.pull_reviewed(taught).unfinished
    assert {source: int(row["teacher"]) for source, row in manifest(taught).items()} == teachers


def test_an_image_that_was_rejected_as_a_check_is_not_certified_and_can_be_removed(workspace, studio, tmp_path):
    truth = known_pool(workspace, tmp_path, 60, lambda _, random: mostly_right(1, random))
    boxvet.prelabel(workspace, pool="gen", checks=0.1, max_error=0.3)
    check = [task for task in server_tasks(studio, workspace) if task["data"]["key"].endswith("-00")][-1]
    answer(studio, check, extra=[{"from_name": "verdict", "type": "choices", "value": {"choices": ["Reject image"]}}])
    boxvet.pull_reviewed(workspace)
    host = check["data"]["source"]
    others = [source for source in next_in_queue(workspace, 25) if source != host]
    simulated.review_without_server(workspace, "gen", others, truth)
    assert boxvet.pull_reviewed(workspace).bounds["gen"].certified and states(workspace)[host] == "pending"
    assert boxvet.remove(workspace, pool="gen") == 1
    assert boxvet.status(workspace)["pools"]["gen"]["finished"] and states(workspace)[host] == "skipped"


def test_a_full_revision_replaces_distant_tasks_and_keeps_those_within_reach(workspace, studio, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "MOST_REVISED", 10)
    monkeypatch.setattr(upkeep, "_WITHIN_REACH", 3)
    known_pool(workspace, tmp_path / "generated", 40)
    boxvet.prelabel(workspace, pool="gen")
    before = server_tasks(studio, workspace)
    studio.call("POST", f"/api/tasks/{before[20]['id']}/drafts", json={"result": [], "lead_time": 1})
    answer(studio, before[30])
    reverse_queue(workspace)

    assert boxvet.pull_reviewed(workspace, full=True).queued == 0
    after = server_tasks(studio, workspace)
    assert sorted(task["data"]["source"] for task in after) == sorted(task["data"]["source"] for task in before)
    kept = [task["id"] for task in after if task["created_at"] <= before[-1]["created_at"]]
    assert kept == [before[index]["id"] for index in (0, 1, 2, 20, 30)]
    scores = {task["data"]["source"]: task["predictions"][0]["score"] for task in after}
    for task in before[:20] + before[31:]:
        assert scores[task["data"]["source"]] == pytest.approx(1 - task["predictions"][0]["score"])
