"""Leaving the process and a caller's objects as they were found."""

import gc
import random
import sys
import warnings
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import is_
from types import FunctionType, MethodType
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
from sphinx_modelgraph.tracing.running.storages import is_freed
from sphinx_modelgraph.tracing.running.wrappers import wrapped_tensors

#: An array that is no argument is copied up to this many bytes. A larger one is a data set.
_MAX_ARRAY = 2**24
_CODE = (FunctionType, MethodType, partial)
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
    (partial(torch.get_autocast_dtype, "cpu"), partial(torch.set_autocast_dtype, "cpu")),
    (torch.backends.cuda.flash_sdp_enabled, torch.backends.cuda.enable_flash_sdp),
    (torch.backends.cuda.mem_efficient_sdp_enabled, torch.backends.cuda.enable_mem_efficient_sdp),
    (torch.backends.cuda.math_sdp_enabled, torch.backends.cuda.enable_math_sdp),
)


_FLAGS = (
    (torch.backends.cudnn, ("enabled", "benchmark", "deterministic")),
    (torch.backends.mkldnn, ("enabled",)),
    (torch.backends.quantized, ("engine",)),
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
        for owner, name in ((owner, name) for owner, names in _FLAGS for name in names):
            read, write = partial(getattr, owner, name), partial(setattr, owner, name)
            stack.callback(_reset, read, write, read())
        if (precision := _matmul_precision()) is not None:
            stack.callback(_reset, _matmul_precision, torch.set_float32_matmul_precision, precision)
        if torch.cuda.is_initialized():
            stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        torch.default_generator.manual_seed(0)
        random.seed(0)
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
            stack.enter_context(numpy.errstate(**numpy.geterr()))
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


def _matmul_precision() -> str | None:
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # It was set for single backends, so that there is no one answer.
        return None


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

    #: A container with more items than this is data, such as a vocabulary, and is not searched.
    most_searched = 10_000

    def __init__(self, modules: dict[str, nn.Module], *others: object) -> None:
        self._seen: set[int] = set()
        self._contents: list[tuple[Any, Any]] = []
        #: Each module has a dozen of these, for its hooks.
        self._empty: list[Any] = []
        self._classes = [(module, type(module)) for module in modules.values()]
        #: For each random generator, a call that sets it back.
        self._generators: list[Callable[[], object]] = []
        self._saved: list[_Saved] = []
        #: An object, one of its slots, and what was in it.
        self._slots: list[tuple[object, Any, Any]] = []
        #: Each array, with a copy.
        self._arrays: list[tuple[Any, Any]] = []
        self._in_arguments = False
        self.tensors: list[Tensor] = []
        #: The functions that were met, and the classes of the objects.
        self.code: list[Any] = []
        #: The path to each tensor, by `id`.
        self.names: dict[int, str] = {}
        self._seen.update(map(id, modules.values()))
        for path, module in modules.items():
            self._visit(vars(module), path, 0)
            if isinstance(module, torch.jit.ScriptModule):
                self._visit([*module.parameters(False), *module.buffers(False)], path, 0)
        self._in_arguments = True
        self._visit(others, "", MAX_OBJECT_DEPTH - MAX_ARGUMENT_DEPTH)

    def add_state(self, values: Iterable[Any]) -> None:
        """Also save `values`, which are neither the model's nor its arguments."""
        self._in_arguments = False
        for value in values:
            self._visit(value, "", 0)

    def enters(self, value: Any) -> bool:
        """Whether to save the attributes of an object."""
        return True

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
            # A registry that lists keys of its own may import a module for each value that is read.
            if type(value).keys in (dict.keys, OrderedDict.keys):
                self._contents.append((value, dict(value)))
                items = value.items() if len(value) <= self.most_searched else ()
        elif isinstance(value, _COLLECTIONS):
            if not isinstance(value, tuple):
                self._contents.append((value, list(value)))
            items = enumerate(value) if len(value) <= self.most_searched else ()
        elif isinstance(value, _CODE):
            self.code.append(value)
        elif reset := _generator_reset(value):
            self._generators.append(reset)
        elif is_array(value) and (self._in_arguments or value.nbytes <= _MAX_ARRAY):
            self._arrays += [(value, value.copy())] if value.flags.writeable else []
        is_object = type(value) not in _BUILT_IN and depth < MAX_OBJECT_DEPTH and is_record(value)
        if is_object and self.enters(value):
            self.code.append(type(value))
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

    def restore(self, matters: Callable[[Any], bool] = lambda container: True) -> None:
        """Undo all changes, but for those to a container of which `matters` is false."""
        for module, kind in self._classes:
            if type(module) is not kind:
                module.__class__ = kind
        for container in filter(matters, filter(None, self._empty)):
            container.clear()
        for container, contents in self._contents:
            if _differs(container, contents) and matters(container):
                _refill(container, contents)
        for owner, slot, item in self._slots:
            if _slot_value(owner, slot) is not item:
                slot.__delete__(owner) if item is _EMPTY_SLOT else slot.__set__(owner, item)
        for array, copy in self._arrays:
            if array.shape != copy.shape or array.tobytes() != copy.tobytes():
                array.shape = copy.shape
                array[...] = copy
        for reset in self._generators:
            reset()
        for tensor, data, requires_grad, grad, version in self._saved:
            if not tensor.is_inference():
                tensor.data = data
            if tensor.requires_grad != requires_grad:
                tensor.requires_grad_() if requires_grad else _detach(tensor)
            if tensor.is_leaf and tensor.grad is not grad:
                tensor.grad = grad
            if internals.version(tensor) != version:
                internals.set_version(tensor, version)


def _generator_reset(value: Any) -> Callable[[], object] | None:
    """If `value` is a random generator, a call that brings back its present state."""
    kind, numpy = type(value), sys.modules.get("numpy.random")
    if kind is random.Random:
        return partial(value.setstate, value.getstate())
    if kind is torch.Generator or (numpy and kind is numpy.RandomState):
        return partial(value.set_state, value.get_state())
    if numpy and kind is numpy.Generator:
        return partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    return None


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
    if is_freed(data):
        # Torch has no way to make a tensor without memory but to take that away again.
        blank = torch.empty_strided(data.shape, data.stride(), dtype=data.dtype, device=CPU)
        blank.untyped_storage().resize_(0)
        return blank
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


def _differs(container: Any, contents: Any) -> bool:
    """Only what changed is touched: a subclass may refuse writes, or do more on each."""
    if len(container) != len(contents) or not all(map(is_, container, contents)):
        return True
    return isinstance(container, dict) and not all(map(is_, container.values(), contents.values()))


def _refill(container: Any, contents: Any) -> None:
    if isinstance(container, OrderedDict):
        OrderedDict.clear(container)
        for key, value in contents.items():
            OrderedDict.__setitem__(container, key, value)
    elif isinstance(container, dict):
        dict.clear(container)
        dict.update(container, contents)
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(contents)
