"""Limits on the time and the memory that one step of a job may take."""

import faulthandler
import gc
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from sphinx_modelgraph.machine import memory_ceiling
from sphinx_modelgraph.runner.worker.threads import thread_ids

#: Seconds that an import gets on top of the time limit: a model should not pay for a slow library.
_IMPORT_ALLOWANCE = 20


@dataclass(frozen=True)
class Limits:
    """A step that runs out of time ends its process, and leaves its stack in `log`."""

    log: BinaryIO
    timeout: float
    max_memory: int
    #: The threads that have timed a step. One that was cancelled may take a while to end.
    _clocks: set[str] = field(default_factory=set)

    def count_other_threads(self) -> int:
        """How many threads this process has beside its clocks."""
        return len(thread_ids() - self._clocks)

    @contextmanager
    def importing(self) -> Iterator[None]:
        with self._applied(self.timeout + _IMPORT_ALLOWANCE), kept_for_good():
            yield

    def running(self) -> AbstractContextManager[None]:
        return self._applied(self.timeout)

    @contextmanager
    def _applied(self, seconds: float) -> Iterator[None]:
        with suppress(OSError):
            # On a machine that runs out of memory, Linux should kill us and not the build.
            Path("/proc/self/oom_score_adj").write_text("1000")
        # faulthandler's clock is a C thread, so it fires even while Graphviz holds the GIL.
        before = thread_ids()
        faulthandler.dump_traceback_later(seconds, exit=True, file=self.log)
        self._clocks.intersection_update(before)
        self._clocks.update(thread_ids() - before)
        try:
            with memory_ceiling(self.max_memory):
                yield
        finally:
            faulthandler.cancel_dump_traceback_later()


@contextmanager
def kept_for_good() -> Iterator[None]:
    """Keep the cycle collector away from what the block makes, now and later.

    Collecting takes a sixth of the time of a large import. In a fork it would also touch, and so
    duplicate, every page of the heap.
    """
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def log_exception(log: BinaryIO, error: BaseException) -> None:
    """Leave `error` where the build looks for the cause of a worker's end."""
    log.write("".join(traceback.format_exception(error)).encode(errors="replace"))
    log.flush()
