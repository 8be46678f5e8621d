"""The ledger's copy in a backup. An earlier copy may have an older format, and is read without upgrading it."""

from contextlib import closing
from pathlib import Path

from boxvet.files import replacing
from boxvet.workspace.ledger import Ledger
from boxvet.workspace.ledger.connection import format_version, open_database
from boxvet.workspace.ledger.damage import is_damaged_database

# Rows that are only ever added, by columns that every format has.
_WORK = (
    "SELECT pool, image, task, answer, answered_at, verdict FROM review_events",
    "SELECT id FROM images",
    "SELECT id FROM runs",
    "SELECT weights FROM teachers",
)


def is_sound_ledger(copy: Path) -> bool:
    if is_damaged_database(copy):
        return False
    with closing(open_database(copy)) as connection:
        return format_version(connection) > 0


def has_work_missing_from(copy: Path, ledger: Ledger) -> bool:
    """Whether the copy holds answers, pictures, runs or teachers that the ledger lacks."""
    with closing(open_database(copy)) as earlier:
        return any(not set(ledger.connection.execute(query)).issuperset(earlier.execute(query)) for query in _WORK)


def weights_named_in(copy: Path) -> list[str]:
    with closing(open_database(copy)) as earlier:
        return kept_weights(Ledger(earlier))


def copy_ledger(ledger: Ledger, copy: Path) -> None:
    if not copy.exists():
        with replacing(copy) as temporary, closing(open_database(temporary)) as fresh:
            ledger.connection.backup(fresh)
        return
    # Written in place and in one transaction, as someone may have the backup open.
    with closing(open_database(copy)) as earlier:
        ledger.connection.backup(earlier)
        # Closing would do this too, but say nothing if the disk is full.
        earlier.execute("PRAGMA wal_checkpoint")


def kept_weights(ledger: Ledger) -> list[str]:
    """The files of all teachers and finished runs, relative to the workspace."""
    return ledger.teachers.weights() + [f"runs/{run}/weights/best.pt" for run in ledger.runs.ids()]
