"""The arguments of a running operation, in the typed form that a trace stores."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from sphinx_modelgraph.graph.arguments import UNKNOWN, Operand, encoded
from sphinx_modelgraph.tracing.recording.labels import value_text

#: A longer list of numbers is data, and may be the dummies'.
_MAX_NUMBERS = 32
_PLAIN = frozenset({int, bool, type(None)})
#: These say where and how an operation runs, and nothing about what it computes.
_IRRELEVANT = frozenset(
    {"device", "_stacklevel", "inplace", "memory_format", "layout", "pin_memory", "non_blocking"}
)


def typed_arguments(args: Any, kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The `args` and `kwargs` of a Node. Tensors are numbered in the order of their edges."""
    if not kwargs and all(isinstance(arg, Tensor) for arg in args):
        return (), {}
    numbers = count()
    positional = tuple([_stored(arg, numbers) for arg in args])
    keywords = {
        name: _stored(value, numbers)
        for name, value in kwargs.items()
        if value is not None and name not in _IRRELEVANT
    }
    return positional, keywords


def layer_settings(module: nn.Module) -> dict[str, Any]:
    """The `kwargs` of a Node that stands for the whole of one of torch's layers."""
    attributes = vars(module)
    names = (*getattr(module, "__constants__", ()), "num_heads", "training")
    return typed_arguments((), {name: attributes.get(name) for name in names})[1]


def _stored(value: Any, numbers: Iterator[int]) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, Tensor):
        return {"tensor": next(numbers)}
    if isinstance(value, tuple | list):
        items = [_stored(item, numbers) for item in value]
        is_data = len(items) > _MAX_NUMBERS and not isinstance(value[0], Tensor | Operand)
        return encoded(UNKNOWN) if is_data else items
    if kind is slice:
        return {"slice": _stored((value.start, value.stop, value.step), numbers)}
    if kind is dict:
        _stored(list(value.values()), numbers)  # Its tensors have edges too.
    elif kind is str:
        return value_text(value).strip("'")
    elif kind is torch.dtype:
        return str(value)
    elif kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
        return _stored(value.item(), numbers)
    # A subclass of float was read from a tensor, so it differs between machines.
    return encoded(value if kind in (float, complex, Operand) or value is ... else UNKNOWN)
