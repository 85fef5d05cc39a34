"""The fx tracer."""

import math

import pytest
import torch
from torch import nn

from sphinx_modelgraph.errors import TraceError
from tests.tracing.graphs import Layers, feeding, flops, flows, labels, only, rows, shapes, traced
from tests.tracing.hard_models import CASES


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return torch.relu(self.conv(x)) * self.scale


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = Block()
        self.head = nn.Linear(144, 2)

    def forward(self, x):
        h = self.block(x)
        return self.head(h.view(h.size(0), -1)).T / math.sqrt(x.shape[1])


def edges_into(graph, node):
    by_id = {other.id: other for other in graph.nodes}
    return [(by_id[e.source].op, e.output, e.kind) for e in graph.edges if e.target == node.id]


@pytest.fixture(scope="module")
def graph():
    return traced(Net, input="B,3,8,8", tracer="fx")


def test_the_nodes_are_those_of_symbolic_trace(graph):
    plain = list(torch.fx.symbolic_trace(Net()).graph.nodes)
    assert [node.opcode for node in graph.nodes] == [node.op for node in plain]
    named = [node.name for node in plain if node.op.startswith("call")]
    assert [node.name for node in graph.nodes if node.kind == "op"] == named


def test_each_node_has_its_spelling_and_module(graph):
    spelt = [(node.op, node.form, node.module) for node in graph.nodes if node.kind == "op"]
    assert spelt[:5] == [
        ("Conv2d", "module", "block.conv"),
        ("relu", "function", "block"),
        ("mul", "function", "block"),
        ("size", "method", ""),
        ("view", "method", ""),
    ]
    assert only(graph, op="T").form == "attribute"
    assert only(graph, kind="parameter").name == "block.scale"
    assert (only(graph, op="relu").target, only(graph, op="mul").target) == (
        "torch.relu",
        "operator.mul",
    )
    assert only(graph, op="view").arguments == "mul, size, -1"


def test_calls_know_the_tensors_at_their_borders(graph):
    (call,) = (call for call in graph.calls if call.id == "block")
    assert [(port.name, port.node) for port in call.inputs] == [("x", "input:x")]
    assert [port.node for port in call.outputs] == [only(graph, op="mul").id]


def test_a_result_that_is_no_tensor_has_its_value_and_value_edges(graph):
    size = only(graph, op="size")
    assert (size.outputs[0].value, size.outputs[0].shape) == ("2", None)
    assert edges_into(graph, size) == [("mul", 0, "value")]
    assert edges_into(graph, only(graph, op="view")) == [("mul", 0, "tensor"), ("size", 0, "value")]


def test_axes_and_costs_are_those_of_the_eager_tracer(graph):
    assert labels(graph) == ["2×B"]
    assert flops(graph) == flops(traced(Net, input="B,3,8,8")) > 0


def test_nested_results_are_noted_and_picked_apart():
    model = Layers(lambda m, x: m.lstm(x)[1][0], lstm=nn.LSTM(4, 5))
    graph = traced(model, rows(), tracer="fx")
    found = [(r.key, r.shape, r.requires_grad) for r in only(graph, op="LSTM").outputs]
    assert found == [("0", (3, 5), True), ("1.0", (1, 5), True), ("1.1", (1, 5), True)]
    state = only(graph, name="getitem")
    assert edges_into(graph, state) == [("LSTM", 1, "tensor"), ("LSTM", 2, "tensor")]
    assert shapes(graph) == [(1, 5)]


def test_defaults_and_other_plain_arguments_decide_branches():
    def forward(m, x, mask=None, deep=False):
        h = m.a(x) if mask is None else m.b(x)
        return m.c(h) if deep else h

    assert feeding(traced(Layers(forward), rows(), tracer="fx")) == "a"
    assert feeding(traced(Layers(forward), input="float[1,4], deep=True", tracer="fx")) == "ac"


def test_a_write_in_place_reaches_later_readers_of_that_part():
    def forward(m, x):
        h = m.a(x)
        top, bottom = h[:1], h[1:]
        h[:1].add_(m.b(x)[:1])
        return m.c(top), m.d(bottom)

    graph = traced(Layers(forward), rows(), tracer="fx")
    assert flows(graph, "b", "c")
    assert not flows(graph, "b", "d")


@torch.fx.wrap
def pooled(x, sizes):
    sizes.append(-1)
    return x.view(sizes) if x.shape[0] > 1 else x


def test_a_wrapped_function_is_one_node_and_may_change_its_arguments():
    class Wrapping(nn.Module):
        def forward(self, x):
            return pooled(x, [2])

    graph = traced(Wrapping(), rows(), tracer="fx")
    assert only(graph, op="pooled").outputs[0].shape == (2, 6)


def test_one_of_torchs_own_modules_can_be_the_model():
    assert shapes(traced(nn.Linear(4, 2), rows(), tracer="fx")) == [(3, 2)]


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize(
    "name",
    [
        "nested_inputs",
        "tied_weights",
        "lazy_and_parametrized",
        "structured_output",
        "direct_forward",
        "aliased_writes",
        "shared_tower",
        "scripted_submodule",
        "compiled_data_parallel",
        "mutated_buffer",
        "deep_chain",
    ],
)
def test_hard_models_without_control_flow_are_right(name):
    case = CASES[name]
    args, kwargs = case.inputs()
    graph = traced(case.build(), *args, kwargs=kwargs, tracer="fx")
    assert (shapes(graph), graph.parameters) == (case.outputs, case.parameters)
    assert all(flows(graph, *pair) for pair in case.reaches)
    assert not any(flows(graph, *pair) for pair in case.apart)


def test_control_flow_is_refused_with_its_line_and_the_default_tracer():
    with pytest.raises(TraceError, match=r"(?s)fx cannot trace.*if x.sum\(\) > 0.*default.*eager"):
        traced(Layers(lambda m, x: m.a(x) if x.sum() > 0 else x), rows(), tracer="fx")


def test_a_failure_names_the_node_the_layer_and_the_line():
    with pytest.raises(TraceError) as raised:
        traced(Net, input="1,5,8,8", tracer="fx")
    for part in ("node block_conv", "Conv2d(3, 4", "float32[1,5,8,8]", "torch.relu(self.conv(x))"):
        assert part in str(raised.value)
