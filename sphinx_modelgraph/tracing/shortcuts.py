"""Results of meta kernels without running them, where that is safe: they are slow Python."""

from typing import Any

import torch
from torch import Tensor

from sphinx_modelgraph.tracing.arguments import Signature
from sphinx_modelgraph.tracing.devices import META
from sphinx_modelgraph.tracing.kernels import Kernel

_MAX_REMEMBERED = 10_000
_remembered: dict[Any, tuple[torch.Size, tuple[int, ...], torch.dtype]] = {}


def run_on_meta(
    func: Any, kernel: Kernel, args: Any, kwargs: dict[str, Any], signature: Signature
) -> Any:
    """What `func` returns."""
    operands = signature.operands
    if not (kernel.builtin and operands and all(operand.is_meta for operand in operands)):
        return func(*args, **kwargs)
    if (
        kernel.pointwise
        and (result := _pointwise(func, kernel, args, kwargs, operands)) is not None
    ):
        return result
    if kernel.name == "convolution" and (result := _convolution(*args)) is not None:
        return result
    if kernel.name == "native_batch_norm" and _is_plain_batch_norm(*args[:5]):
        statistics = _new(args[0].shape[1:2], args[0].dtype)
        return _new(args[0].shape, args[0].dtype), statistics, statistics
    if kernel.name == "_grouped_mm" and _is_plain_grouped_product(*args[:2]):
        # The meta kernel has the limits of a GPU, and refuses float32.
        return _new((args[0].shape[0], args[1].shape[2]), args[0].dtype)
    if kernel.writes or not signature.reusable:
        return func(*args, **kwargs)
    # A recurrent layer runs the same few kernels at every step.
    key = (func, signature.key, torch.get_default_dtype())
    if known := _remembered.get(key):
        return torch.empty_strided(known[0], known[1], dtype=known[2], device=META)
    result = func(*args, **kwargs)
    if isinstance(result, Tensor) and result.is_meta and result.layout is torch.strided:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        _remembered[key] = (result.shape, result.stride(), result.dtype)
    return result


def _new(shape: Any, dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=META)


def _pointwise(
    func: Any, kernel: Kernel, args: Any, kwargs: dict[str, Any], operands: list[Tensor]
) -> Tensor | None:
    """For contiguous operands, one element on the CPU tells the dtype, and sizes broadcast."""
    if kwargs or kernel.random or not all(operand.is_contiguous() for operand in operands):
        return None
    samples = [
        torch.ones((1,) * arg.dim(), dtype=arg.dtype, device="cpu")
        if isinstance(arg, Tensor)
        else arg
        for arg in args
    ]
    try:
        sample = func(*samples)
        shape = torch.broadcast_tensors(*operands)[0].shape if operands[1:] else operands[0].shape
    except RuntimeError:
        return None
    if kernel.writes:
        return args[0] if sample is samples[0] and shape == args[0].shape else None
    return _new(shape, sample.dtype) if isinstance(sample, Tensor) else None


def _convolution(batch: Tensor, weight: Tensor, bias: Tensor | None, *more: Any) -> Tensor | None:
    """With the memory format of the CPU's result, which the meta kernel does not follow."""
    *settings, transposed, _, groups = more
    if weight.dtype != batch.dtype and not torch.is_autocast_enabled("cpu"):
        raise RuntimeError(f"The input is {batch.dtype}, but the weight is {weight.dtype}")
    rank, (filters, width, *window) = batch.dim() - 2, weight.shape
    if transposed or len(window) != rank or batch.shape[1] != width * groups or filters % groups:
        return None
    if not (bias is None or bias.shape == (filters,)):
        return None
    settings = [values * rank if len(values) == 1 else values for values in settings]
    sizes = [
        (size + 2 * pad - spread * (span - 1) - 1) // step + 1
        for size, span, step, pad, spread in zip(batch.shape[2:], window, *settings, strict=True)
    ]
    if min(sizes) < 1:
        return None
    result = _new((batch.shape[0], filters, *sizes), batch.dtype)
    if rank == 2 and (_is_channels_last(batch) or _is_channels_last(weight)):
        return torch.empty_like(result, memory_format=torch.channels_last)
    return result


def _is_channels_last(tensor: Tensor) -> bool:
    return not tensor.is_contiguous() and tensor.is_contiguous(memory_format=torch.channels_last)


def _is_vector(tensor: Tensor, size: int, dtype: torch.dtype) -> bool:
    return tensor.shape == (size,) and tensor.dtype == dtype


def _is_plain_grouped_product(rows: Tensor, matrices: Tensor) -> bool:
    fits = rows.dim() == 2 and matrices.dim() == 3 and rows.shape[1] == matrices.shape[1]
    return fits and rows.dtype == matrices.dtype


def _is_plain_batch_norm(batch: Tensor, *per_channel: Tensor | None) -> bool:
    return batch.is_contiguous() and all(
        tensor is None or _is_vector(tensor, batch.shape[1], batch.dtype) for tensor in per_channel
    )
