"""Readers of the operations that move values about: reshapes, slices, joins and indexing."""

from itertools import accumulate
from typing import Any

from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.spellings.calls import (
    CallFacts,
    Unreadable,
    always,
    axes_of,
    axis_of,
    name_only,
    number,
    reads,
    sizes_of,
)
from sphinx_modelgraph.program.steps import (
    WHOLE,
    Elementwise,
    Gather,
    Index,
    Join,
    Number,
    Opaque,
    Pad,
    Permute,
    Rearrange,
    Repeat,
    Scatter,
    Shift,
    Slice,
    SliceBounds,
    Step,
    Term,
)

always("clone detach data alias identity requires_grad lift_fresh", "copy", Rearrange())
always("dropout", "dropout", Rearrange())
always("expand expand_as broadcast_to repeat tile", "repeat", Repeat())
always("one_hot", "", Opaque(axes=()))
name_only("rearrange", "reshape")
name_only("broadcast_tensors", "repeat")
name_only("masked_select take index", "gather")
name_only("masked_scatter slice_scatter", "scatter")
_COMBINING = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min", None: "set"}


@reads(
    "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze contiguous ravel"
    " unsafe_view reshape_alias atleast_1d atleast_2d atleast_3d",
    "reshape",
)
def _reshape(call: CallFacts, *args: Any, **kwargs: Any) -> Step:
    # `view` can also read the same bytes as another dtype.
    if len(call.results) != 1 or call.dtypes[:1] != (call.dtype,):
        raise Unreadable
    return Rearrange()


@reads(
    "to type type_as float half double bfloat16 long int bool cpu cuda to_copy as_subclass", "cast"
)
def cast(call: CallFacts, *args: Any, **kwargs: Any) -> Step:
    """A cast to flags or whole numbers changes the values, so it counts as arithmetic."""
    was = call.dtypes[0] or "" if call.dtypes else ""
    if call.dtype == "bool" and was != "bool":
        return Elementwise(Term("ne", (Operand(0), 0)))
    if "float" in was and "int" in call.dtype:
        return Elementwise(Term("trunc", (Operand(0),)))
    if "complex" in was and "complex" not in call.dtype:
        return Elementwise(Term("real", (Operand(0),)))
    return Rearrange(kind="cast")


@reads("view_as_real view_as_complex", "reshape")
def _pairs(call: CallFacts, x: Any) -> Step:
    return Opaque(axes=() if call.name == "view_as_real" else (len(call.shape(x)) - 1,))


@reads("permute", "reshape")
def _permute(call: CallFacts, x: Any, *order: Any, dims: Any = None) -> Step:
    given = dims or (order[0] if order and isinstance(order[0], tuple) else order)
    axes = axes_of(given, len(call.shape(x)))
    if sorted(axes) != list(range(len(call.shape(x)))):
        raise Unreadable
    return Permute(axes)


@reads("t", "reshape")
def _reversed(call: CallFacts, x: Any) -> Step:
    return Permute(tuple(reversed(range(len(call.shape(x))))))


@reads("transpose m_t", "reshape")
def _transpose(call: CallFacts, x: Any, dim0: Any = -2, dim1: Any = -1) -> Step:
    order = list(range(len(call.shape(x))))
    if order:
        first, second = axes_of((dim0, dim1), len(order))
        order[first], order[second] = second, first
    return Permute(tuple(order))


@reads("movedim", "reshape")
def _movedim(call: CallFacts, x: Any, source: Any, destination: Any) -> Step:
    rank = len(call.shape(x))
    moved, places = axes_of(source, rank), axes_of(destination, rank)
    order = [axis for axis in range(rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=False)):
        order.insert(place, axis)
    return Permute(tuple(order))


@reads("repeat_interleave", "repeat")
def _interleave(
    call: CallFacts, x: Any, repeats: Any, dim: Any = None, output_size: Any = None
) -> Step:
    if type(repeats) is not int or len(call.shape(x)) != len(call.result):
        raise Unreadable
    return Repeat(each_element=True)


def _at(axis: int, entry: Any, rank: int) -> Index:
    """The index that has `entry` at one axis, and takes the whole of each other."""
    return (*[WHOLE] * axis, entry, *[WHOLE] * (rank - axis - 1))


def _index(call: CallFacts, x: Any, written: Any) -> Index:
    """An index with an entry for every axis, and no `...`."""
    entries = list(written) if isinstance(written, tuple) else [written]
    shape = call.shape(x)

    def axes_taken(entry: Any) -> int:
        if isinstance(entry, Operand) and call.dtypes[call.number_of(entry)] == "bool":
            return len(call.shape(entry))
        return entry is not None and entry is not ...

    missing = len(shape) - sum(map(axes_taken, entries))
    if ... not in entries:
        entries.append(...)
    at = entries.index(...)
    entries[at : at + 1] = [slice(None)] * missing
    index: list[Any] = []
    axis = 0
    for entry in entries:
        if missing < 0 or not (type(entry) in (int, slice, Operand) or entry is None):
            raise Unreadable
        index.append(_span(entry, shape[axis]) if isinstance(entry, slice) else entry)
        axis += axes_taken(entry)
    return tuple(index)


def _span(part: slice, size: int) -> SliceBounds:
    if any(type(end) is not int for end in (part.start, part.stop, part.step) if end is not None):
        raise Unreadable
    if part.step == 0:
        raise Unreadable
    start, stop, step = part.indices(size)
    return WHOLE if (start, stop, step) == (0, size, 1) else SliceBounds(start, stop, step)


@reads("getitem", "slice")
def _getitem(call: CallFacts, x: Any, index: Any = ...) -> Step:
    entries = _index(call, x, index)
    if any(isinstance(entry, Operand) for entry in entries):
        return Gather(call.number_of(x), entries)
    # A list is stored as a tuple is, but `x[[0, 2]]` picks rows and `x[0, 2]` an element.
    if len(call.result) != sum(type(entry) is not int for entry in entries):
        raise Unreadable
    return Slice((entries,))


@reads("select", "slice")
def _select(call: CallFacts, x: Any, dim: Any, index: Any) -> Step:
    rank = len(call.shape(x))
    return Slice((_at(axis_of(dim, rank), sizes_of(index, 1)[0], rank),))


@reads("slice", "slice")
def _slice(
    call: CallFacts, x: Any, dim: Any = 0, start: Any = 0, end: Any = None, step: Any = 1
) -> Step:
    shape = call.shape(x)
    axis = axis_of(dim, len(shape))
    return Slice((_at(axis, _span(slice(start, end, step), shape[axis]), len(shape)),))


@reads("narrow", "slice")
def _narrow(call: CallFacts, x: Any, dim: Any, start: Any, length: Any) -> Step:
    start, length = sizes_of((start, length))
    return _slice(call, x, dim, start, start + length or None)


@reads("split split_with_sizes tensor_split chunk unsafe_split unsafe_chunk", "slice")
def _split(call: CallFacts, x: Any, parts: Any = None, dim: Any = 0, **sizes: Any) -> Step:
    shape = call.shape(x)
    axis = axis_of(dim, len(shape))
    lengths = [result[axis] for result in call.results if result and len(result) == len(shape)]
    if len(lengths) != len(call.results) or sum(lengths) != shape[axis]:
        raise Unreadable
    ends = zip(accumulate(lengths), lengths, strict=True)
    spans = (_span(slice(end - length, end), shape[axis]) for end, length in ends)
    return Slice(tuple(_at(axis, span, len(shape)) for span in spans))


@reads("unbind", "slice")
def _unbind(call: CallFacts, x: Any, dim: Any = 0) -> Step:
    rank = len(call.shape(x))
    return Slice(tuple(_at(axis_of(dim, rank), at, rank) for at in range(len(call.results))))


@reads("cat stack hstack vstack", "join")
def _join(call: CallFacts, tensors: Any, dim: Any = 0) -> Step:
    if not isinstance(tensors, tuple):
        raise Unreadable
    rank, adds_axis = len(call.result), call.name == "stack"
    # torch lets an empty tensor of any rank take part, which is how a cache starts.
    parts = [part for part in tensors if adds_axis or 0 not in call.shape(part)] or tensors
    if any(len(call.shape(part)) + adds_axis != rank for part in parts):
        raise Unreadable
    axis = axis_of(min(1, rank - 1) if call.name == "hstack" else dim, rank)
    return Join(tuple(map(call.number_of, parts)), axis, adds_axis)


@reads("pad constant_pad_nd", "pad")
def _pad(call: CallFacts, x: Any, pad: Any, mode: Any = "constant", value: Any = None) -> Step:
    if not isinstance(mode, str):  # The kernel has no mode, and takes the value in its place.
        mode, value = "constant", mode
    sizes, rank = sizes_of(pad), len(call.shape(x))
    pairs = list(zip(sizes[::2], sizes[1::2], strict=False))[:rank]
    return Pad(((0, 0),) * (rank - len(pairs)) + tuple(reversed(pairs)), mode, number(value or 0))


@reads("roll", "shift")
def _roll(call: CallFacts, x: Any, shifts: Any, dims: Any) -> Step:
    axes = axes_of(dims, len(call.shape(x)))
    return Shift(axes, sizes_of(shifts, len(axes)))


@reads("flip", "shift")
def _flip(call: CallFacts, x: Any, *axes: Any, dims: Any = None) -> Step:
    given = axes[0] if len(axes) == 1 else axes or dims
    return Shift(axes_of(given, len(call.shape(x))))


@reads("embedding", "gather")
def _embedding(
    call: CallFacts,
    x: Any,
    weight: Any,
    padding_idx: Any = None,
    max_norm: Any = None,
    *_: Any,
    **__: Any,
) -> Step:
    if "int" not in (call.dtypes[call.number_of(x)] or ""):
        x, weight = weight, x  # The kernel takes them the other way round.
    elif max_norm is not None:
        raise Unreadable
    return Gather(call.number_of(weight), (Operand(call.number_of(x)), WHOLE))


def _indexed(call: CallFacts, x: Any, dim: Any, index: Any) -> Index:
    rank = len(call.shape(x))
    return _at(axis_of(dim, rank), Operand(call.number_of(index)), rank)


@reads("index_select gather", "gather")
def _gather(call: CallFacts, x: Any, dim: Any, index: Any, sparse_grad: Any = False) -> Step:
    return Gather(call.number_of(x), _indexed(call, x, dim, index), call.name == "gather")


@reads("take_along_dim", "gather")
def _take_along(call: CallFacts, x: Any, indices: Any, dim: Any) -> Step:
    return Gather(call.number_of(x), _indexed(call, x, dim, indices), is_along=True)


def _source(value: Any) -> Any:
    if not isinstance(value, Operand | Number):
        raise Unreadable
    return value


@reads("setitem", "scatter")
def _setitem(call: CallFacts, x: Any, index: Any, value: Any) -> Step:
    return Scatter(_index(call, x, index), _source(value))


@reads("index_put", "scatter")
def _index_put(call: CallFacts, x: Any, indices: Any, values: Any, accumulate: Any = False) -> Step:
    return Scatter(_index(call, x, indices), _source(values), "sum" if accumulate else "set")


@reads("copy", "copy")
def _copy_into(call: CallFacts, x: Any, src: Any, non_blocking: Any = False) -> Step:
    return Scatter((WHOLE,) * len(call.shape(x)), _source(src))


@reads("scatter scatter_add scatter_reduce index_add index_copy index_fill index_reduce", "scatter")
def _scatter(
    call: CallFacts,
    x: Any,
    dim: Any,
    index: Any,
    src: Any = None,
    reduce: Any = None,
    *,
    source: Any = None,
    value: Any = None,
    include_self: Any = True,
) -> Step:
    combine = "sum" if call.name.endswith("_add") else _COMBINING.get(reduce, reduce)
    given = next((each for each in (src, source, value) if each is not None), None)
    if combine not in ("set", "sum", "prod", "mean", "max", "min"):
        raise Unreadable
    is_along = call.name.startswith("scatter")
    return Scatter(_indexed(call, x, dim, index), _source(given), combine, is_along, include_self)
