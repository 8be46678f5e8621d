"""Opens the SQLite ledger and brings its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from boxvet.errors import BoxvetError

_MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def _open(place: Path | str, uri: bool = False) -> sqlite3.Connection:
    db = sqlite3.connect(place, timeout=120, isolation_level=None, check_same_thread=False, uri=uri)
    db.row_factory = sqlite3.Row
    return db


def connect(path: Path) -> sqlite3.Connection:
    db = _open(path)
    try:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;")
        # Rows are keyed by hashes, so a large pool's pages are met in no order, and 2 MB would hold too few.
        db.execute("PRAGMA cache_size = -100000")
        _migrate(db, path)
    except BaseException:
        db.close()
        raise
    return db


def read_without_writing(path: Path) -> sqlite3.Connection:
    """A copy in memory, of today's format, for a disk on which SQLite cannot make its side files."""
    # What a killed command had committed is in the write-ahead log alone, which "immutable" would pass over.
    # SQLite indexes that log in memory, rather than in a file, if it may assume that it is alone.
    has_log = Path(f"{path}-wal").exists()
    options = "mode=ro&vfs=unix-none" if has_log else "immutable=1"
    with closing(_open(f"{path.as_uri()}?{options}", uri=True)) as on_disk:
        on_disk.execute("PRAGMA locking_mode = EXCLUSIVE")
        on_disk.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        db = copy_in_memory(on_disk)
    _migrate(db, path)
    db.execute("PRAGMA query_only = ON")
    return db


def copy_in_memory(db: sqlite3.Connection) -> sqlite3.Connection:
    copy = _open(":memory:")
    db.backup(copy)
    copy.executescript("PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;")
    return copy


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    while (version := _version(db)) < len(_MIGRATIONS):
        script = _MIGRATIONS[version].read_text()
        try:
            db.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {version + 1}; COMMIT;")
        except sqlite3.OperationalError:
            db.rollback()
            # Unless another command got there first.
            if _version(db) == version:
                raise
    if version > len(_MIGRATIONS):
        raise BoxvetError(
            f"{path} has format {version}, and this boxvet reads up to {len(_MIGRATIONS)}. Upgrade boxvet."
        )


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock at once, so that what is read inside still holds when it is written."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield
