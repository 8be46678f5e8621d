"""File operations that leave no half-written result behind when a command is killed."""

import csv
import hashlib
import io
import math
import os
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from boxvet.errors import BoxvetError
from boxvet.layout import LEDGER_FILE, OWN_FOLDERS, UNFINISHED_LEDGER

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff"}
)
_NAMES_SHOWN = 3


def cache_folder() -> Path:
    """Where downloads that all workspaces share are kept."""
    folder = Path(os.environ.get("BOXVET_CACHE") or platformdirs.user_cache_dir("boxvet")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that is moved to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield temporary
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def write_file(path: Path | str, content: bytes | str, mode: int = 0o644) -> None:
    """Like `replacing`, but with few enough system calls to be used for every image."""
    folder = os.path.dirname(path) or "."
    temporary = f"{folder}/.{secrets.token_hex(6)}.partial"
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_inert(cell) for cell in row] for row in rows)
    write_file(path, text.getvalue())


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """With every column that any row has."""
    columns = list({column: None for row in rows for column in row})
    write_csv(path, columns, ([row.get(column) for column in columns] for row in rows))


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, float) and math.isnan(cell):
        return None
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{cell}"
    return cell


def prune(folder: Path, wanted: Collection[str]) -> set[str]:
    """Delete the files of `folder` that are not wanted, and return the names that remain."""
    folder.mkdir(parents=True, exist_ok=True)
    with os.scandir(folder) as entries:
        present = {entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)}
    unwanted = present.difference(wanted)
    for name in unwanted:
        (folder / name).unlink()
    return present - unwanted


def is_empty(folder: Path) -> bool:
    """But for hidden files, and for what a new file system has at its mount point."""
    return all(name.startswith(".") or name == "lost+found" for name in os.listdir(folder))


def walk(folder: Path, skipped: Collection[str] = ()) -> list[str]:
    """Every file below `folder` that is not hidden, sorted. As text, since paths are slow by the thousand."""
    found: list[str] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        real_parent = os.path.realpath(parent)
        if real_parent in visited:
            folders.clear()
            continue
        visited.add(real_parent)
        # A workspace within the folder must not bring its real images and its pools along.
        own = OWN_FOLDERS if LEDGER_FILE in names or UNFINISHED_LEDGER in names else skipped
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in own)
        found += [f"{parent}{os.sep}{name}" for name in names if not name.startswith(".")]
    return sorted(found)


def _raise(error: OSError) -> None:
    raise error


def printable(path: str) -> str:
    """A path as text that can be stored, whatever bytes its names hold."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def check_is_text(path: Path, reader: str) -> None:
    """Python stands in for bytes that the locale cannot decode, but other programs need a path to be real text."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise BoxvetError(
            f"{reader} cannot use {printable(str(path))}, as a name in it is not valid in this locale's encoding. "
            "Rename that file or folder, or use a UTF-8 locale, such as LC_ALL=C.UTF-8."
        ) from None


def some_of(names: Sequence[str]) -> str:
    """The first few of these files, for a message."""
    shown = ", ".join(names[:_NAMES_SHOWN])
    return f"{shown} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else shown


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
