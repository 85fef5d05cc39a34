"""What boxes say of modulation, token mixing, linear attention, graphs, spectra, codes and flows.

Their spellings and look-alikes are in `benchmarks/mutations/`.
"""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.analysis.nameless import B, D, T, Thing, found_in, linears, weight

NODES, EDGES = 9, 31


def test_a_norm_that_is_only_scaled_is_modulated_without_a_shift():
    model = Thing(lambda m, x, y: F.layer_norm(x, (D,)) * (1 + m.a(y)[:, None]), **linears("a"))
    found = found_in(model, (B, T, D), (B, D))
    found.says("modulation", scale=True, shift=False)
    assert list(found.one("modulation").operands.values()) == ["scale"]


def test_a_gate_on_a_branch_is_no_modulation():
    model = Thing(lambda m, x, y: x + m.a(y)[:, None] * m.b(x), **linears("ab"))
    assert found_in(model, (B, T, D), (B, D)).kinds == []


def test_layers_across_time_and_across_features_are_told_apart_in_turn():
    def body(m, x):
        for _ in range(2):
            x = x + m.a(x.mT).relu().mT
            x = x + m.b(x).relu()
        return x

    found = found_in(Thing(body, a=nn.Linear(T, T), b=nn.Linear(D, D)))
    assert [entry["module"] for entry in found.facts["mechanisms"]] == ["a", "a"]
    assert found.titles == ["Linear across tokens"] * 2


def test_putting_the_channels_last_for_a_layer_is_no_token_mixing():
    model = Thing(lambda m, x: m.b(m.a(x).mT).mT, a=nn.Conv1d(T, D, 3), **linears("b"))
    assert found_in(model).kinds == []


@pytest.mark.parametrize("cross", [False, True])
def test_linear_attention_reaches_from_its_projections_to_the_last(cross):
    def body(m, x, y):
        other = y if cross else x
        return x + m.d(m.a(x).relu() @ (m.b(other).relu().mT @ m.c(other)))

    found = found_in(Thing(body, **linears("abcd")), (B, T, D), (B, 7, D))
    found.says("linear_attention", heads=1, head_size=D, cross=cross)
    assert found.op_names("linear_attention").count("linear") == 4
    assert "add" not in found.op_names("linear_attention")


def test_layers_that_share_the_weights_of_edges_each_pass_messages():
    def body(m, x, edges):
        senders, receivers = edges
        lengths = (x[senders] - x[receivers]).norm(dim=1, keepdim=True)
        for layer in (m.a, m.b):
            x = torch.zeros_like(x).index_add(0, receivers, layer(x)[senders] * lengths)
        return x

    found = found_in(Thing(body, **linears("ab")), (NODES, D), torch.randint(NODES, (2, EDGES)))
    assert found.kinds == ["message_passing"] * 2
    assert "weighted sum of neighbours" in found.all[0].lines


def test_a_spectral_convolution_counts_both_corners_of_the_spectrum():
    def body(m, x):
        spectrum = torch.fft.rfft2(x)
        result = torch.zeros_like(spectrum)
        for rows, weights in ((slice(3), m.a), (slice(-3, None), m.b)):
            result[:, :, rows, :4] = torch.einsum(
                "bixy,ioxy->boxy", spectrum[:, :, rows, :4], weights
            )
        return torch.fft.irfft2(result)

    parts = {name: nn.Parameter(torch.randn(2, 2, 3, 4, dtype=torch.cfloat)) for name in "ab"}
    found = found_in(Thing(body, **parts), (B, 2, 12, 12))
    assert found.one("spectral_convolution").lines == ("weights on 2 blocks of 3×4 Fourier modes",)


def test_a_large_codebook_is_confirmed_on_a_small_copy():
    def body(m, x):
        return m.a[torch.cdist(x.flatten(0, 1), m.a).argmin(1)]

    found = found_in(Thing(body, a=weight(4096, D)), (B, 1024, D))
    found.says("quantizer", codes=4096, width=D, straight_through=False)


def test_looking_up_the_likeliest_word_is_no_quantizer():
    model = Thing(lambda m, x: m.a((x @ m.a.weight.T).argmax(-1)), a=nn.Embedding(30, D))
    assert found_in(model).kinds == []


def test_a_coupling_that_only_shifts_is_additive():
    def body(m, x):
        kept, changed = x.chunk(2, -1)
        return torch.cat([changed - m.a(kept), kept], -1)

    found_in(Thing(body, **linears("a", D // 2, D // 2))).says("coupling", rule="additive")
