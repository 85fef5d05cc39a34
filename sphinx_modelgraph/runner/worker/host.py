"""Runs each job in a process that has imported only what that job imports itself.

The processes form a tree. The worker at its root has torch. Each module that a job needs is
imported in a fork of the process before it, and the model runs in one last fork:

    torch ── zoo ─┬─ timm ─┬─ zoo.vit ──── Net()
                  │        └─ zoo.swin ─── Net()
                  └─ zoo.mlp ───────────── Net()

So jobs share the imports that they have in common, and cannot see each other's.
"""

import sys
from collections import Counter
from functools import partial
from pathlib import Path

from sphinx_modelgraph.runner.installed import is_library
from sphinx_modelgraph.runner.jobs import ModelJob, NeedsNewProcess, Reply, WorkerSettings
from sphinx_modelgraph.runner.sources import Sources
from sphinx_modelgraph.runner.worker.dependencies import Dependencies
from sphinx_modelgraph.runner.worker.forks import CAN_FORK, Fork, ForkReport
from sphinx_modelgraph.runner.worker.imports import names_used, next_import, preload
from sphinx_modelgraph.runner.worker.limits import Limits
from sphinx_modelgraph.runner.worker.models import Models, warm_up
from sphinx_modelgraph.runner.worker.unforked import Unforked

#: How many forks a process keeps for later jobs. Each may hold a large library.
_KEPT_FORKS = 3


class Host:
    """One process of the tree. A fork goes on with its copy of this object."""

    def __init__(self, settings: WorkerSettings, limits: Limits) -> None:
        self._limits = limits
        sources = Sources(Path(settings.root), settings.outputs)
        self._dependencies = Dependencies(sources)
        self._models = Models(self._dependencies, sources, settings.max_memory)
        #: The modules that this process and those before it were forked to import.
        self._tried: set[str] = set()
        #: The forks by their module, the one that was used last at the end.
        self._forks: dict[str, Fork] = {}
        #: For each module of a library, how many forks have had to import it.
        self._wanted: Counter[str] = Counter()
        self._unforked: Unforked | None = None
        warm_up(settings.has_many_packages)
        self._threads = limits.count_other_threads()
        self._dependencies.watch()
        if not CAN_FORK:
            self._stop_forking()

    def run(self, job: ModelJob) -> Reply:
        return self._run(job).reply

    def _run(self, job: ModelJob) -> ForkReport:
        module = self._prepare(job) if not self._unforked else None
        if self._unforked:
            return ForkReport(self._unforked.run(job))
        report = self._in_a_new_fork(job) if module is None else self._pass_on(job, module)
        new = tuple(name for name in report.imported if name not in self._wanted)
        self._wanted.update(report.imported)
        return ForkReport(report.reply, new)

    def _prepare(self, job: ModelJob) -> str | None:
        """The next module to import for `job`, or None if the model can run."""
        with self._limits.importing():
            module = next_import(names_used(job), self._tried)
            if module not in self._forks:
                self._import_wanted()
                self._dependencies.note_imports()
            # A fork would wait forever for a thread that an import started, as OpenMP does.
            if self._limits.count_other_threads() > self._threads:
                self._stop_forking()
        return module

    def _stop_forking(self) -> None:
        self._unforked = Unforked(self._models, self._dependencies, self._limits)

    def _import_wanted(self) -> None:
        """Import the parts of this process's libraries that fork after fork loads on first use."""
        # In reverse, since a module is listed after those that it imports.
        for name, forks in reversed(self._wanted.items()):
            if forks > 1 and name not in sys.modules and name.partition(".")[0] in sys.modules:
                preload(name)
                self._wanted[name] = 0

    def _pass_on(self, job: ModelJob, module: str) -> ForkReport:
        answer = partial(self._import_and_run, module)
        fork = self._forks.pop(module, None) or Fork(answer, self._limits.log)
        report = fork.ask(job)
        if isinstance(report.reply, NeedsNewProcess):
            fork.close()
            return self._pass_on(job, module)
        if fork.alive:
            self._forks[module] = fork
        if len(self._forks) > _KEPT_FORKS:
            self._forks.pop(next(iter(self._forks))).close()
        return report

    def _import_and_run(self, module: str, job: ModelJob) -> ForkReport:
        """What the fork for `module` does with each job."""
        imported: list[str] = []
        if module not in self._tried:
            self._tried.add(module)
            self._forks, self._wanted = {}, Counter()
            before, package = set(sys.modules), module.partition(".")[0]
            with self._limits.importing():
                preload(module)
            imported = [n for n in _new_library_modules(before) if n.partition(".")[0] != package]
        report = self._run(job)
        return ForkReport(report.reply, (*imported, *report.imported))

    def _in_a_new_fork(self, job: ModelJob) -> ForkReport:
        before = set(sys.modules)

        def answer(job: ModelJob) -> ForkReport:
            with self._limits.running():
                return ForkReport(self._models.answer(job), _new_library_modules(before))

        fork = Fork(answer, self._limits.log)
        report = fork.ask(job)
        fork.close()
        return report


def _new_library_modules(before: set[str]) -> tuple[str, ...]:
    new = [name for name in list(sys.modules) if name not in before]
    files = [(name, getattr(sys.modules.get(name), "__dict__", {}).get("__file__")) for name in new]
    return tuple(name for name, file in files if isinstance(file, str) and is_library(file))
