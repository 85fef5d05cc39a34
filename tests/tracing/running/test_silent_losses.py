"""Ways in which a run could differ from a real one, or lose an edge, without a word."""

import contextlib

import pytest
import torch
from torch import distributions, nn
from torch.utils._pytree import tree_map_only
from torch.utils.dlpack import to_dlpack as hand_out

from tests.tracing.graphs import Layers, OnCpu, feeding, flows, notes, only, rows, traced


class Scaled(torch.Tensor):
    """A tensor with no storage that stands for `values` times `scale`."""

    def __new__(cls, values, scale):
        return cls._make_wrapper_subclass(
            cls, values.shape, dtype=scale.dtype, device=values.device
        )

    def __init__(self, values, scale):
        self.values, self.scale = values, scale

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.detach.default:
            return cls(args[0].values, args[0].scale)
        args, kwargs = tree_map_only(cls, lambda t: t.values * t.scale, (args, kwargs or {}))
        result = func(*args, **kwargs)
        return cls(result, torch.ones(())) if func is torch.ops.aten.relu.default else result

    __torch_function__ = torch._C._disabled_torch_function_impl


def rewritten(m, x):
    wrapper = Scaled(x.clone(), torch.ones(()))
    wrapper + 1
    wrapper.values.copy_(m.a(x))
    return m.c(wrapper)


@pytest.mark.parametrize(
    ("forward", "layers"),
    [
        (lambda m, x: m.c(Scaled(m.a(x), m.b(x).mean())), "abc"),
        (lambda m, x: m.c(Scaled(m.a(x), torch.ones(())).relu().values), "ac"),
        (lambda m, x: Scaled(m.a(x), torch.ones(())), "a"),
        (rewritten, "ac"),
    ],
)
def test_flow_passes_through_a_subclass_that_wraps_tensors(forward, layers):
    graph = traced(Layers(forward), rows())
    assert feeding(graph) == layers and flows(graph, "input", "output") and not graph.notes


def test_a_wrapping_subclass_is_an_input_or_a_weight_like_any_other():
    model = Layers(lambda m, x: m.b(x.values) + m.a(x) * m.a.weight.scale)
    weight = Scaled(torch.ones(4, 4, dtype=torch.int8), torch.ones(()))
    model.a.weight = nn.Parameter(weight, requires_grad=False)
    graph = traced(model, Scaled(rows(), torch.ones(())))
    assert flows(graph, "input", "a") and flows(graph, "input", "b")
    assert not [node for node in graph.nodes if node.kind == "constant"]
    assert (graph.parameters, graph.size) == (80, 64 * 4 + 16 + 4)


def falls_back(m, x):
    try:
        return m.b(torch.linalg.cholesky(-m.a(x).T @ m.a(x)))
    except torch.linalg.LinAlgError:
        return m.c(x)


def suppresses(m, x):
    with contextlib.suppress(RuntimeError):
        return m.b(torch.inverse(m.a(x).T @ x * 0))
    return m.c(x)


def looks_up(m, x):
    try:
        return m.b(nn.functional.embedding(torch.tensor([9]), m.a.weight))
    except IndexError:
        return m.c(x)


@pytest.mark.parametrize("forward", [falls_back, suppresses, looks_up])
def test_an_error_that_only_values_raise_is_caught_as_in_a_real_run(forward):
    graph = traced(lambda: Layers(forward), input="3,4")
    assert (feeding(graph), notes(graph)) == ("c", ["branch"])


def test_a_model_that_is_too_large_for_that_says_that_it_may_take_another_path():
    graph = traced(lambda: Layers(falls_back), input="3,4", max_memory=100)
    assert (graph.device, notes(graph)) == ("meta", ["branch"])


def test_a_factorisation_whose_error_is_not_swallowed_needs_no_weights():
    def forward(m, x):
        try:
            return torch.linalg.cholesky(m.a(x))
        except KeyError:
            return x
        except RuntimeError as error:
            raise ValueError("singular") from error

    graph = traced(lambda: Layers(forward), input="4,4")
    assert (graph.device, notes(graph)) == ("meta", [])


@pytest.mark.parametrize(
    "export", [lambda y: torch.utils.dlpack.to_dlpack(y), lambda y: hand_out(y)]
)
def test_data_that_comes_back_through_dlpack_has_a_warning(export):
    class Net(Layers):
        pass

    graph = traced(Net(lambda m, x: m.b(torch.from_dlpack(export(m.a(x).detach()))) + x), rows())
    assert notes(graph) == ["lost"] and hand_out is torch.utils.dlpack.to_dlpack is torch.to_dlpack


@pytest.mark.parametrize("wrap", [lambda model: model, OnCpu])
def test_map_reads_both_of_its_tensors(wrap):
    model = Layers(lambda m, x: m.c(m.a(x).detach().map_(m.b(x).detach(), max)))
    graph = traced(wrap(model), rows())
    prefix = "" if wrap is not OnCpu else "model."
    assert all(flows(graph, prefix + name, "output") for name in "ab")


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: distributions.Categorical(logits=m.a(x)).logits,
        lambda m, x: distributions.Normal(m.a(x), m.b(x).exp(), validate_args=True).log_prob(x),
        lambda m, x: distributions.Uniform(m.a(x), m.a(x) + 1).rsample(),
        lambda m, x: distributions.Bernoulli(logits=m.a(x)).sample(),
    ],
)
def test_the_checks_of_a_distribution_are_no_branch_and_need_no_weights(forward):
    # Any earlier use of `torch.compile` in this process has turned the checks off.
    distributions.Distribution.set_default_validate_args(True)
    graph = traced(Layers(forward), input="B,4")
    assert (graph.device, notes(graph)) == ("meta", [])
    with pytest.raises(ValueError, match="scale"):
        distributions.Normal(0.0, -1.0)


@pytest.mark.parametrize(
    "queries",
    [
        lambda m, x: m.b.weight.expand(len(x), 4, 4),
        lambda m, x: m.c(m.b.weight[torch.arange(2)] + x.new_zeros(4)),
    ],
)
def test_an_output_that_comes_from_weights_alone_is_learned_and_gives_no_warning(queries):
    graph = traced(Layers(lambda m, x: {"y": m.a(x), "queries": queries(m, x)}), rows())
    assert only(graph, name="queries").facts == {"learned": True} and not graph.notes
    assert not only(graph, name="y").facts


def test_a_layer_on_a_tensor_that_nothing_filled_still_warns():
    graph = traced(Layers(lambda m, x: (m.a(x), m.b(torch.empty(4)))), rows())
    assert notes(graph) == ["unreached"]
