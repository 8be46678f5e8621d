"""docker/compose.yaml: as Compose reads it, and its services run natively on PostgreSQL."""

import os
import re
import subprocess
import tomllib

import httpx
import pytest
from helpers import PROPOSED_ROWS, answer, cli, noise_folder, pool_labels, propose, server_tasks, small_dataset
from manual import ROOT, commands_in
from packaging.requirements import Requirement
from team import DOCKER, compose_command, configuration, postgres_folder, running_team

import boxvet
from boxvet.cli import main
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.connection import connect
from boxvet.labeling.studio.embedded.install import VERSION
from boxvet.pipeline.maintenance.doctor.server import check_server

needs_compose = pytest.mark.skipif(not compose_command(), reason="Docker Compose is missing; see `make tools`")
needs_postgres = pytest.mark.skipif(not postgres_folder(), reason="PostgreSQL is missing; see `make tools`")


@needs_compose
def test_the_defaults_are_closed(tmp_path):
    (folder := tmp_path / 'Ann\'s $HOME "data" #1').mkdir()
    services = configuration(folder)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"]
    assert services["label-studio"]["image"] == f"heartexlabs/label-studio:{VERSION}"
    assert [volume["target"] for volume in services["label-studio"]["volumes"] if volume.get("read_only")] == [
        "/images"
    ]
    assert services["boxvet"]["volumes"][0]["source"].replace("$$", "$") == str(folder)
    assert re.fullmatch("[0-9a-f]{40}", services["boxvet"]["environment"]["LABEL_STUDIO_API_KEY"])
    assert (folder / "docker/.env").stat().st_mode & 0o077 == 0
    again = subprocess.run([folder / "docker/make-env.sh", folder, "other@boxvet.invalid"], capture_output=True)
    assert again.returncode and "other@" not in (folder / "docker/.env").read_text()


@needs_compose
def test_no_secret_has_a_default(tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        configuration(tmp_path, make_env=False)
    assert "set it to" in refusal.value.stderr


@needs_compose
def test_the_cuda_file(tmp_path):
    service = configuration(tmp_path, "compose.cuda.yaml")["services"]["boxvet"]
    assert service["build"]["args"] == {"TORCH_BACKEND": "cu132"}
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"


def test_the_image_pins_every_dependency_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = dict(line.split("==") for line in (DOCKER / "constraints.txt").read_text().splitlines())
    extras = project["optional-dependencies"]
    for wanted in map(Requirement, project["dependencies"] + extras["diffusion"] + extras["ray"]):
        assert pins[wanted.name] in wanted.specifier


def test_the_commands_for_the_container_parse():
    commands = [
        words[words.index("boxvet") + 1 :] for words in commands_in(ROOT / "docs/team.md", "docker compose run ")
    ]
    assert commands and all(not main.commands[name].make_context(name, rest).args for name, *rest in commands)


@needs_compose
@needs_postgres
def test_the_loop_on_postgresql_with_a_shared_folder(tmp_path, monkeypatch):
    with running_team(tmp_path) as variables:
        for name, value in variables["boxvet"].items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("BOXVET_PUBLIC_URL", "https://labels.invalid/")
        cli("init", small_dataset(tmp_path / "dataset"))
        workspace = boxvet.Workspace(tmp_path / "study")
        propose(workspace, noise_folder(tmp_path / "generated", 4))

        with monkeypatch.context() as unshared:
            unshared.setenv("BOXVET_SHARED_IMAGES", str(tmp_path / "elsewhere"))
            assert "LOCAL_FILES_DOCUMENT_ROOT" in cli("prelabel", "--pool", "gen", status=1).output
        assert "https://labels.invalid/projects/1/" in cli("prelabel", "--pool", "gen").stdout
        assert cli("studio", "invite").stdout.startswith("https://labels.invalid/user/signup/?token=")
        assert [check.outcome for check in check_server(workspace)] == ["ok"] * 3

        with connect(workspace) as owner, sign_up(owner) as colleague, httpx.Client(trust_env=False) as stranger:
            tasks = server_tasks(owner, workspace)
            picture = tasks[0]["data"]["image"]
            assert colleague.request("GET", picture).content == (tmp_path / "generated/0000.png").read_bytes()
            assert stranger.get(owner.url + picture).status_code == 401
            stranger.get(page := f"{owner.url}/user/signup/")
            form = {"email": "simulated@boxvet.invalid", "password": "long enough 123"}
            assert (
                stranger.post(page, data=form | {"csrfmiddlewaretoken": stranger.cookies["csrftoken"]}).status_code
                == 403
            )

            answer(colleague, tasks[0], keep=slice(1))
            answer(colleague, tasks[1])
            answer(owner, tasks[1], keep=slice(1))
            colleague.call("POST", f"/api/tasks/{tasks[2]['id']}/drafts", json={"result": [], "lead_time": 1})
            assert boxvet.pull_reviewed(workspace).queued == 1
            answer(colleague, server_tasks(owner, workspace)[-1])
            answer(colleague, tasks[2])
            assert boxvet.remove(workspace, pool="gen") == 1 and len(server_tasks(owner, workspace)) == 4
        assert pool_labels(workspace) == dict.fromkeys(["0000.png", "0001.png"], PROPOSED_ROWS[:1]) | {
            "0002.png": PROPOSED_ROWS
        }
        assert boxvet.status(workspace)["pools"]["gen"]["finished"]
    assert not list(tmp_path.glob("server/**/*.sqlite3")) and not list(tmp_path.glob("server/**/*.png"))
    assert os.listdir(tmp_path / "images") == [workspace.id]
