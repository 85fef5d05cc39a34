"""Loops and recurrences, which carry a state from token to token."""

import torch
import torch.nn.functional as F

from benchmarks.mutations.judging import B, Claim, D, T, linears, weight


def looped(tokens, carries=True):
    def body(m, x):
        state = first = torch.zeros(B, D)
        for token in tokens(x):
            state = torch.tanh(m.a(token) + m.b(state if carries else first))
        return state

    return body


def with_an_unused_state(m, x):
    results, state = [], torch.zeros(B, D)
    for token in x.unbind(1):
        m.b(state)
        results.append(state := m.a(token).tanh())
    return torch.stack(results).sum(0)


def over_features(m, x):
    features, state = m.a(x)[..., :T], torch.zeros(B, D)
    for at in range(T):
        state = torch.tanh(m.b(state) + features[:, :1, at])
    return state


def doubling(m, x):
    for _ in range(T):
        x = torch.tanh(m.a(x)).repeat(1, 2, 1)[:, : x.shape[1] + 2]
    return x


LOOP = Claim(
    "loop over time",
    "loop",
    {"title": "Loop over time", "steps": T},
    lambda: linears("ab"),
    {
        "unbind": looped(lambda x: x.unbind(1)),
        "indexed": looped(lambda x: (x[:, at] for at in range(T))),
        "time first": looped(lambda x: x.transpose(0, 1)),
        "split": looped(lambda x: (part.squeeze(1) for part in x.split(1, 1))),
        "selected": looped(lambda x: (x.select(1, at) for at in range(T))),
        "narrowed": looped(lambda x: (x.narrow(1, at, 1)[:, 0] for at in range(T))),
    },
    {
        "no state": looped(lambda x: x.unbind(1), carries=False),
        "one token again and again": looped(lambda x: (x[:, 0] for _ in range(T))),
        "every other token": looped(lambda x: x[:, ::2].unbind(1)),
        "upsampling": doubling,
        "out of order": looped(lambda x: (x[:, at * 7 % T] for at in range(T))),
        "it sticks at the fifth": looped(lambda x: (x[:, min(at, 4)] for at in range(T))),
        "an unused state": with_an_unused_state,
        "over features": over_features,
    },
)


def selective(update=lambda decay, state, new: decay * state + new, fade=torch.exp):
    def body(m, x):
        value, gate = m.a(x).chunk(2, -1)
        step, into, out_of = F.softplus(m.b(value)), m.c(value), m.d(value)
        state, results = torch.zeros(B, D, 4), []
        for at in range(T):
            size = step[:, at, :, None]
            new = size * into[:, at, None] * value[:, at, :, None]
            state = update(fade(size * -m.f.exp()), state, new)
            results.append((state * out_of[:, at, None]).sum(-1))
        return m.e(torch.stack(results, 1) * F.silu(gate))

    return body


STATE_SPACE = Claim(
    "state space",
    "recurrence",
    {"rule": "state_space", "state": [4]},
    lambda: linears("be") | linears("cd", D, 4) | linears("a", D, 2 * D) | {"f": weight(D, 4)},
    {
        "plain": selective(),
        "turned round": selective(lambda decay, state, new: new + state * decay),
        "addcmul": selective(lambda decay, state, new: torch.addcmul(new, decay, state)),
    },
    {
        "no state": selective(lambda decay, state, new: decay * new + new),
        "nothing fades": selective(lambda decay, state, new: state + decay * new),
        "squashed": selective(lambda decay, state, new: (decay * state + new).tanh()),
        "the state grows": selective(fade=lambda exponent: (-exponent / 100).exp()),
    },
)

HEADS, SIZE = 3, 8


def by_head(x):
    return x.view(B, T, HEADS, -1).transpose(1, 2)


def fading(exponents):
    """How much of each token is left at each later one."""
    totals = exponents.cumsum(-1)
    later = torch.ones(T, T, dtype=torch.bool).triu(1)
    return (totals[..., :, None] - totals[..., None, :]).masked_fill(later, -torch.inf).exp()


def by_segments(exponents):
    rows = exponents[..., None].expand(B, HEADS, T, T).tril(-1)
    return rows.cumsum(-2).exp().tril()


def unmasked(exponents):
    totals = exponents.cumsum(-1)
    return (totals[..., :, None] - totals[..., None, :]).clamp(max=0).exp()


def from_the_start(exponents):
    return exponents.cumsum(-1).exp()[..., None].expand(B, HEADS, T, T).tril()


def chunked(fade=fading, rate=lambda m: -m.f.exp(), is_scaled=True):
    def body(m, x):
        step = F.softplus(m.b(x)).mT
        values = by_head(m.a(x)) * step[..., None] if is_scaled else by_head(m.a(x))
        scores = by_head(m.d(x)) @ by_head(m.c(x)).mT
        mixed = (scores * fade(step * rate(m)[:, None])) @ values
        return m.e(mixed.transpose(1, 2).flatten(2))

    return body


def scan_parts():
    return linears("acde") | linears("bg", D, HEADS) | {"f": weight(HEADS)}


CHUNKED = Claim(
    "chunked state space",
    "recurrence",
    {"rule": "state_space", "heads": HEADS},
    scan_parts,
    {"differences": chunked(), "segments": chunked(by_segments)},
    {
        "it sees the future": chunked(unmasked),
        "the state grows": chunked(rate=lambda m: m.f.exp() / 100),
        "no state": chunked(lambda exponents: fading(exponents) * torch.eye(T)),
        "fades from the start": chunked(from_the_start),
        "sums over the heads": chunked(
            lambda e: e.cumsum(1).exp()[..., None] * torch.ones(T, T).tril()
        ),
        "the step scales nothing": chunked(is_scaled=False),
    },
)


def solved(overlaps, values):
    return torch.linalg.solve_triangular(overlaps, values, upper=False, unitriangular=True)


def solved_by_rows(overlaps, values):
    inverse = -overlaps.tril(-1)
    for at in range(1, T):
        row, above = inverse[..., at, :at].clone(), inverse[..., :at, :at].clone()
        inverse[..., at, :at] = row + (row.unsqueeze(-1) * above).sum(-2)
    return (inverse + torch.eye(T)) @ values


def delta(solve=solved, fade=fading):
    def body(m, x):
        keys = F.normalize(by_head(m.c(x)), dim=-1)
        share = m.g(x).sigmoid().mT[..., None]
        left = fade(F.softplus(m.b(x)).mT * -m.f.exp()[:, None])
        news = solve((share * keys) @ keys.mT * left, share * by_head(m.a(x)))
        # What an empty state would have predicted, as the first of several chunks has it.
        news = news - keys @ torch.zeros(SIZE, SIZE)
        return m.e((by_head(F.silu(m.d(x))) @ keys.mT * left @ news).transpose(1, 2).flatten(2))

    return body


DELTA = Claim(
    "chunked delta rule",
    "recurrence",
    {"rule": "delta"},
    scan_parts,
    {"solved": delta(), "solved by rows": delta(solved_by_rows)},
    {
        "nothing is corrected": delta(lambda overlaps, values: values),
        "it sees the future": delta(fade=unmasked),
    },
)


def in_logarithms(total=lambda logs: logs.logcumsumexp(1), axis=1):
    def body(m, x):
        faded = (-F.softplus(m.a(x))).cumsum(axis)
        return m.e((faded + total(F.logsigmoid(m.c(x)) - faded)).exp())

    return body


GATED = Claim(
    "gated recurrence",
    "recurrence",
    {"rule": "gated"},
    scan_parts,
    {"in logarithms": in_logarithms()},
    {
        "no state": in_logarithms(lambda logs: logs),
        "it sees the future": in_logarithms(lambda logs: logs.logsumexp(1, keepdim=True)),
        "fades along the features": in_logarithms(axis=2),
    },
)

CLAIMS = [LOOP, STATE_SPACE, CHUNKED, DELTA, GATED]
