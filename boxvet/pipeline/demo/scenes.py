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
        pen.line(random.integers(0, size, 4).tolist(), fill=tuple(random.integers(20, 150, 3).tolist()))

    rows: list[list[float]] = []
    for _ in range(int(random.integers(1, 4)) if objects is None else objects):
        width = int(size * random.uniform(0.18, 0.36))
        height = int(width * random.uniform(0.85, 1.2))
        left, top = int(random.integers(0, size - width)), int(random.integers(0, size - height))
        corners = np.array([[left, top, left + width, top + height]]) / size
        if intersection_areas(corners, Boxes.from_rows(rows).xyxy).any():
            continue
        class_id = int(random.integers(len(CLASSES)))
        colour = tuple(random.permutation([240, *random.integers(60, 240, 2).tolist()]).tolist())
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
    """As a flawed generator would: blurred, now and then empty, or garbled, which gives no boxes but None."""
    luck = random.random()
    if luck < 0.04:
        noise = Image.fromarray(random.integers(0, 256, (16, 16, 3), dtype=np.uint8))
        return noise.resize((size, size), Image.Resampling.NEAREST), None
    picture, boxes = draw_scene(random, size, objects=0 if luck < 0.08 else None)
    return picture.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.2))), boxes
