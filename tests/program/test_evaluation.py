"""The evaluator gives the numbers that torch gives, however an operation is spelled."""

import random

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch.nn import functional as F

from sphinx_modelgraph.graph import from_json, to_json
from sphinx_modelgraph.program.evaluation import evaluate, random_inputs
from sphinx_modelgraph.program.kernels import Unevaluable
from sphinx_modelgraph.program.shrinking import shrunk
from tests.program.agreement import assert_agrees, graph_of, whole_region

CURVES = """
x.neg() x.abs() x.exp() x.erf() x.erfc() x.sin() x.cos() x.tan() x.atan() x.sinh() x.cosh()
x.asinh() x.floor() x.ceil() x.round() x.trunc() x.sign() x.square() x.reciprocal() x.expm1()
x.exp2() x.abs().sqrt() x.abs().rsqrt() x.abs().log() x.abs().log2() x.abs().log10()
x.abs().log1p() x.tanh().asin() x.tanh().acos() x.tanh().atanh() x.log().isnan() x.sigmoid()
F.relu(x) F.relu6(x*4) F.selu(x) F.silu(x) F.mish(x) F.logsigmoid(x) F.hardswish(x*3)
F.hardsigmoid(x*3) F.softsign(x) F.gelu(x) F.softplus(x) F.glu(x) x.log().nan_to_num()"""
#: One expression on a line.
TOLD = """torch.add(x, y, alpha=2) - torch.sub(x, 3, alpha=2)
(1 - x) / (2 / y) + 2**x + y**2 + torch.rsub(x, y, alpha=3)
x // 0.5 + x % 2 + x.fmod(2) + torch.div(x, y, rounding_mode="trunc")
torch.addcmul(x, x, y, value=2), torch.addcdiv(x, x, y), torch.lerp(x, y, 0.3), x.atan2(y)
(x > y) & (x <= 1) | ~(y != 0) ^ x.ge(0), torch.logical_not(x < 0), x.long(), x.bool()
torch.where(x > 0, x, y), x.where(y > 0, y), x.masked_fill(y > 0, float("-inf"))
x.clamp(-1, 1), x.clamp(min=0), x.clip(max=0), x.clamp_min(0.5), x.clamp_max(0.5)
torch.max(x, y), torch.minimum(x, y), F.hardtanh(x), F.hardtanh(x * 4, 0, 6)
F.gelu(x, approximate="tanh"), F.leaky_relu(x, 0.2), F.elu(x, 2.0), F.celu(x, 2.0)
F.softplus(x, beta=2), F.prelu(x, y[0, 0, :1]), x.tril(), x.triu(1)
x.clone().mul_(2).add_(y).relu_()
x.view(12, 6).t(), x.flatten(1), x.unflatten(-1, (2, 3)), x[None].squeeze(0), x.mT.contiguous()
x.permute(2, 0, 1), x.permute([1, 0, 2]), x.swapaxes(0, 2), x.movedim(0, -1), x.view_as(y)
x[:, :1].expand_as(y), x.repeat(2, 1, 2, 1), x.tile(2), x.repeat_interleave(2, dim=1)
x[1], x[..., ::2], x[:, None, -2:], x[0, 1], x.select(1, -1), x.narrow(2, 1, 3)
(*x.chunk(2, -1), *x.split([1, 3], dim=1), *x.unbind(), *x.tensor_split([2], dim=2))
torch.cat([x, y], -1), torch.stack((x, y), dim=1), torch.cat([x.new_zeros(0), y], 1)
torch.hstack([x, y]), torch.vstack([x, y])
F.pad(x, (1, 2)), F.pad(x, (0, 0, 1, -1), value=2.0), F.pad(x, (2, 1), mode="reflect")
x.roll(1, 1), torch.roll(x, shifts=(1, -2), dims=(1, 2)), x.flip(0, 2), x.unfold(2, 3, 2)
x.gather(2, y.argsort(2)), x[y[:, 0, 0].argsort()], x[:, y[0, :, 0].argsort()]
x.index_select(1, y[0, :2, 0].argsort()), F.embedding(y.argmax(1), x[0])
x.scatter(2, y.argsort(2)[..., :2], y), x.scatter_add(1, y.argmax(1, keepdim=True), y)
x.index_add(1, y[0, :, :4].argmax(0), y), x.index_copy(0, y[:, 0, 0].argsort(), y)
x.scatter_reduce(1, y.abs().long() % 4, y, "mean", include_self=False)
x.scatter_reduce(1, y.abs().long() % 4, y, reduce="amax", include_self=False)
F.one_hot(x.argmax(-1), 6), x.scatter(1, y.argmax(1, keepdim=True), 1)
x.sum(), x.mean((0, 2), keepdim=True), x.prod(1), x.amax(-1), x.argmin(dim=1), x.logsumexp(1)
(*x.max(1), x.min(), (x > 0).any(1), (x > -1).all(-1), x.sum(axis=1, keepdims=True))
(x.var(-1), x.std(1, unbiased=False), x.var(1, correction=0), *torch.var_mean(x, dim=-1))
x.norm(dim=-1), x.norm(1, 1), torch.linalg.vector_norm(x, ord=3, dim=0), F.normalize(x, dim=-1)
x.softmax(1), F.log_softmax(x, dim=-1), x.cumsum(1), x.cumprod(0), x.logcumsumexp(1)
(*x.topk(2), *x.topk(2, dim=1, largest=False), *x.sort(descending=True))
x @ y.mT, x @ y[0, 0], y[0, 0] @ x.mT, torch.bmm(x, y.mT), F.linear(x, y[0], y[1, :, 0])
torch.baddbmm(x[..., :4], x, y.mT, beta=2, alpha=3), torch.addmm(y[0, 0, :4], x[0], y[0].T)
torch.einsum("bij,bkj->bik", x, y), torch.einsum("...i,...i", x, y), x[0, 0].outer(y[0, 0])
torch.cdist(x, y), F.bilinear(x[..., :4], y, x)
torch.fft.irfft2(torch.fft.rfft2(x, norm="ortho")), torch.fft.fft(x).real, torch.fft.fftshift(x)
torch.view_as_real(torch.view_as_complex(x.view(3, 4, 3, 2)) * torch.polar(x, y)[..., :3].conj())
F.conv1d(x, y[..., :3], y[:, 0, 0], stride=2, padding=1), F.conv1d(x, y[:2, :2, :2], groups=2)
F.conv2d(x, y[None, :, :2, :2], padding="same", dilation=2)
F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2), F.max_pool1d(x, 4, ceil_mode=True)
F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool1d(x, 1)
F.layer_norm(x, (6,), y[0, 0], y[0, 1]), F.rms_norm(x, (4, 6), eps=0.1)
F.group_norm(x, 2, y[0, :, 0], y[1, :, 0])
F.scaled_dot_product_attention(x, y, y, is_causal=True, scale=0.3)
F.scaled_dot_product_attention(x, y, y, x[0, :, :4])
x + torch.arange(6) + torch.arange(1, 13, 2) + torch.linspace(0, 1, 6) + torch.eye(4, 6)
x * torch.tensor(2.0).sqrt() + torch.ones_like(y) + x.new_full((6,), 3) + torch.full((1,), 2)"""
#: The text of an older trace does not tell these.
TYPED_ONLY = """\
torch.where(x > 0, x, 0.5), torch.where(x > 0, 2, y), x.clamp(max=y), torch.mul(input=x, other=y)
torch.tensordot(x, y, dims=([1, 2], [1, 2])), torch.take_along_dim(x, y.argsort(1), dim=1)
F.batch_norm(x, y[0, :, 0], y[1, :, 0].abs(), y[2, :, 0]), F.instance_norm(x, weight=y[0, :, 0])
F.batch_norm(x, None, None, training=True)
x[..., :4].baddbmm(batch1=x, batch2=y.mT), torch.addmm(y[0, 0, :4], mat1=x[0], mat2=y[0].T)
x.index_put((y[:, 0, 0].long() % 2,), y, accumulate=True)
interleaved(x, y), joined_in_place(x, y), doubled_in_part(x, y)"""
EXPRESSIONS = [", ".join(CURVES.split()), *TOLD.splitlines()]


def interleaved(x, y):
    out = torch.empty_like(x)
    out[..., ::2] = x[..., :3]
    out[..., 1::2] = y[..., :3]
    return out * 2


def joined_in_place(x, y):
    out = x.new_empty(3, 4, 12)
    out[..., :6].copy_(x)
    out[..., 6:].copy_(y)
    return out.cumsum(-1)


def doubled_in_part(x, y):
    out = x + y
    out[:, 1].mul_(2)
    return out.cumsum(1)


def function_of(expression):
    return eval(f"lambda x, y: ({expression})")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expression", [*EXPRESSIONS, *TYPED_ONLY.splitlines()])
def test_the_evaluator_agrees_with_torch(expression):
    function = function_of(expression)
    graph = from_json(to_json(graph_of(function)))
    assert_agrees(function, graph)
    # The same steps have to run on the smallest tensors that they allow.
    small = shrunk(whole_region(graph), shrinks_sums=True)
    shapes = [each.shape for each in evaluate(small, random_inputs(small))]
    assert shapes == [small.shape(place) for place in small.results]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_text_of_an_older_trace_gives_the_same_numbers(expression):
    function = function_of(expression)
    graph = graph_of(function)

    def as_released(node):
        is_reflected = node.op in ("sub", "div", "pow") and type([*node.args, {}][0]) is not dict
        facts = {"reflected": True} if is_reflected else {}
        return replace(node, args=(), kwargs={}, masks=(), facts=facts)

    released = replace(graph, revision=1, nodes=tuple(map(as_released, graph.nodes)))
    assert_agrees(function, from_json(to_json(released)))


def test_fx_gives_the_same_numbers():
    def function(x, y):
        first, second = x.chunk(2, dim=-1)
        return (1 - first).view(x.size(0), -1).softmax(1), torch.cat([second, y], 2)[:, 1:] / 2

    assert_agrees(function, graph_of(function, tracer="fx"))


STEPS = [
    lambda a, b: a + 2 * b,
    lambda a, b: b - a.tanh(),
    lambda a, b: a * b.sigmoid(),
    lambda a, b: a / (1 + b.abs()),
    lambda a, b: a - b.mean(-1, keepdim=True),
    lambda a, b: a.softmax(-1) * b,
    lambda a, b: a.roll(1, -1),
    lambda a, b: torch.cat(a.chunk(2, -1)[::-1], -1),
    lambda a, b: a.flatten(0, 1).unflatten(0, a.shape[:2]),
    lambda a, b: a.transpose(0, 1).contiguous().transpose(1, 0),
    lambda a, b: torch.where(a > b + 0.1, a, -b),
    lambda a, b: F.layer_norm(a, (6,)),
    lambda a, b: torch.einsum("bti,btj,btj->bti", a, b, a),
]


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_agree_with_torch_at_full_size_and_when_shrunk(seed):
    def function(x, y):
        choose, values = random.Random(seed), [x, y]
        for _ in range(8):
            values.append(choose.choice(STEPS)(values[-1], choose.choice(values)))
        return values[-1] + x * y

    graph = graph_of(function)
    assert_agrees(function, graph)
    small = shrunk(whole_region(graph))
    given = random_inputs(small)
    assert given[0].shape[:2] == (2, 2)
    if given[0].shape[2] == 6:
        expected = function(*map(torch.from_numpy, given))
        np.testing.assert_allclose(evaluate(small, given)[0], expected, rtol=1e-6, atol=1e-9)


def test_an_unknown_operation_is_refused_and_not_guessed():
    region = whole_region(graph_of(lambda x, y: torch.special.i0(x) + y))
    with pytest.raises(Unevaluable, match="i0"):
        evaluate(region, random_inputs(region))
