"""Arrays by key, in a file that can be deleted at any time."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray


class ArrayCache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def keys(self) -> set[str]:
        return {key for (key,) in self._db.execute("SELECT key FROM arrays")}

    def get(self, key: str) -> NDArray[np.float32]:
        (content,) = self._db.execute("SELECT content FROM arrays WHERE key = ?", [key]).fetchone()
        return np.frombuffer(content, dtype="<f4")

    def put(self, arrays: Iterable[tuple[str, ArrayLike]]) -> None:
        with self._db:
            rows = [(key, np.asarray(array, dtype="<f4").tobytes()) for key, array in arrays]
            self._db.executemany("INSERT OR IGNORE INTO arrays VALUES (?, ?)", rows)


@contextmanager
def open_cache(path: Path) -> Iterator[ArrayCache]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=120)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS arrays (key TEXT PRIMARY KEY, content BLOB NOT NULL)")
        yield ArrayCache(db)
