"""From a picture to a network's input, and from the network's boxes back to the picture."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image

from boxvet.boxes import Floats
from boxvet.models.hub_detectors.child.families import Shape
from boxvet.models.hub_detectors.child.loading import Detector

_FINEST_STRIDE, _COARSEST_STRIDE = 8, 32


def own_imgsz(detector: Detector) -> int:
    """Processors state their size as a height and a width, or as limits on them."""
    return int(max(side for side in dict(detector.image_processor.size).values() if side))


def prepare(detector: Detector, picture: Image.Image, imgsz: int | None) -> dict[str, torch.Tensor]:
    """A batch of one, since padding it to the size of others would change its boxes."""
    options: dict[str, Any] = {}
    shape = _shape_of(detector)
    if imgsz is not None and shape is not Shape.FIXED:
        width, height = _scaled_size(picture, shape, imgsz, _least_area(detector))
        options = {"do_resize": True, "size": {"width": width, "height": height}, "do_pad": False}
    return dict(detector.image_processor(picture, return_tensors="pt", **options))


def corners_in(picture: Image.Image, detector: Detector, centred: Floats) -> Floats:
    """Corners in shares of the picture, from the network's centres and sizes."""
    centres, sizes = centred[:, :2], centred[:, 2:]
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    if detector.network.config.model_type == "owlv2" and detector.image_processor.do_pad:
        # Its boxes are shares of a square that has the picture in its top left corner.
        corners *= max(picture.size) / np.tile(picture.size, 2)
    return corners


def _shape_of(detector: Detector) -> Shape:
    config = detector.network.config
    # RT-DETR and its kin can be saved with anchors or positions for a single size.
    if getattr(config, "anchor_image_size", None) or getattr(config, "eval_size", None):
        return Shape.FIXED
    return detector.family.shape


def _least_area(detector: Detector) -> int:
    """A network that picks its queries among the picture's cells fails if there are fewer cells than queries."""
    config = detector.network.config
    if detector.family.shape is Shape.SQUARE or getattr(config, "two_stage", False):
        return int(getattr(config, "two_stage_num_proposals", config.num_queries)) * _FINEST_STRIDE**2
    return 0


def _scaled_size(picture: Image.Image, shape: Shape, imgsz: int, least_area: int) -> tuple[int, int]:
    if shape is Shape.SQUARE:
        least_side = max(imgsz, math.sqrt(least_area))
        side = math.ceil(least_side / _COARSEST_STRIDE) * _COARSEST_STRIDE
        return side, side
    width, height = picture.size
    scale = max(imgsz / max(width, height), math.sqrt(least_area / (width * height)))
    return max(_COARSEST_STRIDE, round(width * scale)), max(_COARSEST_STRIDE, round(height * scale))
