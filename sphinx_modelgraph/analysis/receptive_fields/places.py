"""Where the positions along one axis of the input lie in a tensor.

Reshapes merge that axis with others, or split it, as into windows of 7. So a position is a number
whose digits may be on several axes: the window, and the place inside the window.
"""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.receptive_fields.spans import Irregular
from sphinx_modelgraph.program.steps import Shape


class Digit(NamedTuple):
    """It takes `size` values, at every `step`-th index of `axis`."""

    axis: int
    step: int
    size: int


#: The most significant digit comes first.
Place = tuple[Digit, ...]


def reshaped(place: Place, before: Shape, after: Shape) -> Place:
    """The place in a reshaped tensor. Raises Irregular if a new axis cuts through a digit."""
    digits: list[Digit] = []
    for digit in place:
        low = digit.step * prod(before[digit.axis + 1 :])
        high = low * digit.size
        for axis, size in enumerate(after):
            inner = prod(after[axis + 1 :])
            start, end = max(low, inner), min(high, inner * size)
            if start < end:
                if end % start or start % inner or start % low:
                    raise Irregular
                digits.append(Digit(axis, start // inner, end // start))
    return merged(digits)


def merged(digits: Iterable[Digit]) -> Place:
    """`digits`, with those that follow one another along an axis made one."""
    place: list[Digit] = []
    for digit in digits:
        if place and place[-1][:2] == (digit.axis, digit.step * digit.size):
            digit = digit._replace(size=digit.size * place.pop().size)
        place.append(digit)
    return tuple(place)
