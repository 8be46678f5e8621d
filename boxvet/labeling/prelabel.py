"""Takes images in, has the teacher propose boxes, and pushes the tasks while it does."""

from collections import Counter
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.labeling.background_sync import BackgroundSync
from boxvet.labeling.cycle import update_pools, write_pools
from boxvet.labeling.policy.apply import set_policy
from boxvet.labeling.policy.certificate import Bound, current_bound
from boxvet.labeling.policy.spares import set_spares_aside
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.pool.intake import check_pool_name, take_in
from boxvet.labeling.proposals.proposing import propose_missing
from boxvet.labeling.proposals.teacher import Teacher, current_teacher
from boxvet.labeling.studio.connection import external_server
from boxvet.labeling.studio.embedded.server import Login
from boxvet.labeling.sync.send import TASKS_PER_IMPORT
from boxvet.workspace import Workspace
from boxvet.workspace.config import PrelabelSettings

# Each push looks through the whole pool, so their number is bounded.
_MOST_PUSHES = 40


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


def prelabel(
    workspace: Workspace,
    images: Path | str | None = None,
    *,
    pool: str,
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
    teacher = current_teacher(workspace)
    if teacher is None and (images is not None or workspace.ledger.members.await_proposals(pool)):
        raise BoxvetError("There is no teacher yet. Run `boxvet teacher`, or `boxvet teacher --weights FILE`.")
    if push:
        external_server(workspace)

    new_images = take_in(workspace, Path(images).expanduser(), pool) if images is not None else 0
    workspace.check_pool(pool)
    set_policy(workspace, pool, options)
    with workspace.lock_pool(pool), workspace.transaction() as transaction:
        set_spares_aside(workspace, transaction, pool)

    sync = BackgroundSync(workspace.root, pool, move)
    # A random sample needs all of its images before the first is served.
    sends_early = push and not workspace.policy(pool).max_error
    proposed = 0
    try:
        with sync.running() if push else nullcontext():
            if teacher:
                proposed = _propose(workspace, pool, teacher, settings, sync if sends_early else None)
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
    )


def _propose(
    workspace: Workspace, pool: str, teacher: Teacher, settings: PrelabelSettings, sync: BackgroundSync | None
) -> int:
    """Returns how many images got a proposal. The first tasks are sent soon, so that annotators can begin."""
    done, next_push = 0, TASKS_PER_IMPORT
    with closing(propose_missing(workspace, pool, teacher, settings)) as commits:
        for done, total in commits:
            if sync and done >= next_push:
                sync.send_what_is_ready()
                next_push = done + max(TASKS_PER_IMPORT, total // _MOST_PUSHES)
    return done
