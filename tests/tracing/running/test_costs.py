"""FLOPs, and the shortcuts that stand in for torch's meta kernels."""

import random

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import register_flop_formula

from sphinx_modelgraph.errors import TraceError
from tests.tracing.graphs import Layers, OnCpu, flops, only, results, rows, traced


@pytest.mark.parametrize(
    ("model", "text", "multiply_adds"),
    [
        (nn.Linear(4, 6), "3,5,4", 15 * 4 * 6),
        (nn.Conv2d(4, 6, 3, groups=2), "1,4,8,8", 36 * 6 * 2 * 9),
        (nn.ConvTranspose1d(4, 6, 3), "1,4,8", 8 * 4 * 6 * 3),
        (nn.LSTM(4, 6), "7,1,4", 7 * 4 * 6 * (4 + 6)),
        (nn.GRU(4, 6), "7,1,4", 7 * 3 * 6 * (4 + 6)),
        (nn.MultiheadAttention(8, 2), "5,1,8; 5,1,8; 5,1,8", 4 * 5 * 64 + 2 * 25 * 8),
        (Layers(lambda m, q: F.scaled_dot_product_attention(q, q, q)), "1,2,5,8", 2 * 2 * 25 * 8),
        (Layers(lambda m, x: torch.einsum("ij,kj->ik", x, x)), "3,4", 36),
        (Layers(lambda m, x: torch.vmap(m.a)(x)), "3,4", 48),
        (Layers(lambda m, x: torch.linalg.vecdot(x, x[0])), "3,4", 12),
        (Layers(lambda m, x: x @ x[0]), "3,4", 12),
        (Layers(lambda m, x: x @ x), "4", 4),
        (nn.Sequential(nn.LayerNorm(4), nn.GELU(), nn.Softmax(1)), "3,4", 0),
        (Layers(lambda m, x: x.new_zeros(3, 3).addmm_(x, x.T)), "3,4", 36),
        (Layers(lambda m, x: torch.addbmm(x[0, 0, 0], x, x.mT)), "2,3,4", 72),
        (nn.Bilinear(4, 5, 6), "3,4; 3,5", 3 * 6 * (4 * 5 + 5)),
        (Layers(torch.inference_mode()(lambda m, x: m.a(x) @ x.mT)), "2,7,4", 14 * (16 + 28)),
    ],
)
def test_a_multiply_add_counts_as_two_with_and_without_weights(model, text, multiply_adds):
    assert flops(traced(model, input=text)) == 2 * multiply_adds
    assert flops(traced(OnCpu(model), input=text)) == 2 * multiply_adds


@pytest.mark.parametrize(
    ("op", "forward"),
    [("linalg_qr", lambda m, x: torch.linalg.qr(x)), ("cdist", lambda m, x: torch.cdist(x, x))],
)
def test_arithmetic_that_torch_cannot_count_is_unknown(op, forward):
    assert only(traced(Layers(forward), rows()), op=op).flops is None


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: x @ w,
        lambda x, w: torch.einsum("bti,io->bto", x, w),
        lambda x, w: F.linear(x, w.T),
        lambda x, w: F.conv1d(x.mT, w.T[..., None]),
        lambda x, w: F.conv2d(
            x.mT[..., None], w.T[..., None, None], None, (1, 1), (0, 0), (1, 1), 1
        ),
        lambda x, w: F.conv_transpose1d(x.mT, w[..., None]),
        lambda x, w: torch.linalg.vecdot(x[:, :, None], w.T),
    ],
)
def test_a_complex_multiply_add_is_four_real_ones_in_every_spelling(product):
    graph = traced(Layers(lambda m, x, w: product(x, w)), input="complex64[2,5,8], complex64[8,6]")
    assert flops(graph) == 4 * 2 * 10 * 8 * 6


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.parametrize(
    "product",
    [
        torch.sparse.mm,
        torch.matmul,
        lambda links, x: torch.addmm(x, links, x),
        lambda links, x: F.linear(x.T, links),
    ],
)
def test_a_sparse_product_pays_for_the_elements_that_are_stored(layout, product):
    model = Layers(lambda m, x: product(torch.eye(5).to_sparse(layout=layout), x))
    assert flops(traced(model, rows(5))) == 2 * 5 * 4


@pytest.mark.skipif(torch.__version__ < "2.6", reason="Jagged attention on the CPU came later.")
def test_a_jagged_batch_pays_for_no_padding():
    def forward(m, x):
        heads = m.a(x).unflatten(-1, (2, 2)).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads)

    batch = torch.nested.nested_tensor([rows(3), rows(7)], layout=torch.jagged)
    assert flops(traced(Layers(forward), batch)) == 2 * (10 * 16 + 2 * (9 + 49) * 4)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="flex_attention on the CPU came later.")
@pytest.mark.filterwarnings("ignore:flex_attention")
def test_flex_attention_costs_what_attention_does():
    from torch.nn.attention.flex_attention import flex_attention

    def cost(attend):
        model = Layers(lambda m, q, k: attend(q, k, k, enable_gqa=True))
        return flops(traced(model, input="2,4,8,16; 2,2,12,16"))

    assert cost(flex_attention) == cost(F.scaled_dot_product_attention) == 4 * 64 * 12 * 16


@pytest.mark.skipif(torch.__version__ < "2.6", reason="Only built-in operators had formulas.")
def test_a_custom_operator_costs_what_its_formula_says_from_when_it_has_one():
    @torch.library.custom_op("modelgraph_tests::costly", mutates_args=())
    def costly(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    def cost():
        return only(traced(Layers(lambda m, x: costly(x)), rows()), op="costly").flops

    assert cost() is None
    register_flop_formula(torch.ops.modelgraph_tests.costly)(lambda x, **_: 100 * x[0])
    assert cost() == 300
    costly.register_fake(torch.empty_like)
    assert cost() == 300


@pytest.mark.parametrize(
    ("transform", "cost"),
    [
        (lambda x: torch.fft.fft(x.to(torch.complex64)), 4 * 5 * 16 * 4),
        (torch.fft.rfft, 4 * 2.5 * 16 * 4),
        (lambda x: torch.fft.irfft(x.to(torch.complex64), 8), 4 * 2.5 * 8 * 3),
        (torch.fft.rfft2, 2.5 * 64 * 6),
        (lambda x: torch.stft(x, 8, 8, center=False, return_complex=True), 4 * 2 * 2.5 * 8 * 3),
    ],
)
def test_an_fft_costs_5_n_log_n_and_half_of_that_if_real(transform, cost):
    assert flops(traced(Layers(lambda m, x: transform(x)), input="4,16")) == cost


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_recurrent_layer_over_a_million_steps_is_not_stepped_through(batch_first):
    layer = nn.LSTM(4, 6, 2, batch_first=batch_first, bidirectional=True, proj_size=3)
    short, long = (traced(layer, input=f"{n},{n},4") for n in (5, 10**6))
    real = layer(torch.rand(5, 5, 4))[0]
    assert (results(short)[0].memory_format == "contiguous") == real.is_contiguous()
    assert [r.shape for r in results(long)] == [(10**6, 10**6, 6), (4, 10**6, 3), (4, 10**6, 6)]
    assert flops(long) // 10**12 == flops(short) // 25


def random_layer(choose):
    rank, groups = choose.choice((1, 2, 2, 3)), choose.choice((1, 2))
    sizes = {name: choose.randint(1, 3) for name in ("kernel_size", "stride", "dilation")}
    layers = (
        getattr(nn, f"Conv{rank}d")(4, 6, **sizes, padding=choose.randint(0, 2), groups=groups),
        getattr(nn, f"BatchNorm{rank}d")(choose.choice((4, 4, 4, 5))),
    )
    size, axis = choose.choice(((), (1,), (5,))), choose.randint(-4, 3)
    functions = (
        lambda m, x: x * torch.ones(size, dtype=torch.float64),
        lambda m, x: x[:1].relu() + x.long() / 2,
        lambda m, x: x[..., :1].expand_as(x).exp() + F.hardswish(x),
        lambda m, x: F.layer_norm(x, size or x.shape[-2:]),
        lambda m, x: x.softmax(axis),
        lambda m, x: F.silu(x, inplace=bool(size)),
        lambda m, x: F.max_pool2d(x, **sizes, padding=len(size)),
        lambda m, x: x.mean((axis, -1), keepdim=bool(size)),
        lambda m, x: torch.cat([x, x[:, :2] * 2], axis),
        lambda m, x: m.a(x.float()),
    )
    x = torch.rand(2, 4, *(choose.randint(2, 6) for _ in range(rank)))
    layer = choose.choice((layers[0], *layers, *map(Layers, functions))).eval()
    if layer is not layers[1] and choose.random() < 0.2:
        x = x.double()
    if rank == 2 and choose.random() < 0.5:
        x = x.to(memory_format=torch.channels_last)
    elif layer not in layers[:2] and choose.random() < 0.5:
        x = x.transpose(choose.randrange(3), -1)
    return layer, x


@pytest.mark.parametrize("seed", range(300))
def test_a_weightless_result_or_refusal_is_that_of_the_cpu(seed):
    layer, x = random_layer(random.Random(seed))
    hollow = torch.empty_like(x, device="meta")
    try:
        real = layer(x)
    except (RuntimeError, IndexError):
        with pytest.raises(TraceError):
            traced(layer, hollow)
        return
    graph = traced(layer, hollow)
    (result,) = results(graph)
    assert (graph.device, result.shape) == ("meta", real.shape)
    assert f"torch.{result.dtype}" == str(real.dtype)
    assert (result.memory_format == "contiguous") == real.is_contiguous()


def test_weights_that_are_stacked_for_vmap_count_as_do_the_products_of_all_members():
    def forward(m, x):
        return torch.vmap(lambda one: torch.func.functional_call(m.a, one, (x,)))(m.stacked)

    stacked, _ = torch.func.stack_module_state([nn.Linear(4, 4) for _ in range(5)])
    graph = traced(Layers(forward, stacked=stacked), input="B,4")
    assert (graph.parameters, flops(graph)) == ((4 + 5) * 20, 5 * 2 * 2 * 16)
