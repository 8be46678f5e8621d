"""Gets a pool's pictures to the server: through a folder that it can read, or else by upload."""

import mimetypes
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import IMAGE_SUFFIXES, check_is_text, prune
from boxvet.labeling.studio.client import NotFound, Rejected, Studio
from boxvet.labeling.studio.projects import LockedProject, Project
from boxvet.workspace import Workspace
from boxvet.workspace.copies import Copier
from boxvet.workspace.folder import shared_root
from boxvet.workspace.store import ImageStore, describe_damage

_FILES_PER_UPLOAD = 100  # Django's limit.
_BYTES_PER_UPLOAD = 20_000_000


def shared_folder(workspace: Workspace, pool: str) -> Path | None:
    root = shared_root()
    return root and root / workspace.id / pool


def _served(project: Project) -> tuple[Path, Path] | None:
    """The server's root for local files and the pool's folder in it, unless the pictures are uploaded."""
    if embedded := project.studio.embedded:
        return embedded.served, embedded.served / project.pool
    root, folder = shared_root(), shared_folder(project.workspace, project.pool)
    return (root, folder) if root and folder else None


def serve_pool(project: LockedProject) -> None:
    """Let the server read this pool's pictures and nothing else, also after the workspace has moved."""
    if (served := _served(project)) is None:
        return
    root, folder = served
    check_is_text(folder, "Label Studio")
    _renew_served(project, folder)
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


def _renew_served(project: Project, folder: Path) -> None:
    """Delete the pictures that have left the pool, and copy those that a task shows and the folder has lost."""
    workspace = project.workspace
    wanted = workspace.ledger.members.names(project.pool)
    # After an older ledger was restored, people may be answering tasks whose pictures it does not know yet.
    unread = workspace.ledger.tasks.unread_images(project.row)
    wanted |= {f"{image}{suffix}" for image in unread for suffix in IMAGE_SUFFIXES}
    present = prune(folder, wanted)
    lost = workspace.ledger.tasks.picture_names(project.pool, project.row) - present
    if lacking := Copier(workspace.store).fill(folder, lost):
        note(f"Some tasks of {project.pool} have no picture. {describe_damage(lacking)}")


def public_path(studio: Studio) -> str:
    """The sub-path under which annotators reach the server, if any. boxvet may reach it under another."""
    return urlsplit(studio.public_url).path


def path_on_server(studio: Studio, url: str) -> str:
    """A task's picture, as boxvet has to ask for it."""
    return url.removeprefix(public_path(studio))


def is_under_public_address(studio: Studio, url: str) -> bool:
    return url.startswith(f"{public_path(studio)}/data/")


def is_served(studio: Studio, url: str, store: ImageStore, name: str) -> bool:
    """Whether the editor would get this very picture."""
    try:
        served = studio.request("GET", path_on_server(studio, url), follow_redirects=True)
    except NotFound:
        return False
    return store.holds(name, served.content)


class PictureUrls:
    """The URLs at which the editor finds stored images."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._base = public_path(project.studio)
        self._checked = False

    def of(self, names: Sequence[str]) -> list[str]:
        """Copies or uploads them. The first time, one of them is fetched, so that no annotator meets a broken task."""
        if served := _served(self._project):
            root, folder = served
            if lacking := Copier(self._project.workspace.store).fill(folder, names):
                raise BoxvetError(describe_damage(lacking))
            place = quote(folder.relative_to(root).as_posix())
            urls = [f"{self._base}/data/local-files/?d={place}/{name}" for name in names]
        else:
            self._upload([name for name in names if name not in self._uploaded])
            urls = [self._uploaded[name] for name in names]
        if not self._checked:
            self._check(names[0], urls[0])
            self._checked = True
        return urls

    def _check(self, name: str, url: str) -> None:
        if not is_served(self._project.studio, url, self._project.workspace.store, name):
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
            batch.append(Path(self._project.workspace.store.checked_location(name)))
            size += batch[-1].stat().st_size
            if index == len(names) or len(batch) == _FILES_PER_UPLOAD or size > _BYTES_PER_UPLOAD:
                files = {path.name: (path.name, path.read_bytes(), mimetypes.guess_type(path)[0]) for path in batch}
                no_tasks = {"commit_to_project": "false"}
                sent = self._project.studio.send_import(self._project.id, params=no_tasks, files=files)
                self._uploaded.update(self._list_uploads({"ids": str(sent["file_upload_ids"])}))
                batch, size = [], 0
