"""Tells running out of memory, after which a run is tried again with fewer beside it, from other failures."""

import traceback

from boxvet.models.runtime.process import OutOfMemory

# Few libraries raise an error of its own for this, so their messages are all there is to go by.
_SIGNS = (
    # torch on a GPU
    "out of memory",
    # torch on a CPU, the system, OpenCV and C++
    "can't allocate memory",
    "cannot allocate memory",
    "insufficient memory",
    "bad_alloc",
    # cuBLAS and cuDNN, when there is no room for their handles or their working space
    "_status_alloc_failed",
    "_status_not_initialized",
    "cudnn_status_internal_error",
    "unable to find an engine",
    "unable to find a valid cudnn algorithm",
    # A data loader whose worker the system killed, or whose shared memory is full
    "killed by signal",
    "exited unexpectedly",
    "shared memory",
)


def ran_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | OutOfMemory) or any(sign in str(error).lower() for sign in _SIGNS):
        return True
    if _lost_a_loaders_worker(error):
        return True
    return error.__cause__ is not None and ran_out_of_memory(error.__cause__)


def _lost_a_loaders_worker(error: BaseException) -> bool:
    """If one is killed while it hands over a batch, the connection to it fails before torch notices the death."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, ConnectionError | EOFError) and "multiprocessing.connection" in modules
