"""Norms, activations and other arithmetic that stands for one layer."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.mutations.judging import B, Claim, D, T, linears


def mean(x, dim=-1):
    return x.mean(dim, keepdim=True)


def formula(title, kind, spellings, mutations):
    """A claim about a function of one tensor, which stands between two layers."""

    def placed(functions):
        return {name: lambda m, x, f=f: m.b(f(m.a(x))) for name, f in functions.items()}

    parts = lambda: linears("ab", bias=False)  # noqa: E731
    return Claim(title.lower(), kind, {"title": title}, parts, placed(spellings), placed(mutations))


def by_var_mean(x):
    variance, centre = torch.var_mean(x, -1, keepdim=True, correction=0)
    return (x - centre) * (variance + 1e-8).rsqrt()


def spread(x, dim=-1):
    return x.std(dim, keepdim=True, correction=0)


def powers(x):
    return (x - x.amax(-1, keepdim=True)).exp()


FORMULAS = [
    formula(
        "RMSNorm",
        "norm",
        {
            "rsqrt": lambda x: x * torch.rsqrt(mean(x.pow(2)) + 1e-8),
            "quotient": lambda x: x / mean(x * x).sqrt(),
            "length": lambda x: x / (x.norm(dim=-1, keepdim=True) * D**-0.5).clamp(min=1e-8),
            "sum": lambda x: (x.square().sum(-1).unsqueeze(-1) / D) ** -0.5 * x,
            "cast": lambda x: (x.double() * mean(x.double() ** 2).rsqrt()).float(),
        },
        {
            "over the batch": lambda x: x * mean(x.pow(2), 0).rsqrt(),
            "over the tokens": lambda x: x * mean(x.pow(2), 1).rsqrt(),
            "times the root": lambda x: x * mean(x**2).sqrt(),
            "no root": lambda x: x / mean(x**2),
            "only above 1": lambda x: x / mean(x**2).sqrt().clamp(min=1.0),
            "capped": lambda x: x / mean(x**2).sqrt().clamp(max=8.0),
            "large epsilon": lambda x: x * torch.rsqrt(mean(x**2) + 1),
            "negated": lambda x: x / -mean(x**2).sqrt(),
            "mean of sizes": lambda x: x / mean(x.abs()),
        },
    ),
    formula(
        "LayerNorm",
        "norm",
        {
            "std": lambda x: (x - mean(x)) / spread(x),
            "centred first": lambda x: (c := x - mean(x)) / mean(c**2).add(1e-8).sqrt(),
            "var_mean": by_var_mean,
            "moments": lambda x: (x - mean(x)) * (mean(x * x) - mean(x) ** 2).rsqrt(),
        },
        {
            "mean added": lambda x: (x + mean(x)) / spread(x),
            "turned round": lambda x: (mean(x) - x) / spread(x),
            "variance": lambda x: (x - mean(x)) / x.var(-1, keepdim=True),
            "mixed axes": lambda x: (x - mean(x)) / spread(x, 1),
            "over the batch": lambda x: (x - mean(x, 0)) / spread(x, 0),
            "half the mean": lambda x: torch.sub(x, mean(x), alpha=0.5) / spread(x),
        },
    ),
    formula(
        "L2 normalize",
        "norm",
        {
            "norm": lambda x: x / x.norm(dim=-1, keepdim=True),
            "sum": lambda x: x * x.pow(2).sum(-1, keepdim=True).rsqrt(),
            "linalg": lambda x: x / torch.linalg.vector_norm(x, dim=-1)[..., None].clamp_min(1e-12),
        },
        {
            "L1": lambda x: x / x.norm(p=1, dim=-1, keepdim=True),
            "squared": lambda x: x / x.pow(2).sum(-1, keepdim=True),
            "only long ones": lambda x: x / x.norm(dim=-1, keepdim=True).clamp(min=1),
        },
    ),
    formula(
        "Softmax",
        "softmax",
        {
            "stable": lambda x: (e := powers(x)) / e.sum(-1, keepdim=True),
            "plain": lambda x: (e := x.exp()) / e.sum(-1, keepdim=True),
            "reciprocal": lambda x: (e := powers(x)) * e.sum(-1, keepdim=True).reciprocal(),
        },
        {
            "mean": lambda x: (e := powers(x)) / mean(e),
            "plus one": lambda x: (e := x.exp()) / (1 + e.sum(-1, keepdim=True)),
            "squares": lambda x: (e := x.square()) / e.sum(-1, keepdim=True),
        },
    ),
    formula(
        "GELU",
        "activation",
        {
            "erf": lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))),
            "tanh": lambda x: x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))) / 2,
            "addcmul": lambda x: torch.addcmul(x, x, (x * 0.70710678).erf()) / 2,
        },
        {
            "no root of 2": lambda x: 0.5 * x * (1 + torch.erf(x)),
            "minus": lambda x: 0.5 * x * (1 - torch.erf(x / math.sqrt(2))),
            "no cube": lambda x: x * (1 + torch.tanh(0.7978845608 * x)) / 2,
        },
    ),
    formula(
        "SiLU",
        "activation",
        {
            "sigmoid": lambda x: x * x.sigmoid(),
            "exp": lambda x: x / (1 + torch.exp(-x)),
            "tanh": lambda x: x * (1 + torch.tanh(x / 2)) / 2,
        },
        {
            "capped": lambda x: x.clamp(max=10.0) * x.sigmoid(),
            "steeper": lambda x: x * torch.sigmoid(3 * x),
            "mirrored": lambda x: x / (1 + torch.exp(x)),
            "of the neighbour": lambda x: x * x.roll(1, -1).sigmoid(),
        },
    ),
    formula(
        "Hardswish",
        "activation",
        {
            "relu6": lambda x: x * F.relu6(x + 3) / 6,
            "clamp": lambda x: x * (x / 6 + 0.5).clamp(0, 1),
            "alpha": lambda x: x * F.relu6(torch.add(x, 1.5, alpha=2)) / 6,
        },
        {
            "alpha": lambda x: x * F.relu6(torch.add(x, 3, alpha=2)) / 6,
            "no cap": lambda x: x * F.relu(x + 3) / 6,
            "minus": lambda x: x * F.relu6(3 - x) / 6,
        },
    ),
    formula(
        "ReLU²",
        "activation",
        {"power": lambda x: F.relu(x) ** 2, "product": lambda x: x * x.relu()},
        {"cube": lambda x: F.relu(x) ** 3, "capped": lambda x: x.clamp(0, 12).square()},
    ),
]

ANGLES = torch.arange(T)[:, None] * torch.logspace(0, -2, D // 2)


def tables():
    both = torch.cat([ANGLES, ANGLES], -1)
    mix = nn.Parameter(torch.rand(1, 1, D))
    return linears("a") | {"c": both.cos(), "s": both.sin(), "h": ANGLES.clone(), "w": mix}


def turned(x, sign=-1, dim=-1):
    first, second = x.chunk(2, dim)
    return torch.cat([-second if sign < 0 else second, first], dim)


def by_halves(m, x, sign=1):
    a, b = m.a(x).chunk(2, -1)
    cos, sin = m.h.cos(), m.h.sin()
    return torch.cat([a * cos - b * sin, b * cos + a * (sign * sin)], -1)


def by_complex(m, x, length=1.0):
    pairs = torch.view_as_complex(m.a(x).view(B, T, 2, D // 2).mT.contiguous())
    turns = torch.polar(torch.full_like(m.h, length), m.h)
    return torch.view_as_real(pairs * turns).mT.flatten(2)


def with_computed_tables(first, second):
    def body(m, x):
        x, angles = m.a(x), torch.cat([m.h, m.h], -1)
        return x * first(angles) + turned(x) * second(angles)

    return body


ROTARY = Claim(
    "rotary",
    "rotary",
    {"title": "Rotary"},
    tables,
    {
        "stored tables": lambda m, x: (h := m.a(x)) * m.c + turned(h) * m.s,
        "computed tables": with_computed_tables(torch.cos, torch.sin),
        "halves": by_halves,
        "complex": by_complex,
        "further factors": lambda m, x: (h := m.a(x)) * m.c * 1.0 + turned(h) * m.s * 1.0,
        "addcmul": lambda m, x: torch.addcmul((h := m.a(x)) * m.c, turned(h), m.s),
    },
    {
        "no sign": lambda m, x: (h := m.a(x)) * m.c + turned(h, 1) * m.s,
        "one table": lambda m, x: (h := m.a(x)) * m.c + turned(h) * m.c,
        "two cosines": with_computed_tables(torch.cos, torch.cos),
        "tokens swapped": lambda m, x: (h := m.a(x)) * m.c + turned(h, dim=1) * m.s,
        "sheared": lambda m, x: by_halves(m, x, -1),
        "token shift": lambda m, x: (h := m.a(x)) * m.w + h.roll(1, 1) * (1 - m.w),
        "stretched": lambda m, x: by_complex(m, x, 3.0),
    },
)


def waves(first=torch.sin, second=torch.cos, combine=torch.mul):
    def body(m, t):
        angles = combine(t[:, None], torch.logspace(0, -4, D // 2))
        return m.a(torch.cat([first(angles), second(angles)], -1))

    return body


def by_outer(m, t):
    angles = torch.outer(t, torch.exp(torch.arange(D // 2) * (-math.log(1e4) / (D // 2 - 1))))
    return m.a(torch.stack([angles.sin(), angles.cos()], 1).flatten(1))


def two_angles(m, t):
    angles = t[:, None] * torch.logspace(0, -4, D // 2)
    return m.a(torch.cat([angles.sin(), (3 * angles).cos()], -1))


SINUSOID = Claim(
    "sinusoidal embedding",
    "sinusoidal_embedding",
    {"width": D},
    lambda: linears("a"),
    {"product": waves(), "outer": by_outer, "quotient": waves(combine=lambda t, f: t / (1 / f))},
    {
        "two sines": waves(second=torch.sin),
        "tanh": waves(first=torch.tanh),
        "sum": waves(combine=torch.add),
        "two angles": two_angles,
    },
    ((B,),),
)


def noise():
    return torch.randn(B, T, D)


SAMPLING = Claim(
    "sampling",
    "sampling",
    {},
    lambda: linears("ab"),
    {
        "log-variance": lambda m, x: m.a(x) + noise() * (0.5 * m.b(x)).exp(),
        "root": lambda m, x: m.b(x).exp().sqrt() * torch.randn_like(x) + m.a(x),
        "addcmul": lambda m, x: torch.addcmul(m.a(x), (m.b(x) / 2).exp(), noise()),
        "distribution": lambda m, x: torch.distributions.Normal(
            m.a(x), (m.b(x) / 2).exp()
        ).rsample(),
    },
    {
        "fixed scale": lambda m, x: m.a(x) + 0.1 * noise(),
        "product": lambda m, x: m.a(x) * (noise() * (0.5 * m.b(x)).exp()),
        "squared noise": lambda m, x: m.a(x) + noise() ** 2 * (0.5 * m.b(x)).exp(),
        "divided by noise": lambda m, x: m.a(x) + (0.5 * m.b(x)).exp() / noise(),
    },
)


def modulated(combine):
    def body(m, x, y):
        scale, shift = m.b(F.silu(y))[:, None].chunk(2, -1)
        return m.c(combine(F.layer_norm(m.a(x), (D,)), scale, shift))

    return body


MODULATION = Claim(
    "modulation",
    "modulation",
    {"scale": True, "shift": True},
    lambda: linears("ac") | linears("b", 8, 2 * D),
    {
        "plain": modulated(lambda x, scale, shift: x * (1 + scale) + shift),
        "turned round": modulated(lambda x, scale, shift: shift + (scale + 1) * x),
        "addcmul": modulated(lambda x, scale, shift: torch.addcmul(shift, x, 1 + scale)),
        "multiplied out": modulated(lambda x, scale, shift: x + x * scale + shift),
    },
    {
        "no scale": modulated(lambda x, scale, shift: x + (1 + scale) + shift),
        "no shift": modulated(lambda x, scale, shift: x * (1 + scale) * shift),
        "squared": modulated(lambda x, scale, shift: x * (x + scale) + shift),
        "constant shift": modulated(lambda x, scale, shift: x * (1 + scale) + 0.5),
        "by itself": modulated(lambda x, scale, shift: x * (1 + x.tanh()) + x.sin()),
    },
    ((B, T, D), (B, 8)),
)

CLAIMS = [*FORMULAS, ROTARY, SINUSOID, SAMPLING, MODULATION]
