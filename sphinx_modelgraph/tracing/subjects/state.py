"""Leaving the process and a caller's objects as they were found."""

import gc
import random
import sys
import warnings
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from operator import is_
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.containers import (
    MAX_ARGUMENT_DEPTH,
    MAX_OBJECT_DEPTH,
    SCALARS,
    is_record,
    slots_of,
)
from sphinx_modelgraph.tracing.recording.foreign import is_array
from sphinx_modelgraph.tracing.running.devices import CPU
from sphinx_modelgraph.tracing.running.wrappers import wrapped_tensors

#: A container with more items than this is data, such as a vocabulary, and is not searched.
_MAX_SEARCHED = 10_000
_USUALLY_EMPTY = frozenset({dict, OrderedDict, set})
_COLLECTIONS = (list, tuple, set, deque)
_BUILT_IN = frozenset({dict, OrderedDict, *_COLLECTIONS, Tensor, nn.Parameter})
_EMPTY_SLOT = object()
_SETTINGS: tuple[tuple[Any, Any], ...] = (
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (lambda: torch.is_autocast_enabled("cpu"), lambda on: torch.set_autocast_enabled("cpu", on)),
    (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
)


@contextmanager
def isolated() -> Iterator[None]:
    """Seed every generator and silence warnings; then put those and torch's settings back."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(internals.function_modes_kept())
        stack.enter_context(internals.distributions_unchecked())
        for read, write in _SETTINGS:
            stack.callback(_reset, read, write, read())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        torch.default_generator.manual_seed(0)
        random.seed(0)
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
            numpy.random.seed(0)
        yield


def generator_states() -> dict[str, object]:
    """The state of the random generators outside torch, by the name of their module."""
    states: dict[str, object] = {"random": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        _, keys, *position = numpy.random.get_state()
        states["numpy.random"] = (keys.tobytes(), position)
    return states


@contextmanager
def cycles_collected(enabled: bool) -> Iterator[None]:
    """Turn the cycle collector on or off. With torch loaded, one full pass outlasts most traces."""
    was_enabled = gc.isenabled()
    gc.enable() if enabled else gc.disable()
    try:
        yield
    finally:
        gc.enable() if was_enabled else gc.disable()


def _reset(read: Any, write: Any, value: Any) -> None:
    if read() != value:
        write(value)


class _Saved(NamedTuple):
    tensor: Tensor
    data: Tensor
    requires_grad: bool
    grad: Tensor | None
    version: int


class Snapshot:
    """The attributes, containers and tensors that can be reached from some objects.

    A run uses the caller's own objects and this undoes its changes. A deep copy would fail on
    locks and non-leaf tensors, and its closures and bound methods would still reach the original.
    """

    def __init__(self, modules: dict[str, nn.Module], *others: object) -> None:
        self._seen: set[int] = set()
        self._contents: list[tuple[Any, Any]] = []
        #: Each module has a dozen of these, for its hooks.
        self._empty: list[Any] = []
        self._classes = [(module, type(module)) for module in modules.values()]
        self._generators: list[tuple[torch.Generator, Tensor]] = []
        self._saved: list[_Saved] = []
        #: An object, one of its slots, and what was in it.
        self._slots: list[tuple[object, Any, Any]] = []
        #: Each array among the arguments, with a copy.
        self._arrays: list[tuple[Any, Any]] = []
        self._in_arguments = False
        self.tensors: list[Tensor] = []
        #: The path to each tensor, by `id`.
        self.names: dict[int, str] = {}
        self._seen.update(map(id, modules.values()))
        for path, module in modules.items():
            self._visit(vars(module), path, 0)
            if isinstance(module, torch.jit.ScriptModule):
                self._visit([*module.parameters(False), *module.buffers(False)], path, 0)
        self._in_arguments = True
        self._visit(others, "", MAX_OBJECT_DEPTH - MAX_ARGUMENT_DEPTH)

    def _visit(self, value: Any, path: str, depth: int) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        items: Any = ()
        if isinstance(value, Tensor):
            self.tensors.append(value)
            self.names[id(value)] = path
            if (inner := wrapped_tensors(value)) and not isinstance(value, nn.Parameter):
                items = enumerate(inner)
        elif isinstance(value, dict):
            self._contents.append((value, dict(value)))
            items = value.items() if len(value) <= _MAX_SEARCHED else ()
        elif isinstance(value, _COLLECTIONS):
            if not isinstance(value, tuple):
                self._contents.append((value, list(value)))
            items = enumerate(value) if len(value) <= _MAX_SEARCHED else ()
        elif isinstance(value, torch.Generator):
            self._generators.append((value, value.get_state()))
        elif self._in_arguments and is_array(value) and value.flags.writeable:
            self._arrays.append((value, value.copy()))
        if type(value) not in _BUILT_IN and depth < MAX_OBJECT_DEPTH and is_record(value):
            self._visit_attributes(value, path, depth + 1)
        for key, item in items:
            kind = type(item)
            if kind in _USUALLY_EMPTY and not item:
                self._empty.append(item)
            elif not (kind in SCALARS or (kind is tuple and SCALARS.issuperset(map(type, item)))):
                name = key if type(key) in (str, int) else "item"
                self._visit(item, f"{path}.{name}" if path else str(name), depth)

    def _visit_attributes(self, value: Any, path: str, depth: int) -> None:
        if isinstance(value, Tensor):
            return
        if type(value).__dictoffset__:
            self._visit(vars(value), path, depth)
        for slot in slots_of(value):
            item = _slot_value(value, slot)
            self._slots.append((value, slot, item))
            if type(item) not in SCALARS:
                self._visit(item, f"{path}.{slot.__name__}".lstrip("."), depth)

    def swap(self, old: object, new: object) -> None:
        """Put `new` in the place of `old` in every list, dict and object, until `restore`."""
        for container, contents in self._contents:
            if isinstance(container, dict | list):
                pairs = contents.items() if isinstance(contents, dict) else enumerate(contents)
                for key in [key for key, item in pairs if item is old]:
                    container[key] = new
        for owner, slot, item in self._slots:
            if item is old:
                slot.__set__(owner, new)

    def protect(self, tensors: list[Tensor], copied: list[Tensor]) -> None:
        """Note the state of `tensors`, and give those in `copied` a copy of their data to use."""
        for tensor in tensors:
            if not is_lazy(tensor):
                grad = tensor.grad if tensor.is_leaf else None
                version = internals.version(tensor)
                self._saved.append(_Saved(tensor, tensor.data, tensor.requires_grad, grad, version))
                if grad is not None:
                    tensor.grad = None
        copies: dict[int, Any] = {}
        for tensor in copied:
            if not (tensor.is_meta or is_lazy(tensor) or tensor.is_inference()):
                tensor.data = _copy(tensor.data, copies)

    def restore(self) -> None:
        """Undo all changes."""
        for module, kind in self._classes:
            if type(module) is not kind:
                module.__class__ = kind
        for container in filter(None, self._empty):
            container.clear()
        for container, contents in self._contents:
            _refill(container, contents)
        for owner, slot, item in self._slots:
            if _slot_value(owner, slot) is not item:
                slot.__delete__(owner) if item is _EMPTY_SLOT else slot.__set__(owner, item)
        for array, copy in self._arrays:
            if array.shape != copy.shape or array.tobytes() != copy.tobytes():
                array.shape = copy.shape
                array[...] = copy
        for generator, state in self._generators:
            generator.set_state(state)
        for tensor, data, requires_grad, grad, version in self._saved:
            if not tensor.is_inference():
                tensor.data = data
            if tensor.requires_grad != requires_grad:
                tensor.requires_grad_() if requires_grad else _detach(tensor)
            if tensor.is_leaf and tensor.grad is not grad:
                tensor.grad = grad
            if internals.version(tensor) != version:
                internals.set_version(tensor, version)


def _slot_value(owner: object, slot: Any) -> Any:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return _EMPTY_SLOT


def _copy(data: Tensor, copies: dict[int, Any]) -> Tensor:
    """A copy on the CPU, which shares memory with the copies of tensors that `data` did."""
    if type(data) is not Tensor or data.layout is not torch.strided or data.is_quantized:
        return data.to(CPU, copy=True)
    storage = data.untyped_storage()
    is_whole = data.is_contiguous() and data.nbytes == storage.nbytes()
    if is_whole and data.is_cpu and id(storage) not in copies:
        whole = data.clone()  # Faster, for the many buffers of batch norms.
        copies[id(storage)] = whole.untyped_storage()
        return whole
    if id(storage) not in copies:
        copies[id(storage)] = storage.clone() if data.is_cpu else storage.cpu()
    return alias_of(data, copies[id(storage)])


def alias_of(data: Tensor, storage: Any = None) -> Tensor:
    """A plain new tensor that lies in `storage` as `data` does in its own, which is the default."""
    storage = data.untyped_storage() if storage is None else storage
    blank = torch.empty(0, dtype=data.dtype, device=storage.device)
    return blank.set_(storage, data.storage_offset(), data.shape, data.stride())


def _detach(tensor: Tensor) -> None:
    if tensor.is_leaf:
        tensor.requires_grad_(False)
    elif internals.view_base(tensor) is tensor:
        tensor.detach_()


def _refill(container: Any, contents: Any) -> None:
    """Touch only what changed: a subclass may refuse writes, or do more on each."""
    if isinstance(container, dict):
        same_keys = len(container) == len(contents) and all(map(is_, container, contents))
        if same_keys and all(map(is_, container.values(), contents.values())):
            return
        base: Any = OrderedDict if isinstance(container, OrderedDict) else dict
        base.clear(container)
        if base is dict:
            dict.update(container, contents)
        else:
            for key, value in contents.items():
                OrderedDict.__setitem__(container, key, value)
    elif len(container) != len(contents) or not all(map(is_, container, contents)):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(contents)
