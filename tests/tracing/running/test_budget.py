"""One limit covers the weights, buffers and activations of a trace together."""

import pytest
import torch
from torch import nn

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.tracing.running import budget
from tests.tracing.graphs import traced

MB = 10**6
#: Floats in 2 MB.
MANY = 500_000
REFUSAL = "would take .* limit is 10 MB.*modelgraph_max_memory.*smaller input"


class Reads(nn.Linear):
    """It needs real values, and runs `step` on the way."""

    def __init__(self, step=lambda x: x, buffers=0):
        super().__init__(4, 4)
        self.step = step
        for number in range(buffers):
            self.register_buffer(f"table{number}", torch.ones(MANY))

    def forward(self, x):
        y = self.step(super().forward(x))
        return y if y.sum() > 0 else -y


def chain(x):
    for _ in range(12):
        x = x.tanh()
    return x


@pytest.mark.parametrize(
    ("make", "input"),
    [
        (lambda: Reads(lambda x: sum([x + n for n in range(8)])), f"{MANY // 4},4"),
        (lambda: Reads(buffers=8), "1,4"),
        (
            lambda: Reads(lambda x: x + (torch.arange(2000)[:, None] - torch.arange(2000)).sum()),
            "1,4",
        ),
    ],
)
def test_tensors_that_pass_the_limit_together_are_refused(make, input):
    with pytest.raises(TraceError, match=REFUSAL):
        traced(make, input=input, max_memory=10 * MB)
    assert traced(make, input=input, max_memory=100 * MB).device == "cpu"


def test_the_copy_of_an_instance_counts_with_its_activations():
    options = {"input": f"{MANY // 4},4", "max_memory": 10 * MB}
    assert traced(Reads(), **options).device == "cpu"
    with pytest.raises(TraceError, match=REFUSAL):
        traced(Reads(buffers=4), **options)


def test_activations_are_not_kept_for_a_backward_pass():
    # To keep all twelve would take 24 MB.
    graph = traced(lambda: Reads(chain), input=f"{MANY // 4},4", max_memory=16 * MB)
    assert graph.device == "cpu" and graph.nodes[-1].outputs[0].requires_grad
    assert next(node for node in graph.nodes if node.op == "linear").backward_flops > 0


@pytest.mark.parametrize(
    "step",
    [
        lambda x: torch.autograd.grad(x.tanh().sum(), x, create_graph=True)[0],
        torch.func.grad(lambda x: x.tanh().sum()),
    ],
)
def test_a_model_that_takes_a_gradient_keeps_them(step):
    assert traced(lambda: Reads(step), input="2,4").device == "cpu"


def test_a_weightless_run_does_without_values_past_the_limit():
    class Masks(nn.Linear):
        def forward(self, x):
            masks = [torch.ones(MANY) for _ in range(8)]
            # The model is told that all are on the CPU, but their text says where they are.
            real = sum("meta" not in repr(mask) for mask in masks)
            return super().forward(x).expand(real, 4)

    graph = traced(Masks(4, 4), input="1,4", max_memory=9 * MB)
    assert graph.nodes[-1].outputs[0].shape == (4, 4)


def test_the_autograd_tracer_goes_without_weights_if_activations_are_large():
    model = nn.Sequential(nn.Linear(4, 4), *[nn.Tanh() for _ in range(8)])
    graphs = [
        traced(model, input=f"{MANY // 4},4", tracer="autograd", max_memory=limit * MB)
        for limit in (10, 100)
    ]
    assert [graph.device for graph in graphs] == ["meta", "cpu"]
    assert graphs[0].edges == graphs[1].edges


def test_a_limit_above_the_machines_memory_does_not_let_a_trace_exhaust_it(monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 300 * MB)
    with pytest.raises(TraceError, match="this machine has 300 MB free"):
        traced(lambda: Reads(lambda x: x + torch.ones(10**8).sum()), input="1,4")
