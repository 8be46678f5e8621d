"""Cuts the traffic-sign set into a small real dataset and three labelled pools of falling quality.

Usage: prepare.py TRAFFIC_SIGNS OUT
"""

import hashlib
import itertools
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

PARTS = {
    "real/train": 100,
    "real/val": 60,
    "real/test": 300,
    "withheld/train": 220,
    "blurred/train": 220,
    "loose-labels/train": 220,
}


def scene(picture):
    """The close-ups are video frames, and those of one sign must stay on one side."""
    name = picture.name
    key = name.partition("_")[0] if name.startswith("road") else name[:11]
    return hashlib.sha256(key.encode()).digest()


def main(source, out):
    random = np.random.default_rng(0)
    distinct = {picture.read_bytes(): picture for picture in sorted(source.glob("*/images/*.jpg"))}
    scenes = itertools.groupby(sorted(distinct.values(), key=scene), scene)
    for part, count in PARTS.items():
        pictures = []
        while len(pictures) < count:
            pictures += next(scenes)[1]
        for kind in ("images", "labels"):
            (out / part / kind).mkdir(parents=True)
        for picture in pictures[:count]:
            rows = np.loadtxt(picture.parents[1] / f"labels/{picture.stem}.txt", ndmin=2)
            if part.startswith("loose"):
                rows[:, 1:3] += rows[:, 3:] * random.normal(0, 0.2, (len(rows), 2))
                rows[:, 3:] *= random.lognormal(0, 0.25, (len(rows), 2))
            np.savetxt(out / part / f"labels/{picture.stem}.txt", rows[:, 1:].clip(0, 1), "0 %.6f %.6f %.6f %.6f")
            if part.startswith("blurred"):
                Image.open(picture).filter(ImageFilter.GaussianBlur(12)).save(out / part / "images" / picture.name)
            else:
                shutil.copy(picture, out / part / "images")
        (out / part).with_name("data.yaml").write_text("names: [sign]\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
