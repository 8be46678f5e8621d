"""The child process of a job: its data loader's workers, and how its failures arrive."""

import os
import textwrap
import warnings

import psutil
import pytest

from boxvet import BoxvetError
from boxvet.models.runtime.memory import ran_out_of_memory
from boxvet.models.runtime.process import OutOfMemory, run_job

# A loader with workers, as a run on a GPU has.
LOADER = """
import os, signal, time, torch
def start_loader():
    batches = iter(torch.utils.data.DataLoader(range(1000), num_workers=2))
    next(batches)
    return batches, [worker.pid for worker in batches._workers]
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Runs a function body in the real child process, as the job `boxvet.models.probe`."""

    def start(body, head=""):
        (tmp_path / "probe.py").write_text(f"{head}\ndef run(send):\n{textwrap.indent(textwrap.dedent(body), '    ')}")
        return run_job("probe", {}, tmp_path / "log.txt")

    usual = os.path.join(os.environ["PYTHONPATH"].split(os.pathsep)[0], "sitecustomize.py")
    extension = (
        f"import boxvet.models, runpy\nrunpy.run_path({usual!r})\nboxvet.models.__path__.append({str(tmp_path)!r})\n"
    )
    (tmp_path / "sitecustomize.py").write_text(extension)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return start


def test_a_loaders_workers_are_small_and_end_with_a_killed_job(job):
    body = """
    batches, workers = start_loader()
    send(job=os.getpid(), workers=workers)
    time.sleep(300)
    """
    messages = job(body, LOADER)
    started = next(messages)
    workers = [psutil.Process(pid) for pid in started["workers"]]
    assert all(worker.memory_full_info().uss < 100e6 for worker in workers)
    psutil.Process(started["job"]).kill()
    with pytest.raises(BoxvetError, match="ended with status -9"):
        next(messages)
    _, left = psutil.wait_procs(workers, timeout=15)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


def test_a_failure_arrives_though_a_worker_dies_while_it_is_reported(job):
    body = """
    batches, workers = start_loader()

    class Failure(Exception):
        def __str__(self):
            if workers:
                os.kill(workers.pop(), signal.SIGKILL)
                time.sleep(0.5)
            return "the first cause"

    raise Failure
    """
    with pytest.raises(BoxvetError, match="Failure: the first cause"):
        list(job(body, LOADER))


def test_a_deprecated_call_fails_a_job_under_test(job):
    with pytest.raises(BoxvetError, match=r"DeprecationWarning.*utcnow"):
        list(job("import datetime; datetime.datetime.utcnow()"))


def test_a_deprecated_call_of_ours_fails_a_test():
    with pytest.raises(FutureWarning):
        warnings.warn_explicit("going", FutureWarning, "boxes.py", 1, module="boxvet.boxes")


@pytest.mark.parametrize(
    "body",
    [
        "bytearray(1 << 60)",
        "import numpy; numpy.zeros(1 << 56)",
        "import torch; torch.zeros(1 << 56)",
        "batches, workers = start_loader(); os.kill(workers[0], signal.SIGKILL); list(batches)",
        # What the same kill gives now and then, when it comes in the middle of a batch.
        "import multiprocessing; ours, workers = multiprocessing.Pipe(); workers.close(); ours.recv()",
    ],
)
def test_running_out_of_memory_is_told_from_other_failures(body, job):
    with pytest.raises(OutOfMemory):
        list(job(body, LOADER if "start_loader" in body else ""))


@pytest.mark.parametrize(
    ("message", "is_memory"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("GET was unable to find an engine to execute this computation", True),
        ("DataLoader worker (pid(s) 7) exited unexpectedly", True),
        ("CUDA error: device-side assert triggered", False),
    ],
)
def test_what_the_gpus_libraries_say_when_memory_runs_out(message, is_memory):
    wrapped = BoxvetError("The checkpoint is damaged")
    wrapped.__cause__ = RuntimeError(message)
    assert ran_out_of_memory(RuntimeError(message)) == ran_out_of_memory(wrapped) == is_memory
