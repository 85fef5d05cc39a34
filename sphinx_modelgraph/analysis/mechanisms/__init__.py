"""Mechanisms, which are found in the data flow of a run and never by a name.

Each file in `recognisers/` finds one kind, and has three names:

- `STAGE` says when it runs.
- `candidates(survey)` gives the places worth a look, as a rule operations.
- `recognise(survey, candidate)` yields what it confirms there, the inner mechanisms first.

The other files here are what recognisers share.
"""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import recognisers
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.mechanisms.nesting import admit
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

__all__ = ["Mechanism", "find_mechanisms"]


def find_mechanisms(flow: Flow, strict: bool = False) -> list[Mechanism]:
    """All mechanisms of a run, sorted by their first operation, with outer ones first.

    A candidate that surprises its recogniser is passed over, unless `strict` is set, as in tests.
    """
    if flow.graph.tracer == "autograd":
        return []
    survey = Survey(flow, strict)
    for recogniser in _recognisers():
        survey.attempt(_search, recogniser)
    # Of two with the same operations, the later one is the outer.
    survey.found.reverse()
    return sorted(survey.found, key=lambda found: (found.ops[0], -len(found.ops)))


def _search(survey: Survey, recogniser: ModuleType) -> None:
    def admit_all(survey: Survey, candidate: object) -> None:
        for mechanism in recogniser.recognise(survey, candidate):
            admit(survey, mechanism)

    for candidate in recogniser.candidates(survey):
        survey.attempt(admit_all, candidate)


@cache
def _recognisers() -> list[ModuleType]:
    files = pkgutil.iter_modules(recognisers.__path__, f"{recognisers.__name__}.")
    return sorted((import_module(file.name) for file in files), key=lambda module: module.STAGE)
