"""Writes small datasets, and reads them back as `init` would."""

import json

import numpy as np

from boxvet.formats.measuring import measure
from boxvet.formats.reading import read_annotations

SIZE = (200, 100)


def read(dataset, exif_frame=None, **options):
    scratch = dataset.parent / "scratch"
    return measure(*read_annotations(dataset, scratch, **options), sizes=True, exif_frame=exif_frame)


def pixel_boxes(dataset, kind="boxes"):
    """By split and file name, each box as its class's name and corners in pixels."""
    names = [*dataset.classes, "any"]
    return {
        (sample.split, sample.source.rpartition("/")[2]): [
            (names[c], *np.multiply(box, sample.size * 2).round(2).tolist())
            for c, *box, _ in getattr(sample, kind).to_rows()
        ]
        for sample in dataset.samples
    }


def found(dataset):
    return {finding.what for finding in dataset.findings}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def coco(images, boxes, categories=((1, "cat"),), size=SIZE):
    return {
        "images": [{"id": i, "file_name": name, "width": size[0], "height": size[1]} for i, name in images],
        "annotations": [
            {"id": n, "image_id": i, "category_id": c, "bbox": b, **dict(more)}
            for n, (i, c, b, *more) in enumerate(boxes)
        ],
        "categories": [{"id": i, "name": name} for i, name in categories],
    }
