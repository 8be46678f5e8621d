"""Starting and stopping the embedded Label Studio, and inviting people to a server."""

from dataclasses import dataclass, field
from urllib.parse import urlencode

from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.studio.client import EMBEDDED, Studio
from boxvet.labeling.studio.connection import connect, connect_embedded
from boxvet.labeling.studio.embedded.server import EmbeddedServer, Login
from boxvet.labeling.studio.pictures import serve_pool
from boxvet.labeling.studio.projects import Project, known_project, open_project
from boxvet.workspace import Workspace


@dataclass(frozen=True)
class StudioAccess:
    url: str
    login: Login
    token: str = field(repr=False)
    links: dict[str, str]
    """Each pool's queue."""


def studio_up(workspace: Workspace) -> StudioAccess:
    """Start the embedded server unless it is running, and say how to reach it."""
    links = {}
    with connect_embedded(workspace) as studio:
        for pool in workspace.pools():
            if (last := workspace.ledger.projects.last(pool)) and last.server == EMBEDDED:
                with workspace.lock_pool(pool) as lock:
                    if project := open_project(lock, studio):
                        serve_pool(project)
                        links[pool] = project.link
    server = EmbeddedServer(workspace)
    return StudioAccess(studio.url, server.login(), server.credentials().token, links)


def studio_down(workspace: Workspace) -> bool:
    """Stop the embedded server, keeping its data. Returns whether it was running."""
    return EmbeddedServer(workspace).stop()


def studio_invite(workspace: Workspace, *, reset: bool = False) -> str:
    """A link with which anyone can sign up. `reset` makes earlier links useless."""
    with connect(workspace) as studio:
        query = {"token": studio.invitation_token(reset)}
        # The embedded server finds a queue by itself, at the time of the sign-up.
        if not studio.embedded and (project := _first_unfinished(workspace, studio)):
            query["next"] = project.start_page
    return f"{studio.public_url}/user/signup/?{urlencode(query)}"


def _first_unfinished(workspace: Workspace, studio: Studio) -> Project | None:
    for pool in workspace.pools():
        if images_left(workspace, pool) and (project := known_project(workspace, studio, pool)):
            return project
    return None
