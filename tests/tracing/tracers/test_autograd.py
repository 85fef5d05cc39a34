"""The autograd tracer, and the graph behind an output that the caller computed."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from sphinx_modelgraph.errors import RequestError, TraceError
from sphinx_modelgraph.graph import from_json, to_json
from sphinx_modelgraph.tracing import trace_output
from tests.tracing.graphs import (
    Layers,
    feeding,
    flops,
    flows,
    labels,
    notes,
    only,
    ops,
    rows,
    shapes,
    traced,
)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x


def backward(model, *args, **options):
    return traced(model, *args, tracer="autograd", **options)


def named(graph, kind):
    return {node.name: node.outputs[0].shape for node in graph.nodes if node.kind == kind}


def test_operations_lose_their_suffix_and_know_their_module():
    graph = backward(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True)), input="B,3,8,8")
    assert [(n.op, n.module, n.form) for n in graph.nodes if n.kind == "op"] == [
        ("Convolution", "0", "backward"),
        ("Relu", "1", "backward"),
    ]
    assert named(graph, "parameter") == {"0.weight": (4, 3, 3, 3), "0.bias": (4,)}
    assert named(graph, "saved") == {
        "input": (2, 3, 8, 8),
        "weight": (4, 3, 3, 3),
        "result": (2, 4, 6, 6),
    }
    assert flows(graph, "input", "0")
    assert (labels(graph), graph.device) == (["B×4×6×6"], "cpu")
    assert from_json(to_json(graph)) == graph


def test_a_custom_function_shows_what_it_saved():
    graph = backward(Layers(lambda m, x: Square.apply(x)), rows())
    assert (ops(graph), shapes(graph, "saved")) == (["Square"], [(3, 4)])


def test_a_custom_function_belongs_to_the_module_that_applied_it():
    graph = backward(Layers(lambda m, x: m.b(Reverse.apply(m.a(x)))), rows())
    assert only(graph, op="Reverse").module == ""


def test_every_output_is_followed():
    graph = backward(Layers(lambda m, x: {"one": m.a(x), "rest": [m.b(x), m.c(x)]}), rows())
    assert (feeding(graph), list(named(graph, "output"))) == ("abc", ["one", "rest.0", "rest.1"])


def test_a_chain_of_five_thousand_operations_needs_no_recursion():
    def chain(m, x):
        for _ in range(5000):
            x = x + 1
        return x

    assert len(ops(backward(Layers(chain), rows()))) == 5000
    assert len(ops(trace_output(chain(None, rows().requires_grad_())))) == 5000


def test_a_frozen_model_is_drawn_under_no_grad_and_stays_frozen():
    model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 2)).requires_grad_(False)
    with torch.no_grad():
        graph = backward(model, input="int64[3]")
    assert list(named(graph, "parameter")) == ["0.weight", "1.weight", "1.bias"]
    assert not any(weight.trainable for module in graph.modules for weight in module.weights)
    assert not any(parameter.requires_grad for parameter in model.parameters())


def test_a_partly_frozen_model_shows_the_parameters_that_train():
    model = Layers(lambda m, x: m.b(m.a(x)))
    model.a.requires_grad_(False)
    assert sorted(named(backward(model, rows()), "parameter")) == ["b.bias", "b.weight"]


def test_inputs_without_gradients_join_the_operations_that_they_feed():
    def forward(m, tokens, mask):
        return m.a(m.words(tokens.flip(0) + 1)), m.b(m.words.weight[:3]) * mask.float()

    graph = backward(Layers(forward, words=nn.Embedding(9, 4)), input="int64[3], bool[3,1]")
    fed = {(edge.source, edge.target) for edge in graph.edges if edge.source.startswith("input")}
    assert fed == {("input:input.0", "words/Embedding"), ("input:input.1", "/Mul")}
    assert notes(graph) == []


def test_a_model_may_write_to_its_input():
    assert ops(backward(nn.ReLU(inplace=True), rows())) == ["Relu"]


def test_the_walk_stops_at_an_input_with_a_history():
    assert ops(backward(nn.Tanh(), rows().requires_grad_().exp())) == ["Tanh"]


def test_a_checkpoint_saves_nothing_and_does_not_run_again():
    runs = []

    def part(x):
        runs.append(x)
        return x.exp()

    graph = trace_output(checkpoint(part, rows().requires_grad_(), use_reentrant=False))
    assert (ops(graph), shapes(graph, "saved"), len(runs)) == (["Exp"], [], 1)


def test_an_output_without_a_gradient_path_is_named():
    (note,) = backward(Layers(lambda m, x: {"h": m.a(x), "best": x.argmax()}), rows()).notes
    assert note.warns
    assert "no gradient path to the output 'best'" in note.message


def test_no_gradient_path_at_all_is_an_error():
    with pytest.raises(TraceError, match="gradient path"):
        backward(Layers(lambda m, x: m.a(x).detach()), rows())
    with pytest.raises(TraceError, match="gradient path"):
        trace_output(rows())


def test_the_costly_node_of_an_operation_has_its_cost():
    graph = backward(nn.Linear(4, 2), input="5,3,4")
    assert only(graph, op="Addmm").flops == flops(graph) == 2 * 15 * 4 * 2


def test_weights_past_the_limit_give_the_same_graph_on_the_meta_device():
    def forward(m, x):
        canvas = torch.zeros(3, 4)
        canvas[1:] = m.a(x)[1:].relu()
        return m.b(canvas + x)

    real, weightless = (backward(Layers(forward), rows(), max_memory=size) for size in (999, 1))
    assert (real.device, weightless.device) == ("cpu", "meta")
    assert (real.nodes, real.edges) == (weightless.nodes, weightless.edges)


@pytest.mark.parametrize("form", [dict, iter])
def test_an_output_takes_its_names_from_params(form):
    model = Layers(lambda m, x: m.a(x))
    graph = trace_output(model(rows().requires_grad_()), form(model.named_parameters()))
    assert named(graph, "parameter") == {"a.bias": (4,), "a.weight": (4, 4)}
    assert shapes(graph, "input") == shapes(graph) == [(3, 4)]


def test_an_output_can_be_drawn_before_and_after_its_backward_pass():
    loss = Square.apply(rows().requires_grad_()).detach() * nn.Linear(4, 4)(rows()).tanh()
    before = trace_output(loss)
    loss.sum().backward()
    assert ops(trace_output(loss)) == ops(before)
    assert shapes(before, "saved")
    assert not shapes(trace_output(loss), "saved")


@pytest.mark.parametrize(
    ("output", "params", "advice"),
    [
        (nn.Linear(1, 1), None, "holds no tensor"),
        (nn.Parameter(rows()), nn.Linear(2, 2).parameters(), "named_parameters"),
        (nn.Parameter(rows()), 3, "named_parameters"),
    ],
)
def test_bad_arguments_say_what_to_pass(output, params, advice):
    with pytest.raises(RequestError, match=advice):
        trace_output(output, params)
