"""What the scale benchmark works on: toy scenes, a teacher for them, answers in bulk, and cached embeddings."""

import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from functools import partial
from unittest import mock

import numpy as np
from bench_metrics import DIMENSIONS
from team import postgres_folder

import boxvet
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.proposals.teacher import current_teacher
from boxvet.metrics.arrays import blocks
from boxvet.models import encoders
from boxvet.models.encoders.cache import open_cache
from boxvet.models.encoders.embeddings import cache_file
from boxvet.pipeline.demo import scenes

SIDE = 64
_SCENES_PER_TASK = 300


def scene_dataset(work, name, count):
    """A YOLO dataset with no splits, made once."""
    folder = work / f"{name}-{count}"
    if not (folder / "data.yaml").exists():
        for kind in ("images", "labels"):
            (folder / kind).mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor() as processes:
            list(processes.map(partial(_draw, folder, count), range(0, count, _SCENES_PER_TASK)))
        (folder / "data.yaml").write_text(f"names: {list(scenes.CLASSES)}\n")
    return folder


def _draw(folder, count, first):
    random = np.random.default_rng([first, *folder.name.encode()])
    for index in range(first, min(first + _SCENES_PER_TASK, count)):
        picture, boxes = scenes.draw_scene(random, SIDE)
        picture.save(folder / f"images/{index:06}.jpg", quality=90)
        (folder / f"labels/{index:06}.txt").write_text(format_labels(boxes))


def teacher_weights(work):
    if not (weights := work / "teacher.pt").exists():
        shutil.rmtree(work / "teaching", ignore_errors=True)
        workspace = boxvet.init(scene_dataset(work, "teaching", 900), work / "teaching")
        boxvet.train_teacher(workspace, init="scratch", epochs=20, imgsz=SIDE)
        shutil.copy(current_teacher(workspace).weights, weights)
    return weights


def accept_open_tasks(workspace, postgres):
    """Simulated answers, written into the server's database, since submitting 180,000 would take a day.

    `postgres` is the server's variables, or None for the embedded one.
    """
    now = "CURRENT_TIMESTAMP"
    script = f"""
        INSERT INTO task_completion (result, was_cancelled, created_at, updated_at, task_id, prediction, lead_time,
            result_count, completed_by_id, updated_by_id, ground_truth, parent_prediction_id, project_id)
        SELECT result, FALSE, {now}, {now}, task.id, '{{}}', 4, 0, 1, 1, FALSE, prediction.id, task.project_id
        FROM task JOIN prediction ON task_id = task.id WHERE total_annotations = 0;
        UPDATE task SET total_annotations = 1, is_labeled = TRUE, updated_at = {now} WHERE total_annotations = 0;
    """
    if postgres:
        names = {"PGHOST": "HOST", "PGPORT": "PORT", "PGDATABASE": "NAME", "PGUSER": "USER", "PGPASSWORD": "PASSWORD"}
        variables = {ours: postgres[f"POSTGRE_{theirs}"] for ours, theirs in names.items()}
        # PostgreSQL gathers its statistics within a minute of a change, and people would have taken days.
        command = [postgres_folder() / "psql", "--quiet", "--command", f"{script} ANALYZE;"]
        subprocess.run(command, env=os.environ | variables, check=True)
    else:
        with closing(sqlite3.connect(workspace.root / "studio/data/label_studio.sqlite3", timeout=600)) as db:
            db.executescript(f"BEGIN; {script} COMMIT;")


def fill_embeddings(workspace):
    """Cache random embeddings, of both encoders' true widths, for whatever `score` asks for."""
    (workspace.root / "dinov2").mkdir()
    # With every embedding cached, these files are only hashed.
    for name in ("inception", "dinov2/config.json", "dinov2/model.safetensors"):
        (workspace.root / name).write_text(name)
    filled, random = set(), np.random.default_rng(0)

    def fill(encoder, views, folder, compute):
        with open_cache(cache_file(folder, encoder, "fp32")) as cache:
            for part in blocks(len(views)):
                keys = [view.key for view in views[part]]
                shape = (len(keys), DIMENSIONS[encoder.kind])
                cache.put(zip(keys, random.standard_normal(shape, dtype=np.float32), strict=True))
        filled.add(encoder.kind)
        if len(filled) == len(DIMENSIONS):
            raise InterruptedError
        return {}, "fp32"

    with mock.patch.object(encoders, "embed", fill), suppress(InterruptedError):
        boxvet.score(workspace)
    for predictions in workspace.root.glob("embeddings/teacher-*"):
        predictions.unlink()
