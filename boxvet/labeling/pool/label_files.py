"""Tells the label files that boxvet wrote into a pool's folder from those that someone changed there.

The record of what was written lies in that folder and not in the ledger, so that it still holds when an older ledger
is put back.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from boxvet.files import write_file
from boxvet.workspace.locks import PoolLock

_RECORD_FILE = ".written.json"
_NO_FILE = ""


class ChangedFile(NamedTuple):
    name: str
    content: bytes
    is_newer: bool
    """It was saved after boxvet last wrote the folder."""


class LabelFiles:
    """`pools/NAME/labels` as it is found."""

    def __init__(self, lock: PoolLock) -> None:
        pool_folder = lock.workspace.pool_folder(lock.pool)
        self._record_file = pool_folder / _RECORD_FILE
        self._written: dict[str, list[str]] = {}
        """The digests that each file can have. There are several if a command was killed while writing."""
        written_at = None
        try:
            self._written = json.loads(self._record_file.read_bytes())
            written_at = self._record_file.stat().st_mtime_ns
        except FileNotFoundError, ValueError:
            pass
        self.has_record = written_at is not None

        self._found: dict[str, str] = {}
        self.changed: list[ChangedFile] = []
        """The files that were edited or added."""
        for entry in _visible_files(pool_folder / "labels"):
            with open(entry.path, "rb", buffering=0) as file:
                content = file.readall()
            self._found[entry.name] = _digest(content)
            if self._found[entry.name] not in self._written.get(entry.name, ()):
                is_newer = written_at is not None and entry.stat().st_mtime_ns >= written_at
                self.changed.append(ChangedFile(entry.name, content, is_newer))

    def __len__(self) -> int:
        return len(self._found)

    def deleted(self) -> list[str]:
        return [name for name, digests in self._written.items() if name not in self._found and _NO_FILE not in digests]

    def was_written_with(self, name: str, labels: str) -> bool:
        return _digest(labels.encode()) in self._written.get(name, ())

    @contextmanager
    def being_replaced(self, labels: Mapping[str, str]) -> Iterator[None]:
        """Wrap the code that makes the folder hold `labels`, which maps file names to YOLO rows.

        Meanwhile the record allows each file's old and new content, so that a kill is not mistaken for an edit.
        Edits are forgotten from then on, so save `changed` first.
        """
        wanted = {name: _digest(rows.encode()) for name, rows in labels.items()}
        record = {name: [digest] for name, digest in wanted.items()}
        if wanted == self._found and record == self._written:
            yield
            return
        before_or_after = {
            name: [self._found.get(name, _NO_FILE), wanted.get(name, _NO_FILE)] for name in self._found | wanted
        }
        write_file(self._record_file, json.dumps(before_or_after))
        yield
        write_file(self._record_file, json.dumps(record))


def _visible_files(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return [entry for entry in entries if entry.is_file() and not entry.name.startswith(".")]


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
