"""Finds pictures that copy a real validation or test image, also re-encoded or resized."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from boxvet.metrics.similarity import Thumbnails, close_pairs
from boxvet.workspace import Workspace
from boxvet.workspace.store import Taken

# In grey levels. Thumbnails only nominate; scenes of one fixed camera all have much the same.
_THUMBNAIL_DISTANCE = 5.0
_UNCONFIRMED_DISTANCE = 1.0
_DETAIL_SIDE = 32
_MEAN_DETAIL_DIFFERENCE = 4.0
_LARGEST_DETAIL_DIFFERENCE = 32.0


def stack_thumbnails(thumbnails: Iterable[bytes]) -> Thumbnails:
    return np.stack([np.frombuffer(thumbnail, np.uint8) for thumbnail in thumbnails])


def find_leaks(workspace: Workspace, taken: Sequence[Taken]) -> dict[str, tuple[str, str]]:
    """For the id of each image that copies a held-out one: that one's split and source."""
    import cv2

    from boxvet.workspace.pictures import shrunk

    @lru_cache(maxsize=4096)
    def detail(name: str) -> Any:
        pixels = cv2.imdecode(np.fromfile(workspace.store.location(name), np.uint8), cv2.IMREAD_COLOR_RGB)
        return np.nan if pixels is None else shrunk(pixels, _DETAIL_SIDE).astype(np.float32)

    if not taken:
        return {}
    images = [item.image for item in taken]
    held_out = workspace.db.execute(
        """SELECT id, id || suffix AS name, split, source, thumbnail, original_thumbnail
        FROM real_images JOIN images ON id = image WHERE split != 'train'"""
    ).fetchall()
    exact = {real["id"]: real for real in held_out}
    leaks = {image.id: exact[image.id] for image in images if image.id in exact}
    ours, theirs = stack_thumbnails(i.thumbnail for i in images), stack_thumbnails(r["thumbnail"] for r in held_out)
    for row, column, _ in zip(*close_pairs(ours, theirs, _THUMBNAIL_DISTANCE), strict=True):
        image, real = images[row], held_out[column]
        if image.id not in leaks:
            # Averaged over the channels, since JPEG smears colour far more than brightness.
            difference = np.abs((detail(image.name) - detail(real["name"])).mean(axis=2))
            if difference.mean() <= _MEAN_DETAIL_DIFFERENCE and difference.max() <= _LARGEST_DETAIL_DIFFERENCE:
                leaks[image.id] = real
    # Of a real image that was cropped, only the thumbnail of the whole is kept.
    if cropped := [real for real in held_out if real["original_thumbnail"]]:
        ours = stack_thumbnails(item.original.thumbnail for item in taken)
        theirs = stack_thumbnails(real["original_thumbnail"] for real in cropped)
        for row, column, _ in zip(*close_pairs(ours, theirs, _UNCONFIRMED_DISTANCE), strict=True):
            leaks.setdefault(images[row].id, cropped[column])
    return {image_id: (real["split"], real["source"]) for image_id, real in leaks.items()}
