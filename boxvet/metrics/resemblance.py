"""Whether a picture was made from a photo, judged on small grids of their colours.

Looking alike proves nothing: frames of one camera share a background, and many photos share a white one. So the photo
is first compared with similar real images, its look-alikes. The cells in which it differs from all of them are its
own cells, and a picture counts as made from the photo only if it matches it in those.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Grid = NDArray[np.uint8]
"""Side x side x 3: the mean colour of each cell of a picture. Several are stacked along an axis in front."""
type Levels = NDArray[np.float32]
"""In grey levels, of 255."""

COARSE_SIDE, FINE_SIDE = 32, 128
# A cell is a photo's own if no look-alike comes within this many grey levels there.
_OWN_DIFFERENCE = 3.0
# With fewer own cells than this, a photo shows a scene that others show too.
_LEAST_OWN_SHARE = 0.05
# A picture comes from a photo if it has this share of the photo's own cells. A trace of them is enough if the two
# also have a background that no training image has.
_CLEAR_SHARE, _TRACE_SHARE = 0.35, 0.08
# Pictures have one background if this percentile of their cells' differences is at most so many grey levels.
_BACKGROUND_PERCENTILE, _BACKGROUND_DIFFERENCE = 40, 12.0
# A thumbnail's cells agree by chance so often that more of them must agree, and closely.
_THUMBNAIL_OWN_SHARE, _THUMBNAIL_SHARE, _THUMBNAIL_DIFFERENCE = 0.15, 0.6, 2.0
# What this many other held-out images show is taken for a fixed camera's background. If fewer show it, they may be
# shots of the same moment, and it still counts as the photo's own.
_FRAMES_OF_A_CAMERA = 3
# Encoding and resizing move a fine cell by less than this; an object that came or went moves it by more.
_NOISE = 20.0
_MEAN_NOISE = 3.5
_MOST_CHANGE_SHARE = 0.15


def difference(first: Grid | Levels, second: Grid | Levels) -> Levels:
    """For each cell, the mean over the colours."""
    apart = np.abs(np.subtract(first, second, dtype=np.float32))
    return np.asarray((apart[..., 0] + apart[..., 1] + apart[..., 2]) / 3)


def detail(grid: Grid) -> Levels:
    """Each cell less the mean around it, which leaves out flat areas and the lighting."""
    import cv2

    levels = grid.astype(np.float32)
    return np.asarray(levels - cv2.blur(levels, (5, 5)), dtype=np.float32)


@dataclass(frozen=True)
class OwnCells:
    """The cells in which a photo differs from all of its look-alikes."""

    photo: Grid | Levels
    margins: Levels
    """How far the nearest look-alike is from the photo, in each cell."""

    @classmethod
    def of(cls, photo: Grid | Levels, training: Sequence[Grid | Levels], held_out: Sequence[Grid | Levels]) -> OwnCells:
        """From the photo's look-alikes in the training split, and those among the other held-out images."""
        margins = difference(photo, np.array(training, np.float32)).min(axis=0)
        if len(held_out) >= _FRAMES_OF_A_CAMERA:
            nearest_first = np.sort(difference(photo, np.array(held_out, np.float32)), axis=0)
            margins = np.minimum(margins, nearest_first[_FRAMES_OF_A_CAMERA - 1])
        return cls(photo, margins)

    @property
    def share(self) -> float:
        return float((self.margins > _OWN_DIFFERENCE).mean())

    def without(self, look_alikes: Sequence[Grid | Levels]) -> OwnCells:
        nearest = difference(self.photo, np.array(look_alikes, np.float32)).min(axis=0)
        return OwnCells(self.photo, np.minimum(self.margins, nearest))

    def share_found_in(self, picture: Levels) -> float:
        """The share of these cells in which the picture is twice as near to the photo as any look-alike is.

        It is 0 if the photo has too few own cells to judge by.
        """
        if self.share < _LEAST_OWN_SHARE:
            return 0.0
        is_found = 2 * difference(picture, self.photo) < self.margins
        return float(is_found[self.margins > _OWN_DIFFERENCE].mean())

    def have_trace_in(self, picture: Levels) -> bool:
        return self.share_found_in(picture) >= _TRACE_SHARE

    def are_in_thumbnail(self, picture: Grid) -> bool:
        if self.share < _THUMBNAIL_OWN_SHARE:
            return False
        is_found = difference(picture, self.photo) <= _THUMBNAIL_DIFFERENCE
        return bool(is_found[self.margins > _OWN_DIFFERENCE].mean() >= _THUMBNAIL_SHARE)


def is_repainted(picture: Grid, photo: Grid, own: OwnCells, training: Sequence[Grid]) -> bool:
    """Whether a picture is the photo with some of it changed, and not one of the training images that are like it."""
    found = own.without([detail(other) for other in training]).share_found_in(detail(picture))
    if found >= _CLEAR_SHARE:
        return True
    cells_apart = difference(picture, np.stack([photo, *training]))
    from_photo, *from_training = np.percentile(cells_apart, _BACKGROUND_PERCENTILE, axis=(1, 2))
    is_far_from_training = min(from_training) > max(2 * from_photo, _BACKGROUND_DIFFERENCE / 2)
    has_its_background = from_photo <= _BACKGROUND_DIFFERENCE and is_far_from_training
    return bool(found >= _TRACE_SHARE and has_its_background)


@dataclass(frozen=True)
class Change:
    """How a fine grid differs from another."""

    mean: float
    beyond_noise: float
    """The sum over the cells of what encoding does not explain."""

    @classmethod
    def between(cls, first: Grid, second: Grid) -> Change:
        apart = difference(first, second)
        return cls(float(apart.mean()), float((apart - _NOISE).clip(min=0).sum()))

    @property
    def is_only_encoding(self) -> bool:
        return self.mean <= _MEAN_NOISE and not self.beyond_noise

    def keeps_the_objects(self, least_change: float) -> bool:
        """Whether this is far less than the change to any other frame of the same camera."""
        return self.beyond_noise < _MOST_CHANGE_SHARE * least_change


def least_change(photo: Grid, look_alikes: Sequence[Grid]) -> float | None:
    """The least change beyond noise from a photo to a look-alike.

    None if nothing in the photo stands out from most of them, as in an empty frame of a fixed camera. A picture that
    is like such a photo need not come from it.
    """
    if np.median(difference(photo, np.array(look_alikes)), axis=0).max() <= _NOISE:
        return None
    return min(Change.between(photo, other).beyond_noise for other in look_alikes)
