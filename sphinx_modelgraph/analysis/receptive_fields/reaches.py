"""What one step makes of all that its operands depend on along one axis of the input."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.receptive_fields.places import Digit, Place, reshaped
from sphinx_modelgraph.analysis.receptive_fields.spans import Irregular, Spans
from sphinx_modelgraph.program import steps
from sphinx_modelgraph.program.links import Link, links_of
from sphinx_modelgraph.program.steps import Shape, SliceBounds, Step


class Field(NamedTuple):
    """The positions along one input axis that a tensor has: what each sees, and where it lies."""

    spans: Spans
    place: Place
    #: The positions are somewhere on the axes of `place`, among other items such as a class token.
    is_loose: bool = False


class Reach(NamedTuple):
    """What a tensor depends on along one input axis. A matrix of scores has two fields."""

    fields: tuple[Field, ...] = ()
    is_global: bool = False
    is_unknown: bool = False


class StepCall(NamedTuple):
    """A step with the shapes of its operands, and with one of its results."""

    step: Step
    shapes: tuple[Shape, ...]
    result: Shape
    number: int


_GLOBAL, UNKNOWN = Reach(is_global=True), Reach(is_unknown=True)


def reach_after(call: StepCall, given: list[tuple[int, Reach]]) -> Reach:
    """The reach of a result, from that of each operand that has one, by the operand's number."""
    if len(given) == 1 and not given[0][1].fields:
        return given[0][1]
    parts = [Reach((), reach.is_global, reach.is_unknown) for _, reach in given]
    for operand, reach in given:
        for field in reach.fields:
            try:
                parts.append(_through(call, operand, field))
            except Irregular:
                parts.append(UNKNOWN)
    is_global = any(part.is_global for part in parts)
    fields = [field for part in parts for field in part.fields]
    if is_global:
        # Only the strides still matter, and equal blocks then have equal reaches.
        fields = [f._replace(spans=_points(f.spans.stride)) for f in fields if f.place]
    try:
        return Reach(_united(fields), is_global, any(part.is_unknown for part in parts))
    except Irregular:
        return Reach((), is_global, is_unknown=True)


def _points(stride: Fraction | int) -> Spans:
    return Spans(((0, 0),) * stride.denominator, stride)


def _united(fields: list[Field]) -> tuple[Field, ...]:
    """`fields`, with those that lie on one grid made one."""
    if len(fields) < 2:
        return tuple(fields)
    united: list[Field] = []
    for field in sorted(dict.fromkeys(fields), key=lambda field: -len(field.place)):
        for at, other in enumerate(united):
            rest = other.place[len(field.place) :]
            is_alike = field.place == other.place[: len(field.place)]
            if is_alike and not (field.is_loose or other.is_loose or (rest and not field.place)):
                # A field that lacks the last digits is the same for all positions of a window.
                spans = field.spans.repeated(prod(digit.size for digit in rest))
                united[at] = other._replace(spans=other.spans.joined(spans))
                break
        else:
            united.append(field)
    return tuple(united)


def _through(call: StepCall, operand: int, field: Field) -> Reach:
    """What becomes of one field of one operand. Raises Irregular if that cannot be told."""
    step, before = call.step, call.shapes[operand]
    if not field.place:
        return Reach((field,))
    if type(step) is steps.Rearrange and not field.is_loose and before != call.result:
        return Reach((field._replace(place=reshaped(field.place, before, call.result)),))
    if step.name in ("pixel_shuffle", "pixel_unshuffle"):
        return _shuffled(call, field)
    links = _links_from(call, operand)
    if not all(digit.axis in links for digit in field.place):
        if isinstance(step, steps.Slice) and not any(digit.axis in links for digit in field.place):
            return Reach((Field(field.spans, ()),))  # One position was picked.
        raise Irregular
    hows = [links[digit.axis].how for digit in field.place]
    place = tuple(
        [Digit(links[axis].result[0], *rest) for axis, *rest in field.place if links[axis].result]
    )
    if set(hows) == {"kept"}:
        return Reach((Field(field.spans, place, field.is_loose),))
    if isinstance(step, steps.Gather | steps.Scatter):
        raise Irregular  # The indices decide what meets.
    if isinstance(step, steps.Rearrange | steps.Window) and "summed" not in hows:
        return _moved(call, operand, field, place)
    return _mixed(field, hows, place)


@lru_cache(maxsize=1024)
def _links_from(call: StepCall, operand: int) -> dict[int, Link]:
    """The link of each axis of one operand."""
    step, before = call.step, call.shapes[operand]
    links = {
        axis: link for link in _links(call) for number, axis in link.operands if number == operand
    }
    if isinstance(step, steps.Window) and step.function == "conv":
        links[len(before) - step.rank - 1] = Link("summed", (), ())
        for axis, kernel in enumerate(step.kernel, len(before) - step.rank):
            if kernel == 1 and before[axis] == call.result[axis]:
                links[axis] = links[axis]._replace(how="kept")
    return links


def _links(call: StepCall) -> Iterator[Link]:
    step, first = call.step, call.shapes[0]
    if isinstance(step, steps.Slice):
        yield from links_of(steps.Slice((_index(call),)), call.shapes, call.result)
    elif "batch_norm" in step.name:
        # The statistics of a batch join all positions, but only while a model trains.
        yield from (Link("kept", ((0, axis),), (axis,)) for axis in range(len(first)))
    elif isinstance(step, steps.AttentionLayer) or step.kind == "recurrent":
        # A sequence is on one of the leading axes, and a batch on the other.
        is_sequence = call.result[:-1] == first[:-1] and call.number == 0
        for number, shape in enumerate(call.shapes):
            for axis in range(len(shape)):
                if is_sequence and number == 0 and axis < len(shape) - 1:
                    yield Link("mixed", ((0, axis),), (axis,))
                else:
                    yield Link("summed", ((number, axis),), ())
    elif isinstance(step, steps.Opaque) and step.kind in ("activation", "arithmetic", "dropout"):
        yield from links_of(steps.Elementwise(steps.Term("", ())), call.shapes, call.result)
    else:
        yield from links_of(step, call.shapes, call.result)


def _mixed(field: Field, hows: Sequence[str], place: Place) -> Reach:
    """All positions along some digits meet: the whole axis, or those of one window."""
    first = next(at for at, how in enumerate(hows) if how != "kept")
    if first == 0 or field.is_loose:
        keeps_grid = len(place) == len(field.place) and "resized" not in hows
        return Reach((field._replace(place=place),), is_global=True) if keeps_grid else _GLOBAL
    if len(set(hows[first:])) > 1 or hows[first] == "resized":
        raise Irregular
    size = prod(digit.size for digit in field.place[first:])
    spans = field.spans.slid(size, size, 1, 0)
    if hows[first] == "mixed":
        spans = spans.repeated(size)
    return Reach((Field(spans, place),))


def _moved(call: StepCall, operand: int, field: Field, place: Place) -> Reach:
    """After a window, a slice or another step that moves positions along their axis."""
    step, before = call.step, call.shapes[operand]
    (axis, spacing, size), *others = field.place
    if others or field.is_loose or spacing * size != before[axis]:
        if isinstance(step, steps.Window):
            raise Irregular
        return Reach((field._replace(place=place, is_loose=True),))
    # A reshape has put other items between the positions, as a pixel shuffle does.
    spans = field.spans.repeated(spacing)
    if spacing > 1 and isinstance(step, steps.Join | steps.Slice):
        return Reach((field._replace(place=place, is_loose=True),))
    now = place[0].axis
    length = call.result[now]
    match step:
        case steps.Window(kernel=()):
            spans = spans.resized(Fraction(before[axis], length), step.function)
        case steps.Window():
            at = axis - len(before)
            slide = spans.spread if step.is_transposed else spans.slid
            spans = slide(step.kernel[at], step.stride[at], step.dilation[at], step.padding[at])
        case steps.Pad():
            spans = spans.slid(1, 1, 1, step.widths[axis][0])
        case steps.Shift() if step.places:
            spans = spans.slid(1, 1, 1, step.places[step.axes.index(axis)])
        case steps.Slice():
            entry = [each for each in _index(call) if each is not None][axis]
            assert isinstance(entry, SliceBounds)
            start, _, stride = slice(*entry).indices(before[axis])
            spans = spans.slid(1, stride, 1, -start)
        case steps.Repeat(each_element=True):
            spans = spans.resized(Fraction(before[axis], length), "nearest")
        case _:
            return Reach((field._replace(place=place, is_loose=True),))
    return Reach((Field(spans, (Digit(now, 1, length),)),))


def _shuffled(call: StepCall, field: Field) -> Reach:
    """After a pixel shuffle, which trades channels for positions, or its reverse."""
    before, (axis, _, size) = call.shapes[0], field.place[0]
    if axis < len(before) - 2 or size != before[axis] or field.is_loose:
        raise Irregular
    spans = field.spans.resized(Fraction(size, call.result[axis]), "area")
    return Reach((Field(spans, (Digit(axis, 1, call.result[axis]),)),))


def _index(call: StepCall) -> steps.Index:
    assert isinstance(call.step, steps.Slice)
    return call.step.indices[min(call.number, len(call.step.indices) - 1)]
