"""Finds pictures that copy a real validation or test image, also re-encoded or resized."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from boxvet.metrics.similarity import ThumbnailIndex, Thumbnails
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


class HeldOut:
    """The real validation and test images, indexed once for all that a command takes in."""

    def __init__(self, workspace: Workspace) -> None:
        self._store = workspace.store
        self._images = workspace.db.execute(
            """SELECT id, id || suffix AS name, split, source, thumbnail, original_thumbnail
            FROM real_images JOIN images ON id = image WHERE split != 'train'"""
        ).fetchall()
        self._by_id = {real["id"]: real for real in self._images}
        self._index = ThumbnailIndex(stack_thumbnails(real["thumbnail"] for real in self._images))
        # Of a real image that was cropped, only the thumbnail of the whole is kept.
        self._cropped = [real for real in self._images if real["original_thumbnail"]]
        wholes = [real["original_thumbnail"] for real in self._cropped]
        self._index_of_wholes = ThumbnailIndex(stack_thumbnails(wholes)) if wholes else None
        self._detail = lru_cache(maxsize=4096)(self._read_detail)

    def _read_detail(self, name: str) -> Any:
        import cv2

        from boxvet.workspace.pictures import shrunk

        pixels = cv2.imdecode(np.fromfile(self._store.location(name), np.uint8), cv2.IMREAD_COLOR_RGB)
        return np.nan if pixels is None else shrunk(pixels, _DETAIL_SIDE).astype(np.float32)

    def copies_among(self, taken: Sequence[Taken]) -> dict[str, tuple[str, str]]:
        """For the id of each image that copies a held-out one: that one's split and source."""
        if not taken:
            return {}
        images = [item.image for item in taken]
        leaks = {image.id: self._by_id[image.id] for image in images if image.id in self._by_id}
        thumbnails = stack_thumbnails(image.thumbnail for image in images)
        for row, column, _ in zip(*self._index.close_pairs(thumbnails, _THUMBNAIL_DISTANCE), strict=True):
            image, real = images[row], self._images[column]
            if image.id not in leaks:
                # Averaged over the channels, since JPEG smears colour far more than brightness.
                difference = np.abs((self._detail(image.name) - self._detail(real["name"])).mean(axis=2))
                if difference.mean() <= _MEAN_DETAIL_DIFFERENCE and difference.max() <= _LARGEST_DETAIL_DIFFERENCE:
                    leaks[image.id] = real
        if self._index_of_wholes:
            wholes = stack_thumbnails(item.original.thumbnail for item in taken)
            for row, column, _ in zip(*self._index_of_wholes.close_pairs(wholes, _UNCONFIRMED_DISTANCE), strict=True):
                leaks.setdefault(images[row].id, self._cropped[column])
        return {image_id: (real["split"], real["source"]) for image_id, real in leaks.items()}
