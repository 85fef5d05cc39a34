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
    if kernel.name == "native_batch_norm" and _is_plain_batch_norm(*args[:5]):
        statistics = _new(args[0].shape[1:2], args[0].dtype)
        return _new(args[0].shape, args[0].dtype), statistics, statistics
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


def _is_plain_batch_norm(batch: Tensor, *per_channel: Tensor | None) -> bool:
    return batch.is_contiguous() and all(
        tensor is None or (tensor.shape == batch.shape[1:2] and tensor.dtype == batch.dtype)
        for tensor in per_channel
    )
