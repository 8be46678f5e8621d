"""Matches another dataset's or detector's classes to the workspace's, by name."""

from collections.abc import Sequence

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


def _loose(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
