"""Runs a build's traces and layouts in workers, and keeps their results."""

from sphinx_modelgraph.runner.cache import Cache
from sphinx_modelgraph.runner.files import digest, write_whole
from sphinx_modelgraph.runner.installed import is_library
from sphinx_modelgraph.runner.jobs import Form, Problem, Rendered, WorkerSettings
from sphinx_modelgraph.runner.orders import Finished, Order, OrderResult, Runner
from sphinx_modelgraph.runner.sources import Sources
from sphinx_modelgraph.runner.stored import Store
from sphinx_modelgraph.runner.traces import Tally, Traces

__all__ = [
    "Cache",
    "Finished",
    "Form",
    "Order",
    "OrderResult",
    "Problem",
    "Rendered",
    "Runner",
    "Sources",
    "Store",
    "Tally",
    "Traces",
    "WorkerSettings",
    "digest",
    "is_library",
    "write_whole",
]
