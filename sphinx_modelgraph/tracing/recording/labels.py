"""Tensors and other values as they are stored: the same text on every machine."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from sphinx_modelgraph.graph import Result
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.paths import without_folders

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_MAX_ITEMS = 8
_MAX_VALUE = 120
_MAX_SETTINGS = 1000
_DTYPE_NAMES = {
    dtype: str(dtype).removeprefix("torch.")
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}


def dtype_name(dtype: torch.dtype) -> str:
    """Such as "float32"."""
    return _DTYPE_NAMES[dtype]


def result_of(tensor: Tensor, key: str = "") -> Result:
    """The facts about a tensor."""
    shape, dtype = shape_of(tensor), _DTYPE_NAMES[tensor.dtype]
    return Result(shape, dtype, None, (), tensor.requires_grad, _memory_format(tensor), key)


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    """The sizes of a tensor. A ragged axis has that of its longest member."""
    if not tensor.is_nested:
        return tuple(tensor.shape)
    if tensor.layout is torch.jagged:
        ragged: Any = tensor
        lengths = ragged.offsets().diff() if ragged.lengths() is None else ragged.lengths()
        longest = 0 if lengths.is_meta else max(lengths.tolist(), default=0)
        return tuple(size if isinstance(size, int) else longest for size in tensor.shape)
    members = [member.shape for member in tensor.unbind()]
    return (len(members), *map(max, zip(*members, strict=True)))


def _memory_format(tensor: Tensor) -> str:
    if tensor.is_nested:
        return "jagged"
    if tensor.layout is not torch.strided:
        return str(tensor.layout).removeprefix("torch.")
    if tensor.is_contiguous():
        return "contiguous"
    name = {4: "channels_last", 5: "channels_last_3d"}.get(tensor.dim())
    if name and not internals.is_wrapped(tensor):
        return name if tensor.is_contiguous(memory_format=getattr(torch, name)) else "strided"
    return "strided"


def tensor_text(tensor: Tensor) -> str:
    """A tensor as it is typed in an input: "float32[1,3]"."""
    return f"{dtype_name(tensor.dtype)}[{','.join(map(str, shape_of(tensor)))}]"


def portable(text: str, limit: int = _MAX_SETTINGS) -> str:
    """`text` without addresses or lone surrogates, cut to `limit` characters."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    if " at 0x" in text:
        text = _ADDRESS.sub("", text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def stored_text(text: str, limit: int = _MAX_SETTINGS) -> str:
    """`text` as a trace holds it, which also leaves out this machine's folders."""
    return portable(without_folders(text), limit)


def value_text(value: Any, tensor: Callable[[Tensor], str] = lambda _: "·") -> str:
    """A short spelling of `value`, with `tensor` spelling each tensor in it."""
    return stored_text(_spell(value, tensor), _MAX_VALUE)


def arguments_text(args: Any, kwargs: dict[str, Any]) -> str:
    """The arguments of a call that are not tensors."""
    parts = [value_text(arg) for arg in args if not _is_operand(arg)]
    parts += [
        f"{name}={value_text(value)}"
        for name, value in kwargs.items()
        if not (value is None or _is_operand(value) or name in ("device", "_stacklevel"))
    ]
    return ", ".join(parts)


def _is_operand(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return bool(value) and all(isinstance(item, Tensor) for item in value)
    return isinstance(value, Tensor)


def _spell(value: Any, tensor: Callable[[Tensor], str]) -> str:
    if value is None or type(value) in (int, float, bool, str, complex):
        return repr(value)
    if isinstance(value, Tensor):
        return tensor(value)
    if isinstance(value, tuple | list):
        items = [_spell(item, tensor) for item in value[:_MAX_ITEMS]]
        text = ", ".join(items + ["…"] * (len(value) > _MAX_ITEMS))
        return f"[{text}]" if isinstance(value, list) else f"({text})"
    if isinstance(value, slice):
        ends = (value.start, value.stop, value.step)[: 2 if value.step is None else 3]
        return ":".join("" if end is None else _spell(end, tensor) for end in ends)
    if isinstance(value, fx.Node):
        return value.name
    if value is ...:
        return "..."
    if isinstance(value, torch.dtype | torch.device | torch.memory_format | torch.layout | range):
        return str(value)
    if getattr(value, "shape", None) == ():  # A NumPy scalar.
        return str(value)
    if isinstance(value, float):  # It was read from a tensor, so it differs between machines.
        return "·"
    return str(getattr(value, "__name__", f"<{type(value).__name__}>"))
