"""The cores and memory that boxvet may use, which in a container or a batch job are less than the machine's."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MOST_THREADS = 16
_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")


def core_count() -> int:
    return min([os.process_cpu_count() or 1, *_core_limits()])


def thread_count() -> int:
    return min(core_count(), _MOST_THREADS)


def memory_bytes() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups("memory"):
        limits += _numbers_in(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


@cache
def _core_limits() -> list[int]:
    limits = []
    for group in _control_groups("cpu"):
        match _numbers_in(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return limits


def _control_groups(resource: str) -> Iterator[Path]:
    """The folders of Linux's cgroups that can limit this process: its own and all above it, of version 1 or 2."""
    if not _OWN_GROUPS.exists():
        return
    for line in _OWN_GROUPS.read_text().splitlines():
        _, resources, own_path = line.split(":", 2)
        # Version 2 has one tree for all resources, and names none.
        if not resources or resource in resources.split(","):
            own = Path(own_path.lstrip("/"))
            yield from (_ALL_GROUPS / resources / path for path in (own, *own.parents))


def _numbers_in(group: Path, *names: str) -> list[int]:
    """The numbers in those of the files that exist. A group with no limit has "max" or -1, which are left out."""
    words = []
    for name in names:
        if (group / name).exists():
            words += (group / name).read_text().split()
    return [int(word) for word in words if word.isdecimal()]
