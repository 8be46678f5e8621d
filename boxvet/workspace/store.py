"""The image store: one read-only file for each picture, named by content."""

import hashlib
import os
import stat
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from boxvet.console import progress, tracked
from boxvet.cores import thread_count
from boxvet.errors import BoxvetError
from boxvet.files import some_of, write_file
from boxvet.layout import STORE_FOLDER
from boxvet.workspace.ledger import Ledger, Transaction
from boxvet.workspace.ledger.tables.images import StoredImage

if TYPE_CHECKING:
    from boxvet.workspace.pictures import Likeness, Picture, Pixels, Reshaping

READ_ONLY = 0o444
_FILES_PER_TASK, _TASKS_PER_COMMIT = 8, 64
_LARGE_BLOCK = 30 << 20
_MOST_BYTES = 1 << 29


class Incoming(NamedTuple):
    picture: Path | Pixels
    reshaping: Reshaping | None = None


@dataclass(frozen=True, slots=True)
class Taken:
    image: StoredImage
    original: Likeness
    """Of the picture as it was given, before any reshaping."""
    checksum: str | None = None
    """Of the stored file, if one was written that differs from the file given."""


class ImageStore:
    def __init__(self, folder: Path, ledger: Ledger) -> None:
        self.folder = folder
        self._ledger = ledger
        self._one_query_at_a_time = threading.Lock()

    def location(self, name: str) -> str:
        """As text, since building a `Path` for each of many thousand images shows in a pull's time."""
        return f"{self.folder}/{name[:2]}/{name}"

    def path(self, name: str) -> Path:
        return Path(self.location(name))

    def checked_location(self, name: str) -> str:
        """Like `location`, but a picture that is missing or damaged is refused."""
        if not self.is_intact(name):
            raise BoxvetError(describe_damage([name]))
        return self.location(name)

    def is_intact(self, name: str, copy: Path | str | None = None) -> bool:
        """Whether the stored file of this name, or else a `copy` of it, is the picture that was taken in."""
        try:
            return self.holds(name, read_picture_file(copy or self.location(name)))
        except OSError:
            return False

    def holds(self, name: str, content: bytes) -> bool:
        """Whether a file with this content is the picture of that name."""
        image_id, digest = name.partition(".")[0], id_of(content)
        if digest == image_id or digest in self.hashes_of(name):
            return True
        # Earlier releases kept no checksum of a converted picture.
        image, picture = self.look_up(image_id), _decoded(content)
        return image is not None and picture is not None and picture.likeness.pixels == image.pixels

    def hashes_of(self, name: str) -> list[str]:
        """That of the file that was taken in and, if it is another, that of the stored one."""
        image_id = name.partition(".")[0]
        with self._one_query_at_a_time:
            checksum = self._ledger.images.checksum(image_id)
        return [image_id, checksum] if checksum else [image_id]

    def put_back(self, name: str, content: bytes) -> None:
        write_file(self.location(name), content, mode=READ_ONLY)

    def accept_as_it_is(self, name: str) -> bool:
        """Let a changed picture count as the one taken in, if its labels can still fit it. Returns whether they can."""
        image = self.look_up(name.partition(".")[0])
        picture = _decoded(read_picture_file(self.location(name))) if self.path(name).is_file() else None
        if image is None or picture is None or (picture.width, picture.height) != (image.width, image.height):
            return False
        with self._ledger.transaction() as transaction:
            transaction.images.set_checksum(image.id, id_of(picture.content))
        self.put_back(name, picture.content)
        return True

    def look_up(self, image_id: str) -> StoredImage | None:
        with self._one_query_at_a_time:
            return self._ledger.images.find(image_id)

    def names_in_use(self) -> list[str]:
        return self._ledger.images.names_in_use()

    def damaged(self, names: Collection[str]) -> list[str]:
        """Those that are missing or damaged."""
        return [name for name in tracked("Checking the pictures", names) if not self.is_intact(name)]

    def add(self, pictures: Iterable[Incoming], count: int) -> Iterator[Taken | str]:
        """Copy pictures in, yielding for each its stored image or why it has none. Equal pictures share one."""
        # Imported here, so that commands which take in no picture start without OpenCV.
        from boxvet.workspace.pictures import Likeness, UnreadablePicture, from_pixels, upright_rgb

        is_empty = self._ledger.images.is_empty()

        def copy_in(incoming: Incoming) -> Taken | str:
            given, reshaping = incoming
            try:
                content = (
                    read_picture_file(given)
                    if isinstance(given, Path)
                    else repr(given.shape).encode() + given.tobytes()
                )
            except OSError as error:
                return error.strerror or str(error)
            image_id = id_of(content + repr(tuple(reshaping)).encode() if reshaping else content)
            known = None if is_empty or reshaping else self.look_up(image_id)
            if known and self.is_intact(known.name):
                return Taken(known, Likeness(known.pixels, known.thumbnail))
            try:
                picture = upright_rgb(content, reshaping) if isinstance(given, Path) else from_pixels(given, reshaping)
            except UnreadablePicture as error:
                return str(error)
            image = StoredImage(image_id, picture.suffix, picture.width, picture.height, *picture.likeness)
            write_file(self.location(image.name), picture.content, mode=READ_ONLY)
            checksum = None if picture.content == content else id_of(picture.content)
            return Taken(image, picture.original, checksum)

        def copy_all_in(part: Iterable[Incoming]) -> list[Taken | str]:
            return [copy_in(incoming) for incoming in part]

        # Freeing one large block makes glibc keep smaller ones, instead of faulting each picture's memory in anew.
        bytes(_LARGE_BLOCK)
        with ThreadPoolExecutor(thread_count()) as threads, progress("Reading images", count) as advance:
            # The threads read the pictures of the next commit while these are registered.
            parts = threads.map(copy_all_in, batched(pictures, _FILES_PER_TASK), buffersize=_TASKS_PER_COMMIT)
            for copied in batched(chain.from_iterable(parts), _FILES_PER_TASK * _TASKS_PER_COMMIT):
                with self._ledger.transaction() as transaction:
                    registered = [
                        self._register(transaction, taken) if isinstance(taken, Taken) else taken for taken in copied
                    ]
                advance(len(copied))
                yield from registered

    def _register(self, transaction: Transaction, taken: Taken) -> Taken:
        """A picture with the same pixels as an earlier one is replaced by that one."""
        image = taken.image
        if taken.checksum:
            transaction.images.set_checksum(image.id, taken.checksum)
        if transaction.images.add(image):
            return taken
        first = transaction.images.with_pixels(image.pixels)
        if first is None:  # The same file, decoded a shade differently by another version of a library.
            return taken
        if first.id != image.id:
            self.path(image.name).unlink(missing_ok=True)
        return Taken(first, taken.original)


def describe_damage(names: Sequence[str]) -> str:
    return (
        f"{len(names)} pictures in {STORE_FOLDER}/ are missing or damaged: {some_of(names)}. "
        "Run `boxvet repair`, and name a backup or the folder that they came from."
    )


def _decoded(content: bytes) -> Picture | None:
    from boxvet.workspace.pictures import UnreadablePicture, upright_rgb

    try:
        return upright_rgb(content)
    except UnreadablePicture:
        return None


def id_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def read_picture_file(file: Path | str) -> bytes:
    details = os.stat(file)
    if not stat.S_ISREG(details.st_mode) or details.st_size > _MOST_BYTES:
        raise OSError(f"not a file of at most {_MOST_BYTES >> 20} MB")
    with open(file, "rb", buffering=0) as opened:
        return opened.readall()
