"""How much can run at once."""

import os

_MOST_THREADS = 16


def core_count() -> int:
    """Those that this process may use, which in a container or a batch job are fewer than the machine's."""
    return os.process_cpu_count() or 1


def thread_count() -> int:
    return min(core_count(), _MOST_THREADS)
