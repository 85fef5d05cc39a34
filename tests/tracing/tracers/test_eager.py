"""What the eager tracer records, and the flow that it follows through unusual code."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

from tests.tracing.graphs import (
    Layers,
    OnCpu,
    feeding,
    flows,
    notes,
    only,
    ops,
    results,
    rows,
    shapes,
    traced,
)

# Some of the code under test is deprecated or frowned upon.
pytestmark = pytest.mark.filterwarnings("ignore")


@torch.library.custom_op("modelgraph_tests::blend", mutates_args=())
def blend(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(first.detach().numpy() + second.detach().numpy())


@torch.library.custom_op("modelgraph_tests::accumulate", mutates_args=("total",))
def accumulate(total: torch.Tensor, part: torch.Tensor) -> None:
    total.add_(part)


class Boxed:
    """Takes part in torch's functions without being a tensor."""

    def __init__(self, tensor):
        self.tensor = tensor

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return cls(func(*(getattr(arg, "tensor", arg) for arg in args), **(kwargs or {})))


def after(write):
    """A forward pass that returns a(x) once `write(a(x), b(x))` has run."""

    def forward(m, x):
        target, source = m.a(x).detach(), m.b(x).detach()
        m.c(x)
        write(target, source)
        return target

    return forward


def in_thread(m, x):
    found = []
    thread = threading.Thread(target=lambda: found.append(m.b(m.a(x))))
    thread.start()
    thread.join()
    return found[0]


def in_pool(m, x):
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(lambda layer: layer(x), (m.a, m.b)))


def through_grad(m, x):
    h = m.a(x).detach().requires_grad_()
    m.b(h).square().sum().backward()
    return m.c(h.grad)


FLOWS = {
    "deep copy": (lambda m, x: m.b(copy.deepcopy(m.a(x).detach())), "ab"),
    "shallow copy": (lambda m, x: m.b(copy.copy(m.a(x).detach())), "ab"),
    "detach_": (lambda m, x: m.b(m.a(x).to("cpu").detach_()), "ab"),
    "as a parameter": (lambda m, x: m.b(nn.Parameter(m.a(x))), "ab"),
    "legacy constructor": (lambda m, x: m.b(torch.Tensor(m.a(x))), "ab"),
    "legacy variable": (lambda m, x: m.b(torch.autograd.Variable(m.a(x).data)), "ab"),
    "tensor of a tensor": (lambda m, x: m.b(torch.tensor(m.a(x))), "ab"),
    "tensor of scalars": (lambda m, x: torch.tensor([m.a(x).sum(), m.b(x).sum()]), "ab"),
    "as_tensor": (lambda m, x: m.b(torch.as_tensor(m.a(x), dtype=torch.float32)), "ab"),
    "new_tensor": (lambda m, x: m.c(x).new_tensor(m.a(x)), "a"),
    "full of a tensor": (lambda m, x: torch.full((2,), m.a(x).sum().detach()), "a"),
    "full_like of a tensor": (lambda m, x: torch.full_like(m.b(x), m.a(x).sum().detach()), "a"),
    "tensor as a scalar": (lambda m, x: torch.add(x, x, alpha=m.a(x).sum().detach()), "a"),
    "tensor as a bound": (lambda m, x: torch.linspace(0, m.a(x).sum().detach(), 3), "a"),
    "tensor as an index": (lambda m, x: m.b(x)[m.a(x)[:, 0].argmax()], "ab"),
    "tensor as a mask": (lambda m, x: m.b(x)[m.a(x) > 0], "ab"),
    "to another's dtype": (lambda m, x: m.a(x).to(m.b(x).double()), "a"),
    "expand_as": (lambda m, x: m.a(x)[:1].expand_as(m.b(x)), "a"),
    "reshape_as": (lambda m, x: m.a(x).t().reshape_as(m.b(x)), "a"),
    "randn_like": (lambda m, x: m.a(x) + torch.randn_like(m.b(x)), "a"),
    "legacy new": (lambda m, x: m.a(x) + m.b(x).new(3, 4).zero_(), "a"),
    "einsum": (lambda m, x: torch.einsum("ij,kj->ik", [m.a(x), m.b(x)]), "ab"),
    "named results": (lambda m, x: m.a(x).max(0).indices, "a"),
    "distribution": (lambda m, x: torch.distributions.Normal(m.a(x), m.b(x).exp()).rsample(), "ab"),
    "sampling": (lambda m, x: torch.distributions.Categorical(logits=m.a(x)).sample(), "a"),
    "sparse and back": (lambda m, x: m.b(m.a(x).to_sparse().to_dense()), "ab"),
    "sparse from values": (
        lambda m, x: torch.sparse_coo_tensor([[0, 1, 2, 3]], m.a(x)[0]).to_dense(),
        "a",
    ),
    "values of a sparse": (lambda m, x: m.a(x).to_sparse().values(), "a"),
    "nested": (
        lambda m, x: torch.nested.as_nested_tensor([m.a(x), m.b(x)[:2]]).to_padded_tensor(0),
        "ab",
    ),
    "bits": (lambda m, x: m.a(x).view(torch.int16), "a"),
    "complex": (lambda m, x: torch.complex(m.a(x), m.b(x)).conj().imag, "ab"),
    "tensor-like object": (lambda m, x: torch.add(Boxed(m.a(x)), m.b(x)).tensor, "ab"),
    "custom operator": (lambda m, x: blend(m.a(x), m.b(x)), "ab"),
    "operator by name": (lambda m, x: torch.ops.aten.add.Tensor(m.a(x), m.b(x)), "ab"),
    "functional_call": (
        lambda m, x: torch.func.functional_call(m.b, {"bias": m.a(x)[0]}, (x,)),
        "ab",
    ),
    "jacrev": (lambda m, x: torch.func.jacrev(lambda v: m.b(v).tanh())(m.a(x)[0]), "ab"),
    "jvp": (lambda m, x: torch.func.jvp(torch.sin, (m.a(x),), (m.b(x),))[1], "ab"),
    "cond": (lambda m, x: torch.cond(x.sum() > 0, m.a, m.b, (x,)), "a"),
    "inference mode": (torch.inference_mode()(lambda m, x: m.b(m.a(x).relu_())), "ab"),
    "thread": (in_thread, "ab"),
    "thread pool": (in_pool, "ab"),
    "backward": (through_grad, "abc"),
    "printing": (lambda m, x: (f"{m.b(x)} {m.c(x).sum():.2f}", m.a(x))[1], "a"),
    "custom write": (after(accumulate), "ab"),
    "foreach": (after(lambda t, s: torch._foreach_add_([t], [s])), "ab"),
    "data =": (after(lambda t, s: setattr(t, "data", s)), "b"),
    "set_": (after(lambda t, s: t.set_(s)), "b"),
    "[:] =": (after(lambda t, s: t.__setitem__(slice(None), s)), "b"),
    "[mask] =": (after(lambda t, s: t.__setitem__(s > 0, 0.0)), "ab"),
    "[indices] =": (after(lambda t, s: t.__setitem__([0, 2], s[:2])), "ab"),
    "[0, 0] =": (after(lambda t, s: t.__setitem__((0, 0), s[0, 0])), "ab"),
    "scatter_": (after(lambda t, s: t.scatter_(1, torch.zeros(3, 1).long(), s)), "ab"),
    "diagonal": (after(lambda t, s: t.diagonal().copy_(s[0, :3])), "ab"),
    "unsqueeze_": (after(lambda t, s: t.unsqueeze_(0).mul_(s)), "ab"),
    "out= resizes": (after(lambda t, s: torch.cat([s, s], out=t.resize_(0))), "b"),
    "inplace=True": (after(lambda t, s: F.relu(s, inplace=True)), "a"),
    "init": (after(lambda t, s: nn.init.constant_(t, 1.0).add_(s)), "b"),
}


@pytest.mark.parametrize("wrap", [lambda model: model, OnCpu], ids=["weightless", "cpu"])
@pytest.mark.parametrize("name", FLOWS)
def test_exactly_the_layers_whose_data_arrives_reach_the_output(name, wrap):
    function, wanted = FLOWS[name]
    model, x = Layers(function), rows()
    graph = traced(wrap(model), x)
    prefix = "model." * (wrap is OnCpu)
    assert "".join(layer for layer in "abcd" if flows(graph, prefix + layer, "output")) == wanted
    assert "lost" not in notes(graph)
    assert shapes(graph) == [model(x).shape]


def test_each_of_many_writes_reaches_only_the_readers_of_its_part():
    def forward(m, x):
        steps = x.new_zeros(300, 4)
        for step in range(300):
            steps[step] = (m.a if step == 280 else m.b)(x[0])
            m.c(steps[0])
        return m.d(steps[280:281])

    graph = traced(Layers(forward), rows())
    assert (feeding(graph), flows(graph, "a", "c")) == ("ad", False)


def test_a_module_called_twice_is_two_calls():
    graph = traced(Layers(lambda m, x: m.a(m.a.forward(x))), rows())
    assert [(call.id, call.parent) for call in graph.calls] == [("", None), ("a", ""), ("a#2", "")]
    assert [node.call_id for node in graph.nodes if node.kind == "op"] == ["a", "a#2"]


def test_a_module_with_two_paths_takes_its_first():
    model = Layers(lambda m, x: m.again(x))
    model.again = model.b
    assert only(traced(model, rows()), op="linear").module == "b"


def test_using_only_a_shape_is_a_value_edge():
    graph = traced(Layers(lambda m, x: m.b(x) + torch.zeros_like(m.a(x))), rows())
    (edge,) = (edge for edge in graph.edges if edge.target == only(graph, op="zeros_like").id)
    assert (edge.source, edge.kind) == (only(graph, kind="op", module="a").id, "value")


def test_edges_number_results_and_operands():
    graph = traced(Layers(lambda m, x: torch.sub(*x.chunk(2, 1)[::-1])), rows())
    into = [edge for edge in graph.edges if edge.target == only(graph, op="sub").id]
    assert [(edge.output, edge.input) for edge in into] == [(1, 0), (0, 1)]


def halved(x):
    return x / 2


class Helped(nn.Module):
    def forward(self, x):
        return self.squash(x) + 1

    @torch.no_grad()
    def squash(self, x):
        return halved(x)


def test_an_operation_knows_its_line_and_the_helpers_that_led_to_it():
    graph = traced(Helped(), rows())
    line = halved.__code__.co_firstlineno + 1
    assert only(graph, op="div").source.endswith(f"tracers/test_eager.py:{line}")
    assert (only(graph, op="div").via, only(graph, op="add").via) == (("squash", "halved"), ())


def test_another_method_of_a_submodule_is_a_call_of_it():
    graph = traced(Layers(lambda m, x: m.inner.squash(x), inner=Helped()), rows())
    assert (only(graph, op="div").module, only(graph, op="div").via) == ("inner", ("halved",))


def test_a_hook_is_part_of_its_module():
    model = Layers(lambda m, x: m.a(x))
    model.a.register_forward_hook(lambda module, args, result: result.tanh())
    graph = traced(model, rows())
    assert only(graph, op="tanh").module == "a"
    assert feeding(graph) == "a"


@pytest.mark.parametrize(
    "change",
    [
        parametrizations.spectral_norm,
        parametrizations.orthogonal,
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        torch.jit.script,
        lambda layer: torch.jit.trace(layer, rows()),
        lambda layer: torch.fx.symbolic_trace(layer),
        lambda layer: torch.compile(layer),
        nn.DataParallel,
        copy.deepcopy,
    ],
)
@pytest.mark.parametrize("built", [False, True], ids=["instance", "factory"])
def test_a_transformed_layer_keeps_its_flow_and_parameters(change, built):
    def make():
        model = Layers(lambda m, x: m.c(m.b(m.a(x))))
        model.b = change(model.b)
        return model

    graph = traced(make if built else make(), rows())
    assert feeding(graph) == "abc"
    assert flows(graph, "a", "b")
    assert graph.parameters == sum(parameter.numel() for parameter in make().parameters())
    assert notes(graph) == []


def test_an_exported_program_is_traced():
    model = torch.export.export(nn.Sequential(nn.Linear(4, 2), nn.ReLU()), (rows(),)).module()
    graph = traced(model, rows())
    assert ops(graph) == ["linear", "relu"]
    assert shapes(graph) == [(3, 2)]


def test_a_quantized_model_is_traced():
    def make():
        return torch.ao.quantization.quantize_dynamic(Layers(lambda m, x: m.b(m.a(x))))

    for model in (make, make()):
        graph = traced(model, rows())
        assert (feeding(graph), shapes(graph)) == ("ab", [(3, 4)])


def test_layers_that_the_model_does_not_register_still_carry_flow():
    graph = traced(Layers(lambda m, x: m.b(m.hidden[0](m.a(x))), hidden=[nn.Linear(4, 4)]), rows())
    assert (ops(graph), feeding(graph)) == (["linear"] * 3, "ab")


def test_tensors_are_found_in_any_container():
    def forward(m, batch):
        return SimpleNamespace(first={1: m.a(batch.left)}, second=[m.b(batch.right[0])])

    graph = traced(Layers(forward), SimpleNamespace(left=rows(1), right=[rows(2)]))
    assert shapes(graph, "input") == shapes(graph) == [(1, 4), (2, 4)]
    assert [node.name for node in graph.nodes if node.kind == "output"] == ["first.1", "second.0"]


def test_a_generator_is_run_for_its_outputs():
    graph = traced(Layers(lambda m, x: (layer(x) for layer in (m.a, m.b))), rows())
    assert (feeding(graph), len(shapes(graph))) == ("ab", 2)


def test_one_tensor_given_twice_is_two_inputs():
    x = rows()
    graph = traced(Layers(lambda m, x, y: m.a(x) + m.b(y)), x, x)
    fed = {edge.source for edge in graph.edges if edge.source.startswith("input")}
    assert len(fed) == 2


def test_inputs_that_are_views_of_one_tensor_stay_apart():
    batch = rows(4)
    graph = traced(Layers(lambda m, x, y: m.a(x) + m.b(y.t().t())), batch[:-1], batch[1:])
    assert [e.source for e in graph.edges if e.source.startswith("input")] == [
        "input:input.0",
        "input:input.1",
    ]


def test_results_carry_dtype_gradient_and_memory_format():
    model = nn.Conv2d(3, 8, 3).to(memory_format=torch.channels_last)
    (result,) = results(traced(model, torch.rand(1, 3, 8, 8)))
    assert result.dtype == "float32"
    assert result.requires_grad
    assert result.memory_format == "channels_last"


def test_dropout_is_inert_only_outside_training():
    assert only(traced(nn.Dropout(), rows()), op="dropout").inert
    assert not only(traced(nn.Dropout(), rows(), mode="train"), op="dropout").inert


def test_a_ragged_axis_has_the_size_of_its_longest_member():
    def forward(m, x):
        return m.c(torch.nested.as_nested_tensor([m.a(x)[:2], m.b(x)], layout=torch.jagged))

    graph = traced(Layers(forward), rows())
    assert (feeding(graph), shapes(graph)) == ("abc", [(2, 3, 4)])


@pytest.mark.parametrize(
    ("forward", "reflected"),
    [
        (lambda m, x: 1 - x, True),
        (lambda m, x: 1 / x, True),
        (lambda m, x: 2**x, True),
        (lambda m, x: torch.sub(1, x), True),
        (lambda m, x: x - 1, False),
        (lambda m, x: 1 + x, False),
    ],
)
def test_a_number_on_the_left_is_told_from_one_on_the_right(forward, reflected):
    first, _ = only(traced(Layers(forward), rows()), kind="op").args
    assert (first != {"tensor": 0}) is reflected


def test_the_operands_of_a_reflected_operator_are_numbered_as_in_its_formula():
    graph = traced(Layers(lambda m, x: m.a(x).__rsub__(m.b(x))), rows())
    operands = {edge.input: edge.source for edge in graph.edges if edge.target == "/sub"}
    assert operands == {0: "b/linear", 1: "a/linear"}
