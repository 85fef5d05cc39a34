"""Spreads jobs over several worker processes, and replaces those that die."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

from sphinx_modelgraph.runner.jobs import Job, NeedsNewProcess, Outcome, WorkerSettings
from sphinx_modelgraph.runner.process import Worker


class Pool:
    """Up to `size` workers, each started when a job first needs it. Use it in a `with`."""

    def __init__(self, settings: WorkerSettings, size: int) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(size, "modelgraph")
        self._lock = threading.Lock()
        self._closed = False
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.stop()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Each job with its outcome, as they finish."""
        finished: SimpleQueue[Future[tuple[Job, Outcome]]] = SimpleQueue()
        for job in jobs:
            self._threads.submit(self._run, job).add_done_callback(finished.put)
        left = len(jobs)
        while left:
            # On Windows, Ctrl-C does not end a wait that has no timeout.
            with suppress(Empty):
                yield finished.get(timeout=0.2).result()
                left -= 1

    def _run(self, job: Job) -> tuple[Job, Outcome]:
        worker = self._take(fresh=False)
        while isinstance(outcome := worker.run(job), NeedsNewProcess):
            self._discard(worker)
            worker = self._take(fresh=True)
        if worker.alive:
            self._idle.append(worker)
        else:
            self._discard(worker)
        return job, outcome

    def _take(self, fresh: bool) -> Worker:
        with self._lock:
            if self._closed:
                raise CancelledError
            if self._idle and not fresh:
                return self._idle.pop()
            worker = Worker(self._settings)
            self._workers.add(worker)
            return worker

    def _discard(self, worker: Worker) -> None:
        with self._lock:
            self._workers.discard(worker)
        worker.close()
