"""A caller's model, inputs and process are left as they were found."""

import contextlib
import functools
import gc
import pickle
import random
import threading

import numpy as np
import pytest
import torch
from torch import nn

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.graph import to_json
from tests.tracing.graphs import Layers, OnCpu, feeding, rows, traced

TRACERS = ("eager", "fx", "autograd")


class Restless(nn.Module):
    """Changes everything that it can reach."""

    def __init__(self, fails=False):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        self.register_buffer("steps", torch.zeros(()))
        self.table, self.history, self.fails = torch.ones(4), [], fails

    def forward(self, x):
        x.mul_(2)
        self.steps += 1
        self.table.mul_(3)
        self.layers[0].weight.data.clamp_(0, 0.1)
        self.history.append(random.random() + np.random.rand())
        self.last = self.layers(x) + torch.rand(4)
        if self.fails:
            raise ValueError("as asked")
        return self.last


def state_of(model, x):
    modules = list(model.modules())
    return (
        [(m.training, sorted(vars(m)), len(m._forward_hooks), type(m)) for m in modules],
        [(id(p), p.requires_grad, p.grad is None or p.grad.tolist()) for p in model.parameters()],
        {name: tensor.tolist() for name, tensor in model.state_dict().items()},
        [(m.table.tolist(), list(m.history)) for m in modules if isinstance(m, Restless)],
        (x.tolist(), x.requires_grad, x.grad),
        (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
        (torch.is_grad_enabled(), gc.isenabled(), threading.Thread.start),
    )


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("mode", ["eval", "train"])
@pytest.mark.parametrize(
    ("tracer", "wrap"), [*((name, nn.Sequential) for name in TRACERS), ("eager", OnCpu)]
)
def test_nothing_changes(tracer, wrap, mode, fails):
    inner, x = Restless(fails), rows()
    inner.layers(x).sum().backward()
    inner.layers[1].eval().requires_grad_(False)
    inner.layers[0].register_forward_hook(lambda *_: None)
    model = wrap(inner)
    before = state_of(model, x)
    with pytest.raises(TraceError, match="as asked") if fails else contextlib.nullcontext():
        traced(model, x, tracer=tracer, mode=mode)
    assert state_of(model, x) == before


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_pending_backward_pass_still_runs(tracer):
    model, x = Restless(), rows()
    loss = model.layers(x.requires_grad_().tanh()).square().sum()
    traced(model, x.detach(), tracer=tracer, mode="train")
    loss.backward()
    assert x.grad.shape == x.shape
    assert pickle.loads(pickle.dumps(model)).steps == 0


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_lazy_model_stays_lazy(tracer):
    model = nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d())
    assert traced(model, rows(), tracer=tracer).parameters == 14
    assert model[0].has_uninitialized_params()
    assert model(torch.rand(3, 7)).shape == (3, 2)


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize(
    "setting",
    [
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
    ],
)
def test_the_callers_modes_do_not_reach_the_graph(tracer, setting):
    model, x = Layers(lambda m, x: m.a(x) + torch.ones(4)), rows()
    with setting():
        inside = traced(model, x, tracer=tracer)
    assert to_json(inside) == to_json(traced(model, x, tracer=tracer))


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_model_made_in_inference_mode_is_traced_and_left_alone(tracer):
    with torch.inference_mode():
        model, x = Layers(lambda m, x: m.b(m.norm(m.a(x))), norm=nn.BatchNorm1d(4)), rows()
    before = state_of(model, x)
    assert feeding(traced(model, x, tracer=tracer, mode="train")) == "ab"
    assert state_of(model, x) == before


class Adapter(nn.Linear):
    """Merges an update into its weight whenever it is switched to evaluation."""

    def train(self, mode=True):
        if not mode:
            self.weight.data += self.bias.outer(self.bias)
        return super().train(mode)


@pytest.mark.parametrize("tracer", TRACERS)
def test_what_a_change_of_mode_writes_does_not_reach_the_weights(tracer):
    model, x = Adapter(4, 4), rows()
    before = state_of(model, x)
    traced(model, x, tracer=tracer)
    assert state_of(model, x) == before


def test_global_settings_that_a_model_changes_are_put_back():
    def make():
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        torch.set_default_device("cuda")
        return nn.Linear(4, 4)

    assert traced(make, input="1,4").nodes[0].outputs[0].dtype == "float64"
    assert torch.empty(1).dtype == torch.float32
    assert torch.empty(1).is_cpu
    assert torch.is_grad_enabled()


@functools.cache
def ramp(size):
    return {"ramp": torch.arange(size * size).reshape(size, size)}


@functools.cache
def name_of(size):
    return str(size)


def remembered(function):
    memo = functools.lru_cache(maxsize=4)(function)
    return lambda size: memo(size)


class Remembering(nn.Module):
    @staticmethod
    @remembered
    def ones(size):
        return torch.ones(size)

    def forward(self, x):
        name_of(len(x))
        return x + ramp(len(x))["ramp"] + self.ones(len(x))


def test_a_run_leaves_no_tensor_in_a_functools_cache():
    first, second = (to_json(traced(Remembering(), input="1100,1100")) for _ in range(2))
    assert first == second
    assert name_of.cache_info().currsize == 1
    assert Remembering()(torch.zeros(1100, 1100))[-1, -1] == 1100 * 1100
