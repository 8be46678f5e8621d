"""`kill -9` and lost responses at the worst moments, timed by a relay in front of a real Label Studio."""

import json
import subprocess
import time
from collections import Counter

import pytest
from helpers import BOXVET, PROPOSED_ROWS, answer, noise_folder, pool_labels, propose, server_tasks
from relay import Refusal, relay_to

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.sync import fetch as sync
from boxvet.workspace.ledger.damage import ledger_damage


def kill_at(relay, arguments, matches, occurrence, delay=0.0):
    """Run boxvet and kill it at a call, which still reaches the server after `delay`."""
    seen = []

    def on_call(*call):
        if matches(*call):
            seen.append(call)
            if len(seen) == occurrence:
                process.kill()
                time.sleep(delay)

    relay.on_call = on_call
    process = subprocess.Popen([*BOXVET, *map(str, arguments)])
    assert process.wait(300) == -9


@pytest.fixture
def relay(studio, monkeypatch):
    with relay_to(studio.url) as server:
        monkeypatch.setenv("LABEL_STUDIO_URL", server.url)
        yield server


def is_import(method, path, _):
    return method == "POST" and "return_task_ids" in path


def assert_one_task_each(studio, workspace, count):
    sources = Counter(task["data"]["source"] for task in server_tasks(studio, workspace))
    assert (len(sources), sources.total()) == (count, count)


def test_killed_while_making_the_project_and_while_pushing(taught, studio, relay, tmp_path):
    command = ["-w", taught.root, "prelabel", noise_folder(tmp_path / "generated", 620), "--pool", "gen"]
    kill_at(relay, command, lambda method, path, _: (method, path) == ("POST", "/api/projects/"), 1)
    kill_at(relay, command, lambda method, path, _: "commit_to_project" in path, 2)
    # This import lands only after the next command has looked for it and found nothing.
    kill_at(relay, command, is_import, 1, delay=5)
    imports = []
    relay.on_call = lambda *call: imports.append(call) if is_import(*call) else None
    subprocess.run([*BOXVET, *map(str, command)], check=True)
    assert_one_task_each(studio, taught, 620)
    assert len(imports) == 1
    projects = studio.call("GET", "/api/projects/", params={"page_size": 100})["results"]
    assert sum(taught.id in project["description"] for project in projects) == 1


def test_an_import_whose_response_is_lost_is_not_sent_again(workspace, studio, relay, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 3))
    relay.on_call = lambda *call: 502 if is_import(*call) else None
    with pytest.raises(BoxvetError, match="502"):
        boxvet.prelabel(workspace, pool="gen")
    assert boxvet.prelabel(workspace, pool="gen").pushed == 0
    assert_one_task_each(studio, workspace, 3)


def test_an_import_that_lands_after_it_was_sent_again(workspace, studio, relay, tmp_path, monkeypatch):
    monkeypatch.setattr(sync, "_IMPORT_LANDING_SECONDS", 0)
    propose(workspace, noise_folder(tmp_path / "generated", 3))
    imports = []
    relay.on_call = lambda *call: imports.append(call) if is_import(*call) else None
    boxvet.prelabel(workspace, pool="gen")
    ((method, path, body),) = imports
    studio.call(method, path, json=json.loads(body))
    answer(studio, server_tasks(studio, workspace)[3], keep=slice(1))
    boxvet.pull_reviewed(workspace)
    assert_one_task_each(studio, workspace, 3)
    assert pool_labels(workspace) == {"0000.png": PROPOSED_ROWS[:1]}


def test_killed_while_pulling(workspace, studio, relay, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 230))
    boxvet.prelabel(workspace, pool="gen")
    expected = {}
    for index, task in enumerate(server_tasks(studio, workspace)):
        answer(studio, task, keep=slice(1 + index % 2))
        expected[task["data"]["source"]] = PROPOSED_ROWS[: 1 + index % 2]
    command = [*BOXVET, "-w", workspace.root, "pull-reviewed"]

    pages = []

    def is_second_page_once_the_first_is_recorded(method, path, _):
        pages.extend([path] * ("fields=all" in path))
        while len(pages) == 2 and not workspace.ledger.events.count():
            time.sleep(0.05)
        return len(pages) == 2

    kill_at(relay, command[3:], is_second_page_once_the_first_is_recorded, 1)
    assert workspace.ledger.events.count() == 200
    writing = subprocess.Popen(command)
    while not any((workspace.root / "pools" / "gen" / "labels").iterdir()):
        time.sleep(0.001)
    writing.kill()
    writing.wait()
    subprocess.run(command, check=True)

    assert pool_labels(workspace) == expected
    assert workspace.ledger.events.count() == 230
    assert ledger_damage(workspace.ledger) is None
    assert_one_task_each(studio, workspace, 230)


def test_no_task_is_sent_if_its_picture_does_not_load(workspace, studio, relay, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    relay.on_call = lambda method, path, _: 404 if path.startswith("/data/") else None
    with pytest.raises(BoxvetError, match="does not serve the picture"):
        boxvet.prelabel(workspace, pool="gen")
    assert not server_tasks(studio, workspace)


def test_a_throttled_import_is_sent_again_at_once(workspace, studio, relay, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 3))
    refusals = [Refusal(429), Refusal(429)]

    def throttle(*call):
        if is_import(*call) and refusals:
            raise refusals.pop()

    relay.on_call = throttle
    assert boxvet.prelabel(workspace, pool="gen").pushed == 3 and not refusals
    assert_one_task_each(studio, workspace, 3)


def test_an_import_that_loses_its_boxes_is_sent_anew(workspace, studio, relay, tmp_path, monkeypatch):
    propose(workspace, noise_folder(tmp_path / "generated", 3))
    pass_on, losses = relay.target.request, [1, 2]

    def as_after_a_locked_database(method, path, content, headers):
        if is_import(method, path, content) and losses and losses.pop():
            content = json.dumps([{"data": task["data"]} for task in json.loads(content)])
            headers = {name: value for name, value in headers.items() if name.lower() != "content-length"}
        return pass_on(method, path, content=content, headers=headers)

    monkeypatch.setattr(relay.target, "request", as_after_a_locked_database)
    assert boxvet.prelabel(workspace, pool="gen").pushed == 3 and not losses
    assert [len(task["predictions"]) for task in server_tasks(studio, workspace)] == [1, 1, 1]
