"""Finds damage in the ledger and in other SQLite files."""

import sqlite3
from contextlib import closing
from pathlib import Path

from boxvet.workspace.ledger import Ledger
from boxvet.workspace.ledger.connection import open_database


def is_damaged_database(path: Path) -> bool:
    try:
        with closing(open_database(path)) as connection:
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return True
        raise


def ledger_damage(ledger: Ledger) -> str | None:
    """What is wrong with it, as a sentence."""
    (damage,) = ledger.connection.execute("PRAGMA integrity_check(1)").fetchone()
    if damage != "ok":
        return f"It is damaged: {' '.join(damage.split())}."
    if orphan := ledger.connection.execute("PRAGMA foreign_key_check").fetchone():
        table, _, parent_table, _ = orphan
        return f"Rows of {table} refer to {parent_table} that are gone."
    if count := ledger.members.count_decided_without_answer():
        return f"{count} images count as reviewed, but have no answer."
    return None
