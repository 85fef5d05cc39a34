"""Taking the arguments of an operation apart and putting them together again."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

_PLAIN = frozenset(
    {int, str, type(None), type(...), torch.dtype, torch.device, torch.memory_format, torch.layout}
)
_SEQUENCES = (tuple, list)


class Signature:
    """The tensors among some arguments, and a key that calls with the same outcome share."""

    __slots__ = ("key", "operands", "reusable")

    def __init__(self, args: Iterable[Any], kwargs: dict[str, Any]) -> None:
        self.operands: list[Tensor] = []
        #: False when an argument cannot be part of a key.
        self.reusable = True
        self.key: tuple[Any, ...] = self._freeze(args)
        if kwargs:
            self.key = (self.key, tuple(kwargs), self._freeze(kwargs.values()))

    def _freeze(self, values: Iterable[Any]) -> tuple[Any, ...]:
        parts: list[Any] = []
        for value in values:
            kind = type(value)
            if kind in _PLAIN:
                parts.append(value)
            elif kind is float or kind is bool:
                # 1, 1.0 and True are equal, but promote differently.
                parts.append((kind, value))
            elif isinstance(value, Tensor):
                self.operands.append(value)
                dense = value.layout is torch.strided and not value.is_nested
                if dense and (kind is Tensor or kind is nn.Parameter or not is_lazy(value)):
                    parts.append((value.dtype, value.shape, value.stride()))
                else:
                    self.reusable = False
            elif isinstance(value, _SEQUENCES):
                parts.append((kind, self._freeze(value)))
            elif kind is slice:
                parts.append((kind, self._freeze((value.start, value.stop, value.step))))
            else:
                self.reusable = False
                if kind is dict:
                    self._freeze(value.values())
        return tuple(parts)


def substituted(value: Any, replace: Callable[[Any], Any], kind: Any = Tensor) -> Any:
    """`value` with `replace(item)` for each item of `kind`, in the order of `Signature`."""
    if isinstance(value, kind):
        return replace(value)
    if type(value) in _PLAIN:
        return value
    if isinstance(value, _SEQUENCES) and not isinstance(value, torch.Size):
        items = [substituted(item, replace, kind) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if type(value) is slice:
        return slice(*substituted((value.start, value.stop, value.step), replace, kind))
    if type(value) is dict:
        return {key: substituted(item, replace, kind) for key, item in value.items()}
    return value


def call_with(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], operands: Iterable[Tensor]
) -> Any:
    """Call `function` with `operands` in place of the tensors among its arguments."""
    remaining = iter(operands)
    args, kwargs = substituted((args, kwargs), lambda _: next(remaining))
    return function(*args, **kwargs)


def is_dense(tensor: Tensor) -> bool:
    """Whether sizes and strides say all about where the elements of `tensor` are."""
    return tensor.layout is torch.strided and not tensor.is_nested


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in a tensor, or in nested lists and tuples."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, _SEQUENCES):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []
