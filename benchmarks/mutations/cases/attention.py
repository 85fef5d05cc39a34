"""Attention: with a softmax, additive, linear, and over the edges of a graph."""

import math

import torch
import torch.nn.functional as F

from benchmarks.mutations.judging import B, Claim, D, T, linears, weight

H, S = 4, 6
sdpa = F.scaled_dot_product_attention


def heads(x):
    return x.view(B, T, H, S).transpose(1, 2)


def attention(name, kind, says, spellings, mutations):
    """A claim about a function of Q, K and V, which stands between their projections."""

    def placed(core):
        def body(m, x):
            mixed = core(heads(m.a(x)), heads(m.b(x)), heads(m.c(x)))
            return m.d(mixed.transpose(1, 2).flatten(2))

        return body

    both = [{key: placed(core) for key, core in each.items()} for each in (spellings, mutations)]
    return Claim(name, kind, says, lambda: linears("abcd"), *both)


def scores(q, k):
    return q @ k.mT / math.sqrt(S)


def behind():
    """How far each key lies behind each query."""
    return torch.arange(T)[:, None] - torch.arange(T)


def hiding(hidden, fill=-math.inf):
    return lambda q, k, v: scores(q, k).masked_fill(hidden(), fill).softmax(-1) @ v


def from_a_floor(floor):
    return lambda q, k, v: (s := scores(q, k)).masked_fill(s < floor(s), -1e9).softmax(-1) @ v


def sloped(slopes):
    return lambda q, k, v: (scores(q, k) - slopes()[:, None, None] * behind().abs()).softmax(-1) @ v


def in_blocks(size):
    """Each block of queries meets its own keys, and those of the blocks before and after it."""

    def around(x):
        return F.pad(x, (0, 0, size, size)).unfold(2, 3 * size, size).mT

    def core(q, k, v):
        seen = (size + torch.arange(size)[:, None] - torch.arange(3 * size)).abs() < size
        blocks = scores(q.unflatten(2, (-1, size)), around(k)).masked_fill(~seen, -1e9)
        return (blocks.softmax(-1) @ around(v)).flatten(2, 3)

    return core


def only_first_head():
    return (behind() < 0) & (torch.arange(H) == 0)[:, None, None]


SOFTMAX = [
    attention(
        "attention",
        "attention",
        {"heads": H, "head_size": S},
        {
            "fused": sdpa,
            "matmul": lambda q, k, v: scores(q, k).softmax(-1) @ v,
            "transposed": lambda q, k, v: scores(k, q).softmax(-2).mT @ v,
            "einsum": lambda q, k, v: torch.einsum(
                "bhij,bhjd->bhid", torch.einsum("bhid,bhjd->bhij", q * S**-0.5, k).softmax(-1), v
            ),
        },
        {
            "softmax over queries": lambda q, k, v: scores(q, k).softmax(-2) @ v,
            "softmax over heads": lambda q, k, v: scores(q, k).softmax(1) @ v,
            "weights transposed": lambda q, k, v: scores(q, k).softmax(-1).mT @ v,
            "sigmoid": lambda q, k, v: scores(q, k).sigmoid() @ v,
        },
    ),
    attention(
        "scaled attention",
        "attention_core",
        {"title": "Scaled dot-product attention"},
        {
            "fused": sdpa,
            "scores": lambda q, k, v: scores(q, k).softmax(-1) @ v,
            "queries": lambda q, k, v: (q * S**-0.5 @ k.mT).softmax(-1) @ v,
            "queries, fused": lambda q, k, v: sdpa(q * S**-0.5, k, v, scale=1.0),
        },
        {
            "a factor outside": lambda q, k, v: sdpa(q := q / 3, k, v, scale=1.0) + q,
            "no scale": lambda q, k, v: (q @ k.mT).softmax(-1) @ v,
            "scale of 1": lambda q, k, v: sdpa(q, k, v, scale=1.0),
            "times 1": lambda q, k, v: (q @ k.mT * 1.0).softmax(-1) @ v,
        },
    ),
    attention(
        "causal attention",
        "attention",
        {"causal": True},
        {
            "flag": lambda q, k, v: sdpa(q, k, v, is_causal=True),
            "mask": lambda q, k, v: sdpa(q, k, v, behind() >= 0),
            "filled": hiding(lambda: torch.ones(T, T).triu(1).bool()),
            "added": lambda q, k, v: sdpa(q, k, v, torch.full((T, T), -1e9).triu(1)),
            "where": lambda q, k, v: torch.where(behind() < 0, -1e9, scores(q, k)).softmax(-1) @ v,
        },
        {
            "only the future": hiding(lambda: behind() > 0),
            "mask turned round": lambda q, k, v: sdpa(q, k, v, behind() <= 0),
            "one ahead": hiding(lambda: behind() < -1),
            "filled with 0": hiding(lambda: behind() < 0, 0.0),
            "the next block too": in_blocks(2),
            "first head only": hiding(only_first_head),
            "where turned round": lambda q, k, v: (
                torch.where(behind() < 0, scores(q, k), -1e9).softmax(-1) @ v
            ),
        },
    ),
    attention(
        "windowed attention",
        "attention",
        {"window": 4},
        {
            "filled": hiding(lambda: (behind() < 0) | (behind() >= 4)),
            "band": lambda q, k, v: sdpa(q, k, v, torch.ones(T, T).tril().triu(-3).bool()),
        },
        {
            "one more": hiding(lambda: (behind() < 0) | (behind() > 4)),
            "and the first key": hiding(
                lambda: (behind() < 0) | ((behind() >= 4) & (torch.arange(T) > 0))
            ),
            "open ahead": hiding(lambda: behind() >= 4),
        },
    ),
    attention(
        "attention to all keys",
        "attention",
        {"window": None},
        {"fused": sdpa, "matmul": lambda q, k, v: scores(q, k).softmax(-1) @ v},
        {
            "the best four": from_a_floor(lambda s: s.topk(4).values[..., -1:]),
            "those near the best": from_a_floor(lambda s: s.amax(-1, keepdim=True) - 0.5),
            "those above a number": from_a_floor(lambda s: -0.5),
        },
    ),
    attention(
        "attention with slopes",
        "attention",
        {"bias": True},
        {
            "powers": sloped(lambda: 0.5 ** torch.arange(1.0, H + 1)),
            "listed": sloped(lambda: torch.tensor([1 / 2, 1 / 4, 1 / 8, 1 / 16])),
        },
        {"no slopes": sdpa},
    ),
]


def positive(x):
    return F.elu(x) + 1


def kernelised(mix, total=lambda q, k: q @ k.sum(2)[..., None]):
    def core(q, k, v):
        q, k = positive(q), positive(k)
        return mix(q, k, v) / total(q, k)

    return core


def by_one_einsum(q, k, v):
    q, k = positive(q), positive(k)
    summary = torch.einsum("bhsd,bhsv->bhdv", k, v)
    share = 1 / torch.einsum("bhld,bhd->bhl", q, k.sum(2))
    return torch.einsum("bhld,bhdv,bhl->bhlv", q, summary, share)


LINEAR = attention(
    "linear attention",
    "linear_attention",
    {"heads": H, "head_size": S},
    {
        "matmul": kernelised(lambda q, k, v: q @ (k.mT @ v)),
        "transposed": kernelised(lambda q, k, v: ((v.mT @ k) @ q.mT).mT),
        "einsum": by_one_einsum,
    },
    {
        "softmax between": kernelised(lambda q, k, v: q @ (k.mT @ v).softmax(-1)),
        "no sum over tokens": kernelised(lambda q, k, v: q * (k * v)),
        "squashed summary": kernelised(lambda q, k, v: q @ (k.mT @ v).tanh()),
        "queries added": kernelised(lambda q, k, v: q + (k.mT @ v).sum(2, keepdim=True)),
    },
)


def additive(combine=torch.add, curve=torch.tanh, dim=1, mix=lambda w, x: (w * x).sum(1)):
    def body(m, x, y):
        return mix(m.c(curve(combine(m.a(y)[:, None], m.b(x)))).softmax(dim), x)

    return body


ADDITIVE = Claim(
    "additive attention",
    "additive_attention",
    {"width": 16},
    lambda: linears("ab", D, 16) | linears("c", 16, 1),
    {
        "sum": additive(),
        "bmm": additive(mix=lambda w, x: torch.bmm(w.mT, x)[:, 0]),
        "einsum": additive(mix=lambda w, x: torch.einsum("bt,btd->bd", w.squeeze(-1), x)),
    },
    {
        "product": additive(torch.mul),
        "softmax over the batch": additive(dim=0),
        "sum over features": additive(mix=lambda w, x: (w * x).sum(2)),
        "weights added": additive(mix=lambda w, x: (w + x).sum(1)),
    },
    ((B, T, D), (B, D)),
)

NODES, EDGES = 9, 31
GRAPH = ((NODES, D), lambda: torch.randint(NODES, (2, EDGES)))


def summed(messages, target):
    return messages.new_zeros(NODES, *messages.shape[1:]).index_add(0, target, messages)


def scattered(reduce):
    def gather(messages, target):
        places, empty = target[:, None].expand_as(messages), messages.new_zeros(NODES, D)
        if reduce == "sum":
            return empty.scatter_add_(0, places, messages)
        return empty.scatter_reduce(0, places, messages, reduce, include_self=False)

    return gather


def averaged(messages, target):
    return summed(messages, target) / summed(torch.ones(EDGES), target).clamp(min=1)[:, None]


def passing(collect, pick=lambda h, source: h[source], ends=(0, 1)):
    return lambda m, x, y: m.b(collect(pick(m.a(x), y[ends[0]]), y[ends[1]]))


def over_edges(normalise, combine=torch.mul):
    def body(m, x, y):
        source, target = y
        h = m.a(x).view(NODES, H, S)
        raw = F.leaky_relu((h * m.u).sum(-1)[source] + (h * m.v).sum(-1)[target]).clamp(max=30)
        shares = normalise(raw, source, target)
        return summed(combine(shares[..., None], h[source]), target).flatten(1)

    return body


def stable(raw, source, target):
    places = target[:, None].expand_as(raw)
    top = raw.new_zeros(NODES, H).scatter_reduce(0, places, raw, "amax", include_self=False)
    powers = (raw - top.index_select(0, target)).exp()
    return powers / (summed(powers, target) + 1e-16).index_select(0, target)


def shares(curve=torch.exp, by=1):
    return lambda raw, *ends: (e := curve(raw)) / summed(e, ends[by])[ends[by]]


MESSAGES = [
    Claim(
        "sum of messages",
        "message_passing",
        {"aggregation": "sum"},
        lambda: linears("ab"),
        {
            "index_add": passing(summed),
            "scatter_add": passing(scattered("sum"), lambda h, at: h.index_select(0, at)),
            "index_put": passing(
                lambda e, at: e.new_zeros(NODES, D).index_put((at,), e, accumulate=True)
            ),
        },
        {
            "mean": passing(averaged),
            "largest": passing(scattered("amax")),
            "back to the sender": passing(summed, ends=(0, 0)),
            "overwritten": passing(lambda e, at: e.new_zeros(NODES, D).index_put((at,), e)),
        },
        GRAPH,
    ),
    Claim(
        "mean of messages",
        "message_passing",
        {"aggregation": "mean"},
        lambda: linears("ab"),
        {"counted": passing(averaged), "scatter_reduce": passing(scattered("mean"))},
        {"sum": passing(summed), "halved": passing(lambda e, at: summed(e, at) / 2)},
        GRAPH,
    ),
    Claim(
        "attention over edges",
        "message_passing",
        {"attention": True, "heads": H},
        lambda: linears("a") | {"u": weight(H, S), "v": weight(H, S)},
        {"plain": over_edges(shares()), "stable": over_edges(stable)},
        {
            "over the sender's edges": over_edges(shares(by=0)),
            "over all edges": over_edges(lambda raw, *_: raw.softmax(0)),
            "not normalised": over_edges(lambda raw, *_: raw.sigmoid()),
            "shares added": over_edges(shares(), torch.add),
        },
        GRAPH,
    ),
]

CLAIMS = [*SOFTMAX, LINEAR, ADDITIVE, *MESSAGES]
