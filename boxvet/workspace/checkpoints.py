"""Whether a file of trained weights is whole."""

import zipfile
import zlib
from pathlib import Path

# What `zipfile` raises, depending on which part of a file is damaged.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def is_whole(checkpoint: Path | str) -> bool:
    """torch writes a zip, whose checksums show damage that loading it would not.

    A safetensors file has no checksums, so only a damaged header or a wrong length shows.
    """
    if Path(checkpoint).suffix == ".safetensors":
        return _is_whole_safetensors(checkpoint)
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except _DAMAGE:
        return False


def _is_whole_safetensors(weights: Path | str) -> bool:
    import safetensors

    try:
        with safetensors.safe_open(weights, "numpy"):
            return True
    except safetensors.SafetensorError, OSError:
        return False
