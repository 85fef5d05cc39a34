"""Named axes are inferred from runs at other sizes."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.axis_labels import verdicts
from tests.tracing.graphs import Layers, labels, traced


@pytest.mark.parametrize(
    ("forward", "text", "wanted"),
    [
        (lambda m, x: m.a(x), "B,T,4", "B×T×4"),
        (lambda m, x: x.flatten(0, 1), "B,T,4", "B·T×4"),
        (lambda m, x: x.flatten(1), "B,T,4", "B×4·T"),
        (lambda m, x: x @ x.mT, "B,T,4", "B×T×T"),
        (lambda m, x: (x @ x.mT).flatten(1), "B,T,4", "B×T·T"),
        (lambda m, x: x[..., ::2, ::4], "B,3,H,W", "B×3×H/2×W/4"),
        (lambda m, x: x.new_zeros(2, 16), "B,T", "2×16"),
        (lambda m, x, y: x @ y.T, "S,4; T,4", "S×T"),
        (lambda m, x: x[:, 1:], "B,T", "B×(T-1)"),
        (lambda m, x: x[:, :16], "B,T", "B×16"),
        (lambda m, x: x[:, :20], "B,T", "B×?"),
        (lambda m, x, y: torch.cat([x, y]), "S,4; T,4", "(S+T)×4"),
        (lambda m, x, y: x.new_zeros(max(len(x), len(y))), "S,4; T,4", "?"),
        (lambda m, x: m.a(x.view(-1, 4, 4).view(len(x), 4, 4)), "B,T", "B×4×4"),
        (lambda m, x: nn.functional.pad(x, (0, -x.shape[1] % 8)), "B,T", "B×?"),
        (lambda m, x, y: x.new_zeros(len(x) + x.shape[1] // 8), "B,S; T", "?"),
        (lambda m, x: nn.functional.pad(x, (3, 0)), "B,T", "B×(T+3)"),
        (lambda m, x: nn.functional.pad(x, (0, -x.shape[1] % 256)), "B,T", "B×?"),
        (lambda m, x: nn.functional.max_pool1d(x, 7), "B,T", "B×T/7"),
        (lambda m, x: x[..., ::30, ::10], "B,H,W", "B×H/30×W/10"),
        (lambda m, x: x.unfold(1, 3, 2), "B,T", "B×(T/2-1)×3"),
        (lambda m, x: x[:, ::8].repeat(1, 8), "B,T", "B×8·(T/8)"),
        (lambda m, x: x[:, 1:].flatten(), "B,T", "B·(T-1)"),
        (lambda m, x: torch.cat([x, x[:, 1:]], 1), "B,T", "B×(2·T-1)"),
        (lambda m, x: x.relu() if x.shape[1] == 16 else x.tanh(), "B,T", "B×T"),
        (lambda m, x: x[0, ::8], "B,T", "T/8"),
        (lambda m, x, y: y[::2], "B,8; T", "T/2"),
        (lambda m, x: nn.functional.pad(x[..., ::32], (0, 1)), "B,W", "B×(W/32+1)"),
        (lambda m, x: x[..., ::4, ::4].flatten(1), "B,H,W", "B×H·W/16"),
        (lambda m, x: x.unflatten(1, (-1, 8))[:, :, 0, :-1], "B,H,T", "B×H/8×(T-1)"),
        (lambda m, x: torch.from_numpy(np.ones((x.shape[1], 3))), "B,T", "T×3"),
        (lambda m, x: x[:, :4096], "B,T", "B×?"),
        (lambda m, x: x[:, -4096:].flatten(), "B,T", "?"),
        (lambda m, x: x[:, -1:], "B,T", "B×1"),
        (lambda m, x: x[:, ::1000], "B,T", "B×T/1000"),
        (lambda m, x: x[:, ::5000].relu().mT, "B,T", "T/5000×B"),
        (lambda m, x: x[:, ::5000].sum(1, keepdim=True), "B,T", "B×1"),
        (lambda m, x: nn.functional.pad(x, (0, -x.shape[1] % 8192)), "B,T", "B×?"),
        (lambda m, x: nn.functional.pad(x, (0, 4 - x.shape[1])), "B,T", "B×4"),
        (lambda m, x: torch.cat([x, x.new_zeros(len(x), -x.shape[1] % 1024)], 1), "B,T", "B×?"),
        (lambda m, x: nn.functional.max_pool1d(x, 3, 2, ceil_mode=True), "B,T", "B×T/2"),
        (lambda m, x: nn.functional.interpolate(x, scale_factor=1.5), "B,2,T", "B×2×3·T/2"),
        (lambda m, x: torch.fft.rfft(x), "B,T", "B×(T/2+1)"),
        (
            lambda m, x: nn.functional.pad(x, (0, 1 + len(x.T) % 2)).unfold(1, 3, 2),
            "B,T",
            "B×T/2×3",
        ),
        (lambda m, x: x[x > 0], "B,T", "?"),
        (lambda m, x: x[:, x[0] != 5], "int64[B,T]", "B×?"),
        (lambda m, x: x.unique(), "B,T", "?"),
        (lambda m, x, n: x[:, : int(n.max())], "float[B,T], n=int64[B]", "B×1"),
        (lambda m, x, lengths: x[:, : lengths.max()], "float[B,T], lengths=int64[B]", "B×?"),
        (lambda m, x: x.new_zeros(int(x.sum())), "int64[T]", "?"),
        (lambda m, x: x * x[x > 0].mean(), "B,T", "B×T"),
        (lambda m, x: torch.stack([m.a(step) for step in x]), "T,B,4", "T×B×4"),
    ],
)
def test_a_size_has_its_formula_or_says_that_it_has_none(forward, text, wanted):
    assert labels(traced(Layers(forward), input=text)) == [wanted]


@pytest.mark.parametrize(
    ("forward", "text", "runs"),
    [
        (lambda m, x: m.a(x.flatten(0, 1)), "B,T,4", 2),
        (lambda m, x: x[:, 1:], "B,T", 2),
        (lambda m, x: (x if x.shape[1] > 100 else x.repeat(1, 2)).relu(), "B,T", 3),
        (lambda m, x: (x if x.shape[1] > 100 else x.unsqueeze(0).sum(0)).relu(), "B,T", 2),
        (lambda m, x: x.unfold(1, 9, 7)[:, 2::5], "B,T", 2),
        (lambda m, x: x[..., ::2, ::2], "B,3,H,W", 3),
    ],
)
def test_all_axes_are_tried_in_one_run_and_two_long_ones_in_one_more(forward, text, runs):
    counter = itertools.count()
    traced(Layers(lambda m, x: (next(counter), forward(m, x))[1]), input=text)
    assert next(counter) == runs


def test_a_packed_sequence_has_no_formula_for_what_its_lengths_decide():
    def forward(m, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True)
        return packed.data, nn.utils.rnn.pad_packed_sequence(packed, True)[0]

    graph = traced(Layers(forward), input="float[B,T,4], lengths=int64[B]")
    assert labels(graph) == ["?×4", "B×?×4"]


def test_dims_set_the_sizes_that_run():
    graph = traced(nn.Linear(4, 7), input="B,T,4", dims="B=7, T=1")
    assert (graph.dims, graph.nodes[-1].outputs[0].shape) == ({"B": 7, "T": 1}, (7, 1, 7))
    assert labels(graph) == ["B×T×7"]


def test_a_model_that_takes_one_size_shows_the_number():
    assert labels(traced(nn.Sequential(nn.Linear(16, 16)), input="B,T")) == ["B×16"]


def test_an_axis_that_has_a_value_keeps_its_name_although_the_model_takes_one_size():
    def forward(m, x):
        assert x.shape[1:] == (4, 10)
        return x.relu().mT[:, None], m.a(x.mT)

    graph = traced(lambda: Layers(forward), input="B,chans,times", values="chans=4, times=10")
    assert graph.nodes[0].outputs[0].axes == ("B", "chans", "times")
    assert labels(graph) == ["B×1×times×chans", "B×times×4"]


@pytest.mark.parametrize("needs_weights", [False, True])
def test_the_labels_of_random_models_hold_in_real_runs_at_other_sizes(needs_weights):
    found = [each for seed in range(40) for each in verdicts(seed, needs_weights)]
    assert [each.text for each in found if each.verdict == "wrong"] == []
    regular = [each for each in found if not each.is_irregular]
    assert sum(each.verdict == "right" for each in regular) > 0.9 * len(regular) > 30


def test_a_model_that_loops_over_an_axis_is_not_run_at_a_great_length():
    steps = itertools.count()
    traced(Layers(lambda m, x: [(next(steps), m.a(row))[1] for row in x]), input="T,4")
    assert 16 < next(steps) < 100
