"""Finds the expression that explains a size in every run, from the sizes explained before it.

An operation's result follows from its operands, so candidates are built from those first: a
product, a sum, an offset or a stride. A candidate counts only if the runs outnumber the constants
that were fitted to them. Otherwise the size stays unexplained, and says which probe would help.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import combinations_with_replacement, permutations
from typing import Any, NamedTuple

from sphinx_modelgraph.tracing.axes.expressions import Expression, SizeTerm, product, total
from sphinx_modelgraph.tracing.axes.sightings import Sightings, changes

_MOST_FACTORS = 6
#: A product is looked for among at most this many sizes, and a sum among twice as many.
_MOST_PARTS = 6
#: Two sizes that both grew by less than this may have done so by chance.
_TELLING_GROWTH = 16
#: A ratio that no argument suggests, such as the 3/2 of a resampling, has small numbers.
_SMALL_RATIOS = {Fraction(p, q) for p in range(2, 10) for q in range(2, 11) if math.gcd(p, q) == 1}


class ObservedSize(NamedTuple):
    """An explained size. One that a chain of strides made also knows where the chain began."""

    seen: Sightings
    expression: Expression
    #: The named axes that it depends on.
    axes: frozenset[str]
    root: "ObservedSize | None" = None
    #: How much it grows for each step of its root.
    slope: Fraction = Fraction(1)


@dataclass
class Doubts:
    """What further probes could settle."""

    #: Some size has too few sightings, or no explanation at all.
    unexplained: bool = False
    #: The axes that a stride divides, so that the model may refuse an uneven size for them.
    divided: set[str] = field(default_factory=set)
    #: For an axis, a stride that should divide it in a probe, which shows the quotient's offset.
    strides: dict[str, int] = field(default_factory=dict)
    #: For an axis, a size at which strides that are nearly equal give different results.
    least_sizes: dict[str, int] = field(default_factory=dict)


class SizeSource(NamedTuple):
    """The operation that made a size."""

    #: The sizes of its operands, and those of them that its result no longer has.
    operands: Sequence[Sightings]
    consumed: Sequence[Sightings]
    #: The whole numbers among its arguments, one of which may be its stride.
    numbers: Collection[int]


class FormulaFitter:
    """Explains the sizes of one trace, which it must be given in running order."""

    def __init__(self, axes: Mapping[str, Sightings]) -> None:
        self.doubts = Doubts()
        self._order = tuple(axes)
        self._axes = [
            ObservedSize(seen, Expression((SizeTerm((name,)),)), frozenset({name}))
            for name, seen in axes.items()
            if changes(seen)
        ]
        self._known = {size.seen: size for size in self._axes}
        #: The axes that each size depends on, as far as that is known if it is unexplained.
        self._depends = {size.seen: size.axes for size in self._axes}

    def has_met(self, seen: Sightings) -> bool:
        """Whether `explain` has been given this size."""
        return seen in self._depends

    def expression(self, seen: Sightings) -> Expression | None:
        """What `explain` found for a size."""
        return self._known[seen].expression if seen in self._known else None

    def explain(self, seen: Sightings, origin: SizeSource) -> None:
        """Look for the expression of a size that changes."""
        gone = frozenset(axis for size in origin.consumed for axis in self._depends.get(size, ()))
        near = [self._known[size] for size in origin.operands if size in self._known]
        # What takes the place of a length follows that length, even if the batch happens to fit.
        candidates = self._candidates(seen, near, origin.numbers)
        if found := next((size for size in candidates if not gone or gone & size.axes), None):
            self._known[seen] = found
        else:
            self.doubts.unexplained = True
        self._depends[seen] = found.axes if found else gone

    def _candidates(
        self, seen: Sightings, operands: list[ObservedSize], numbers: Collection[int]
    ) -> Iterator[ObservedSize]:
        """The sizes that fit, the most plausible first."""
        near = list(dict.fromkeys(operands))
        # Python code may compute a size from any earlier one, and most likely from a recent one.
        far = list(dict.fromkeys([*near, *self._axes, *reversed(self._known.values())]))
        yield from _linear(seen, near)
        yield from self._products(seen, near)
        yield from _sums(seen, [[(1, size) for size in part] for part in _joined(operands)])
        strides = {2, *(number for number in numbers if number > 1)}
        for size in near:
            slopes = {size.slope / stride for stride in strides}
            yield from self._quotients(seen, size, slopes)
            points = _points((size.root or size).seen, seen)
            if _grew_clearly(points) and any(_shifts(points, slope) for slope in slopes):
                return  # It is this stride, and only a further probe can tell its offset.
        yield from _linear(seen, far)
        yield from self._products(seen, self._axes)
        yield from self._products(seen, far)
        pairs = permutations(far[: 2 * _MOST_PARTS], 2)
        yield from _sums(seen, [[(1, a), (sign, b)] for a, b in pairs for sign in (1, -1)])
        for size in dict.fromkeys([*near, *self._axes]):
            points = _points((size.root or size).seen, seen)
            # With no argument to go by, only a wide range tells a ratio from its neighbours.
            if len(points) > 2 and points[-1][1] - points[0][1] >= _TELLING_GROWTH:
                yield from self._quotients(seen, size, _possible_strides(points))
                if size in near and not size.expression.is_rounded:
                    yield from self._quotients(seen, ObservedSize(*size[:3]), _SMALL_RATIOS)

    def _products(self, seen: Sightings, sizes: list[ObservedSize]) -> Iterator[ObservedSize]:
        """Multiples and exact fractions of a product of two or more of `sizes`."""
        for count in range(2, _MOST_FACTORS + 1):
            for factors in combinations_with_replacement(sizes[:_MOST_PARTS], count):
                values = _combined(math.prod, factors)
                points = _points(values, seen)
                if len(points) < 2 or not all(points[-1]):
                    continue
                last, value = points[-1]
                if any(x * value != y * last for x, y in points):
                    continue
                ratio = Fraction(value, last)
                # T·T/64 can fit a size that follows another axis, so it needs a third run.
                if ratio.denominator == 1 or len(set(factors)) == count or len(points) > 2:
                    whole = product((size.expression for size in factors), self._order)
                    yield ObservedSize(seen, whole.scaled(ratio), _axes_of(factors))

    def _quotients(
        self, seen: Sightings, size: ObservedSize, slopes: set[Fraction]
    ) -> Iterator[ObservedSize]:
        """The root of `size` times one of `slopes`, rounded, if just one of them fits."""
        root = size.root or size
        points = _points(root.seen, seen)
        if len(points) < 3 and not _grew_clearly(points):
            return
        fitting = [slope for slope in slopes if _shifts(points, slope)]
        if fitting:
            self.doubts.divided |= root.axes
        if len(fitting) > 1:
            least = 4 * max(slope.denominator for slope in fitting) ** 2
            for axis in root.axes:
                self.doubts.least_sizes[axis] = max(least, self.doubts.least_sizes.get(axis, 0))
        if len(fitting) != 1:
            return
        (slope,) = fitting
        shifts, stride = _shifts(points, slope), slope.denominator
        if shifts[0] // stride != shifts[-1] // stride:
            for axis in root.axes:
                self.doubts.strides[axis] = math.lcm(stride, self.doubts.strides.get(axis, 1))
            return
        whole = root.expression.as_term()
        if whole.is_rounded and (whole.times, slope.numerator) != (1, 1):
            whole = SizeTerm((f"({whole})",))
        is_rounded = whole.is_rounded or len(shifts) < stride
        term = SizeTerm(whole.factors, whole.ratio * whole.times * slope, is_rounded=is_rounded)
        yield ObservedSize(seen, Expression((term,), shifts[0] // stride), root.axes, root, slope)


def _points(known: Sightings, seen: Sightings) -> list[tuple[int, int]]:
    """The distinct pairs of values, in rising order; none if `known` does not decide `seen`."""
    pairs = {(x, y) for x, y in zip(known, seen, strict=True) if y is not None}
    complete = sorted((x, y) for x, y in pairs if x is not None)
    return complete if len(dict(complete)) == len(pairs) else []


def _combined(function: Callable[[Any], int], sizes: Iterable[ObservedSize]) -> Sightings:
    runs = zip(*(size.seen for size in sizes), strict=True)
    return tuple(None if None in values else function(values) for values in runs)


def _axes_of(sizes: Iterable[ObservedSize]) -> frozenset[str]:
    return frozenset(axis for size in sizes for axis in size.axes)


def _grew_clearly(points: list[tuple[int, int]]) -> bool:
    return bool(points) and points[-1][0] - points[0][0] >= _TELLING_GROWTH


def _line(points: list[tuple[int, int]], is_rounded: bool) -> tuple[int, int] | None:
    """The whole slope and offset of a line through all points, if there are enough to trust it."""
    if len(points) < 2:
        return None
    (x0, y0), (x1, y1) = points[0], points[-1]
    slope = (y1 - y0) // (x1 - x0)
    offset = y0 - slope * x0
    if not slope or any(slope * x + offset != y for x, y in points):
        return None
    # A named axis grows by a prime. A rounded size may grow by a block, and so hide a padding.
    is_plain = not offset or (slope == 1 and _grew_clearly(points) and not is_rounded)
    return (slope, offset) if is_plain or len(points) > 2 else None


def _linear(seen: Sightings, sizes: list[ObservedSize]) -> Iterator[ObservedSize]:
    """A whole multiple of one of `sizes`, plus a constant. The smallest multiples come first."""
    fits = ((_line(_points(s.seen, seen), s.expression.is_rounded), s) for s in sizes)
    lines = [(line, size) for line, size in fits if line]
    for (slope, offset), size in sorted(lines, key=lambda found: abs(found[0][0])):
        expression = size.expression.scaled(slope).plus(offset)
        if slope != 1 and expression.is_rounded:
            yield ObservedSize(
                seen, expression, size.axes
            )  # Its rounding error grew, so a chain ends.
        else:
            yield ObservedSize(seen, expression, size.axes, size.root or size, size.slope * slope)


def _joined(operands: list[ObservedSize]) -> list[list[ObservedSize]]:
    """The ways in which a concatenation may have added up its operands' sizes."""
    if len(operands) < 2:
        return []
    # The axes that it leaves alone are in every operand, and so are the commonest.
    most = max(map(operands.count, operands))
    return [operands, [size for size in operands if operands.count(size) < most]]


def _sums(
    seen: Sightings, sums: Iterable[list[tuple[int, ObservedSize]]]
) -> Iterator[ObservedSize]:
    """Those of `sums`, whose parts have signs, that differ from `seen` by a constant."""
    for parts in filter(None, sums):
        signs, sizes = zip(*parts, strict=True)
        values = _combined(partial(_signed_sum, signs), sizes)
        match _line(_points(values, seen), any(size.expression.is_rounded for size in sizes)):
            case (1, offset):
                expression = total(size.expression.scaled(sign) for sign, size in parts)
                yield ObservedSize(seen, expression.plus(offset), _axes_of(sizes))


def _signed_sum(signs: Sequence[int], values: Sequence[int]) -> int:
    return sum(sign * value for sign, value in zip(signs, values, strict=True))


def _shifts(points: list[tuple[int, int]], slope: Fraction) -> range:
    """Each c for which all points have y = (p·x + c) // q, where `slope` is p/q."""
    p, q = slope.as_integer_ratio()
    lowest = [q * y - p * x for x, y in points]
    return range(max(lowest), min(lowest) + q)


def _possible_strides(points: list[tuple[int, int]]) -> set[Fraction]:
    """The slopes of the strides that lead from the first point to the last."""
    run, rise = points[-1][0] - points[0][0], points[-1][1] - points[0][1]
    strides = range(max(2, run // (rise + 1)), run // (rise - 1) + 1) if rise > 1 else ()
    return {Fraction(1, stride) for stride in strides}
