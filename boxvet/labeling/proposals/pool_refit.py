"""Trains the teacher a little further for one pool, at the size that the pool's objects need."""

import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from boxvet.boxes import Boxes
from boxvet.console import progress
from boxvet.formats.yolo_labels import boxes_of, format_labels
from boxvet.labeling.maths.risk import unshown
from boxvet.labeling.maths.tiles import boxes_in, tile_windows
from boxvet.labeling.proposals.objects import object_sides
from boxvet.labeling.proposals.teacher import Teacher
from boxvet.models.yolo.training import Training, compute
from boxvet.workspace import LabelledImage, Workspace

# In the network's pixels. It finds smaller objects poorly.
_SMALL_OBJECT = 10
_WANTED_OBJECT = 20
_TILE = 160
_MISTAKES_PER_IMAGE = 2
_MOST_REAL_FOR_EACH_REVIEW = 3
# Of the teacher's own first learning rate, so that it keeps what it knows.
_LEARNING_RATE_SHARE = 0.5
_MOST_EPOCHS = 40
_STRIDE = 32
_MOST_ZOOM, _MOST_ENLARGEMENT, _LARGEST_SIZE = 4, 2.5, 2560


def size_at(teacher: Teacher, zoom: float, images: Sequence[LabelledImage]) -> int:
    """The teacher's size times about `zoom`. Steps are coarse, so that a few more reviews do not move it."""
    zoom = math.sqrt(2) ** round(2 * math.log2(min(max(zoom, 0.5), _MOST_ZOOM)))
    picture_side = float(np.median([max(image.width, image.height) for image in images]))
    largest = max(min(_MOST_ENLARGEMENT * picture_side, _LARGEST_SIZE), teacher.imgsz)
    return max(2, round(min(teacher.imgsz * zoom, largest) / _STRIDE)) * _STRIDE


def size_for_refit(teacher: Teacher, reviews: Sequence[LabelledImage]) -> int:
    sides = object_sides(reviews) * teacher.imgsz
    if not len(sides) or np.median(sides) >= _SMALL_OBJECT:
        return teacher.imgsz
    return size_at(teacher, _WANTED_OBJECT / float(np.median(sides)), reviews)


def refit_for_pool(
    workspace: Workspace,
    start: Path,
    reviews: Sequence[LabelledImage],
    tiled_at: int | None,
    candidates: Mapping[str, Boxes],
    imgsz: int,
    folder: Path,
) -> Path:
    """Returns the new weights. With `tiled_at`, it learns from tiles of the reviews as they look at that size.

    `candidates` are the boxes proposed so far, whose mistakes the tiles should show.
    """
    tiles = folder / "tiles"
    if tiled_at:
        images, imgsz = _cut_tiles(workspace, reviews, candidates, tiled_at, tiles), _TILE
    else:
        # Real images keep it from forgetting classes that the reviews lack, but must not drown them.
        real = sorted(workspace.real_images("train"))[: _MOST_REAL_FOR_EACH_REVIEW * len(reviews)]
        images = [*reviews, *real]

    def locate(name: str) -> str:
        return str(tiles / name) if tiled_at else workspace.store.checked_location(name)

    settings = workspace.config.teacher
    epochs = min(math.ceil(workspace.config.improve.refit_images / len(images)), _MOST_EPOCHS)
    recipe = settings.overridden(epochs=epochs, imgsz=imgsz, lr0=_LEARNING_RATE_SHARE * settings.lr0).hyperparameters()
    # The trial judges the result, so the last epoch is taken and Ultralytics gets only a token validation split.
    recipe |= {"val": False, "warmup_epochs": 0, "close_mosaic": epochs // 4}
    splits = {"train": images, "val": [max(images, key=lambda image: len(image.labels))]}
    training = Training(workspace.classes, splits, start, recipe, seed=0, compute=compute(workspace))
    with progress("Refitting, epochs", epochs) as advance:
        trained = training.perform(locate, folder, lambda _: advance(1))
    shutil.rmtree(tiles, ignore_errors=True)
    return trained.weights


def _cut_tiles(
    workspace: Workspace, reviews: Sequence[LabelledImage], candidates: Mapping[str, Boxes], imgsz: int, folder: Path
) -> list[LabelledImage]:
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    tiles = []
    for image in reviews:
        truth = boxes_of(image.labels)
        mistakes = unshown(truth, candidates.get(image.id, Boxes.from_rows()))[:_MISTAKES_PER_IMAGE]
        scale = imgsz / max(image.width, image.height)
        extent = (_TILE / scale / image.width, _TILE / scale / image.height)
        with Image.open(workspace.store.checked_location(image.name)) as stored:
            picture = stored.convert("RGB")
        for number, window in enumerate(tile_windows(truth, mistakes, extent, random)):
            left, top, right, bottom = window.clip(0, 1) * (picture.size * 2)
            size = (max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale)))
            name = f"{image.id}-{number}.png"
            picture.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom)).save(folder / name)
            tiles.append(LabelledImage(name, *size, format_labels(boxes_in(window, truth))))
        if len(tiles) >= workspace.config.improve.refit_images:
            break
    return tiles
