"""A copy of this process that answers jobs, and takes whatever they change with it."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from typing import BinaryIO, NamedTuple

from sphinx_modelgraph.runner.jobs import Died, ModelJob, Reply
from sphinx_modelgraph.runner.worker.limits import log_exception

#: macOS has fork, but its system libraries may crash in the copy.
CAN_FORK = sys.platform == "linux" and hasattr(os, "fork")


class ForkReport(NamedTuple):
    reply: Reply
    #: Modules of installed libraries that the fork had to import and has not reported before.
    imported: tuple[str, ...] = ()


class Fork:
    """Calls `answer` in the copy for each job. If that raises, `log` gets the traceback."""

    def __init__(self, answer: Callable[[ModelJob], ForkReport], log: BinaryIO) -> None:
        self._connection, theirs = Pipe()
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._connection.close()
                while True:
                    theirs.send(answer(theirs.recv()))
            except EOFError:
                pass
            except BaseException as error:
                log_exception(log, error)
            finally:
                os._exit(1)
        theirs.close()

    @property
    def alive(self) -> bool:
        return self._status is None

    def ask(self, job: ModelJob) -> ForkReport:
        with suppress(EOFError, OSError):
            self._connection.send(job)
            # A process that the model left behind may hold the connection open after a crash.
            while not self._has_ended():
                if self._connection.poll(0.2):
                    return self._connection.recv()
        return ForkReport(Died(self.close()))

    def close(self) -> int:
        """End the copy, and give its exit status. Its own forks end as their connections close."""
        if self._status is None:
            os.kill(self._pid, signal.SIGKILL)
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        self._connection.close()
        return self._status

    def _has_ended(self) -> bool:
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if pid:
            self._status = os.waitstatus_to_exitcode(status)
        return not self.alive
