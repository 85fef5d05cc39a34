"""The columns for a training step, against what torch counts and keeps in a real one."""

import csv

import pytest
import torch
from msgspec.structs import replace
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from benchmarks.costs.oracles import training_step
from sphinx_modelgraph import Trace, trace, variants_table
from tests.models import Function, Stages

COLUMNS = "backward-flops, activations"


def cells(traced, columns=COLUMNS, **view):
    """The rows of a table without its head and its names. The last is the total."""
    table = traced.table("csv", columns=columns, **view)
    return [row[1:] for row in csv.reader(table.splitlines())][1:]


def two_layers(forward):
    return Function(forward, a=nn.Linear(64, 64), b=nn.Linear(64, 64))


def attention(m, x):
    q, k, v = m.qkv(x).unflatten(2, (3, 2, 32)).permute(2, 0, 3, 1, 4)
    return m.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


MODELS = {
    "convolutions": (Stages, (2, 3, 32, 32)),
    "depthwise": (
        lambda: nn.Sequential(nn.Conv1d(8, 8, 1), nn.Conv1d(8, 8, 3, groups=8)),
        (2, 8, 99),
    ),
    "attention": (
        lambda: Function(attention, qkv=nn.Linear(64, 192), out=nn.Linear(64, 64)),
        (2, 40, 64),
    ),
    "encoder": (lambda: nn.TransformerEncoderLayer(64, 2, 128, 0), (40, 2, 64)),
    "encoder with dropout": (lambda: nn.TransformerEncoderLayer(64, 2, 128), (40, 2, 64)),
    "recurrent": (lambda: nn.GRU(64, 64, 2), (9, 8, 64)),
    "detached": (lambda: two_layers(lambda m, x: m.b(m.a(x).tanh().detach())), (8, 64)),
    "unused branch": (lambda: two_layers(lambda m, x: (m.a(x), m.b(x))[1]), (8, 64)),
    "in place": (lambda: two_layers(lambda m, x: m.b(m.a(x).relu_()).mul_(x)), (8, 64)),
}


@pytest.mark.parametrize("frozen", [0, 2])
@pytest.mark.parametrize("name", MODELS)
def test_a_weightless_run_gives_the_costs_of_a_real_step(name, frozen):
    build, shape = MODELS[name]
    model, x = build().train(), torch.rand(shape)
    for weight in list(model.parameters())[:frozen]:
        weight.requires_grad_(False)
    traced, real = trace(model, x, mode="train"), training_step(model, x)
    *rows, total = [list(map(int, row)) for row in cells(traced)]
    assert traced.graph.device == "meta"
    assert total == [real.backward_flops, pytest.approx(real.activations, rel=0.05)]
    assert total == [sum(column) for column in zip(*rows, strict=True)]


def test_a_table_of_models_has_the_totals_of_each():
    traced, columns = trace(Stages, input="B,3,16,16"), f"flops, macs, {COLUMNS}"
    total = cells(traced, columns)[-1]
    assert variants_table({"m": traced}, "csv", columns=columns).splitlines()[1][2:] == ",".join(
        total
    )
    assert int(total[0]) == 2 * int(total[1]) > 0


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x


@pytest.mark.parametrize(
    ("forward", "is_unknown"),
    [
        (lambda m, x: m.b(Doubling.apply(m.a(x))), [False, True]),
        (lambda m, x: checkpoint(m.b, m.a(x), use_reentrant=False), [True, True]),
        (lambda m, x: checkpoint(m.b, m.a(x), use_reentrant=True), [True, True]),
    ],
)
def test_a_backward_pass_that_the_model_arranges_itself_is_unknown(forward, is_unknown):
    total = cells(trace(two_layers(forward), input="8,64"))[-1]
    assert ["?" in cell for cell in total] == is_unknown


def test_a_trace_without_these_costs_does_not_give_zero():
    graph = replace(trace(nn.Linear(4, 4), input="2,4").graph, has_backward_costs=False)
    assert cells(Trace(graph))[-1] == ["?", "?"]
    assert "needs a new trace" in Trace(graph).table(columns=COLUMNS)


def test_a_product_that_is_written_as_a_sum_costs_what_the_product_does():
    plain = two_layers(lambda m, x: m.a(x) @ m.b.weight)
    summed = two_layers(lambda m, x: (m.a(x)[:, :, None] * m.b.weight).sum(1))
    first, second = (
        cells(trace(m, input="8,64"), "flops, backward-flops") for m in (plain, summed)
    )
    assert first[-1] == second[-1]


def test_a_batch_of_one_size_only_is_still_divided_by():
    model = Function(lambda m, x: m.fc(x.view(2, 12)), fc=nn.Linear(12, 4))
    assert cells(trace(model, input="B,3,4"), "flops, flops-per-sample")[-1] == ["192", "96"]


def test_both_kinds_of_table_say_that_their_numbers_depend_on_values():
    traced = trace(two_layers(lambda m, x: m.a(x[x[:, 0] > 0.5])), input="40,64")
    assert "depend on the dummy values" in traced.table()
    assert "depend on the dummy values" in variants_table({"m": traced})


def test_a_size_without_a_formula_is_explained():
    traced = trace(two_layers(lambda m, x: m.a(x[:20])), input="T,64")
    assert "?×64" in traced.table()
    assert "by no formula" in traced.table()
    assert "by no formula" in traced.digraph().source


def test_a_gradient_passes_through_a_write_into_complex_zeros():
    def forward(m, x):
        spectrum = torch.zeros(8, 33, dtype=torch.complex64)
        spectrum[:, :4] = torch.fft.rfft(m.a(x))[:, :4]
        return torch.fft.irfft(spectrum)

    forward_flops, backward_flops = cells(
        trace(two_layers(forward), input="8,64"), "flops, backward"
    )[-1]
    assert backward_flops == forward_flops
