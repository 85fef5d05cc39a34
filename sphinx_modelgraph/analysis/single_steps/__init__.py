"""Operations that a reader takes as one step, such as a loss or the choice of a class token.

Each is described as a mechanism is, so that it gets one box. None claims more than the trace
records, so none needs confirming, and none is listed among a model's facts.
"""

from collections.abc import Sequence

from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.single_steps import chance, losses, selections, unpatching


def find_single_steps(plumbing: Plumbing, mechanisms: Sequence[Mechanism]) -> list[Mechanism]:
    """The steps among the operations that no mechanism explains."""
    taken = {op for mechanism in mechanisms if mechanism.kind != "loop" for op in mechanism.ops}
    found = []
    finders = chance.distributions, losses.losses, selections.selections, unpatching.unpatching
    for find in (*finders, chance.noise):
        for step in find(plumbing, taken):
            found.append(step)
            taken.update(step.ops)
    return found
