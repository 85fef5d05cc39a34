"""Chooses the sizes at which a model runs again: few runs, and those that tell the most.

The first probe changes all axes at once, and further ones are made only where it leaves a doubt.
"""

import math
from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.program import Program
from sphinx_modelgraph.tracing.axes.fitting import Doubts
from sphinx_modelgraph.tracing.axes.labelling import Labels
from sphinx_modelgraph.tracing.axes.sightings import AxisSizes, Measure, Point, Probes
from sphinx_modelgraph.tracing.axes.sizes import DISTINCT_SIZE

_PROBES_PER_AXIS = 2
#: An axis below this size is short, as a batch is.
_LONG = 8
#: The least size of a long axis in a weightless probe, by the number of such axes. A length that
#: is padded to a chunk of 256 looks constant at any smaller size.
_FAR_SIZES = {1: 513, 2: 129}
#: How many times its own size an axis may grow for a stride's sake, where that is free and not.
_FREE_GROWTH, _PAID_GROWTH = 1024, 4
_STRIDE_PROBES = 2


def with_axes(graph: Graph, sizes: AxisSizes, measure: Measure) -> Graph:
    """`graph`, which ran at `sizes`, with labels on the results that a named axis reaches."""
    program, probes = Program(graph), Probes(graph, sizes, measure)
    is_weightless = graph.device == "meta"
    labels = None
    # With real weights, growing many axes at once would cost more than growing each in turn.
    if is_weightless or len(sizes) <= 2:
        labels = _probe_together(program, probes, is_weightless)
    if labels is None:
        _probe_each_axis(probes)
        labels = Labels(program, probes)
    for _ in range(_STRIDE_PROBES):
        point = _for_strides(probes, labels.doubts, is_weightless)
        if probes.has_run(point) or not probes.run(point):
            break
        labels = Labels(program, probes)
    return replace(graph, nodes=tuple(labels.labelled_nodes()), dims=sizes)


def _probe_together(program: Program, probes: Probes, is_weightless: bool) -> Labels | None:
    """The labels after probes that change all axes at once, or None if the model refuses those."""
    base = probes.base
    long_axes = sum(size >= _LONG for size in base)
    near = far = _uneven(base, [DISTINCT_SIZE if is_weightless else 0] * len(base))
    if is_weightless:
        reach = _FAR_SIZES.get(long_axes, 0)
        is_free = [size >= _LONG and not probes.loops_over(size) for size in base]
        far = _uneven(base, [max(reach * free, DISTINCT_SIZE) for free in is_free])
    # A multiple keeps strides exact. The axes swap their order, which exposes max(S, T).
    largest_first = sorted(range(len(base)), key=lambda n: (-far[n], -n))
    primes = dict(zip(largest_first, _primes(), strict=False))
    multiples = tuple(size * primes[n] for n, size in enumerate(base))

    is_confusable = len(set(base)) < len(base) or long_axes > 1
    one_may_do = not is_confusable and (is_weightless or len(base) == 1)
    if one_may_do and probes.run(far):
        # Another path does no harm where the operations left out only hand their sizes on.
        labels = Labels(program, probes)
        if not (labels.doubts.unexplained or labels.doubts.unseen):
            return labels
    if probes.takes_same_path(far) or probes.takes_same_path(near):
        if one_may_do and not probes.takes_same_path(far):
            labels = Labels(program, probes)
            if not labels.doubts.unexplained or probes.has_run(far):
                return labels
        return Labels(program, probes) if probes.takes_same_path(multiples) else None
    if not probes.takes_same_path(multiples):
        return None
    # The model insists on multiples, as a U-Net does. The axes that it does not divide may be free.
    divided = Labels(program, probes).doubts.divided
    mixed = list(near)
    for n, name in enumerate(probes.names):
        if name in divided:
            mixed[n] = base[n] * (3 if primes[n] == 2 else 2)
    return Labels(program, probes) if probes.takes_same_path(tuple(mixed)) else None


def _uneven(base: Point, least: list[int]) -> Point:
    """Each axis grown by a prime of its own, so that no stride or padding treats both alike."""
    steps: list[int] = []
    for size, bound in zip(base, least, strict=True):
        primes = _primes(max(size + 1, bound - size))
        steps.append(next(prime for prime in primes if prime not in steps))
    return tuple(size + step for size, step in zip(base, steps, strict=True))


def _probe_each_axis(probes: Probes) -> None:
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
    # One axis at a time, max(S, T) would pass for a product.
    probes.run(tuple(accepted))


def _for_strides(probes: Probes, doubts: Doubts, is_weightless: bool) -> Point:
    """Sizes that tell the doubtful strides apart, and that those strides divide."""
    point = []
    for name, size in zip(probes.names, probes.base, strict=True):
        is_free = is_weightless and not probes.loops_over(size)
        most = size * (_FREE_GROWTH if is_free else _PAID_GROWTH)
        stride = doubts.strides.get(name, 1)
        least = min(max(size, doubts.least_sizes.get(name, 0)), most)
        wanted = least + -least % stride
        point.append(wanted if wanted <= most else size)
    return tuple(point)


def _primes(start: int = 2) -> Iterator[int]:
    return (n for n in count(start) if all(n % d for d in range(2, math.isqrt(n) + 1)))
