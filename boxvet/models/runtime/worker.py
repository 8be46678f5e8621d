"""The child process: reads one request from stdin and writes the job's messages to stdout."""

import importlib
import json
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from boxvet.errors import BoxvetError
from boxvet.models.runtime.memory import ran_out_of_memory


def _isolate(scratch: Path) -> None:
    """Switch off what the libraries would send, fetch, install or read from the user's set-up."""
    os.environ.update(
        YOLO_CONFIG_DIR=str(scratch), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", ULTRALYTICS_SAFE_LOAD="1"
    )
    os.environ["HF_HUB_OFFLINE"] = "1"
    settings = scratch / "Ultralytics"
    settings.mkdir()
    switches = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune", "tensorboard", "wandb")
    (settings / "settings.json").write_text(json.dumps(dict.fromkeys(switches, False)))
    # A missing font is downloaded even in offline mode. Nothing is plotted, so empty files do.
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (settings / font).touch()
    # Both libraries carry on when these imports fail. Albumentations would add augmentations unasked.
    for module in ("openvino_telemetry", "albumentations"):
        sys.modules[module] = None  # type: ignore[assignment]
    os.chdir(scratch)


def _run_job(job: str, send: Callable[..., None], request: dict[str, Any]) -> None:
    try:
        importlib.import_module(f"boxvet.models.{job}").run(send, **request)
    finally:
        # torch's handler raises wherever we are when a loader's worker dies, which would cut the job's report short.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def main() -> None:
    # Messages get the pipe to themselves: whatever the libraries print goes to stderr, which is the log.
    messages = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    request = json.loads(sys.stdin.buffer.readline())
    scratch = Path(tempfile.mkdtemp(prefix="boxvet-"))

    def send(**message: Any) -> None:
        print(json.dumps(message), file=messages, flush=True)

    def hang_up() -> None:
        """From now on, this process's messages go to the log."""
        os.dup2(sys.stderr.fileno(), messages.fileno())

    def end() -> NoReturn:
        with suppress(OSError):
            sys.stdout.flush()
        # The job's thread would otherwise report the workers that are killed here as its failure.
        hang_up()
        for child in multiprocessing.active_children():
            child.kill()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # Blocks until the parent closes the pipe or dies.
        end()

    # A data loader's workers share the job's memory and notice its death only if they are forked from it.
    multiprocessing.set_start_method("fork")
    # They must not hold the pipe open, or the parent would wait for them.
    os.register_at_fork(after_in_child=hang_up)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _isolate(scratch)
    try:
        _run_job(sys.argv[1], send, request)
    except BoxvetError as error:
        send(refusal=str(error), out_of_memory=ran_out_of_memory(error))
    except Exception as error:
        # The log may be on the disk that has just filled up.
        with suppress(OSError):
            traceback.print_exc()
        send(failure=f"{type(error).__name__}: {error}", out_of_memory=ran_out_of_memory(error))
    except KeyboardInterrupt:
        send(refusal="Interrupted.")
    end()


if __name__ == "__main__":
    main()
