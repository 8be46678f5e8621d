"""The pictures in the image store."""

from typing import NamedTuple

from boxvet.workspace.ledger.sql import Table

_COLUMNS = "id, suffix, width, height, pixels, thumbnail"


class StoredImage(NamedTuple):
    id: str
    """The hash of the file as it was given."""
    suffix: str
    width: int
    height: int
    pixels: str
    """The hash of the upright RGB picture."""
    thumbnail: bytes

    @property
    def name(self) -> str:
        return self.id + self.suffix


class LabelledImage(NamedTuple):
    name: str
    """The file name in the store."""
    width: int
    height: int
    labels: str
    """YOLO rows."""
    crowds: str = ""
    certified: bool = False
    """No person has seen the labels."""

    @property
    def id(self) -> str:
        return self.name.partition(".")[0]


class Images(Table):
    def find(self, image: str) -> StoredImage | None:
        row = self._row(f"SELECT {_COLUMNS} FROM images WHERE id = ?", image)
        return StoredImage(*row) if row else None

    def get(self, image: str) -> StoredImage:
        return StoredImage(*self._row(f"SELECT {_COLUMNS} FROM images WHERE id = ?", image))

    def with_pixels(self, pixels: str) -> StoredImage | None:
        row = self._row(f"SELECT {_COLUMNS} FROM images WHERE pixels = ?", pixels)
        return StoredImage(*row) if row else None

    def of_pool(self, pool: str) -> list[StoredImage]:
        """In the order in which they came in."""
        query = f"SELECT {_COLUMNS} FROM members JOIN images ON id = image WHERE pool = ? ORDER BY images.rowid"
        return [StoredImage(*row) for row in self._rows(query, pool)]

    def is_empty(self) -> bool:
        return not self._exists("SELECT 1 FROM images")

    def ids(self) -> set[str]:
        return set(self._column("SELECT id FROM images"))

    def names(self) -> list[str]:
        return self._column("SELECT id || suffix FROM images")

    def names_in_use(self) -> list[str]:
        """Those of the real images and of the pools' images."""
        in_use = "SELECT image FROM members UNION SELECT image FROM real_images"
        return self._column(f"SELECT id || suffix FROM images WHERE id IN ({in_use})")

    def checksum(self, image: str) -> str | None:
        """The hash of the stored file, if that differs from the file that was given."""
        row = self._row("SELECT checksum FROM checksums WHERE image = ?", image)
        return row[0] if row else None


class ImagesWriter(Images):
    def add(self, image: StoredImage) -> bool:
        """Returns False if a picture with the same id or the same pixels is there already."""
        return bool(self._change("INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?, ?, ?)", *image))

    def set_checksum(self, image: str, checksum: str) -> None:
        self._change("INSERT OR REPLACE INTO checksums VALUES (?, ?)", image, checksum)
