"""Runs every check, also where there is no workspace or it does not open."""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.layout import CONFIG_FILE, LEDGER_FILE
from boxvet.pipeline.maintenance.doctor import integrity, machine, server
from boxvet.pipeline.maintenance.doctor.check import Check
from boxvet.workspace import Workspace
from boxvet.workspace.config import Config
from boxvet.workspace.folder import default_root


def doctor(workspace: Workspace | Path | str | None = None) -> list[Check]:
    """Check the device, weights, server, token, image serving, disk and the workspace's integrity.

    Give the folder of a workspace that does not open. With none, it is the one that a command would find.
    """
    root = workspace.root if isinstance(workspace, Workspace) else Path(workspace or default_root())
    root, opened, checks = root.expanduser().resolve(), None, []
    with ExitStack() as stack:
        try:
            opened = stack.enter_context(Workspace(root))
        except (BoxvetError, sqlite3.Error, OSError) as error:
            checks.append(_unopened(root, error))
        parts: dict[str, Callable[[], Iterable[Check]]] = {
            "device": partial(machine.check_device, opened.config if opened else Config()),
            "weights": partial(machine.check_weights, opened),
            "disk": partial(machine.check_disk, root),
            "server": partial(server.check_server, opened),
        }
        if opened:
            parts["ledger"] = partial(integrity.check_ledger, opened)
            parts["files"] = partial(integrity.check_files, opened)
        for subject, check in parts.items():
            try:
                checks += check()
            except sqlite3.Error as error:
                checks.append(Check(subject, "problem", f"The ledger cannot be read: {error}.", integrity.RESTORE))
            except OSError as error:
                checks.append(Check(subject, "problem", f"{error}.", "Check that path and its permissions."))
    return checks


def _unopened(root: Path, error: Exception) -> Check:
    if not any((root / name).exists() for name in (LEDGER_FILE, CONFIG_FILE)):
        remedy = "Name one with -w DIR, or make one with `boxvet init DATASET`."
        return Check("workspace", "note", f"{root} is no workspace.", remedy)
    if isinstance(error, BoxvetError):
        return Check("workspace", "problem", str(error), "Until that is mended, its other checks are left out.")
    remedy = f"Check the folder's permissions and the free disk space. If those are fine: {integrity.RESTORE}"
    return Check("workspace", "problem", f"{root} does not open: {error}.", remedy)
