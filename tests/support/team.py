"""Runs the services of docker/compose.yaml without containers: the same commands, variables and health checks.

Only host names, ports and folders are replaced, by 127.0.0.1, free ports and temporary folders.
"""

import glob
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from helpers import ROOT

from boxvet.labeling.studio.embedded import launcher
from boxvet.labeling.studio.embedded.install import server_python

DOCKER = ROOT / "docker"
# `make tools` puts the programs that the system lacks there.
TOOLS = DOCKER.parent / ".venv" / "tools" / "bin"
PATH = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin"), str(TOOLS)])


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        program = shutil.which(command[0], path=PATH)
        if program and not subprocess.run([program, *command[1:], "version"], capture_output=True).returncode:
            return [program, *command[1:]]
    return None


def postgres_folder():
    program = shutil.which("initdb", path=PATH)
    return program and Path(program).resolve().parent


def configuration(folder, *overrides, make_env=True):
    """What `docker compose config` makes of a copy of docker/, for a project in `folder`."""
    copy = shutil.copytree(DOCKER, folder / "docker", ignore=shutil.ignore_patterns(".env"))
    if make_env:
        subprocess.run([copy / "make-env.sh", folder, "owner@boxvet.invalid"], check=True)
    files = [f"--file={name}" for name in ("compose.yaml", *overrides)]
    command = [*compose_command(), *files, "--profile=commands", "config", "--format=json"]
    return json.loads(subprocess.run(command, cwd=copy, capture_output=True, text=True, check=True).stdout)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@contextmanager
def running_team(folder):
    """Yields the variables of each service."""
    (folder / "images").mkdir(parents=True)
    services = configuration(folder)["services"]
    replacements = {
        "5432": free_port(),
        "8080": free_port(),
        "0.0.0.0": "127.0.0.1",
        "database": "127.0.0.1",
        "//label-studio": "//127.0.0.1",
        "/label-studio/data": str(folder / "server"),
        "/images": str(folder / "images"),
        "/project": str(folder),
    }
    pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, replacements))})(?!\w)")

    def native(text):
        return pattern.sub(lambda found: replacements[found[0]], text)

    variables = {
        name: {key: native(value) for key, value in service["environment"].items()}
        for name, service in services.items()
    }
    with ExitStack() as stack:
        log = stack.enter_context((folder / "services.log").open("w"))

        def start(name, command, **options):
            environment = {"PATH": f"{postgres_folder()}:{PATH}", "HOME": str(folder)} | variables[name]
            process = subprocess.Popen(command, env=environment, cwd="/", stdout=log, stderr=log, **options)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            check = map(native, services[name]["healthcheck"]["test"][1:])
            check, deadline = list(check), time.monotonic() + 300
            while subprocess.run(check, env=environment, capture_output=True).returncode:
                assert process.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()
                time.sleep(1)

        _start_database(stack, start, variables["database"], replacements["5432"])
        # Through the launcher, which keeps the server off the network.
        arguments = map(native, services["label-studio"]["command"][1:])
        start("label-studio", [server_python(), "-I", launcher.__file__, *arguments])
        yield variables


def _start_database(stack, start, variables, port):
    """As the official image does."""
    data, programs = Path(stack.enter_context(tempfile.TemporaryDirectory())), postgres_folder()
    (data / "password").write_text(variables["POSTGRES_PASSWORD"])
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    if account:
        shutil.chown(data, **account)
    owner = f"--username={variables['POSTGRES_USER']}"
    options = [owner, f"--pwfile={data}/password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
    subprocess.run(
        [programs / "initdb", *options, data / "cluster"], cwd="/", capture_output=True, check=True, **account
    )
    start(
        "database", [programs / "postgres", "-D", data / "cluster", "-h", "127.0.0.1", "-p", port, "-k", ""], **account
    )
    command = [programs / "createdb", "--host=127.0.0.1", f"--port={port}", owner, variables["POSTGRES_DB"]]
    subprocess.run(command, env={"PGPASSWORD": variables["POSTGRES_PASSWORD"]}, check=True)
