"""Takes images in, has boxes proposed for them, and pushes the tasks meanwhile."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from boxvet.arguments import as_list
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.labeling.background_sync import BackgroundSync
from boxvet.labeling.cycle import update_pools, write_pools
from boxvet.labeling.policy.apply import set_policy
from boxvet.labeling.policy.certificate import Bound, current_bound
from boxvet.labeling.policy.spares import set_spares_aside
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.pool.intake import check_pool_name, take_in
from boxvet.labeling.proposals.brought import read_brought
from boxvet.labeling.proposals.lineup import current_lineup, set_uses_teacher
from boxvet.labeling.proposals.proposing import FIRST_FUSION, propose_missing
from boxvet.labeling.proposals.renewing import renew_after_new_sources
from boxvet.labeling.proposals.stored_boxes import store_brought
from boxvet.labeling.studio.connection import external_server
from boxvet.labeling.studio.embedded.server import Login
from boxvet.labeling.sync.send import TASKS_PER_IMPORT
from boxvet.workspace import Workspace
from boxvet.workspace.config import PrelabelSettings

# Each push looks through the whole pool, so their number is bounded.
_MOST_PUSHES = 40
# But annotators should not run out of tasks behind a slow teacher.
_MOST_SECONDS_BETWEEN_PUSHES = 60


@dataclass(frozen=True)
class Prelabelled:
    pool: str
    new_images: int
    proposed: int
    pushed: int
    awaiting_review: int
    findings: Counter[str]
    link: str | None
    """Opens the queue. None if nothing was to be pushed."""
    login: Login | None
    """For the embedded server."""
    bound: Bound | None
    renewed: int = 0
    """Untouched images that got new boxes, since their sources changed."""


def prelabel(
    workspace: Workspace,
    images: Path | str | None = None,
    *,
    pool: str,
    proposals: Sequence[Path | str] | Path | str = (),
    map: Sequence[str] = (),
    use_teacher: bool | None = None,
    conf: float | None = None,
    imgsz: int | None = None,
    push: bool = True,
    move: bool = False,
    max_error: float | None = None,
    confidence: float | None = None,
    only_needed: bool | None = None,
    checks: float | None = None,
    double: float | None = None,
) -> Prelabelled:
    """Do whatever is still missing for a pool; with no `images`, for those that it has.

    `proposals` are files or folders of predictions or layouts, whose classes `map` renames as in `add`. They are fused
    with each other and, unless `use_teacher` is False, with the teacher's boxes. The pool remembers both.

    `move` allows a pool that was on another server to go on with this one. The options after it are those of
    [policy] in the settings, and the pool remembers them.
    """
    options = {
        "max_error": max_error,
        "confidence": confidence,
        "only_needed": only_needed,
        "checks": checks,
        "double": double,
    }
    # Bad options, a bad name and half-set variables are all refused before the long work.
    workspace.config.policy.overridden(**options)
    settings = workspace.config.prelabel.overridden(conf=conf, imgsz=imgsz)
    check_pool_name(workspace, pool)
    paths = [Path(path).expanduser() for path in as_list(proposals)]
    _check_sources(workspace, pool, images is not None, paths, map, use_teacher)
    if push:
        external_server(workspace)

    folder = None if images is None else Path(images).expanduser()
    new_images = take_in(workspace, folder, pool) if folder else 0
    workspace.check_pool(pool)
    # All are read before any is stored, so that a bad one leaves no trace.
    brought = {path: read_brought(workspace, pool, path, folder, as_list(map)) for path in paths}
    for path, boxes in brought.items():
        store_brought(workspace, pool, path, boxes, settings.conf)
    set_policy(workspace, pool, options)
    with workspace.lock_pool(pool), workspace.transaction() as transaction:
        set_spares_aside(workspace, transaction, pool)
        if use_teacher is not None:
            set_uses_teacher(transaction, pool, use_teacher)

    sync = BackgroundSync(workspace.root, pool, move)
    # A random sample needs all of its images before the first is served.
    sends_early = push and not workspace.policy(pool).max_error
    try:
        with sync.running() if push else nullcontext():
            proposed = _propose(workspace, pool, settings, sync if sends_early else None)
            has_new_sources = paths or use_teacher is not None
            renewed = renew_after_new_sources(workspace, pool, FIRST_FUSION) if has_new_sources else 0
    except BaseException:
        # The folder's manifest should still list the images that were taken in.
        write_pools(workspace, [pool])
        raise
    if not push:
        update_pools(workspace, [pool], afresh=True)
    if not proposed and (conf or imgsz):
        note("--conf and --imgsz apply to new images only. Boxes that were proposed before stay as they are.")
    return Prelabelled(
        pool,
        new_images,
        proposed,
        pushed=sync.pushed,
        awaiting_review=sum(images_left(workspace, pool).values()),
        findings=workspace.ledger.findings.counts(pool),
        link=sync.link,
        login=sync.login,
        bound=current_bound(workspace, pool),
        renewed=renewed,
    )


def _check_sources(
    workspace: Workspace,
    pool: str,
    has_images: bool,
    paths: Sequence[Path],
    rules: Sequence[str],
    use_teacher: bool | None,
) -> None:
    """Refuses a command that would leave images with nothing to propose their boxes."""
    if rules and not paths:
        raise BoxvetError("--map renames the classes of --proposals, so give both.")
    if absent := [path for path in paths if not path.exists()]:
        raise BoxvetError(f"{absent[0]} does not exist. --proposals takes a file or folder of predictions or layouts.")
    record = workspace.ledger.pools.find(pool)
    lineup = current_lineup(workspace, pool) if record else None
    has_brought = bool(paths or (lineup and lineup.brought))
    if use_teacher is False and not has_brought:
        raise BoxvetError("--no-teacher needs other boxes to start from. Give them with --proposals PATH.")
    # Boxes that were brought earlier cannot cover new images.
    needs_teacher = not paths if has_images else not has_brought and workspace.ledger.members.await_proposals(pool)
    if needs_teacher and workspace.ledger.teachers.latest() is None:
        raise BoxvetError(
            "There is no teacher yet. Run `boxvet teacher`, or `boxvet teacher --weights FILE`, "
            "or bring your own boxes with --proposals PATH."
        )
    if needs_teacher and lineup and not lineup.teacher and not use_teacher:
        raise BoxvetError(f"{pool} does not use the teacher. Give the new images' --proposals PATH, or --teacher.")


def _propose(workspace: Workspace, pool: str, settings: PrelabelSettings, sync: BackgroundSync | None) -> int:
    """Returns how many images got a proposal. The first tasks are sent soon, so that annotators can begin."""
    done, next_push, pushed_at = 0, TASKS_PER_IMPORT, time.monotonic()
    with closing(propose_missing(workspace, pool, settings)) as commits:
        for done, total in commits:
            if sync and (done >= next_push or time.monotonic() - pushed_at > _MOST_SECONDS_BETWEEN_PUSHES):
                sync.send_what_is_ready()
                pushed_at = time.monotonic()
                next_push = done + max(TASKS_PER_IMPORT, total // _MOST_PUSHES)
    return done
