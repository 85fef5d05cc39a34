"""Each of the hard models, with and without weights."""

import pytest
import torch

from sphinx_modelgraph.graph import from_json, to_json
from tests.tracing.graphs import OnCpu, flows, nodes_at, shapes, traced
from tests.tracing.hard_models import CASES

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
NEED_VALUES = {
    "value_control_flow",
    "packed_lstm",
    "subclass_under_autocast",
    "inner_gradient",
}


def graph_of(case, wrap=lambda model: model, **options):
    torch.manual_seed(0)
    args, kwargs = case.inputs()
    return traced(wrap(case.build()), *args, kwargs=kwargs, **options)


@pytest.mark.parametrize("name", CASES)
def test_the_graph_shows_what_is_true_of_the_model(name):
    case = CASES[name]
    graph = graph_of(case)
    assert graph.device == ("cpu" if name in NEED_VALUES else "meta")
    assert graph.parameters == case.parameters
    for got, wanted in zip(shapes(graph), case.outputs, strict=True):
        assert all(size in (None, real) for real, size in zip(got, wanted, strict=True))
    assert [pair for pair in case.reaches if not flows(graph, *pair)] == []
    assert [pair for pair in case.apart if flows(graph, *pair)] == []
    assert "lost" not in [note.kind for note in graph.notes]


@pytest.mark.parametrize("name", CASES)
def test_the_stored_form_is_valid_and_the_same_on_every_run(name):
    graph = graph_of(CASES[name])
    assert from_json(to_json(graph)) == graph
    assert to_json(graph_of(CASES[name])) == to_json(graph)
    position = {node.id: index for index, node in enumerate(graph.nodes)}
    assert all(position[edge.source] < position[edge.target] for edge in graph.edges)


@pytest.mark.parametrize("name", sorted(CASES.keys() - NEED_VALUES))
def test_a_run_with_weights_gives_the_same_operations_edges_and_costs(name):
    def outline(graph, ids):
        index = {n.id: i for i, n in enumerate(node for node in graph.nodes if node.id in ids)}
        nodes = [
            (node.op, [(result.shape, result.dtype) for result in node.outputs], node.flops)
            for node in graph.nodes
            if node.id in ids
        ]
        inner = [edge for edge in graph.edges if edge.source in ids and edge.target in ids]
        return nodes, [(index[e.source], e.output, index[e.target], e.input, e.kind) for e in inner]

    weightless, real = graph_of(CASES[name]), graph_of(CASES[name], OnCpu)
    assert real.device == "cpu"
    operations = {node.id for node in weightless.nodes if node.kind == "op"}
    assert outline(weightless, operations) == outline(real, nodes_at(real, "model"))
