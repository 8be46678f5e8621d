"""Starts Label Studio, tuned and with outgoing connections refused. Runs in the server's environment, without boxvet.

Some of the server's calls, such as its fetch of tips from GitHub, have no switch.
"""

import gc
import logging
import socketserver
import sys
from typing import Any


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


if __name__ == "__main__":
    sys.addaudithook(_refuse_outgoing)
    # Otherwise every request is logged, with the token of an invitation link.
    logging.disable(logging.WARNING)
    # Spares each request of a kept-alive connection, and so each click of an annotator, a wait of 40 ms.
    socketserver.StreamRequestHandler.disable_nagle_algorithm = True
    # A page of tasks is so many objects that the server would spend much of its time looking through them for garbage.
    gc.set_threshold(100_000, 5, 5)
    from django.db.backends.signals import connection_created
    from django.db.backends.sqlite3.base import DatabaseWrapper
    from label_studio.server import main

    connection_created.connect(_queue_writers, sender=DatabaseWrapper)
    main()
