"""Starts a job in a child process and relays what it reports."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

from boxvet.errors import BoxvetError

# Keeps glibc from handing each large tensor back to the system, only to fault it in again on the next step.
_ALLOCATOR_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}
_SECRETS = ("LABEL_STUDIO_API_KEY", "ULTRALYTICS_API_KEY")
_SEE_LOG = "\nThe full log is "


class OutOfMemory(BoxvetError):
    """The job ran out of memory, or got SIGKILL, which is how the system ends a process that takes too much."""


def cause_of(error: Exception) -> str:
    """A job's failure, without the place of its log."""
    return str(error).partition(_SEE_LOG)[0]


class Stop:
    """Lets another thread end jobs. It closes each watched child's stdin, at which the child exits."""

    def __init__(self) -> None:
        self._children: list[subprocess.Popen[bytes]] = []
        self._is_set = False

    def watch(self, child: subprocess.Popen[bytes]) -> None:
        self._children.append(child)
        if self._is_set:
            self.set()

    def set(self) -> None:
        self._is_set = True
        for child in self._children:
            with suppress(BrokenPipeError):
                assert child.stdin
                child.stdin.close()


def run_job(job: str, request: dict[str, Any], log: Path, stop: Stop | None = None) -> Generator[dict[str, Any]]:
    """Yield the messages of `boxvet.models.<job>.run(**request)`. The child ends when this process does."""
    log.parent.mkdir(parents=True, exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if name not in _SECRETS}
    with log.open("ab") as log_file:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "boxvet.models.runtime.worker", job],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log_file,
            env=_ALLOCATOR_SETTINGS | environment,
        )
    assert child.stdin and child.stdout
    try:
        with suppress(BrokenPipeError):
            child.stdin.write(json.dumps(request, default=_absolute).encode() + b"\n")
            child.stdin.flush()
        if stop:
            stop.watch(child)
        for line in child.stdout:
            if not line.endswith(b"\n"):
                break
            message = json.loads(line)
            error_class = OutOfMemory if message.get("out_of_memory") else BoxvetError
            if "refusal" in message:
                raise error_class(message["refusal"])
            if "failure" in message:
                raise error_class(f"The job {job} failed: {message['failure']}{_SEE_LOG}{log}")
            yield message
        if child.wait():
            error_class = OutOfMemory if child.returncode == -signal.SIGKILL else BoxvetError
            raise error_class(
                f"The job {job} ended with status {child.returncode}. If memory ran out, "
                f"lower --batch or --imgsz.{_SEE_LOG}{log}"
            )
    finally:
        with suppress(BrokenPipeError):
            child.stdin.close()
        child.stdout.close()
        child.wait()


def _absolute(path: Path) -> str:
    return str(path.absolute())
