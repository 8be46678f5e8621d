"""Starts Label Studio, tuned and with outgoing connections refused. Runs in the server's environment, without boxvet.

Some of the server's calls, such as its fetch of tips from GitHub, have no switch. Nor have the faults of its queue and
its editor that are mended here and in editor.js.
"""

import atexit
import faulthandler
import gc
import logging
import re
import socketserver
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

EXITING = "Exiting."
"""The log's last line, if the server was neither killed nor crashed."""
_EDITOR_SCRIPT = Path(__file__).with_name("editor.js")
_EDITOR_SCRIPT_ADDRESS = "/boxvet/editor.js"
_SUBMIT_ADDRESS = re.compile(r"/api/tasks/\d+/annotations")


def _refuse_outgoing(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ("localhost", "127.0.0.1", "::1"):
        raise ConnectionRefusedError(f"boxvet keeps the embedded Label Studio from calling {host}")


def _queue_writers(connection: Any, **_: Any) -> None:
    """As Label Studio opens SQLite, two writers make one fail at once, and a long read holds up every submit."""
    connection.transaction_mode = "IMMEDIATE"
    connection.connection.executescript("PRAGMA busy_timeout = 120000; PRAGMA journal_mode = WAL;")


def _serve_one_queue() -> None:
    """Make every way of asking for the next task heed locks and scores, "Label Tasks As Displayed" included."""
    from data_manager.actions import next_task  # type: ignore[import-not-found]

    get_next_task = next_task.get_next_task
    # On SQLite, two people who ask at the same moment would both find the same task free.
    one_at_a_time = threading.Lock()

    def get_next_in_queue(user: Any, tasks: Any, project: Any, _as_displayed: Any) -> Any:
        with one_at_a_time:
            return get_next_task(user, tasks, project, dm_queue=False)

    next_task.get_next_task = get_next_in_queue


def _queue_with_work() -> str | None:
    """The address of the oldest pool's queue that has open tasks or, so that it says so, of the last one to finish."""
    from django.urls import get_script_prefix
    from projects.models import Project  # type: ignore[import-not-found]

    pools = Project.objects.filter(description__contains="[boxvet ").order_by("id")
    unfinished = (project for project in pools if project.tasks.filter(is_labeled=False).exists())
    project = next(unfinished, None) or pools.last()
    return f"{get_script_prefix()}projects/{project.id}/data?labeling=1" if project else None


def annotators_middleware(get_response: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Leads from the front page, where logging in ends, to a queue, and adds our script to every page."""
    from django.http import HttpResponse, HttpResponseRedirect
    from django.urls import get_script_prefix

    script = _EDITOR_SCRIPT.read_bytes()

    def respond(request: Any) -> Any:
        if request.path_info == _EDITOR_SCRIPT_ADDRESS:
            return HttpResponse(script, content_type="text/javascript; charset=utf-8")
        if request.path_info == "/" and request.user.is_authenticated and (queue := _queue_with_work()):
            return HttpResponseRedirect(queue)
        response = get_response(request)
        if not response.streaming and response.get("Content-Type", "").startswith("text/html"):
            tag = f'<script src="{get_script_prefix().rstrip("/")}{_EDITOR_SCRIPT_ADDRESS}"></script>'
            response.content = response.content.replace(b"</head>", f"{tag}</head>".encode(), 1)
        return response

    return respond


def shortcuts_middleware(get_response: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Speeds up the two calls for which an annotator waits between pictures."""
    from django.db import transaction
    from django.http import HttpResponseServerError

    def respond(request: Any) -> Any:
        is_submit = request.method == "POST" and _SUBMIT_ADDRESS.fullmatch(request.path_info)
        if is_submit or request.path_info == "/api/dm/actions":
            # The editor leaves this slash out. The server would render a page for "not found" before it tried again.
            request.path_info += "/"
        if not is_submit:
            return get_response(request)
        # One commit, and so one wait for the disk, in place of one for each row.
        with transaction.atomic():
            response = get_response(request)
            if transaction.get_rollback():
                # The server passes over some of its own errors, and would call an answer saved that is undone.
                return HttpResponseServerError("The answer was not saved. Submit it again.")
        return response

    return respond


def _mend_and_run(host: str, port: int) -> None:
    """Takes the place of the last step of the server's start, when its settings and modules are loaded."""
    from django.conf import settings
    from django.core.management import call_command

    settings.MIDDLEWARE += [f"{__name__}.annotators_middleware", f"{__name__}.shortcuts_middleware"]
    # Otherwise each request opens the database anew, and reads its schema.
    settings.DATABASES["default"]["CONN_MAX_AGE"] = None
    # As a name, since Django puts no sub-path before a path.
    settings.LOGIN_URL = "user-login"
    _serve_one_queue()
    call_command("runserver", "--noreload", f"{host}:{port}")


if __name__ == "__main__":
    # These two let boxvet tell from the log why the server has stopped.
    faulthandler.enable()
    atexit.register(print, EXITING, file=sys.stderr)
    sys.addaudithook(_refuse_outgoing)
    # Otherwise every request is logged, with the token of an invitation link.
    logging.disable(logging.WARNING)
    # Spares each request of a kept-alive connection, and so each click of an annotator, a wait of 40 ms.
    socketserver.StreamRequestHandler.disable_nagle_algorithm = True
    # A page of tasks is so many objects that the server would spend much of its time looking through them for garbage.
    gc.set_threshold(100_000, 5, 5)
    from django.db.backends.signals import connection_created
    from django.db.backends.sqlite3.base import DatabaseWrapper
    from label_studio import server

    connection_created.connect(_queue_writers, sender=DatabaseWrapper)
    server._app_run = _mend_and_run
    server.main()
