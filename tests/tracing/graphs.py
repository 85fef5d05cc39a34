"""Tracing a model, and asking its graph plain questions."""

from collections import defaultdict

import torch
from torch import nn

from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, make_request, parse_options
from sphinx_modelgraph.tracing import trace_model, trace_request


def traced(model, *args, kwargs=None, max_memory=DEFAULT_MAX_MEMORY, **options):
    """The graph of a module, a factory, or the text of a target."""
    parsed = parse_options(options)
    if isinstance(model, str):
        return trace_request(make_request(parsed, target=model), max_memory)
    return trace_model(model, args, kwargs, make_request(parsed), max_memory)


def traced_body(body, max_memory=DEFAULT_MAX_MEMORY, **options):
    return trace_request(make_request(parse_options(options), body=body), max_memory)


class Layers(nn.Module):
    """Four layers, a to d, of width 4, and any `forward`: `Layers(lambda m, x: m.b(m.a(x)))`."""

    def __init__(self, function, **more):
        super().__init__()
        self.function = function
        self.a, self.b, self.c, self.d = (nn.Linear(4, 4) for _ in range(4))
        for name, member in more.items():
            setattr(self, name, member)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


class OnCpu(nn.Module):
    """Reads a weight, which makes the model inside run with real ones."""

    def __init__(self, model):
        super().__init__()
        self.model, self.probe = model, nn.Parameter(torch.ones(2))

    def forward(self, *args, **kwargs):
        self.probe.tolist()
        return self.model(*args, **kwargs)


def rows(count=3):
    return torch.rand(count, 4, generator=torch.Generator().manual_seed(count))


def nodes_at(graph, end):
    """Ids for "input", "output", or the operations at and below a module's path."""
    if end in ("input", "output"):
        return {node.id for node in graph.nodes if node.kind == end}
    return {n.id for n in graph.nodes if n.kind == "op" and f"{n.module}.".startswith(f"{end}.")}


def downstream(graph, start):
    """Ids of the nodes that tensor data from the nodes in `start` flows into."""
    targets = defaultdict(list)
    for edge in graph.edges:
        if edge.kind == "tensor":
            targets[edge.source].append(edge.target)
    seen, todo = set(), list(start)
    while todo:
        fresh = set(targets[todo.pop()]) - seen
        seen |= fresh
        todo += fresh
    return seen


def flows(graph, first, second):
    return bool(downstream(graph, nodes_at(graph, first)) & nodes_at(graph, second))


def feeding(graph, end="output"):
    """Which of the layers a to d reach `end`, as in "ac"."""
    return "".join(name for name in "abcd" if flows(graph, name, end))


def ops(graph):
    return [node.op for node in graph.nodes if node.kind == "op"]


def only(graph, **fields):
    """The one node that has these fields."""
    (node,) = (n for n in graph.nodes if all(getattr(n, k) == v for k, v in fields.items()))
    return node


def results(graph, kind="output"):
    return [node.outputs[0] for node in graph.nodes if node.kind == kind]


def shapes(graph, kind="output"):
    return [result.shape for result in results(graph, kind)]


def labels(graph):
    """The outputs' shapes as a figure shows them."""
    return ["×".join(result.labels) for result in results(graph)]


def notes(graph):
    return [note.kind for note in graph.notes]


def flops(graph):
    return sum(node.flops for node in graph.nodes)
