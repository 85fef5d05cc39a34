"""What each kind of step computes, in NumPy."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sphinx_modelgraph.graph.arguments import Operand, Unknown
from sphinx_modelgraph.program import steps
from sphinx_modelgraph.program.functions import FUNCTIONS, sigmoid
from sphinx_modelgraph.program.steps import HELD, WHOLE, Index, Shape, SliceBounds, Step, Term

Array = NDArray[Any]
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_COMBINING = {"sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.fmax, "min": np.fmin}


class Unevaluable(Exception):
    """A step cannot be run on numbers: it is not known, or its tensors are too large."""


def apply(step: Step, given: Sequence[Array], shapes: Sequence[Shape]) -> list[Array]:
    """The results of a step, which have these `shapes`."""
    shape = shapes[0]
    match step:
        case steps.Slice(indices=indices):
            return [given[0][_numpy_index(index, given)] for index in indices]
        case steps.Reduce(functions=functions):
            return [_reduced(step, function, given[0], shape) for function in functions]
        case steps.Elementwise(term=term):
            made = np.broadcast_to(value_of(term, given), shape)
        case steps.Contract():
            made = _contracted(step, given)
        case steps.Rearrange():
            made = _rearranged(step, given, shape)
        case steps.Gather(table=table):
            made = given[table][_positions(step, given[table], given, shape)]
        case steps.Scatter():
            made = _scattered(step, given)
        case steps.Window() if len(shapes) == 1:
            made = _windowed(step, given, shape)
        case steps.Normalize():
            made = _normalized(step, given)
        case steps.Attend():
            made = _attended(step, given)
        case steps.Create():
            made = _created(step, shape)
        case steps.Opaque(name=name) if step.axes is not None or step.settings:
            made = _OTHERS.get(name, _fourier)(step, given, shape)
        case _:
            raise Unevaluable(step.name)
    return [np.asarray(made).reshape(shape)]


def value_of(term: Any, given: Sequence[Array]) -> Any:
    """The value of a Term, or of one of its arguments."""
    if isinstance(term, Term):
        return FUNCTIONS[term.function](*(value_of(each, given) for each in term.arguments))
    if isinstance(term, Unknown):
        raise Unevaluable("a number that the trace does not hold")
    return given[term.number] if isinstance(term, Operand) else term


def softmax(x: Array, axes: int | tuple[int, ...] = -1) -> Array:
    """The softmax along some axes."""
    raised = np.exp(x - x.max(axes, keepdims=True))
    return raised / raised.sum(axes, keepdims=True)


def _contracted(step: steps.Contract, given: Sequence[Array]) -> Any:
    if HELD in step.factors:
        raise Unevaluable("the weights of a whole layer")
    factors = [given[factor] for factor in step.factors]
    is_large = sum(factor.size for factor in factors) > 2000
    made = np.einsum(f"{','.join(step.inputs)}->{step.result}", *factors, optimize=is_large)
    made = made * step.scale
    return made if step.bias is None else made + step.bias_scale * given[step.bias]


def _reduced(step: steps.Reduce, function: str, x: Array, shape: Shape) -> Any:
    axes = step.axes
    if function.endswith("sort"):
        order = np.argsort(-1 * x if step.is_descending else x, axes[0], kind="stable")
        order = order.take(range(shape[axes[0]]), axes[0])
        return order if function == "argsort" else np.take_along_axis(x, order, axes[0])
    if function.startswith(("arg", "cum")):
        made = getattr(np, function)(x, axes[0] if len(axes) == 1 else None)
    elif function in ("var", "std"):
        made = getattr(np, function)(x, axes, ddof=step.degree)
    elif function == "logcumsumexp":
        made = np.logaddexp.accumulate(x, axes[0])
    elif function == "norm":
        made = _length(x, axes, step.degree)
    elif function == "softmax":
        made = softmax(x, axes)
    elif function in ("logsumexp", "log_softmax"):
        top = x.max(axes, keepdims=True)
        total = top + np.log(np.exp(x - top).sum(axes, keepdims=True))
        made = total if function == "logsumexp" else x - total
    else:
        made = getattr(np, function)(x, axes)
    return np.reshape(made, shape)


def _length(x: Array, axes: tuple[int, ...], order: Any) -> Any:
    if np.isinf(order):
        return (np.max if order > 0 else np.min)(np.abs(x), axes, keepdims=True)
    if order == 0:
        return (x != 0).sum(axes, keepdims=True)
    return (np.abs(x) ** order).sum(axes, keepdims=True) ** (1 / order)


def _rearranged(step: steps.Rearrange, given: Sequence[Array], shape: Shape) -> Any:
    x = given[0]
    match step:
        case steps.Permute(order=order):
            return x.transpose(order)
        case steps.Repeat(each_element=each_element):
            x = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
            for axis, size in enumerate(x.shape):
                if size not in (0, 1, shape[axis]):
                    times = shape[axis] // size
                    x = x.repeat(times, axis) if each_element else np.concatenate([x] * times, axis)
            return np.broadcast_to(x, shape)
        case steps.Join(parts=parts, axis=axis):
            return (np.stack if step.adds_axis else np.concatenate)([given[n] for n in parts], axis)
        case steps.Pad(widths=widths, mode=mode):
            # A negative width cuts.
            x = x[tuple(slice(max(-start, 0), min(end, 0) or None) for start, end in widths)]
            filling: Any = {"constant_values": step.value} if mode == "constant" else {}
            return np.pad(x, np.maximum(widths, 0), _PAD_MODES[mode], **filling)  # type: ignore[call-overload]
        case steps.Shift(axes=axes, places=places):
            return np.roll(x, places, axes) if places else np.flip(x, axes)
    return x


def _numpy_index(index: Index, given: Sequence[Array]) -> tuple[Any, ...]:
    return tuple(
        slice(*each) if isinstance(each, SliceBounds) else value_of(each, given) for each in index
    )


def _positions(
    step: steps.Gather | steps.Scatter, table: Array, given: Sequence[Array], part: Shape
) -> Any:
    """A NumPy index for values that are shaped `part`.

    Seeded numbers may not fit: whole numbers wrap around, and flags are made to pick enough rows.
    """
    index, axis = list(_numpy_index(step.index, given)), 0
    if index and isinstance(flags := index[0], np.ndarray) and flags.dtype == bool:
        is_by_rows = len(part) == table.ndim - flags.ndim + 1 and set(step.index[1:]) <= {WHOLE}
        is_spread = isinstance(step, steps.Scatter) and part[:1] == (1,)
        if is_by_rows and not is_spread and flags.sum() != part[0]:
            return np.arange(flags.size).reshape(flags.shape) < part[0]
    for at, entry in enumerate(index):
        if isinstance(entry, np.ndarray) and entry.dtype == bool:
            axis += entry.ndim
            continue
        if isinstance(entry, np.ndarray):
            index[at] = entry = entry % table.shape[axis]
            if step.is_along:
                sizes = table.shape if step.name == "take_along_dim" else entry.shape
                others: list[Any] = list(np.indices(sizes, sparse=True))
                return (*others[:axis], entry, *others[axis + 1 :])
        axis += entry is not None
    return tuple(index)


def _scattered(step: steps.Scatter, given: Sequence[Array]) -> Any:
    made, source = given[0].copy(), value_of(step.source, given)
    positions = _positions(step, made, given, np.shape(source))
    if step.is_along and isinstance(source, np.ndarray) and source.ndim:
        source = source[tuple(map(slice, made[positions].shape))]
    if step.combine == "set":
        made[positions] = source
        return made
    counts = np.zeros(made.shape)
    np.add.at(counts, positions, 1)
    if not step.includes_target:
        made[positions] = {"prod": 1, "sum": 0, "mean": 0}.get(step.combine, source)
    _COMBINING[step.combine].at(made, positions, source)
    return made / np.maximum(counts + step.includes_target, 1) if step.combine == "mean" else made


def _windowed(step: steps.Window, given: Sequence[Array], shape: Shape) -> Any:
    x, rank = given[0], step.rank
    is_known = step.function in ("conv", "max") or (
        step.function == "mean" and not any(step.padding)
    )
    if not (is_known and step.kernel) or step.is_transposed or step.weight == HELD:
        raise Unevaluable(step.name)
    space = tuple(range(-rank, 0))
    reach = [gap * (size - 1) + 1 for gap, size in zip(step.dilation, step.kernel, strict=True)]
    ends = [
        max((shape[n] - 1) * step.stride[n] + reach[n] - step.padding[n] - x.shape[n], 0)
        for n in space
    ]
    widths = [(0, 0)] * (x.ndim - rank) + list(zip(step.padding, ends, strict=True))
    filling = {"conv": 0, "max": -np.inf, "mean": np.nan}[step.function]
    windows: Any = sliding_window_view(
        np.pad(x * 1.0, widths, constant_values=filling), reach, space
    )
    starts = (slice(0, shape[n] * step.stride[n], step.stride[n]) for n in space)
    windows = windows[(..., *starts, *(slice(None, None, gap) for gap in step.dilation))]
    if step.weight is None:
        return (np.max if step.function == "max" else np.nanmean)(windows, space)
    weight = given[step.weight]
    grouped = windows.reshape(
        -1, step.groups, weight.shape[1], prod(shape[-rank:]), prod(step.kernel)
    )
    kernels = weight.reshape(step.groups, -1, weight.shape[1], prod(step.kernel))
    made = np.einsum("bgisk,goik->bgos", grouped, kernels, optimize=True).reshape(shape)
    return made if step.bias is None else made + given[step.bias].reshape(-1, *[1] * rank)


def _normalized(step: steps.Normalize, given: Sequence[Array]) -> Any:
    x, axes = given[0], step.axes

    def spread(operand: int) -> Array:
        if step.name in ("layer_norm", "rms_norm"):
            return given[operand]
        return given[operand].reshape(-1, *[1] * (given[0].ndim - 2))

    if step.statistics:
        mean, variance = map(spread, step.statistics)
        # Seeded numbers stand in for a variance, which is never negative.
        made = (x - mean) / np.sqrt(np.abs(variance) + step.eps)
    else:
        if step.groups:
            x, axes = x.reshape(len(x), step.groups, -1), (2,)
        x = x - x.mean(axes, keepdims=True) if step.centres else x
        made = (x / np.sqrt((x * x).mean(axes, keepdims=True) + step.eps)).reshape(given[0].shape)
    made = made if step.weight is None else made * spread(step.weight)
    return made if step.bias is None else made + spread(step.bias)


def _by_head(x: Array, queries: Array) -> Array:
    """Keys or values with a copy for each of the query heads that share them."""
    if min(x.ndim, queries.ndim) > 2 and 1 < x.shape[-3] < queries.shape[-3]:
        return x.repeat(queries.shape[-3] // x.shape[-3], -3)
    return x


def _attended(step: steps.Attend, given: Sequence[Array]) -> Any:
    queries, keys, values = (_by_head(x, given[0]) for x in given[:3])
    scale = queries.shape[-1] ** -0.5 if step.scale is None else step.scale
    scores = scale * queries @ keys.swapaxes(-1, -2)
    if step.is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    if step.mask is not None:
        mask = given[step.mask]
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return np.nan_to_num(softmax(scores)) @ values  # A query that sees no key gives zeros.


def _created(step: steps.Create, shape: Shape) -> Any:
    settings: Any = step.settings
    match step.function:
        case "full" | "empty":
            return np.full(shape, settings[0] if settings else 0)
        case "arange":
            return settings[0] + settings[1] * np.arange(prod(shape))
        case "linspace":
            return np.linspace(settings[0], settings[1], prod(shape))
        case "eye":
            return np.eye(shape[0], shape[1])
    raise Unevaluable("noise, which has to be an input of the region")


def _fourier(step: Any, given: Sequence[Array], shape: Shape) -> Any:
    transform = getattr(np.fft, step.name.removeprefix("fft_").rstrip("2n") + "n")
    return transform(given[0], step.settings[0], step.axes, step.settings[1])


def _glu(step: Any, given: Sequence[Array], shape: Shape) -> Any:
    values, gates = np.split(given[0], 2, step.axes[0])
    return values * sigmoid(gates)


def _unfolded(step: Any, given: Sequence[Array], shape: Shape) -> Any:
    (axis,), (size, stride) = step.axes, step.settings
    return sliding_window_view(given[0], size, axis).take(np.arange(shape[axis]) * stride, axis)


def _distances(step: Any, given: Sequence[Array], shape: Shape) -> Any:
    if prod(shape) * given[0].shape[-1] > 2**24:
        raise Unevaluable("too many distances")
    return _length(given[0][..., None, :] - given[1][..., None, :, :], (-1,), step.settings[0])


#: The Opaque steps that can be evaluated, beside the FFTs.
_OTHERS: dict[str, Callable[[Any, Sequence[Array], Shape], Any]] = {
    "tril": lambda step, given, _: np.tril(given[0], step.settings[0]),
    "triu": lambda step, given, _: np.triu(given[0], step.settings[0]),
    "one_hot": lambda _, given, shape: given[0][..., None] % shape[-1] == np.arange(shape[-1]),
    "view_as_real": lambda _, given, __: np.stack([given[0].real, given[0].imag], -1),
    "view_as_complex": lambda _, given, __: given[0][..., 0] + 1j * given[0][..., 1],
    "normalize": lambda step, given, _: (
        given[0] / np.maximum(_length(given[0], step.axes, step.settings[0]), step.settings[1])
    ),
    "glu": _glu,
    "unfold": _unfolded,
    "cdist": _distances,
}
