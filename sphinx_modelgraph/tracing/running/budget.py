"""Counts the memory of the real tensors that one model and its runs hold at a time."""

import gc
import weakref
from collections.abc import Iterable
from typing import Any

from torch import Tensor

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.machine import free_memory
from sphinx_modelgraph.request import format_bytes
from sphinx_modelgraph.tracing.running.storages import storage_of

#: A weightless run makes masks and positions of up to this many bytes, whatever the limit.
_ALWAYS_REAL = 2**20
#: Any machine has this much, so it is not asked for less.
_MODEST = 2**28


class OverBudget(BaseException):
    """The tensors would pass the memory limit. It passes a model's own `except Exception`."""


class Budget:
    """Weights, buffers, inputs and activations all count, each for as long as it lives."""

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self._held: dict[int, weakref.ref[Any]] = {}
        self._machine_limit: int | None = None
        #: Set once the limit was passed, in case the model swallows the exception.
        self.excess: OverBudget | None = None

    def hold(self, tensors: Iterable[Tensor]) -> None:
        """Count the memory of `tensors`, until it is freed."""
        for storage in map(storage_of, tensors):
            is_new = not isinstance(storage, Tensor) and id(storage) not in self._held
            if is_new and storage.device.type != "meta":
                self._hold(storage)

    def _hold(self, storage: Any) -> None:
        key, size = id(storage), storage.nbytes()

        def release(_: object) -> None:
            self.used -= size
            del self._held[key]

        self.used += size
        self._held[key] = weakref.ref(storage, release)

    def holds(self, tensor: Tensor) -> bool:
        """Whether the memory of `tensor` is counted."""
        return id(storage_of(tensor)) in self._held

    def affords(self, more: int) -> bool:
        """Whether a weightless run should make `more` real bytes, which it can do without."""
        return more <= _ALWAYS_REAL or self._fits(more)

    def require(self, more: int, what: str) -> None:
        """Raise OverBudget unless there is room for `what`, which takes `more` bytes."""
        if self._fits(more):
            return
        gc.collect()
        if not self._fits(more):
            total = format_bytes(self.used + more)
            self.excess = OverBudget(f"With {what}, its tensors would take {total}")
            raise self.excess

    def _fits(self, more: int) -> bool:
        total = self.used + more
        if _MODEST < total <= self.limit:
            self._machine_limit = self._machine_limit or self.used + free_memory()
            # No other way is tried, or the figure would depend on the machine.
            if total > self._machine_limit:
                raise TraceError(
                    f"The trace would take {format_bytes(total)}, and this machine has "
                    f"{format_bytes(self._machine_limit)} free. Use a smaller input or model, or "
                    "set the memory limit (modelgraph_max_memory, or --max-memory) below that."
                )
        return total <= self.limit
