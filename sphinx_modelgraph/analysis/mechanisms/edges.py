"""Work on the edges of a graph: lists of nodes, and a mean or a softmax over each node's edges."""

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.elements import elements_of
from sphinx_modelgraph.program.steps import Gather, Scatter


def node_list(survey: Survey, op: int) -> Outlet | None:
    """The list of nodes by which an operation picks or combines rows, before it was broadcast."""
    step, operands = survey.steps[op], survey.program.operands[op]
    entries = step.index if isinstance(step, Gather | Scatter) else ()
    found = [operands[entry.number] for entry in entries if isinstance(entry, Operand)]
    if len(found) != 1 or "int" not in survey.dtype(found[0]):
        return None
    nodes: Outlet | None = found[0]
    while nodes and len(survey.shape(nodes)) != 1:
        nodes = survey.moved(nodes[0])
    return nodes


def is_same_list(survey: Survey, first: Outlet, second: Outlet) -> bool:
    """Whether two lists are one, as `edges[0]` is however often it is taken."""
    return elements_of(survey.program, first).overlaps(elements_of(survey.program, second))


def mean_over_edges(survey: Survey, total: int, messages: Outlet, receivers: Outlet) -> int | None:
    """The operation that divides each node's sum by its number of edges."""
    user = survey.sole_user(total)
    if user is None or survey.names[user] != "div":
        return None
    return user if _if_confirmed(survey, messages, user, receivers, "mean") else None


def softmax_over_edges(
    survey: Survey, messages: Outlet, receivers: Outlet
) -> tuple[list[int], int]:
    """The operations of a softmax that weighs the messages, and the number of its heads."""
    product = survey.before_reshapes(messages)[0]
    factors = survey.data(product) if survey.names[product] == "mul" else []
    for weights, _ in map(survey.before_moves, factors):
        # It starts where the largest score is taken off, or else at the exponential.
        op, starts = weights, []
        for name in ("div", "exp", "sub"):
            if survey.names[op] != name or not survey.data(op):
                break
            starts.append(survey.data(op)[0])
            op = starts[-1][0]
        for scores in starts[:0:-1]:
            if ops := _if_confirmed(survey, scores, weights, receivers, "softmax"):
                return ops, survey.size(weights) // survey.size(receivers)
    return [], 0


def _if_confirmed(
    survey: Survey, source: Outlet, last: int, receivers: Outlet, name: str
) -> list[int]:
    """The operations from `source` to `last`, if they compute a mean or a softmax for each node."""

    def is_part(op: int) -> bool:
        is_list = "int" in survey.dtype(op) and survey.shape(op) == survey.shape(receivers)
        return not is_list and (op > source[0] or not survey.is_data(op))

    ops, inputs = cone(survey, [(last, 0)], is_part)
    lists = [tensor for tensor in inputs if tensor != source] or [receivers]
    if source not in inputs or not all(is_same_list(survey, each, receivers) for each in lists):
        return []
    if confirmed(survey, _computes, ops, [source, *lists], [(last, 0)], name, shrinks_sums=True):
        return survey.between([source[0]], [last])[1:]
    return []


def _computes(trial: Trial, name: str) -> bool:
    values, *lists = trial.inputs
    nodes = np.arange(len(values)) % 3 % 2
    if any(each.shape != nodes.shape for each in lists):
        return False
    found = trial(values, *[nodes] * len(lists))
    own = [values[nodes == node] for node in (0, 1)]
    if name == "mean":
        return agree(found[:2], np.stack([each.mean(0) for each in own]), 1e-4)
    return agree(
        found, np.exp(values) / np.stack([np.exp(each).sum(0) for each in own])[nodes], 1e-4
    )
