"""The real dataset: its name, its classes and its labelled images."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from boxvet.workspace.ledger.sql import Table
from boxvet.workspace.ledger.tables.images import LabelledImage

_REAL_IMAGES = """SELECT id || suffix, width, height, labels, crowds, split, source, thumbnail,
    coalesce(original_thumbnail, thumbnail) FROM real_images JOIN images ON id = image"""


class DatasetDescription(NamedTuple):
    workspace_id: str
    name: str
    format: str


class RealImage(NamedTuple):
    image: LabelledImage
    split: str
    source: str
    thumbnail: bytes
    whole_thumbnail: bytes
    """From before it was resized or cropped, if it was."""


class NewRealImage(NamedTuple):
    image: str
    split: str
    source: str
    labels: str
    crowds: str
    original_thumbnail: bytes | None


class RealData(Table):
    def description(self) -> DatasetDescription:
        return DatasetDescription(*self._row("SELECT id, dataset, format FROM workspace"))

    def classes(self) -> list[str]:
        return self._column("SELECT name FROM classes ORDER BY id")

    def class_aliases(self) -> dict[str, int | None]:
        """What became of each class that the dataset came with; None if it was dropped."""
        return dict(self._rows("SELECT name, class FROM class_aliases"))

    def count(self, split: str) -> int:
        return self._count("SELECT count(*) FROM real_images WHERE split = ?", split)

    def labels(self, split: str) -> list[str]:
        """Each image's YOLO rows, which are quicker to read than the images."""
        return self._column("SELECT labels FROM real_images WHERE split = ?", split)

    def labelled(self, split: str) -> list[LabelledImage]:
        query = """SELECT id || suffix, width, height, labels, crowds FROM real_images JOIN images ON id = image
            WHERE split = ? ORDER BY id"""
        return [LabelledImage(*row) for row in self._rows(query, split)]

    def images(self, split: str | None = None) -> list[RealImage]:
        """Of one split or of all, in the order in which they were stored."""
        return self._images("?1 IS NULL OR split = ?1 ORDER BY real_images.rowid", split)

    def training_images_with_boxes(self, limit: int) -> list[RealImage]:
        """The first by id. Ids are hashes, so these are a random few."""
        return self._images("split = 'train' AND labels != '' ORDER BY image LIMIT ?", limit)

    def with_sources(self, sources: Sequence[str]) -> list[RealImage]:
        return self._images("source IN (SELECT value FROM json_each(?))", json.dumps(sources))

    def sources(self) -> dict[str, str]:
        """By image."""
        return dict(self._rows("SELECT image, source FROM real_images"))

    def source_of(self, image: str) -> str | None:
        row = self._row("SELECT source FROM real_images WHERE image = ?", image)
        return row[0] if row else None

    def _images(self, condition: str, *values: object) -> list[RealImage]:
        rows = self._rows(f"{_REAL_IMAGES} WHERE {condition}", *values)
        return [RealImage(LabelledImage(*row[:5]), *row[5:]) for row in rows]


class RealDataWriter(RealData):
    def describe(
        self, description: DatasetDescription, classes: Sequence[str], aliases: Iterable[tuple[str, int | None]]
    ) -> None:
        self._change("INSERT INTO workspace VALUES (?, ?, ?)", *description)
        self._change_each("INSERT INTO classes VALUES (?, ?)", enumerate(classes))
        self._change_each("INSERT INTO class_aliases VALUES (?, ?)", aliases)

    def add(self, images: Iterable[NewRealImage]) -> None:
        self._change_each("INSERT INTO real_images VALUES (?, ?, ?, ?, ?, ?)", images)

    def delete(self, image: str) -> None:
        self._change("DELETE FROM real_images WHERE image = ?", image)
