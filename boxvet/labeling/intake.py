"""Takes pictures into a pool: each once, and none that copies a held-out image."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.formats.dataset import UNREADABLE, Finding
from boxvet.formats.generated import find_generated
from boxvet.labeling.leaks import HeldOut
from boxvet.labeling.pools import REAL, REPEATED_REAL
from boxvet.workspace import Workspace
from boxvet.workspace.findings import record_findings, write_findings
from boxvet.workspace.store import Incoming, Taken


def check_pool_name(workspace: Workspace, pool: str) -> None:
    if not re.fullmatch(r"\w([\w.+-]{0,38}[\w+])?", pool):
        raise BoxvetError(
            f"{pool!r} cannot name a pool. Use up to 40 letters, digits and . _ + -, such as stylegan2-ada."
        )
    if pool.casefold() in (REAL, REPEATED_REAL):
        raise BoxvetError(f"{pool} is the name of a baseline in the results. Choose another for the pool.")
    for other in workspace.pools():
        if other != pool and other.casefold() == pool.casefold():
            raise BoxvetError(f"There is a pool named {other}. Spell it so, or choose a name that differs more.")


def take_in(workspace: Workspace, images: Path, pool: str) -> int:
    """Add what a generator wrote to a pool, with no labels. Returns how many images were new to it."""
    with workspace.scratch() as scratch:
        found = find_generated(images, scratch)
        new_images = admit(workspace, pool, found.sources(), map(Incoming, found.pictures()), findings=found.findings)
    write_findings(workspace)
    return new_images


def admit(
    workspace: Workspace,
    pool: str,
    sources: Sequence[str],
    pictures: Iterable[Incoming],
    labels: Sequence[str] | None = None,
    findings: Iterable[Finding] = (),
    generator: str | None = None,
    held_out: HeldOut | None = None,
) -> int:
    """Returns how many images were new to the pool. With `labels`, YOLO rows for each, they are `provided`.

    Newer labels replace those of an image that is still `provided`, and never a person's.
    """
    made_with = workspace.db.execute("SELECT generator FROM pools WHERE name = ?", [pool]).fetchone()
    if made_with and made_with["generator"] and not generator:
        raise BoxvetError(f"The pool {pool} was made by `generate`. Name a new pool for other images.")
    results = list(workspace.store.add(pictures, len(sources)))
    leaks = (held_out or HeldOut(workspace)).copies_among([taken for taken in results if isinstance(taken, Taken)])
    db, new_images, left_out, noted = workspace.db, 0, [], list(findings)
    with workspace.transaction():
        db.execute("INSERT OR IGNORE INTO pools (name, generator) VALUES (?, ?)", [pool, generator])
        for index, (source, taken) in enumerate(zip(sources, results, strict=True)):
            if not isinstance(taken, Taken):
                left_out.append(Finding(UNREADABLE, source, taken))
                continue
            image, rows = taken.image.id, labels[index] if labels else None
            member = db.execute("SELECT * FROM members WHERE pool = ? AND image = ?", [pool, image]).fetchone()
            if image in leaks:
                left_out.append(Finding(f"copy of a real {leaks[image][0]} image left out", source, leaks[image][1]))
                continue
            if member is None:
                new = [pool, image, source, "pending" if rows is None else "provided", rows]
                db.execute("INSERT INTO members (pool, image, source, state, labels) VALUES (?, ?, ?, ?, ?)", new)
                new_images += 1
            elif member["source"] != source:
                left_out.append(Finding("duplicate left out", source, member["source"]))
                continue
            elif member["state"] == "provided" and rows not in (None, member["labels"]):
                db.execute("UPDATE members SET labels = ? WHERE pool = ? AND image = ?", [rows, pool, image])
                noted.append(Finding("labels replaced by newer ones", source))
            # A generator that memorises is judged on that too, so these stay.
            if real := db.execute("SELECT source FROM real_images WHERE image = ?", [image]).fetchone():
                noted.append(Finding("copy of a real training image, kept", source, real["source"]))
        if not db.execute("SELECT 1 FROM members WHERE pool = ?", [pool]).fetchone():
            what, source, detail = left_out[0]
            raise BoxvetError(f"None of the {len(sources)} images can be used. The first, {source}: {what} ({detail}).")
        db.executemany("DELETE FROM findings WHERE scope = ? AND source = ?", [(pool, source) for source in sources])
        record_findings(workspace, pool, noted + left_out)
    return new_images
