"""Working through many things a part at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def ahead_of_time(parts: Iterator[list[Item]]) -> Iterator[list[Item]]:
    """Each next part is made in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(next, parts, None)
        while (part := upcoming.result()) is not None:
            upcoming = thread.submit(next, parts, None)
            yield part
