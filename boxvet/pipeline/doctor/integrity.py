"""Checks of what a workspace cannot make again: the ledger, the pictures and the trained weights."""

from collections.abc import Iterator

from boxvet.console import tracked
from boxvet.labeling.states import DECIDED
from boxvet.pipeline.doctor.check import Check, some_of
from boxvet.workspace import Workspace
from boxvet.workspace.store import StoredImage

RESTORE = (
    "Keep a copy of the damaged ledger, put a backup's ledger.sqlite in its place, and run "
    "`boxvet pull-reviewed --full` for the answers given since."
)


def check_ledger(workspace: Workspace) -> Iterator[Check]:
    db = workspace.db
    unfounded = f"SELECT count(*) FROM members WHERE state IN {DECIDED} AND answer IS NULL"
    if (damage := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        yield Check("ledger", "problem", f"It is damaged: {' '.join(damage.split())}.", RESTORE)
    elif orphan := db.execute("PRAGMA foreign_key_check").fetchone():
        yield Check("ledger", "problem", f"Rows of {orphan[0]} refer to {orphan[2]} that are gone.", RESTORE)
    elif count := db.execute(unfounded).fetchone()[0]:
        yield Check("ledger", "problem", f"{count} images count as reviewed, but have no answer.", RESTORE)
    else:
        (events,) = db.execute("SELECT count(*) FROM review_events").fetchone()
        yield Check("ledger", "ok", f"It is whole, with {events} review events.")


def check_files(workspace: Workspace) -> Iterator[Check]:
    query = "SELECT * FROM images WHERE id IN (SELECT image FROM members UNION SELECT image FROM real_images)"
    images, store = [StoredImage(*row) for row in workspace.db.execute(query)], workspace.store
    faulty = [store.location(one.name) for one in tracked("Checking the pictures", images) if not store.is_intact(one)]
    if faulty:
        remedy = (
            "Copy them from a backup. Or, for a pool's pictures, delete them and run the `prelabel` or `add` that "
            "took them in again."
        )
        yield Check("files", "problem", f"{len(faulty)} pictures are missing or damaged: {some_of(faulty)}.", remedy)
    else:
        yield Check("files", "ok", f"All {len(images)} pictures are as they were taken in.")
    weights = (f"runs/{run}/weights/best.pt" for (run,) in workspace.db.execute("SELECT id FROM runs"))
    if missing := [file for file in weights if not (workspace.root / file).exists()]:
        remedy = "Their scores are safe. Copy them from a backup if you need the detectors."
        yield Check("files", "note", f"The weights of {len(missing)} runs are missing: {some_of(missing)}.", remedy)
