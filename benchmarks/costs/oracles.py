"""Costs and receptive fields as measured on a real model, with no part of the package."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode, conv_flop_count


class Step(NamedTuple):
    """What one training step took."""

    #: By torch's counter, and by the same with the groups of a convolution taken into account.
    counted_flops: int
    backward_flops: int
    activations: int


def training_step(model: nn.Module, *args: Any, **kwargs: Any) -> Step:
    """Run on the CPU, with the sum of all outputs as the loss.

    The memory is that under the attention kernel that torch chooses. The counter has no formula for
    its flash kernel, so the FLOPs are those under the plain one.
    """
    weights = {t.untyped_storage().data_ptr() for t in (*model.parameters(), *model.buffers())}
    kept: dict[int, Any] = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model(*args, **kwargs)
    activations = sum(storage.nbytes() for at, storage in kept.items() if at not in weights)
    kept.clear()
    with sdpa_kernel(SDPBackend.MATH):
        loss = sum(t.abs().sum() for t in _tensors(model(*args, **kwargs)) if t.requires_grad)
    mended = {torch.ops.aten.convolution_backward: _grouped_backward}
    with (
        FlopCounterMode(display=False) as counter,
        FlopCounterMode(display=False, custom_mapping=mended) as mended_counter,
    ):
        loss.backward()
    model.zero_grad()
    return Step(counter.get_total_flops(), mended_counter.get_total_flops(), activations)


def _grouped_backward(gradient: Any, x: Any, weight: Any, *settings: Any, out_shape: Any) -> int:
    """For the weight's gradient, torch pairs each input channel with the outputs of all groups."""
    *_, transposed, _, _, needs = settings
    return conv_flop_count(x, weight, gradient, transposed) * (needs[0] + needs[1])


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


class _EveryTap(TorchFunctionMode):
    """Makes max pooling pass a gradient to its whole window, and ReLU pass it everywhere."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in ("relu", "relu_", "hardtanh", "relu6"):
            return args[0]
        if func.__name__ == "max_pool2d":
            names = ("input", "kernel_size", "stride", "padding", "dilation", "ceil_mode")
            given = dict(zip(names, args, strict=False)) | kwargs
            settings = (given.get("stride"), given.get("padding", 0), given.get("ceil_mode", False))
            return F.avg_pool2d(given["input"], given["kernel_size"], *settings)
        return func(*args, **kwargs)


def gradient_field(
    model: nn.Module, shape: tuple[int, ...], path: str = "", phases: int = 1
) -> tuple[int | str, float | None]:
    """The receptive field and the stride of a module's result, along the input's last axis.

    A NaN is sent back from positions in the middle, and marks all that they depend on. There are
    `phases` of them, as neighbours differ after an upsampling. The input must be wider than the
    field, or else it is "global".
    """
    model, found = copy.deepcopy(model).eval(), []
    model.get_submodule(path).register_forward_hook(lambda _, __, y: found.append(y.clone()))
    x = torch.rand(shape, requires_grad=True)
    with _EveryTap():
        model(x)
    result, spans = found[0], []
    for position in range(phases + 1):
        gradient = torch.zeros_like(result)
        gradient[..., min(result.shape[-1] // 2 + position, result.shape[-1] - 1)] = torch.nan
        (reached,) = torch.autograd.grad(result, x, gradient, retain_graph=True)
        columns = reached.isnan().flatten(0, -2).any(0).nonzero()
        spans.append((int(columns.min()), int(columns.max())))
    width = max(last - first + 1 for first, last in spans)
    return (
        ("global", None) if width == shape[-1] else (width, (spans[-1][0] - spans[0][0]) / phases)
    )
