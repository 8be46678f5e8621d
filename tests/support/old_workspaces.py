"""Unpacks the workspaces that earlier releases wrote."""

import shutil
import sqlite3
from contextlib import closing

from helpers import CASES_FOLDER

FORMAT_1, FORMAT_2 = (CASES_FOLDER / f"workspace-{number}" for number in (1, 2))


def unpack(case, folder):
    shutil.copytree(case / "image-store", folder / "image-store")
    if (case / "labels").exists():
        shutil.copytree(case / "labels", folder / "pools/gen/labels")
    shutil.copy(case / "boxvet.toml", folder)
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
        db.executescript((case / "ledger.sql").read_text() + "PRAGMA journal_mode = WAL;")
    return folder
