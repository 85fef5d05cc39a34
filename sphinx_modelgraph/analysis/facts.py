"""What a model is, in numbers: its active parameters, its cache and its mechanisms."""

from typing import Any, TypedDict

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import Mechanism, find_mechanisms
from sphinx_modelgraph.analysis.mechanisms.vocabulary import JOINS, MOVES, common_name
from sphinx_modelgraph.analysis.training import Training
from sphinx_modelgraph.graph import Graph


class ModelFacts(TypedDict):
    """What `Trace.facts()` returns."""

    parameters: int
    #: All, less the experts that one token does not use.
    active_parameters: int
    #: The elements of the returned cache that each token adds. None if there is no such cache.
    cache_per_token: int | None
    #: The elements that do not require a gradient.
    frozen_parameters: int
    #: The outermost modules that ran and are trainable, but that no output's gradient reaches.
    without_gradient: list[str]
    #: The outermost modules with parameters that did not run.
    not_run: list[str]
    #: One for each time that it ran, in running order, with "kind", "module" and what is known.
    mechanisms: list[dict[str, Any]]


def facts_of(graph: Graph) -> ModelFacts:
    """The facts of a run."""
    flow = Flow(graph)
    return facts_from(flow, find_mechanisms(flow))


def facts_from(flow: Flow, mechanisms: list[Mechanism]) -> ModelFacts:
    """The facts of a run whose mechanisms have been found already."""
    entries, idle = [], {}
    for mechanism in mechanisms:
        if mechanism.facts is not None:
            module = module_of(flow, mechanism)
            entries.append({"kind": mechanism.kind, "module": module, **mechanism.facts})
        if mechanism.idle_parameters:
            # A layer that runs twice has its experts once.
            router = next((used for op in mechanism.ops if (used := flow.weights_used(op))), [])
            idle[tuple(router)] = mechanism.idle_parameters
    parameters, training = flow.graph.parameters, Training(flow)
    return {
        "parameters": parameters,
        "active_parameters": parameters - sum(idle.values()),
        "cache_per_token": _cache_per_token(flow, mechanisms),
        "frozen_parameters": training.frozen_parameters,
        "without_gradient": training.without_gradient(),
        "not_run": training.not_run(),
        "mechanisms": entries,
    }


def module_of(flow: Flow, mechanism: Mechanism) -> str:
    """The path of the innermost module that holds all that a mechanism computes."""
    nodes = [flow.nodes[op] for op in mechanism.ops]
    modules = {node.module for node in nodes if common_name(node.op) not in MOVES}
    paths = [path.split(".") for path in modules or {nodes[0].module}]
    first, last = min(paths), max(paths)
    shared = next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), None)
    return ".".join(first[:shared])


def _cache_per_token(flow: Flow, mechanisms: list[Mechanism]) -> int | None:
    """A cache is the keys and values that a model returns, whatever it calls them."""
    sizes = {tensor: size for found in mechanisms for tensor, size in found.cacheable.items()}
    todo = [
        tensor
        for at, node in enumerate(flow.nodes)
        if sizes and node.kind == "output"
        for tensor in flow.operands[at]
    ]
    seen, total = set(), 0
    while todo:
        tensor = todo.pop()
        if tensor not in seen:
            seen.add(tensor)
            if tensor in sizes:
                total += sizes[tensor]
            elif common_name(flow.nodes[tensor[0]].op) in MOVES | JOINS:
                todo += flow.operands[tensor[0]]
    return total or None
