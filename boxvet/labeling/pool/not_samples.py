"""Finds the pictures in a generator's output that are not samples: blank frames, label maps and grids of samples.

Each test first looks at a thumbnail, a name or a size, so that few pictures are opened.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from boxvet.formats.generated import GRID, MAP
from boxvet.labeling.pool.leak_nominees import as_grids, stack_thumbnails
from boxvet.metrics.similarity import ThumbnailIndex
from boxvet.workspace.ledger.tables.images import StoredImage
from boxvet.workspace.store import ImageStore

if TYPE_CHECKING:
    from boxvet.workspace.pictures import Pixels

_BLANK = "a picture of one colour"
# In grey levels: how much JPEG noise makes a picture of one colour vary.
_BLANK_RANGE = 3
# In grey levels: how far a grid's tile can be from the sample that it shows.
_TILE_DISTANCE = 2.0
# Such a word alone proves nothing: "mask" may be the class that was asked for.
_MAP_WORD = re.compile(
    r"(?<![a-z])(masks?|labels?|label_?maps?|seg|segmentations?|semantic|instances?|layouts?|canny)(?![a-z])",
    re.IGNORECASE,
)
# A label map has few colours, and most of its pixels are like the one before them.
_MOST_MAP_COLOURS, _LEAST_FLAT_SHARE = 256, 0.8
# Pixels around each tile: none, or torchvision's default.
_GRID_PADDINGS = (0, 2)
_TILE_SIZES_TRIED = 4


def not_samples(store: ImageStore, images: Sequence[StoredImage], sources: Sequence[str]) -> dict[str, str]:
    """The ids of the pictures that are not samples, each with a description of what it is instead."""
    from boxvet.workspace.pictures import read_stored

    found = {}
    for image, source in zip(images, sources, strict=True):
        if image.id in found:
            continue
        may_be_blank = _is_blank(as_grids(np.frombuffer(image.thumbnail, np.uint8)))
        may_be_map = _MAP_WORD.search(source) is not None
        if not (may_be_blank or may_be_map):
            continue
        pixels = read_stored(store.location(image.name))
        if pixels is None:
            continue
        if may_be_blank and _is_blank(pixels):
            found[image.id] = _BLANK
        elif may_be_map and _is_map(pixels):
            found[image.id] = MAP
    others = {image.id: image for image in images if image.id not in found}
    return found | dict.fromkeys(_grids(store, others), GRID)


def _is_blank(pixels: Pixels) -> bool:
    return bool(np.ptp(pixels, axis=(0, 1)).max() <= _BLANK_RANGE)


def _is_map(pixels: Pixels) -> bool:
    from PIL import Image

    if Image.fromarray(pixels).getcolors(_MOST_MAP_COLOURS) is None:
        return False
    equals_left_neighbour = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2)
    return bool(equals_left_neighbour.mean() >= _LEAST_FLAT_SHARE)


def _grids(store: ImageStore, images: Mapping[str, StoredImage]) -> list[str]:
    """The pictures that divide into tiles of the samples' size, of which the first two are samples."""
    from boxvet.workspace.pictures import THUMBNAIL_SIDE, read_stored, shrunk

    @cache
    def samples_of(size: tuple[int, int]) -> ThumbnailIndex:
        thumbnails = (image.thumbnail for image in images.values() if (image.width, image.height) == size)
        return ThumbnailIndex(stack_thumbnails(thumbnails))

    def are_two_samples(tiles: list[Pixels], size: tuple[int, int]) -> bool:
        thumbnails = np.stack([shrunk(tile, THUMBNAIL_SIDE).ravel() for tile in tiles])
        # Two equal tiles prove nothing: they may be the plain background of one large sample.
        if np.abs(thumbnails[0].astype(int) - thumbnails[1]).max() <= _BLANK_RANGE:
            return False
        matched_tiles, _, _ = samples_of(size).close_pairs(thumbnails, _TILE_DISTANCE)
        return len(set(matched_tiles.tolist())) == 2

    sizes = Counter((image.width, image.height) for image in images.values())
    tile_sizes = [size for size, count in sizes.most_common(_TILE_SIZES_TRIED) if count > 1]
    grids = []
    for image in images.values():
        for size in tile_sizes:
            corners = _first_two_tiles((image.width, image.height), size)
            if not corners:
                continue
            pixels = read_stored(store.location(image.name))
            if pixels is None:
                continue
            tile_width, tile_height = size
            tiles = [pixels[top : top + tile_height, left : left + tile_width] for left, top in corners]
            if are_two_samples(tiles, size):
                grids.append(image.id)
    return grids


def _first_two_tiles(size: tuple[int, int], tile_size: tuple[int, int]) -> list[tuple[int, int]]:
    """Their top left corners, or none if a picture of this size is no grid of such tiles."""
    width, height = size
    tile_width, tile_height = tile_size
    for padding in _GRID_PADDINGS:
        across, down = tile_width + padding, tile_height + padding
        columns, rest_across = divmod(width - padding, across)
        rows, rest_down = divmod(height - padding, down)
        if columns * rows > 1 and not rest_across and not rest_down:
            second = (padding + across, padding) if columns > 1 else (padding, padding + down)
            return [(padding, padding), second]
    return []
