"""One size of a trace: its values in the runs, and what is established about it."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

from msgspec import Struct

from sphinx_modelgraph.graph import UNKNOWN_SIZE
from sphinx_modelgraph.tracing.axes.expressions import Expression, SizeTerm, total
from sphinx_modelgraph.tracing.axes.sightings import Sightings, changes

#: Two sizes that both grew by less than this may have done so by chance.
TELLING_GROWTH = 16
#: A short axis is probed at this size or more, where that is free. If a batch only grew from 2 to
#: 5, it could not be told from ceil(T/8), which does the same as T grows from 16 to 33.
DISTINCT_SIZE = 13
_UNKNOWN = Expression((SizeTerm((UNKNOWN_SIZE,)),))


class NamedAxis(Struct, frozen=True):
    """An axis of the input, with its size in each run."""

    name: str
    seen: tuple[int, ...]

    @property
    def is_open(self) -> bool:
        """Whether the model lets it grow, as far as the runs show."""
        return max(self.seen) >= 2 * self.seen[0]

    @property
    def is_uneven(self) -> bool:
        """Whether the model takes sizes for it that no stride divides."""
        return math.gcd(*self.seen) == 1


class AxisSize(Struct, frozen=True, cache_hash=True):
    """A constant, a formula in named axes, or a size that depends on them in an unknown way.

    One that strides made is `(p·root + c) // q`, where p/q is its `slope` and c is one of `shifts`.
    So a chain of strides is rounded once, and its label does not drift.
    """

    seen: Sightings
    expression: Expression
    #: The axes that it depends on, as far as that is known.
    axes: frozenset[NamedAxis] = frozenset()
    root: "AxisSize | None" = None
    slope: Fraction = Fraction(1)
    shifts: range = range(1)
    #: The size that it was before a padding whose amount may vary.
    unpadded: "AxisSize | None" = None
    #: If it is in doubt, by how much its axes would have to grow for a probe to settle that.
    trial_step: int = 0

    @property
    def is_constant(self) -> bool:
        """Whether nothing suggests that it depends on a named axis."""
        return not self.expression.terms

    @property
    def is_explained(self) -> bool:
        """Whether its expression is established."""
        return not any(UNKNOWN_SIZE in f for term in self.expression.terms for f in term.factors)

    @property
    def values(self) -> list[int]:
        """Its value in each run that had it."""
        return [value for value in self.seen if value is not None]

    @property
    def is_hidden(self) -> bool:
        """Whether it depends on an axis although no run shows that, as T/100 does at small T."""
        return not (self.is_constant or changes(self.seen)) and len(self.values) > 1

    @property
    def is_open(self) -> bool:
        """Whether it may go on to change beyond the sizes that were tried."""
        return any(axis.is_open for axis in self.axes)

    @property
    def is_named(self) -> bool:
        """Whether it had the size of its named axis in every run."""
        return any(self.seen == axis.seen for axis in self.axes)

    @property
    def has_grown_clearly(self) -> bool:
        """Whether its runs are far enough apart to rule out chance."""
        return max(self.values) - min(self.values) >= TELLING_GROWTH


def constant(seen: Sightings) -> AxisSize:
    """A size that no named axis reaches."""
    return AxisSize(seen, Expression((), seen[0] or 0))


def unexplained(seen: Sightings, sources: Iterable[AxisSize]) -> AxisSize:
    """A size that depends on `sources` by no known formula."""
    return AxisSize(seen, _UNKNOWN, axes_of(sources))


def axes_of(sizes: Iterable[AxisSize]) -> frozenset[NamedAxis]:
    """The axes that any of `sizes` depends on."""
    return frozenset(axis for size in sizes for axis in size.axes)


def summed(seen: Sightings, parts: Sequence[tuple[int, AxisSize]], offset: int = 0) -> AxisSize:
    """The sum of `parts`, each with its sign, and a constant."""
    sizes = [size for _, size in parts]
    if not all(size.is_explained for size in sizes):
        return unexplained(seen, sizes)
    expression = total(size.expression.scaled(sign) for sign, size in parts).plus(offset)
    return AxisSize(seen, expression, axes_of(sizes))


def strided(seen: Sightings, size: AxisSize, slope: Fraction, shifts: range) -> AxisSize | None:
    """`(p·size + c) // q` for the slope p/q and some c of `shifts`, if all runs agree with that.

    It is unexplained, but keeps its slope, if the shifts that remain would give different labels.
    """
    if not (shifts := _common(shifts, shifts_for(points_of(size.seen, seen), slope))):
        return None
    if not size.is_explained:
        return _through_padding(seen, size, slope) or unexplained(seen, [size])
    root = size
    times, stride = slope.numerator, size.slope.denominator
    # A multiple of a quotient has a larger rounding error, so it starts a new chain.
    if size.root and 1 in (times, stride):
        root, common = size.root, math.gcd(times * size.slope.numerator, stride * slope.denominator)
        low, high = ((times * size.shifts[n] + stride * shifts[n]) // common for n in (0, -1))
        slope *= size.slope
        shifts = _common(range(low, high + 1), shifts_for(points_of(root.seen, seen), slope))
    if not shifts:
        return None
    offsets = {shifts[n] // slope.denominator for n in (0, -1)}
    expression = _scaled(root, slope).plus(min(offsets)) if len(offsets) == 1 else _UNKNOWN
    return AxisSize(seen, expression, root.axes, root, slope, shifts)


def _through_padding(seen: Sightings, padded: AxisSize, slope: Fraction) -> AxisSize | None:
    """The quotient of a length that was padded just so that this stride fits it."""
    source, stride = padded.unpadded, slope.denominator
    if source is None or slope.numerator != 1 or stride == 1:
        return None
    remainders = {value % stride for value in padded.values}
    if len(remainders) > 1 or stride % block_of(source, padded.seen):
        return None
    size = strided(seen, source, slope, shifts_for(points_of(source.seen, seen), slope))
    return size if size and size.is_explained else None


def block_of(size: AxisSize, padded: Sightings) -> int:
    """The largest block that a padding of `size` may have filled in every run, or else 1."""
    points = points_of(size.seen, padded)
    block = math.gcd(*(whole for _, whole in points))
    return block if points and all(0 <= whole - was < block for was, whole in points) else 1


def _scaled(root: AxisSize, slope: Fraction) -> Expression:
    if slope.denominator == 1:
        return root.expression.scaled(slope)
    whole = root.expression.as_term()
    # A model that insists on multiples, as a U-Net does, never rounds.
    is_exact = not any(value % slope.denominator for value in root.values)
    is_rounded = whole.is_rounded or not is_exact or all(axis.is_uneven for axis in root.axes)
    is_bracketed = whole not in root.expression.terms or bool(root.expression.offset)
    if whole.is_rounded and not is_bracketed and (whole.times, slope.numerator) != (1, 1):
        whole = SizeTerm((f"({whole})",))
    ratio = whole.ratio * whole.times * slope
    return Expression((SizeTerm(whole.factors, ratio, is_rounded=is_rounded),))


def points_of(known: Sightings, seen: Sightings) -> list[tuple[int, int]]:
    """The distinct pairs of values, in rising order; none if `known` does not decide `seen`."""
    pairs = {(x, y) for x, y in zip(known, seen, strict=True) if y is not None}
    complete = sorted((x, y) for x, y in pairs if x is not None)
    return complete if len(dict(complete)) == len(pairs) else []


def shifts_for(points: list[tuple[int, int]], slope: Fraction) -> range:
    """Each c for which all points have y = (p·x + c) // q, where `slope` is p/q."""
    p, q = slope.as_integer_ratio()
    lowest = [q * y - p * x for x, y in points]
    return range(max(lowest), min(lowest) + q) if points else range(0)


def _common(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))
