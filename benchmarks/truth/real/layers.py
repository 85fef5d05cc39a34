"""Checks of the mechanisms other than attention. Each yields its claims, and whether they hold.

The claim "function" is that the operations compute what their title says.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations, takewhile
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.truth.real.recording import Part, RealCall, close, moved, nudged, require
from sphinx_modelgraph.analysis.flow import Flow

Findings = Iterator[tuple[str, bool]]
_OF_TORCH = ("GELU", "SiLU", "Mish", "Hardswish", "Hardsigmoid", "Sigmoid", "ReLU", "ReLU6", "Tanh")
_ACTIVATIONS = {
    **{name: getattr(nn, name)() for name in _OF_TORCH},
    "QuickGELU": lambda x: x * torch.sigmoid(1.702 * x),
    "ReLU²": lambda x: F.relu(x) ** 2,
}
#: GELU's two forms differ by less than this, and GELU and QuickGELU by more.
_CURVE_ERROR = 2e-3


def _standardized(x: Tensor, axes: list[int]) -> Tensor:
    return (x - x.mean(axes, keepdim=True)) / x.std(axes, keepdim=True, correction=0)


def _over_rms(x: Tensor, axes: list[int]) -> Tensor:
    return x / x.square().mean(axes, keepdim=True).sqrt()


_NORMS = {
    "RMSNorm": _over_rms,
    "Divide by RMS": _over_rms,
    "LayerNorm": _standardized,
    "Standardize": _standardized,
    "L2 normalize": lambda x, axes: x / x.square().sum(axes, keepdim=True).sqrt(),
}


def _on_curve(found: Tensor, expected: Tensor) -> bool:
    return torch.allclose(found.flatten(), expected.flatten(), rtol=1e-3, atol=_CURVE_ERROR)


def activation(part: Part, said: Any) -> Findings:
    require(said.title in _ACTIVATIONS, "the activation has settings of its own")
    wide = torch.linspace(-30, 30, part.x.numel()).view(part.x.shape)
    curve = _ACTIVATIONS[said.title]
    yield "function", all(_on_curve(part(x), curve(x)) for x in (part.x, wide, wide / 8))


def softmax(part: Part, said: Any) -> Findings:
    yield "function", any(close(part.y, part.x.softmax(axis)) for axis in range(part.x.ndim))


def norm(part: Part, said: Any) -> Findings:
    """But for a scale and a shift that no input changes, it is the norm over the stated axes."""
    stated = [int(axis) for axis in re.findall(r"\d+", said.settings)]
    # With no axes stated it works on the features, which an image has on axis 1.
    choices = [stated] if stated else [[-1], [1]][: 1 + (part.x.ndim > 3)]
    xs = [scale * (torch.randn_like(part.x) + 0.5) for scale in (2, 5, 40)]
    y0, y1, y2 = (part(x).reshape(x.shape) for x in xs)

    def holds(axes: list[int]) -> bool:
        r0, r1, r2 = (_NORMS[said.title](x, axes) for x in xs)
        if len(part.outside) == 1:
            # A variance may be taken over one element less.
            return close(y0, r0, 0.01 + 1 / prod(part.x.shape[axis] for axis in axes))
        return bool(moved(y1, y0).any()) and close(
            (y1 - y0) * (r2 - r0), (y2 - y0) * (r1 - r0), 0.01
        )

    yield "function", any(map(holds, choices))


def _data(layer: RealCall) -> Tensor:
    return layer.taken[1 if layer.name == "addmm" else 0]


def _features(layer: RealCall) -> int:
    return 1 if layer.name.startswith("conv") else -1


def _same_values(first: Tensor, second: Tensor) -> bool:
    return close(first.flatten().sort().values, second.flatten().sort().values)


def mlp(part: Part, said: Any) -> Findings:
    """What each layer really took is the stated activation of what those before it gave."""
    layers = [call for call in part.calls if call.weight is not None]
    require(len(layers) > 1, "its layers are written in another way")
    is_gated = said.kind == "gated_mlp"
    ups = [layer for layer in layers if _same_values(_data(layer), _data(layers[0]))]
    downs = layers[len(ups) :]
    yield "width", said.facts["width"] == max(_data(d).shape[_features(d)] for d in downs)
    if "layers" in said.facts:
        yield "layers", said.facts["layers"] == len(downs) + 1
    require(not any(line.startswith("with ") for line in said.lines), "it has further steps")
    require(said.facts.get("activation") in _ACTIVATIONS, "it has an activation of its own")
    curve, hidden = _ACTIVATIONS[said.facts["activation"]], [up.given[0] for up in ups]
    if not is_gated:
        firsts = [curve(hidden[0])]
    else:
        pairs = [hidden]
        if len(hidden) == 1:
            pairs = [
                hidden[0].chunk(2, _features(ups[0])),
                (hidden[0][..., ::2], hidden[0][..., 1::2]),
            ]
        firsts = [curve(gate) * other for pair in pairs for gate, other in permutations(pair, 2)]
    holds = any(
        f.numel() == _data(downs[0]).numel() and _on_curve(_data(downs[0]), f) for f in firsts
    )
    holds &= all(_on_curve(_data(b), curve(a.given[0])) for a, b in pairwise(downs))
    yield "activation", holds
    ends = _same_values(part.x, _data(ups[0])) and _same_values(part.y, downs[-1].given[0])
    yield "function", holds and ends


def rotary(part: Part, said: Any) -> Findings:
    """Each feature turns with one partner, by an angle that differs between positions."""
    require(part.x.shape == part.y.shape, "its result has another layout")
    width = part.x.shape[-1]
    require(width <= 256, "its features are not on the last axis")
    # At each position, row n of the matrix is what becomes of feature n.
    turn = torch.stack([part(unit.expand_as(part.x)) for unit in torch.eye(width)], -2).flatten(
        0, -3
    )
    square = turn @ turn.mT
    # It may also deal the features out in another order, as it then does at the first position.
    turn = turn @ turn[0].mT
    stretch = square.diagonal(dim1=-2, dim2=-1)
    is_even = close(stretch, torch.ones_like(stretch), 0.01)
    rows, columns = (turn.abs().amax(0) > 1e-6).fill_diagonal_(False).nonzero().T
    yield (
        "function",
        (
            close(square, torch.diag_embed(stretch), 0.01)
            and 0 < len(rows) == len(set(rows.tolist()))
            and close(turn[:, rows, columns], -turn[:, columns, rows])
            and close(turn[:, rows, rows], turn[:, columns, columns])
            and bool(moved(turn, turn[:1].expand_as(turn)).any())
            and is_even == (said.title == "Rotary")
        ),
    )
    if said.settings and said.settings != "complex":
        # The slowest pairs may not have turned yet.
        gap, *others = set((rows - columns).abs().tolist()) or {0}
        yield (
            "pairs",
            not others and (gap >= len(rows) // 2 if said.settings == "halves" else gap == 1),
        )


def experts(part: Part, said: Any, inner: Sequence[Any]) -> Findings:
    """The gradient of one token's result reaches the weights of so many experts."""
    named, flow = dict(part.run.model.named_parameters()), Flow(part.run.graph)
    ops = [op for each in inner if each.kind == "expert" for op in each.ops]
    names = {weight.name for op in ops for weight in flow.weights_used(op)}
    weights = {name: named[name] for name in sorted(names & named.keys())}
    require(weights, "no weights are named")
    result = part().flatten(0, -2)
    levels = zip(*(name.split(".")[:-1] for name in weights), strict=False)
    path = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    holder = part.run.model.get_submodule(".".join(path))
    is_stacked = max(weight.ndim for weight in weights.values()) == 3
    require(is_stacked or len([*holder.children()]) > 1, "its experts are held in another way")
    if is_stacked:
        weights = {name: weight for name, weight in weights.items() if weight.ndim == 3}
    counts = set()
    for token in result[:: max(1, len(result) // 4)]:
        total = token @ torch.randn_like(token)
        slopes = torch.autograd.grad(
            total, [*weights.values()], retain_graph=True, materialize_grads=True
        )
        if is_stacked:
            counts |= {int(slope.flatten(1).any(1).sum()) for slope in slopes}
        else:
            used = (name for name, slope in zip(weights, slopes, strict=True) if slope.any())
            counts.add(len({name.split(".")[len(path)] for name in used}))
    count = len(next(iter(weights.values()))) if is_stacked else len([*holder.children()])
    yield "function", 0 < max(counts) <= count
    yield "experts", said.facts["experts"] == count
    if "active" in said.facts:
        yield "active", counts == {said.facts["active"]}
    if "width" in said.facts:
        sizes = sorted([said.facts["width"], result.shape[-1]])
        yield "width", any(sorted(weight.shape[-2:]) == sizes for weight in weights.values())
    if "shared_width" in said.facts:
        others = [w for w in part.parameters if not any(w is own for own in weights.values())]
        sizes = sorted([said.facts["shared_width"], result.shape[-1]])
        yield "shared_width", any(sorted(weight.shape) == sizes for weight in others)


def squeeze_excite(part: Part, said: Any) -> Findings:
    """Each channel is multiplied by one number, which depends only on the channels' means."""
    x = torch.rand_like(part.x) + torch.rand(part.x.shape[1], *[1] * (part.x.ndim - 2)) + 1
    require(part.y.shape == x.shape and part.calls[-1].name.startswith("mul"), "it is no product")
    layers = [call for call in part.calls if call.weight is not None]
    require(layers and _data(layers[0]).shape[_features(layers[0])] == x.shape[1], "channels last")
    means = x.mean([*range(2, x.ndim)], keepdim=True).expand_as(x)
    gate = part(x) / x
    yield (
        "function",
        close(part(means) / means, gate) and not close(part(3 * x) / x / 3, gate, 1e-5),
    )
    yield "channels", said.facts["channels"] == x.shape[1]
    yield "width", said.facts["width"] == layers[0].given[0].shape[_features(layers[0])]


def channel_shuffle(part: Part, said: Any) -> Findings:
    holds = torch.equal(part.y, F.channel_shuffle(part.x, said.facts["groups"]))
    yield from (("function", holds), ("groups", holds))


def patch_embedding(part: Part, said: Any) -> Findings:
    """One pixel moves one token, and one token reads one patch."""
    x = torch.randn_like(part.x).requires_grad_()
    y = part(x)
    changed = moved(part(nudged(x.detach(), at=-1)), y) | moved(part(nudged(x.detach())), y)
    (slope,) = torch.autograd.grad((y * changed * torch.randn_like(y)).sum(), x)
    width = said.facts["width"]
    yield "width", width in y.shape and 1.9 * width < changed.sum() <= 2 * width
    pixels = slope.ne(0).any(1) if x.ndim == len(said.facts["patch"]) + 2 else slope.ne(0)
    holds = pixels.sum() == 2 * prod(said.facts["patch"])
    yield from (("function", bool(holds)), ("patch", bool(holds)))


def positions(part: Part, said: Any) -> Findings:
    """It adds the same table to any tokens, and that table differs between positions."""
    require(part.x.shape == part.y.shape, "it also changes the tokens' shape")
    other = torch.randn_like(part.x)
    table = part(torch.zeros_like(other))
    varies = sum(
        not close(table, table.narrow(n, 0, 1).expand_as(table)) for n in range(table.ndim)
    )
    yield "function", close(part(other) - other, table) and varies > 1
    is_learned = any(t.requires_grad and id(t) not in part.inputs for t in part.taken_from_outside)
    yield "table", is_learned == (said.facts["table"] == "learned")


def sinusoidal_embedding(part: Part, said: Any) -> Findings:
    halves = part.y.chunk(2, -1), (part.y[..., ::2], part.y[..., 1::2])
    yield "function", any(close(a * a + b * b, torch.ones_like(a)) for a, b in halves)
    yield "width", part.y.shape[-1] == said.facts["width"]


def token_mixing(part: Part, said: Any) -> Findings:
    """One element moves the same feature of other tokens, and nothing else."""
    x = torch.randn_like(part.x)
    changed = moved(part(nudged(x)), part(x)).nonzero()
    yield "function", int(changed.any(0).sum()) == 1
    x.requires_grad_()
    (slope,) = torch.autograd.grad(part(x).flatten()[0], x)
    yield "tokens", int(slope.count_nonzero()) == said.facts["tokens"]


def adapter(part: Part, said: Any) -> Findings:
    """Without its smallest matrix it is linear too, and the difference has the stated rank."""
    require(part.x.ndim == part.y.ndim and said.title == "Linear", "it is no linear layer")
    matrices = [weight for weight in part.parameters if weight.ndim == 2]
    smallest = min(matrices, key=Tensor.numel)
    xs = [torch.randn_like(part.x) for _ in range(2)]
    without = [part.values({part.inputs[0]: x, id(smallest): 0 * smallest})[part.last] for x in xs]
    added = torch.cat([(part(x) - y).flatten(0, -2) for x, y in zip(xs, without, strict=True)])
    require(len(added) > said.facts["rank"], "there are too few tokens to show the rank")
    yield "function", close(2 * part((xs[0] + xs[1]) / 2), part(xs[0]) + part(xs[1]))
    yield "rank", int(torch.linalg.matrix_rank(added.detach(), rtol=1e-4)) == said.facts["rank"]


def modulation(part: Part, said: Any) -> Findings:
    """It is `x·scale + shift`, or the same with one added to the scale."""
    roles = {word: id(part.run.tensor(outlet)) for outlet, word in said.operands.items()}
    others = [key for key in part.inputs if key not in roles.values()]
    require(len(others) == 1 and set(roles.values()) <= part.outside.keys(), "it has other inputs")
    x = part.outside[others[0]]

    def at(scale: float, shift: float) -> Tensor:
        numbers = {"scale": scale, "shift": shift}
        filled = {key: torch.full_like(part.outside[key], numbers[w]) for w, key in roles.items()}
        return part.values(filled)[part.last]

    scales = any(close(at(3, 0), (3 + one) * x) for one in (0, 1))
    yield from (("function", scales), ("scale", scales))
    yield "shift", close(at(3, 2), at(3, 0) + 2) == said.facts["shift"]


def recurrence(part: Part, said: Any) -> Findings:
    """The first token moves later results, and the last one moves its own alone."""
    x = part.outside[part.inputs[0]]
    require(x.ndim == part.y.ndim == 3, "its tokens are in another layout")
    first, last = (moved(part(nudged(x, at)), part.y).any(-1).sum() for at in (0, -1))
    yield "order", bool(first > 1 and last == 1)
