"""The experts among the layers that follow a router, whether they run one by one or as a stack."""

from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms.feed_forward import (
    FeedForward,
    adds_bias,
    feed_forward_to,
)
from sphinx_modelgraph.analysis.mechanisms.matching import downstream, onward
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    weight_behind,
    with_bias,
)
from sphinx_modelgraph.analysis.mechanisms.routing import (
    Routes,
    picks_weights,
)
from sphinx_modelgraph.analysis.mechanisms.survey import Survey


class Expert(NamedTuple):
    """One expert, or all of a stack that run as one batch."""

    ops: list[int]
    layers: list[Projection]
    #: None if it is no MLP of two layers.
    inside: FeedForward | None
    #: The nodes of its parameters.
    weights: frozenset[int]
    #: How many experts its parameters hold, or 0 if they are no stacks.
    stack: int

    @property
    def lines(self) -> tuple[str, ...]:
        return (self.inside.summary,) if self.inside else ()


def experts_of(survey: Survey, routes: Routes) -> tuple[list[Expert], list[Expert]]:
    """The experts that the router decides on, and those that every token meets."""
    found = (adapted_projection(survey, op) for op in sorted(routes.ops - routes.deciding))
    layers = [_of_one_expert(survey, layer) for layer in dict.fromkeys(filter(None, found))]
    chosen = [layer for layer in layers if layer.op in routes.steered]
    # Every expert may also run on every token, and the choice only weigh the results.
    chosen = chosen or [layer for layer in layers if _is_weighed(survey, routes, layer.op)]
    routed = _connected(survey, routes, chosen)
    largest = max((expert.stack for expert in routed), default=0)
    routed = [expert for expert in routed if expert.stack == largest]
    taken = {op for expert in routed for op in expert.ops}
    others = _connected(survey, routes, [layer for layer in layers if layer.op not in taken])
    return routed, [e for e in others if e.inside and taken.isdisjoint(e.ops)]


def _is_weighed(survey: Survey, routes: Routes, op: int) -> bool:
    """Whether the router weighs a projection's result before anything is added to it."""
    unsteered = routes.ops - routes.steered
    way = [op, *downstream(survey, [op], unsteered.__contains__, len(unsteered))]
    met = [user for step in way for user in survey.users(step) if user in routes.steered]
    return bool(met) and survey.names[met[0]] != "add"


def _connected(survey: Survey, routes: Routes, layers: list[Projection]) -> list[Expert]:
    """The groups of layers that feed one another, each with the operations between them."""
    if not layers:
        return []
    ends = [op for layer in layers for op in linear_ops(survey, layer)]
    groups: dict[int, list[int]] = {}
    for op in survey.between(ends, ends):
        joined = {id(groups[m]): groups[m] for m, _ in survey.flow.operands[op] if m in groups}
        group, *rest = [*joined.values()] or [[]]
        for member in (op, *(member for other in rest for member in other)):
            group.append(member)
            groups[member] = group
    picks = frozenset(routes.deciding | {op for op in routes.ops if picks_weights(survey, op)})
    experts = []
    for ops in {id(group): sorted(group) for group in groups.values()}.values():
        own = [layer for layer in layers if groups[layer.op] is groups[ops[0]]]
        inside = feed_forward_to(survey, own[-1], picks)
        if inside and len(own) != len(inside.ups) + 1:
            inside = None
        weights = _weights(survey, ops)
        shapes = [survey.shape(weight) for weight in weights]
        stack = max((shape[0] for shape in shapes if len(shape) == 3), default=0)
        experts.append(Expert(ops, own, inside, weights, stack))
    return experts


def linear_ops(survey: Survey, layer: Projection) -> list[int]:
    """A projection with its bias, and with the picking of both from the stacks of all experts."""
    ops = [*survey.step_back(layer.op)[0], *with_bias(survey, layer.op)]
    ops += onward(survey, layer.op, lambda op: adds_bias(survey, op, frozenset()))
    for op in list(ops):
        for tensor in survey.data(op):
            way = [tensor[0]]
            while not picks_weights(survey, way[-1]) and (earlier := survey.moved(way[-1])):
                way.append(earlier[0])
            ops += way if picks_weights(survey, way[-1]) else []
    return ops


def _weights(survey: Survey, ops: list[int]) -> frozenset[int]:
    makers = (
        survey.before_moves(weight_behind(survey, operand))[0]
        for op in ops
        for operand in survey.operands(op)
        if not survey.is_data(operand[0])
        or picks_weights(survey, operand[0])
        or survey.is_move(operand[0])
    )
    return frozenset(maker for maker in makers if survey.nodes[maker].kind == "parameter")


def parameters_of(survey: Survey, expert: Expert) -> dict[str, int]:
    """The sizes of an expert's parameters, by name."""
    used = {w.name: w.size for op in expert.ops for w in survey.flow.weights_used(op)}
    return used | {survey.nodes[weight].name: survey.size(weight) for weight in expert.weights}


def _of_one_expert(survey: Survey, layer: Projection) -> Projection:
    """A product that spreads tokens over a stack, or sums over it, has the sizes of them all."""
    sizes = survey.shape(layer.source)[-1:] + survey.shape(layer.op)[-1:]
    stacks = (survey.shape(weight) for weight in _weights(survey, [layer.op]))
    if not layer.kernel and any(sorted(s[1:]) == sorted(sizes) for s in stacks):
        return layer._replace(inputs=sizes[0], outputs=sizes[1])
    return layer
