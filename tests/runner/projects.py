"""A folder of model code, traced by real workers without Sphinx."""

import sys
from dataclasses import dataclass, field
from unittest.mock import patch

from sphinx_modelgraph.graph import from_json
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, make_request, make_view, parse_options
from sphinx_modelgraph.runner import Cache, Order, Runner, Sources, Traces, WorkerSettings
from sphinx_modelgraph.runner.jobs import TraceJob
from sphinx_modelgraph.runner.pool import Pool
from tests.sites import Site


def order(target="", body="", form="drawing", **options):
    options = parse_options({"input": "1,4"} | options)
    return Order((make_request(options, target=target, body=body),), make_view(options), form)


def library(name, code, version="1"):
    """The files of an installed distribution with one package."""
    return {
        f"{name}/__init__.py": code,
        f"{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n",
        f"{name}-{version}.dist-info/RECORD": f"{name}/__init__.py,,",
    }


@dataclass
class Project(Site):
    #: What the last `fill` gave to workers, by phase.
    ran: dict = field(default_factory=dict)

    @property
    def outputs(self):
        return tuple(str(self.root / name) for name in ("out", "cache", "traces"))

    def fill(self, orders, store=None, jobs=1, **settings):
        """The results of `orders`, in their order."""
        self.ran = {"matching": [], "tracing": [], "drawing": []}

        def progress(finished, verb, count):
            for job, outcome in finished:
                self.ran[verb].append(str(job))
                yield job, outcome

        settings = WorkerSettings(str(self.root), outputs=self.outputs, **settings)
        with self.importable():
            cache = Cache(self.root / "cache")
            traces = Traces(cache, Sources(self.root, self.outputs), store, settings.max_memory)
            results = Runner(settings, traces, progress, jobs).fill(orders)
        return [results[one] for one in orders]

    def outdated(self, orders, store=None, epoch=""):
        """The targets that a build would trace now."""
        asked = []

        def run(jobs):
            asked.extend(str(job) for job in jobs if isinstance(job, TraceJob))
            return iter(())

        with self.importable():
            traces = Traces(
                Cache(self.root / "cache"),
                Sources(self.root, self.outputs, epoch),
                store,
                DEFAULT_MAX_MEMORY,
            )
            traces.answer([TraceJob(one.requests[0]) for one in orders], run)
        return asked

    def graphs(self, orders):
        """The graph of each order, traced by one worker at a time in exactly this order."""
        jobs = [TraceJob(one.requests[0]) for one in orders]
        with self.importable(), Pool(WorkerSettings(str(self.root)), 1) as pool:
            outcomes = dict(finished for job in jobs for finished in pool.run([job]))
        assert all(hasattr(outcome, "text") for outcome in outcomes.values()), outcomes
        return [from_json(outcomes[job].text) for job in jobs]

    def importable(self):
        return patch.object(sys, "path", [str(self.root), *sys.path])


def total_parameters(result):
    """The parameter count in the result of a "layers" order."""
    table = result.rendered.table
    column = next(i for i, c in enumerate(table.columns) if c.title.startswith("Param"))
    return int(table.total.cells[column].replace(",", ""))
