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
from sphinx_modelgraph.analysis.mechanisms.equal_blocks import copied, equal_blocks
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.mechanisms.nesting import admit
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

__all__ = ["Mechanism", "find_mechanisms"]
_FEW_PRODUCTS = 16


def find_mechanisms(flow: Flow, strict: bool = False) -> list[Mechanism]:
    """All mechanisms of a run, sorted by their first operation, with outer ones first.

    A candidate that surprises its recogniser is passed over, unless `strict` is set, as in tests.
    """
    if flow.graph.tracer == "autograd":
        return []
    survey = Survey(flow, strict)
    # A run without products, such as a plain CNN's, is searched sooner than it is compared.
    is_long = len(survey.named("mul", "linear", "matmul", "addmm")) > _FEW_PRODUCTS
    if not _search(survey, equal_blocks(survey) if is_long else {}):
        _search(survey := Survey(flow, strict), {})
    # Of two with the same operations, the later one is the outer.
    survey.found.reverse()
    return sorted(survey.found, key=lambda found: (found.ops[0], -len(found.ops)))


def _search(survey: Survey, blocks: dict[range, list[range]]) -> bool:
    """Run every recogniser. False if a mechanism reaches across the end of one of `blocks`."""
    survey.passed_over = {op for others in blocks.values() for other in others for op in other}
    homes = {op: block for block in blocks for op in block}
    for recogniser in _recognisers():
        for candidate in survey.attempt(_candidates, recogniser) or ():
            count = len(survey.found)
            survey.attempt(_admit_findings, recogniser, candidate)
            for mechanism in survey.found[count:]:
                home = homes.get(mechanism.ops[0])
                if home and mechanism.ops[-1] in home:
                    for other in blocks[home]:
                        survey.add(copied(survey, mechanism, home, other))
                # Nothing builds on a loop, whose rounds are found among all blocks.
                elif mechanism.kind != "loop" and any(
                    op in homes or op in survey.passed_over for op in mechanism.ops
                ):
                    return False
    return True


def _candidates(survey: Survey, recogniser: ModuleType) -> list[object]:
    return list(recogniser.candidates(survey))


def _admit_findings(survey: Survey, recogniser: ModuleType, candidate: object) -> None:
    for mechanism in recogniser.recognise(survey, candidate):
        admit(survey, mechanism)


@cache
def _recognisers() -> list[ModuleType]:
    files = pkgutil.iter_modules(recognisers.__path__, f"{recognisers.__name__}.")
    return sorted((import_module(file.name) for file in files), key=lambda module: module.STAGE)
