"""Matches another dataset's or detector's classes to the workspace's, by name."""

import shlex
from collections.abc import Collection, Mapping, Sequence

from boxvet.errors import BoxvetError
from boxvet.workspace import Workspace

DROPPED = -1


def match_classes(workspace: Workspace, names: Sequence[str]) -> list[int | None]:
    """Our class for each name: DROPPED if `init` dropped it, and None if it is unknown.

    The names that `init` merged count too. Case, hyphens and underscores matter only to tell two classes apart.
    """
    aliases = workspace.ledger.real.class_aliases()
    ours = {name: DROPPED if class_id is None else class_id for name, class_id in aliases.items()}
    ours |= {name: index for index, name in enumerate(workspace.classes)}
    loosely = {_loose(name): index for name, index in ours.items()}
    return [ours.get(name, loosely.get(_loose(name))) for name in names]


def map_classes(
    workspace: Workspace, classes: Sequence[str], renamed: Mapping[str, str], used: Collection[int]
) -> list[int]:
    """Our class for each of `classes`, or DROPPED, after the renaming of --map. One that is `used` must be known."""
    names = [renamed.get(name, name) for name in classes]
    matched = [DROPPED if not name else ours for name, ours in zip(names, match_classes(workspace, names), strict=True)]
    if unknown := [classes[class_id] for class_id in sorted(used) if matched[class_id] is None]:
        map_rule, drop_rule = shlex.quote(f"{unknown[0]}={workspace.classes[0]}"), shlex.quote(f"{unknown[0]}=")
        raise BoxvetError(
            f"The workspace has no class for {', '.join(unknown)}; its classes are {', '.join(workspace.classes)}. "
            f"Map each with --map {map_rule} or drop its boxes with --map {drop_rule}"
        )
    return [DROPPED if ours is None else ours for ours in matched]


def _loose(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
