"""Trains runs on this machine, several at a time."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from boxvet.cores import core_count, memory_bytes
from boxvet.models.runtime.process import OutOfMemory, Stop, cause_of
from boxvet.models.yolo.jobs import LOADER_WORKERS, Epoch
from boxvet.models.yolo.training import Training
from boxvet.pipeline.studies.executors.protocol import Interrupted, News
from boxvet.workspace.config import Recipe

# A YOLO11n's need on a CPU: the libraries, and so much for each pixel of a batch.
_BYTES_AT_REST, _BYTES_PER_PIXEL = 10**9, 700
_SHARE_OF_MEMORY = 0.7
_HOST_BYTES_PER_GPU_RUN = 8 * 10**9
_GPU_HEADROOM = 1.4


def runs_that_fit_gpu(share_of_memory: float, cores: int, host_bytes: int, gpus: int) -> int:
    for_host = min(cores // LOADER_WORKERS, host_bytes // _HOST_BYTES_PER_GPU_RUN) // gpus
    return max(1, min(int(1 / (_GPU_HEADROOM * share_of_memory)), for_host))


class LocalExecutor:
    """A GPU takes one run, and more once that one has shown its size. On a CPU, runs divide the cores between them,
    which is quicker than each taking all in turn."""

    def __init__(
        self, locate: Callable[[str], str], devices: Sequence[str], recipe: Recipe, jobs: int | None, study_size: int
    ) -> None:
        self._locate = locate
        self._threads = None
        self._room = dict.fromkeys(devices, jobs or 1)
        """How many runs each device takes at once."""
        self._sized = set(devices) if jobs else set()
        """The devices whose room is settled, by `jobs` or by the memory that a first epoch took."""
        if "cpu" in devices:
            need = _BYTES_AT_REST + _BYTES_PER_PIXEL * recipe.batch * recipe.imgsz**2
            fitting = min(core_count(), int(_SHARE_OF_MEMORY * memory_bytes() / need))
            # The number of threads changes a result's last digits. So it follows from the size of the whole study and
            # not from the runs that are left, and a study that is resumed gives the same numbers.
            slots = max(1, min(jobs or fitting, study_size))
            self._room["cpu"] = slots
            self._threads = max(1, core_count() // slots) if slots > 1 else None
        self._device_of: dict[str, str] = {}
        self._shared: set[str] = set()
        """The runs that have shared their device with another."""
        self._proven: set[str] = set()
        """The devices that have finished an epoch."""
        self._news: queue.SimpleQueue[tuple[str, News]] = queue.SimpleQueue()
        self._workers: list[threading.Thread] = []
        self._stop = Stop()

    def _free_devices(self) -> list[str]:
        busy = Counter(self._device_of.values())
        free = [device for device, room in self._room.items() if busy[device] < room]
        return sorted(free, key=lambda device: busy[device])

    def capacity(self) -> int:
        return sum(self._room.values())

    def has_room(self) -> bool:
        return bool(self._free_devices())

    def start(self, name: str, training: Training, folder: Path) -> str:
        device = self._free_devices()[0]
        self._device_of[name] = device
        neighbours = [run for run, its_device in self._device_of.items() if its_device == device]
        if len(neighbours) > 1:
            self._shared.update(neighbours)
        training = replace(training, compute=replace(training.compute, device=device), threads=self._threads)

        def on_epoch(epoch: Epoch) -> None:
            self._news.put((name, epoch))

        def work() -> None:
            try:
                outcome: News = training.perform(self._locate, folder, on_epoch, self._stop)
            except Exception as error:
                outcome = error
            self._news.put((name, outcome))

        worker = threading.Thread(target=work, daemon=True)
        self._workers.append(worker)
        worker.start()
        return device

    def wait(self, seconds: float) -> list[tuple[str, News]]:
        try:
            name, news = self._news.get(timeout=seconds)
        except queue.Empty:
            return []
        device = self._device_of[name]
        if isinstance(news, Epoch):
            if news.gpu_share and device not in self._sized:
                self._sized.add(device)
                self._room[device] = runs_that_fit_gpu(news.gpu_share, core_count(), memory_bytes(), len(self._room))
            self._proven.add(device)
            return [(name, news)]
        del self._device_of[name]
        if isinstance(news, OutOfMemory) and name in self._shared:
            self._room[device] = max(1, self._room[device] // 2)
            news = Interrupted("it was killed or ran out of memory beside other runs, so fewer go at once")
        elif isinstance(news, Exception) and self._is_unusable(device, news):
            # It would otherwise be the one free device, and fail every run in turn.
            self._room[device] = 0
            news = Interrupted(f"{device} is left out from now on ({cause_of(news)})")
        self._shared.discard(name)
        return [(name, news)]

    def _is_unusable(self, device: str, error: Exception) -> bool:
        has_others = any(room for other, room in self._room.items() if other != device)
        return has_others and device not in self._proven and (isinstance(error, OutOfMemory) or "CUDA" in str(error))

    def close(self) -> None:
        self._stop.set()
        for worker in self._workers:
            worker.join()
