"""Attention within parts of an image: windows of neighbours, or a grid that spans it."""

from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms.attending.groups import FedCore
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.steps import Permute


class ImageWindow(NamedTuple):
    """The pixels that attend to each other. `sizes` is empty if the tokens were not cut so."""

    sizes: tuple[int, ...] = ()
    #: The pixels are spread evenly over the image, and are not next to each other.
    is_grid: bool = False
    is_shifted: bool = False
    #: The operations that shift the image and shift it back, if they enclose just the attention.
    shifts: tuple[int, ...] = ()


def image_window(survey: Survey, first: FedCore, ops: set[int]) -> ImageWindow:
    """For the attention of `ops`.

    An image is cut by a reshape to (rows, height, columns, width), and a permutation that
    brings either pair of those to the front.
    """
    found, sources, k = ImageWindow(), first.feed.sources, first.k
    passed, shifts = [], []
    op = (k.projections[0].source if len(sources) > 1 and k.projections else sources[-1])[0]
    while (earlier := survey.moved(op)) or (survey.role(op) == "norm" and survey.data(op)):
        if isinstance(step := survey.steps[op], Permute) and not found.sizes:
            found = _cut(survey.shape(survey.operands(op)[0]), step.order, first.core.keys.length)
        passed.append(op)
        if found.sizes and step.name == "roll":
            shifts = list(passed)
        op = (earlier or survey.step_back(op)[1][0])[0]
    found = found._replace(is_shifted=bool(shifts))
    if not shifts or len(sources) > 1:
        return found
    after, last = [], max(ops)
    while (user := survey.sole_user(last)) is not None and survey.is_move(user):
        after.append(last := user)
        if survey.names[user] == "roll" and all(map(survey.is_move, shifts)):
            return found._replace(shifts=(*shifts, *after))
    return found


def _cut(shape: tuple[int, ...], order: tuple[int, ...], keys: int) -> ImageWindow:
    rank = len(shape) // 2 - 1
    # The channels come last or second. Each axis of the image is split in two.
    for start in (1, 2) if rank > 1 else ():
        fast = tuple(range(start + 1, start + 2 * rank, 2))
        slow = tuple(axis - 1 for axis in fast)
        for apart, together in ((slow, fast), (fast, slow)):
            sizes = tuple(shape[axis] for axis in together)
            is_last = together in (order[-rank - 1 : -1], order[-rank:])
            is_in_order = tuple(axis for axis in order if axis in fast + slow) == apart + together
            if is_in_order and is_last and prod(sizes) == keys:
                return ImageWindow(sizes, is_grid=together == slow)
    return ImageWindow()
