"""How many and how large the objects of a set of images are."""

from collections.abc import Sequence

import numpy as np

from boxvet.boxes import Floats, areas
from boxvet.formats.yolo_labels import boxes_of
from boxvet.workspace import LabelledImage, Workspace

_MOST_IMAGES = 500


def object_sides(images: Sequence[LabelledImage]) -> Floats:
    """For each object of the first images: the side of a square of its area, as a share of its image's longer side."""
    sides = [np.empty(0)]
    for image in images[:_MOST_IMAGES]:
        pixels = areas(boxes_of(image.labels).xyxy) * image.width * image.height
        sides.append(np.sqrt(pixels) / max(image.width, image.height))
    return np.concatenate(sides)


def boxes_worth_a_look(workspace: Workspace) -> int:
    """How many of a proposer's boxes in one image a slow model should look at."""
    labels = workspace.real_labels("train")
    mean_objects = sum(rows.count("\n") for rows in labels) / len(labels)
    return round(2 * mean_objects) + 2
