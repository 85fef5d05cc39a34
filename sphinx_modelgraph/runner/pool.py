"""Spreads jobs over several worker processes, and replaces those that die."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Set
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from sphinx_modelgraph.runner.jobs import Job, NeedsNewProcess, Outcome, WorkerSettings, package_of
from sphinx_modelgraph.runner.process import Worker

#: Starting a worker, or importing another library, costs about as much as this many jobs.
JOBS_PER_IMPORT = 4


class JobQueue:
    """Hands out jobs so that a package is imported by as few workers as will keep all busy."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[Job]] = {}
        for job in jobs:
            self._waiting.setdefault(package_of(job), deque()).append(job)
        self.packages = set(self._waiting)
        self._begun: set[str] = set()

    def take(self, imported: Set[str]) -> Job | None:
        """The next job for a worker that has `imported` these packages, if it should take one."""

        def merit(package: str) -> tuple[bool, bool, int]:
            return package in imported, package not in self._begun, len(self._waiting[package])

        with self._lock:
            package = max(filter(self._waiting.get, self._waiting), key=merit, default=None)
            if package is None:
                return None
            is_imported, is_free, left = merit(package)
            if imported and not (is_imported or is_free or left >= JOBS_PER_IMPORT):
                return None
            self._begun.add(package)
            return self._waiting[package].popleft()


class Pool:
    """Up to `size` workers, each started when a job first needs it. Use it in a `with`."""

    def __init__(self, settings: WorkerSettings, size: int) -> None:
        self._settings, self._size = settings, size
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
        queue = JobQueue(jobs)
        if len(queue.packages - {"torch"}) > self._size:
            self._settings = replace(self._settings, has_many_packages=True)
        finished: SimpleQueue[tuple[Job, Outcome] | Future[None]] = SimpleQueue()
        running = min(self._size, len(jobs))
        for _ in range(running):
            self._threads.submit(self._work, queue, finished.put).add_done_callback(finished.put)
        while running:
            # On Windows, Ctrl-C does not end a wait that has no timeout.
            with suppress(Empty):
                if isinstance(item := finished.get(timeout=0.2), Future):
                    item.result()
                    running -= 1
                else:
                    yield item

    def _work(self, queue: JobQueue, finish: Callable[[tuple[Job, Outcome]], None]) -> None:
        worker = self._take(fresh=False)
        while job := queue.take(worker.packages):
            worker.packages.add(package_of(job))
            if not worker.alive:
                worker = self._replaced(worker)
            while isinstance(outcome := worker.run(job), NeedsNewProcess):
                worker = self._replaced(worker)
            finish((job, outcome))
        self._idle.append(worker)

    def _take(self, fresh: bool) -> Worker:
        with self._lock:
            if self._closed:
                raise CancelledError
            if self._idle and not fresh:
                return self._idle.pop()
            worker = Worker(self._settings)
            self._workers.add(worker)
            return worker

    def _replaced(self, worker: Worker) -> Worker:
        with self._lock:
            self._workers.discard(worker)
        worker.close()
        successor = self._take(fresh=True)
        successor.packages = worker.packages
        return successor
