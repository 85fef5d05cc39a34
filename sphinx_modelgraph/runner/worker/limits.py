"""Limits on the time and memory of one step, and a process of its own for it."""

import faulthandler
import gc
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

#: macOS has fork, but its system libraries may crash in the copy.
CAN_FORK = sys.platform == "linux" and hasattr(os, "fork")
_MEMORY_SLACK = 4 * 10**9


@dataclass(frozen=True)
class Limits:
    """`log` receives the stack of a step that runs out of time."""

    log: BinaryIO
    max_memory: int

    @contextmanager
    def applied(self, seconds: float) -> Iterator[None]:
        """End this process if the block takes longer than `seconds`."""
        # Room for weights at the limit, for a copy of them, and for activations.
        _limit_memory(2 * self.max_memory + _MEMORY_SLACK)
        # faulthandler's clock is a C thread, so it fires even while Graphviz holds the GIL.
        faulthandler.dump_traceback_later(seconds, exit=True, file=self.log)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


def _limit_memory(more: int) -> None:
    """Make allocations fail once this process has grown by `more` bytes, where the system can."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, ValueError, OverflowError):
            import resource

            data_pages = int(Path("/proc/self/statm").read_text().split()[5])
            limit = data_pages * resource.getpagesize() + more
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        with suppress(OSError):
            # On a machine with less than that, the kernel should kill us and not the build.
            Path("/proc/self/oom_score_adj").write_text("1000")


def log_exception(log: BinaryIO, error: BaseException) -> None:
    """Leave `error` where the build looks for the cause of a worker's end."""
    log.write("".join(traceback.format_exception(error)).encode(errors="replace"))
    log.flush()


def count_threads() -> int:
    """The threads of this process, those of compiled libraries too; 0 where that is unknown."""
    return len(list(Path("/proc/self/task").glob("*")))


def in_a_copy(work: Callable[[], bytes], log: BinaryIO) -> bytes | int:
    """Run `work` in a fork, so that nothing it changes lasts.

    If it dies, this gives the exit status, and `log` has any traceback.
    """
    # A collection in the copy would touch, and so duplicate, every page of the heap.
    gc.freeze()
    # Not a pipe, which a process that the model left behind would hold open.
    with tempfile.TemporaryFile() as result:
        copy = os.fork()
        if copy == 0:
            try:
                result.write(work())
                result.flush()
                os._exit(0)
            except BaseException as error:
                log_exception(log, error)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
        result.seek(0)
        return status or result.read() or status
