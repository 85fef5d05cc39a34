"""Keeping code that asks for a GPU on the CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sphinx_modelgraph.tracing.running.operations import Operation, operation
from sphinx_modelgraph.tracing.running.patching import patched

CPU = torch.device("cpu")
META = torch.device("meta")
#: What a running model is told about the place of any tensor.
PLACES = {"device": CPU, "is_meta": False, "is_cpu": True}
_MOVES = frozenset({"cuda", "cpu", "xpu", "mtia", "pin_memory"})
_LEGACY_TYPES = {
    "FloatTensor": torch.float32,
    "DoubleTensor": torch.float64,
    "HalfTensor": torch.float16,
    "BFloat16Tensor": torch.bfloat16,
    "LongTensor": torch.int64,
    "IntTensor": torch.int32,
    "ShortTensor": torch.int16,
    "CharTensor": torch.int8,
    "ByteTensor": torch.uint8,
    "BoolTensor": torch.bool,
}
Invocation = tuple[Operation, tuple[Any, ...], dict[str, Any]]


def without_devices(
    op: Operation, args: tuple[Any, ...], kwargs: dict[str, Any], keep_meta: bool = False
) -> Invocation:
    """The same call, with each tensor staying where it is and each new one on the CPU."""
    if keep_meta and any(str(v) == "meta" for v in _places(op, args, kwargs)):
        return op, args, kwargs
    if op.form == "method":
        if op.name in _MOVES:
            return replace(op, function=Tensor.to), args[:1], {}
        if op.name == "to":
            rest = [a for a in args[1:] if not isinstance(a, str | torch.device | int | None)]
            kept = {key: value for key, value in kwargs.items() if key != "device"}
            return op, (args[0], *rest), kept
        if op.name == "type" and len(args) > 1 and not isinstance(args[1], torch.dtype):
            name = getattr(args[1], "__name__", str(args[1])).rpartition(".")[2]
            return op, (args[0], _LEGACY_TYPES.get(name, torch.get_default_dtype())), {}
    if kwargs and (kwargs.get("device") is not None or kwargs.get("pin_memory")):
        kwargs = {key: value for key, value in kwargs.items() if key != "pin_memory"}
        kwargs["device"] = CPU
    return op, args, kwargs


def _places(op: Operation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[object]:
    given = (kwargs.get("device"), *(args[1:2] if op.name == "to" else ()))
    return [place for place in given if isinstance(place, str | torch.device)]


class OnCpu(TorchFunctionMode):
    """Runs everything as written, but for the device."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        op, args, kwargs = without_devices(operation(func), args, kwargs or {}, keep_meta=True)
        return op.function(*args, **kwargs)


class _Stream:
    """Stands for a CUDA stream or event: on the CPU, all work is done when it returns."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def _wait(self, *args: Any, **kwargs: Any) -> None:
        pass

    synchronize = wait = wait_stream = wait_event = record = _wait


@cache
def _idle(kind: type) -> type:
    """A subclass, which torch's compiler insists on at its import, that makes a `_Stream`."""
    return type(kind)(kind.__name__, (kind,), {"__new__": lambda *args, **kwargs: _Stream()})


def _load_on_cpu(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    place = map_location if str(map_location) == "meta" else CPU
    return torch.serialization.load(f, place, *args, **kwargs)


@contextmanager
def gpu_calls_ignored() -> Iterator[None]:
    """On a machine without CUDA, stand in for the calls that a function mode cannot see."""
    stand_ins: dict[str, Any] = {
        **{name: getattr(torch, name) for name in _LEGACY_TYPES},
        "synchronize": lambda device=None: None,
        "set_device": lambda device: None,
        "current_device": lambda: 0,
        "current_stream": _Stream,
        "Stream": _idle(torch.cuda.streams.Stream),
        "Event": _idle(torch.cuda.streams.Event),
        "stream": nullcontext,
        "device": nullcontext,
    }
    with ExitStack() as stack:
        if not torch.cuda.is_available():
            for name, stand_in in stand_ins.items():
                stack.enter_context(patched(torch.cuda, name, stand_in))
            stack.enter_context(patched(torch, "load", _load_on_cpu))
        yield
