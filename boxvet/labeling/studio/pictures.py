"""Gets a pool's pictures to the server: through a folder that it can read, or else by upload."""

import mimetypes
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit

from boxvet.errors import BoxvetError
from boxvet.files import mirror
from boxvet.labeling.studio.client import NotFound, Rejected, Studio
from boxvet.labeling.studio.projects import Project
from boxvet.workspace import Workspace

_FILES_PER_UPLOAD = 100  # Django's limit.
_BYTES_PER_UPLOAD = 20_000_000


def shared_root() -> Path | None:
    """The folder that an existing server has, under the same path, as its LOCAL_FILES_DOCUMENT_ROOT."""
    named = os.environ.get("BOXVET_SHARED_IMAGES", "").strip()
    return Path(os.path.abspath(os.path.expanduser(named))) if named else None


def shared_folder(workspace: Workspace, pool: str) -> Path | None:
    root = shared_root()
    return root and root / workspace.id / pool


def _served(project: Project) -> tuple[Path, Path] | None:
    """The server's root for local files and the pool's folder in it, unless the pictures are uploaded."""
    if embedded := project.studio.embedded:
        return embedded.served, embedded.served / project.pool
    root, folder = shared_root(), shared_folder(project.workspace, project.pool)
    return (root, folder) if root and folder else None


def serve_pool(project: Project) -> None:
    """Let the server read this pool's pictures and nothing else, also after the workspace has moved."""
    if (served := _served(project)) is None:
        return
    workspace, (root, folder) = project.workspace, served
    query = "SELECT id || suffix FROM members JOIN images ON id = image WHERE pool = ?"
    mirror(
        folder,
        {name: workspace.store.location(name) for (name,) in workspace.db.execute(query, [project.pool])},
    )
    storages = project.studio.call("GET", "/api/storages/localfiles/", params={"project": project.id})
    if any(storage["path"] == str(folder) for storage in storages):
        return
    record = {"project": project.id, "path": str(folder), "title": "boxvet pictures: do not sync"}
    try:
        # The filter matches nothing, so that a sync makes no tasks.
        project.studio.call("POST", "/api/storages/localfiles/", json=record | {"regex_filter": "^$"})
    except Rejected as error:
        raise BoxvetError(
            f"Label Studio at {project.studio.url} cannot read {folder}. Give it that folder under the same path, "
            f"with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}; "
            "or unset BOXVET_SHARED_IMAGES to upload the pictures."
        ) from error


def is_served(studio: Studio, url: str, stored: Path) -> bool:
    """Whether the editor would get this very picture."""
    try:
        return studio.request("GET", urljoin(studio.url, url), follow_redirects=True).content == stored.read_bytes()
    except NotFound:
        return False


class PictureUrls:
    """The URLs at which the editor finds stored images."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._base = urlsplit(project.studio.url).path
        self._checked = False

    def of(self, names: Sequence[str]) -> list[str]:
        """The first time, one of them is fetched, so that no annotator meets a broken task."""
        if served := _served(self._project):
            folder = quote(served[1].relative_to(served[0]).as_posix())
            urls = [f"{self._base}/data/local-files/?d={folder}/{name}" for name in names]
        else:
            self._upload([name for name in names if name not in self._uploaded])
            urls = [self._uploaded[name] for name in names]
        if not self._checked:
            self._check(names[0], urls[0])
            self._checked = True
        return urls

    def _check(self, name: str, url: str) -> None:
        if not is_served(self._project.studio, url, self._project.workspace.store.path(name)):
            raise BoxvetError(
                f"Label Studio at {self._project.studio.url} does not serve the picture {url}, so no task was "
                "sent. Check that its data folder is writable and that no proxy blocks /data/."
            )

    @cached_property
    def _uploaded(self) -> dict[str, str]:
        """Starts with what an earlier command left there."""
        return self._list_uploads({"all": "true"})

    def _list_uploads(self, parameters: dict[str, str]) -> dict[str, str]:
        uploads = self._project.studio.call("GET", f"/api/projects/{self._project.id}/file-uploads", params=parameters)
        # The server puts a random word and a hyphen before our name.
        files = [upload["file"].partition("?")[0].rpartition("/")[2] for upload in uploads]
        folder = f"{self._base}/data/upload/{self._project.id}"
        return {file.rpartition("-")[2]: f"{folder}/{file}" for file in files}

    def _upload(self, names: list[str]) -> None:
        batch: list[Path] = []
        size = 0
        for index, name in enumerate(names, start=1):
            batch.append(self._project.workspace.store.path(name))
            size += batch[-1].stat().st_size
            if index == len(names) or len(batch) == _FILES_PER_UPLOAD or size > _BYTES_PER_UPLOAD:
                files = {path.name: (path.name, path.read_bytes(), mimetypes.guess_type(path)[0]) for path in batch}
                no_tasks = {"commit_to_project": "false"}
                sent = self._project.studio.send_import(self._project.id, params=no_tasks, files=files)
                self._uploaded.update(self._list_uploads({"ids": str(sent["file_upload_ids"])}))
                batch, size = [], 0
