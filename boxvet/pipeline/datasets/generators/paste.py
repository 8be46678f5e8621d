"""Cut-and-paste: objects of the real training split, pasted into other images of that split."""

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from boxvet.boxes import Boxes, intersection_areas
from boxvet.formats.yolo_labels import boxes_of
from boxvet.workspace import LabelledImage, Workspace

_PLACEMENT_TRIES = 30
_LEAST_SIDE = 6


class CutAndPaste:
    def __init__(self, workspace: Workspace) -> None:
        self._store = workspace.store
        # Never validation or test images: their pixels would leak into training.
        self._images = workspace.real_images("train")
        self._objects = [(image, row) for image in self._images for row in boxes_of(image.labels).to_rows()]

    def draw(self, random: np.random.Generator) -> tuple[Image.Image, Boxes]:
        background = self._images[random.integers(len(self._images))]
        picture = self._open(background)
        rows = boxes_of(background.labels).to_rows()
        for _ in range(random.integers(1, 3)):
            image, (class_id, *corners, _) = self._objects[random.integers(len(self._objects))]
            left, top, right, bottom = np.multiply(corners, [image.width, image.height] * 2).tolist()
            patch = self._open(image).crop((int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))))
            scale = max(picture.size) / max(image.width, image.height)
            placed = _paste(picture, patch, scale, rows, random)
            if placed:
                rows.append([class_id, *placed])
        brightness = random.uniform(0.85, 1.15)
        return ImageEnhance.Brightness(picture).enhance(brightness), Boxes.from_rows(rows)

    def _open(self, image: LabelledImage) -> Image.Image:
        with Image.open(self._store.path(image.name)) as file:
            return file.convert("RGB")


def _paste(
    picture: Image.Image,
    patch: Image.Image,
    scale: float,
    taken: list[list[float]],
    random: np.random.Generator,
) -> list[float] | None:
    """Paste where no box is, shrinking the patch until it fits. Returns its corners, if it ever does."""
    scale *= random.uniform(0.7, 1.2)
    for attempt in range(_PLACEMENT_TRIES):
        width, height = (round(side * scale * 0.95**attempt) for side in patch.size)
        if min(width, height) < _LEAST_SIDE:
            break
        if width > picture.width or height > picture.height:
            continue
        left = int(random.integers(picture.width - width + 1))
        top = int(random.integers(picture.height - height + 1))
        corners = np.array([[left, top, left + width, top + height]]) / np.tile(picture.size, 2)
        if not intersection_areas(corners, Boxes.from_rows(taken).xyxy).any():
            # A soft edge, so that a detector cannot find objects by their seams.
            opaque_middle = Image.new("L", (width - 2, height - 2), 255)
            mask = ImageOps.expand(opaque_middle, border=1).filter(ImageFilter.BoxBlur(1))
            picture.paste(patch.resize((width, height), Image.Resampling.BILINEAR), (left, top), mask)
            return list(corners[0].tolist())
    return None
