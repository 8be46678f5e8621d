"""The whole demo, with every process traced from outside."""

import ipaddress
import os
import re
import shutil
import subprocess

import pytest
from helpers import BOXVET, read_csv

import boxvet
from boxvet.labeling.studio.embedded.server import EmbeddedServer


@pytest.fixture(scope="module")
def demo(team_host, tmp_path_factory):
    """Its folder, its output and its trace, if there is strace. It is shown a team's server, which it must not use."""
    folder, team_server = tmp_path_factory.mktemp("demo"), boxvet.studio_up(team_host)
    # None of the tests' own switches, and no proxy that would pass a call off as local.
    environment = {name: value for name, value in os.environ.items() if not re.match(r"(?i)YOLO_|HF_|.*_PROXY", name)}
    environment |= {"LABEL_STUDIO_URL": team_server.url, "LABEL_STUDIO_API_KEY": team_server.token}
    tracer = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=execve,connect,sendto,sendmsg,sendmmsg"]
    tracer += ["--string-limit=200", "--signal=none", f"--output={folder / 'trace'}"]
    can_trace = shutil.which("strace") and not subprocess.run([*tracer, "true"], capture_output=True).returncode
    command = [*(tracer if can_trace else ()), *BOXVET, "demo", "--epochs", "2"]
    output = subprocess.run(command, cwd=folder, env=environment, input="", capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    return folder / "boxvet-demo", output, can_trace and (folder / "trace").read_text(errors="replace")


def test_the_demo_ends_by_itself(demo):
    root, output, _ = demo
    workspace = boxvet.Workspace(root)
    assert not EmbeddedServer(workspace).is_running()
    assert "whether synthetic data helps" in output.stdout and (root / "report/report.html").exists()
    assert "simulated annotator" in output.stdout and "toy data" in output.stdout and "test mAP" in output.stdout
    assert [row["generator"] for row in read_csv(root / "results.csv")] == ["real", "repeated-real", "toy-generator"]
    pool = boxvet.status(workspace)["pools"]["toy-generator"]
    assert pool["server"] == "embedded" and all(name.startswith("simulated") for name in pool["annotators"])


def test_no_process_tries_to_reach_beyond_loopback(demo, team_server):
    if not (trace := demo[2]):
        pytest.skip("strace is missing or may not trace; `make tools` installs it")
    assert all(program in trace for program in ("launcher.py", "yolo.child.fit", "yolo.child.predict"))
    addresses = set(re.findall(r'sin6?_port=htons\((\d+)\),.*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace))
    assert addresses and all(ipaddress.ip_address(host).is_loopback for _, host in addresses), addresses
    # A name server on loopback would pass a question on.
    assert not {"53", team_server.url.rpartition(":")[2]} & {port for port, _ in addresses}
    assert "io.systemd.Resolve" not in trace


def test_what_people_share_holds_no_secret(demo, team_server, tmp_path):
    root, output, _ = demo
    workspace = boxvet.Workspace(root)
    credentials = EmbeddedServer(workspace).credentials()
    backup = boxvet.backup(workspace, tmp_path / "backup", pull=False)
    workspace.close()
    shared = [path for path in root.rglob("*") if "studio" not in path.relative_to(root).parts]
    shared += [root / "studio/server.log", *backup.rglob("*")]
    content = b"".join(path.read_bytes() for path in shared if path.is_file()) + f"{output}".encode()
    assert b"review_events" in content and b"<html" in content
    assert not any(
        secret.encode() in content for secret in (credentials.token, credentials.password, team_server.token)
    )
