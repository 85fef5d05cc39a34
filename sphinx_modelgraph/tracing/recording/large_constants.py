"""What is known of a large buffer that a weightless build never computes.

A causal mask of 1024×1024 has one value along each diagonal, so 2047 numbers describe it. Of a
table of positions, it is enough to know that sines and cosines were written into it.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from sphinx_modelgraph.tracing.running.arguments import is_plain

_FILLED = frozenset({"ones", "zeros", "full"})
_TRIANGLES = frozenset({"tril", "triu", "tril_", "triu_"})
_CASTS = frozenset({"to", "type", "bool", "float", "int", "long", "clone", "contiguous"})
_ELEMENTWISE = _CASTS | {
    name + suffix
    for suffix in ("", "_")
    for name in (
        *("eq", "ne", "gt", "lt", "add", "sub", "rsub", "mul", "neg", "masked_fill", "where"),
        *("invert", "xor", "and", "or", "logical_not", "logical_and", "logical_or", "logical_xor"),
        *("bitwise_not", "bitwise_xor", "bitwise_and", "bitwise_or"),
    )
}
_GATHERING = _CASTS | {"setitem", "cat", "concat", "stack", "flatten", "reshape"}
_FOLLOWED = _FILLED | _TRIANGLES | _ELEMENTWISE | _GATHERING | {"sin", "cos", "copy_"}
#: By storage, so that views share them. The main diagonal is in the middle, the last row first.
_diagonals: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()
_waves: WeakKeyDictionary[Any, frozenset[str]] = WeakKeyDictionary()


def follow(name: str, function: Callable[..., Any], args: Any, kwargs: Any, result: Any) -> None:
    """Take note of an operation that a constructor has run."""
    is_write = name.endswith("_") or name == "setitem"
    if name not in _FOLLOWED:
        if is_write and _diagonals and _is_constant(result):
            _diagonals.pop(result.untyped_storage(), None)
        return
    made = args[0] if name == "setitem" else result
    if not _is_constant(made):
        return
    operands = [each for arg in args for each in _items(arg) if _is_constant(each)]
    if name in ("sin", "cos"):
        _waves[made.untyped_storage()] = frozenset([name])
    elif name in _GATHERING and _waves:
        waves = frozenset().union(*(_waves.get(each.untyped_storage(), ()) for each in operands))
        if waves:
            _waves[made.untyped_storage()] = waves
    if made.is_meta and (is_write or _is_square(made)):
        values = _next_diagonals(name, function, args, kwargs, made) if _is_square(made) else None
        if values is None:
            _diagonals.pop(made.untyped_storage(), None)
        else:
            _diagonals[made.untyped_storage()] = values


def diagonals_of(mask: Tensor) -> Tensor | None:
    """The value along each diagonal of the matrix of which `mask` is the whole or a corner."""
    if not (_diagonals and _is_constant(mask) and mask.dim() > 1):
        return None
    if (values := _diagonals.get(mask.untyped_storage())) is None:
        return None
    side = (len(values) + 1) // 2
    is_upright = mask.stride()[-2:] == (side, 1) and mask.storage_offset() % (side + 1) == 0
    return values if is_upright else None


def holds_waves(table: Tensor) -> bool:
    """Whether both sines and cosines were written into a table."""
    return _is_constant(table) and len(_waves.get(table.untyped_storage(), ())) == 2


def _items(arg: Any) -> Any:
    return arg if isinstance(arg, list | tuple) else (arg,)


def _is_constant(value: Any) -> bool:
    return type(value) is Tensor and not value.requires_grad and is_plain(value)


def _is_square(tensor: Tensor) -> bool:
    return tensor.dim() > 1 and tensor.shape[-1] == tensor.shape[-2]


def _next_diagonals(
    name: str, function: Callable[..., Any], args: Any, kwargs: Any, made: Tensor
) -> Tensor | None:
    side = made.shape[-1]
    if name in _FILLED:
        fill = (
            kwargs.get("fill_value", args[-1] if args else 0) if name == "full" else name == "ones"
        )
        if not isinstance(fill, int | float):
            return None
        return torch.full((2 * side - 1,), fill, dtype=made.dtype, device="cpu")
    if name == "copy_":  # As when a library initialises its buffers a second time.
        name, args = "clone", args[1:2]
    given: list[Any] = [diagonals_of(arg) if isinstance(arg, Tensor) else arg for arg in args]
    sides = {arg.shape[-2:] for arg in args if isinstance(arg, Tensor)}
    if sides != {(side, side)} or any(arg is None for arg in given):
        return None
    if len(next(arg for arg in given if isinstance(arg, Tensor))) != 2 * side - 1:
        return None  # It is only a corner of a larger matrix.
    if name in _TRIANGLES:
        offsets = torch.arange(1 - side, side, device="cpu")
        limit = given[1] if len(given) > 1 else kwargs.get("diagonal", 0)
        is_cleared = offsets > limit if name.startswith("tril") else offsets < limit
        return torch.masked_fill(given[0], is_cleared, 0)
    if name in _CASTS:
        return Tensor.to(given[0], made.dtype, copy=True)
    if name not in _ELEMENTWISE or any(isinstance(value, Tensor) for value in kwargs.values()):
        return None
    values: Tensor = function(*given, **kwargs)
    return values
