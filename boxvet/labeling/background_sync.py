"""Starts the server and pushes from a thread of its own, so that the teacher waits for neither."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boxvet.console import note
from boxvet.labeling.policy.apply import steer
from boxvet.labeling.review.recording import Changes
from boxvet.labeling.studio.embedded.server import Login
from boxvet.labeling.studio.pictures import PictureUrls, serve_pool
from boxvet.labeling.studio.projects import check_not_elsewhere, connect_for, create_project, find_project
from boxvet.labeling.sync.fetch import refresh
from boxvet.labeling.sync.revise import MOST_REVISED, keep_up
from boxvet.labeling.sync.send import push
from boxvet.workspace import Workspace


class Pusher:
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
            with Workspace(self._root) as workspace:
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
                changes = Changes()
                refresh(project, changes)
                serve_pool(project)
            pictures = PictureUrls(project)
            while self._more_to_come.get():
                with workspace.lock_pool(self._pool):
                    self.pushed += push(project, pictures)
            with workspace.lock_pool(self._pool):
                # The server may have answers about images that have only now got a proposal in a restored ledger.
                refresh(project, changes)
                if changes.answers or changes.withdrawn:
                    note(
                        f"Pulled {changes.answers} new or changed answers on the way; {changes.withdrawn} were deleted."
                    )
                steer(workspace, self._pool, afresh=True)
                self.pushed += keep_up(project, MOST_REVISED, pictures)
            self.link, self.login = project.link, studio.embedded.login() if studio.embedded else None
