"""The one definition of a right box, which the bound, thresholds, risks, checks and simulated annotator share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, areas, iou

type Size = tuple[int, int]
"""An image's width and height in pixels."""

# On an object with less area than a square of this side, two careful people's boxes can have a low IoU.
# So there, each side of a box may be this far off instead. Both are in pixels.
SMALL_SIDE, SLIP = 32, 2
# Corners are stored as rounded shares of the image. These margins keep a box exactly at a limit from failing by that.
_IOU_ROUNDING, _PIXEL_ROUNDING = 1e-9, 0.01


@dataclass(frozen=True)
class Tolerance:
    """How far a box may lie from the true one, in one image."""

    least_iou: float
    size: Size

    def is_close(self, proposal: Boxes, truth: Boxes) -> NDArray[np.bool_]:
        """For each proposed and each true box, whether the one could stand for the other, their classes aside."""
        overlaps = iou(proposal.xyxy, truth.xyxy)
        to_pixels = np.array([*self.size, *self.size])
        is_small = areas(truth.xyxy * to_pixels) < SMALL_SIDE**2 - SMALL_SIDE * _PIXEL_ROUNDING
        slips = np.abs((proposal.xyxy[:, None] - truth.xyxy) * to_pixels).max(axis=2)
        has_only_slipped = is_small & (slips <= SLIP + _PIXEL_ROUNDING) & (overlaps > 0)
        return np.asarray((overlaps >= self.least_iou - _IOU_ROUNDING) | has_only_slipped)

    def is_right(self, proposal: Boxes, truth: Boxes) -> NDArray[np.bool_]:
        """For each proposed and each true box, whether they are close and of one class."""
        return np.asarray(self.is_close(proposal, truth) & (proposal.classes[:, None] == truth.classes))
