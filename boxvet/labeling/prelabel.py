"""Takes images in, has the teacher propose boxes, and pushes the tasks while it does."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.console import note, progress
from boxvet.errors import BoxvetError
from boxvet.labeling.background_sync import Pusher
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE, Cut
from boxvet.labeling.policy.apply import set_policy, steer
from boxvet.labeling.policy.certificate import Bound, current_bound
from boxvet.labeling.policy.spares import set_spares_aside
from boxvet.labeling.pool.contents import images_left, write_pools
from boxvet.labeling.pool.intake import check_pool_name, take_in
from boxvet.labeling.proposals.proposals import set_proposal, store_candidates
from boxvet.labeling.proposals.teacher import Teacher, current_teacher, ensure_validated, propose
from boxvet.labeling.proposals.thresholds import pool_cut
from boxvet.labeling.studio.connection import external_server
from boxvet.labeling.studio.embedded.server import Login
from boxvet.labeling.sync.send import TASKS_PER_IMPORT, UNPROPOSED, awaits_proposals
from boxvet.workspace import Workspace
from boxvet.workspace.config import PrelabelSettings
from boxvet.workspace.findings import count_findings

_PROPOSALS_PER_COMMIT = 100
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
    workspace.config.policy.overridden(**options)
    settings = workspace.config.prelabel.overridden(conf=conf, imgsz=imgsz)
    check_pool_name(workspace, pool)
    teacher = current_teacher(workspace)
    if teacher is None and (images is not None or awaits_proposals(workspace, pool)):
        raise BoxvetError("There is no teacher yet. Run `boxvet teacher`, or `boxvet teacher --weights FILE`.")
    if push:
        external_server(workspace)  # Refuses half-set variables before the long work.
    new_images = take_in(workspace, Path(images).expanduser(), pool) if images is not None else 0
    workspace.pools([pool])
    set_policy(workspace, pool, options)
    policy = workspace.policy(pool)
    with workspace.lock_pool(pool), workspace.transaction():
        set_spares_aside(workspace, pool)

    pusher = Pusher(workspace.root, pool, move) if push else None
    with ExitStack() as stack:
        stack.callback(write_pools, workspace, [pool])
        if pusher:
            stack.enter_context(pusher.running())
        # A random sample needs all of its images before the first is served.
        wake = pusher.wake if pusher and not policy.max_error else lambda: None
        proposed = _propose_missing(workspace, pool, teacher, settings, wake) if teacher else 0
        if not pusher:
            with workspace.lock_pool(pool):
                steer(workspace, pool, afresh=True)
    if not proposed and (conf or imgsz):
        note("--conf and --imgsz apply to new images only. Boxes that were proposed before stay as they are.")
    pushed, link, login = (pusher.pushed, pusher.link, pusher.login) if pusher else (0, None, None)
    awaiting = sum(images_left(workspace, pool).values())
    findings, bound = count_findings(workspace, pool), current_bound(workspace, pool)
    return Prelabelled(pool, new_images, proposed, pushed, awaiting, findings, link, login, bound)


def _propose_missing(
    workspace: Workspace,
    pool: str,
    teacher: Teacher,
    settings: PrelabelSettings,
    on_batch: Callable[[], None],
) -> int:
    missing = workspace.db.execute(
        f"SELECT id, id || suffix, width, height FROM images JOIN (SELECT * {UNPROPOSED}) ON id = image "
        "ORDER BY source",
        {"pool": pool},
    ).fetchall()
    if not missing:
        return 0
    ensure_validated(workspace, teacher)
    least_confidence = min(settings.conf or 1, LEAST_CONFIDENCE)
    sizes = [tuple(row)[1:] for row in missing]
    # Each push looks through the whole pool, so their number is bounded.
    between_pushes = max(TASKS_PER_IMPORT, len(missing) // _MOST_PUSHES)
    ready: list[tuple[str, Boxes]] = []
    with (
        progress("Proposing boxes", len(missing)) as advance,
        closing(propose(workspace, teacher, sizes, settings.imgsz or teacher.imgsz, least_confidence)) as proposals,
    ):
        for count, (index, boxes) in enumerate(proposals, start=1):
            ready.append((missing[index]["id"], boxes))
            advance(1)
            if count % _PROPOSALS_PER_COMMIT == 0 or count == len(missing):
                _record_proposals(workspace, pool, teacher, ready, settings.conf)
                ready = []
            if count == TASKS_PER_IMPORT or count % between_pushes == 0:
                on_batch()
    return len(missing)


def _record_proposals(
    workspace: Workspace, pool: str, teacher: Teacher, found: list[tuple[str, Boxes]], conf: float | None
) -> None:
    with workspace.transaction():
        chosen = pool_cut(workspace, pool, teacher.id)
        cut = Cut.fixed(conf, len(workspace.classes)) if conf else chosen
        store_candidates(workspace, teacher.id, found)
        for image, candidates in found:
            claim = "UPDATE members SET conf = ? WHERE pool = ? AND image = ? AND teacher IS NULL"
            if workspace.db.execute(claim, [conf, pool, image]).rowcount:
                set_proposal(workspace, pool, image, teacher.id, candidates, cut)
