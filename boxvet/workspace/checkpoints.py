"""The trained weights that a workspace keeps, and whether such a file is whole."""

import sqlite3
import zipfile
import zlib
from pathlib import Path

# What `zipfile` raises, depending on which part of a file is damaged.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def kept_weights(ledger: sqlite3.Connection) -> list[str]:
    """The files of all teachers and finished runs, relative to the workspace."""
    teachers = [weights for (weights,) in ledger.execute("SELECT DISTINCT weights FROM teachers")]
    return teachers + [f"runs/{run}/weights/best.pt" for (run,) in ledger.execute("SELECT id FROM runs")]


def is_whole(checkpoint: Path | str) -> bool:
    """torch writes a zip, whose checksums show damage that loading it would not."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except _DAMAGE:
        return False
