"""Mechanisms, which are found in the data flow of a run and never by a name.

Each file in `recognisers/` finds one kind. It has a `STAGE`, which says when it runs, and a
function `find(survey)`, which yields mechanisms, the inner ones first. The other files here are
what recognisers share.
"""

import pkgutil
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import recognisers
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.mechanisms.nesting import admit
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

__all__ = ["Mechanism", "find_mechanisms"]

#: What a recogniser raises on operands or shapes that torch's own operations never have.
_SURPRISES = (LookupError, ArithmeticError, ValueError)


def find_mechanisms(flow: Flow, strict: bool = False) -> list[Mechanism]:
    """All mechanisms of a run, sorted by their first operation, with outer ones first.

    A trace that surprises a recogniser only loses its mechanisms, unless `strict` is set.
    """
    if flow.graph.tracer == "autograd":
        return []
    survey = Survey(flow)
    for recogniser in _recognisers():
        with suppress(*(() if strict else _SURPRISES)):
            for mechanism in recogniser.find(survey):
                admit(survey, mechanism)
    # Of two with the same operations, the later one is the outer.
    survey.found.reverse()
    return sorted(survey.found, key=lambda found: (found.ops[0], -len(found.ops)))


@cache
def _recognisers() -> list[ModuleType]:
    files = pkgutil.iter_modules(recognisers.__path__, f"{recognisers.__name__}.")
    return sorted((import_module(file.name) for file in files), key=lambda module: module.STAGE)
