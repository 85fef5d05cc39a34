"""The facts about one run of a model."""

from sphinx_modelgraph.graph.model import (
    UNKNOWN_SIZE,
    Call,
    Edge,
    Fact,
    Graph,
    Mask,
    Module,
    Node,
    Note,
    Port,
    Result,
    Symbol,
    Weight,
)
from sphinx_modelgraph.graph.revisions import REVISION, model_changes, was_corrected
from sphinx_modelgraph.graph.storage import FORMAT, from_json, read_graph, to_json

__all__ = [
    "FORMAT",
    "REVISION",
    "UNKNOWN_SIZE",
    "Call",
    "Edge",
    "Fact",
    "Graph",
    "Mask",
    "Module",
    "Node",
    "Note",
    "Port",
    "Result",
    "Symbol",
    "Weight",
    "from_json",
    "model_changes",
    "read_graph",
    "to_json",
    "was_corrected",
]
