"""The child process of a job: its data loader's workers, and how its failures arrive."""

import os
import textwrap
import warnings

import psutil
import pytest

from boxvet import BoxvetError
from boxvet.detector.process import run_job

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
    """Runs a function body in the real child process, as the job `boxvet.probe`."""

    def start(body, head=""):
        (tmp_path / "probe.py").write_text(f"{head}\ndef run(send):\n{textwrap.indent(textwrap.dedent(body), '    ')}")
        return run_job("probe", {}, tmp_path / "log.txt")

    usual = os.path.join(os.environ["PYTHONPATH"].split(os.pathsep)[0], "sitecustomize.py")
    extension = f"import boxvet, runpy\nrunpy.run_path({usual!r})\nboxvet.__path__.append({str(tmp_path)!r})\n"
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
