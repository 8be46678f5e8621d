"""Zip files and NumPy sample batches, opened within limits and without pickle."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from boxvet.errors import BoxvetError

MOST_MEMBERS = 2_000_000
MOST_EXPANSION = 200
"""Times the archive's own size. Archives that expand to under `_ALWAYS_ALLOWED` are exempt."""
_ALWAYS_ALLOWED = 10**9
_MOST_PICTURE_BYTES = 240_000_000


class NotABatch(BoxvetError):
    """A `.npz` that is whole, but holds something other than pictures."""


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MOST_MEMBERS:
                raise BoxvetError(f"{path} holds more than the limit of {MOST_MEMBERS:,} files. Split it.")
            expanded = sum(member.file_size for member in members)
            if expanded > max(_ALWAYS_ALLOWED, MOST_EXPANSION * path.stat().st_size):
                raise BoxvetError(
                    f"{path} would expand to {expanded / 1e9:,.1f} GB, over the limit of {MOST_EXPANSION} times its "
                    "size. If you trust it, unpack it yourself."
                )
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BoxvetError(
            f"{path} cannot be unpacked ({error}). Copy or download it again, or unpack it yourself."
        ) from error


def unpack(path: Path, target: Path) -> Path:
    """`zipfile` keeps every member inside `target`, makes no links, and reads no more than is declared."""
    target.mkdir(parents=True, exist_ok=True)
    with _opened(path) as archive:
        needed = sum(member.file_size for member in archive.infolist())
        if needed > shutil.disk_usage(target).free:
            raise BoxvetError(f"Unpacking {path} needs {needed / 1e9:,.1f} GB, and the workspace's disk has less.")
        for member in archive.infolist():
            member.filename = member.filename.replace("\\", "/")  # As some Windows tools write them.
            archive.extract(member, target)
    return target


def batch_size(path: Path) -> int:
    """How many pictures a `.npz` holds. Refuses one that is no batch of pictures."""
    with _opened(path) as archive, archive.open(_batch_member(archive, path)) as file:
        return _batch_shape(file, path)[0]


def read_batch(path: Path) -> Iterator[NDArray[np.uint8]]:
    """One picture at a time, since a batch can be larger than memory."""
    with _opened(path) as archive, archive.open(_batch_member(archive, path)) as file:
        count, height, width, channels = _batch_shape(file, path)
        for _ in range(count):
            content = file.read(height * width * channels)
            if len(content) < height * width * channels:
                raise EOFError("it ends early")
            yield np.frombuffer(content, np.uint8).reshape(height, width, channels)


def _batch_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = archive.namelist()
    if "arr_0.npy" not in names and len(names) != 1:
        raise NotABatch(f"{path} has no array arr_0. Save the pictures with numpy.savez(path, pictures).")
    return "arr_0.npy" if "arr_0.npy" in names else names[0]


def _batch_shape(file: IO[bytes], path: Path) -> tuple[int, int, int, int]:
    try:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except ValueError as error:
        raise BoxvetError(f"{path} does not hold a NumPy array ({error}).") from error
    is_batch = len(shape) == 4 and shape[3] in (1, 3) and min(shape) >= 1
    if not is_batch or dtype != np.uint8 or fortran_order:
        raise NotABatch(
            f"{path} holds {dtype} of shape {shape}. Save a C-ordered uint8 array of N x height x width x 3."
        )
    count, height, width, channels = shape
    if height * width * channels > _MOST_PICTURE_BYTES:
        raise BoxvetError(f"The pictures in {path} are {width} x {height}, which is over the limit on pixels.")
    return count, height, width, channels
