"""A few layers that act as one: MLPs, gates, shuffles, patches, positions and adapters."""

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.mutations.judging import B, Claim, D, T, linears, weight

W = 40


def wide():
    return linears("ab", D, W) | linears("c", W, D)


def by_products(m, x):
    hidden = F.softplus(x @ m.a.weight.T + m.a.bias)
    return torch.einsum("btw,dw->btd", hidden, m.c.weight) + m.c.bias


MLP = Claim(
    "mlp",
    "mlp",
    {"width": W, "activation": "Softplus"},
    wide,
    {
        "layers": lambda m, x: m.c(F.softplus(m.a(x))),
        "products": by_products,
        "flat": lambda m, x: m.c(F.softplus(m.a(x.view(-1, D)))).view_as(x),
        "dropout": lambda m, x: m.c(F.dropout(F.softplus(m.a(x)), training=False)),
        "turned and turned back": lambda m, x: m.c(F.softplus(m.a(x).mT).mT),
        "times one": lambda m, x: m.c(1.0 * F.softplus(m.a(x))),
        "cut and joined": lambda m, x: m.c(torch.cat(F.softplus(m.a(x)).chunk(2, -1), -1)),
    },
    {
        "shifted": lambda m, x: m.c(F.softplus(m.a(x)) - 0.693),
        "negated": lambda m, x: m.c(F.softplus(-m.a(x))),
        "doubled": lambda m, x: m.c(2 * F.softplus(m.a(x))),
        "linear": lambda m, x: m.c(m.a(x)),
        "running sum": lambda m, x: m.c(F.softplus(m.a(x)).cumsum(1)),
        "tokens rolled": lambda m, x: m.c(F.softplus(m.a(x)).roll(1, 1)),
        "capped": lambda m, x: m.c(F.softplus(m.a(x)).clamp(max=7)),
        "tokens among features": lambda m, x: m.c(F.softplus(m.a(x)).mT.reshape(B, T, W)),
        "the token before": lambda m, x: m.c(F.pad(F.softplus(m.a(x)), (0, 0, 1, -1))),
        "the first token for all": lambda m, x: m.c(F.softplus(m.a(x))[:, :1].expand(B, T, W)),
        "one feature for all": lambda m, x: m.c(F.softplus(m.a(x))[..., :1].expand(B, T, W)),
        "rounded": lambda m, x: m.c(F.softplus(m.a(x)).long().float()),
    },
)


def fused(m, x):
    both = F.linear(x, torch.cat([m.a.weight, m.b.weight]), torch.cat([m.a.bias, m.b.bias]))
    gate, value = both.chunk(2, -1)
    return m.c(value * F.silu(gate))


GATED_MLP = Claim(
    "gated mlp",
    "gated_mlp",
    {"width": W, "activation": "SiLU"},
    wide,
    {
        "layers": lambda m, x: m.c(F.silu(m.a(x)) * m.b(x)),
        "by hand": lambda m, x: m.c((h := m.a(x)) * h.sigmoid() * m.b(x)),
        "fused": fused,
        "flat gate": lambda m, x: m.c(F.silu(m.a(x.flatten(0, 1))).view(B, T, W) * m.b(x)),
    },
    {
        "sum": lambda m, x: m.c(F.silu(m.a(x)) + m.b(x)),
        "quotient": lambda m, x: m.c(F.silu(m.a(x)) / m.b(x)),
        "one projection": lambda m, x: m.c(F.silu(h := m.a(x)) * h),
        "shifted gate": lambda m, x: m.c((F.silu(m.a(x)) + 1) * m.b(x)),
        "after the product": lambda m, x: m.c(F.silu(m.a(x) * m.b(x))),
        "the first token's gate": lambda m, x: m.c(F.silu(m.a(x))[:, :1] * m.b(x)),
        "the gate before": lambda m, x: m.c(F.pad(F.silu(m.a(x)), (0, 0, 1, -1)) * m.b(x)),
        "a scrambled gate": lambda m, x: m.c(F.silu(m.a(x)).mT.reshape(B, T, W) * m.b(x)),
    },
)


def excited(pool=lambda x: x.mean((2, 3)), gate=torch.sigmoid, combine=torch.mul, axes=(2, 3)):
    def body(m, x):
        gates = gate(m.b(m.a(pool(x)).relu()))
        return combine(x, gates.unsqueeze(axes[0]).unsqueeze(axes[1]))

    return body


def by_convolutions(m, x):
    hidden = F.conv2d(F.adaptive_avg_pool2d(x, 1), m.a.weight[..., None, None], m.a.bias).relu()
    return F.conv2d(hidden, m.b.weight[..., None, None], m.b.bias).sigmoid().expand_as(x) * x


SQUEEZE_EXCITE = Claim(
    "squeeze and excitation",
    "squeeze_excite",
    {"channels": 8, "width": 4},
    lambda: linears("a", 8, 4) | linears("b", 4, 8),
    {
        "mean": excited(),
        "two means": excited(lambda x: x.mean(3).mean(2)),
        "pooling": excited(lambda x: F.avg_pool2d(x, 8).flatten(1)),
        "sum": excited(lambda x: x.flatten(2).sum(-1) / 64),
        "convolutions": by_convolutions,
    },
    {
        "means of rows": excited(lambda x: x.mean((1, 3))),
        "gates for rows": excited(axes=(1, 3)),
        "one pixel": excited(lambda x: x[:, :, 0, 0]),
        "a corner": excited(lambda x: x[:, :, :2, :2].mean((2, 3))),
        "added": excited(combine=torch.add),
        "divided": excited(combine=torch.div),
    },
    ((B, 8, 8, 8),),
)


def shuffled(move):
    return lambda m, x: m.b(move(m.a(x)).reshape(B, 12, 6, 6))


SHUFFLE = Claim(
    "channel shuffle",
    "channel_shuffle",
    {"groups": 3},
    lambda: {"a": nn.Conv2d(3, 12, 1), "b": nn.Conv2d(12, 12, 1, groups=3)},
    {
        "transpose": shuffled(lambda x: x.view(B, 3, 4, 6, 6).transpose(1, 2)),
        "permute": shuffled(lambda x: x.view(B, 3, 4, 36).permute(0, 2, 1, 3).contiguous()),
        "movedim": shuffled(lambda x: x.unflatten(1, (3, 4)).movedim(1, 2)),
    },
    {
        "four groups": shuffled(lambda x: x.view(B, 4, 3, 6, 6).transpose(1, 2)),
        "pixels": shuffled(lambda x: x.view(B, 3, 4, 6, 6).transpose(3, 4)),
        "channels and rows": shuffled(lambda x: x.view(B, 3, 4, 6, 6).transpose(2, 3)),
        "nothing moves": shuffled(lambda x: x.view(B, 3, 4, 6, 6)),
    },
    ((B, 3, 6, 6),),
)


def cut(shape, order):
    return lambda m, x: m.a(x.view(B, 3, *shape).permute(0, *order).reshape(B, 16, 48))


def convolved(**settings):
    def body(m, x):
        return F.conv2d(x, m.a.weight.view(D, 3, 4, 4), m.a.bias, **settings).flatten(2).mT

    return body


PATCHES = Claim(
    "patch embedding",
    "patch_embedding",
    {"patch": [4, 4], "width": D},
    lambda: linears("a", 48),
    {
        "convolution": convolved(stride=4),
        "reshapes": cut((4, 4, 4, 4), (2, 4, 1, 3, 5)),
        "unfold": lambda m, x: m.a(F.unfold(x, 4, stride=4).mT),
        "unfolded axes": lambda m, x: m.a(
            x.unfold(2, 4, 4).unfold(3, 4, 4).permute(0, 2, 3, 1, 4, 5).reshape(B, 16, 48)
        ),
    },
    {
        "overlapping": convolved(stride=2),
        "dilated": convolved(stride=4, dilation=2, padding=2),
        "2×8": lambda m, x: m.a(F.unfold(x, (2, 8), stride=(2, 8)).mT),
        "a grid of far pixels": cut((4, 4, 4, 4), (3, 5, 1, 2, 4)),
        "no permutation": cut((4, 4, 4, 4), (1, 2, 3, 4, 5)),
    },
    ((B, 3, 16, 16),),
)


def tables():
    return linears("ab") | {"e": nn.Embedding(64, D), "t": nn.Linear(D, 6 * D), "s": weight(6, D)}


def positioned(add):
    return lambda m, x: m.b(add(m, m.a(x)))


def by_a_table_of_shifts(m, x):
    shift, scale, *_ = (m.s + m.t(x.mean(1)).view(B, 6, D)).chunk(6, 1)
    return x * scale + shift


POSITIONS = Claim(
    "positions",
    "positions",
    {"table": "learned"},
    tables,
    {
        "lookup": positioned(lambda m, x: x + m.e(torch.arange(T))),
        "slice": positioned(lambda m, x: m.e.weight[None, :T] + x),
        "expanded": positioned(lambda m, x: x + m.e(torch.arange(T).expand(B, T))),
        "indexed": positioned(lambda m, x: x + m.e.weight[torch.arange(T)]),
        "counted by a sum": positioned(lambda m, x: x + m.e(torch.ones(B, T).long().cumsum(1) - 1)),
        "selected": positioned(lambda m, x: x + m.e.weight.index_select(0, torch.arange(T))),
    },
    {
        "one row": positioned(lambda m, x: x + m.e(torch.zeros(T, dtype=torch.long))),
        "one row, sliced": positioned(lambda m, x: x + m.e.weight[:1].expand(T, D)),
        "counted times zero": positioned(lambda m, x: x + m.e(torch.arange(T) * 0)),
        "rows of the batch": positioned(lambda m, x: x + m.e.weight[:B, None]),
        "multiplied": positioned(lambda m, x: x * m.e.weight[:T]),
        "shifts and scales": positioned(by_a_table_of_shifts),
        "spread over one token": positioned(lambda m, x: x[:, :1] + m.e.weight[:T]),
        "mixing weights": positioned(lambda m, x: x @ (x + m.e.weight[:T]).mT @ x),
        "one row, indexed": positioned(lambda m, x: x + m.e.weight[torch.zeros(T).long()]),
        "two rows in turn": positioned(lambda m, x: x + m.e.weight[torch.arange(T) % 2]),
        "times zero": positioned(lambda m, x: x + 0 * m.e.weight[:T]),
        "alpha zero": positioned(lambda m, x: torch.add(x, m.e.weight[:T], alpha=0)),
        "one row, scaled by ones": positioned(lambda m, x: x + m.e.weight[:1] * torch.ones(T, 1)),
    },
)


def waved(places=lambda: torch.arange(T), join=lambda a: torch.cat([a.sin(), a.cos()], -1)):
    return positioned(lambda m, x: x + join(places()[:, None] * torch.logspace(0, -2, D // 2)))


def written_in_halves(angles):
    table = torch.zeros(T, D)
    table[:, : D // 2], table[:, D // 2 :] = angles.sin(), angles.cos()
    return table


SINUSOIDS = Claim(
    "sinusoidal positions",
    "positions",
    {"table": "sinusoidal"},
    tables,
    {
        "joined": waved(),
        "written in halves": waved(join=written_in_halves),
        "counted by a sum": waved(lambda: torch.ones(T).cumsum(0) - 1),
    },
    {
        "one place for all": waved(lambda: torch.ones(T)),
        "tangents": waved(join=lambda a: (a.sin() / a.cos()).repeat(1, 2)),
        "squares that add up to 1": waved(
            join=lambda a: (a.sin() ** 2 + a.cos() ** 2).repeat(1, 2)
        ),
        "waves of weights": positioned(lambda m, x: x + (w := m.e.weight[:T]).sin() * w.cos()),
    },
)


def merged(product):
    return lambda m, x: F.linear(x, m.a.weight + 0.5 * product(m.c.weight, m.b.weight), m.a.bias)


ADAPTER = Claim(
    "adapter",
    "adapter",
    {"rank": 4},
    lambda: linears("ad") | linears("b", D, 4, False) | linears("c", 4, D, False),
    {
        "layers": lambda m, x: m.a(x) + m.c(m.b(x)) * 0.5,
        "products": lambda m, x: 0.5 * (x @ m.b.weight.T @ m.c.weight.T) + m.a(x),
        "alpha": lambda m, x: torch.add(m.a(x), m.c(m.b(x)), alpha=0.5),
        "merged": lambda m, x: F.linear(x, m.a.weight + 0.5 * m.c.weight @ m.b.weight, m.a.bias),
        "merged by einsum": merged(lambda up, down: torch.einsum("or,ri->oi", up, down)),
        "flat": lambda m, x: m.a(x) + m.c(m.b(x.flatten(0, 1)) / 2).view_as(x),
        "multiplied out": lambda m, x: m.a(x) + F.linear(x, m.c.weight @ m.b.weight * 0.5),
        "taken off": lambda m, x: m.a(x) - m.c(-0.5 * m.b(x)),
    },
    {
        "not linear": lambda m, x: m.a(x) + m.c(m.b(x).relu()),
        "multiplied": lambda m, x: m.a(x) * m.c(m.b(x)),
        "another input": lambda m, x: m.a(x) + m.c(m.b(m.d(x).tanh())),
        "tokens rolled": lambda m, x: m.a(x) + m.c(m.b(x.roll(1, 1))),
        "full rank": lambda m, x: m.a(x) + m.d(x),
        "times zero": lambda m, x: m.a(x) + 0 * m.c(m.b(x)),
        "without the layer": lambda m, x: 0 * m.a(x) + m.c(m.b(x)),
        "scrambled input": lambda m, x: m.a(x) + m.c(m.b(x.mT.reshape(B, T, D))),
        "scrambled result": lambda m, x: m.a(x) + m.c(m.b(x)).mT.reshape(B, T, D),
        "rounded": lambda m, x: m.a(x) + m.c(m.b(x).long().float()),
        "gated by the data": lambda m, x: m.a(x) + m.c(m.b(x)) * x.mean(),
        "two pairs, multiplied": lambda m, x: m.a(x) + F.linear(x, (m.c.weight @ m.b.weight) ** 2),
        "merged and scrambled": merged(lambda up, down: (up @ down).view(4, 6, D).mT.reshape(D, D)),
    },
)

CLAIMS = [MLP, GATED_MLP, SQUEEZE_EXCITE, SHUFFLE, PATCHES, POSITIONS, SINUSOIDS, ADAPTER]
