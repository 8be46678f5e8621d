"""Opens the ledger's file and brings its schema up to date."""

import sqlite3
from contextlib import closing
from pathlib import Path

from boxvet.errors import BoxvetError

_MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def open_database(place: Path | str, uri: bool = False) -> sqlite3.Connection:
    """As it is, whatever its format."""
    return sqlite3.connect(place, timeout=120, isolation_level=None, check_same_thread=False, uri=uri)


def connect_to_ledger(path: Path) -> sqlite3.Connection:
    connection = open_database(path)
    try:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;")
        # Rows are keyed by hashes, so a large pool's pages are read in no order. The default of 2 MB holds too few.
        connection.execute("PRAGMA cache_size = -100000")
        _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def read_without_writing(path: Path) -> sqlite3.Connection:
    """A copy in memory, of today's format, for a disk on which SQLite cannot make its side files."""
    # What a killed command had committed is in the write-ahead log alone, which "immutable" would pass over.
    # SQLite indexes that log in memory, rather than in a file, if it may assume that it is alone.
    has_log = Path(f"{path}-wal").exists()
    options = "mode=ro&vfs=unix-none" if has_log else "immutable=1"
    with closing(open_database(f"{path.as_uri()}?{options}", uri=True)) as on_disk:
        on_disk.execute("PRAGMA locking_mode = EXCLUSIVE")
        on_disk.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        connection = copy_in_memory(on_disk)
    _migrate(connection, path)
    connection.execute("PRAGMA query_only = ON")
    return connection


def copy_in_memory(connection: sqlite3.Connection) -> sqlite3.Connection:
    copy = open_database(":memory:")
    connection.backup(copy)
    copy.executescript("PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;")
    return copy


def format_version(connection: sqlite3.Connection) -> int:
    """0 for a database that has no tables yet."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    while (version := format_version(connection)) < len(_MIGRATIONS):
        script = _MIGRATIONS[version].read_text()
        try:
            connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {version + 1}; COMMIT;")
        except sqlite3.OperationalError:
            connection.rollback()
            # It is no error if another command has just run the same migration.
            if format_version(connection) == version:
                raise
    if version > len(_MIGRATIONS):
        raise BoxvetError(
            f"{path} has format {version}, and this boxvet reads up to {len(_MIGRATIONS)}. Upgrade boxvet."
        )
