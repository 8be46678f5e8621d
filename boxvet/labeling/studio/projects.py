"""Finds, makes and mends the Label Studio project of a pool."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.studio.client import EMBEDDED, Json, NotFound, Rejected, Studio
from boxvet.labeling.studio.connection import connect, external_server
from boxvet.labeling.studio.embedded.server import EmbeddedServer, is_up
from boxvet.labeling.studio.instructions import instructions_page
from boxvet.labeling.studio.label_config import label_config, renewed_config
from boxvet.labeling.studio.task_json import MODEL_VERSION
from boxvet.labeling.studio.tasks import ProjectTasks
from boxvet.layout import CONFIG_FILE
from boxvet.workspace import Workspace
from boxvet.workspace.config import read_config
from boxvet.workspace.ledger.tables.projects import ProjectRecord
from boxvet.workspace.locks import PoolLock

_PROJECTS_PER_PAGE = 100


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    studio: Studio
    pool: str
    id: int
    """Label Studio's."""
    row: int
    """The ledger's."""

    @property
    def start_page(self) -> str:
        """The path at which annotators start. Only the embedded server has an address that opens the queue itself.

        On a stock server, `labeling=1` opens "Label Tasks As Displayed", which ignores locks and the queue's order.
        The table of tasks has the button for the proper queue.
        """
        table = f"{urlsplit(self.studio.public_url).path}/projects/{self.id}/data"
        return f"{table}?labeling=1" if self.studio.embedded else table

    @property
    def link(self) -> str:
        if urlsplit(self.studio.public_url).path:
            # Label Studio forgets its sub-path when it sends someone to log in, so the link goes there itself.
            return f"{self.studio.public_url}/user/login/?next={quote(self.start_page)}"
        return f"{self.studio.public_url}{self.start_page}"

    @property
    def tasks(self) -> ProjectTasks:
        return ProjectTasks(self.studio, self.id, self.workspace.classes)

    def record(self) -> ProjectRecord:
        """What the ledger knows of it now."""
        return self.workspace.ledger.projects.get(self.row)

    def under(self, lock: PoolLock) -> LockedProject:
        return LockedProject(self.workspace, self.studio, self.pool, self.id, self.row, lock)


@dataclass(frozen=True)
class LockedProject(Project):
    """A project whose pool's lock is held, as it must be to read its answers or to change its tasks."""

    lock: PoolLock


def connect_for(workspace: Workspace, pools: list[str], move: bool = False) -> Studio:
    """A forgotten variable must not put the same images before annotators on a second server."""
    if not move and not external_server(workspace):
        for pool in pools:
            if (last := workspace.ledger.projects.last(pool)) and last.server != EMBEDDED:
                raise _elsewhere(pool, last.server)
    return connect(workspace)


def check_not_elsewhere(workspace: Workspace, studio: Studio, pool: str) -> None:
    """Refuses to go on with a pool on this server while the one that has its tasks is still there."""
    last = workspace.ledger.projects.last(pool)
    if last is None or last.server == studio.name or not images_left(workspace, pool):
        return
    is_embedded = last.server == EMBEDDED
    is_still_there = EmbeddedServer(workspace).credentials_file.exists() if is_embedded else is_up(last.server)
    if is_still_there:
        raise _elsewhere(pool, last.server)


def _elsewhere(pool: str, server: str) -> BoxvetError:
    place, change = ("on the embedded server", "Unset") if server == EMBEDDED else (f"at {server}", "Set")
    return BoxvetError(
        f"The pool {pool} is being audited {place}. {change} LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY to use that "
        f"server or, to leave it and its unpulled answers behind, run `boxvet prelabel --pool {pool} --move`."
    )


def known_project(workspace: Workspace, studio: Studio, pool: str) -> Project | None:
    """The pool's project on this server, if the ledger has noted it."""
    for record in workspace.ledger.projects.of_pool(pool):
        with suppress(NotFound):
            # On a new server, the same id is some other project.
            if studio.call("GET", f"/api/projects/{record.project_id}/")["created_at"] == record.created_at:
                return Project(workspace, studio, pool, record.project_id, record.row)
    return None


def open_project(lock: PoolLock, studio: Studio) -> LockedProject | None:
    """The pool's project on this server, if it has one.

    It is noted as the one in use, and gets today's layout and instructions.
    """
    workspace, pool = lock.workspace, lock.pool
    if project := known_project(workspace, studio, pool):
        with workspace.transaction() as transaction:
            transaction.projects.note_used(project.row, studio.name)
    else:
        # A command may have been killed between making the project and noting it.
        marked = _find_marked(studio, _marker(workspace, pool))
        with workspace.transaction() as transaction:
            transaction.projects.forget(pool, studio.name)
        if not marked:
            return None
        project = _remember(workspace, studio, pool, marked)
    _renew_editor(project)
    return project.under(lock)


def _renew_editor(project: Project) -> None:
    own_rules = _own_rules(project.workspace)
    path = f"/api/projects/{project.id}/"
    current = project.studio.call("GET", path, params={"include": "label_config,expert_instruction"})
    wanted = {
        "label_config": renewed_config(current["label_config"], project.workspace.classes, own_rules),
        "expert_instruction": instructions_page(own_rules, current["expert_instruction"] or ""),
    }
    changes = {name: text for name, text in wanted.items() if text != current[name]}
    if not changes:
        return
    try:
        project.studio.call("PATCH", path, json=changes)
    except Rejected as error:
        # Answers must still be pulled.
        note(f"The editor of {project.pool} keeps its old layout and instructions. {error}")


def _own_rules(workspace: Workspace) -> str:
    """As the file has them now, or a long --watch would keep putting back those that it started with."""
    with suppress(BoxvetError, FileNotFoundError):
        return read_config(workspace.root / CONFIG_FILE).review.instructions
    return workspace.config.review.instructions


def create_project(lock: PoolLock, studio: Studio) -> LockedProject:
    workspace, pool = lock.workspace, lock.pool
    width, height = workspace.ledger.members.mean_size(pool)
    own_rules = _own_rules(workspace)
    settings = {
        "title": f"boxvet: {pool}",
        "description": f"Audit of the pool {pool}. {_marker(workspace, pool)}",
        "label_config": label_config(workspace.classes, width, height, own_rules),
        "expert_instruction": instructions_page(own_rules),
        "show_collab_predictions": True,
        # Serves the task with the lowest score first.
        "sampling": "Uncertainty sampling",
    }
    return _remember(workspace, studio, pool, studio.call("POST", "/api/projects/", json=settings)).under(lock)


def _marker(workspace: Workspace, pool: str) -> str:
    return f"[boxvet {workspace.id} {pool}]"


def _find_marked(studio: Studio, marker: str) -> Json | None:
    page_number = 1
    while True:
        parameters = {
            "page": page_number,
            "page_size": _PROJECTS_PER_PAGE,
            "include": "id,description,created_at",
        }
        page = studio.call("GET", "/api/projects/", params=parameters)
        marked = [project for project in page["results"] if marker in (project["description"] or "")]
        if marked or not page["next"]:
            return marked[0] if marked else None
        page_number += 1


def _remember(workspace: Workspace, studio: Studio, pool: str, found: Json) -> Project:
    with workspace.transaction() as transaction:
        row = transaction.projects.add(pool, studio.name, found["id"], found["created_at"])
    return Project(workspace, studio, pool, found["id"], row)


def ensure_prefill(project: Project) -> None:
    """Tasks open with their boxes only under these settings, which anyone logged in can change."""
    path = f"/api/projects/{project.id}/"
    wanted = {"model_version": MODEL_VERSION, "show_collab_predictions": True}
    settings = project.studio.call("GET", path)
    if settings["total_predictions_number"] and not wanted.items() <= settings.items():
        note(f"Restoring the settings that pre-fill the boxes of {project.pool}.")
        if not wanted.items() <= project.studio.call("PATCH", path, json=wanted).items():
            raise BoxvetError(
                f"Boxes would not pre-fill in project {project.id}. Under Settings, Annotation, switch on "
                f"prelabelling with the predictions of {MODEL_VERSION}."
            )
