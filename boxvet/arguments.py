"""What callers of the Python API may give."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item", bound=str | Path)


def as_list(values: Iterable[Item] | Item) -> list[Item]:
    """One name or path may come without a list around it."""
    return [values] if isinstance(values, str | Path) else list(values)
