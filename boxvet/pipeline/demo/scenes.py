"""Toy scenes for the demo: balls, crates and cones on mottled ground."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from boxvet.boxes import Boxes, intersection_areas

CLASSES = ("ball", "crate", "cone")


def draw_scene(random: np.random.Generator, size: int = 128, objects: int | None = None) -> tuple[Image.Image, Boxes]:
    ground = random.integers(40, 110, 3) + random.integers(-25, 26, (6, 6, 3))
    picture = Image.fromarray(ground.astype(np.uint8)).resize((size, size), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    for _ in range(4):
        ends = random.integers(0, size, 4).tolist()
        colour = tuple(random.integers(20, 150, 3).tolist())
        pen.line(ends, fill=colour)

    rows: list[list[float]] = []
    if objects is None:
        objects = int(random.integers(1, 4))
    for _ in range(objects):
        width = int(size * random.uniform(0.18, 0.36))
        height = int(width * random.uniform(0.85, 1.2))
        left = int(random.integers(0, size - width))
        top = int(random.integers(0, size - height))
        corners = np.array([[left, top, left + width, top + height]]) / size
        if intersection_areas(corners, Boxes.from_rows(rows).xyxy).any():
            continue
        class_id = int(random.integers(len(CLASSES)))
        # One channel is always bright, so that the object stands out from the ground.
        channels = [240, *random.integers(60, 240, 2).tolist()]
        colour = tuple(random.permutation(channels).tolist())
        right, bottom = left + width - 1, top + height - 1
        if CLASSES[class_id] == "ball":
            pen.ellipse([left, top, right, bottom], fill=colour)
        elif CLASSES[class_id] == "crate":
            pen.rectangle([left, top, right, bottom], fill=colour)
            pen.line([left, top, right, bottom, right, top, left, bottom], fill="black")
        else:
            pen.polygon([(left, bottom), ((left + right) / 2, top), (right, bottom)], fill=colour)
        rows.append([class_id, *corners[0]])
    return picture, Boxes.from_rows(rows)


def imitate_scene(random: np.random.Generator, size: int = 128) -> tuple[Image.Image, Boxes | None]:
    """A scene as a flawed generator would draw it: blurred, and now and then empty or garbled.

    The boxes of a garbled picture are None.
    """
    luck = random.random()
    if luck < 0.04:
        noise = Image.fromarray(random.integers(0, 256, (16, 16, 3), dtype=np.uint8))
        return noise.resize((size, size), Image.Resampling.NEAREST), None
    picture, boxes = draw_scene(random, size, objects=0 if luck < 0.08 else None)
    return picture.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.2))), boxes
