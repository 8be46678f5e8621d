"""A study on a real Ray cluster of two nodes, on loopback."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil
import pytest
from helpers import BOXVET
from small_studies import record, twin, wait_until, weights

import boxvet

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray has no build for this Python yet")

# `ray start` lets a second node join only if both listen beyond loopback.
TWO_NODES = """
import sys
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "object_store_memory": 200_000_000}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
second = cluster.add_node(**node)
print("ready", cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
"""
QUIET_AND_LOCAL = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
}


def hiding(folder):
    """Runs a command with `folder` empty to it, where the system allows that."""
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', folder]
    works = shutil.which("unshare") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if works else []


@pytest.fixture
def cluster(small, monkeypatch):
    for name, value in QUIET_AND_LOCAL.items():
        monkeypatch.setenv(name, value)
    # By default Ray's workers yield to everything else, and so would starve beside the other tests.
    monkeypatch.setenv("RAY_worker_niceness", "0")
    # Short, as it holds sockets.
    folder = tempfile.mkdtemp(prefix="ray")
    command = [*hiding(small.root), sys.executable, "-c", TWO_NODES]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen(command, cwd=folder, env=os.environ | {"TMPDIR": folder}, **pipes) as starter:
        try:
            _, address, second_node = next(line for line in starter.stdout if line.startswith("ready")).split()
            yield address, starter, psutil.Process(int(second_node))
        finally:
            kill_tree(starter)
            shutil.rmtree(folder, ignore_errors=True)


def kill_tree(top):
    for process in (*top.children(recursive=True), top):
        with suppress(psutil.Error):
            process.kill()


def test_a_cluster_that_loses_a_node_gives_the_table_of_a_local_study(small, cluster, tmp_path, capfd):
    address, starter, second_node = cluster
    local = twin(small, tmp_path / "local")
    options = ["--design", "strategies", "--ratios", "1", "--seeds", "0", "--epochs", "8"]
    with subprocess.Popen([*BOXVET, "-w", small.root, "train", *options, "--ray", address]) as study:
        try:
            wait_until(lambda: len(list(small.root.glob("runs/*/checkpoint.pt"))) == 2, study)
            listening = {
                connection.laddr.ip
                for process in starter.children(recursive=True)
                for connection in process.net_connections()
                if connection.status == psutil.CONN_LISTEN
            }
            kill_tree(second_node)
            study.wait(400)
        finally:
            study.kill()
    assert study.returncode == 0 and "will be started again: its worker was lost" in capfd.readouterr().err
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    # One thread for each run, as on the cluster.
    expected = boxvet.train(local, design="strategies", ratios=[1], seeds=[0], epochs=8, jobs=2)
    rows = boxvet.results(small)
    assert rows == expected and any(record(small, row)["resumed_at"] for row in rows)
    for row in rows:
        assert weights(small, row).equal(weights(local, row))
        assert str(small.root) not in (small.root / row["run"] / "log.txt").read_text()


def test_nodes_with_another_version_are_left_out(small, cluster, monkeypatch):
    monkeypatch.setattr("boxvet.pipeline.studies.executors.cluster.version", lambda _: "0.0")
    with pytest.raises(boxvet.BoxvetError, match=r"No node of the cluster can train.*this machine boxvet 0\.0"):
        boxvet.train(small, ratios=[1], ray=cluster[0])
