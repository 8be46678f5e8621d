"""Starts the server and sends tasks from a thread of its own, so that the teacher waits for neither."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boxvet.console import note
from boxvet.labeling.cycle import sync_pool
from boxvet.labeling.review.recording import Changes
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.embedded.server import Login
from boxvet.labeling.studio.pictures import PictureUrls, serve_pool
from boxvet.labeling.studio.projects import (
    LockedProject,
    check_not_elsewhere,
    connect_for,
    create_project,
    open_project,
)
from boxvet.labeling.sync.fetch import fetch_answers
from boxvet.labeling.sync.send import send_tasks
from boxvet.workspace import Workspace
from boxvet.workspace.locks import PoolLock


class BackgroundSync:
    def __init__(self, root: Path, pool: str, move: bool) -> None:
        self._root = root
        self._pool = pool
        self._move = move
        self._more_to_come: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._error: Exception | None = None
        self.pushed = 0
        self.link: str | None = None
        self.login: Login | None = None

    def send_what_is_ready(self) -> None:
        if self._error:
            raise self._error
        self._more_to_come.put(True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """When the block ends, the pool is synced, which sends the rest."""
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
            with Workspace(self._root) as workspace, connect_for(workspace, [self._pool], self._move) as studio:
                self._send_until_told(workspace, studio)
        except Exception as error:
            self._error = error

    def _send_until_told(self, workspace: Workspace, studio: Studio) -> None:
        changes = Changes()
        with workspace.lock_pool(self._pool) as lock:
            project = open_project(lock, studio) or self._create_project(lock, studio)
            # So that the tasks which the server has already are not sent again.
            fetch_answers(project, changes)
            serve_pool(project)
        pictures = PictureUrls(project)
        while self._more_to_come.get():
            with workspace.lock_pool(self._pool) as lock:
                self.pushed += send_tasks(project.under(lock), pictures)
        with workspace.lock_pool(self._pool) as lock:
            self.pushed += sync_pool(project.under(lock), changes, afresh=True, pictures=pictures)
        if changes.answers or changes.withdrawn:
            note(f"Pulled {changes.answers} new or changed answers on the way; {changes.withdrawn} were deleted.")
        self.link = project.link
        self.login = studio.embedded.login() if studio.embedded else None

    def _create_project(self, lock: PoolLock, studio: Studio) -> LockedProject:
        if not self._move:
            check_not_elsewhere(lock.workspace, studio, lock.pool)
        return create_project(lock, studio)
