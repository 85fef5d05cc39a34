"""Along one axis: the stretch of the input on which each position of a tensor depends.

The input is taken to be endless, so a field may be wider than the input that ran. After an
upsampling, neighbouring positions have different spans, in a pattern that repeats.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

#: Resizing by a ratio such as 225/29 repeats too seldom to follow.
_LONGEST_PERIOD = 4096


class Irregular(Exception):
    """The positions do not lie on one grid of the input, or its pattern is too long."""


class Spans(NamedTuple):
    """The first and last input position for each position of one period."""

    period: tuple[tuple[int, int], ...] = ((0, 0),)
    #: How far apart two neighbouring positions lie in the input. Whole numbers are faster as such.
    stride: Fraction | int = 1

    @property
    def width(self) -> int:
        """The size of the widest span."""
        return max(last - first + 1 for first, last in self.period)

    def at(self, position: int) -> tuple[int, int]:
        """The span of any position."""
        repeats, phase = divmod(position, len(self.period))
        shift = repeats * len(self.period) * self.stride.numerator // self.stride.denominator
        first, last = self.period[phase]
        return first + shift, last + shift

    def sampled(self, step: Fraction | int, taps: Callable[[int], Iterable[int]]) -> "Spans":
        """The spans of a result whose position `n` reads those at `taps(n)`, about `n·step`."""
        count = len(self.period)
        length = step.denominator * count // math.gcd(count, step.numerator)
        if length > _LONGEST_PERIOD:
            raise Irregular
        read = [[self.at(tap) for tap in taps(n)] for n in range(length)]
        # A transposed convolution leaves a position empty where its stride exceeds its kernel.
        filled = [spans or [self.at(math.floor(n * step))] for n, spans in enumerate(read)]
        return Spans(tuple(map(_hull, filled)), self.stride * step)

    def slid(self, kernel: int, stride: int, dilation: int, padding: int) -> "Spans":
        """After a convolution or a pooling. Shifts and slices are such, with a kernel of 1."""
        reach = range(-padding, kernel * dilation - padding, dilation)
        if len(self.period) == 1 and reach:
            return Spans(((self.at(reach[0])[0], self.at(reach[-1])[1]),), self.stride * stride)
        return self.sampled(stride, lambda n: [n * stride + tap for tap in reach])

    def spread(self, kernel: int, stride: int, dilation: int, padding: int) -> "Spans":
        """After a transposed convolution."""
        reach = range(-padding, kernel * dilation - padding, dilation)

        def taps(n: int) -> list[int]:
            return [(n - tap) // stride for tap in reach if (n - tap) % stride == 0]

        return self.sampled(Fraction(1, stride), taps)

    def resized(self, step: Fraction, mode: str) -> "Spans":
        """After an interpolation or an adaptive pooling, where `step` is old size over new size."""
        half = Fraction(1, 2)

        def taps(n: int) -> Iterable[int]:
            if mode.startswith("nearest"):
                return [math.floor((n + half * (mode == "nearest-exact")) * step)]
            if mode in ("mean", "max", "area"):
                return range(math.floor(n * step), math.ceil((n + 1) * step))
            centre = (n + half) * step - half
            beyond = int("cubic" in mode and centre.denominator > 1)
            return range(math.floor(centre) - beyond, math.ceil(centre) + beyond + 1)

        return self if step == 1 else self.sampled(step, taps)

    def repeated(self, times: int) -> "Spans":
        """After each position has become so many."""
        return self if times == 1 else self.resized(Fraction(1, times), "nearest")

    def joined(self, other: "Spans") -> "Spans":
        """Where two branches meet."""
        length = math.lcm(len(self.period), len(other.period))
        if self.stride != other.stride or length > _LONGEST_PERIOD:
            raise Irregular
        return Spans(tuple(_hull([self.at(n), other.at(n)]) for n in range(length)), self.stride)


def _hull(spans: Sequence[tuple[int, int]]) -> tuple[int, int]:
    return min(first for first, _ in spans), max(last for _, last in spans)
