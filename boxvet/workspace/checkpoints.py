"""Whether a file of trained weights is whole."""

import zipfile
import zlib
from pathlib import Path

# What `zipfile` raises, depending on which part of a file is damaged.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def is_whole(checkpoint: Path | str) -> bool:
    """torch writes a zip, whose checksums show damage that loading it would not."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except _DAMAGE:
        return False
