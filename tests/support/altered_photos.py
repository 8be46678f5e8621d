"""What generators do to photos, and frames of a simulated fixed camera."""

import cv2
import numpy as np


def encoded_again(pixels, scale=0.75, quality=75):
    smaller = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imdecode(cv2.imencode(".jpg", smaller, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)


def mirrored(pixels):
    return encoded_again(np.ascontiguousarray(pixels[:, ::-1]))


def texture(random, width=320, height=240):
    """A picture with detail at every scale, as a photo has."""
    layers = [random.normal(0, 30, (cells, cells, 3)) for cells in (3, 8, 24)]
    levels = 128 + sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return levels.clip(0, 255).astype(np.uint8)


def repainted(pixels, random, share=0.2):
    """With something else in this share of the picture, at a random place."""
    height, width = pixels.shape[:2]
    across, down = round(width * share**0.5), round(height * share**0.5)
    left, top = random.integers(width - across + 1), random.integers(height - down + 1)
    changed = pixels.copy()
    changed[top : top + down, left : left + across] = texture(random, across, down)
    return encoded_again(changed)


def camera_frame(background, random, objects=2, side=6):
    """The background with sensor noise, a little more or less light, and small dark or light squares."""
    height, width = background.shape[:2]
    frame = background * random.uniform(0.97, 1.03) + random.normal(0, 2, background.shape)
    rows = ""
    for _ in range(objects):
        left, top = random.integers(width - side), random.integers(height - side)
        frame[top : top + side, left : left + side] = random.choice([10, 245])
        rows += f"0 {(left + side / 2) / width} {(top + side / 2) / height} {side / width} {side / height}\n"
    return frame.clip(0, 255).astype(np.uint8), rows


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)


def write_dataset(folder, splits):
    """A YOLO dataset of one class, from each split's pixels and label rows."""
    for split, images in splits.items():
        (folder / split / "labels").mkdir(parents=True)
        for index, (pixels, rows) in enumerate(images):
            save(folder / split / "images" / f"{split}{index}.png", pixels)
            (folder / split / "labels" / f"{split}{index}.txt").write_text(rows)
    (folder / "data.yaml").write_text("train: train/images\nval: valid/images\ntest: test/images\nnames: [thing]\n")
    return folder
