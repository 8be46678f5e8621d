"""The image store: one read-only file for each picture, named by content."""

import hashlib
import sqlite3
import stat
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from boxvet.console import progress
from boxvet.cores import thread_count
from boxvet.files import write_file
from boxvet.workspace.ledger import transaction

if TYPE_CHECKING:
    from boxvet.workspace.pictures import Likeness, Pixels, Reshaping

_FILES_PER_TASK, _TASKS_PER_COMMIT = 8, 64
_LARGE_BLOCK = 30 << 20
_MOST_BYTES = 1 << 29


class StoredImage(NamedTuple):
    id: str
    suffix: str
    width: int
    height: int
    pixels: str
    thumbnail: bytes

    @property
    def name(self) -> str:
        return self.id + self.suffix


class Incoming(NamedTuple):
    picture: Path | Pixels
    reshaping: Reshaping | None = None


@dataclass(frozen=True, slots=True)
class Taken:
    image: StoredImage
    original: Likeness
    """Of the picture as it was given, before any reshaping."""


class ImageStore:
    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder = folder
        self._db = db

    def location(self, name: str) -> str:
        """As text, since building a `Path` for each of many thousand images shows in a pull's time."""
        return f"{self.folder}/{name[:2]}/{name}"

    def path(self, name: str) -> Path:
        return Path(self.location(name))

    def is_intact(self, image: StoredImage) -> bool:
        """A file that was stored as it came is known by its hash, and a converted one, a PNG, by its pixels."""
        from boxvet.workspace.pictures import UnreadablePicture, upright_rgb

        try:
            content = self.path(image.name).read_bytes()
            return _id_of(content) == image.id or upright_rgb(content).likeness.pixels == image.pixels
        except OSError, UnreadablePicture:
            return False

    def add(self, pictures: Iterable[Incoming], count: int) -> Iterator[Taken | str]:
        """Copy pictures in, yielding for each its stored image or why it has none. Equal pictures share one."""
        # Imported here, so that commands which take in no picture start without OpenCV.
        from boxvet.workspace.pictures import Likeness, UnreadablePicture, from_pixels, upright_rgb

        is_empty = self._db.execute("SELECT 1 FROM images").fetchone() is None
        one_at_a_time = threading.Lock()

        def look_up(image_id: str) -> StoredImage | None:
            with one_at_a_time:
                rows = self._db.execute("SELECT * FROM images WHERE id = ?", [image_id]).fetchall()
            return StoredImage(*rows[0]) if rows else None

        def copy_in(incoming: Incoming) -> Taken | str:
            given, reshaping = incoming
            try:
                content = _read(given) if isinstance(given, Path) else repr(given.shape).encode() + given.tobytes()
            except OSError as error:
                return error.strerror or str(error)
            image_id = _id_of(content + repr(tuple(reshaping)).encode() if reshaping else content)
            if not (is_empty or reshaping) and (image := look_up(image_id)) and self.path(image.name).exists():
                return Taken(image, Likeness(image.pixels, image.thumbnail))
            try:
                picture = upright_rgb(content, reshaping) if isinstance(given, Path) else from_pixels(given, reshaping)
            except UnreadablePicture as error:
                return str(error)
            image = StoredImage(image_id, picture.suffix, picture.width, picture.height, *picture.likeness)
            write_file(self.location(image.name), picture.content, mode=0o444)
            return Taken(image, picture.original)

        def copy_all_in(part: Iterable[Incoming]) -> list[Taken | str]:
            return [copy_in(incoming) for incoming in part]

        # Freeing one large block makes glibc keep smaller ones, instead of faulting each picture's memory in anew.
        bytes(_LARGE_BLOCK)
        with ThreadPoolExecutor(thread_count()) as threads, progress("Reading images", count) as advance:
            # The threads read the pictures of the next commit while these are registered.
            parts = threads.map(copy_all_in, batched(pictures, _FILES_PER_TASK), buffersize=_TASKS_PER_COMMIT)
            for copied in batched(chain.from_iterable(parts), _FILES_PER_TASK * _TASKS_PER_COMMIT):
                with transaction(self._db):
                    registered = [self._register(taken) if isinstance(taken, Taken) else taken for taken in copied]
                advance(len(copied))
                yield from registered

    def _register(self, taken: Taken) -> Taken:
        image = taken.image
        if self._db.execute("INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?, ?, ?)", image).rowcount:
            return taken
        first = self._db.execute("SELECT * FROM images WHERE pixels = ?", [image.pixels]).fetchone()
        if first is None:  # The same file, decoded a shade differently by another version of a library.
            return taken
        if first["id"] != image.id:
            self.path(image.name).unlink(missing_ok=True)
        return Taken(StoredImage(*first), taken.original)


def _id_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _read(file: Path) -> bytes:
    details = file.stat()
    if not stat.S_ISREG(details.st_mode) or details.st_size > _MOST_BYTES:
        raise OSError(f"not a file of at most {_MOST_BYTES >> 20} MB")
    with open(file, "rb", buffering=0) as opened:
        return opened.readall()
