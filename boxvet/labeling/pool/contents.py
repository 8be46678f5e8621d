"""What a pool holds, and its folder: a YOLO dataset of the reviewed images."""

import math
from collections import Counter
from collections.abc import Iterable

from boxvet.files import write_csv
from boxvet.formats.writers.yolo import write_description
from boxvet.labeling.pool.hand_edits import take_in_hand_edits
from boxvet.labeling.pool.label_files import LabelFiles
from boxvet.labeling.review.states import LABELLED, OPEN
from boxvet.shuffle import shuffle_key
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.dataset_folder import write_pool_files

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
        f"""SELECT id || suffix, width, height, labels, '', state = 'certified' FROM members JOIN images ON id = image
        WHERE pool = ? AND state IN {usable_states(workspace)}""",
        [pool],
    )
    return [LabelledImage(*row) for row in rows]


def mix_position(workspace: Workspace, name: str, shuffle: int = 0) -> bytes:
    """Mixes take a pool's images in the order of this key."""
    seed = workspace.config.mix.seed
    return shuffle_key(name, f"{seed} {shuffle}" if shuffle else seed)


def images_for(ratio: float, real_count: int) -> int:
    return max(1, math.floor(round(ratio * real_count, 6) + 0.5)) if ratio else 0


def write_pool(workspace: Workspace, pool: str) -> int:
    """Bring `pools/NAME` in step with the ledger. The caller holds the pool's lock.

    Returns how many labels had been corrected there by hand. They are answers now, which the policy has yet to see.
    """
    if workspace.is_in_memory:
        return 0
    folder = workspace.root / "pools" / pool
    label_files = LabelFiles(folder)
    corrected = take_in_hand_edits(workspace, pool, label_files)
    usable = usable_images(workspace, pool)
    with label_files.being_replaced({f"{image.id}.txt": image.labels for image in usable}):
        write_pool_files(folder, workspace.store, {image.name: image.labels for image in usable})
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
    return corrected


def write_pools(workspace: Workspace, pools: Iterable[str]) -> None:
    for pool in pools:
        with workspace.lock_pool(pool):
            write_pool(workspace, pool)
