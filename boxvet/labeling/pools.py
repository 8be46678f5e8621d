"""Pools: taking images in, and writing the reviewed ones out as a YOLO dataset."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.files import IMAGE_SUFFIXES, display_path, find_images, write_csv
from boxvet.formats.dataset import Finding
from boxvet.formats.yolo import write_description, write_split
from boxvet.labeling.states import LABELLED, OPEN
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.findings import record_findings, write_findings
from boxvet.workspace.folder import OWN_FOLDERS
from boxvet.workspace.store import StoredImage

REAL = "real"
REPEATED_REAL = "repeated-real"
_MANIFEST_COLUMNS = (
    "file",
    "source",
    "state",
    "reason",
    "annotator",
    "answered_at",
    "seconds",
    "teacher",
    "image",
)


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
    """Add a folder's images, or one image, to a pool. Returns how many were new to it."""
    files, base = _image_files(workspace, images)
    held_out = {
        image: (split, source)
        for image, split, source in workspace.db.execute(
            "SELECT image, split, source FROM real_images WHERE split != 'train'"
        )
    }
    stored_images = list(workspace.store.add(files))
    if not any(isinstance(stored, StoredImage) for stored in stored_images):
        raise BoxvetError(f"No image in {images} can be read. The first, {files[0].name}: {stored_images[0]}.")

    with workspace.transaction():
        source_of = dict(workspace.db.execute("SELECT image, source FROM members WHERE pool = ?", [pool]).fetchall())
        new, findings = [], []
        for file, stored in zip(files, stored_images, strict=True):
            source = display_path(file, base)
            workspace.db.execute("DELETE FROM findings WHERE scope = ? AND source = ?", [pool, source])
            if not isinstance(stored, StoredImage):
                findings.append(Finding("unreadable image left out", source, str(stored)))
            elif stored.id in held_out:
                split, original = held_out[stored.id]
                findings.append(Finding(f"copy of a real {split} image left out", source, original))
            elif stored.id not in source_of:
                source_of[stored.id] = source
                new.append((pool, stored.id, source))
            elif source_of[stored.id] != source:
                findings.append(Finding("duplicate left out", source, source_of[stored.id]))
        if not source_of:
            raise BoxvetError(f"Every image in {images} copies a real validation or test image. None can be used.")
        workspace.db.execute("INSERT OR IGNORE INTO pools VALUES (?)", [pool])
        workspace.db.executemany("INSERT INTO members (pool, image, source) VALUES (?, ?, ?)", new)
        record_findings(workspace, pool, findings)
    write_findings(workspace)
    return len(new)


def _image_files(workspace: Workspace, images: Path) -> tuple[list[Path], Path]:
    if images.is_file() and images.suffix.lower() in IMAGE_SUFFIXES:
        return [images], images.parent
    if not images.is_dir():
        problem = "is not a folder or an image" if images.exists() else "does not exist"
        raise BoxvetError(f"{images} {problem}. Name the folder that holds the generated images.")
    images = images.resolve()
    # A folder that contains the workspace must not bring the real images along.
    own = [workspace.root / name for name in OWN_FOLDERS]
    files = find_images(images, skip=own)
    if not files:
        raise BoxvetError(f"{images} holds no image ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return files, images


def state_counts(workspace: Workspace, pool: str) -> Counter[str]:
    query = "SELECT state, count(*) FROM members WHERE pool = ? GROUP BY state"
    return Counter(dict(workspace.db.execute(query, [pool]).fetchall()))


def images_left(workspace: Workspace, pool: str) -> dict[str, int]:
    """The open states and their counts; empty once the audit is finished."""
    counts = state_counts(workspace, pool)
    return {state: counts[state] for state in OPEN if counts[state]}


def describe_left(left: dict[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in left.items())


def usable_states(workspace: Workspace) -> tuple[str, ...]:
    return (*LABELLED, "empty") if workspace.config.review.keep_empty else LABELLED


def usable_images(workspace: Workspace, pool: str) -> list[LabelledImage]:
    rows = workspace.db.execute(
        f"""SELECT id || suffix, width, height, labels FROM members JOIN images ON id = image
        WHERE pool = ? AND state IN {usable_states(workspace)}""",
        [pool],
    )
    return [LabelledImage(*row) for row in rows]


def write_pool(workspace: Workspace, pool: str) -> None:
    """Bring `pools/NAME` in step with the ledger. The caller holds the pool's lock."""
    folder = workspace.root / "pools" / pool
    images = {
        image.name: (workspace.store.location(image.name), image.labels) for image in usable_images(workspace, pool)
    }
    write_split(folder, "", images)
    # Ultralytics insists on a `val` key. Mixes validate on real images; a pool alone has none.
    write_description(folder / "data.yaml", workspace.classes, {"train": "images", "val": "images"})
    manifest = workspace.db.execute(
        f"""SELECT CASE WHEN state IN {usable_states(workspace)} THEN images.id || suffix ELSE '' END,
            source, state, members.reason, annotator, answered_at, seconds, teacher, images.id
        FROM members JOIN images ON images.id = members.image
        LEFT JOIN review_events ON review_events.id = members.answer
        WHERE members.pool = ? ORDER BY source""",
        [pool],
    )
    write_csv(folder / "manifest.csv", _MANIFEST_COLUMNS, manifest)


def write_pools(workspace: Workspace, pools: Iterable[str]) -> None:
    for pool in pools:
        with workspace.lock_pool(pool):
            write_pool(workspace, pool)
