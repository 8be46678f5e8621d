import json
import os
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing

import httpx
import psutil
import pytest
from helpers import BOXVET, PROPOSED_ROWS, answer, cli, noise_folder, pool_labels, propose, server_tasks

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.connection import connect
from boxvet.labeling.studio.embedded.launcher import _refuse_outgoing
from boxvet.labeling.studio.embedded.server import EmbeddedServer


def test_it_outlives_the_command_and_is_closed_to_strangers(workspace, embed, tmp_path, monkeypatch):
    embed(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    # The server would take these for its own settings.
    environment = os.environ | {"HOST": "http://else.invalid", "DEBUG": "true", "DJANGO_DB": "postgresql"}
    command = [*BOXVET, "-w", workspace.root, "prelabel", "--pool", "gen"]
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=300)
    server = EmbeddedServer(workspace)
    listening = [c.laddr.ip for c in server._process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"]

    variables = dict(line.split("=") for line in cli("-w", workspace.root, "studio", "env").stdout.splitlines())
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with connect(workspace) as studio, httpx.Client(base_url=studio.url, trust_env=False) as stranger:
        assert studio.embedded and f"{studio.url}/projects/1/" in output.stdout
        picture = server_tasks(studio, workspace)[0]["data"]["image"]
        assert studio.request("GET", picture).content == (tmp_path / "generated" / "0000.png").read_bytes()
        assert stranger.get(picture).status_code == 401
        real = workspace.real_images("test")[0].name
        for path in ("../credentials.json", "../../ledger.sqlite", f"../../image-store/{real[:2]}/{real}"):
            with pytest.raises(BoxvetError):
                studio.request("GET", "/data/local-files/", params={"d": path})

        def sign_up(page):
            stranger.get(page)
            form = {"email": "simulated@boxvet.invalid", "password": "long enough 123"}
            return stranger.post(page, data=form | {"csrfmiddlewaretoken": stranger.cookies["csrftoken"]}).status_code

        assert sign_up("/user/signup/") == 403
        revoked = boxvet.studio_invite(workspace)
        invitation = cli("-w", workspace.root, "studio", "invite", "--reset").stdout.strip()
        assert (sign_up(revoked), sign_up(invitation), stranger.get(picture).status_code) == (403, 302, 200)

    assert stat.S_IMODE(server.credentials_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700
    logs = output.stdout + output.stderr + cli("-w", workspace.root, "studio", "up").output
    logs += (server.folder / "server.log").read_text()
    secrets = (server.credentials().token, server.credentials().password, invitation.partition("=")[2])
    assert not any(secret in logs for secret in secrets)
    assert [boxvet.studio_down(workspace) for _ in range(2)] == [True, False]


def test_a_moved_workspace_and_then_a_lost_server(workspace, embed, tmp_path):
    embed(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 3))
    boxvet.prelabel(workspace, pool="gen")
    workspace.close()
    moved = boxvet.Workspace(workspace.root.rename(tmp_path / "moved"))
    try:
        copy = boxvet.Workspace(shutil.copytree(moved.root, workspace.root))
        assert not boxvet.studio_down(copy)
        boxvet.studio_up(moved)
        with connect(moved) as studio:
            task = server_tasks(studio, moved)[0]
            assert studio.request("GET", task["data"]["image"]).is_success
            answer(studio, task, keep=slice(1))
        boxvet.pull_reviewed(moved)

        boxvet.studio_down(moved)
        shutil.rmtree(moved.root / "studio")
        embed(moved)
        assert boxvet.prelabel(moved, pool="gen").pushed == 2
        with connect(moved) as studio:
            # The new server hands out the same ids again, for other images.
            answer(studio, server_tasks(studio, moved)[0])
        boxvet.pull_reviewed(moved)
        assert pool_labels(moved) == {"0000.png": PROPOSED_ROWS[:1], "0001.png": PROPOSED_ROWS}
    finally:
        boxvet.studio_down(moved)


def test_a_server_that_is_restored_from_a_backup(workspace, embed, tmp_path):
    embed(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 1))
    boxvet.prelabel(workspace, pool="gen")
    database = workspace.root / "studio" / "data" / "label_studio.sqlite3"
    with connect(workspace) as studio:
        given = answer(studio, server_tasks(studio, workspace)[0])
        boxvet.pull_reviewed(workspace)
        with closing(sqlite3.connect(database)) as db:
            db.execute("VACUUM INTO ?", [str(tmp_path / "backup")])
        studio.call("DELETE", f"/api/annotations/{given['id']}/")
    assert boxvet.pull_reviewed(workspace).withdrawn == 1
    boxvet.studio_down(workspace)
    for file in database.parent.glob(f"{database.name}*"):
        file.unlink()
    shutil.copy(tmp_path / "backup", database)
    assert boxvet.pull_reviewed(workspace).states == {"gen": {"accepted": 1}}


def test_variables_that_name_another_server_move_no_pool(workspace, embed, team_server, tmp_path, monkeypatch):
    embed(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    boxvet.prelabel(workspace, pool="gen")
    monkeypatch.setenv("LABEL_STUDIO_URL", team_server.url)
    with Studio(team_server.url, team_server.token) as owner, sign_up(owner) as colleague:
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", colleague.call("GET", "/api/current-user/token")["token"])
    for command in (["pull-reviewed"], ["prelabel", "--pool", "gen"]):
        assert "audited on the embedded server" in cli("-w", workspace.root, *command, status=1).output
    assert boxvet.prelabel(workspace, pool="gen", move=True).pushed == 2


def test_a_fixed_port_that_is_taken(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (workspace.root / "boxvet.toml").write_text(f"[studio]\nport = {taken.getsockname()[1]}\n")
        assert "cannot listen" in cli("-w", workspace.root, "studio", "up", status=1).output


def test_the_launcher_refuses_other_hosts():
    _refuse_outgoing("socket.connect", (None, ("127.0.0.1", 80)))
    for event in (("socket.getaddrinfo", ("else.invalid", 443)), ("socket.connect", (None, ("else.invalid", 443)))):
        with pytest.raises(ConnectionRefusedError):
            _refuse_outgoing(*event)


def test_a_server_that_has_stepped_into_its_package_is_still_ours(workspace, tmp_path):
    server = EmbeddedServer(workspace)
    (package := tmp_path / "label_studio" / "core").mkdir(parents=True)
    server.folder.mkdir()
    command = [sys.executable, "-c", "print(flush=True); input()", "launcher.py"]
    with subprocess.Popen(command, cwd=package, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        for folder, is_ours in ((server.folder, True), (tmp_path / "the original of a copy", False)):
            launch = {"pid": process.pid, "folder": str(folder), "url": "", "port": 0}
            (server.folder / "server.json").write_text(json.dumps(launch))
            assert server.is_running() == is_ours
        process.communicate(b"\n")


def test_a_server_that_an_earlier_boxvet_started_is_started_anew(workspace, embed):
    embed(workspace)
    url = boxvet.studio_up(workspace).url
    launch_file = workspace.root / "studio" / "server.json"
    earlier = json.loads(launch_file.read_text())
    del earlier["code"]
    launch_file.write_text(json.dumps(earlier))
    assert boxvet.studio_up(workspace).url == url
    assert json.loads(launch_file.read_text())["pid"] != earlier["pid"]


@pytest.mark.parametrize(
    ("sent", "cause"),
    [(signal.SIGSEGV, "crashed: .* Segmentation fault"), (signal.SIGKILL, "was killed")],
)
def test_a_server_that_died_says_why_and_keeps_its_log(sent, cause, workspace, embed, capsys):
    embed(workspace)
    server = EmbeddedServer(workspace)
    with connect(workspace) as studio:
        assert "stopped by itself" not in capsys.readouterr().err
        server._process().send_signal(sent)
        while server.is_running():
            time.sleep(0.05)
        with pytest.raises(boxvet.BoxvetError, match=cause):
            studio.own_email()
    boxvet.studio_up(workspace)
    assert "stopped by itself" in capsys.readouterr().err and (server.folder / "server-earlier.log").exists()
    boxvet.studio_down(workspace)
    assert server.why_it_died() is None
