"""Experts, token mixing, spectral convolution, quantisation and coupling."""

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.mutations.judging import B, Claim, D, T, linears

E, W = 6, 32


def experts():
    each = (nn.Sequential(nn.Linear(D, W), nn.GELU(), nn.Linear(W, D)) for _ in range(E))
    return {"a": nn.Linear(D, E), "b": nn.ModuleList(each)}


def best(count=2, kept=None):
    def route(scores):
        weights, chosen = scores.topk(count)
        return (weights[..., :kept], chosen[..., :kept]) if kept else (weights, chosen)

    return route


def by_sorting(scores):
    weights, chosen = scores.sort(-1, descending=True)
    return weights[..., :2], chosen[..., :2]


def one_by_one(scores):
    first = scores.argmax(-1, keepdim=True)
    chosen = torch.cat([first, scores.scatter(-1, first, 0).argmax(-1, keepdim=True)], -1)
    return scores.gather(-1, chosen), chosen


def the_best_twice(scores):
    return [part[..., :1].repeat(1, 1, 2) for part in scores.topk(2)]


def dense(route, fill=0.0):
    def body(m, x):
        weights, chosen = route(m.a(x).softmax(-1))
        gates = torch.full((B, T, E), fill).scatter(-1, chosen, weights)
        return (torch.stack([part(x) for part in m.b], -1) * gates.unsqueeze(-2)).sum(-1)

    return body


def by_index(m, x):
    tokens = x.view(-1, D)
    weights, chosen = m.a(tokens).softmax(-1).topk(2)
    total = torch.zeros_like(tokens)
    for number, part in enumerate(m.b):
        rows, slots = torch.where(chosen == number)
        total = total.index_add(0, rows, part(tokens[rows]) * weights[rows, slots, None])
    return total.view_as(x)


def gathered(route, combine=lambda results, weights: (results * weights).sum(2)):
    def body(m, x):
        weights, chosen = route(m.a(x).softmax(-1))
        results = torch.stack([part(x) for part in m.b], 2)
        picked = results.gather(2, chosen[..., None].expand(-1, -1, -1, D))
        return combine(picked, weights[..., None])

    return body


def by_threshold(m, x):
    scores = m.a(x).softmax(-1)
    gates = scores * (scores >= scores.topk(2).values[..., -1:])
    return sum(part(x) * gates[..., number, None] for number, part in enumerate(m.b))


EXPERTS = Claim(
    "experts",
    "experts",
    {"experts": E, "active": 2},
    experts,
    {
        "dense": dense(best()),
        "by index": by_index,
        "sorted": dense(by_sorting),
        "two of the best three": dense(best(3, 2)),
        "threshold": by_threshold,
        "gathered": gathered(best()),
        "with faint noise": dense(lambda scores: best()(scores + 1e-9 * torch.rand(B, T, 1))),
        "one by one": gathered(one_by_one),
    },
    {
        "three": dense(best(3)),
        "one of the best two": dense(best(2, 1)),
        "the others count too": dense(best(), 0.1),
        "the best twice": gathered(the_best_twice),
        "always the same two": gathered(
            lambda s: (s.topk(2).values, torch.arange(2).expand(B, T, 2))
        ),
        "all go to the first": gathered(lambda s: ((top := s.topk(2)).values, top.indices * 0)),
    },
)

WEIGHTED_SUM = Claim(
    "weighted sum of experts",
    "weighted_sum",
    {"title": "Weighted sum"},
    experts,
    {
        "dense": dense(best()),
        "gathered": gathered(best()),
        "by index": by_index,
        "product": gathered(best(), lambda results, weights: (weights.mT @ results)[:, :, 0]),
    },
    {
        name: gathered(best(), combine)
        for name, combine in {
            "the largest": lambda results, weights: (results * weights).amax(2),
            "multiplied": lambda results, weights: (results * weights).prod(2),
            "divided": lambda results, weights: (results / weights).sum(2),
            "weights added": lambda results, weights: (results + weights).sum(2),
            "squashed": lambda results, weights: (results * weights).tanh().sum(2),
            "squared": lambda results, weights: (results * results * weights).sum(2),
            "taken off": lambda results, weights: (-results * weights).sum(2),
            "averaged": lambda results, weights: (results * weights).mean(2),
        }.items()
    },
)

ROUTER = Claim(
    "router",
    "router",
    {"settings": "top 2"},
    experts,
    {
        "dense": dense(best()),
        "gathered": gathered(best()),
        "sorted upwards": gathered(lambda s: [part[..., -2:] for part in s.sort(-1)]),
    },
    {
        "the worst two": dense(lambda s: s.topk(2, largest=False)),
        "the first of a rising sort": gathered(lambda s: [part[..., :2] for part in s.sort(-1)]),
        "second and third": gathered(lambda s: [part[..., 1:] for part in s.topk(3)]),
    },
)


def across(turn, back):
    return lambda m, x: x + back(m.b(F.gelu(m.a(turn(m.n(m.e(x)))))))


def by_convolutions(m, x):
    h = m.n(m.e(x))
    h = F.gelu(F.conv1d(h, m.a.weight[..., None], m.a.bias))
    return x + F.conv1d(h, m.b.weight[..., None], m.b.bias)


def by_einsum(m, x):
    h = F.gelu(torch.einsum("btd,wt->bwd", m.n(m.e(x)), m.a.weight) + m.a.bias[:, None])
    return x + m.b.weight @ h + m.b.bias[:, None]


TOKEN_MIXING = Claim(
    "token mixing",
    "token_mixing",
    {"tokens": D},
    lambda: linears("e") | linears("a", D, W) | linears("b", W, D) | {"n": nn.LayerNorm(D)},
    {
        "transposed": across(lambda x: x.transpose(1, 2), lambda x: x.transpose(1, 2)),
        "permuted": across(lambda x: x.permute(2, 0, 1), lambda x: x.permute(1, 2, 0)),
        "convolutions": by_convolutions,
        "einsum": by_einsum,
    },
    {
        "across channels": across(lambda x: x, lambda x: x),
        "turned twice": across(lambda x: x.mT.contiguous().mT, lambda x: x),
        "tokens first": across(lambda x: x.transpose(0, 1), lambda x: x.transpose(0, 1)),
    },
    # As many tokens as features, so that no size tells which is which.
    ((B, D, D),),
)


def summed_over(order):
    back = [order.index(axis) for axis in range(4)]
    return lambda m, x: m.a(m.e(x).permute(order)).permute(back)


LINEAR_MIXING = Claim(
    "linear token mixing",
    "token_mixing",
    {"title": "Linear across tokens"},
    lambda: linears("ae", 4, 4),
    {
        "permuted": summed_over((0, 1, 3, 2)),
        "from the left": lambda m, x: m.a.weight @ m.e(x) + m.a.bias[:, None],
        "merged rows": lambda m, x: m.a(m.e(x).flatten(0, 1).mT).mT.reshape(x.shape),
    },
    {
        "across the batch": summed_over((1, 2, 3, 0)),
        "across features": summed_over((0, 2, 1, 3)),
        "reshaped, not turned": lambda m, x: m.a(m.e(x).reshape(20, 4, 4)).view_as(x),
    },
    ((4, 5, 4, 4),),
)

C, N, MODES = 4, 16, 5


def spectral(mix=lambda low, w: torch.einsum("bix,iox->box", low, w), dims=(-1, -1), modes=MODES):
    def body(m, x):
        low = torch.fft.rfft(x, dim=dims[0])[..., :modes]
        return torch.fft.irfft(mix(low, m.w[..., :modes]), N, dim=dims[1])

    return body


def into_zeros(m, x):
    spectrum = torch.zeros(B, C, N // 2 + 1, dtype=torch.cfloat)
    spectrum[..., :MODES] = torch.einsum("bix,iox->box", torch.fft.rfft(x)[..., :MODES], m.w)
    return torch.fft.irfft(spectrum, N)


def never_back(m, x):
    return torch.einsum("bix,iox->box", torch.fft.rfft(x)[..., :MODES], m.w).abs()


SPECTRAL = Claim(
    "spectral convolution",
    "spectral_convolution",
    {"modes": [MODES]},
    lambda: {"w": nn.Parameter(torch.randn(C, C, MODES, dtype=torch.cfloat))},
    {
        "einsum": spectral(),
        "into zeros": into_zeros,
        "product and sum": spectral(lambda low, w: (low[:, :, None] * w).sum(1)),
    },
    {
        "fewer modes": spectral(modes=3),
        "weights added": spectral(lambda low, w: low + w[0]),
        "modes reversed": spectral(lambda low, w: torch.einsum("bix,iox->box", low.flip(-1), w)),
        "modes mixed": spectral(lambda low, w: torch.einsum("bix,ioy->boy", low, w)),
        "back along channels": spectral(dims=(-1, 1)),
        "never back": never_back,
    },
    ((B, C, N),),
)

CODES = 12


def expanded(z, book, sign=-2):
    return z.pow(2).sum(-1, keepdim=True) + book.pow(2).sum(1) + sign * (z @ book.T)


def quantised(
    choose=lambda z, book: torch.cdist(z, book).argmin(-1),
    look_up=lambda m, at: m.e(at),
    finish=lambda z, code: z + (code - z).detach(),
):
    def body(m, x):
        z = m.a(x).view(-1, D)
        return m.b(finish(z, look_up(m, choose(z, m.e.weight))))

    return body


QUANTIZER = Claim(
    "quantizer",
    "quantizer",
    {"codes": CODES, "width": D, "straight_through": True},
    lambda: linears("ab") | {"e": nn.Embedding(CODES, D), "f": nn.Embedding(CODES, D)},
    {
        "cdist": quantised(),
        "expanded": quantised(lambda z, book: expanded(z, book).argmin(1)),
        "negated": quantised(lambda z, book: (-expanded(z, book)).max(1).indices),
        "differences": quantised(lambda z, book: (z[:, None] - book).square().sum(-1).argmin(-1)),
        "one-hot": quantised(look_up=lambda m, at: F.one_hot(at, CODES).float() @ m.e.weight),
        "detached apart": quantised(finish=lambda z, code: code.detach() + (z - z.detach())),
    },
    {
        "farthest": quantised(lambda z, book: torch.cdist(z, book).argmax(-1)),
        "wrong sign": quantised(lambda z, book: expanded(z, book, 2).argmin(1)),
        "another table": quantised(look_up=lambda m, at: m.f(at)),
        "no gradient": quantised(finish=lambda z, code: code),
        "nothing detached": quantised(finish=lambda z, code: z + (code - z)),
        "difference turned round": quantised(finish=lambda z, code: z + (z - code).detach()),
    },
)


def coupled(change, read=0, keep=lambda a: a, split=lambda x: x.chunk(2, -1)):
    def body(m, x):
        parts = split(x)
        scale, shift = m.b(m.a(parts[read]).tanh()).chunk(2, -1)
        return torch.cat([keep(parts[0]), change(parts[1], scale, shift)], -1)

    return body


def affine(b, scale, shift):
    return b * scale.exp() + shift


def into_a_copy(m, x):
    scale, shift = m.b(m.a(x[..., : D // 2]).tanh()).chunk(2, -1)
    result = x.clone()
    result[..., D // 2 :] = affine(x[..., D // 2 :], scale, shift)
    return result


COUPLING = Claim(
    "coupling",
    "coupling",
    {"rule": "affine"},
    lambda: linears("a", D // 2, W) | linears("b", W, D),
    {
        "chunks": coupled(affine),
        "slices": coupled(affine, split=lambda x: (x[..., : D // 2], x[..., D // 2 :])),
        "addcmul": coupled(lambda b, scale, shift: torch.addcmul(shift, b, scale.exp())),
        "into a copy": into_a_copy,
    },
    {
        "reads the changed part": coupled(affine, read=1),
        "nothing is kept": coupled(affine, keep=torch.relu),
        "the same part twice": coupled(affine, split=lambda x: (x[..., :12], x[..., :12])),
        "additive": coupled(lambda b, scale, shift: b + scale.exp() + shift),
        "squared": coupled(lambda b, scale, shift: b * b * scale.exp() + shift),
    },
)

CLAIMS = [EXPERTS, ROUTER, WEIGHTED_SUM, TOKEN_MIXING, LINEAR_MIXING, SPECTRAL, QUANTIZER, COUPLING]
