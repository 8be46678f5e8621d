"""Normalises the arguments of the Python API."""

from collections.abc import Iterable
from pathlib import Path


def as_list[Item: str | Path](values: Iterable[Item] | Item) -> list[Item]:
    """One name or path may come without a list around it."""
    return [values] if isinstance(values, str | Path) else list(values)
