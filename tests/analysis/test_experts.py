import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.analysis.nameless import B, D, T, Thing, found_in, linears, weight

E, K, W = 6, 2, 32
ONE = 2 * D * W


def mlp(width=W):
    return nn.Sequential(nn.Linear(D, width, False), nn.GELU(), nn.Linear(width, D, False))


def route(m, x):
    return m.a(x).softmax(-1).topk(K)


def by_index(m, x):
    tokens = x.view(-1, D)
    weights, chosen = route(m, tokens)
    total = torch.zeros_like(tokens)
    for number, part in enumerate(m.b):
        rows, slots = torch.where(chosen == number)
        total.index_add_(0, rows, part(tokens[rows]) * weights[rows, slots, None])
    return total.view_as(x)


def by_mask(m, x):
    weights, chosen = route(m, x)
    total = torch.zeros_like(x)
    for slot in range(K):
        for number, part in enumerate(m.b):
            mask = chosen[..., slot] == number
            if mask.any():
                total[mask] += weights[..., slot][mask].unsqueeze(-1) * part(x[mask])
    return total


def spread(m, x):
    weights, chosen = route(m, x)
    return torch.zeros(B, T, E).scatter(-1, chosen, weights)


def all_then_weighed(m, x):
    weights = spread(m, x)
    return sum(part(x) * weights[..., number, None] for number, part in enumerate(m.b))


def stacked_then_gathered(m, x):
    results = torch.stack([part(x) for part in m.b], 2)
    weights, chosen = route(m, x)
    picked = results.gather(2, chosen[..., None].expand(B, T, K, D))
    return (picked * weights[..., None]).sum(2)


def by_einsum(m, x):
    hidden = F.gelu(torch.einsum("btd,edw->btew", x, m.c))
    return torch.einsum("bted,bte->btd", torch.einsum("btew,ewd->bted", hidden, m.d), spread(m, x))


def by_picked_weights(m, x):
    weights, chosen = route(m, x)
    hidden = F.gelu(torch.einsum("btd,btkdw->btkw", x, m.c[chosen]))
    return (torch.einsum("btkw,btkwd->btkd", hidden, m.d[chosen]) * weights[..., None]).sum(2)


def by_slices_of_a_stack(m, x):
    tokens = x.view(-1, D)
    weights, chosen = route(m, tokens)
    total = torch.zeros_like(tokens)
    for number in range(E):
        rows, slots = torch.where(chosen == number)
        result = F.gelu(tokens[rows] @ m.c[number]) @ m.d[number]
        total = total.index_add(0, rows, result * weights[rows, slots, None])
    return total.view_as(x)


LOOPED = [by_index, by_mask, all_then_weighed, stacked_then_gathered]
STACKED = [by_einsum, by_picked_weights, by_slices_of_a_stack]


def mixture(body, spelling, **parts):
    if spelling in LOOPED:
        parts["b"] = nn.ModuleList(mlp() for _ in range(E))
    else:
        parts |= {"c": weight(E, D, W), "d": weight(E, W, D)}
    return Thing(body, a=nn.Linear(D, E), **parts)


@pytest.mark.parametrize("spelling", LOOPED + STACKED)
def test_experts_are_found_in_any_spelling(spelling):
    found = found_in(mixture(lambda m, x: m.f(x + spelling(m, x)), spelling, **linears("f")))
    assert found.kinds == ["experts"]
    found.says("experts", experts=E, active=K, width=W)
    assert found.facts["parameters"] - found.facts["active_parameters"] == (E - K) * ONE
    assert (found.one("expert").count, found.one("expert").is_parallel) == (E, True)
    assert found.one("router").settings == "top 2"
    linears_inside = {each.settings for each in found.all if each.kind == "linear"}
    assert linears_inside == ({f"{D}→{W}", f"{W}→{D}"} if spelling in STACKED else set())
    assert found.one("weighted_sum").title == "Weighted sum"
    residual = found.flow.operands[found.flow.steps[-1]][0][0]
    assert residual not in found.one("experts").ops


@pytest.mark.parametrize("spelling", [by_index, all_then_weighed, by_einsum])
def test_a_shared_expert_stands_beside_the_others(spelling):
    found = found_in(mixture(lambda m, x: spelling(m, x) + m.e(x), spelling, e=mlp(40)))
    found.says("experts", experts=E, active=K, shared_width=40)
    assert found.facts["parameters"] - found.facts["active_parameters"] == (E - K) * ONE


@pytest.mark.parametrize("tokens", [T, 1])
def test_a_switch_has_one_active_expert_even_if_no_other_ran(tokens):
    def body(m, x):
        best, chosen = m.a(x).softmax(-1).max(-1)
        total = torch.zeros_like(x)
        for number, part in enumerate(m.b):
            if (chosen == number).any():
                total[chosen == number] = part(x[chosen == number])
        return total * best[..., None]

    found_in(mixture(body, by_index), (1, tokens, D)).says("experts", experts=E, active=1)


def test_weighing_the_tokens_before_the_experts_is_not_hidden_as_routing():
    def body(m, x):
        hidden = F.gelu(
            torch.einsum("bted,edw->btew", x[:, :, None] * spread(m, x)[..., None], m.c)
        )
        return torch.einsum("btew,ewd->bted", hidden, m.d).sum(2)

    found = found_in(mixture(body, by_einsum))
    assert "mul" in found.op_names("experts")
    assert "mul" not in [found.flow.nodes[op].op for op in found.one("experts").routing]
    assert found.one("weighted_sum").title == "Sum"


def test_a_layer_that_runs_twice_has_its_experts_once():
    found = found_in(mixture(lambda m, x: by_einsum(m, x + by_einsum(m, x)), by_einsum))
    assert found.kinds == ["experts"] * 2
    assert found.facts["parameters"] - found.facts["active_parameters"] == (E - K) * ONE


def test_each_router_that_shares_the_experts_has_its_own_picks():
    def body(m, x):
        for router in (m.a, m.f):
            weights, chosen = router(x).softmax(-1).topk(K)
            gates = torch.zeros(B, T, E).scatter(-1, chosen, weights)
            x = x + (torch.stack([part(x) for part in m.b], -1) * gates[:, :, None]).sum(-1)
        return x

    found = found_in(mixture(body, by_index, f=nn.Linear(D, E)))
    assert found.facts["parameters"] - found.facts["active_parameters"] == (E - 2 * K) * ONE


def test_only_the_picks_that_are_used_count_as_active():
    def body(m, x):
        weights, chosen = (part[..., :K] for part in m.a(x).softmax(-1).topk(K + 1))
        hidden = F.gelu(torch.einsum("btd,btkdw->btkw", x, m.c[chosen]))
        return (torch.einsum("btkw,btkwd->btkd", hidden, m.d[chosen]) * weights[..., None]).sum(2)

    found_in(mixture(body, by_einsum)).says("experts", active=K)


def best_tokens(m, x):
    chosen = m.a(x).amax(-1).topk(3, 1).indices
    return m.e(x.gather(1, chosen[..., None].expand(B, 3, D)))


def sparse_code(m, x):
    values, chosen = m.a(x).topk(K)
    return x + m.g(torch.zeros(B, T, E).scatter(-1, chosen, values))


def feed_back(m, x):
    word = m.h(m.a(x).argmax(-1))
    return m.e(x + word) * m.f(x + word)


def one_gated_path(m, x):
    return m.e(x) * m.a(x).softmax(-1).topk(1).values


@pytest.mark.parametrize(
    "decoy", [lambda m, x: m.a(x).topk(K), best_tokens, sparse_code, feed_back, one_gated_path]
)
def test_a_topk_is_not_always_a_router(decoy):
    parts = {"e": mlp(), "f": mlp(), "g": nn.Linear(E, D), "h": nn.Embedding(E, D)}
    found = found_in(Thing(decoy, a=nn.Linear(D, E), **parts))
    assert "Router" not in found.titles
    assert found.facts["active_parameters"] == found.facts["parameters"]
