"""Starts a worker process, sends it jobs, and ends it."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from sphinx_modelgraph.runner.crashes import explain_crash
from sphinx_modelgraph.runner.jobs import Died, Job, NeedsNewProcess, Outcome, Reply, WorkerSettings
from sphinx_modelgraph.runner.sources import search_path

_START = (
    "import sys, json; sys.path[:] = json.loads(sys.argv.pop(1));"
    "from sphinx_modelgraph.runner.worker import main; main()"
)
_ENVIRONMENT = {
    # The same bytes on every machine and in every run: no GPU, and sets in one order.
    "CUDA_VISIBLE_DEVICES": "",
    "PYTHONHASHSEED": "0",
    # Workers are the parallelism, and a thread pool does not survive a fork.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "PYTHONIOENCODING": "utf-8:replace",
}
# Apart from the terminal, so that Ctrl-C reaches the build alone, which then ends its workers.
_APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
#: Seconds after which a worker whose own clock has failed is ended from outside.
_LAST_RESORT = 300


class Worker:
    """A fresh interpreter with the build's `sys.path`, which runs one job at a time."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._stopping = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._log_read = 0
        #: The packages whose jobs the pool gives to this worker.
        self.packages: set[str] = set()
        folders = json.dumps(search_path(Path(settings.root)))
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, folders, msgspec.json.encode(settings).decode()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | _ENVIRONMENT,
            **_APART,
        )
        guard = Path(__file__).with_name("guard.py")
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", guard, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **_APART,
        )

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def run(self, job: Job) -> Outcome | NeedsNewProcess:
        """Run `job`. A crash or a timeout is an outcome like any other."""
        timer = threading.Timer(3 * self._settings.timeout + _LAST_RESORT, self.stop)
        timer.daemon = True
        timer.start()
        try:
            reply = msgspec.json.decode(self._exchange(msgspec.json.encode(job)), type=Reply)
        except msgspec.MsgspecError:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self.stop()
            reply = Died(self._process.returncode)
        finally:
            timer.cancel()
        if not isinstance(reply, Died):
            return reply
        self._log.seek(self._log_read)
        log = self._log.read().decode(errors="replace")
        self._log_read = self._log.tell()
        return explain_crash(job, reply.status, log, self._settings)

    def stop(self) -> None:
        """End the worker and its children now. Any thread may call this, also during a job."""
        with self._stopping:
            if self._guard.returncode is None:
                self._guard.communicate()
            self._process.kill()
            self._process.wait()

    def close(self) -> None:
        """Stop the worker and release its files."""
        self.stop()
        for file in (self._process.stdin, self._process.stdout, self._log):
            with suppress(OSError):
                if file:
                    file.close()

    def _exchange(self, line: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()
            return self._process.stdout.readline()
        except OSError:
            return b""
