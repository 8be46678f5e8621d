"""Takes pictures into a pool: each once, and none that copies a held-out image."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.formats.dataset import Finding
from boxvet.formats.generated import find_generated
from boxvet.labeling.leaks import find_leaks
from boxvet.labeling.pools import REAL, REPEATED_REAL
from boxvet.workspace import Workspace
from boxvet.workspace.findings import record_findings, write_findings
from boxvet.workspace.store import Incoming, Taken

UNREADABLE = "unreadable image left out"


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
        # A folder that contains the workspace must not bring the real images along.
        found = find_generated(images, scratch, skip=workspace.own_folders)
        return admit(workspace, pool, found.sources(), map(Incoming, found.pictures()), findings=found.findings)


def admit(
    workspace: Workspace,
    pool: str,
    sources: Sequence[str],
    pictures: Iterable[Incoming],
    labels: Sequence[str] | None = None,
    findings: Iterable[Finding] = (),
    generator: str | None = None,
) -> int:
    """Returns how many images were new to the pool. With `labels`, YOLO rows for each, they are `provided`.

    Newer labels replace those of an image that is still `provided`, and never a person's.
    """
    results = list(workspace.store.add(pictures, len(sources)))
    leaks = find_leaks(workspace, [taken.image for taken in results if isinstance(taken, Taken)])
    with workspace.transaction():
        source_of = dict(workspace.db.execute("SELECT image, source FROM members WHERE pool = ?", [pool]).fetchall())
        size_before = len(source_of)
        rows, left_out = [], []
        for index, (source, taken) in enumerate(zip(sources, results, strict=True)):
            if not isinstance(taken, Taken):
                left_out.append(Finding(UNREADABLE, source, taken))
            elif (image := taken.image.id) in leaks:
                left_out.append(Finding(f"copy of a real {leaks[image][0]} image left out", source, leaks[image][1]))
            elif source_of.setdefault(image, source) != source:
                left_out.append(Finding("duplicate left out", source, source_of[image]))
            else:
                rows.append((pool, image, source, *(("provided", labels[index]) if labels else ("pending", None))))
        if not source_of:
            what, source, detail = left_out[0]
            raise BoxvetError(f"None of the {len(sources)} images can be used. The first, {source}: {what} ({detail}).")
        workspace.db.execute("INSERT OR IGNORE INTO pools VALUES (?, ?)", [pool, generator])
        workspace.db.executemany(
            """INSERT INTO members (pool, image, source, state, labels) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET labels = excluded.labels
            WHERE state = 'provided' AND excluded.state = 'provided'""",
            rows,
        )
        workspace.db.executemany("DELETE FROM findings WHERE scope = ? AND source = ?", [(pool, s) for s in sources])
        record_findings(workspace, pool, [*findings, *left_out])
    write_findings(workspace)
    return len(source_of) - size_before
