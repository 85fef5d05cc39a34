"""Follows data that leaves torch through `item`, `tolist`, `numpy` and the like.

Each such call is an *escape*. If its data comes back into torch, an edge is missing, which is a
warning. If the model returns the data, it is an output. Otherwise it only steered Python code.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from sphinx_modelgraph.graph import Port
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import ModuleCall
from sphinx_modelgraph.tracing.recording.containers import MAX_OBJECT_DEPTH, find
from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.foreign import (
    ForeignValue,
    fingerprint,
    is_array,
    is_image,
)
from sphinx_modelgraph.tracing.recording.sources import code_of
from sphinx_modelgraph.tracing.running.operations import Operation
from sphinx_modelgraph.tracing.running.storages import is_freed

#: These share the tensor's memory with code that we cannot see.
_SHARING = frozenset(
    {"numpy", "array", "dlpack", "to_dlpack", "data_ptr", "untyped_storage", "storage"}
)
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "pow", "floor_divide", "remainder", "fill"})
_MAX_SEARCHED = 256


class _Escape(NamedTuple):
    node: str
    place: str
    call: ModuleCall
    #: It handed over many values, not one number.
    bulk: bool
    floating: bool
    #: The number, if it is a whole one.
    whole: int | None = None


class _Number(float):
    """What `item` returns, so that we learn whether it only decides a branch."""

    node: str
    compared: set[str]
    __hash__ = float.__hash__

    def __reduce__(self) -> Any:
        return float, (float(self),)


def _comparison(name: str) -> Callable[[_Number, Any], Any]:
    def compare(number: _Number, other: Any) -> Any:
        number.compared.add(number.node)
        return getattr(float, name)(number, other)

    return compare


for _name in ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"):
    setattr(_Number, _name, _comparison(_name))


class Escapes:
    """Turns the reads of dummy values in one run into notes."""

    def __init__(self, draft: GraphDraft) -> None:
        self._draft = draft
        self._escapes: list[_Escape] = []
        self._last_bulk: _Escape | None = None
        self._in_call: dict[str, list[_Escape]] = {}
        self._lost: set[str] = set()
        #: Floats that `item` returned, by `id`, with their nodes.
        self._numbers: dict[int, tuple[float, str]] = {}
        self._watched: WeakValueDictionary[str, _Number] = WeakValueDictionary()
        self._compared: set[str] = set()
        #: What was handed out as an array or a list, which the model may go on to return.
        self._exported: list[tuple[_Escape, Any]] = []
        self._returned: set[str] = set()
        self._shared: list[tuple[_Escape, Tensor, Tensor, int]] = []

    def __bool__(self) -> bool:
        return bool(self._escapes)

    def left(
        self, name: str, node: str, place: str, call: ModuleCall, data: Tensor, result: Any
    ) -> None:
        """Note that the operation `name` handed `data`, which depends on the dummies, to Python."""
        bulk = name in _SHARING or name == "reduce_ex" or isinstance(result, list)
        whole = result if type(result) is int else None
        escape = _Escape(node, place, call, bulk, data.is_floating_point(), whole)
        self._escapes.append(escape)
        if isinstance(result, bool):
            return
        self._draft.read_integers |= not escape.floating
        self._in_call.setdefault(call.id, []).append(escape)
        if bulk and (escape.floating or name in _SHARING):
            self._last_bulk = escape
        if is_array(result) or isinstance(result, list):
            self._exported.append((escape, result))
        if type(result) is float:
            self._numbers[id(result)] = (result, node)
        if name in _SHARING:
            self._shares(escape, data)

    def watched(self, result: Any) -> Any:
        """What the model gets in place of the result of `item`."""
        if id(result) not in self._numbers:
            return result
        number = _Number(result)
        number.node, number.compared = self._numbers.pop(id(result))[1], self._compared
        self._watched[number.node] = number
        return number

    def _last_in(self, call: ModuleCall) -> _Escape | None:
        """The last escape in `call`, but for numbers that were compared and then dropped."""
        found = self._in_call.get(call.id, [])
        while found and found[-1].node in self._compared and found[-1].node not in self._watched:
            found.pop()
        return found[-1] if found else None

    def _maker(self, number: float) -> str:
        """The node that returned this very number, if one did."""
        return (
            number.node
            if isinstance(number, _Number)
            else self._numbers.get(id(number), (0, ""))[1]
        )

    def _shares(self, escape: _Escape, data: Tensor) -> None:
        """Keep a copy of memory that outside code can now write, to tell whether it did."""
        if not (data.is_meta or is_freed(data)):
            self._shared.append((escape, data, data.detach().clone(), internals.version(data)))

    def lent(self, name: str, node: str, place: str, call: ModuleCall, data: Tensor) -> None:
        """Note that `data`, which does not depend on the dummies, was handed out."""
        if name in _SHARING:
            self._shares(_Escape(node, place, call, True, False), data)

    def entered(self, node: str, call: ModuleCall) -> None:
        """Note a tensor that came from outside torch, or an array that an operation was given."""
        escape = self._last_in(call)
        if escape := (escape if escape and (escape.bulk or escape.floating) else self._last_bulk):
            self._lose(escape, node)

    def used(self, op: Operation, node: str, call: ModuleCall, arguments: Any) -> list[str]:
        """Note an operation's plain arguments. Returns the nodes whose numbers are among them."""
        if _holds_array(arguments):
            self.entered(node, call)
        numbers = _numbers(arguments)
        floats = [number for number in numbers if isinstance(number, float)]
        escape = self._last_in(call)
        # Whole numbers are taken for sizes, unless they become a tensor or index one.
        suspects = floats if escape and escape.floating else []
        if op.imports and (escape := escape or self._last_bulk):
            same_kind = escape.floating == bool(floats)
            suspects = _numbers(arguments[op.form == "method" :][:1]) * (escape.bulk or same_kind)
        elif op.name in ("getitem", "setitem") and escape and escape.bulk:
            indices = arguments[1] if isinstance(arguments[1], tuple) else arguments[1:2]
            suspects = suspects + _numbers([index for index in indices if type(index) is list])
        if escape and any(self._is_computed(number, call) for number in suspects):
            self._lose(escape, node)
        makers = list(filter(None, map(self._maker, floats)))
        if op.name.rstrip("_") in _ARITHMETIC:
            # Equal whole numbers are one object, so here only the value can tell.
            counts = {found.whole: found.node for found in self._in_call.get(call.id, ())}
            whole = (n for n in numbers if type(n) is int and n in counts)
            makers += [counts[number] for number in whole if self._is_computed(number, call)]
        return makers

    def returned(self, result: Any) -> list[Port]:
        """Add an output for each array, image, list or number in `result` that came from torch."""
        lists = {id(value) for _, value in self._exported if isinstance(value, list)}

        def is_wanted(value: Any) -> bool:
            return (
                id(value) in lists
                or isinstance(value, _Number)
                or is_array(value)
                or is_image(value)
            )

        ports = []
        for found in find(result, "", is_wanted, MAX_OBJECT_DEPTH) if self._escapes else ():
            item = ForeignValue(*found)
            exports, is_certain = self._origins(item)
            if exports:
                node = self._draft.add_foreign_output(item, exports)
                self._returned.update(exports)
                ports.append(Port(item.key, exports[-1]))
                if not is_certain:
                    place = f"the output {item.key!r}" if item.key else "the output"
                    self._draft.remark("guessed", place, node)
        return ports

    def _origins(self, item: ForeignValue) -> tuple[list[str], bool]:
        """The nodes at which the data of a returned value left torch, and whether that is sure."""
        value = item.value
        if isinstance(value, _Number):
            return [value.node], True
        for escape, exported in reversed(self._exported):
            if value is exported or (is_array(value) and getattr(value, "base", None) is exported):
                return [escape.node], True
        # Code outside torch has computed it, and may have used whatever was handed out.
        arrays = [(escape, data) for escape, data in self._exported if is_array(data)]
        if is_array(value):
            copied = [e.node for e, data in arrays if fingerprint(data) == fingerprint(value)]
            if len(copied) == 1:
                return copied, True
        nodes = [escape.node for escape, _ in arrays or self._exported]
        return nodes, len(nodes) == 1

    def close(self) -> None:
        """Add the notes."""
        for escape, data, copy, version in self._shared if self._escapes else ():
            untouched = internals.version(data) == version and data.shape == copy.shape
            untouched = untouched and not is_freed(data)
            if untouched and not torch.isclose(data, copy, 0, 0, equal_nan=True).all():
                self._lose(escape)
        # What was only returned has steered nothing.
        explained = self._lost | (self._returned - self._compared)
        for escape in self._escapes:
            if escape.node not in explained:
                self._draft.remark("branch", escape.place, escape.node)

    def _lose(self, escape: _Escape, *nodes: str) -> None:
        self._lost.add(escape.node)
        self._draft.remark("lost", escape.place, escape.node, *nodes)

    def _is_computed(self, number: Any, call: ModuleCall) -> bool:
        """False for a number that has its edge, is written in the code, or is a setting."""
        if self._maker(number) or any(number is v for v in vars(call.module).values()):
            return False
        frame: FrameType | None = sys._getframe()
        while frame is not None and not code_of(frame).file:
            if _is_written_in(frame, number):
                return False
            frame = frame.f_back
        return frame is None or not _is_written_in(frame, number)


def _is_written_in(frame: FrameType, number: Any) -> bool:
    if str(frame.f_globals.get("__name__")).startswith("sphinx_modelgraph."):
        return False
    function = frame.f_globals.get(frame.f_code.co_name)
    written = [frame.f_code.co_consts, getattr(function, "__defaults__", ())]
    written += [value for value in frame.f_globals.values() if type(value) is float]
    return any(type(known) is type(number) and known == number for known in _numbers(written))


def _numbers(value: Any) -> list[Any]:
    if isinstance(value, int | float):
        return [value]
    if isinstance(value, tuple | list) and not isinstance(value, torch.Size):
        return [number for item in value[:_MAX_SEARCHED] for number in _numbers(item)]
    return []


def _holds_array(value: Any) -> bool:
    """Whether there is a NumPy array or float in `value`."""
    if isinstance(value, tuple | list):
        return any(map(_holds_array, value[:_MAX_SEARCHED]))
    if isinstance(value, Tensor) or not hasattr(value, "__array_interface__"):
        return False
    return bool(value.shape) or value.dtype.kind == "f"
