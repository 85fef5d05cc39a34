"""Runs the project's code so that no job can tell which jobs came before it.

Imports happen once, here. Each job then runs in a fork, which takes its changes with it. Where an
import changes other modules, or a job that cannot have a fork does, the worker is spent.
"""

import sys
from pathlib import Path

import msgspec

from sphinx_modelgraph.runner.jobs import (
    IMPORT_ALLOWANCE,
    Died,
    Failed,
    Found,
    MatchJob,
    Spent,
    TraceJob,
    WorkerSettings,
)
from sphinx_modelgraph.runner.sources import Sources, is_library
from sphinx_modelgraph.runner.worker.dependencies import Dependencies
from sphinx_modelgraph.runner.worker.limits import CAN_FORK, Limits, count_threads, in_a_copy
from sphinx_modelgraph.runner.worker.loads import Loads
from sphinx_modelgraph.runner.worker.models import Models, names_to_import, preload, warm_up
from sphinx_modelgraph.runner.worker.state import StateWatch


class _Report(msgspec.Struct):
    """What a fork hands back."""

    outcome: Found | Failed
    #: Library modules that it had to import, which the next fork should not import again.
    imported: list[str]


class Host:
    def __init__(self, settings: WorkerSettings, limits: Limits) -> None:
        self._timeout, self._limits = settings.timeout, limits
        self._loads = Loads()
        sources = Sources(Path(settings.root))
        self._dependencies = Dependencies(self._loads, sources)
        self._models = Models(self._dependencies, sources, settings.max_memory)
        self._fresh, self._spent = True, False
        self._libraries: list[str] = []
        #: The project's modules that were loaded on behalf of each name.
        self._loaded_for: dict[str, set[str]] = {}
        warm_up()
        self._threads = count_threads()
        self._loads.install()

    def run(self, job: TraceJob | MatchJob) -> Found | Failed | Died | Spent:
        if self._spent:
            return Spent()
        names = names_to_import(job)
        self._loads.begin_job()
        with self._limits.applied(self._timeout + IMPORT_ALLOWANCE):
            self._import(names)
            own = self._dependencies.imported_by(names)
            own.update(*(self._loaded_for[name] for name in names))
            if not self._fresh and not self._dependencies.meddlers() <= own:
                return Spent()
            # Done here so that the sources are parsed once, and not in every fork.
            self._dependencies.digests(names)
            # A fork would wait forever for a thread that an import started, as OpenMP does.
            # The one more that is allowed is the clock of the time limit.
            can_fork = CAN_FORK and count_threads() <= self._threads + 1
        self._fresh = False
        return self._in_a_fork(job) if can_fork else self._in_place(job)

    def _import(self, names: list[str]) -> None:
        for name in names:
            before = set(self._loads.modules)
            preload(name)
            self._loaded_for.setdefault(name, set()).update(self._loads.modules.keys() - before)
        while self._libraries:
            if (module := self._libraries.pop()) not in sys.modules:
                preload(module)

    def _in_a_fork(self, job: TraceJob | MatchJob) -> Found | Failed | Died:
        def work() -> bytes:
            before = set(sys.modules)
            with self._limits.applied(self._timeout):
                outcome = self._models.answer(job)
            new = [name for name in sys.modules if name not in before and _is_installed(name)]
            return msgspec.json.encode(_Report(outcome, new))

        result = in_a_copy(work, self._limits.log)
        if isinstance(result, int):
            return Died(result)
        report = msgspec.json.decode(result, type=_Report)
        self._libraries = report.imported
        return report.outcome

    def _in_place(self, job: TraceJob | MatchJob) -> Found | Failed:
        watch = StateWatch(self._loads.modules)
        with self._limits.applied(self._timeout):
            outcome = self._models.answer(job)
        self._spent = watch.changed()
        return outcome


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_library(Path(file))
