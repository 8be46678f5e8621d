"""Label Studio as other people run it: importing in the background, or under a sub-path."""

import pytest
from helpers import noise_folder, propose, server_tasks
from relay import BackgroundImports, relay_to

import boxvet
from boxvet.errors import StudioUnavailable
from boxvet.labeling.studio import client
from boxvet.labeling.studio.client import ImportFailed, Studio


def test_pictures_are_uploaded_to_a_server_that_imports_in_the_background(workspace, studio, tmp_path, monkeypatch):
    generated = noise_folder(tmp_path / "generated", 3)
    propose(workspace, generated)
    with relay_to(studio.url, imports=BackgroundImports(error="No space left")) as relay:
        monkeypatch.setenv("LABEL_STUDIO_URL", relay.url)
        with pytest.raises(ImportFailed, match="No space left"):
            boxvet.prelabel(workspace, pool="gen")
        relay.imports.error = None
        boxvet.prelabel(workspace, pool="gen")
    tasks = server_tasks(studio, workspace)
    shown = {task["data"]["source"]: studio.request("GET", task["data"]["image"]).content for task in tasks}
    assert len(tasks) == 3
    assert shown == {file.name: file.read_bytes() for file in generated.iterdir()}


def test_a_slow_import_can_be_awaited_again(studio, team_server, monkeypatch):
    project = studio.call("POST", "/api/projects/", json={"title": "slow import"})["id"]
    queued = []
    with relay_to(studio.url, imports=BackgroundImports(60)) as relay, Studio(relay.url, team_server.token) as slow:
        with monkeypatch.context() as patch, pytest.raises(StudioUnavailable, match="background workers"):
            patch.setattr(client, "PATIENCE_SECONDS", 0.2)
            slow.send_import(project, queued.append, params={"return_task_ids": "true"}, json=[{"text": "a"}])
        assert studio.list_tasks(project) == []
        relay.imports.finish()
        assert slow.await_import(project, *queued)["task_ids"] == [task["id"] for task in studio.list_tasks(project)]
