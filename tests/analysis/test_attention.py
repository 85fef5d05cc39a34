import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sphinx_modelgraph import trace
from tests.analysis.nameless import B, D, Found, T, Thing, found_in, linears, weight

H, S = 4, 6
sdpa = F.scaled_dot_product_attention


def heads(x):
    return x.view(x.shape[0], x.shape[1], -1, S).transpose(1, 2)


def merged(x):
    return x.transpose(1, 2).flatten(2)


def attention(core, turn=lambda m, x: x, kv=D, **parts):
    def body(m, x):
        q, k, v = turn(m, heads(m.a(x))), turn(m, heads(m.b(x))), heads(m.c(x))
        return x + m.d(merged(core(m, q, k, v)))

    return Thing(body, **linears("ad"), **linears("bc", D, kv), **parts)


def by_hand(hide=lambda m, scores: scores):
    return lambda m, q, k, v: hide(m, q @ k.transpose(-1, -2) / math.sqrt(S)).softmax(-1) @ v


def with_own_softmax(m, q, k, v):
    scores = q @ k.mT
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True) @ v


def with_heads_in_the_batch(m, q, k, v):
    q, k, v = (x.reshape(B * H, T, S) for x in (q, k, v))
    return torch.bmm(F.softmax(torch.bmm(q * 0.4, k.transpose(1, 2)), dim=2), v).view(B, H, T, S)


CORES = {
    "fused": lambda m, q, k, v: sdpa(q, k, v),
    "fused, after scaling Q": lambda m, q, k, v: sdpa(q * 0.4, k, v, scale=1.0),
    "matmul": by_hand(),
    "einsum": lambda m, q, k, v: torch.einsum(
        "...ij,...jd->...id", torch.einsum("bhid,bhjd->bhij", q, k).softmax(-1), v
    ),
    "transposed": lambda m, q, k, v: (k @ q.mT).softmax(-2).mT @ v,
    "softmax layer": lambda m, q, k, v: m.e(q @ k.mT) @ v,
    "own softmax": with_own_softmax,
    "bmm": with_heads_in_the_batch,
}


@pytest.mark.parametrize("core", CORES)
def test_attention_is_found_in_any_spelling(core):
    found = found_in(attention(CORES[core], e=nn.Softmax(-1)))
    found.says("attention", heads=H, kv_heads=H, head_size=S, causal=False, window=None)
    found.says("attention", cross=False, rotary=False)
    said = found.one("attention_core")
    entering = [word for (maker, _), word in said.operands.items() if maker not in said.ops]
    assert sorted(entering) == ["K", "Q", "V"]
    assert found.op_names("attention").count("linear") == 4
    assert "add" not in found.op_names("attention")


def test_fx_traces_show_attention_too():
    found = found_in(attention(CORES["matmul"]).eval(), tracer="fx")
    found.says("attention", heads=H, head_size=S)


def test_a_fused_projection_is_inside():
    def body(m, x):
        q, k, v = m.a(x).view(B, T, 3, H, S).permute(2, 0, 3, 1, 4)
        return m.d(merged(sdpa(q, k, v, is_causal=True)))

    found = found_in(Thing(body, a=nn.Linear(D, 3 * D), d=nn.Linear(D, D)))
    found.says("attention", heads=H, kv_heads=H, causal=True)
    assert found.op_names("attention").count("linear") == 2


def test_heads_that_are_modules_of_their_own_make_one_attention():
    def head(m, x):
        return (m.a(x) @ m.b(x).mT * 0.4).softmax(-1) @ m.c(x)

    parts = nn.ModuleList(Thing(head, **linears("abc", D, S)) for _ in range(H))
    model = Thing(lambda m, x: m.d(torch.cat([h(x) for h in m.e], -1)), e=parts, **linears("d"))
    found = found_in(model)
    found.says("attention", heads=H, kv_heads=H, head_size=S, window=None)
    assert found.op_names("attention").count("linear") == 3 * H + 1


def grouped(m, q, k, v):
    scores = torch.einsum("bgrid,bgjd->bgrij", q.unflatten(1, (2, 2)), k)
    return torch.einsum("bgrij,bgjd->bgrid", scores.softmax(-1), v).flatten(1, 2)


@pytest.mark.parametrize(
    "core",
    [
        lambda m, q, k, v: sdpa(q, k, v, enable_gqa=True),
        lambda m, q, k, v: sdpa(q, k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)),
        lambda m, q, k, v: by_hand()(m, q, k.repeat(1, 2, 1, 1), v.repeat(1, 2, 1, 1)),
        lambda m, q, k, v: sdpa(q, k[:, [0, 0, 1, 1]], v[:, [0, 0, 1, 1]]),
        grouped,
    ],
)
def test_shared_kv_heads_are_counted(core):
    found_in(attention(core, kv=2 * S)).says("attention", heads=H, kv_heads=2)


def distance():
    return torch.arange(T)[:, None] - torch.arange(T)


def future():
    return torch.full((T, T), -1e9).triu(1)


def hiding(hidden):
    return by_hand(lambda m, scores: scores.masked_fill(hidden(), -math.inf))


MASKS = {
    "triangle": (hiding(lambda: torch.ones(T, T).triu(1).bool()), True, None),
    "added": (by_hand(lambda m, s: s + future()), True, None),
    "where": (by_hand(lambda m, s: torch.where(distance() >= 0, s, -1e9)), True, None),
    "short window": (hiding(lambda: (distance() < 0) | (distance() >= 4)), True, 4),
    "long window": (hiding(lambda: (distance() < 0) | (distance() >= 512)), True, 512),
    "long, inclusive": (hiding(lambda: (distance() < 0) | (distance() > 512)), True, 513),
    "long, by triu": (hiding(lambda: torch.ones(T, T).tril().triu(-99) == 0), True, 100),
    "both sides": (lambda m, q, k, v: sdpa(q, k, v, distance().abs() <= 2), False, 5),
    "long, both sides": (lambda m, q, k, v: sdpa(q, k, v, distance().abs() < 64), False, "unknown"),
    "a bias that ends": (
        by_hand(lambda m, s: s + torch.rand(T, T).masked_fill(distance() >= 512, 0.0) + future()),
        True,
        None,
    ),
    "the future alone": (lambda m, q, k, v: sdpa(q, k, v, distance() < 0), False, "unknown"),
    "half of the heads look ahead": (
        lambda m, q, k, v: sdpa(q, k, v, torch.stack([distance() >= 0, distance() <= 0] * 2)),
        False,
        "unknown",
    ),
    "two masks": (
        by_hand(lambda m, s: (s + future()).masked_fill(distance() >= 4, -math.inf)),
        True,
        4,
    ),
    "no end": (hiding(lambda: (distance() < 0) | (distance() >= math.inf)), True, None),
    "chunks": (
        hiding(lambda: (distance() < 0) | (distance() > torch.arange(T)[:, None] % 5)),
        True,
        "unknown",
    ),
    "irregular": (hiding(lambda: distance() % 3 == 1), False, "unknown"),
}


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_tells_what_a_query_sees(mask):
    core, causal, window = MASKS[mask]
    found_in(attention(core)).says("attention", causal=causal, window=window)


@pytest.mark.parametrize("side", [32, 1024])
@pytest.mark.parametrize("window", [None, 20])
def test_a_stored_mask_is_read_even_if_it_is_too_large_to_build(side, window):
    def build():
        seen = torch.tril(torch.ones(side, side))
        seen = seen - seen.tril(-window) if window else seen
        core = by_hand(lambda m, scores: scores.masked_fill(m.e[:, :, :T, :T] == 0, -math.inf))
        seen = seen.view(1, 1, side, side)
        return attention(core, e=seen.clone().copy_(seen))

    Found(trace(build, input=f"{B},{T},{D}").graph).says("attention", causal=True, window=window)


def test_a_large_mask_that_was_changed_by_hand_is_not_guessed():
    def build():
        seen = torch.ones(1024, 1024).tril()
        seen[:, :4].fill_(1)
        core = by_hand(lambda m, scores: scores.masked_fill(m.e[:T, :T] == 0, -math.inf))
        return attention(core, e=seen)

    found = Found(trace(build, input=f"{B},{T},{D}").graph)
    found.says("attention", causal="unknown", window="unknown")


@pytest.mark.parametrize(("name", "window"), [("sliding_window", 4096), ("window", "unknown")])
def test_a_window_longer_than_the_run_is_read_from_a_conventional_attribute(name, window):
    model = attention(lambda m, q, k, v: sdpa(q, k, v, is_causal=True), **{name: 4096})
    found_in(model).says("attention", window=window)


def test_a_window_beside_keys_that_every_query_sees_is_not_stated():
    def core(m, q, k, v):
        near = (distance() >= 0) & (distance() < 4)
        k, v = (torch.cat([m.e.expand(B, H, 3, S), x], 2) for x in (k, v))
        return sdpa(q, k, v, F.pad(near, (3, 0), value=True))

    found_in(attention(core, e=weight(3, S))).says("attention", causal=True, window="unknown")


@pytest.mark.parametrize(
    ("core", "title"),
    [
        (CORES["fused"], "Scaled dot-product attention"),
        (CORES["matmul"], "Scaled dot-product attention"),
        (CORES["einsum"], "Dot-product attention"),
        (lambda m, q, k, v: sdpa(q, k, v, scale=1.0), "Dot-product attention"),
        (lambda m, q, k, v: (q @ k.mT * 1.0).softmax(-1) @ v, "Dot-product attention"),
    ],
)
def test_attention_is_called_scaled_only_if_it_is(core, title):
    assert found_in(attention(core)).one("attention_core").title == title


def test_scores_that_are_squashed_are_said_to_be_capped():
    found = found_in(attention(by_hand(lambda m, s: 50 * (s / 50).tanh())))
    found.says("attention", capped=True)
    assert found.one("attention_core").lines == ("capped scores",)


def test_a_core_with_a_layer_across_its_heads_says_so():
    def core(m, q, k, v):
        return m.e((q @ k.mT).softmax(-1).movedim(1, -1)).movedim(-1, 1) @ v

    found = found_in(attention(core, e=nn.Linear(H, H)))
    assert found.one("attention_core").lines == ("mixed weights",)


def test_an_axis_of_chunks_is_not_counted_as_heads():
    def core(m, q, k, v):
        q, k, v = (x.reshape(B * H, 2, T // 2, S) for x in (q, k, v))
        return sdpa(q, k, v).reshape(B, H, T, S)

    found_in(attention(core)).says("attention", heads=H, kv_heads=H, window="unknown")


def test_two_streams_that_attend_to_each_other_and_themselves_are_joint():
    def body(m, x, y):
        q, k, v = (
            torch.cat([heads(getattr(m, a)(x)), heads(getattr(m, b)(y))], 2)
            for a, b in ("ad", "be", "cf")
        )
        return merged(sdpa(q, k, v))

    found = found_in(Thing(body, **linears("abcdef")), (B, T, D), (B, 7, D))
    found.says("attention", joint=True, cross=False, heads=H)


def test_pixels_that_are_spread_over_the_image_make_a_grid():
    def body(m, x):
        return m.a(x.view(B, 4, 2, 4, 2, D).permute(0, 2, 4, 1, 3, 5).reshape(-1, 16, D))

    found = found_in(Thing(body, a=attention(CORES["matmul"])), (B, 8, 8, D))
    found.says("attention", image_window=[4, 4], grid=True, heads=H)
    assert found.one("attention").settings == "4×4 grid"


def angles():
    return torch.arange(T)[:, None] * torch.rand(S // 2)


def halves(m, x):
    both = torch.cat([angles()] * 2, -1)
    first, second = x.chunk(2, -1)
    return x * both.cos() + torch.cat([-second, first], -1) * both.sin()


def pairs(m, x):
    even, odd, cos, sin = x[..., ::2], x[..., 1::2], angles().cos(), angles().sin()
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


def written_in_place(m, x):
    even, odd, cos, sin = x[..., 0::2], x[..., 1::2], angles().cos(), angles().sin()
    turned = torch.empty_like(x)
    turned[..., 0::2] = even * cos - odd * sin
    turned[..., 1::2] = odd * cos + even * sin
    return turned


def as_complex(m, x):
    turns = torch.polar(torch.ones(T, S // 2), angles())
    return torch.view_as_real(torch.view_as_complex(x.reshape(B, H, T, -1, 2)) * turns).flatten(-2)


@pytest.mark.parametrize(
    ("turn", "style"),
    [(halves, "halves"), (pairs, "pairs"), (written_in_place, "pairs"), (as_complex, "complex")],
)
def test_rotary_positions_are_found_in_any_spelling(turn, style):
    found = found_in(attention(CORES["fused"], turn))
    found.says("attention", rotary=True, heads=H, kv_heads=H)
    assert [each.settings for each in found.all if each.kind == "rotary"] == [style] * 2


def test_rotary_positions_may_come_from_several_given_coordinates():
    def body(m, x, places):
        parts = [places[0, :, axis, None] * torch.rand(1) for axis in range(3)]
        cos, sin = (torch.cat([wave(p) for p in parts * 2], -1) for wave in (torch.cos, torch.sin))

        def turned(x):
            return x * cos + torch.cat([-x[..., 3:], x[..., :3]], -1) * sin

        return sdpa(turned(heads(m.a(x))), turned(heads(m.b(x))), heads(m.c(x)))

    found = found_in(Thing(body, **linears("abc")), (B, T, D), (B, T, 3))
    found.says("attention", rotary=True, kv_heads=H)


def test_rotary_positions_are_not_denied_where_the_way_of_the_keys_is_lost():
    def core(m, q, k, v):
        angles = (torch.arange(T)[:, None] * torch.rand(3)).repeat(1, 2)
        q, k = (
            x * angles.cos() + torch.cat([-x[..., 3:], x[..., :3]], -1) * angles.sin()
            for x in (q, k)
        )
        return sdpa(q, k.cumsum(2), v)

    found_in(attention(core)).says("attention", rotary="unknown")


def test_a_mix_of_two_scalings_is_no_rotation():
    found = found_in(attention(CORES["fused"], lambda m, x: x * m.e + x * m.e.cos(), e=weight(S)))
    assert "Rotary" not in found.titles


def test_a_bias_and_norms_on_queries_and_keys_are_said():
    core = by_hand(lambda m, scores: scores + m.e)
    found = found_in(attention(core, lambda m, x: m.f(x), e=weight(H, T, T), f=nn.LayerNorm(S)))
    found.says("attention", bias=True, qk_norm=True, causal=False)
    assert "positions" not in found.kinds


def test_attention_to_picked_keys_is_sparse_and_has_no_window():
    def core(m, q, k, v):
        best = (m.e(q) @ k.mT).topk(3).indices
        return sdpa(q, k, v, torch.zeros(B, H, T, T, dtype=torch.bool).scatter(-1, best, True))

    model = attention(core, e=nn.Linear(S, S))
    found_in(model).says("attention", sparse=True, window="unknown", heads=H)


def test_the_heads_of_learned_queries_are_counted():
    def body(m, x):
        return sdpa(heads(m.a(m.e.expand(B, 3, D))), heads(m.b(x)), heads(m.c(x)))

    found = found_in(Thing(body, **linears("abc"), e=weight(3, D)))
    assert found.one("attention").lines[0] == f"{H} heads of {S}"


def test_keys_from_another_input_make_cross_attention():
    def body(m, x, y):
        return m.d(merged(sdpa(heads(m.a(x)), heads(m.b(y)), heads(m.c(y)))))

    found_in(Thing(body, **linears("abcd")), (B, T, D), (B, T, D)).says("attention", cross=True)


def test_positions_added_to_queries_and_keys_leave_it_self_attention():
    model = Thing(
        lambda m, x: m.a(x + m.e, x + m.e, x)[0],
        a=nn.MultiheadAttention(D, H, batch_first=True),
        e=weight(T, D),
    )
    found_in(model).says("attention", cross=False, heads=H, head_size=S)


@pytest.mark.parametrize("tracer", ["eager", "fx"])
def test_torchs_own_layer_is_attention(tracer):
    model = Thing(lambda m, x, y: m.a(x, y, y)[0], a=nn.MultiheadAttention(D, H, batch_first=True))
    found = found_in(model, (B, T, D), (B, 7, D), tracer=tracer)
    found.says("attention", heads=H, cross=True)


def test_a_causal_mask_given_to_torchs_layer_is_read():
    def body(m, x):
        return m.a(x, x, x, attn_mask=nn.Transformer.generate_square_subsequent_mask(T))[0]

    model = Thing(body, a=nn.MultiheadAttention(D, H, batch_first=True))
    found_in(model).says("attention", causal=True, window=None)


def test_keys_and_values_from_a_narrow_latent_have_its_rank_and_cache():
    def body(m, x):
        latent = m.f(m.e(x))
        mixed = sdpa(heads(m.a(x)), heads(m.b(latent)), heads(m.c(latent)))
        return m.d(merged(mixed)), latent

    parts = linears("ad") | linears("bc", 5) | {"e": nn.Linear(D, 5), "f": nn.RMSNorm(5)}
    found = found_in(Thing(body, **parts))
    found.says("attention", kv_rank=5, cross=False)
    assert found.facts["cache_per_token"] == 5


@pytest.mark.parametrize("shift", [0, 2])
def test_windows_of_an_image_are_measured(shift):
    def body(m, x):
        x = x.roll((-shift, -shift), (1, 2)) if shift else x
        return m.a(x.view(B, 2, 4, 2, 4, D).permute(0, 1, 3, 2, 4, 5).reshape(-1, 16, D))

    found = found_in(Thing(body, a=attention(CORES["matmul"])), (B, 8, 8, D))
    found.says("attention", image_window=[4, 4], shifted=bool(shift), window=16, heads=H)


def test_tokens_that_were_cut_into_groups_are_not_said_to_see_all():
    model = Thing(lambda m, x: m.a(x.view(B * 2, T // 2, D)), a=attention(CORES["fused"]))
    found_in(model).says("attention", heads=H, window="unknown")


def test_additive_attention_is_told_apart():
    def body(m, x, y):
        scores = m.c(torch.tanh(m.a(y)[:, None] + m.b(x))).squeeze(-1)
        return torch.bmm(scores.softmax(1)[:, None], x)

    found = found_in(Thing(body, **linears("ab"), c=nn.Linear(D, 1)), (B, T, D), (B, D))
    assert found.kinds == ["additive_attention"]


def test_a_learned_query_on_bare_tokens_is_pooling():
    model = Thing(lambda m, x: (m.e @ x.mT).softmax(-1) @ x, e=weight(1, D))
    assert found_in(model).kinds == ["attention_pooling"]


DECOYS = {
    "classifier": lambda m, x: m.a(x).softmax(-1),
    "similarities": lambda m, x: (m.a(x) @ m.b(x).mT).softmax(-1),
    "soft lookup": lambda m, x: (x @ m.e).softmax(-1) @ m.e,
    "pooling": lambda m, x: m.a(x).softmax(1).mT @ m.b(x),
    "no softmax": lambda m, x: (m.a(x) @ m.b(x).mT).sigmoid() @ x,
    "the least alike": lambda m, x: (-(m.a(x) @ m.b(x).mT)).softmax(-1) @ x,
    "scores set to zero": lambda m, x: (m.a(x) @ m.b(x).mT).tril().softmax(-1) @ x,
    "squared scores": lambda m, x: ((m.a(x) @ m.b(x).mT) ** 2).softmax(-1) @ x,
    "softmax over the queries": lambda m, x: (m.a(x) @ m.b(x).mT).softmax(-2) @ x,
    "softmax over the batch": lambda m, x: (m.a(x) @ m.b(x).mT).softmax(0) @ x,
}


@pytest.mark.parametrize("decoy", DECOYS)
def test_a_softmax_is_not_always_attention(decoy):
    assert found_in(Thing(DECOYS[decoy], **linears("ab"), e=weight(D, D))).kinds == []


def test_keys_that_a_layer_shortens_are_not_one_shared_head():
    def body(m, x):
        keys, values = (torch.einsum("btd,tk->bkd", layer(x), m.e) for layer in (m.b, m.c))
        q, k, v = (each.unflatten(2, (4, 6)).transpose(1, 2) for each in (m.a(x), keys, values))
        return F.scaled_dot_product_attention(q, k, v)

    found = found_in(Thing(body, **linears("abc"), e=weight(T, 6)))
    found.says("attention", heads=4, kv_heads="unknown", cross=False)


def test_keys_that_are_summed_in_groups_are_still_of_the_same_tokens():
    def body(m, x):
        q, k, v = m.a(x).chunk(3, -1)
        k, v = (each.unflatten(1, (-1, 2)).sum(2) for each in (k, v))
        return F.scaled_dot_product_attention(q, k, v)

    found_in(Thing(body, **linears("a"))).says("attention", cross=False)
