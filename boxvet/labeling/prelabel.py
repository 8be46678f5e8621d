"""Takes images in, has the teacher propose boxes, and pushes the tasks while it does."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.console import note, progress
from boxvet.errors import BoxvetError
from boxvet.labeling.intake import check_pool_name, take_in
from boxvet.labeling.pools import images_left, write_pools
from boxvet.labeling.push import TASKS_PER_IMPORT, UNPROPOSED, awaits_proposals, push
from boxvet.labeling.regions import as_regions
from boxvet.labeling.reviews import Changes, add_request
from boxvet.labeling.studio.client import external_server
from boxvet.labeling.studio.pictures import PictureUrls, serve_pool
from boxvet.labeling.studio.projects import (
    check_not_elsewhere,
    connect_for,
    create_project,
    ensure_prefill,
    find_project,
)
from boxvet.labeling.studio.server import Login
from boxvet.labeling.sync import refresh
from boxvet.labeling.teacher import Teacher, current_teacher, propose
from boxvet.labeling.upkeep import remove_wasteful_tasks
from boxvet.workspace import Workspace
from boxvet.workspace.config import PrelabelSettings
from boxvet.workspace.findings import count_findings

_PROPOSALS_PER_COMMIT = 100
_MOST_PUSHES = 40
_UNSURE = 0.5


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


def prelabel(
    workspace: Workspace,
    images: Path | str | None = None,
    *,
    pool: str,
    conf: float | None = None,
    imgsz: int | None = None,
    push: bool = True,
    move: bool = False,
) -> Prelabelled:
    """Do whatever is still missing for a pool; with no `images`, for those that it has.

    `move` allows a pool that was on another server to go on with this one.
    """
    settings = workspace.config.prelabel.overridden(conf=conf, imgsz=imgsz)
    check_pool_name(workspace, pool)
    teacher = current_teacher(workspace)
    if teacher is None and (images is not None or awaits_proposals(workspace, pool)):
        raise BoxvetError("There is no teacher yet. Run `boxvet teacher`, or `boxvet teacher --weights FILE`.")
    if push:
        external_server(workspace)  # Refuses half-set variables before the long work.
    new_images = take_in(workspace, Path(images).expanduser(), pool) if images is not None else 0
    workspace.pools([pool])

    pusher = _Pusher(workspace.root, pool, move) if push else None
    with ExitStack() as stack:
        stack.callback(write_pools, workspace, [pool])
        if pusher:
            stack.enter_context(pusher.running())
        wake = pusher.wake if pusher else lambda: None
        proposed = _propose_missing(workspace, pool, teacher, settings, wake) if teacher else 0
    if not proposed and (conf or imgsz):
        note("--conf and --imgsz apply to new images only. Boxes that were proposed before stay as they are.")
    pushed, link, login = (pusher.pushed, pusher.link, pusher.login) if pusher else (0, None, None)
    awaiting = sum(images_left(workspace, pool).values())
    return Prelabelled(pool, new_images, proposed, pushed, awaiting, count_findings(workspace, pool), link, login)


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
    sizes = [tuple(row)[1:] for row in missing]
    # Each push looks through the whole pool, so their number is bounded.
    between_pushes = max(TASKS_PER_IMPORT, len(missing) // _MOST_PUSHES)
    ready: list[tuple[str, Boxes]] = []
    with (
        progress("Proposing boxes", len(missing)) as advance,
        closing(propose(workspace, teacher, sizes, settings.imgsz or teacher.imgsz, settings.conf)) as proposals,
    ):
        for count, (index, boxes) in enumerate(proposals, start=1):
            ready.append((missing[index]["id"], boxes))
            advance(1)
            if count % _PROPOSALS_PER_COMMIT == 0 or count == len(missing):
                _record_proposals(workspace, pool, teacher, ready)
                ready = []
            if count == TASKS_PER_IMPORT or count % between_pushes == 0:
                on_batch()
    return len(missing)


def _record_proposals(workspace: Workspace, pool: str, teacher: Teacher, proposals: list[tuple[str, Boxes]]) -> None:
    with workspace.transaction():
        for image, boxes in proposals:
            claim = "UPDATE members SET teacher = ? WHERE pool = ? AND image = ? AND teacher IS NULL"
            if workspace.db.execute(claim, [teacher.id, pool, image]).rowcount:
                add_request(workspace, pool, image, "proposal", _why(boxes), as_regions(boxes))


def _why(boxes: Boxes) -> str:
    if not len(boxes):
        return "The teacher found nothing. Look for objects that it missed."
    if unsure := int((boxes.scores < _UNSURE).sum()):
        return f"The teacher is unsure of {unsure} box{'es' if unsure > 1 else ''}. Look for missed objects too."
    return "The teacher is fairly sure. Check the boxes, and look for missed objects."


class _Pusher:
    """Starts the server and pushes from a thread of its own, so that the teacher waits for neither."""

    def __init__(self, root: Path, pool: str, move: bool) -> None:
        self._root, self._pool, self._move = root, pool, move
        self._more_to_come: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._error: Exception | None = None
        self.pushed = 0
        self.link: str | None = None
        self.login: Login | None = None

    def wake(self) -> None:
        if self._error:
            raise self._error
        self._more_to_come.put(True)

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._more_to_come.put(False)
        thread.join()
        if self._error:
            raise self._error

    def _run(self) -> None:
        try:
            with closing(Workspace(self._root)) as workspace:
                self._push_until_told(workspace)
        except Exception as error:
            self._error = error

    def _push_until_told(self, workspace: Workspace) -> None:
        with connect_for(workspace, [self._pool], self._move) as studio:
            with workspace.lock_pool(self._pool):
                project = find_project(workspace, studio, self._pool)
                if project is None:
                    if not self._move:
                        check_not_elsewhere(workspace, studio, self._pool)
                    project = create_project(workspace, studio, self._pool)
                refresh(project, changes := Changes())
                if changes.answers or changes.withdrawn:
                    note(
                        f"Pulled {changes.answers} new or changed answers on the way; {changes.withdrawn} were deleted."
                    )
                remove_wasteful_tasks(project)
            pictures = PictureUrls(project)
            more_to_come = True
            while more_to_come:
                more_to_come = self._more_to_come.get()
                with workspace.lock_pool(self._pool):
                    serve_pool(project)
                    self.pushed += push(project, pictures)
            ensure_prefill(project)
            self.link, self.login = project.link, studio.embedded.login() if studio.embedded else None
