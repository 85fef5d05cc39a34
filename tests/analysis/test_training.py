"""The facts on what trains, against a real backward pass."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from sphinx_modelgraph import trace
from tests.models import Function


class Step(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return (x.detach() > 0).float()

    @staticmethod
    def backward(context, gradient):
        return gradient


def without_grad(layer, x):
    with torch.no_grad():
        return layer(x)


def clamped_in_place(x):
    with torch.no_grad():
        return x.clamp_(-1, 1)


RUNS = {
    "plain": lambda m, x: m.c(m.b(m.a(x))),
    "detach": lambda m, x: m.c(m.b(m.a(x).detach())),
    "data": lambda m, x: m.c(m.b(m.a(x)).data),
    "no_grad": lambda m, x: m.c(without_grad(m.b, m.a(x))),
    "a view under no_grad": lambda m, x: m.c(without_grad(torch.t, m.a(x)).t()) + m.b(x),
    "a write under no_grad": lambda m, x: m.c(m.b(clamped_in_place(m.a(x)))),
    "straight through": lambda m, x: m.c((z := m.a(x)) + (m.b(z) - z).detach()),
    "argmax": lambda m, x: m.b(x)[:, m.a(x).argmax(1)] + m.c(x).sum(),
    "indices of topk": lambda m, x: m.b(x).gather(1, m.a(x).topk(2).indices) + m.c(x).sum(),
    "a comparison": lambda m, x: m.c(m.b(x) * (m.a(x) > 0)),
    "only its shape": lambda m, x: m.c(m.b(x) + torch.ones_like(m.a(x))),
    "an unused result": lambda m, x: (m.a(x), m.c(m.b(x)))[1],
    "a custom function": lambda m, x: m.c(m.b(Step.apply(m.a(x)))),
    "a checkpoint": lambda m, x: m.c(checkpoint(m.b, m.a(x), use_reentrant=True)),
    "vmap": lambda m, x: m.c(torch.vmap(m.b)(m.a(x))),
}


def model_of(run):
    return Function(run, **{name: nn.Linear(4, 4) for name in ("a", "b", "c", "idle")})


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_the_modules_without_a_gradient_are_those_of_a_backward_pass(run):
    model = model_of(run)
    facts = trace(model, input="3,4").facts()
    model(torch.randn(3, 4)).sum().backward()
    assert facts["without_gradient"] == [n for n in "abc" if getattr(model, n).weight.grad is None]
    assert (facts["not_run"], facts["frozen_parameters"]) == (["idle"], 0)


def test_a_frozen_module_is_counted_and_lacks_no_gradient():
    model = model_of(RUNS["detach"])
    model.a.requires_grad_(False)
    facts = trace(model, input="3,4").facts()
    assert (facts["frozen_parameters"], facts["without_gradient"]) == (20, [])


def test_only_outermost_modules_are_listed_and_read_weights_have_run():
    def run(m, x):
        return m.attend(x, x, x)[0] + without_grad(m.teacher, x)

    def pair():
        return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))

    model = Function(run, attend=nn.MultiheadAttention(4, 2), teacher=pair(), head=pair())
    facts = trace(model, input="3,2,4").facts()
    assert (facts["without_gradient"], facts["not_run"]) == (["teacher"], ["head"])
