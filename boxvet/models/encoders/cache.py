"""Arrays by key, in a file that can be deleted at any time."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.workspace.ledger.damage import is_damaged_database


class ArrayCache:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db = db
        self._path = path

    def keys(self) -> set[str]:
        with _errors_naming(self._path):
            return {key for (key,) in self._db.execute("SELECT key FROM arrays")}

    def get(self, key: str) -> NDArray[np.float32]:
        with _errors_naming(self._path):
            (content,) = self._db.execute("SELECT content FROM arrays WHERE key = ?", [key]).fetchone()
        return np.frombuffer(content, dtype="<f4")

    def put(self, arrays: Iterable[tuple[str, ArrayLike]]) -> None:
        rows = [(key, np.asarray(array, dtype="<f4").tobytes()) for key, array in arrays]
        with _errors_naming(self._path), self._db:
            self._db.executemany("INSERT OR IGNORE INTO arrays VALUES (?, ?)", rows)


@contextmanager
def open_cache(path: Path) -> Iterator[ArrayCache]:
    """A damaged file is replaced with an empty cache."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with _errors_naming(path):
            if is_damaged_database(path):
                note(f"{path} was damaged, so what it held is worked out again.")
                path.unlink(missing_ok=True)
            db = stack.enter_context(closing(sqlite3.connect(path, timeout=120)))
            db.execute("CREATE TABLE IF NOT EXISTS arrays (key TEXT PRIMARY KEY, content BLOB NOT NULL)")
        yield ArrayCache(db, path)


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """SQLite's errors name no file, and would be taken for the ledger's."""
    try:
        yield
    except sqlite3.Error as error:
        raise BoxvetError(
            f"The cache {path} cannot be used: {error}. Check the free disk space and its permissions, or delete it."
        ) from error
