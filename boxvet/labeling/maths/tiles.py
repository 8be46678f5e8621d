"""Where to cut a picture into tiles, so that a detector can learn its small objects without paying for all of it."""

import numpy as np

from boxvet.boxes import Boxes, Floats, areas, intersection_areas

_LEAST_VISIBLE = 0.5
_WHOLLY = 0.999


def tile_windows(truth: Boxes, mistakes: Boxes, tile: tuple[float, float], random: np.random.Generator) -> Floats:
    """As `xyxy`: tiles that hold each true box, each box that was wrongly proposed, and one at a random place.

    `tile` is a tile's width and height, as shares of the image.
    """
    extent = np.minimum(tile, 1)
    windows = [_window(random.random(2) * (1 - extent), extent)]
    for corners in np.concatenate([truth.xyxy, mistakes.xyxy]):
        is_held = intersection_areas(corners[None], np.array(windows)).max() >= _WHOLLY * areas(corners)
        if not is_held:
            room = extent - (corners[2:] - corners[:2])
            top_left = corners[:2] - random.random(2) * room
            windows.append(_window(top_left.clip(0, 1 - extent), extent))
    return np.array(windows)


def _window(top_left: Floats, extent: Floats) -> Floats:
    return np.concatenate([top_left, top_left + extent])


def boxes_in(window: Floats, truth: Boxes) -> Boxes:
    """The boxes that show in a tile, as shares of it."""
    is_visible = intersection_areas(truth.xyxy, window[None])[:, 0] >= _LEAST_VISIBLE * areas(truth.xyxy)
    shown = truth[is_visible]
    origin, extent = np.tile(window[:2], 2), np.tile(window[2:] - window[:2], 2)
    return Boxes((shown.xyxy - origin) / extent, shown.classes, shown.scores).clipped()
