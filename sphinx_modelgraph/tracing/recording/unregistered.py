"""Weights that a model uses although `parameters()` does not list them."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from sphinx_modelgraph.tracing import internals

_PLAIN_CONTAINERS = frozenset({list, tuple, dict})
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_MAX_NESTING = 3
#: A longer container is data, such as a vocabulary.
_MAX_ITEMS = 10_000


def kept_in_containers(module: nn.Module) -> Iterator[tuple[str, Any]]:
    """The layers and parameters in the plain lists, tuples and dicts of `module`, by their path.

    Each container that leads to one is listed before it. A container without any parameter is left
    out: libraries keep mere functions in such, wrapped as modules.
    """
    for name, value in vars(module).items():
        if name in _OF_EVERY_MODULE or type(value) not in _PLAIN_CONTAINERS or not value:
            continue
        if type(value) is dict or type(value[0]) is not int:  # Most are sizes, such as a stride.
            found = _search(name, value, _MAX_NESTING)
            if any(_has_parameters(item) for _, item in found):
                yield from found


def _has_parameters(item: Any) -> bool:
    if isinstance(item, nn.Module):
        return next(item.parameters(), None) is not None
    return isinstance(item, Tensor)


def _is_weight(value: Any) -> bool:
    """Whether it is a parameter, or a plain tensor that is trained, as a stack for vmap is."""
    if type(value) is Tensor:
        return value.requires_grad and value.is_leaf
    return isinstance(value, nn.Parameter)


def _search(path: str, value: Any, depth: int) -> list[tuple[str, Any]]:
    if isinstance(value, nn.Module) or _is_weight(value):
        return [(path, value)]
    if type(value) not in _PLAIN_CONTAINERS or not depth or len(value) > _MAX_ITEMS:
        return []
    found = []
    for number, item in enumerate(value.items() if type(value) is dict else value):
        key, item = item if type(value) is dict else (number, item)
        if type(item) is not int:
            name = key if type(key) is str and key.isidentifier() else number
            found += _search(f"{path}.{name}", item, depth - 1)
    return [(path, value), *found] if found else []


def packed_weights(module: nn.Module) -> dict[str, Tensor]:
    """The weights that one of torch's quantized layers keeps packed for its kernels, by name."""
    kind: type = type(module)
    if not _is_quantized(kind):
        return {}
    found: dict[str, Any] = {}
    for name in ("weight", "bias"):
        if hasattr(module, f"get_{name}"):  # A recurrent layer has several of each.
            found |= getattr(module, f"get_{name}")()
        elif callable(value := getattr(module, name, None)):
            found[name] = value()
        elif isinstance(value, Tensor) and value.is_quantized:
            found[name] = value
    return {name: tensor for name, tensor in found.items() if tensor is not None}


def packed_flops(name: str, module: nn.Module, result: Tensor) -> int | None:
    """The cost of the kernel `name` of a quantized linear layer or convolution, or else None."""
    if not name.startswith(("linear", "conv")) or "transpose" in name:
        return None
    weight = packed_weights(module).get("weight")
    return None if weight is None else 2 * result.numel() * math.prod(weight.shape[1:])


def hides_weights(module: nn.Module) -> bool:
    """Whether `module` has weights in a form from which their number cannot be told.

    Quantization libraries pack several weights into each whole number of a tensor, and a scripted
    quantized layer keeps them in an object that only its kernel can read.
    """
    if isinstance(module, torch.jit.ScriptModule):
        held = [getattr(module, name, None) for name in ("_packed_params", "param")]
        return any(isinstance(value, torch.ScriptObject) for value in held)
    buffers, parameters = internals.own_buffers(module), internals.own_parameters(module)
    if not (buffers or parameters):
        return False
    return any(
        _is_integer_matrix(tensor) and "weight" in name for name, tensor in buffers.items()
    ) or any(
        _is_integer_matrix(tensor) and tensor.dtype is not torch.int8
        for tensor in parameters.values()
    )


def _is_integer_matrix(tensor: Any) -> bool:
    integers = (torch.int8, torch.uint8, torch.int32)
    return tensor is not None and tensor.dtype in integers and tensor.dim() > 1


@lru_cache(maxsize=1024)
def _is_quantized(kind: type) -> bool:
    homes = [base.__module__ for base in kind.__mro__]
    return any(home.startswith("torch.ao.nn.") and ".quantized" in home for home in homes)
