"""Trains runs on a Ray cluster. All that a worker needs goes through Ray, and all that it makes comes back so."""

import logging
import math
import os
import platform
import queue
import secrets
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from boxvet.console import note
from boxvet.errors import BoxvetError, missing_extra
from boxvet.files import write_file
from boxvet.models.runtime.process import Stop, cause_of
from boxvet.models.yolo.jobs import CHECKPOINT, LOADER_WORKERS, Epoch, Trained
from boxvet.models.yolo.training import Training
from boxvet.pipeline.studies.executors.protocol import Interrupted, News

_BYTES_PER_PARCEL = 64 << 20
_SECONDS_BETWEEN_CHECKPOINTS = 30
_MOST_LOSSES = 3
# pyproject.toml leaves Ray out from this version on.
_FIRST_PYTHON_WITHOUT_RAY = (3, 15)
_SECONDS_TO_TIDY = 5
_RESUMING_FILES = (CHECKPOINT, "log.txt")
_RESULT_FILES = ("log.txt", "args.yaml", "results.csv", "weights/best.pt")
_PACKAGES = ("boxvet", "ultralytics-opencv-headless")

type Files = dict[str, bytes]


class _Unfit(NamedTuple):
    """A node could not even set a run up."""

    node: str
    cause: str


class _Running(NamedTuple):
    name: str
    runner: Any
    """The handle of its `Runner` actor."""
    folder: Path


class Runner:
    """One run, in a Ray actor of its own."""

    def __init__(self) -> None:
        self._news: queue.SimpleQueue[tuple[News | _Unfit, Files]] = queue.SimpleQueue()
        self._scratch = Path(tempfile.gettempdir(), f"boxvet-run-{secrets.token_hex(8)}")
        self._folder = self._scratch / "run"
        self._stop = Stop()
        self._sent_at = -math.inf

    def begin(
        self, training: Training, parcels: list[Any], files: Files, versions: list[str]
    ) -> tuple[_Unfit | None, Files]:
        import ray

        try:
            node_versions = _versions()
            if node_versions != versions:
                raise BoxvetError(f"it has {' and '.join(node_versions)}, and this machine {' and '.join(versions)}")
            self._scratch.mkdir(mode=0o700)
            wanted = {image.name for images in training.splits.values() for image in images}
            for parcel in parcels:
                pictures = {name: content for name, content in ray.get(parcel).items() if name in wanted}
                _write(self._scratch / "images", pictures)
            _write(self._folder, files)
        except (BoxvetError, OSError) as error:
            return _Unfit(ray.get_runtime_context().get_node_id(), str(error)), {}
        if isinstance(training.start, Path):
            training = replace(training, start=self._folder / training.start)
        threading.Thread(target=self._work, args=(training,), daemon=True).start()
        return None, {}

    def news(self) -> tuple[News | _Unfit, Files]:
        return self._news.get()

    def tidy(self) -> None:
        self._stop.set()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _work(self, training: Training) -> None:
        made: Files = {}
        try:
            try:
                outcome: News = training.perform(
                    lambda name: f"{self._scratch}/images/{name}", self._folder, self._on_epoch, self._stop
                )
            finally:
                made = _read(self._folder, _RESULT_FILES)
        except Exception as error:
            outcome = BoxvetError(cause_of(error))
        self._news.put((outcome, made))

    def _on_epoch(self, epoch: Epoch) -> None:
        files: Files = {}
        if time.monotonic() - self._sent_at > _SECONDS_BETWEEN_CHECKPOINTS:
            self._sent_at = time.monotonic()
            files = _read(self._folder, _RESUMING_FILES)
        self._news.put((epoch, files))


def _versions() -> list[str]:
    return [f"{name} {version(name)}" for name in _PACKAGES]


def _read(folder: Path, names: Iterable[str]) -> Files:
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_file(folder / name, content)


def _no_ray() -> BoxvetError:
    if sys.version_info < _FIRST_PYTHON_WITHOUT_RAY:
        return missing_extra("--ray", "ray")
    return BoxvetError(
        f"--ray needs Ray, which has no build for Python {platform.python_version()} yet. Install boxvet with its "
        "extra `ray` under Python 3.14, or leave --ray out to train on this machine."
    )


class RayExecutor:
    def __init__(self, address: str, locate: Callable[[str], str], device: str, jobs: int | None) -> None:
        """`jobs` runs share each GPU. With no GPU in the cluster, or `device` "cpu", each run takes one core."""
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError as error:
            raise _no_ray() from error
        self._ray = ray
        self._locate = locate
        self._was_connected = ray.is_initialized()
        try:
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
            cause = " ".join(str(error).split())[:600]
            raise BoxvetError(
                f"The Ray cluster at {address} cannot be used ({cause}). "
                "Give the address that `ray start --head` printed, or `auto` on one of its machines."
            ) from error
        self._unfit: dict[str, str] = {}
        self._needs: dict[str, float] = {"CPU": 1}
        cores_per_gpu = [node.get("CPU", 0) / node["GPU"] for node in self._nodes() if node.get("GPU")]
        if device.startswith("cuda") or (cores_per_gpu and device != "cpu"):
            cores = int(min(cores_per_gpu, default=LOADER_WORKERS) / (jobs or 1))
            self._needs = {"GPU": 1 / (jobs or 1), "CPU": min(LOADER_WORKERS, cores)}
        elif device == "auto":
            note('The cluster has no GPU now, so each run takes one core. To wait for GPUs, set device = "cuda".')
        if not self.capacity():
            note("No node of the cluster can take a run yet. Waiting for one.")
        self._parcel_of: dict[str, Any] = {}
        self._running: dict[Any, _Running] = {}
        """By the reference to the actor's pending call."""
        self._losses = Counter[str]()

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"] and node["NodeID"] not in self._unfit]

    def capacity(self) -> int:
        needs = {kind: need for kind, need in self._needs.items() if need}
        runs = 0
        for node in self._nodes():
            fitting = min(node.get(kind, 0) / need for kind, need in needs.items())
            runs += int(fitting + 1e-9)  # Dividing by a fraction of a GPU can fall just short of a whole number.
        return runs

    def has_room(self) -> bool:
        """A run that has to wait is what makes a cluster grow, so there is room for one more than fits."""
        return len(self._running) <= self.capacity()

    def start(self, name: str, training: Training, folder: Path) -> str:
        files = _read(folder, _RESUMING_FILES)
        if isinstance(training.start, Path):
            files["start.pt"] = training.start.read_bytes()
            training = replace(training, start=Path("start.pt"))
        on_gpu = "GPU" in self._needs
        compute = replace(training.compute, device="cuda" if on_gpu else "cpu")
        training = replace(training, compute=compute, threads=None if on_gpu else 1)
        parcels = self._parcels([image.name for images in training.splits.values() for image in images])
        needs = {"num_cpus": self._needs["CPU"], "num_gpus": self._needs.get("GPU", 0)}
        elsewhere = {"ray.io/node-id": f"!in({','.join(self._unfit)})"} if self._unfit else {}
        # The actor takes two calls at once, so that it can be told to tidy up while `news` is waiting.
        runner = self._ray.remote(Runner).options(**needs, label_selector=elsewhere, max_concurrency=2).remote()
        call = runner.begin.remote(training, parcels, files, _versions())
        self._running[call] = _Running(name, runner, folder)
        return "ray"

    def _parcels(self, names: list[str]) -> list[Any]:
        """Each picture is put into the cluster once."""
        new = [name for name in dict.fromkeys(names) if name not in self._parcel_of]
        parcel = {}
        size = 0
        for name in new:
            parcel[name] = Path(self._locate(name)).read_bytes()
            size += len(parcel[name])
            if size > _BYTES_PER_PARCEL or name == new[-1]:
                self._parcel_of |= dict.fromkeys(parcel, self._ray.put(parcel))
                parcel = {}
                size = 0
        return list({self._parcel_of[name] for name in names})

    def wait(self, seconds: float) -> list[tuple[str, News]]:
        if not self._running:
            time.sleep(seconds)
            return []
        ready, _ = self._ray.wait(list(self._running), timeout=seconds)
        if not ready:
            return []
        name, runner, folder = self._running.pop(ready[0])
        try:
            news, files = self._ray.get(ready[0])
        except self._ray.exceptions.RayError as error:
            self._losses[name] += 1
            files = {}
            news = Interrupted("its worker was lost")
            if self._losses[name] > _MOST_LOSSES:
                news = BoxvetError(f"Its worker was lost {self._losses[name]} times. The last time: {error}")
        try:
            _write(folder, files)
        except OSError as error:
            news = error
        if isinstance(news, _Unfit):
            self._unfit[news.node] = news.cause
            if not self.capacity():
                self._end(runner)
                raise BoxvetError(f"No node of the cluster can train. The last one tried: {news.cause}.")
            news = Interrupted(f"its node is left out from now on, as {news.cause}")
        if news is None or isinstance(news, Epoch):
            self._running[runner.news.remote()] = _Running(name, runner, folder)
        else:
            self._end(runner)
        if isinstance(news, Trained):
            news = replace(news, weights=folder / "weights" / "best.pt")
        return [] if news is None else [(name, news)]

    def _end(self, runner: Any) -> None:
        self._ray.wait([runner.tidy.remote()], timeout=_SECONDS_TO_TIDY)
        self._ray.kill(runner)

    def close(self) -> None:
        for running in self._running.values():
            self._end(running.runner)
        if not self._was_connected:
            self._ray.shutdown()
