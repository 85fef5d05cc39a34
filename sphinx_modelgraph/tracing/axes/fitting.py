"""Finds the expression of a size that the model's Python code computed, from the sizes before it.

An operation's result follows from its operands, so candidates are built from those first: a
product, a sum, an offset or a stride. A candidate counts only if the runs outnumber the constants
that were fitted to them. Otherwise the size stays unexplained, and says which probe would help.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import chain, combinations_with_replacement, permutations
from typing import Any, NamedTuple

from sphinx_modelgraph.tracing.axes.expressions import Expression, SizeTerm, product
from sphinx_modelgraph.tracing.axes.sightings import Sightings, changes
from sphinx_modelgraph.tracing.axes.sizes import (
    TELLING_GROWTH,
    AxisSize,
    NamedAxis,
    axes_of,
    points_of,
    shifts_for,
    strided,
    summed,
    unexplained,
)

_MOST_FACTORS = 6
#: A product is looked for among at most this many sizes, and a sum among twice as many.
_MOST_PARTS = 6
#: A ratio that no argument suggests, such as the 3/2 of a resampling, has small numbers.
_SMALL_RATIOS = {Fraction(p, q) for p in range(2, 10) for q in range(2, 11) if math.gcd(p, q) == 1}
#: A prime beyond the usual blocks and limits, at which a hidden size is likely to change.
_REVEALING_SIZE = 4099


@dataclass
class Doubts:
    """What further probes could settle."""

    #: Some size has too few sightings, or no explanation at all.
    unexplained: bool = False
    #: Some result that no probe made has a size that is only a guess.
    unseen: bool = False
    #: The axes that a stride divides, so that the model may refuse an uneven size for them.
    divided: set[str] = field(default_factory=set)
    #: For an axis, a stride that should divide it in a probe, which shows the quotient's offset.
    strides: dict[str, int] = field(default_factory=dict)
    #: For an axis, a size at which strides that are nearly equal give different results.
    least_sizes: dict[str, int] = field(default_factory=dict)

    def want(self, axes: Iterable[NamedAxis], least: int) -> None:
        """Ask for a probe at which `axes` have at least this size."""
        for axis in axes:
            self.least_sizes[axis.name] = max(least, self.least_sizes.get(axis.name, 0))


class SizeSource(NamedTuple):
    """The operation that made a size."""

    #: Those sizes of its operands that are no constants, and those that its result no longer has.
    operands: Sequence[AxisSize]
    consumed: Sequence[AxisSize]
    #: The whole numbers among its arguments, one of which may be its stride.
    numbers: Collection[int]


class FormulaFitter:
    """Explains the sizes of one trace, which it must be given in running order."""

    def __init__(self, axes: Sequence[NamedAxis]) -> None:
        self.doubts = Doubts()
        self._order = [axis.name for axis in axes]
        self._axes = [
            AxisSize(axis.seen, Expression((SizeTerm((axis.name,)),)), frozenset({axis}))
            for axis in axes
            if changes(axis.seen)
        ]
        #: The first size with each list of values, among the explained ones and among the others.
        self._known = {size.seen: size for size in self._axes}
        self._unknown: dict[Sightings, AxisSize] = {}

    def note(self, size: AxisSize) -> None:
        """Let later sizes build on this one, and keep the doubts that it raises."""
        if size.is_hidden and size.is_explained:
            self.doubts.want(size.axes, _REVEALING_SIZE)
        elif changes(size.seen):
            (self._known if size.is_explained else self._unknown).setdefault(size.seen, size)
        for axis in size.axes if size.trial_step else ():
            self.doubts.want([axis], axis.seen[0] + size.trial_step)
        if (stride := size.slope.denominator) > 1:
            for name in (axis.name for axis in size.axes):
                self.doubts.divided.add(name)
                if not size.is_explained and len(size.axes) == 1:
                    self.doubts.strides[name] = math.lcm(stride, self.doubts.strides.get(name, 1))

    def equal_to(self, seen: Sightings) -> AxisSize | None:
        """An explained size that had these values."""
        return self._known.get(seen)

    def explain(self, seen: Sightings, origin: SizeSource) -> AxisSize:
        """The most plausible account of a size that changes."""
        gone = axes_of(origin.consumed)
        near = list(dict.fromkeys(origin.operands))
        is_doubtful = not all(size.is_explained for size in origin.consumed)
        # Equal values do not tell T from a T that is cut off at a limit which no run reached.
        tables = [self._known, self._unknown]
        if is_doubtful or not near:
            tables.reverse()
        found: Iterable[AxisSize] = [table[seen] for table in tables if seen in table]
        if is_doubtful:
            doubtful = [size for size in origin.consumed if not size.is_explained]
            found = chain(_linear(seen, doubtful), self._products(seen, near), found)
        for size in chain(found, self._candidates(seen, near, origin.numbers)):
            # What takes the place of a length follows that length, even if the batch also fits.
            if not (gone and size.axes) or gone & size.axes:
                return size
        self.doubts.unexplained |= not is_doubtful
        return unexplained(seen, origin.consumed)

    def _candidates(
        self, seen: Sightings, near: list[AxisSize], numbers: Collection[int]
    ) -> Iterator[AxisSize]:
        """The sizes that fit, the most plausible first."""
        # Python code may compute a size from any earlier one, and most likely from a recent one.
        far = list(dict.fromkeys([*near, *self._axes, *reversed(self._known.values())]))
        yield from _linear(seen, near)
        yield from self._products(seen, near)
        if len(near) > 1:
            yield from _sums(seen, [[(1, size) for size in near]])
        slopes = {Fraction(1, stride) for stride in (2, *numbers) if stride > 1}
        for size in near:
            yield from self._quotients(seen, size, slopes)
        yield from _linear(seen, far)
        yield from self._products(seen, self._axes)
        yield from self._products(seen, far)
        pairs = permutations(far[: 2 * _MOST_PARTS], 2)
        yield from _sums(seen, [[(1, a), (sign, b)] for a, b in pairs for sign in (1, -1)])
        for size in dict.fromkeys([*near, *self._axes]):
            points = points_of(size.seen, seen)
            # With no argument to go by, only a wide range tells a ratio from its neighbours.
            if len(points) > 2 and points[-1][1] - points[0][1] >= TELLING_GROWTH:
                yield from self._quotients(seen, size, _possible_strides(points))
                if size in near and not size.expression.is_rounded:
                    yield from self._quotients(seen, size, _SMALL_RATIOS)

    def _products(self, seen: Sightings, sizes: list[AxisSize]) -> Iterator[AxisSize]:
        """Multiples and exact fractions of a product of two or more of `sizes`."""
        for count in range(2, _MOST_FACTORS + 1):
            for factors in combinations_with_replacement(sizes[:_MOST_PARTS], count):
                values = _combined(math.prod, factors)
                points = points_of(values, seen)
                if len(points) < 2 or not all(points[-1]):
                    continue
                last, value = points[-1]
                if any(x * value != y * last for x, y in points):
                    continue
                ratio = Fraction(value, last)
                # T·T/64 can fit a size that follows another axis, so it needs a third run.
                if ratio.denominator == 1 or len(set(factors)) == count or len(points) > 2:
                    whole = product((size.expression for size in factors), self._order)
                    yield AxisSize(seen, whole.scaled(ratio), axes_of(factors))

    def _quotients(
        self, seen: Sightings, size: AxisSize, slopes: set[Fraction]
    ) -> Iterator[AxisSize]:
        """`size` times one of `slopes`, rounded. It is unexplained if several of them fit."""
        points = points_of(size.seen, seen)
        # A single step up fits almost any stride.
        is_telling = len(points) > 2 or size.has_grown_clearly
        if not (points and is_telling and points[-1][1] - points[0][1] > 1):
            return
        fits = (strided(seen, size, slope, shifts_for(points, slope)) for slope in sorted(slopes))
        fitting = [fit for fit in fits if fit]
        if len(fitting) > 1:
            self.doubts.divided.update(axis.name for axis in size.axes)
            self.doubts.want(size.axes, 4 * fitting[0].slope.denominator ** 2)
            yield unexplained(seen, [size])
        else:
            yield from fitting


def _combined(function: Callable[[Any], int], sizes: Iterable[AxisSize]) -> Sightings:
    runs = zip(*(size.seen for size in sizes), strict=True)
    return tuple(None if None in values else function(values) for values in runs)


def _line(points: list[tuple[int, int]], is_rounded: bool) -> tuple[int, int] | None:
    """The whole slope and offset of a line through all points, if there are enough to trust it."""
    if len(points) < 2:
        return None
    (x0, y0), (x1, y1) = points[0], points[-1]
    slope = (y1 - y0) // (x1 - x0)
    offset = y0 - slope * x0
    # A size that shrinks as its source grows fills a block, and cannot go on like that.
    if slope <= 0 or any(slope * x + offset != y for x, y in points):
        return None
    # A named axis grows by a prime. A rounded size may grow by a block, and so hide a padding.
    is_plain = not offset or (slope == 1 and x1 - x0 >= TELLING_GROWTH and not is_rounded)
    return (slope, offset) if is_plain or len(points) > 2 else None


def _linear(seen: Sightings, sizes: list[AxisSize]) -> Iterator[AxisSize]:
    """A whole multiple of one of `sizes`, plus a constant. The smallest multiples come first."""
    fits = ((_line(points_of(s.seen, seen), s.expression.is_rounded), s) for s in sizes)
    lines = [(line, size) for line, size in fits if line]
    for (slope, offset), size in sorted(lines, key=lambda found: found[0][0]):
        if found := strided(seen, size, Fraction(slope), range(offset, offset + 1)):
            yield found


def _sums(seen: Sightings, sums: Iterable[list[tuple[int, AxisSize]]]) -> Iterator[AxisSize]:
    """Those of `sums`, whose parts have signs, that differ from `seen` by a constant."""
    for parts in sums:
        signs, sizes = zip(*parts, strict=True)
        values = _combined(partial(_signed_sum, signs), sizes)
        match _line(points_of(values, seen), any(size.expression.is_rounded for size in sizes)):
            case (1, offset):
                yield summed(seen, parts, offset)


def _signed_sum(signs: Sequence[int], values: Sequence[int]) -> int:
    return sum(sign * value for sign, value in zip(signs, values, strict=True))


def _possible_strides(points: list[tuple[int, int]]) -> set[Fraction]:
    """The slopes of the strides that lead from the first point to the last."""
    run, rise = points[-1][0] - points[0][0], points[-1][1] - points[0][1]
    strides = range(max(2, run // (rise + 1)), run // (rise - 1) + 1) if rise > 1 else ()
    return {Fraction(1, stride) for stride in strides}
