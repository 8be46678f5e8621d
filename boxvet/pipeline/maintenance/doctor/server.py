"""Checks of Label Studio: that it answers, takes the token, and serves the pictures to nobody else."""

from collections.abc import Iterator

import httpx

from boxvet.errors import BoxvetError
from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.studio.client import EMBEDDED, Studio
from boxvet.labeling.studio.connection import connect_external
from boxvet.labeling.studio.embedded.install import VERSION
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.labeling.studio.pictures import is_served, is_under_public_address, path_on_server
from boxvet.labeling.studio.projects import known_project
from boxvet.pipeline.maintenance.doctor.check import Check
from boxvet.workspace import Workspace

_BOTH_VARIABLES = "LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY"


def check_server(workspace: Workspace | None) -> Iterator[Check]:
    embedded = workspace and EmbeddedServer(workspace)
    try:
        external = connect_external(workspace)
    except BoxvetError as error:
        yield Check("server", "problem", str(error), f"Correct or unset {_BOTH_VARIABLES}.")
        return
    pools = [pool for pool in workspace.pools() if images_left(workspace, pool)] if workspace else []
    servers = {pool: last.server for pool in pools if workspace and (last := workspace.ledger.projects.last(pool))}
    if external:
        studio = external
    elif elsewhere := [f"{pool} is being audited at {name}." for pool, name in servers.items() if name != EMBEDDED]:
        yield Check("server", "problem", " ".join(elsewhere), f"Set {_BOTH_VARIABLES} to that server's.")
        return
    elif workspace and embedded and (url := embedded.running_url()):
        studio = Studio(url, embedded.credentials().token, embedded, workspace.config.studio.public_url)
    else:
        finding = "The embedded Label Studio is not running, so its token and pictures were not checked."
        yield Check("server", "note", finding, "Commands start it when they need it; `boxvet studio up` does so now.")
        return
    with studio:
        checks = list(_check_access(studio))
        yield from checks
        if workspace and all(check.outcome != "problem" for check in checks):
            for pool in servers:
                yield _check_pictures(workspace, studio, pool)


def _check_access(studio: Studio) -> Iterator[Check]:
    restart = "Run `boxvet studio down`, then `boxvet studio up`."
    try:
        version = studio.version()
    except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0] or "timeout"
        remedy = restart if studio.embedded else "Start it, or correct LABEL_STUDIO_URL."
        yield Check("server", "problem", f"No Label Studio answers at {studio.url} ({cause}).", remedy)
        return
    finding = f"Label Studio {version} answers at {studio.url}."
    if version == VERSION:
        yield Check("server", "ok", finding)
    else:
        yield Check("server", "note", finding, f"boxvet is tested with {VERSION}; use that if calls fail.")
    try:
        yield Check("token", "ok", f"It is that of {studio.own_email()}.")
    except BoxvetError as error:
        if studio.embedded:
            remedy = "Delete studio/credentials.json and restart the server: that makes a new owner's account."
            yield Check("token", "problem", "The embedded server refuses it.", remedy)
        else:
            finding, _, remedy = str(error).partition(". ")
            yield Check("token", "problem", f"{finding}.", remedy or "Check LABEL_STUDIO_API_KEY.")


def _check_pictures(workspace: Workspace, studio: Studio, pool: str) -> Check:
    try:
        if (project := known_project(workspace, studio, pool)) is None:
            remedy = f"Check LABEL_STUDIO_URL. If the project is lost, run `boxvet prelabel --pool {pool}`."
            return Check("images", "problem", f"{pool} has no project on this server.", remedy)
        # The first and the last, which may have been sent under different settings.
        tasks = project.tasks.as_sent(list(workspace.ledger.tasks.first_and_last_unanswered(project.row)))
        pictures = {task.picture_url: task.key.image for task in tasks if task.key}
        if not pictures:
            remedy = f"Run `boxvet prelabel --pool {pool}`."
            return Check("images", "note", f"{pool} has no open task to check.", remedy)
        for url, image in pictures.items():
            name = workspace.ledger.images.get(image).name
            if not is_under_public_address(studio, url):
                remedy = (
                    "Correct BOXVET_PUBLIC_URL, or `public_url` in boxvet.toml. If the address has changed, delete the "
                    f"open tasks in Label Studio, and run `boxvet prelabel --pool {pool}`."
                )
                finding = f"The picture {url} of {pool} is not under {studio.public_url}, where annotators work."
                return Check("images", "problem", finding, remedy)
            if not is_served(studio, url, workspace.store, name):
                remedy = (
                    "Run `boxvet repair`, then `boxvet pull-reviewed`, which serves a folder of pictures again. "
                    "If they were uploaded, delete the open tasks in Label Studio first, and its uploaded files."
                )
                return Check("images", "problem", f"Annotators cannot see {url} of {pool}.", remedy)
            if studio.as_stranger(path_on_server(studio, url)).is_success:
                remedy = "Have the proxy in front of Label Studio pass /data/ on to it, rather than serve those files."
                return Check("images", "problem", f"Anyone can read the pictures of {pool}.", remedy)
    except (BoxvetError, httpx.HTTPError) as error:
        return Check("images", "problem", f"{pool}: {error}", "Run this again once the server answers properly.")
    return Check("images", "ok", f"The pictures of {pool} load, and only for people who are logged in.")
