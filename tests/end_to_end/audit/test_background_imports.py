"""Pushing to a server that imports in the background, as editions other than Community do."""

import pytest
from helpers import answer, noise_folder, propose, server_tasks, states
from ledger_edits import age_unconfirmed_import
from relay import BackgroundImports, relay_to

import boxvet
from boxvet import BoxvetError
from boxvet.errors import StudioUnavailable
from boxvet.labeling.studio import client


@pytest.fixture
def relay(workspace, studio, tmp_path, monkeypatch):
    """One image has a task. Two more have none, but their pictures are uploaded, so the next import is of tasks."""
    with relay_to(studio.url) as relay:
        monkeypatch.setenv("LABEL_STUDIO_URL", relay.url)
        propose(workspace, noise_folder(tmp_path / "generated", 3))
        boxvet.prelabel(workspace, pool="gen")
        for task in server_tasks(studio, workspace)[1:]:
            studio.call("DELETE", f"/api/tasks/{task['id']}/")
        yield relay


def sources(studio, workspace):
    return [task["data"]["source"] for task in server_tasks(studio, workspace)]


def test_a_slow_import_is_not_sent_twice_and_holds_up_no_answer(workspace, studio, relay, monkeypatch):
    relay.imports = BackgroundImports(delay=600)
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 2)
    with pytest.raises(StudioUnavailable, match="has not finished import 1"):
        boxvet.prelabel(workspace, pool="gen")
    answer(studio, server_tasks(studio, workspace)[0])
    age_unconfirmed_import(workspace, 600)
    with pytest.raises(StudioUnavailable, match="has not finished import 1"):
        boxvet.pull_reviewed(workspace)
    assert states(workspace)["0000.png"] == "accepted"

    relay.imports.finish()
    assert boxvet.prelabel(workspace, pool="gen").pushed == 0
    assert sources(studio, workspace) == ["0000.png", "0001.png", "0002.png"] and len(relay.imports.accounts) == 1


def test_a_failed_import_is_an_error_and_the_next_push_sends_it_again(workspace, studio, relay):
    relay.imports = BackgroundImports(error="the worker ran out of memory")
    with pytest.raises(BoxvetError, match="the worker ran out of memory"):
        boxvet.prelabel(workspace, pool="gen")
    relay.imports.error = None
    assert boxvet.prelabel(workspace, pool="gen").pushed == 2
    assert sources(studio, workspace) == ["0000.png", "0001.png", "0002.png"]
