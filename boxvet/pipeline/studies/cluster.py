"""Trains runs on a Ray cluster. All that a worker needs goes through Ray, and all that it makes comes back so."""

import logging
import os
import queue
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from boxvet.detector import CHECKPOINT, Epoch, Trained, cause_of
from boxvet.errors import BoxvetError
from boxvet.files import write_file
from boxvet.labeling.training import Training
from boxvet.pipeline.studies.executor import Interrupted, News
from boxvet.pipeline.studies.local import CORES_PER_GPU_RUN

_BYTES_PER_PARCEL = 64 << 20
_SECONDS_BETWEEN_CHECKPOINTS = 30
_MOST_LOSSES = 3
_RESULT_FILES = ("log.txt", "args.yaml", "results.csv", "weights/best.pt")
_PACKAGES = ("boxvet", "ultralytics-opencv-headless")

Files = dict[str, bytes]


class Runner:
    """One run, in a Ray actor of its own."""

    def __init__(self) -> None:
        self._news: queue.SimpleQueue[tuple[News, Files]] = queue.SimpleQueue()
        self._sent_at = 0.0

    def begin(self, training: Training, parcels: list[Any], files: Files, versions: list[str]) -> tuple[None, Files]:
        threading.Thread(target=self._work, args=(training, parcels, files, versions), daemon=True).start()
        return None, {}

    def news(self) -> tuple[News, Files]:
        return self._news.get()

    def _work(self, training: Training, parcels: list[Any], files: Files, versions: list[str]) -> None:
        import ray

        scratch = Path(tempfile.mkdtemp(prefix="boxvet-run-"))
        folder = scratch / "run"

        def on_epoch(epoch: Epoch) -> None:
            is_due = time.monotonic() - self._sent_at > _SECONDS_BETWEEN_CHECKPOINTS
            self._sent_at = time.monotonic() if is_due else self._sent_at
            self._news.put((epoch, _read(folder, [CHECKPOINT, "results.csv", "log.txt"] if is_due else [])))

        try:
            if (own := _versions()) != versions:
                raise BoxvetError(f"A worker has {' and '.join(own)}, and this machine {' and '.join(versions)}.")
            wanted = {image.name for images in training.splits.values() for image in images}
            for parcel in parcels:
                _write(scratch / "images", {name: data for name, data in ray.get(parcel).items() if name in wanted})
            _write(folder, files)
            if isinstance(training.start, Path):
                training = replace(training, start=(folder / training.start).replace(scratch / "start.pt"))
            outcome: News = training.perform(lambda name: f"{scratch}/images/{name}", folder, on_epoch)
        except Exception as error:
            outcome = BoxvetError(cause_of(error))
        made = _read(folder, _RESULT_FILES)
        shutil.rmtree(scratch, ignore_errors=True)
        self._news.put((outcome, made))


def _versions() -> list[str]:
    return [f"{name} {version(name)}" for name in _PACKAGES]


def _read(folder: Path, names: Iterable[str]) -> Files:
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_file(folder / name, content)


class RayExecutor:
    def __init__(self, address: str, locate: Callable[[str], str], device: str, jobs: int | None) -> None:
        """`jobs` runs share each GPU. With no GPU in the cluster, or `device` "cpu", each run takes one core."""
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError as error:
            raise BoxvetError(
                "--ray needs an optional extra. In boxvet's folder, run `.venv/bin/pip install -e '.[ray]'`."
            ) from error
        self._ray, self._locate, self._was_connected = ray, locate, ray.is_initialized()
        try:
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
            raise BoxvetError(
                f"The Ray cluster at {address} cannot be used ({' '.join(str(error).split())[:600]}). "
                "Give the address that `ray start --head` printed, or `auto` on one of its machines."
            ) from error
        resources = ray.cluster_resources()
        self._needs: dict[str, float] = {"CPU": 1}
        if resources.get("GPU") and device != "cpu":
            self._needs = {"GPU": 1 / (jobs or 1)}
            self._needs["CPU"] = min(CORES_PER_GPU_RUN, int(resources.get("CPU", 0) / resources["GPU"] / (jobs or 1)))
        self._parcel_of: dict[str, Any] = {}
        self._running: dict[Any, tuple[str, Any, Path]] = {}
        self._losses = Counter[str]()

    def capacity(self) -> int:
        resources: dict[str, float] = self._ray.cluster_resources()
        return round(min(resources.get(kind, 0) / need for kind, need in self._needs.items() if need))

    def has_room(self) -> bool:
        """A run that has to wait is what makes a cluster grow, so there is room for one more than fits."""
        return len(self._running) <= self.capacity()

    def start(self, name: str, training: Training, folder: Path) -> str:
        files = _read(folder, [CHECKPOINT, "results.csv", "log.txt"])
        if isinstance(training.start, Path):
            files["start.pt"], training = training.start.read_bytes(), replace(training, start=Path("start.pt"))
        on_gpu = "GPU" in self._needs
        compute = replace(training.compute, device="cuda" if on_gpu else "cpu")
        training = replace(training, compute=compute, threads=None if on_gpu else 1)
        parcels = self._parcels([image.name for images in training.splits.values() for image in images])
        needs = {"num_cpus": self._needs["CPU"], "num_gpus": self._needs.get("GPU", 0)}
        runner = self._ray.remote(Runner).options(**needs).remote()
        self._running[runner.begin.remote(training, parcels, files, _versions())] = (name, runner, folder)
        return "ray"

    def _parcels(self, names: list[str]) -> list[Any]:
        """Each picture is put into the cluster once."""
        new = [name for name in dict.fromkeys(names) if name not in self._parcel_of]
        parcel, size = {}, 0
        for name in new:
            parcel[name] = Path(self._locate(name)).read_bytes()
            size += len(parcel[name])
            if size > _BYTES_PER_PARCEL or name == new[-1]:
                self._parcel_of |= dict.fromkeys(parcel, self._ray.put(parcel))
                parcel, size = {}, 0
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
            news, files = Interrupted("its worker was lost"), {}
            if self._losses[name] > _MOST_LOSSES:
                news = BoxvetError(f"Its worker was lost {self._losses[name]} times. The last time: {error}")
        _write(folder, files)
        if news is None or isinstance(news, Epoch):
            self._running[runner.news.remote()] = (name, runner, folder)
        else:
            self._ray.kill(runner)
        if isinstance(news, Trained):
            news = replace(news, weights=folder / "weights" / "best.pt")
        return [] if news is None else [(name, news)]

    def close(self) -> None:
        for _, runner, _ in self._running.values():
            self._ray.kill(runner)
        if not self._was_connected:
            self._ray.shutdown()
