"""Answers that must not pass for an acceptance or an empty image, in the real editor where a person meets them."""

import json

import pytest
from browser import editor
from helpers import (
    answer,
    cli,
    manifest,
    noise,
    noise_folder,
    pool_labels,
    project_id,
    propose,
    server_tasks,
    states,
    ticked,
)

import boxvet
from boxvet.boxes import Boxes

REJECT = ticked("Reject image")


@pytest.fixture
def tasks(workspace, studio, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 4))
    boxvet.prelabel(workspace, pool="gen")
    return server_tasks(studio, workspace)


def add_reason_to_reject(studio, workspace, choice):
    """As an owner does, in the project's settings."""
    path = f"/api/projects/{project_id(workspace)}/"
    config = studio.call("GET", path)["label_config"]
    studio.call("PATCH", path, json={"label_config": config.replace("</Choices>", f"{choice}</Choices>")})


def test_in_the_editor(workspace, studio, team_server, tmp_path):
    def draw_box(page):
        page.choose("aircraft")
        page.drag((0.1, 0.6), (0.3, 0.8))

    cases = {
        "rejection confirmed.png": (lambda page: None, "rejected"),
        "rejection undone.png": (lambda page: page.press("x"), "accepted"),
        "watermark.png": (lambda page: page.page.get_by_text("Stamped").click(), "rejected"),
        "boxless, empty.png": (lambda page: None, "empty"),
        "boxless, drawn on.png": (draw_box, "corrected"),
        "boxless, unloaded.png": (lambda page: None, "suspect"),
        "boxless, unloaded, cleared.png": (lambda page: page.press("Control+Backspace"), "suspect"),
    }
    for seed, name in enumerate(cases, start=500):
        picture = noise(tmp_path / "generated" / name, seed, size=(256, 256))
        propose(workspace, picture, **({"boxes": Boxes.from_rows()} if name.startswith("boxless") else {}))
    link = boxvet.prelabel(workspace, pool="gen").link
    for task in server_tasks(studio, workspace):
        if task["data"]["source"].startswith("rejection"):
            answer(studio, task, extra=[REJECT])
    assert boxvet.requeue(workspace, pool="gen", states=["rejected"]) == 2
    add_reason_to_reject(studio, workspace, '<Choice value="Stamped"/>')

    unloaded = [row["image"] for source, row in manifest(workspace).items() if "unloaded" in source]
    with editor(team_server, link) as page:
        # The server has the picture, so only the answer itself can show that the browser did not get it.
        page.page.route(lambda url: any(image in url for image in unloaded), lambda route: route.abort())
        page.open_next(page.page.reload)
        for _ in cases:
            cases[page.source][0](page)
            page.submit()

    output = cli("-w", workspace.root, "pull-reviewed").output
    assert states(workspace) == {name: state for name, (_, state) in cases.items()}
    assert 'the choice "Stamped" counts as a rejection' in output and "the picture had not loaded" in output
    assert [row[0] for row in pool_labels(workspace)["boxless, drawn on.png"]] == [2]


def test_no_box_left_on_a_picture_that_the_server_lacks_is_no_empty_image(workspace, studio, tasks):
    lost, elsewhere = tasks[:2]
    studio.call("PATCH", f"/api/tasks/{lost['id']}/", json={"data": lost["data"] | {"image": "/data/upload/0/no.png"}})
    answer(studio, lost, keep=slice(0))
    answer(studio, elsewhere, keep=slice(0))
    assert boxvet.pull_reviewed(workspace).queued == 1
    assert list(states(workspace).values())[:2] == ["suspect", "empty"]


def test_a_conflict_that_shows_a_rejection_opens_with_it(workspace, studio, tasks):
    answer(studio, tasks[0])
    answer(studio, tasks[0], extra=[REJECT])
    boxvet.pull_reviewed(workspace)
    answer(studio, server_tasks(studio, workspace)[-1])
    boxvet.pull_reviewed(workspace)
    assert states(workspace)["0000.png"] == "rejected"


def test_choices_in_other_groups(workspace, studio, tasks):
    answer(studio, tasks[0], extra=[ticked("Blurry", group="quality")])
    answer(studio, tasks[1], extra=[ticked("Night", group="note-light")])
    answer(studio, tasks[2], extra=[ticked("Occluded", group="attributes") | {"id": "p0"}])
    assert 'the choice "Blurry" is unknown' in cli("-w", workspace.root, "pull-reviewed").stderr
    assert list(states(workspace).values()) == ["suspect", "accepted", "accepted", "pending"]


def test_an_answer_that_a_reviewer_rejected_is_asked_again(workspace, studio, tasks):
    answer(studio, tasks[0], last_action="rejected")
    later, mended = answer(studio, tasks[1]), answer(studio, tasks[2], last_action="rejected")
    boxvet.pull_reviewed(workspace)
    assert list(pool_labels(workspace)) == ["0001.png"]

    studio.call("PATCH", f"/api/annotations/{later['id']}/", json={"last_action": "rejected"})
    fix = {"last_action": "fixed_and_accepted", "result": mended["result"][:1]}
    studio.call("PATCH", f"/api/annotations/{mended['id']}/", json=fix)
    boxvet.pull_reviewed(workspace)
    assert list(states(workspace).values()) == ["suspect", "suspect", "corrected", "pending"]
    asked_again = server_tasks(studio, workspace)[4:]
    assert [task["data"]["source"] for task in asked_again] == ["0000.png", "0001.png"]
    assert all("a reviewer rejected it" in task["data"]["why"] for task in asked_again)


def test_a_review_that_leaves_the_time_of_its_answer_alone_is_seen(workspace, studio, tasks, tmp_path):
    answer(studio, tasks[0])
    unreviewed = server_tasks(studio, workspace)[0]
    reviewed = unreviewed | {"annotations": [unreviewed["annotations"][0] | {"last_action": "rejected"}]}
    for task, state in ((unreviewed, "accepted"), (reviewed, "suspect"), (unreviewed, "suspect")):
        (tmp_path / "export.json").write_text(json.dumps([task]))
        boxvet.pull_reviewed(workspace, export=tmp_path / "export.json")
        assert states(workspace)["0000.png"] == state
