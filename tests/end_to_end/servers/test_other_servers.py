"""Label Studio as other people run it: importing in the background, or under a sub-path."""

from urllib.parse import urljoin

import pytest
from browser import editor
from helpers import cli, noise_folder, propose, server_tasks
from relay import BackgroundImports, relay_to

import boxvet
from boxvet.errors import StudioUnavailable
from boxvet.labeling.studio import client
from boxvet.labeling.studio.client import ImportFailed, Studio
from boxvet.labeling.studio.connection import external_server
from boxvet.pipeline.maintenance.doctor.server import check_server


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


@pytest.mark.parametrize(
    ("pasted", "sub_path"),
    [
        ("/", ""),
        ("/projects/", ""),
        ("/projects/12/data?tab=3", ""),
        ("/projects-ls", "/projects-ls"),
        ("/projects-ls/projects/12/", "/projects-ls"),
        ("/projects/vision/studio", "/projects/vision/studio"),
        ("/projects/vision/studio/projects?page=2", "/projects/vision/studio"),
    ],
)
def test_only_a_projects_page_is_cut_from_the_address(pasted, sub_path, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_URL", f"https://studio.invalid{pasted}")
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "token")
    assert external_server(None) == (f"https://studio.invalid{sub_path}", "token")


@pytest.mark.parametrize("behind_proxy", [{"boxvet", "annotators"}, {"annotators"}, {"boxvet"}])
def test_pictures_have_the_sub_path_that_annotators_use(behind_proxy, workspace, studio, tmp_path, monkeypatch):
    generated = noise_folder(tmp_path / "generated", 1)
    propose(workspace, generated)
    with relay_to(studio.url, prefix="/projects-ls") as proxy:
        public_url = proxy.url if "annotators" in behind_proxy else studio.url
        monkeypatch.setenv("LABEL_STUDIO_URL", proxy.url if "boxvet" in behind_proxy else studio.url)
        monkeypatch.setenv("BOXVET_PUBLIC_URL", public_url)
        assert boxvet.prelabel(workspace, pool="gen").link.startswith(f"{public_url}/")
        (task,) = server_tasks(studio, workspace)
        as_in_a_browser = urljoin(public_url, task["data"]["image"])
        assert studio.request("GET", as_in_a_browser).content == (generated / "0000.png").read_bytes()
        assert {check.outcome for check in check_server(workspace)} == {"ok"}

        monkeypatch.setenv("BOXVET_PUBLIC_URL", f"{public_url}/moved")
        assert "where annotators work" in list(check_server(workspace))[-1].finding


def test_the_embedded_server_under_a_sub_path_of_a_proxy(workspace, embed, tmp_path):
    """The proxy gives the server its own name as the host, as nginx does by default, so only the origin is trusted."""
    embed(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 1))
    # The server starts once its public address is known, and only then has a port to be relayed to.
    with relay_to("", prefix="/tools/studio") as proxy:
        (workspace.root / "boxvet.toml").write_text(f'[studio]\npublic_url = "{proxy.url}"')
        behind = boxvet.Workspace(workspace.root)
        link = boxvet.prelabel(behind, pool="gen").link
        access = boxvet.studio_up(behind)
        proxy.target.base_url, proxy.hides_host = access.url, True
        with editor(access, link) as screen:
            assert screen.source == "0000.png"
            screen.submit()
            assert screen.outside_requests == []
        assert boxvet.pull_reviewed(behind).states["gen"] == {"accepted": 1}


def test_studio_env_starts_no_second_server(workspace, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_URL", "https://studio.invalid/ours")
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "f" * 40)
    printed = cli("-w", workspace.root, "studio", "env")
    assert printed.stdout == "LABEL_STUDIO_URL=https://studio.invalid/ours\n" and "f" * 40 not in printed.output
    assert not (workspace.root / "studio").exists()
