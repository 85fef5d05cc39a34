"""What a model is, in numbers: its active parameters, its cache and its mechanisms."""

from collections.abc import Sequence
from typing import Any, TypedDict

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import Mechanism, find_mechanisms
from sphinx_modelgraph.analysis.mechanisms.survey import MOVING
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
    entries = [
        {"kind": mechanism.kind, "module": module_of(flow, mechanism), **mechanism.facts}
        for mechanism in mechanisms
        if mechanism.facts is not None
    ]
    parameters, training = flow.graph.parameters, Training(flow)
    return {
        "parameters": parameters,
        "active_parameters": parameters - idle_parameters(flow, mechanisms),
        "cache_per_token": cache_per_token(flow, mechanisms),
        "frozen_parameters": training.frozen_parameters,
        "without_gradient": training.without_gradient(),
        "not_run": training.not_run(),
        "mechanisms": entries,
    }


def module_of(flow: Flow, mechanism: Mechanism) -> str:
    """The path of the innermost module that holds all that a mechanism computes."""
    computing = [op for op in mechanism.ops if not _only_moves(flow, op)] or mechanism.ops[:1]
    paths = [path.split(".") for path in {flow.nodes[op].module for op in computing}]
    first, last = min(paths), max(paths)
    shared = next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), None)
    return ".".join(first[:shared])


def _only_moves(flow: Flow, op: int) -> bool:
    step = flow.program.steps[op]
    return step.kind in MOVING or step.name == "setitem"


def idle_parameters(flow: Flow, mechanisms: Sequence[Mechanism]) -> int:
    """Those of the experts that a token cannot meet. Each router that shares them has its picks."""
    owners: dict[object, Mechanism] = {}
    picks: dict[Mechanism, dict[object, int]] = {}
    unpicked: dict[Mechanism, int] = {}
    in_experts = {op for found in mechanisms if found.kind == "expert" for op in found.ops}
    for mixture in mechanisms:
        facts: dict[str, Any] = mixture.facts or {}
        if mixture.expert_size and "active" in facts:
            router = tuple(
                next((used for op in mixture.ops if (used := flow.weights_used(op))), [])
            )
            weights = (w for op in mixture.ops if op in in_experts for w in flow.weights_used(op))
            marks = [*sorted({weight.name for weight in weights}), router]
            first = next((owners[mark] for mark in marks if mark in owners), mixture)
            owners |= dict.fromkeys(marks, first)
            picks.setdefault(first, {})[router] = facts["active"]
            unpicked[first] = max(facts["experts"] - sum(picks[first].values()), 0)
    return sum(mixture.expert_size * count for mixture, count in unpicked.items())


def cache_per_token(flow: Flow, mechanisms: Sequence[Mechanism]) -> int | None:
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
            elif _only_moves(flow, tensor[0]) or flow.program.steps[tensor[0]].kind == "join":
                todo += flow.operands[tensor[0]]
    return total or None
