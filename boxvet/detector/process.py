"""Starts a job in a child process and relays what it reports."""

import json
import os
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


def run_job(job: str, request: dict[str, Any], log: Path) -> Generator[dict[str, Any], None, None]:
    """Yield the messages of `boxvet.<job>.run(**request)`. The child ends when this process does."""
    log.parent.mkdir(parents=True, exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if name not in _SECRETS}
    with log.open("ab") as log_file:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "boxvet.detector.worker", job],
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
        for line in child.stdout:
            if not line.endswith(b"\n"):
                break
            message = json.loads(line)
            if "refusal" in message:
                raise BoxvetError(message["refusal"])
            if "failure" in message:
                raise BoxvetError(f"The job {job} failed: {message['failure']}\nThe full log is {log}")
            yield message
        if child.wait():
            raise BoxvetError(
                f"The job {job} ended with status {child.returncode}. If memory ran out, "
                f"lower --batch or --imgsz. The full log is {log}"
            )
    finally:
        with suppress(BrokenPipeError):
            child.stdin.close()
        child.stdout.close()
        child.wait()


def _absolute(path: Path) -> str:
    return str(path.absolute())
