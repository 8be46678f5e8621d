"""Finds, makes and mends the Label Studio project of a pool."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.studio.client import EMBEDDED, Json, NotFound, Rejected, Studio
from boxvet.labeling.studio.connection import connect, external_server
from boxvet.labeling.studio.editor import MODEL_VERSION
from boxvet.labeling.studio.embedded.server import EmbeddedServer, is_up
from boxvet.labeling.studio.instructions import instructions_page
from boxvet.labeling.studio.label_config import label_config, renewed_config
from boxvet.layout import CONFIG_FILE
from boxvet.workspace import Workspace
from boxvet.workspace.config import read_config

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

    def get(self, column: str) -> Any:
        return self.workspace.db.execute("SELECT * FROM projects WHERE id = ?", [self.row]).fetchone()[column]


def last_project(workspace: Workspace, pool: str) -> tuple[str, int] | None:
    """The server and project id where a pool was last seen."""
    query = "SELECT server, project_id FROM projects WHERE pool = ? ORDER BY used_at DESC LIMIT 1"
    row = workspace.db.execute(query, [pool]).fetchone()
    return (row["server"], row["project_id"]) if row else None


def connect_for(workspace: Workspace, pools: list[str], move: bool = False) -> Studio:
    """A forgotten variable must not put the same images before annotators on a second server."""
    if not move and not external_server(workspace):
        for pool in pools:
            if (last := last_project(workspace, pool)) and last[0] != EMBEDDED:
                raise _elsewhere(pool, last[0])
    return connect(workspace)


def check_not_elsewhere(workspace: Workspace, studio: Studio, pool: str) -> None:
    """Nor must a variable that names the wrong server, while the pool's own is still there."""
    last = last_project(workspace, pool)
    if last is None or last[0] == studio.name or not images_left(workspace, pool):
        return
    if EmbeddedServer(workspace).credentials_file.exists() if last[0] == EMBEDDED else is_up(last[0]):
        raise _elsewhere(pool, last[0])


def _elsewhere(pool: str, server: str) -> BoxvetError:
    place, change = ("on the embedded server", "Unset") if server == EMBEDDED else (f"at {server}", "Set")
    return BoxvetError(
        f"The pool {pool} is being audited {place}. {change} LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY to use that "
        f"server or, to leave it and its unpulled answers behind, run `boxvet prelabel --pool {pool} --move`."
    )


def known_project(workspace: Workspace, studio: Studio, pool: str) -> Project | None:
    """The pool's project on this server, if the ledger has noted it."""
    for row in workspace.db.execute("SELECT * FROM projects WHERE pool = ? ORDER BY used_at DESC", [pool]).fetchall():
        with suppress(NotFound):
            # On a new server, the same id is some other project.
            if studio.call("GET", f"/api/projects/{row['project_id']}/")["created_at"] == row["created_at"]:
                return Project(workspace, studio, pool, row["project_id"], row["id"])
    return None


def find_project(workspace: Workspace, studio: Studio, pool: str) -> Project | None:
    """The pool's project on this server, if it has one. Hold the pool's lock.

    It is noted as the one in use, and gets today's layout and instructions.
    """
    if project := known_project(workspace, studio, pool):
        change = "UPDATE projects SET server = ?, used_at = ? WHERE id = ?"
        workspace.db.execute(change, [studio.name, time.time(), project.row])
        _renew_editor(project)
        return project
    # A command may have been killed between making the project and noting it.
    marked = _find_marked(studio, _marker(workspace, pool))
    workspace.db.execute("DELETE FROM projects WHERE pool = ? AND server = ?", [pool, studio.name])
    if marked:
        project = _remember(workspace, studio, pool, marked)
        _renew_editor(project)
    return project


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


def create_project(workspace: Workspace, studio: Studio, pool: str) -> Project:
    query = "SELECT avg(width), avg(height) FROM members JOIN images ON id = image WHERE pool = ?"
    width, height = workspace.db.execute(query, [pool]).fetchone()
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
    return _remember(workspace, studio, pool, studio.call("POST", "/api/projects/", json=settings))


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
    inserted = workspace.db.execute(
        "INSERT INTO projects (pool, server, project_id, created_at, used_at) VALUES (?, ?, ?, ?, ?) RETURNING id",
        [pool, studio.name, found["id"], found["created_at"], time.time()],
    ).fetchall()
    return Project(workspace, studio, pool, found["id"], inserted[0]["id"])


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
