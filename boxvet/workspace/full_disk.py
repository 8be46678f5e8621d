"""Tells a full or read-only disk from other failures, for the commands that have to work on one."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from boxvet.console import note

_SYSTEM_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EPERM)
_SQLITE_CODES = ("SQLITE_FULL", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")


def is_refused_write(error: BaseException) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorname.startswith(_SQLITE_CODES)
    return isinstance(error, OSError) and error.errno in _SYSTEM_CODES


@contextmanager
def if_the_disk_allows(otherwise: str) -> Iterator[None]:
    """If the disk refuses a write, the rest of the block is left out, with a note that begins with `otherwise`."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if not is_refused_write(error):
            raise
        cause = error.strerror if isinstance(error, OSError) else error
        note(f"{otherwise}, as the disk is full or read-only ({cause}).")
