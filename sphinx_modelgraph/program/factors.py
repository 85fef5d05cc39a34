"""What each axis of a tensor is made of, as far back as one cares to follow it.

After `x.view(B, T, 4, 8).transpose(1, 2).reshape(B * 4, T, 8)`, the first axis has two factors:
B from axis 0 of `x`, and 4 from axis 2, which is also where the last axis is from.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.program.links import Link, links_of
from sphinx_modelgraph.program.program import Origin, Outlet, Program
from sphinx_modelgraph.program.steps import Contract, Gather, Join, Rearrange, Repeat, Slice, Window

#: The source of a factor that only counts copies, and of one that could not be followed.
COPIES, UNKNOWN_AXIS = "copies", "unknown"
_MAX_DEPTH = 60


class Factor(NamedTuple):
    """`source` is the tensor and the axis at which the trail starts, or one of the two above."""

    source: tuple[Outlet, int] | str
    size: int


#: The factors of one axis, the slowest first. Their sizes multiply to that of the axis.
Factors = tuple[Factor, ...]


def factors_of(program: Program, tensor: Outlet, follows: Callable[[int], bool]) -> list[Factors]:
    """The factors of each axis of a tensor. The trail goes back through the operations `follows`.

    A layer makes the axis of its channels anew, unless it works on a part of an axis, as a layer
    for each head does.
    """
    return _factors(program, tensor, follows, _MAX_DEPTH)


def _factors(
    program: Program, tensor: Outlet, follows: Callable[[int], bool], depth: int
) -> list[Factors]:
    op, shape = tensor[0], program.shape(tensor)
    step, operands = program.steps[op], program.operands[op]
    given = [n for n in range(len(operands)) if program.makers(op, n)]
    if not (given and depth and follows(op)):
        return [_whole((tensor, axis), size) for axis, size in enumerate(shape)]
    shapes = tuple(map(program.shape, operands))
    main = _main_operand(program, op, given)
    # Of a tensor that was written in parts, the largest part stands for the whole.
    maker = max(program.makers(op, main), key=program.size)
    if len(program.shape(maker)) != len(shapes[main]):
        return [_whole(UNKNOWN_AXIS, size) for size in shape]
    found = _factors(program, maker, follows, depth - 1)
    before = [
        _recut(axis, [size], False)[0] for axis, size in zip(found, shapes[main], strict=True)
    ]
    if step.kind in ("arithmetic", "cast") and shapes[main] == shape:
        return before
    links = links_of(step, shapes, program.shape((op, 0)))
    axes: list[Factors | None] = [None] * len(shape)
    for link in links:
        was = tuple(factor for n, axis in link.operands if n == main for factor in before[axis])
        if link.result and any(n == main for n, _ in link.operands):
            sizes = [shape[axis] for axis in link.result]
            is_copied = isinstance(step, Repeat | Slice | Gather) or len(set(operands)) == 1
            for axis, factors in zip(link.result, _recut(was, sizes, is_copied), strict=True):
                axes[axis] = factors
    new: tuple[Outlet, int] | str = COPIES if isinstance(step, Repeat) else UNKNOWN_AXIS
    if isinstance(step, Contract | Window):
        new = _summed_part(links, main, before) or (tensor, -1)
    return [_whole(new, size) if a is None else a for a, size in zip(axes, shape, strict=True)]


def _main_operand(program: Program, op: int, given: list[int]) -> int:
    """The operand that the trail takes: data before a weight, and then the largest.

    Of two alike it takes the later, and so leaves a residual stream at once.
    """
    step = program.steps[op]
    if isinstance(step, Rearrange | Window) and not isinstance(step, Join) and 0 in given:
        return 0

    def rank(number: int) -> tuple[object, ...]:
        operand = program.operands[op][number]
        is_data = bool(program.origins[operand[0]] & (Origin.REAL | Origin.INDICES))
        # Learned queries are no data, but have more axes than the weights that they meet.
        return is_data, len(program.shape(operand)), program.size(operand), operand

    return max(given, key=rank)


def _whole(source: tuple[Outlet, int] | str, size: int) -> Factors:
    return (Factor(source, size),) if size != 1 else ()


def _summed_part(
    links: tuple[Link, ...], main: int, before: list[Factors]
) -> tuple[Outlet, int] | str | None:
    """The source of the axis that a layer sums over, if another axis has the rest of it."""
    summed = [axis for how, was, _ in links if how == "summed" for n, axis in was if n == main]
    sources = {factor.source for axis in summed for factor in before[axis]}
    others = {
        f.source for axis, factors in enumerate(before) if axis not in summed for f in factors
    }
    return next(iter(sources)) if len(sources) == 1 and sources <= others else None


def _recut(factors: Factors, sizes: list[int], is_copied: bool) -> list[Factors]:
    """The factors of axes with these sizes, which together were made from `factors`."""
    had, has = prod(factor.size for factor in factors), prod(sizes)
    if had == has and len(sizes) == 1:
        return [factors]
    if had != has:
        if is_copied and had and has > had and has % had == 0:
            return [(*factors, Factor(COPIES, has // had))]
        # Where it is cut or joined, an axis from several sources is like a new one from the last.
        return [_whole(factors[-1].source if factors else UNKNOWN_AXIS, has)]
    rest, axes = list(factors), []
    for size in sizes:
        taken = []
        while size > 1 and rest:
            source, whole = rest.pop(0)
            if max(whole, size) % min(whole, size):
                return [_whole(UNKNOWN_AXIS, size) for size in sizes]
            taken.append(Factor(source, min(whole, size)))
            rest[:0] = _whole(source, whole // taken[-1].size)
            size //= taken[-1].size
        axes.append(tuple(taken))
    return axes
