"""The facts about one run of a model."""

from sphinx_modelgraph.graph.model import (
    Call,
    Edge,
    Fact,
    Graph,
    Module,
    Node,
    Note,
    Port,
    Result,
    Symbol,
    Weight,
)
from sphinx_modelgraph.graph.storage import FORMAT, from_json, read_graph, to_json

__all__ = [
    "FORMAT",
    "Call",
    "Edge",
    "Fact",
    "Graph",
    "Module",
    "Node",
    "Note",
    "Port",
    "Result",
    "Symbol",
    "Weight",
    "from_json",
    "read_graph",
    "to_json",
]
