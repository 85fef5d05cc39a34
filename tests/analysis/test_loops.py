import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.analysis.nameless import B, D, T, Thing, found_in, linears, weight
from tests.papers import Unrolled


def by_cell(m, x):
    state = x.new_zeros(B, D)
    for step in range(T):
        state = m.c(x[:, step], state)
    return state


def by_hand(m, x):
    state, results = torch.zeros(B, D), []
    for token in x.unbind(1):
        state = torch.tanh(m.a(token) + m.b(state))
        results.append(state)
    return torch.stack(results, 1)


def into_a_buffer(m, x):
    state, results = torch.zeros(B, D), torch.zeros(B, T, D)
    for step in range(T):
        state = 0.9 * state + x[:, step]
        results[:, step] = state
    return results


def looped(body):
    return Thing(body, **linears("abde"), c=nn.GRUCell(D, D))


@pytest.mark.parametrize("body", [by_cell, by_hand])
def test_a_loop_over_time_has_its_count_and_its_state(body):
    found = found_in(looped(body))
    found.says("loop", steps=T, states=[[B, D]])
    loop = found.one("loop")
    assert (loop.title, loop.count, len(loop.copies)) == ("Loop over time", T, T)
    assert loop.lines == (f"carries a state {B}×{D}",)
    assert len(set(map(len, loop.copies))) == 1


def test_a_loop_that_writes_into_a_buffer_carries_only_its_state():
    loop = found_in(looped(into_a_buffer)).one("loop")
    assert loop.facts["states"] == [[B, D]]
    assert loop.count == T


def test_generating_is_a_loop_whose_state_grows():
    def body(m, ids):
        for _ in range(5):
            scores = m.b(m.a(ids).mean(1))
            ids = torch.cat([ids, scores.argmax(-1, keepdim=True)], 1)
        return ids

    model = Thing(body, a=nn.Embedding(30, D), b=nn.Linear(D, 30))
    found = found_in(model, torch.zeros(B, 3, dtype=torch.long))
    assert found.kinds == ["loop"]
    assert (found.one("loop").count, found.one("loop").lines) == (5, ("carries a growing state",))


def test_a_decoder_that_attends_to_keys_made_once_is_one_loop():
    def body(m, x, y):
        keys, state = m.a(y), x.new_zeros(B, D)
        for token in x.unbind(1):
            context = (m.b(token + state)[:, None] @ keys.mT).softmax(-1) @ y
            state = m.c(context[:, 0], state)
        return state

    found = found_in(looped(body), (B, T, D), (B, 7, D))
    assert found.kinds == ["loop"] + ["attention"] * T


def shared_layers(m, x):
    for _ in range(6):
        x = x + m.a(x).relu()
    return x


def each_by_itself(m, x):
    return torch.stack([m.a(x[:, step]).relu() for step in range(T)])


def different_layers(m, x):
    state = x[:, 0]
    for step, layer in enumerate((m.a, m.b, m.d, m.e)):
        state = layer(state + x[:, step])
    return state


@pytest.mark.parametrize("decoy", [shared_layers, each_by_itself, different_layers])
def test_a_repeat_is_not_always_a_loop_over_time(decoy):
    assert found_in(looped(decoy)).kinds == []


def selective(m, x):
    value, gate = m.a(x).chunk(2, -1)
    step, into, out_of = F.softplus(m.b(value)), m.c(value), m.d(value)
    state, results = torch.zeros(B, D, 4), []
    for at in range(T):
        decay = torch.exp(step[:, at, :, None] * -m.f.exp())
        state = decay * state + step[:, at, :, None] * into[:, at, None] * value[:, at, :, None]
        results.append((state * out_of[:, at, None]).sum(-1))
    return x + m.e(torch.stack(results, 1) * F.silu(gate))


def test_a_state_that_fades_by_a_learned_step_is_a_selective_state_space():
    parts = linears("be") | linears("cd", D, 4) | {"a": nn.Linear(D, 2 * D), "f": weight(D, 4)}
    found = found_in(Thing(selective, **parts))
    assert found.kinds == ["recurrence", "loop"]
    found.says("recurrence", rule="state_space", state=[4], width=D)


def test_a_decay_without_a_state_is_no_recurrence():
    model = Thing(lambda m, x: m.b(x * torch.exp(-F.softplus(m.a(x)))), **linears("ab"))
    assert "recurrence" not in found_in(model).kinds


def test_a_round_starts_where_its_input_is_joined_to_the_state():
    found = found_in(Unrolled(), (B, 6, 32))
    found.says("loop", steps=6, states=[[B, 64], [B, 64]])
    assert len(set(map(len, found.one("loop").copies))) == 1
