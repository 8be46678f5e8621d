"""What every writer is given, and the copying of its pictures."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.console import progress
from boxvet.formats.dataset import Row

_IMAGES_PER_BATCH = 64


@dataclass(frozen=True)
class Exported:
    """One image on its way to a writer."""

    stored: Path
    stem: str
    width: int
    height: int
    boxes: Boxes
    crowds: Boxes

    @property
    def name(self) -> str:
        return self.stem + self.stored.suffix

    def pixel_rows(self) -> Iterator[tuple[bool, Row]]:
        """Each box and crowd region in pixels, and whether it is a crowd."""
        for is_crowd, boxes in ((False, self.boxes), (True, self.crowds)):
            for class_id, left, top, right, bottom, _ in boxes.to_rows():
                row = (int(class_id), left * self.width, top * self.height, right * self.width, bottom * self.height)
                yield is_crowd, row


def copied(split: str, images: Sequence[Exported], folder: Path) -> Iterator[Exported]:
    """Each image, once its picture is in `folder`. The next ones are copied while the caller writes its labels."""

    def copy(batch: Sequence[Exported]) -> list[Exported]:
        folder.mkdir(parents=True, exist_ok=True)
        for image in batch:
            # A copy and not a link, since whoever gets it may edit it.
            shutil.copyfile(image.stored, f"{folder}/{image.name}")
        return list(batch)

    with progress(f"Writing {split}", len(images)) as advance, ThreadPoolExecutor(1) as thread:
        for batch in thread.map(copy, batched(images, _IMAGES_PER_BATCH), buffersize=1):
            yield from batch
            advance(len(batch))
