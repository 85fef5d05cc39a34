"""Keeps track of which nodes produced the data in each tensor, which is where edges come from.

After `y = x[0]` and `y += b`, the tensor `x` holds data from the addition as well as from its own
maker. So the ledger follows memory, and not tensor objects.
"""

import weakref
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.sources import identity
from sphinx_modelgraph.tracing.running.arguments import ORDINARY
from sphinx_modelgraph.tracing.running.rehearsal import MemoryRegion
from sphinx_modelgraph.tracing.running.storages import storage_of
from sphinx_modelgraph.tracing.running.wrappers import wrapped_tensors
from sphinx_modelgraph.tracing.tracers.memory import Memory, Producer


class _View(Struct):
    """A tensor that a node made from memory that other nodes wrote."""

    tensor: "weakref.ref[Tensor]"
    memory: Memory
    source: Producer
    #: The writes whose data flows into that node.
    stands_for: frozenset[Producer]
    #: The last write to any of the memory before the view was made.
    after: Producer


class Reading(Struct):
    """Where a tensor's data comes from."""

    sources: list[Producer]
    #: The node that gave the tensor its shape, if its data has since been replaced.
    shaped_by: Producer | None
    #: The writes behind `sources`.
    writes: list[Producer]


class Ledger:
    """Follows the tensors of one run, without keeping them alive."""

    def __init__(self) -> None:
        self._memories: dict[int, Memory] = {}
        self._views: dict[int, _View] = {}
        #: For each wrapping subclass, where its inner tensors came from when it was made.
        self._wrapped: dict[int, set[Producer]] = {}

    def _memory(self, tensor: Tensor) -> Memory | None:
        storage = storage_of(tensor)
        memory = self._memories.get(identity(storage))
        return memory if memory is not None and memory.storage() is storage else None

    def _view(self, tensor: Tensor, memory: Memory) -> _View | None:
        view = self._views.get(identity(tensor))
        return view if view and view.tensor() is tensor and view.memory is memory else None

    def knows(self, tensor: Tensor) -> bool:
        """Whether any node made or wrote the memory of `tensor`."""
        return self._memory(tensor) is not None

    def add(self, tensor: Tensor, source: Producer, stands_for: Sequence[Producer] = ()) -> bool:
        """Note a new tensor, and tell whether its memory is new too.

        A view stands for the given writes, or for the memory's first.
        """
        storage = storage_of(tensor)
        memory = self._memories.get(identity(storage))
        is_new = memory is None or memory.storage() is not storage
        if memory is not None and not is_new:
            tensor = internals.unwrapped(tensor)
            writes = frozenset(stands_for or (memory.first,))
            view = _View(weakref.ref(tensor), memory, source, writes, memory.writes[-1])
            self._views[identity(tensor)] = view
        else:
            self._memories[identity(storage)] = Memory(storage, source)
        if type(tensor) not in ORDINARY and (wrapped := wrapped_tensors(tensor)):
            for inner in wrapped:
                if not self.knows(inner):
                    self.add(inner, source)
            self._wrapped[identity(tensor)] = {
                s for inner in wrapped for s in self.read(inner).sources
            }
        return is_new

    def equate(self, tensor: Tensor, original: Tensor) -> None:
        """Note that `tensor` is `original` under another name."""
        tensor, original = internals.unwrapped(tensor), internals.unwrapped(original)
        memory = self._memory(original)
        if memory and (view := self._view(original, memory)):
            self._views[identity(tensor)] = replace(view, tensor=weakref.ref(tensor))

    def write(self, tensor: Tensor, part: MemoryRegion | None, source: Producer) -> None:
        """Note that `source` replaced the data of `tensor`, or of a part of it."""
        inner = internals.unwrapped(tensor)
        memory = self._memory(inner)
        if memory is None:
            self.add(inner, source)
            return
        memory.write(inner, part if inner is tensor else None, source)
        if part is None:
            self._views.pop(identity(inner), None)
        for wrapped in wrapped_tensors(inner):
            self.write(wrapped, None, source)

    def rebind(self, tensor: Tensor, original: Tensor) -> None:
        """Note that `tensor` now has the data of `original`, in the same memory or a copy."""
        latest = self.latest(original)
        if storage_of(tensor) is storage_of(original):
            self._views.pop(identity(tensor), None)
            self.equate(tensor, original)
        elif latest is not None:
            self.write(tensor, None, latest)

    def sole_source(self, tensor: Tensor) -> Producer | None:
        """The node that made a plain tensor, if all of its data is still as that node left it.

        So it is for most operands, and `read` would give just this source.
        """
        storage = tensor.untyped_storage()
        memory = self._memories.get(identity(storage))
        if memory is None or memory.storage() is not storage or len(memory.writes) > 1:
            return None
        if (view := self._view(tensor, memory)) is None:
            return memory.writes[0]
        return view.source if view.stands_for.issubset(memory.writes) else None

    def read(self, tensor: Tensor, parts: Sequence[Tensor] = ()) -> Reading:
        """The sources of a known tensor, or of the given views of it."""
        tensor = internals.unwrapped(tensor)
        reading = self._read(tensor, parts)
        if not (wrapped := wrapped_tensors(tensor)):
            return reading
        # The tensors inside a subclass can be written, or replaced, without it.
        at_first = self._wrapped.get(identity(tensor), ())
        changed = [
            source
            for inner in wrapped
            if self.knows(inner)
            for source in self.read(inner).sources
            if source not in at_first and source not in reading.sources
        ]
        return Reading([*reading.sources, *changed], reading.shaped_by, reading.writes)

    def _read(self, tensor: Tensor, parts: Sequence[Tensor]) -> Reading:
        memory = self._memories[identity(storage_of(tensor))]
        writes = memory.visible(parts or (tensor,))
        view = self._view(tensor, memory)
        if view is None:
            return Reading(writes, None, writes)
        if view.stands_for.issubset(writes):
            later = [write for write in writes if write not in view.stands_for]
            return Reading([view.source, *later], None, writes)
        # Going through the view's node would bring along data that is not, or no longer, here.
        return Reading(writes, view.source, writes)

    def maker(self, tensor: Tensor) -> Producer:
        """The node that gave a known tensor its shape."""
        tensor = internals.unwrapped(tensor)
        memory = self._memories[identity(storage_of(tensor))]
        view = self._view(tensor, memory)
        return view.source if view else memory.writes[0]

    def latest(self, tensor: Tensor) -> Producer | None:
        """The last node to make or write `tensor`, if any did. This runs no kernel."""
        tensor = internals.unwrapped(tensor)
        memory = self._memory(tensor)
        if memory is None:
            return None
        view = self._view(tensor, memory)
        return view.source if view and view.after == memory.writes[-1] else memory.writes[-1]
