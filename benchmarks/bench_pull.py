"""`boxvet pull-reviewed` with 50 changed answers among 18,000 answered tasks, against full exports."""

import shutil
import statistics
import time

import numpy as np
from bench_prelabel import prepare_teacher
from common import HERE, parser, timed
from PIL import Image

import boxvet
from boxvet.boxes import Box
from boxvet.labeling.studio.connection import connect
from boxvet.labeling.studio.projects import create_project
from boxvet.labeling.studio.task_json import MODEL_VERSION, editor_regions, task_key
from boxvet.terms import RequestKey

CHANGES = 50


def main():
    options = parser(__doc__)
    options.add_argument("--tasks", type=int, default=18000)
    options.add_argument("--pools", type=int, default=6)
    arguments = options.parse_args()
    work = arguments.work / f"pull-{arguments.pools}"
    shutil.rmtree(work, ignore_errors=True)
    base = prepare_teacher(arguments.data, arguments.work)
    workspace = boxvet.Workspace(shutil.copytree(base.root, work / "workspace"))
    random = np.random.default_rng(0)
    pull = ["-m", "boxvet", "-w", workspace.root, "pull-reviewed"]
    try:
        access = boxvet.studio_up(workspace)
        with connect(workspace) as studio:
            per_pool = arguments.tasks // arguments.pools
            projects = [fill(workspace, studio, f"g{n}", per_pool, random) for n in range(arguments.pools)]
            first = timed(pull, work)
            print(f"first pull of {arguments.tasks} answers: {first.seconds:.1f} s, {first.peak_megabytes:.0f} MB")
            # A pull looks a minute back, and people do not give 18,000 answers in a minute.
            time.sleep(61)
            timed(pull, work)
            seconds = []
            for _ in range(5):
                for annotation in random.choice(arguments.tasks, CHANGES, replace=False) + 1:
                    change = {"result": regions(workspace, random)}
                    studio.call("PATCH", f"/api/annotations/{annotation}/", json=change)
                timing = timed(pull, work)
                assert f"{CHANGES} new or changed answers" in timing.output, timing.output
                seconds.append(timing.seconds)
        variables = {"LABEL_STUDIO_URL": access.url, "LABEL_STUDIO_API_KEY": access.token}
        exports = sum(timed([HERE / "stock.py", "export_answers", p], work, **variables).seconds for p in projects)
        ours = statistics.median(seconds)
        print(f"pull of {CHANGES} changes: {ours:.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
        print(f"downloading full exports: {exports:.1f} s, {exports / ours:.1f}x boxvet's")
        print(f"status: {timed(['-m', 'boxvet', '-w', workspace.root, 'status'], work).seconds:.2f} s")
    finally:
        boxvet.studio_down(workspace)


def regions(workspace, random):
    corners = random.uniform(0, 0.6, (random.integers(1, 8), 2)).tolist()
    drawn = {f"r{index}": Box(0, x, y, x + 0.2, y + 0.3) for index, (x, y) in enumerate(corners)}
    return editor_regions(drawn, workspace.classes)


def fill(workspace, studio, pool, count, random):
    """A project whose tasks are imported with simulated answers, since submitting each would take minutes."""
    folder = workspace.root.parent / pool
    folder.mkdir()
    for index in range(count):
        Image.fromarray(random.integers(0, 256, (16, 16, 3), dtype=np.uint8)).save(folder / f"{index}.png")
    boxvet.prelabel(workspace, folder, pool=pool, imgsz=64, push=False)
    with workspace.lock_pool(pool) as lock:
        project = create_project(lock, studio)
    tasks = [
        {
            "data": {"image": "unused.png", "pool": pool, "why": "", "key": task_key(RequestKey(pool, proposal.image))},
            "predictions": [
                {"model_version": MODEL_VERSION, "result": editor_regions(proposal.regions, workspace.classes)}
            ],
            "annotations": [{"result": regions(workspace, random), "lead_time": 5}],
        }
        for proposal in workspace.ledger.proposals.of_pool(pool)
    ]
    for start in range(0, count, 1000):
        studio.call("POST", f"/api/projects/{project.id}/import", json=tasks[start : start + 1000])
    return project.id


if __name__ == "__main__":
    main()
