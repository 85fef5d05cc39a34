"""Finding which sizes follow a named axis, by runs at other sizes. Equal numbers prove nothing."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from sphinx_modelgraph.graph import Graph, Node, Result

Sizes = dict[str, int]
#: Runs the model at these sizes, and returns its nodes, or None if it refuses them.
Rerun = Callable[[Sizes], Sequence[Node] | None]
_PROBES_PER_AXIS = 2
_MAX_POWER = 3


def with_axes(graph: Graph, sizes: Sizes, rerun: Rerun) -> Graph:
    """`graph`, which ran at `sizes`, with labels on the results that a named axis reaches."""
    probes = _probes(sizes, rerun)
    names, base = tuple(sizes), tuple(sizes.values())
    nodes = []
    for key, node in _by_key(graph.nodes).items():
        others = [(at, found[key].outputs) for at, found in probes if key in found]
        outputs = tuple(
            _labelled(result, names, base, [(at, o[n]) for at, o in others if n < len(o)])
            for n, result in enumerate(node.outputs)
        )
        nodes.append(node if outputs == node.outputs else replace(node, outputs=outputs))
    return replace(graph, nodes=tuple(nodes), dims=sizes)


def _probes(sizes: Sizes, rerun: Rerun) -> list[tuple[tuple[int, ...], dict[Any, Node]]]:
    probes, accepted = [], {}

    def attempt(changed: Sizes) -> bool:
        nodes = rerun(sizes | changed)
        if nodes is not None:
            probes.append((tuple((sizes | changed).values()), _by_key(nodes)))
        return nodes is not None

    for name, size in sizes.items():
        # A multiple keeps strides exact, and one more shows up padding and rounding.
        others = dict.fromkeys((2 * size, size + 1, size // 2, 3 * size, size - 1))
        worked: list[int] = []
        for other in others:
            # A size of 1 is squeezed and broadcast, so it says little.
            if other > 1 and len(worked) < _PROBES_PER_AXIS and attempt({name: other}):
                worked.append(other)
        if worked:
            accepted[name] = worked[0]
    if len(accepted) > 1:
        # One at a time, max(S, T) would pass for a product.
        attempt(accepted)
    return probes


def _by_key(nodes: Sequence[Node]) -> dict[Any, Node]:
    """Nodes under keys that still match when a loop runs more often."""
    counts: Counter[Any] = Counter()
    keyed = {}
    for node in nodes:
        place = (node.kind, node.op, node.module, node.name, node.source)
        counts[place] += 1
        keyed[place, counts[place]] = node
    return keyed


def _labelled(
    result: Result,
    names: tuple[str, ...],
    base: tuple[int, ...],
    others: list[tuple[tuple[int, ...], Result]],
) -> Result:
    if not result.shape:
        return result
    shapes = [(at, o.shape) for at, o in others if o.shape and len(o.shape) == len(result.shape)]
    if all(shape == result.shape for _, shape in shapes):
        return result
    labels = tuple(
        _label(names, base, size, tuple((at, shape[axis]) for at, shape in shapes))
        for axis, size in enumerate(result.shape)
    )
    return result if all(map(str.isdecimal, labels)) else replace(result, axes=labels)


@lru_cache(maxsize=4096)
def _label(
    names: tuple[str, ...],
    base: tuple[int, ...],
    size: int,
    seen: tuple[tuple[tuple[int, ...], int], ...],
) -> str:
    """A product of axes and a constant that explains every size seen, or else the number."""
    powers = [0] * len(base)
    for axis in range(len(base)):
        alone = [(at[axis], got) for at, got in seen if _only_differs(at, base, axis)]
        if alone and size and alone[0][1]:
            other, got = alone[0]
            powers[axis] = round(math.log(got / size) / math.log(other / base[axis]))
    if not any(powers) or not all(0 <= power <= _MAX_POWER for power in powers):
        return str(size)
    factor = Fraction(size, math.prod(map(pow, base, powers)))
    if factor.numerator != 1 and factor.denominator != 1:
        return str(size)
    for at, got in seen:
        exact = factor * math.prod(map(pow, at, powers))
        # A stride rounds a size that it does not divide, which says nothing against H/2.
        rounded = factor.denominator > 1 and any(
            power and new % old and old % new
            for power, new, old in zip(powers, at, base, strict=True)
        )
        if got != exact and not (rounded and (sum(powers) > 1 or abs(got - exact) < 1)):
            return str(size)
    terms = [str(factor.numerator)] * (factor.numerator > 1)
    terms += [name for name, power in zip(names, powers, strict=True) for _ in range(power)]
    return "·".join(terms) + (f"/{factor.denominator}" if factor.denominator > 1 else "")


def _only_differs(at: tuple[int, ...], base: tuple[int, ...], axis: int) -> bool:
    return all(
        (new != old) == (n == axis) for n, (new, old) in enumerate(zip(at, base, strict=True))
    )
