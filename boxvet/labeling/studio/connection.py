"""Which Label Studio a command talks to: the one that the environment names, else the embedded one."""

import os
import re
from urllib.parse import urlsplit

import httpx

from boxvet.errors import BoxvetError
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.workspace import Workspace

_PROJECT_PAGE = re.compile(r"/projects(/\d+(/.*)?)?$")


def external_server(workspace: Workspace | None) -> tuple[str, str] | None:
    """The URL and token from the environment, unless they are unset or name the embedded server."""
    url, token = (os.environ.get(name, "").strip() for name in ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"))
    if not url and not token:
        return None
    embedded = workspace and EmbeddedServer(workspace)
    if embedded and embedded.credentials_file.exists() and token == embedded.credentials().token:
        return None
    if not url or not token:
        raise BoxvetError(
            "Set both LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY to use an existing Label Studio, "
            "or neither to use the embedded one."
        )
    if not token.isascii() or not token.isprintable() or " " in token:
        raise BoxvetError("LABEL_STUDIO_API_KEY must be the token alone, with no spaces or other words.")
    return _server_address("LABEL_STUDIO_URL", url), token


def _server_address(variable: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = (
            parts.scheme in ("http", "https") and httpx.URL(url).host and parts.port != 0 and "@" not in parts.netloc
        )
    except ValueError, httpx.InvalidURL:
        valid = False
    if not valid:
        raise BoxvetError(f"{variable} must look like https://host or http://host:8080, with no password.")
    # People paste the address of the page that they have open.
    sub_path = _PROJECT_PAGE.sub("", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc}{sub_path}"


def connect(workspace: Workspace) -> Studio:
    """The embedded server is started if need be."""
    return connect_external(workspace) or connect_embedded(workspace)


def connect_external(workspace: Workspace | None) -> Studio | None:
    """The server that the environment names, if it names one."""
    external = external_server(workspace)
    if external is None:
        return None
    public_url = os.environ.get("BOXVET_PUBLIC_URL", "").strip()
    return Studio(*external, public_url=public_url and _server_address("BOXVET_PUBLIC_URL", public_url))


def connect_embedded(workspace: Workspace) -> Studio:
    embedded = EmbeddedServer(workspace)
    return Studio(embedded.start(), embedded.credentials().token, embedded, workspace.config.studio.public_url)
