"""Labels such as "B·T" or "H/32" for the sizes that follow a named axis.

Equal numbers prove nothing, so the model runs again at other sizes. Such a run is a *probe*. A
size gets a label only if one product of axes explains it in every probe. The first probe changes
all axes at once, and further ones are made only where it leaves a doubt.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import combinations_with_replacement, count
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.graph import Graph, Node
from sphinx_modelgraph.tracing.recording.measurement import Measurement

AxisSizes = dict[str, int]
#: Runs the model at these sizes. It returns None if the model refuses them.
Measure = Callable[[AxisSizes], Measurement | None]
#: A size for each axis, in the order of their names.
_Point = tuple[int, ...]
#: The value of one size in each probe that has it.
_Sightings = tuple[tuple[_Point, int], ...]
_PROBES_PER_AXIS = 2
_MAX_POWER = 3
_MAX_FACTORS = 6
#: A small axis is probed at this size or more, where that is free. If a batch only grew from 2 to
#: 5, it could not be told from ceil(T/8), which does the same as T grows from 16 to 33.
_DISTINCT_SIZE = 13


class _Product(NamedTuple):
    """`factor` times the axes that `axes` numbers, where an axis may be repeated."""

    factor: Fraction
    axes: tuple[int, ...]

    def value(self, point: _Point) -> Fraction:
        return self.factor * math.prod(point[axis] for axis in self.axes)

    def text(self, names: tuple[str, ...]) -> str:
        numerator, denominator = self.factor.as_integer_ratio()
        terms = [str(numerator)] * (numerator > 1) + [names[axis] for axis in self.axes]
        return "·".join(terms) + (f"/{denominator}" if denominator > 1 else "")


def with_axes(graph: Graph, sizes: AxisSizes, measure: Measure) -> Graph:
    """`graph`, which ran at `sizes`, with labels on the results that a named axis reaches."""
    probes = _Probes(graph, sizes, measure)
    # With real weights, growing many axes at once would cost more than growing each in turn.
    weightless = graph.device == "meta"
    if not ((weightless or len(sizes) <= 2) and _settled_together(probes, weightless)):
        _probe_each_axis(probes)
    return replace(graph, nodes=tuple(map(probes.labelled, graph.nodes)), dims=sizes)


class _Probes:
    """The probes of one model so far, and the labels that follow from them."""

    def __init__(self, graph: Graph, sizes: AxisSizes, measure: Measure) -> None:
        self.names, self.base = tuple(sizes), tuple(sizes.values())
        self._measure = measure
        self._first = Measurement()
        self._keys = self._first.add_graph(graph.nodes, graph.edges)
        self._required = [
            self._keys[n.id] for n in graph.nodes if n.kind == "op" and n.id in self._keys
        ]
        self._made: dict[_Point, Measurement | None] = {}

    def run(self, point: _Point) -> bool:
        """Probe at `point`, and say whether the model accepted it."""
        if point not in self._made:
            self._made[point] = self._measure(dict(zip(self.names, point, strict=True)))
        return self._made[point] is not None

    def took_same_path(self, point: _Point) -> bool:
        """Whether that probe ran every operation of the trace, with results of the same rank."""
        found = getattr(self._made[point], "shapes", {})
        for key in self._required:
            if key not in found:
                return False
            shapes, others = self._first.shapes[key], found[key]
            pairs = zip(shapes, others, strict=False) if shapes != others else ()
            if any(len(shape or ()) != len(other or ()) for shape, other in pairs):
                return False
        return True

    def changing_sizes(self) -> set[tuple[int, _Sightings]]:
        """Each size that differs in some probe, with what the probes saw."""
        results = {result for key in self._first.shapes for result in self._results(key)}
        return {size for result in results for size in _changing(*result) if size[1]}

    def labelled(self, node: Node) -> Node:
        """`node` with the labels of its results."""
        if node.id not in self._keys:
            return node
        found = [_labels(self.names, self.base, *r) for r in self._results(self._keys[node.id])]
        if not any(found):
            return node
        pairs = zip(node.outputs, found, strict=True)
        return replace(node, outputs=tuple([replace(r, axes=labels) for r, labels in pairs]))

    def _results(self, key: Hashable) -> Iterator[tuple[_Point, tuple[tuple[_Point, _Point], ...]]]:
        """For each result of a node, its shape and the comparable shapes that probes found."""
        others = [(at, m.shapes[key]) for at, m in self._made.items() if m and key in m.shapes]
        for n, shape in enumerate(self._first.shapes[key]):
            shape = shape or ()
            found = [(at, shapes[n] or ()) for at, shapes in others if n < len(shapes)]
            yield shape, tuple([pair for pair in found if len(pair[1]) == len(shape)])


def _settled_together(probes: _Probes, weightless: bool) -> bool:
    """Probe with all axes changed at once, and say whether that decided every label."""
    base = probes.base
    uneven = _uneven(base, _DISTINCT_SIZE if weightless else 0)
    # A multiple keeps strides exact. Equal axes swap their order, which exposes max(S, T).
    largest_first = sorted(range(len(base)), key=lambda n: (-base[n], -n))
    primes = dict(zip(largest_first, _primes(), strict=False))
    multiples = tuple(size * primes[n] for n, size in enumerate(base))

    def decides(point: _Point) -> bool:
        return probes.run(point) and probes.took_same_path(point)

    if probes.run(uneven):
        if not probes.took_same_path(uneven):
            return False
        confusable = len(set(base)) < len(base) or (len(base) > 1 and not weightless)
        doubt = confusable or any(_is_doubtful(base, *size) for size in probes.changing_sizes())
        return not doubt or (decides(multiples) and not _has_far_fetched_label(probes))
    if not decides(multiples):
        return False
    # The model insists on multiples, as a U-Net does. The axes that it does not divide may be free.
    products = [_product(base, *size) for size in probes.changing_sizes()]
    divided = {p.axes[0] for p in products if p and len(p.axes) == 1 and p.factor < 1}
    mixed = tuple(2 * size if n in divided else uneven[n] for n, size in enumerate(base))
    return decides(mixed) and not _has_far_fetched_label(probes)


def _has_far_fetched_label(probes: _Probes) -> bool:
    """Whether a label such as T·T/64 came up, which can fit a size that follows another axis."""
    products = [_product(probes.base, *size) for size in probes.changing_sizes()]
    return any(p and p.factor < 1 and len(set(p.axes)) < len(p.axes) for p in products)


def _uneven(base: _Point, least: int) -> _Point:
    """For each axis, a size of its own that is one more than a multiple, which shows up padding."""
    chosen: list[int] = []
    for size in base:
        options = count(2 * size + 1, size)
        chosen.append(
            next(option for option in options if option >= least and option not in chosen)
        )
    return tuple(chosen)


def _probe_each_axis(probes: _Probes) -> None:
    """Change one axis at a time, which also finds the axes that the model takes at one size."""
    base = probes.base
    accepted = list(base)
    for n, size in enumerate(base):
        worked: list[int] = []
        for other in dict.fromkeys((2 * size, size + 1, size // 2, 3 * size, size - 1)):
            point = (*base[:n], other, *base[n + 1 :])
            # A size of 1 is squeezed and broadcast, so it says little.
            if other > 1 and len(worked) < _PROBES_PER_AXIS and probes.run(point):
                worked.append(other)
        accepted[n] = worked[0] if worked else size
    if tuple(accepted) != base:
        # One axis at a time, max(S, T) would pass for a product.
        probes.run(tuple(accepted))


def _primes() -> Iterator[int]:
    return (n for n in count(2) if all(n % divisor for divisor in range(2, n)))


def _changing(
    shape: _Point, others: tuple[tuple[_Point, _Point], ...]
) -> Iterator[tuple[int, _Sightings]]:
    """Each size of `shape` with its sightings, which are left empty if it never changed."""
    for n, size in enumerate(shape):
        seen = tuple((at, other[n]) for at, other in others)
        yield size, seen if any(got != size for _, got in seen) else ()


@lru_cache(maxsize=4096)
def _labels(
    names: tuple[str, ...], base: _Point, shape: _Point, others: tuple[tuple[_Point, _Point], ...]
) -> tuple[str, ...]:
    """One label for each size, or nothing if all of them are plain numbers."""
    products = [_product(base, size, seen) for size, seen in _changing(shape, others)]
    pairs = zip(products, shape, strict=True)
    return tuple(p.text(names) if p else str(size) for p, size in pairs) if any(products) else ()


@lru_cache(maxsize=4096)
def _product(base: _Point, size: int, seen: _Sightings) -> _Product | None:
    """The simplest product that explains every sighting, and for each of its axes one exactly."""
    for product in _fitting(base, size, seen):
        exact = [at for at, got in seen if product.value(at) == got]
        if all(any(at[axis] != base[axis] for at in exact) for axis in product.axes):
            return product
    return None


def _is_doubtful(base: _Point, size: int, seen: _Sightings) -> bool:
    """Whether another probe could give this size a label, or a different one."""
    fitting = list(_fitting(base, size, seen))
    exact = [p for p in fitting if all(p.value(at) == got for at, got in seen)]
    rivals = [p for p in fitting if p in exact or len(p.axes) == 1]
    return bool(fitting) and not (len(exact) == len(rivals) == 1)


def _fitting(base: _Point, size: int, seen: _Sightings) -> Iterable[_Product]:
    """The products that no sighting contradicts, the simplest first."""
    changed = [n for n, old in enumerate(base) if any(at[n] != old for at, _ in seen)]
    for length in range(1, _MAX_FACTORS + 1 if size else 0):
        for axes in combinations_with_replacement(changed, length):
            whole = math.prod(base[axis] for axis in axes)
            if (size % whole and whole % size) or max(map(axes.count, axes)) > _MAX_POWER:
                continue
            product = _Product(Fraction(size, whole), axes)
            if all(_explains(product, base, at, got) for at, got in seen):
                yield product


def _explains(product: _Product, base: _Point, at: _Point, got: int) -> bool:
    exact = product.value(at)
    if got == exact:
        return True
    # A stride rounds a size that it does not divide, which says nothing against H/2.
    uneven = any(at[axis] % base[axis] and base[axis] % at[axis] for axis in product.axes)
    if product.factor >= 1 or not uneven:
        return False
    # The rounding errors of several axes multiply, so their product is only held to a rough bound.
    return abs(got - exact) < 1 or (len(product.axes) > 1 and exact / 4 < got < exact * 4)
