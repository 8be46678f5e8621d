"""What kind of detection task a set of labels is."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from boxvet.boxes import Boxes, areas, iou

_PAIRS_AT_ONCE = 1_000_000
SMALL = 0.01
"""A box is small if it covers less than this share of its image."""


def regime(images: Sequence[Boxes]) -> dict[str, float | None]:
    """`mean_iou` is each image's mean over its pairs of boxes, averaged over the images that have a pair."""
    sizes = areas(np.concatenate([boxes.xyxy for boxes in images]))
    by_count = defaultdict(list)
    for boxes in images:
        by_count[len(boxes)].append(boxes.xyxy)
    overlaps = []
    for count, same in by_count.items():
        if count > 1:
            # Stacked, since one image at a time is slow; and in blocks, since crowded images have many pairs.
            block_count = min(len(same), len(same) * count**2 // _PAIRS_AT_ONCE + 1)
            for block in np.array_split(np.stack(same), block_count):
                # Each box has an IoU of 1 with itself, which is no pair.
                sums = iou(block, block).sum(axis=(1, 2)) - count
                overlaps += (sums / (count * (count - 1))).tolist()
    return {
        "boxes_per_image": len(sizes) / len(images),
        "small_share": float((sizes < SMALL).mean()) if len(sizes) else None,
        "mean_area": float(sizes.mean()) if len(sizes) else None,
        "mean_iou": max(0.0, float(np.mean(overlaps))) if overlaps else None,
    }
