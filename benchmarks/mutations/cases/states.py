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
    },
    {
        "no state": looped(lambda x: x.unbind(1), carries=False),
        "one token again and again": looped(lambda x: (x[:, 0] for _ in range(T))),
        "every other token": looped(lambda x: x[:, ::2].unbind(1)),
        "upsampling": doubling,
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

CLAIMS = [LOOP, STATE_SPACE]
