"""Taking the arguments of an operation apart and putting them together again."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.tracing.internals import is_wrapped

_PLAIN = frozenset(
    {int, str, type(None), type(...), torch.dtype, torch.device, torch.memory_format, torch.layout}
)
_SEQUENCES = (tuple, list)
#: The classes of tensors that do nothing of their own.
ORDINARY = frozenset({Tensor, nn.Parameter})


class Signature:
    """The tensors among some arguments, and keys that equal calls share."""

    __slots__ = ("_layouts", "form", "is_plain", "key", "operands", "reusable")

    def __init__(self, args: Iterable[Any], kwargs: dict[str, Any]) -> None:
        self.operands: list[Tensor] = []
        self._layouts: list[Any] = []
        #: False when an argument cannot be part of a key.
        self.reusable = True
        #: Every operand `is_plain`.
        self.is_plain = True
        #: Shared by the calls that differ only in their tensors.
        self.form: tuple[Any, ...] = self._freeze(args)
        if kwargs:
            self.form = (self.form, tuple(kwargs), self._freeze(kwargs.values()))
        #: Shared by the calls whose tensors also have equal sizes, strides and dtypes.
        self.key = (self.form, *self._layouts)

    def _freeze(self, values: Iterable[Any]) -> tuple[Any, ...]:
        parts: list[Any] = []
        for value in values:
            kind = type(value)
            if kind in _PLAIN:
                parts.append(value)
            elif kind is float or kind is bool:
                # 1, 1.0 and True are equal, but promote differently.
                parts.append((kind, value))
            elif kind is tuple and _PLAIN.issuperset(map(type, value)):
                parts.append(value)
            elif isinstance(value, Tensor):
                parts.append(Tensor)
                self.operands.append(value)
                if not is_plain(value):
                    self.is_plain = False
                    if not is_dense(value) or is_lazy(value):
                        self.reusable = False
                        continue
                self._layouts += value.dtype, value.shape, value.stride()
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


def is_plain(value: Any) -> bool:
    """Whether it is a dense tensor of one of torch's own classes, with memory of its own."""
    return (
        type(value) in ORDINARY
        and value.layout is torch.strided
        and not (value.is_nested or is_wrapped(value))
    )


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in a tensor, or in nested lists and tuples."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, _SEQUENCES):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []
