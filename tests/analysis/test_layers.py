"""MLPs, squeeze-and-excitation, shuffles, patches, positions, adapters and sampling."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sphinx_modelgraph import trace
from tests.analysis.nameless import B, D, Found, T, Thing, found_in, linears, weight

W = 40
IMAGE = (B, 3, 16, 16)


def stack(body):
    parts = linears("ab", D, W) | {"c": nn.Linear(W, D), "d": nn.Linear(D, 2 * W)}
    return Thing(body, **parts, e=weight(D, W), f=weight(W, D), g=weight(W))


def fused_gate(m, x):
    gate, value = m.d(x).chunk(2, -1)
    return m.c(value * F.gelu(gate))


@pytest.mark.parametrize(
    ("kind", "activation", "body"),
    [
        ("mlp", "ReLU", lambda m, x: x + m.c(F.dropout(m.a(x).relu(), training=False))),
        ("mlp", "Tanh", lambda m, x: torch.einsum("btw,wd->btd", (x @ m.e + m.g).tanh(), m.f)),
        ("mlp", "SiLU", lambda m, x: m.c((h := m.a(x)) * h.sigmoid())),
        ("gated_mlp", "SiLU", lambda m, x: m.c(F.silu(m.a(x)) * m.b(x))),
        ("gated_mlp", "SiLU", lambda m, x: m.c((h := m.a(x)) * h.sigmoid() * m.b(x))),
        ("gated_mlp", "GELU", fused_gate),
        ("gated_mlp", "Sigmoid", lambda m, x: m.c(F.glu(m.d(x)))),
    ],
)
def test_an_mlp_has_its_width_and_activation(kind, activation, body):
    found = found_in(stack(body))
    assert found.kinds == [kind]
    found.says(kind, width=W, activation=activation)


@pytest.mark.parametrize("tracer", ["eager", "fx"])
def test_a_deep_stack_is_one_mlp(tracer):
    layers = nn.Linear(D, W), nn.ReLU(), nn.Linear(W, 8), nn.ReLU(), nn.Linear(8, 2)
    found_in(nn.Sequential(*layers), tracer=tracer).says("mlp", layers=3, activation="ReLU")


@pytest.mark.parametrize(
    "decoy",
    [
        lambda m, x: m.c(m.a(x)),
        lambda m, x: m.c(m.a(x).relu().cumsum(1)),
        lambda m, x: m.c(m.a(x).relu().mean(1)),
        lambda m, x: m.c(m.a(x).relu() + m.b(x)),
        lambda m, x: m.c(h := m.a(x).relu()) + h.sum(),
    ],
)
def test_two_linear_layers_are_not_always_an_mlp(decoy):
    assert found_in(stack(decoy)).kinds == []


@pytest.mark.parametrize(
    ("body", "line"),
    [
        (lambda m, x: m.c(F.softplus(m.a(x)) - 0.693), "with its own activation"),
        (lambda m, x: m.c(F.layer_norm(m.a(x).relu(), (W,))), "with a norm"),
        (lambda m, x: m.c(m.a(x).relu() * m.b.bias), "with a learned scale"),
    ],
)
def test_an_mlp_says_what_else_stands_between_its_layers(body, line):
    assert line in found_in(stack(body)).one("mlp").lines


def test_an_mlp_leaves_out_the_embedding_of_a_whole_number_before_it():
    def body(m, x):
        return m.c(m.a((x[:, None] * torch.logspace(0, -4, D)).sin()).relu())

    assert found_in(stack(body), torch.arange(B)).op_names("mlp") == ["linear", "relu", "linear"]


def gated(body):
    convolutions = {"c": nn.Conv2d(D, 6, 1), "d": nn.Conv2d(6, D, 1)}
    return Thing(body, a=nn.Linear(D, 6), b=nn.Linear(6, D), **convolutions)


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: x * m.b(m.a(x.mean((2, 3))).relu()).sigmoid()[:, :, None, None],
        lambda m, x: F.hardsigmoid(m.d(F.silu(m.c(F.adaptive_avg_pool2d(x, 1))))).expand_as(x) * x,
        lambda m, x: x * (F.relu6(m.d(m.c(F.avg_pool2d(x, 5)).relu()) + 3) / 6),
    ],
)
def test_squeeze_and_excitation_is_found_in_any_spelling(body):
    found = found_in(gated(body), (B, D, 5, 5))
    assert found.kinds == ["squeeze_excite"]
    found.says("squeeze_excite", channels=D, width=6)


def test_a_gate_for_each_pixel_is_no_squeeze():
    found = found_in(gated(lambda m, x: x * m.d(m.c(x).relu()).sigmoid()), (B, D, 5, 5))
    assert "squeeze_excite" not in found.kinds


def test_a_gate_for_each_step_of_time_is_no_squeeze():
    def body(m, x):
        x = m.e(x)
        return x * m.b(m.a(x.mean(1)).relu()).sigmoid()[:, None]

    model = Thing(body, a=nn.Linear(D, 6), b=nn.Linear(6, D), e=nn.Conv1d(T, 8, 1))
    assert "squeeze_excite" not in found_in(model).kinds


def patches(body):
    convolutions = {"a": nn.Conv2d(3, D, 4, 4), "c": nn.Conv2d(3, D, 4, 2)}
    return Thing(body, b=nn.Linear(48, D), **convolutions)


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.a(x).flatten(2).transpose(1, 2),
        lambda m, x: m.b(x.view(B, 3, 4, 4, 4, 4).permute(0, 2, 4, 3, 5, 1).reshape(B, 16, 48)),
        lambda m, x: m.b(F.unfold(x, 4, stride=4).mT),
    ],
)
def test_patch_embedding_is_found_in_any_spelling(body):
    found_in(patches(body), IMAGE).says("patch_embedding", patch=[4, 4], width=D)


@pytest.mark.parametrize(
    "decoy",
    [
        lambda m, x: m.a(x).relu(),
        lambda m, x: m.c(x).flatten(2).mT,
        lambda m, x: m.b(x.view(B, 16, 48)),
    ],
)
def test_a_strided_stem_or_a_plain_reshape_makes_no_patches(decoy):
    assert found_in(patches(decoy), IMAGE).kinds == []


def waves(rows):
    angles = torch.arange(rows)[:, None] * torch.logspace(0, -4, D // 2)
    table = torch.zeros(rows, D)
    table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
    return table


def positioned(body):
    tables = {"b": nn.Embedding(64, D), "c": weight(1, 64, D), "d": weight(D)}
    return Thing(lambda m, x: body(m, m.a(x)), **linears("a"), **tables, e=waves(64))


@pytest.mark.parametrize(
    ("table", "body"),
    [
        ("learned", lambda m, x: x + m.b(torch.arange(T))),
        ("learned", lambda m, x: m.c[:, :T] + x),
        ("sinusoidal", lambda m, x: x + waves(T)),
        ("sinusoidal", lambda m, x: x + m.e[:T]),
    ],
)
def test_added_positions_say_how_their_table_is_made(table, body):
    found_in(positioned(body)).says("positions", table=table)


def test_sines_that_pass_through_a_layer_are_learned():
    def body(m, x):
        angles = torch.arange(T)[:, None] * torch.logspace(0, -2, D // 2)
        return x + m.a(torch.cat([angles.sin(), angles.cos()], -1))

    found = found_in(positioned(body))
    found.says("positions", table="learned")
    assert found.one("positions").title == "Add learned sinusoidal positions"


def test_a_table_of_sines_is_known_even_if_it_is_too_large_to_build():
    def build():
        return Thing(lambda m, x: x + m.e[:, :T], e=waves(5000).unsqueeze(0))

    Found(trace(build, input=f"{B},{T},{D}").graph).says("positions", table="sinusoidal")


@pytest.mark.parametrize(
    "decoy",
    [
        lambda m, x: x + m.d,
        lambda m, x: x + m.d.expand(T, D),
        lambda m, x: x + m.b(torch.zeros(B, T, dtype=torch.long)),
    ],
)
def test_a_bias_or_a_token_type_is_no_position(decoy):
    assert found_in(positioned(decoy)).kinds == []


def test_the_sines_and_cosines_of_a_step_are_one_embedding():
    def body(m, x):
        angles = x[:, None] * torch.logspace(0, -4, 8)
        return torch.cat([angles.sin(), angles.cos()], -1)

    found_in(Thing(body), (B,)).says("sinusoidal_embedding", width=16)


def adapted(body):
    pair = {"b": nn.Linear(D, 4, False), "c": nn.Linear(4, D, False)}
    return Thing(body, **linears("ad"), **pair, e=weight(4, D), f=weight(D, 4))


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.a(x) + m.c(m.b(F.dropout(x, training=False))) * 0.5,
        lambda m, x: 2 * (x @ m.e.T @ m.f.T) + m.a(x),
        lambda m, x: m.a(x) + x @ (m.f @ m.e),
        lambda m, x: F.linear(x, m.a.weight + 0.5 * m.f @ m.e),
    ],
)
def test_a_low_rank_adapter_is_found_in_any_spelling(body):
    found = found_in(adapted(lambda m, x: m.d(body(m, x).relu())))
    assert found.kinds == ["mlp", "adapter"]
    found.says("adapter", rank=4)


@pytest.mark.parametrize(
    "decoy", [lambda m, x: m.a(x) + m.c(m.b(x).relu()), lambda m, x: m.a(x) + m.d(m.a(x))]
)
def test_a_side_path_is_not_always_an_adapter(decoy):
    assert "adapter" not in found_in(adapted(decoy)).kinds


def test_a_separable_convolution_beside_a_shortcut_is_no_adapter():
    parts = {"a": nn.Conv2d(3, 3, 3, padding=1, groups=3), "b": nn.Conv2d(3, 8, 1)}
    model = Thing(lambda m, x: m.b(m.a(x)) + m.c(x), **parts, c=nn.Conv2d(3, 8, 1))
    assert found_in(model, IMAGE).kinds == []


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.a(x) + torch.randn_like(x) * (0.5 * m.b(x)).exp(),
        lambda m, x: torch.addcmul(m.a(x), F.softplus(m.b(x)), torch.randn(B, T, D)),
        lambda m, x: torch.distributions.Normal(m.a(x), m.b(x).exp()).rsample(),
    ],
)
def test_sampling_is_a_mean_and_scaled_noise(body):
    found = found_in(Thing(body, **linears("ab")))
    assert found.kinds == ["sampling"]
    assert "mean" in found.one("sampling").operands.values()


def test_added_noise_is_no_sampling():
    model = Thing(lambda m, x: m.a(x) + 0.1 * torch.randn_like(x), **linears("a"))
    assert found_in(model).kinds == []


def shuffled(swap):
    def body(m, x):
        return m.b(swap(m.a(x).view(B, 3, 4, 16, 16)).reshape(B, 12, 16, 16))

    return Thing(body, a=nn.Conv2d(3, 12, 1), b=nn.Conv2d(12, 12, 1, groups=3))


@pytest.mark.parametrize("tracer", ["eager", "fx"])
@pytest.mark.parametrize(
    "swap",
    [
        lambda x: x.transpose(1, 2),
        lambda x: torch.transpose(x, dim0=-3, dim1=1).contiguous(),
        lambda x: x.permute(0, 2, 1, 3, 4),
    ],
)
def test_a_channel_shuffle_has_its_groups(swap, tracer):
    model = nn.Sequential(shuffled(swap))
    found_in(model, IMAGE, tracer=tracer).says("channel_shuffle", groups=3)


@pytest.mark.parametrize(
    "swap", [lambda x: x.transpose(3, 4), lambda x: x.permute(0, 2, 1, 4, 3), lambda x: x]
)
def test_other_moves_are_no_channel_shuffle(swap):
    assert found_in(shuffled(swap), IMAGE).kinds == []


def test_a_channel_shuffle_is_drawn_though_it_only_moves_data():
    drawn = trace(shuffled(lambda x: x.transpose(1, 2)), torch.zeros(IMAGE)).digraph().source
    assert "Channel shuffle" in drawn
    assert "transpose" not in drawn
