"""Checks of attention, by the weights with which the real calls mix the values."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor

from benchmarks.truth.real.layers import Findings
from benchmarks.truth.real.recording import Part, close, moved, nudged, require

#: It takes a run for each key to find the weights.
_MOST_KEYS = 260


class Core:
    """The calls between Q, K and V and their result, with tokens on the last axis but one."""

    def __init__(self, part: Part, said: Any) -> None:
        require("mixed weights" not in said.lines, "it mixes its weights again")
        self.part = part
        letters = [(word, outlet) for outlet, word in said.operands.items()]
        require(sorted(word for word, _ in letters) == [*"KQV"], "Q, K and V are not three tensors")
        self.ids = {word: part.origin(part.run.tensor(outlet)) for word, outlet in letters}
        require(
            set(self.ids.values()) <= part.outside.keys(), "it does not take Q, K and V as such"
        )
        self.q, self.v = (part.outside[self.ids[letter]] for letter in "QV")
        self.k = self.keys_in(part.outside)
        self.shape = (*self.q.shape[:-1], self.v.shape[-1])
        is_plain = self.k.shape[-2:] == (self.v.shape[-2], self.q.shape[-1])
        require(is_plain and part.y.shape == self.shape, "its tokens are in another layout")
        reached = moved(part.values({self.ids["V"]: nudged(self.v)})[part.last], part.y)
        require(self.v.ndim == 2 or not reached[1:].any(), "its tokens come first")
        require(not reached[..., 1:].any(), "its tokens come last")
        require(self.v.shape[-2] <= _MOST_KEYS, "it has too many keys")

    def keys_in(self, values: dict[int, Tensor]) -> Tensor:
        """K with a row for each token. A product of matrices takes it transposed."""
        k = values[self.ids["K"]]
        is_transposed = k.shape[-2:] == (self.q.shape[-1], self.v.shape[-2])
        if k.shape[-1] == k.shape[-2]:
            readers = self.part.run.readers[self.ids["K"]]
            is_transposed = any(call.name in ("matmul", "bmm", "baddbmm") for call in readers)
        return k.mT if is_transposed else k

    def weights(self, q: Tensor) -> Tensor:
        """How much of each value each query gets: its result if that value is 1 and the rest 0."""
        units = (unit[:, None].expand_as(self.v) for unit in torch.eye(self.v.shape[-2]))
        runs = (self.part.values({self.ids["Q"]: q, self.ids["V"]: v}) for v in units)
        return torch.stack([run[self.part.last][..., 0].detach() for run in runs], -1)

    def scores(self, q: Tensor) -> Tensor:
        """Q Kᵀ, where several heads may share their keys."""
        k = self.k
        if k.ndim == q.ndim > 2 and k.shape[-3] != q.shape[-3]:
            k = k.repeat_interleave(q.shape[-3] // k.shape[-3], -3)
        return q @ k.mT


def attention_core(part: Part, said: Any) -> Findings:
    """Queries change the logarithms of the weights by a multiple of Q Kᵀ."""
    core = Core(part, said)
    # Small scores stay clear of a cap.
    q = torch.randn_like(core.q) / (4 * core.k.norm(dim=-1).max())
    weights, even = core.weights(q), core.weights(0 * q)
    seen = (even > 1e-12) & (weights > 1e-12)

    def centred(x: Tensor) -> Tensor:
        x = x.where(seen, 0)
        return (x - x.sum(-1, keepdim=True) / seen.sum(-1, keepdim=True).clamp(min=1)) * seen

    found, scores = centred(weights.log() - even.log()), centred(core.scores(q))
    require(scores.any(), "no query sees two keys")
    # Each head may have learned a factor of its own.
    scale = (found * scores).sum((-2, -1), True) / scores.square().sum((-2, -1), True)
    is_mean = bool((weights >= 0).all() and (weights.sum(-1) < 1.001).all())
    mixes = close(core.weights(core.q) @ _for_each_head(core.v, q), part.y)
    has_sign = bool(part.parameters or (scale > 0).all())  # A learned one is random here.
    follows = has_sign and close(found, scale * scores, 0.02)
    yield "function", is_mean and mixes and follows
    yield "scaled", bool(((scale - 1).abs() > 0.01).any()) == said.title.startswith("Scaled")


def _for_each_head(v: Tensor, q: Tensor) -> Tensor:
    return v.repeat_interleave(q.shape[-3] // v.shape[-3], -3) if v.ndim == q.ndim > 2 else v


def attention(part: Part, said: Any, inner: Sequence[Any]) -> Findings:
    """`inner` has the mechanisms inside it, among which are its cores."""
    if part.calls[0].name == "multi_head_attention_forward":
        yield from _torch_layer(part, said.facts)
        return
    require(part.inputs, "no input reaches it")
    require("across channels" not in "".join(said.lines), "channels stand for its tokens")
    cores = [Core(Part(part.run, m.ops), m) for m in inner if m.kind == "attention_core"]
    require(cores, "it has no core")
    facts, first = said.facts, cores[0]
    weights = first.weights(0 * first.q)[None].flatten(0, -3)
    yield "function", bool((weights >= 0).all() and (weights.sum(-1) < 1.001).all())
    yield "head_size", facts.get("head_size") == first.q.shape[-1]
    if facts.get("bias"):
        yield "bias", bool(((weights > 0) & moved(weights, weights.amax(-1, keepdim=True))).any())
    if not facts.get("sparse"):
        yield from _sight(weights, facts, lambda: _last_moves_only_itself(part))
    before = part.values({})
    require(
        all(key in before for core in cores for key in core.ids.values()), "K comes from elsewhere"
    )
    nudges = [part.values({key: nudged(part.outside[key])}) for key in part.inputs]

    def moving(letter: str, after: dict[int, Tensor]) -> int:
        """The number of distinct matrices of Q or K that one element of an input has moved."""
        pairs = [(after[core.ids[letter]], before[core.ids[letter]]) for core in cores]
        found = [a.flatten(-2)[moved(a, b).flatten(-2).any(-1)] for a, b in pairs]
        return len(torch.cat(found).detach().unique(dim=0)) if any(map(len, found)) else 0

    counts = [(moving("Q", after), moving("K", after)) for after in nudges]
    yield "cross", facts.get("cross") == (not any(q and k for q, k in counts))
    # One element reaches every head only by way of a projection.
    is_projected = len(part.inputs) == 1 or facts.get("cross")
    if is_projected and any(call.weight is not None for call in part.calls):
        yield "heads", facts.get("heads") == max(q for q, _ in counts)
        yield "kv_heads", facts.get("kv_heads") == max(k for _, k in counts)
    if not any(call.name.startswith("conv") for call in part.calls):
        # Where all tokens are equal, only a position can tell their queries apart.
        equal = {
            key: torch.randn(part.outside[key].shape[-1]).expand_as(part.outside[key])
            for key in part.inputs
        }
        q = part.values(equal)[first.ids["Q"]]
        is_turned = not close(q, q[..., :1, :].expand_as(q))
        keeps_length = close(q.norm(dim=-1), q[..., :1, :].norm(dim=-1).expand(q.shape[:-1]), 0.01)
        if q.shape[-2] > 1:
            yield "rotary", facts.get("rotary") == (is_turned and keeps_length)


def _last_moves_only_itself(part: Part) -> bool:
    if len(part.inputs) > 1:
        return True  # Its inputs have been projected outside, so they need not be rows of tokens.
    rows = moved(part(nudged(part.x, at=-1)), part.y).any(-1)
    # Where the heads are not joined yet, each has a row for the token.
    return int((rows.any(1) if rows.ndim == 3 else rows).sum()) == 1


def _sight(weights: Tensor, facts: dict[str, Any], is_causal_throughout: Any) -> Findings:
    """Which keys each query sees, in every head."""
    # A shifted window hides keys with a score of -100.
    seen = weights > 1e-30
    queries, keys = seen.shape[-2:]
    if queries > 1:
        is_causal = not seen.triu(1 + keys - queries).any()
        yield (
            "causal",
            is_causal and is_causal_throughout() if facts.get("causal") else not is_causal,
        )
    most, window = int(seen.sum(-1).max()), facts.get("window")
    if window is None or window <= keys:
        yield "window", most == (window or keys)
    if "image_window" in facts:
        yield "image_window", most == prod(facts["image_window"])
        yield "shifted", facts.get("shifted") == (not seen.all())


def _torch_layer(part: Part, facts: dict[str, Any]) -> Findings:
    """`nn.MultiheadAttention` gives the weights of each head on request."""
    (call,) = part.calls
    _, weights = call.run(call.taken, need_weights=True, average_attn_weights=False)
    yield "function", close(weights.sum(-1), torch.ones(weights.shape[:-1]))
    heads = weights.shape[-3]
    yield from (
        ("heads", facts.get("heads") == heads),
        ("kv_heads", facts.get("kv_heads") == heads),
    )
    yield "head_size", facts.get("head_size") == call.taken[0].shape[-1] // heads
    if torch.equal(call.taken[0], call.taken[1]) or call.taken[0].shape != call.taken[1].shape:
        yield "cross", facts.get("cross") == (call.taken[0].shape != call.taken[1].shape)
    yield from _sight(weights, facts, lambda: True)
