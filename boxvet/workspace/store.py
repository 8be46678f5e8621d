"""The image store: one read-only file for each picture, named by content."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from boxvet.console import progress
from boxvet.files import write_file
from boxvet.workspace.ledger import transaction
from boxvet.workspace.pictures import UnreadablePicture, upright_rgb

_FILES_PER_COMMIT = 1000
_MOST_BYTES = 1 << 29


class StoredImage(NamedTuple):
    id: str
    suffix: str
    width: int
    height: int
    pixels: str

    @property
    def name(self) -> str:
        return self.id + self.suffix


class ImageStore:
    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder = folder
        self._db = db

    def location(self, name: str) -> str:
        """As text, since building a `Path` for each of many thousand images shows in a pull's time."""
        return f"{self.folder}/{name[:2]}/{name}"

    def path(self, name: str) -> Path:
        return Path(self.location(name))

    def add(self, files: Sequence[Path]) -> Iterator[StoredImage | UnreadablePicture]:
        """Copy files in, yielding for each its stored image or why it has none. Equal pictures share one."""
        known = {row["id"]: StoredImage(*row) for row in self._db.execute("SELECT * FROM images")}

        def copy_in(file: Path) -> StoredImage | UnreadablePicture:
            try:
                content = _read(file)
                image_id = hashlib.sha256(content).hexdigest()[:32]
                if image_id in known and self.path(known[image_id].name).exists():
                    return known[image_id]
                picture = upright_rgb(content)
            except UnreadablePicture as error:
                return UnreadablePicture(str(error))  # Afresh, as its traceback holds the file's bytes.
            image = StoredImage(image_id, picture.suffix, picture.width, picture.height, picture.pixels)
            write_file(self.path(image.name), picture.content, mode=0o444)
            return image

        with (
            ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as threads,
            progress("Reading images", len(files)) as advance,
        ):
            for start in range(0, len(files), _FILES_PER_COMMIT):
                copied = []
                for result in threads.map(copy_in, files[start : start + _FILES_PER_COMMIT]):
                    copied.append(result)
                    advance(1)
                with transaction(self._db):
                    registered = [self._register(r) if isinstance(r, StoredImage) else r for r in copied]
                yield from registered

    def _register(self, image: StoredImage) -> StoredImage:
        self._db.execute("INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?, ?)", image)
        first = self._db.execute("SELECT * FROM images WHERE pixels = ?", [image.pixels]).fetchone()
        if first is None:  # The same file, decoded a shade differently by another version of Pillow.
            return image
        if first["id"] != image.id:
            self.path(image.name).unlink(missing_ok=True)
        return StoredImage(*first)


def _read(file: Path) -> bytes:
    try:
        if not file.is_file():
            raise UnreadablePicture("the file is missing")
        if file.stat().st_size > _MOST_BYTES:
            raise UnreadablePicture(f"over the limit of {_MOST_BYTES >> 20} MB")
        return file.read_bytes()
    except OSError as error:
        raise UnreadablePicture(error.strerror) from error
