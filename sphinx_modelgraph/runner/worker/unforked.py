"""Runs jobs one after another in a single process, where a fork is impossible or unsafe.

That is on macOS and Windows, and after an import has started a thread. The process serves one
top-level package, and asks to be replaced when it sees that a job or an import has left a change.
"""

import sys

from sphinx_modelgraph.runner.jobs import Failed, Found, ModelJob, NeedsNewProcess
from sphinx_modelgraph.runner.worker.dependencies import Dependencies
from sphinx_modelgraph.runner.worker.imports import names_used, preload
from sphinx_modelgraph.runner.worker.limits import Limits
from sphinx_modelgraph.runner.worker.models import Models
from sphinx_modelgraph.runner.worker.state import StateWatch


class Unforked:
    def __init__(self, models: Models, dependencies: Dependencies, limits: Limits) -> None:
        self._models, self._limits = models, limits
        self._state = StateWatch(dependencies.modules)
        #: What a job must import too if it is to run here: the top-level packages of earlier jobs,
        #: and those of their modules whose import changed something.
        self._required: set[str] = set()
        self._changed_by_a_model = False

    def run(self, job: ModelJob) -> Found | Failed | NeedsNewProcess:
        names = [f"{name}." for name in names_used(job)]
        suits = all(any(n.startswith(f"{module}.") for n in names) for module in self._required)
        if self._changed_by_a_model or not suits:
            return NeedsNewProcess()
        with self._limits.importing():
            for name in names_used(job):
                self._import(name)
        with self._limits.running():
            outcome = self._models.answer(job)
        self._changed_by_a_model = self._state.has_changed()
        return outcome

    def _import(self, name: str) -> None:
        parts = name.split(".")
        for end in range(1, len(parts) + 1):
            module, known = ".".join(parts[:end]), len(sys.modules)
            preload(module)
            if len(sys.modules) != known and (self._state.has_changed() or end == 1):
                self._required.add(module)
