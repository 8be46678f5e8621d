"""Pushing and pulling, against a real Label Studio that cannot see our disk."""

import gc
import json
import shutil
import sqlite3
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from helpers import (
    PROPOSED_ROWS,
    answer,
    cli,
    manifest,
    noise_folder,
    pool_labels,
    project_id,
    propose,
    scene_folder,
    server_tasks,
    states,
)
from ledger_edits import set_time_of_last_pull, stored_events

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.studio.annotator import sign_up


@pytest.fixture
def tasks(workspace, studio, tmp_path):
    """Four pushed tasks, for 0000.png to 0003.png."""
    propose(workspace, noise_folder(tmp_path / "generated", 4))
    boxvet.prelabel(workspace, pool="gen")
    return server_tasks(studio, workspace)


def project_path(workspace):
    return f"/api/projects/{project_id(workspace)}/"


def test_prelabel_adds_only_what_is_missing(taught, studio, tmp_path):
    scene_folder(tmp_path / "generated" / "a", 5, seed=10)
    first = boxvet.prelabel(taught, tmp_path / "generated", pool="gen", push=False)
    assert (first.proposed, first.pushed, boxvet.status(taught)["next"]) == (5, 0, "boxvet prelabel --pool gen")
    scene_folder(tmp_path / "generated" / "b", 3, seed=11)
    for expected in ((3, 3, 8), (0, 0, 0)):
        done = boxvet.prelabel(taught, tmp_path / "generated", pool="gen")
        assert (done.new_images, done.proposed, done.pushed) == expected

    pushed = server_tasks(studio, taught)
    assert sorted(task["data"]["source"] for task in pushed) == sorted(manifest(taught)) and len(pushed) == 8
    for task in pushed:
        original = (tmp_path / "generated" / task["data"]["source"]).read_bytes()
        assert studio.request("GET", task["data"]["image"]).content == original
        assert task["data"]["pool"] == "gen" and task["data"]["why"]
    served_first = studio.call("GET", f"{project_path(taught)}next/")
    assert served_first["predictions"][0]["score"] == min(task["predictions"][0]["score"] for task in pushed)
    assert not (taught.root / "studio").exists()


def test_edits_and_deleted_answers_reach_the_pool(workspace, studio, tasks):
    first, second = (answer(studio, task) for task in tasks[:2])
    assert boxvet.pull_reviewed(workspace).answers == 2
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS, "0001.png": PROPOSED_ROWS}
    assert boxvet.pull_reviewed(workspace).answers == 0

    with sign_up(studio, "simulated-second") as colleague:
        colleague.call("PATCH", f"/api/annotations/{first['id']}/", json={"result": first["result"][:1]})
    studio.call("DELETE", f"/api/annotations/{second['id']}/")
    pulled = boxvet.pull_reviewed(workspace)
    assert (pulled.answers, pulled.withdrawn, pulled.queued) == (1, 1, 0)
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS[:1]}
    assert states(workspace)["0001.png"] == "pending"
    assert manifest(workspace)["0000.png"]["annotator"].startswith("simulated-second")
    verdicts = [event["verdict"] for event in stored_events(workspace)]
    assert verdicts == ["accepted", "accepted", "corrected", "withdrawn"]


def test_a_draft_is_no_answer_and_an_unsent_edit_is_reported(workspace, studio, tasks):
    with sign_up(studio) as colleague:
        submitted = answer(colleague, tasks[0])
        draft = {"result": submitted["result"][:1], "lead_time": 1}
        colleague.call("POST", f"/api/tasks/{tasks[0]['id']}/annotations/{submitted['id']}/drafts", json=draft)
        colleague.call("POST", f"/api/tasks/{tasks[1]['id']}/drafts", json=draft)
    assert (
        "never sent with Update, so the submitted answer stands (1)"
        in cli("-w", workspace.root, "pull-reviewed").stderr
    )
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS}


def test_an_answer_is_found_even_if_the_servers_clock_jumped_back(workspace, studio, tasks):
    answer(studio, tasks[0])
    set_time_of_last_pull(workspace, datetime(2099, 1, 1, tzinfo=UTC))
    assert boxvet.pull_reviewed(workspace).answers == 1


def test_a_conflict_and_a_suspect_answer_are_asked_again_once(workspace, studio, tasks):
    answer(studio, tasks[0])
    answer(studio, tasks[0], keep=slice(1))
    answer(studio, tasks[1], keep=slice(0), parent_prediction=None)
    answer(studio, tasks[2])
    answer(studio, tasks[2])
    answer(studio, tasks[3], was_cancelled=True)
    assert [boxvet.pull_reviewed(workspace).queued for _ in range(2)] == [2, 0]
    assert list(states(workspace).values()) == ["conflict", "suspect", "accepted", "skipped"]
    assert "gen: 1 conflict, 1 suspect" in cli("-w", workspace.root, "train", status=1).output

    deciding, afresh = server_tasks(studio, workspace)[4:]
    assert "disagree" in deciding["data"]["why"] and "not pre-filled" in afresh["data"]["why"]
    answer(studio, deciding)
    answer(studio, afresh)
    assert not boxvet.pull_reviewed(workspace).unfinished
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS[:1]} | dict.fromkeys(
        ["0001.png", "0002.png"], PROPOSED_ROWS
    )


def test_predictions_turned_into_annotations_are_no_review(workspace, studio, tasks):
    act_on_all(studio, workspace, "predictions_to_annotations", model_version="boxvet")
    boxvet.pull_reviewed(workspace)
    assert set(states(workspace).values()) == {"suspect"} and not pool_labels(workspace)


def test_a_second_review_starts_from_the_first_and_replaces_it(workspace, studio, tasks):
    answer(studio, tasks[0], keep=slice(1))
    answer(studio, tasks[1])
    assert "Queued 1 images" in cli("-w", workspace.root, "requeue", "--pool", "gen", "--state", "corrected").output
    assert states(workspace)["0000.png"] == "pending" and list(pool_labels(workspace)) == ["0001.png"]
    (again,) = server_tasks(studio, workspace)[4:]
    assert len(again["predictions"][0]["result"]) == 1
    answer(studio, again, keep=slice(0))
    boxvet.pull_reviewed(workspace)
    assert states(workspace)["0000.png"] == "empty"
    with pytest.raises(BoxvetError, match=r"no image nope\.png"):
        boxvet.requeue(workspace, ["nope.png"], pool="gen")


def test_a_requeued_skip_is_served_once(workspace, studio, tasks):
    answer(studio, tasks[0], was_cancelled=True)
    assert boxvet.requeue(workspace, pool="gen", states=["skipped"]) == 1
    assert [task["data"]["source"] for task in server_tasks(studio, workspace)].count("0000.png") == 1


def test_deleted_tasks_and_projects_lose_nothing(workspace, studio, tasks):
    answer(studio, tasks[0], keep=slice(1))
    boxvet.pull_reviewed(workspace)
    for task in tasks[:2]:
        studio.call("DELETE", f"/api/tasks/{task['id']}/")
    assert boxvet.pull_reviewed(workspace).queued == 1

    studio.call("DELETE", project_path(workspace))
    shutil.rmtree(workspace.root / "pools")
    assert boxvet.pull_reviewed(workspace).without_project == ["gen"]
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS[:1]}
    assert boxvet.status(workspace)["next"] == "boxvet prelabel --pool gen"
    assert boxvet.prelabel(workspace, pool="gen").pushed == 3
    for task in server_tasks(studio, workspace):
        answer(studio, task)
    assert boxvet.pull_reviewed(workspace).states == {"gen": {"accepted": 3, "corrected": 1}}


def act_on_all(studio, workspace, action, **body):
    parameters = {"id": action, "project": project_id(workspace)}
    everything = {"selectedItems": {"all": True, "excluded": []}}
    studio.call("POST", "/api/dm/actions/", params=parameters, json=everything | body)


def test_answers_deleted_by_mistake_are_restored(workspace, studio, tasks):
    answer(studio, tasks[0], keep=slice(1))
    answer(studio, tasks[1])
    answer(studio, tasks[1], keep=slice(1))
    boxvet.pull_reviewed(workspace)
    answer(studio, server_tasks(studio, workspace)[4], keep=slice(0))
    boxvet.pull_reviewed(workspace)
    before = manifest(workspace)

    act_on_all(studio, workspace, "delete_tasks_annotations")
    assert "boxvet restore" in cli("-w", workspace.root, "pull-reviewed").stderr
    assert set(states(workspace).values()) == {"pending"}
    assert "4 deleted answers" in cli("-w", workspace.root, "restore", "--pool", "gen").stdout
    boxvet.pull_reviewed(workspace, full=True)
    assert manifest(workspace) == before and pool_labels(workspace) == {"0000.png": PROPOSED_ROWS[:1]}
    assert [task["data"]["source"] for task in server_tasks(studio, workspace)] == ["0002.png", "0003.png"]


def test_tasks_whose_boxes_were_deleted_are_renewed(workspace, studio, tasks):
    answer(studio, tasks[0])
    studio.call("POST", f"/api/tasks/{tasks[1]['id']}/drafts", json={"result": [], "lead_time": 1})
    act_on_all(studio, workspace, "delete_tasks_predictions")
    assert boxvet.pull_reviewed(workspace).queued == 2
    assert [len(task["predictions"]) for task in server_tasks(studio, workspace)] == [0, 0, 1, 1]
    assert states(workspace)["0000.png"] == "accepted"


def test_an_export_and_the_server_tell_the_same_answers(workspace, studio, tasks, tmp_path):
    answer(studio, tasks[0], keep=slice(1))
    export = studio.request("GET", f"{project_path(workspace)}export", params={"exportType": "JSON"})
    (tmp_path / "export.json").write_bytes(export.content)
    assert boxvet.pull_reviewed(workspace, export=tmp_path / "export.json").answers == 1
    assert boxvet.pull_reviewed(workspace).answers == 0
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS[:1]}


def test_prefilling_is_restored(workspace, studio, tasks):
    studio.call("PATCH", project_path(workspace), json={"show_collab_predictions": False, "model_version": ""})
    boxvet.pull_reviewed(workspace)
    assert len(studio.call("GET", f"{project_path(workspace)}next/")["predictions"]) == 1


def test_tasks_that_someone_added_are_left_alone(workspace, studio, tasks):
    studio.call("POST", f"{project_path(workspace)}import", json=[{"image": "/x.png", "why": ""}] * 2)
    assert boxvet.pull_reviewed(workspace).foreign_tasks == 2
    assert len(server_tasks(studio, workspace)) == 6


def test_two_commands_at_once_double_nothing(workspace, studio, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 20))

    def prelabel(_):
        with boxvet.Workspace(workspace.root) as own:
            return boxvet.prelabel(own, pool="gen")

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(prelabel, range(2))
    assert first.link == second.link and len(server_tasks(studio, workspace)) == 20


def test_status(workspace, studio, tasks):
    answer(studio, tasks[0], lead_time=10)
    answer(studio, tasks[1], keep=slice(1), lead_time=90_000)
    boxvet.pull_reviewed(workspace)
    status = json.loads(cli("-w", workspace.root, "status", "--json").stdout)
    pool = status["pools"]["gen"]
    assert (pool["images"], pool["finished"], pool["project_id"]) == (4, False, tasks[0]["project"])
    assert {state: n for state, n in pool["states"].items() if n} == {"pending": 2, "accepted": 1, "corrected": 1}
    assert (pool["correction_rate"], pool["seconds_left"]) == (0.5, 10 + 300)
    assert {name: boxes["correction_rate"] for name, boxes in pool["boxes"].items()} == {"vehicle": 0, "building": 0.5}
    text = cli("-w", workspace.root, "status").stdout
    assert "about 5 min of review left" in text and "Next: boxvet pull-reviewed" in text


def test_a_call_is_freed_without_the_garbage_collector(studio):
    gc.disable()
    try:
        request = weakref.ref(studio.request("GET", "/api/projects").request)
        assert request() is None
    finally:
        gc.enable()


def test_a_personal_access_token(workspace, studio, tmp_path, monkeypatch):
    with sign_up(studio) as owner:
        token = owner.call("POST", "/api/token/")["token"]
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    monkeypatch.setenv("LABEL_STUDIO_URL", f"{studio.url}/projects/?page=1")
    propose(workspace, noise_folder(tmp_path / "generated", 1))
    output = cli("-w", workspace.root, "prelabel", "--pool", "gen").output
    answer(studio, server_tasks(studio, workspace)[0])
    output += cli("-w", workspace.root, "pull-reviewed").output
    assert states(workspace) == {"0000.png": "accepted"}
    stored = b"".join(path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())
    assert token not in output and token.encode() not in stored


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"LABEL_STUDIO_API_KEY": "f" * 40}, "refused the token"),
        ({"LABEL_STUDIO_API_KEY": "Token " + "f" * 40}, "the token alone"),
        ({"LABEL_STUDIO_API_KEY": ""}, "Set both"),
        ({"LABEL_STUDIO_URL": "http://localhost:port"}, "must look like"),
        ({"LABEL_STUDIO_URL": "localhost:8080"}, "must look like"),
        ({"LABEL_STUDIO_URL": "", "LABEL_STUDIO_API_KEY": ""}, "is being audited at"),
    ],
)
def test_wrong_variables(variables, message, workspace, tasks, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    output = cli("-w", workspace.root, "pull-reviewed", status=1).output
    assert message in output and "f" * 40 not in output
    assert not (workspace.root / "studio").exists()


def test_an_answer_whose_count_the_server_lost_is_pulled_and_never_deleted(workspace, studio, team_server, tasks):
    for task in tasks[:2]:
        answer(studio, task)
    # What a change to a task does if it read the task before the answer came.
    with closing(sqlite3.connect(team_server.login.file.parent / "data/label_studio.sqlite3")) as db, db:
        change = "UPDATE task SET total_annotations = 0, is_labeled = FALSE WHERE id = ?"
        db.executemany(change, [[task["id"]] for task in tasks[:2]])
    assert studio.delete_unanswered(tasks[0]["project"], [task["id"] for task in tasks[1:3]]) == {tasks[2]["id"]}
    assert boxvet.pull_reviewed(workspace).answers == 2
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS, "0001.png": PROPOSED_ROWS}
    assert [len(task["annotations"]) for task in server_tasks(studio, workspace)] == [1, 1, 0, 0]


def test_a_tab_left_open_on_a_withdrawn_task_labels_no_other_image(workspace, studio, tasks, tmp_path):
    for task in tasks[:3]:
        answer(studio, task)
    assert boxvet.remove(workspace, pool="gen") == 1
    propose(workspace, noise_folder(tmp_path / "later", 1, first_seed=2000), "later")
    boxvet.prelabel(workspace, pool="later")
    assert server_tasks(studio, workspace, "later")[0]["id"] == tasks[3]["id"]
    # On SQLite the new task has the old one's id, but its prediction has not.
    with pytest.raises(BoxvetError, match="parent_prediction"):
        answer(studio, tasks[3])
