"""Works out a size from the arithmetic of the operation that made it: a stride, a slice, a padding.

The trace holds the arguments of its own run only, and the model may have computed them from its
sizes. So the arithmetic counts only if the probes agree with it.
"""

from collections.abc import Sequence
from fractions import Fraction

from msgspec.structs import replace

from sphinx_modelgraph.program import steps
from sphinx_modelgraph.tracing.axes.sightings import Sightings, changes
from sphinx_modelgraph.tracing.axes.sizes import (
    TELLING_GROWTH,
    AxisSize,
    block_of,
    points_of,
    strided,
    summed,
    unexplained,
)

#: Slices are read for operands of this length, so that a bound shows which end it counts from.
ENDLESS = 2**40


def derived(
    step: steps.Step, number: int, axis: int, was: AxisSize, seen: Sightings
) -> AxisSize | None:
    """What result `number` of a step makes of the size `was`, if its arguments tell.

    `axis` is that of the operand, counted from its end as -1, -2 and so on.
    """
    match step:
        case steps.Window(rank=rank) if axis >= -rank:
            return _windowed(step, axis, was, seen)
        case steps.Slice(indices=indices):
            bounds = [entry for entry in indices[number] if entry is not None][axis]
            return _sliced(bounds, was, seen) if isinstance(bounds, steps.SliceBounds) else None
        case steps.Pad(widths=widths) if any(widths[axis]) or not any(map(any, widths)):
            return _padded(*widths[axis], was, seen)
        case steps.Opaque(name="unfold", settings=(int(kernel), int(stride))):
            return _divided(was, stride - kernel, stride, seen)
        case steps.Opaque(name="fft_rfft" | "fft_rfft2" | "fft_rfftn", settings=(None, _)):
            return _divided(was, 2, 2, seen)
    return None


def joined(parts: Sequence[AxisSize], seen: Sightings) -> AxisSize | None:
    """The length of a concatenation, unless the probes joined another number of parts."""
    for values, whole in zip(zip(*(part.seen for part in parts), strict=True), seen, strict=True):
        if whole is not None and (None in values or sum(values) != whole):
            return None
    varying = [part for part in parts if not part.is_constant]
    if len(varying) == 1:
        offset = sum(part.expression.offset for part in parts if part.is_constant)
        return _divided(varying[0], offset, 1, seen)
    if not any(part.is_explained for part in varying):
        return None  # They may be the pieces of a known length.
    return summed(seen, [(1, part) for part in parts])


def _divided(
    was: AxisSize, shift: int, stride: int, seen: Sightings, times: int = 1
) -> AxisSize | None:
    """`(times·was + shift) // stride`."""
    return strided(seen, was, Fraction(times, stride), range(shift, shift + 1))


def _windowed(step: steps.Window, axis: int, was: AxisSize, seen: Sightings) -> AxisSize | None:
    if step.scale:
        times, stride = Fraction(step.scale[axis]).limit_denominator(1000).as_integer_ratio()
        return _divided(was, 0, stride, seen, times)
    if not step.kernel:
        return None
    stride, padding = step.stride[axis], step.padding[axis]
    if step.is_transposed or stride == 1:
        # These never round, so the traced sizes tell the offset, whatever is added at the end.
        return _divided(was, (seen[0] or 0) - stride * was.values[0], 1, seen, stride)
    shift = 2 * padding - step.dilation[axis] * (step.kernel[axis] - 1) - 1 + stride
    if step.rounds_up:
        # No window starts in the padding at the end.
        shift = min(shift, padding) + stride - 1
    return _divided(was, shift, stride, seen)


def _sliced(bounds: steps.SliceBounds, was: AxisSize, seen: Sightings) -> AxisSize | None:
    if bounds == steps.WHOLE:
        return None
    start, stop, stride = slice(*bounds).indices(ENDLESS)
    # A bound that counts from the end is negative again.
    first, last = (at - ENDLESS if at > ENDLESS // 2 else at for at in (start, stop))
    part = slice(first, last if stop < ENDLESS else None, stride)
    points = points_of(was.seen, seen)
    if not points or any(len(range(length)[part]) != taken for length, taken in points):
        return None
    if stop - start > ENDLESS // 2:
        return _divided(was, stop - start - ENDLESS + stride - 1, stride, seen)
    # It is cut off at a limit. That is its length only if it was reached from the first run on,
    # and if the operand grew enough to show that the limit was not computed from it.
    is_reached = {taken for _, taken in points} == {len(range(start, stop, stride))}
    has_grown = was.is_named or was.has_grown_clearly or points[-1][0] > 2 * points[0][0] + 1
    # The last element is one element, whatever the runs were.
    if not was.is_open or (is_reached and (has_grown or first == -1)):
        return None
    return unexplained(seen, [was])


def _padded(before: int, after: int, was: AxisSize, seen: Sightings) -> AxisSize | None:
    added = {whole - length for length, whole in points_of(was.seen, seen)}
    may_fill_block = was.is_open and block_of(was, seen) > 1
    uncertain = replace(unexplained(seen, [was]), unpadded=was)
    if added != {before + after}:
        is_slight = bool(added) and changes(seen) and max(added) - min(added) < TELLING_GROWTH
        return uncertain if may_fill_block or is_slight else None
    # The runs may all have fallen short of a block by the same amount.
    is_uneven = all(axis.is_uneven for axis in was.axes)
    if may_fill_block and not before and (is_uneven or not changes(seen)):
        return replace(uncertain, trial_step=was.slope.denominator)
    return _divided(was, before + after, 1, seen)
