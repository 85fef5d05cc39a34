"""The error for a `size` that is too small, with the smallest one that would do."""

from collections.abc import Callable
from math import ceil

from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.request import Size

# In points, the longest side that the option takes.
_LONGEST = 13_680


class SizeError(ViewError):
    """The figure does not fit its size."""


def too_small(size: Size, fits: Callable[[Size], bool]) -> SizeError:
    """`fits` tells whether the figure can be drawn at a size. The one that is named was tried."""
    text = f"{size.text / 0.75:g} px" if size.is_slide else f"{size.text:g} pt"
    problem = f"The figure does not fit {size} with text of {text} or more."
    if size.is_offer:
        return SizeError(problem)
    advice = "draw less: leave depth and direction unset, focus on a submodule, or collapse some."
    given = [ceil(length / size.step - 1e-6) for length in (size.width, size.height)]

    def sized(width: int, height: int) -> Size:
        return Size(width * size.step, height * size.step, size.unit)

    width, height = given
    while not fits(sized(width, height)):
        width, height = 2 * width, 2 * height
        if max(width, height) * size.step > _LONGEST:
            return SizeError(f"{problem} No page would hold it, so {advice}")
    # A paper's column has a fixed width, so the width comes down first.
    width = _least(given[0], width, lambda tried: fits(sized(tried, height)))
    height = _least(given[1], height, lambda tried: fits(sized(width, tried)))
    smallest = sized(width, height)
    return SizeError(f"{problem} The smallest size that fits is {smallest}. Give that, or {advice}")


def _least(low: int, high: int, works: Callable[[int], bool]) -> int:
    """The least number from `low` on that works, given that `high` does."""
    if low == high or works(low):
        return low
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if works(middle) else (middle, high)
    return high
