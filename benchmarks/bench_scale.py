"""Every command's time and peak memory at several sizes, against a real Label Studio, and how long annotators wait."""

import os
import shutil
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock

from common import parser, timed
from helpers import project_id
from ledger_edits import forget_policy_options, set_time_of_last_pull
from scale_inputs import SIDE, accept_open_tasks, fill_embeddings, scene_dataset, teacher_weights
from team import running_team

import boxvet
from boxvet.errors import StudioUnavailable
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.connection import connect

PARTS = ("intake", "audit", "reorder", "study", "refit")
SETTINGS = f"""
[score]
dinov2 = "dinov2"
inception = "inception"
[train]
imgsz = {SIDE}
batch = 64
"""
TEAMS, PROBE_SECONDS, SECONDS_PER_IMAGE = (4, 16, 48), 10, 2


class Table:
    def __init__(self, work):
        self.work, self.rows, self.size = work, {}, 0

    def note(self, title, cell):
        self.rows.setdefault(title, {})[self.size] = cell
        print(f"{self.size:>7}  {title}: {cell}", flush=True)

    def time(self, title, workspace, *arguments):
        timing = timed(["-m", "boxvet", "-w", workspace, *arguments], self.work)
        self.note(title, f"{timing.seconds:.1f} s, {timing.peak_megabytes:,.0f} MB")

    def print(self, sizes):
        print(f"\n| | {' | '.join(f'{size:,}' for size in sizes)} |\n|---{'|---' * len(sizes)}|")
        for title, cells in self.rows.items():
            print(f"| {title} | {' | '.join(cells.get(size, 'not run') for size in sizes)} |")


def intake(table, workspace, folder, scenes, weights):
    table.time("`init`", folder / "large", "init", scenes)
    table.time("`teacher --weights`, on those", folder / "large", "teacher", "--weights", weights)
    shutil.rmtree(folder / "large")
    copy = boxvet.backup(workspace, folder / "copy", pull=False)
    table.time("`add`", copy, "add", scenes, "--pool", "added")
    table.time("`remove`", copy, "remove", "--pool", "added", "--provided")
    table.time("`generate`", copy, "generate", "cut-and-paste", "--pool", "pasted", "--count", table.size)
    shutil.rmtree(copy)


def annotate(annotators, project, stop):
    """Each accepts what the queue serves. Returns the waits from a submit to the next task, and the failures."""
    failures = []

    def work(index, annotator):
        waits, task = [], None
        stop.wait(SECONDS_PER_IMAGE * index / len(annotators))
        while not stop.is_set():
            began = time.perf_counter()
            try:
                if task:
                    shown, task_id, task = task["predictions"][0], task["id"], None
                    answer = {"result": shown["result"], "parent_prediction": shown["id"], "lead_time": 4}
                    annotator.call("POST", f"/api/tasks/{task_id}/annotations/", json=answer)
                task = annotator.call("GET", f"/api/projects/{project}/next/")
            except StudioUnavailable as error:
                failures.append(error)
            waits.append(time.perf_counter() - began)
            stop.wait(SECONDS_PER_IMAGE)
        return waits

    with ThreadPoolExecutor(len(annotators)) as threads:
        waits = [wait for own in threads.map(work, range(len(annotators)), annotators) for wait in own]
    return f"{statistics.median(waits):.2f} s, at most {max(waits):.1f} s; {len(failures)} of {len(waits)} failed"


def measure_waits(table, workspace):
    project, others = project_id(workspace, "scenes"), scene_dataset(table.work, "others", 3000) / "images"
    with connect(workspace) as studio, ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        annotators = [stack.enter_context(sign_up(studio)) for _ in range(max(TEAMS))]
        for count in TEAMS:
            threading.Timer(PROBE_SECONDS, (stop := threading.Event()).set).start()
            table.note(f"Wait for the next image, {count} annotators", annotate(annotators[:count], project, stop))
        waits = thread.submit(annotate, annotators[:4], project, stop := threading.Event())
        try:
            timed(["-m", "boxvet", "-w", workspace.root, "prelabel", others, "--pool", "others"], table.work)
        finally:
            stop.set()
        table.note("4 annotators, while another pool is pushed", waits.result())
    boxvet.remove(workspace, pool="others")


def let_a_minute_pass(workspace):
    """A pull looks a minute back, and with people at work a whole pool does not change in that time."""
    set_time_of_last_pull(workspace, datetime.now(UTC) + timedelta(seconds=61))
    time.sleep(1)


def audit(table, workspace, scenes, postgres, reorder):
    root = workspace.root
    table.time("`prelabel`", root, "prelabel", scenes / "images", "--pool", "scenes")
    let_a_minute_pass(workspace)
    table.time("`prelabel` again", root, "prelabel", scenes / "images", "--pool", "scenes")
    let_a_minute_pass(workspace)
    measure_waits(table, workspace)
    table.time("`pull-reviewed`, those answers", root, "pull-reviewed")
    let_a_minute_pass(workspace)
    table.time("`prelabel --max-error`", root, "prelabel", "--pool", "scenes", "--max-error", "0.001")
    if reorder:
        table.time("`pull-reviewed --full`, every task reordered", root, "pull-reviewed", "--full")
    forget_policy_options(workspace)
    accept_open_tasks(workspace, postgres)
    table.time("`pull-reviewed`, every image answered", root, "pull-reviewed")
    assert boxvet.status(workspace)["pools"]["scenes"]["finished"]
    let_a_minute_pass(workspace)
    table.time("`pull-reviewed`, nothing new", root, "pull-reviewed")
    table.time("`restore`", root, "restore", "--pool", "scenes")


def study(table, workspace, folder, weights):
    root = workspace.root
    table.time("`export`", root, "export", "--pool", "scenes", "--out", folder / "exported")
    shutil.rmtree(folder / "exported")
    table.time("`mix`", root, "mix")
    fill_embeddings(workspace)
    table.time("`score`, embeddings cached", root, "score")
    shutil.rmtree(root / "embeddings")
    two_runs = ["--ratios", "0.25", "--no-control", "--init", weights, "--epochs", 1]
    table.time("`train`, 2 runs of an epoch", root, "train", *two_runs)
    table.time("`report`", root, "report")
    table.time("`status`", root, "status")
    table.time("`doctor`", root, "doctor")
    table.time("`backup`", root, "backup", folder / "backup", "--no-pull")


@contextmanager
def server(table, workspace, folder, postgres):
    """Yields the variables of a server on PostgreSQL, or None for the embedded one."""
    if postgres:
        with running_team(folder / "team") as variables, mock.patch.dict(os.environ, variables["boxvet"]):
            yield variables["label-studio"]
        return
    try:
        began = time.perf_counter()
        boxvet.studio_up(workspace)
        table.note("`studio up`, the first time", f"{time.perf_counter() - began:.1f} s")
        yield None
    finally:
        boxvet.studio_down(workspace)


def measure(table, parts, postgres):
    """One pool has all the images. The real data are a tenth as many, as in the paper."""
    shutil.rmtree(folder := table.work / "current", ignore_errors=True)
    scenes, weights = scene_dataset(table.work, "scenes", table.size), teacher_weights(table.work)
    (root := folder / "workspace").mkdir(parents=True)
    (root / "boxvet.toml").write_text(SETTINGS)
    with closing(boxvet.init(scene_dataset(table.work, "real", table.size // 10), root)) as workspace:
        os.sync()
        if "intake" in parts:
            intake(table, workspace, folder, scenes, weights)
        if "audit" not in parts:
            return
        table.time("`teacher`, an epoch", root, "teacher", "--init", weights, "--epochs", 1, "--imgsz", SIDE)
        boxvet.adopt_teacher(workspace, weights)
        with server(table, workspace, folder, postgres) as variables:
            audit(table, workspace, scenes, variables, "reorder" in parts)
            if "study" in parts:
                study(table, workspace, folder, weights)
            let_a_minute_pass(workspace)
            table.time("`requeue` of 1%", root, "requeue", "--pool", "scenes", "--share", "0.01")
            if "refit" in parts:
                table.time("`teacher --refit`, an epoch", root, "teacher", "--refit", "--epochs", 1)


def main():
    options = parser(__doc__)
    options.add_argument("--sizes", nargs="+", type=int, default=[1800, 18_000, 180_000])
    options.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the last three need `audit`")
    options.add_argument("--postgres", action="store_true", help="use the services of docker/compose.yaml, natively")
    arguments = options.parse_args()
    (work := arguments.work / "scale").mkdir(parents=True, exist_ok=True)
    table = Table(work)
    for table.size in arguments.sizes:
        measure(table, arguments.only, arguments.postgres)
    table.print(arguments.sizes)


if __name__ == "__main__":
    main()
