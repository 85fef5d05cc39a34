"""Works out the shapes of common operations directly, laid out in memory as on the CPU.

torch's meta kernels are slow Python, and the first one imports the compiler. A rule here returns
None for anything unusual, which leaves the call to torch, and raises where a meta kernel would
let a mistake pass.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import Signature, substituted
from sphinx_modelgraph.tracing.running.devices import CPU, META
from sphinx_modelgraph.tracing.running.flops import kernel_flops
from sphinx_modelgraph.tracing.running.kernels import Kernel, kernel_facts

_ACTIVATIONS = frozenset({F.relu, F.silu, F.hardswish})
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
#: These keep that layout on the CPU, and lose it on the meta device.
_KEEP_CHANNELS_LAST = frozenset({"convolution", "native_group_norm"})
_MAX_REMEMBERED = 10_000
_remembered: dict[Any, tuple[torch.Size, tuple[int, ...], torch.dtype]] = {}


def run_on_meta(
    func: Any, kernel: Kernel, args: Any, kwargs: dict[str, Any], signature: Signature
) -> Any:
    """The result of the kernel `func`: from the cache, from a rule, or else from torch."""
    operands = signature.operands
    if not (kernel.builtin and operands and all(operand.is_meta for operand in operands)):
        return func(*args, **kwargs)
    key = None
    if signature.reusable and not kernel.writes:
        # A recurrent layer runs the same few kernels at every step.
        key = (func, signature.key, torch.get_default_dtype())
        if known := _remembered.get(key):
            return torch.empty_strided(known[0], known[1], dtype=known[2], device=META)
    result = None
    if not any(isinstance(value, Tensor) for value in kwargs.values()):
        if kernel.pointwise and not kernel.random:
            result = _pointwise(func, args, kwargs, operands, in_place=bool(kernel.writes))
        elif not kwargs and (rule := _RULES.get(kernel.name)):
            result = rule(*args)
    if result is None:
        result = func(*args, **kwargs)
        if kernel.name in _KEEP_CHANNELS_LAST and any(map(_is_channels_last, operands)):
            result = substituted(result, _as_channels_last)
    if key and isinstance(result, Tensor) and result.is_meta and result.layout is torch.strided:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        _remembered[key] = (result.shape, result.stride(), result.dtype)
    return result


def predicted(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Tensor, int | None] | None:
    """Result and cost of a usual call of the commonest layers, which reads all its tensors.

    The result is new, or is the first argument if that is written in place.
    """
    batch, result = args[0], None
    if function in _ACTIVATIONS and batch.is_floating_point() and batch.is_contiguous():
        result = batch if kwargs.get("inplace") else _new(batch.shape, batch.dtype)
    elif function is F.batch_norm and kwargs.get("training") is False and batch.dim() > 1:
        statistics = args[1:3]
        if all(isinstance(tensor, Tensor) for tensor in statistics):
            found = _batch_norm(batch, kwargs["weight"], kwargs["bias"], *statistics)
            result = found and found[0]
    elif function is F.conv2d and len(args) == 7 and all(type(a) is tuple for a in args[3:6]):
        settings: Any = (*args[:6], False, (0, 0), args[6])
        with suppress(RuntimeError, ValueError, ZeroDivisionError):
            result = _convolution(*settings)
        if result is not None:
            return result, kernel_flops(torch.ops.aten.convolution.default, settings, {}, result)
    return None if result is None else (result, 0)


class Shortcuts(internals.DispatchMode):
    """A mode under which common kernels get their results from this module's rules."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kernel, kwargs = kernel_facts(func), kwargs or {}
        if kernel.moves_no_data:
            return func(*args, **kwargs)
        return run_on_meta(func, kernel, args, kwargs, Signature(args, kwargs))


def _new(shape: Sequence[int], dtype: torch.dtype, channels_last: bool = False) -> Tensor:
    layout = _CHANNELS_LAST[len(shape)] if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=dtype, device=META, memory_format=layout)


def _is_channels_last(tensor: Tensor) -> bool:
    """Whether the CPU's kernels take it so. They go by the order of the strides, and allow gaps."""
    sizes, steps = tensor.shape, tensor.stride()
    if len(sizes) not in _CHANNELS_LAST or not steps[1] or 0 in sizes:
        return False
    reach = steps[1]
    for axis in (1, *range(len(sizes) - 1, 1, -1), 0):
        # With nothing but a batch axis, both layouts are the same.
        if steps[axis] < reach or (axis == 0 and reach == steps[1]):
            return False
        reach = steps[axis] * sizes[axis]
    return True


def _as_channels_last(tensor: Tensor) -> Tensor:
    return _new(tensor.shape, tensor.dtype, tensor.dim() in _CHANNELS_LAST)


def _fit(weights: Sequence[Tensor | None], shape: Sequence[int], dtype: torch.dtype) -> bool:
    return all(w is None or (w.shape == tuple(shape) and w.dtype == dtype) for w in weights)


def _pointwise(
    func: Any, args: Any, kwargs: dict[str, Any], operands: list[Tensor], in_place: bool
) -> Tensor | None:
    """A miniature on the CPU tells the dtype and the order of the axes, and sizes broadcast."""
    ordered = in_place or all(operand.is_contiguous() for operand in operands)
    samples = [_miniature(arg, ordered) if isinstance(arg, Tensor) else arg for arg in args]
    try:
        sample = func(*samples, **kwargs)
        shape = torch.broadcast_tensors(*operands)[0].shape if operands[1:] else operands[0].shape
    except RuntimeError:
        return None
    if in_place:
        return args[0] if sample is samples[0] and shape == args[0].shape else None
    if not isinstance(sample, Tensor):
        return None
    if ordered:
        return _new(shape, sample.dtype)
    return torch.empty_permuted(shape, _axis_order(sample), dtype=sample.dtype, device=META)


def _miniature(tensor: Tensor, single: bool) -> Tensor:
    """Ones, with at most two along each axis, and the axes in the same order in memory."""
    if single:
        return torch.ones((1,) * tensor.dim(), dtype=tensor.dtype, device=CPU)
    sizes = [min(size, 2) for size in tensor.shape]
    stored = [size if step else 1 for size, step in zip(sizes, tensor.stride(), strict=True)]
    blank = torch.empty_permuted(stored, _axis_order(tensor), dtype=tensor.dtype, device=CPU)
    return blank.fill_(1).expand(sizes)


def _axis_order(tensor: Tensor) -> list[int]:
    steps, sizes = tensor.stride(), tensor.shape
    return sorted(range(len(steps)), key=lambda axis: (-steps[axis], sizes[axis] == 1))


def _convolution(batch: Tensor, weight: Tensor, bias: Tensor | None, *more: Any) -> Tensor | None:
    *settings, transposed, _, groups = more
    if weight.dtype != batch.dtype and not torch.is_autocast_enabled("cpu"):
        raise RuntimeError(f"The input is {batch.dtype}, but the weight is {weight.dtype}")
    rank, (filters, width, *window) = batch.dim() - 2, weight.shape
    if transposed or len(window) != rank or batch.shape[1] != width * groups or filters % groups:
        return None
    sizes = _slid(batch.shape[2:], window, *settings)
    if sizes is None:
        raise RuntimeError("The kernel is larger than the padded input")
    if not _fit([bias], [filters], weight.dtype):
        return None
    channels_last = _is_channels_last(batch) or _is_channels_last(weight)
    return _new((batch.shape[0], filters, *sizes), batch.dtype, channels_last)


def _max_pool(
    batch: Tensor,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    round_up: bool = False,
) -> Any:
    settings = (window, stride or window, padding, dilation)
    sizes = _slid(batch.shape[2:], *settings) if batch.dim() == 4 and not round_up else None
    if sizes is None or 2 * max(padding) > min(window):
        return None
    shape, channels_last = (*batch.shape[:2], *sizes), _is_channels_last(batch)
    return _new(shape, batch.dtype, channels_last), _new(shape, torch.int64, channels_last)


def _slid(sizes: Sequence[int], *settings: Sequence[int]) -> list[int] | None:
    """The sizes after a window has slid, given its size, stride, padding and dilation."""
    per_axis = [[*values] * len(sizes) if len(values) == 1 else values for values in settings]
    after = [
        (size + 2 * pad - spread * (span - 1) - 1) // step + 1
        for size, span, step, pad, spread in zip(sizes, *per_axis, strict=True)
    ]
    return after if min(after) > 0 else None


def _batch_norm(batch: Tensor, *more: Any) -> Any:
    channels = batch.shape[1:2]
    if not _fit(more[:4], channels, batch.dtype):
        return None
    statistics = _new(channels, batch.dtype)
    is_packed = batch.is_contiguous(
        memory_format=_CHANNELS_LAST.get(batch.dim(), torch.contiguous_format)
    )
    channels_last = (is_packed or _is_channels_last(batch)) and not batch.is_contiguous()
    return _new(batch.shape, batch.dtype, channels_last), statistics, statistics


def _layer_norm(batch: Tensor, sizes: list[int], *more: Any) -> Any:
    kept = batch.dim() - len(sizes)
    if not (_fit(more[:2], sizes, batch.dtype) and batch.shape[kept:] == tuple(sizes)):
        return None
    statistics = _new((*batch.shape[:kept], *(1,) * len(sizes)), batch.dtype)
    return _new(batch.shape, batch.dtype), statistics, statistics


def _softmax(scores: Tensor, axis: int, other_dtype: Any = None) -> Tensor | None:
    if scores.dim():
        scores.size(axis)  # Raises for a wrong axis, which the meta kernel lets pass.
    usual = scores.is_floating_point() and not other_dtype
    return _new(scores.shape, scores.dtype) if usual else None


def _product(left: Tensor, right: Tensor, *unusual: Any) -> Tensor | None:
    fits = left.dim() == right.dim() == 2 and left.shape[1] == right.shape[0]
    if unusual or not (fits and left.dtype == right.dtype):
        return None
    return _new((left.shape[0], right.shape[1]), left.dtype)


def _biased_product(bias: Tensor, left: Tensor, right: Tensor, *unusual: Any) -> Tensor | None:
    return _product(left, right, *unusual) if _fit([bias], right.shape[1:], left.dtype) else None


def _grouped_product(rows: Tensor, matrices: Tensor, *_: Any) -> Tensor | None:
    """The meta kernel has the limits of a GPU, and refuses float32."""
    return _product(rows, matrices[0]) if matrices.dim() == 3 else None


def _embedding(table: Tensor, indices: Tensor, *_: Any) -> Tensor | None:
    if indices.dtype not in (torch.int32, torch.int64):
        raise RuntimeError(f"Expected indices of type Long or Int, but got {indices.dtype}")
    return _new((*indices.shape, table.shape[1]), table.dtype) if table.dim() == 2 else None


def _cat(parts: list[Tensor], axis: int = 0) -> Tensor | None:
    first = parts[0]
    if not -first.dim() <= axis < first.dim():
        return None
    axis, layouts = axis % first.dim(), set(map(_is_channels_last, parts))
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for part in parts:
        if part.dim() != first.dim() or part.dtype != first.dtype:
            return None
        if part.shape[:axis] != before or part.shape[axis + 1 :] != after:
            return None
    size = sum(part.shape[axis] for part in parts)
    return _new((*before, size, *after), first.dtype, layouts == {True})


def _mean(values: Tensor, axes: list[int] | None = None, keep: bool = False) -> Tensor | None:
    rank = values.dim()
    reduced = {axis % rank for axis in axes or () if -rank <= axis < rank}
    if not (axes and len(reduced) == len(axes) and values.is_floating_point()):
        return None
    sizes = enumerate(values.shape)
    return _new(
        [1 if n in reduced else s for n, s in sizes if keep or n not in reduced], values.dtype
    )


_RULES: dict[str, Callable[..., Any]] = {
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "native_batch_norm": _batch_norm,
    "native_layer_norm": _layer_norm,
    **dict.fromkeys(("_softmax", "_log_softmax", "_safe_softmax"), _softmax),
    "mm": _product,
    "addmm": _biased_product,
    "_grouped_mm": _grouped_product,
    "embedding": _embedding,
    "cat": _cat,
    "mean": _mean,
}
