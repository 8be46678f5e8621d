"""Tasks that people have open when boxvet would withdraw them, on a real Label Studio."""

import pytest
from helpers import answer, cli, noise_folder, open_next, propose, server_tasks, start_draft, states, ticked
from known_pools import known_pool, mostly_right, next_in_queue
from ledger_edits import age_tasks_in_hand

import boxvet
from boxvet.labeling import cycle
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.client import NotFound
from boxvet.pipeline.demo import simulated


@pytest.fixture
def colleague(studio):
    with sign_up(studio) as signed_up:
        yield signed_up


@pytest.fixture
def open_task(workspace, studio, colleague, tmp_path):
    """The task that the colleague has open, in an audit that the next pull will certify."""
    truth = known_pool(workspace, tmp_path, 60, lambda _, random: mostly_right(1, random))
    boxvet.prelabel(workspace, pool="gen", max_error=0.3)
    task = open_next(colleague, workspace)
    others = [source for source in next_in_queue(workspace, 30) if source != task["data"]["source"]]
    simulated.review_without_server(workspace, "gen", others, truth)
    workspace.config = workspace.config.overridden(review=workspace.config.review.overridden(poll_seconds=0.1))
    return task


def let_minutes_pass(workspace, minutes):
    age_tasks_in_hand(workspace, 60 * minutes)


def test_watch_counts_the_picture_that_was_open_when_the_bound_ended_the_audit(workspace, studio, colleague, open_task):
    source, pulls = open_task["data"]["source"], []

    def finish_picture(pulled):
        pulls.append((pulled.in_hand, states(workspace)[source]))
        if len(pulls) == 2:
            with pytest.raises(NotFound):
                open_next(studio, workspace)
            answer(colleague, open_task, extra=[ticked("Reject image")])
            with pytest.raises(NotFound):
                open_next(colleague, workspace)

    boxvet.watch(workspace, on_pull=finish_picture)
    assert pulls == [({"gen": 1}, "certified"), ({"gen": 1}, "certified"), ({}, "rejected")]
    assert [task["id"] for task in server_tasks(studio, workspace)] == [open_task["id"]]


def test_a_draft_is_waited_for_while_it_changes_and_a_closed_tab_is_not(workspace, studio, colleague, open_task):
    begun = server_tasks(studio, workspace)[-1]
    draft = start_draft(studio, begun)
    assert "still have 2 tasks of gen open" in cli("-w", workspace.root, "pull-reviewed").stderr
    let_minutes_pass(workspace, 6)
    studio.call("PATCH", f"/api/drafts/{draft['id']}/", json={"result": []})
    assert boxvet.pull_reviewed(workspace).in_hand == {"gen": 1}
    let_minutes_pass(workspace, 6)
    boxvet.watch(workspace)

    answer(colleague, open_task, keep=slice(0))
    boxvet.pull_reviewed(workspace)
    assert states(workspace)[open_task["data"]["source"]] == "empty"


def test_an_answer_that_comes_during_the_last_pull_is_counted(workspace, colleague, open_task, monkeypatch):
    withdraw, to_answer = cycle._make_server_match, [open_task]

    def withdraw_then_answer(*arguments):
        sent = withdraw(*arguments)
        if to_answer:
            answer(colleague, to_answer.pop(), extra=[ticked("Reject image")])
        return sent

    monkeypatch.setattr(cycle, "_make_server_match", withdraw_then_answer)
    boxvet.watch(workspace)
    assert states(workspace)[open_task["data"]["source"]] == "rejected"


def test_the_last_task_goes_to_someone_else_if_a_closed_tab_holds_it(workspace, studio, colleague, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    boxvet.prelabel(workspace, pool="gen")
    held = open_next(colleague, workspace)
    answer(studio, open_next(studio, workspace))
    boxvet.pull_reviewed(workspace)
    with pytest.raises(NotFound):
        open_next(studio, workspace)

    let_minutes_pass(workspace, 6)
    for _ in range(2):
        boxvet.pull_reviewed(workspace)
    assert open_next(studio, workspace)["id"] == held["id"]
    answer(studio, held)
    pulled = boxvet.pull_reviewed(workspace)
    assert not pulled.unfinished and not pulled.in_hand


def test_remove_keeps_the_images_that_people_are_at(workspace, studio, colleague, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 4))
    boxvet.prelabel(workspace, pool="gen")
    held, in_closed_tab = open_next(colleague, workspace), open_next(studio, workspace)
    begun = next(
        task for task in server_tasks(studio, workspace) if task["id"] not in (held["id"], in_closed_tab["id"])
    )
    start_draft(colleague, begun)
    assert "3 images stay in gen" in cli("-w", workspace.root, "remove", "--pool", "gen").stderr

    answer(colleague, held)
    let_minutes_pass(workspace, 6)
    assert boxvet.remove(workspace, pool="gen") == 1
    answer(colleague, begun, keep=slice(1))
    boxvet.pull_reviewed(workspace)
    assert states(workspace) == {held["data"]["source"]: "accepted", begun["data"]["source"]: "corrected"}
    assert len(server_tasks(studio, workspace)) == 2
