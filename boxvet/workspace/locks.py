"""Locks that keep other commands off a part of the workspace. The system frees them when their holder is killed.

A function that must run under a lock takes the object that the lock yields, so it cannot be called without one.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from boxvet.workspace.folder import Workspace


@dataclass(frozen=True)
class Lock:
    """From `Workspace.lock`."""

    workspace: Workspace


@dataclass(frozen=True)
class PoolLock(Lock):
    """From `Workspace.lock_pool`. Its holder alone reads and changes the pool's project and folder."""

    pool: str
