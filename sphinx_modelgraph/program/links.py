"""Which axis of an operation's operands becomes which axis of its results."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program import steps
from sphinx_modelgraph.program.steps import WHOLE, Index, Shape, SliceBounds, Step


class Link(NamedTuple):
    """Axes of operands, each as (operand, axis), and the axes of the results that they become.

    A "kept" axis is only carried along: no element along it meets another. A "mixed" one keeps
    its size, though its elements meet, as in a softmax. A "resized" one is cut, joined, repeated
    or passed over by a window. A "summed" one is gone, or has the size 1.

    Only a reshape has several result axes, where it splits one, or several axes of one operand,
    where it merges them. Axes that no link names are new, or end in a way that is not known.
    """

    how: Literal["kept", "mixed", "resized", "summed"]
    operands: tuple[tuple[int, int], ...]
    result: tuple[int, ...]


@lru_cache(maxsize=8192)
def links_of(step: Step, shapes: tuple[Shape, ...], result: Shape) -> tuple[Link, ...]:
    """The links of a step whose operands have `shapes`, and whose first result has `result`."""
    return tuple(_links(step, shapes, result)) if shapes else ()


def _links(step: Step, shapes: tuple[Shape, ...], result: Shape) -> Iterator[Link]:
    first = shapes[0]
    match step:
        case steps.Elementwise():
            yield from _broadcast(dict(enumerate(shapes)), result)
        case steps.Contract():
            yield from _by_letter(step, shapes, result)
        case steps.Reduce(functions=functions, axes=axes):
            stays = functions[0].endswith(("softmax", "sort")) or "cum" in functions[0]
            yield from _across(first, result, axes, is_summed=not stays)
        case steps.Permute(order=order):
            yield from (Link("kept", ((0, was),), (now,)) for now, was in enumerate(order))
        case steps.Repeat():
            added = len(result) - len(first)
            for axis, size in enumerate(first):
                if size == result[axis + added]:
                    yield Link("kept", ((0, axis),), (axis + added,))
                elif size > 1:
                    yield Link("resized", ((0, axis),), (axis + added,))
        case steps.Slice(indices=indices):
            yield from _sliced(0, indices[0], indices[-1])
        case steps.Join(parts=parts, axis=joined, adds_axis=adds_axis):
            for now in range(len(result)):
                was = tuple((part, now - (adds_axis and now > joined)) for part in parts)
                if now != joined or len(parts) == 1 > adds_axis:
                    yield Link("kept", was, (now,))
                elif not adds_axis:
                    yield Link("resized", was, (now,))
        case steps.Pad(widths=widths):
            yield from _across(first, result, tuple(n for n, w in enumerate(widths) if any(w)))
        case steps.Shift(axes=axes):
            yield from _across(first, result, axes)
        case steps.Rearrange():
            yield from _reshaped(first, result)
        case steps.Gather():
            yield from _gathered(step, shapes, result)
        case steps.Scatter():
            yield from _scattered(step, shapes, result)
        case steps.Window(rank=rank, function=function) if function != "patches":
            channels = len(first) - rank - 1
            for axis in range(len(first)):
                if axis > channels:
                    yield Link("resized", ((0, axis),), (axis,))
                elif axis < channels or function != "conv":
                    yield Link("kept", ((0, axis),), (axis,))
                elif 1 < step.groups == first[axis] == result[axis]:
                    yield Link("mixed", ((0, axis),), (axis,))  # Its weights hold them apart.
        case steps.Normalize(axes=axes):
            # The channels of a norm go with its weights, which hold them in another place.
            is_by_channel = step.name not in ("layer_norm", "rms_norm") and len(shapes) > 1
            yield from _across(first, result, (*axes, 1) if is_by_channel else axes)
        case steps.Attend():
            yield from _attended(step, shapes, result)
        case steps.Opaque(name="cdist") if step.settings:
            yield from _broadcast({0: first[:-2], 1: shapes[1][:-2]}, result[:-2])
            for number, shape in enumerate(shapes[:2]):
                yield Link("kept", ((number, len(shape) - 2),), (len(result) - 2 + number,))
            yield Link("summed", ((0, len(first) - 1), (1, len(shapes[1]) - 1)), ())
        case steps.Opaque(axes=tuple(axes)):
            shared = min(len(first), len(result))
            yield from _across(first[:shared], result[:shared], axes)
        case steps.Opaque(kind="norm" | "activation") if first == result:
            yield from _across(first, result, tuple(range(len(first))))


def _broadcast(shapes: dict[int, Shape], result: Shape) -> Iterator[Link]:
    for back, size in enumerate(reversed(result), 1):
        was = [(n, len(s) - back) for n, s in shapes.items() if len(s) >= back and s[-back] == size]
        yield Link("kept", tuple(was), (len(result) - back,))


def _across(
    shape: Shape, result: Shape, axes: tuple[int, ...], is_summed: bool = False
) -> Iterator[Link]:
    """The links of a step that works across some axes of operand 0, and carries the others."""
    now = 0
    for axis, size in enumerate(shape):
        if axis in axes and is_summed:
            yield Link("summed", ((0, axis),), ())
            now += len(result) == len(shape)
        elif now < len(result):
            how = "kept" if axis not in axes else "mixed" if size == result[now] else "resized"
            yield Link(how, ((0, axis),), (now,))  # type: ignore[arg-type]
            now += 1


def _by_letter(step: steps.Contract, shapes: tuple[Shape, ...], result: Shape) -> Iterator[Link]:
    places: dict[str, list[tuple[int, int]]] = defaultdict(list)
    terms = list(zip(step.factors, step.inputs, strict=True))
    if step.bias is not None:
        terms.append((step.bias, step.result[len(step.result) - len(shapes[step.bias]) :]))
    for factor, letters in terms:
        for axis, letter in enumerate(letters if factor != steps.HELD else ""):
            places[letter].append((factor, axis))
    for letter, found in places.items():
        size = max(shapes[factor][axis] for factor, axis in found)
        was = tuple((factor, axis) for factor, axis in found if shapes[factor][axis] == size)
        if letter in step.result:
            yield Link("kept", was, (step.result.index(letter),))
        else:
            yield Link("summed", was, ())


def _reshaped(before: Shape, after: Shape) -> Iterator[Link]:
    """A reshape splits into groups of axes with equal products. Axes of size 1 are in none."""
    if before == after:
        yield from _across(before, after, ())
        return
    old = [axis for axis, size in enumerate(before) if size > 1]
    new = [axis for axis, size in enumerate(after) if size > 1]
    was: list[tuple[int, int]] = []
    now: list[int] = []
    taken = made = 1
    while old if taken <= made else new:
        if taken <= made:
            was.append((0, old.pop(0)))
            taken *= before[was[-1][1]]
        else:
            now.append(new.pop(0))
            made *= after[now[-1]]
        if taken == made:
            yield Link("kept", tuple(was), tuple(now))
            was, now, taken, made = [], [], 1, 1


def _sliced(operand: int, index: Index, other: Index | None = None) -> Iterator[Link]:
    axis = now = 0
    for entry, twin in zip(index, other or index, strict=True):
        if isinstance(entry, SliceBounds):
            yield Link("kept" if entry == twin == WHOLE else "resized", ((operand, axis),), (now,))
        axis += entry is not None
        now += entry is None or isinstance(entry, SliceBounds)


def _picker(index: Index) -> tuple[int, int] | None:
    """The axis that one tensor indexes, and that tensor, if all other axes are taken whole."""
    others = [(axis, entry) for axis, entry in enumerate(index) if entry != WHOLE]
    if len(others) == 1 and isinstance(others[0][1], Operand):
        return others[0][0], others[0][1].number
    return None


def _gathered(step: steps.Gather, shapes: tuple[Shape, ...], result: Shape) -> Iterator[Link]:
    table = shapes[step.table]
    if not (picker := _picker(step.index)) or len(step.index) != len(table):
        return
    picked, index = picker
    yield Link("summed", ((step.table, picked),), ())
    if step.is_along:
        for axis, size in enumerate(result):
            both = [(index, axis), (step.table, axis)][: 1 + (axis != picked)]
            yield Link(
                "kept", tuple(each for each in both if shapes[each[0]][axis] == size), (axis,)
            )
        return
    grown = len(result) - len(table)
    for axis in range(len(table)):
        if axis != picked:
            yield Link("kept", ((step.table, axis),), (axis + grown * (axis > picked),))
    if shapes[index] == result[picked : picked + grown + 1]:
        yield from (Link("kept", ((index, n),), (picked + n,)) for n in range(grown + 1))


def _scattered(step: steps.Scatter, shapes: tuple[Shape, ...], result: Shape) -> Iterator[Link]:
    source = step.source.number if isinstance(step.source, Operand) else None
    if picker := _picker(step.index):
        picked, index = picker
        parts = [n for n in (source, index if step.is_along else None) if n is not None]
        if any(len(shapes[part]) != len(result) for part in parts) or not shapes[index]:
            return
        spread = {(part, picked) for part in parts} | {(index, picked if step.is_along else 0)}
        if len({shapes[part][axis] for part, axis in spread}) == 1:
            yield Link("summed", tuple(sorted(spread)), ())
        for axis, size in enumerate(result):
            fitting = [(p, axis) for p in parts if axis != picked and shapes[p][axis] == size]
            is_plain = axis != picked and len(fitting) == len(parts)
            yield Link("kept" if is_plain else "mixed", ((0, axis), *fitting), (axis,))
    elif not any(isinstance(entry, Operand) for entry in step.index):
        # The source is broadcast against the part that it is written to.
        rank = sum(entry is None or isinstance(entry, SliceBounds) for entry in step.index)
        for how, ((_, axis),), (at,) in _sliced(0, step.index):
            was = [(0, axis)]
            if source is not None and rank - at <= len(shapes[source]):
                own = len(shapes[source]) - rank + at
                was += [(source, own)] if shapes[source][own] > 1 else []
            yield Link("kept" if how == "kept" else "mixed", tuple(was), (axis,))


def _attended(step: steps.Attend, shapes: tuple[Shape, ...], result: Shape) -> Iterator[Link]:
    masks = {} if step.mask is None else {step.mask: shapes[step.mask]}
    leading = {n: shape[:-2] for n, shape in (dict(enumerate(shapes[:3])) | masks).items()}
    for link in _broadcast(leading, result[:-2]):
        back = len(result) - 2 - link.result[0]
        # Where several heads share their keys, the counts have to stay as they are.
        sizes = {shape[-back] for shape in leading.values() if len(shape) >= back} - {1}
        yield link if len(sizes) < 2 else link._replace(how="mixed")

    def from_end(back: int, *operands: int) -> tuple[tuple[int, int], ...]:
        return tuple((n, len(shapes[n]) - back) for n in operands)

    by_query = [n for n, shape in masks.items() if shape[-2:-1] == result[-2:-1]]
    by_key = [n for n, shape in masks.items() if shape[-1:] == shapes[1][-2:-1]]
    yield Link("mixed" if step.is_causal else "kept", from_end(2, 0, *by_query), (len(result) - 2,))
    yield Link("summed", from_end(1, 0, 1), ())
    yield Link("summed", from_end(2, 1, 2) + from_end(1, *by_key), ())
    yield Link("kept", from_end(1, 2), (len(result) - 1,))
