"""Writes COCO JSON."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from boxvet.files import write_file
from boxvet.formats.writers.exported import Exported, copied


def write(folder: Path, classes: Sequence[str], splits: Mapping[str, Sequence[Exported]]) -> None:
    """The official layout, with ids from 1."""
    for split, images in splits.items():
        listed: list[dict[str, Any]] = []
        boxes: list[dict[str, Any]] = []
        for image_id, image in enumerate(copied(split, images, folder / split), start=1):
            listed.append({"id": image_id, "file_name": image.name, "width": image.width, "height": image.height})
            for is_crowd, (class_id, left, top, right, bottom) in image.pixel_rows():
                width, height = round(right - left, 6), round(bottom - top, 6)
                box = {
                    "id": len(boxes) + 1,
                    "image_id": image_id,
                    "category_id": class_id + 1,
                    "bbox": [round(left, 6), round(top, 6), width, height],
                    "iscrowd": int(is_crowd),
                    "area": round(width * height, 4),
                    "segmentation": [],
                }
                boxes.append(box)
        categories = [{"id": index, "name": name} for index, name in enumerate(classes, start=1)]
        content = {"info": {}, "licenses": [], "images": listed, "annotations": boxes, "categories": categories}
        write_file(folder / "annotations" / f"instances_{split}.json", msgspec.json.encode(content))
