"""Tells which in-place writes to one storage a reader of a part of it depends on.

After `out[0] = a` and `out[1] = b`, a reader of `out[1]` depends on `b` and not on `a`.
"""

import math
import weakref
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.rehearsal import MemoryRegion

#: A node's id and the number of one of its results.
Producer = tuple[str, int]
#: Past this many elements, a write to part of a storage is taken to reach all its readers.
_MAX_MAPPED = 2**26


class _Elements(NamedTuple):
    """Elements of a storage, each of `unit` bytes, with none visited twice."""

    sizes: tuple[int, ...]
    steps: tuple[int, ...]
    start: int
    unit: int

    @classmethod
    def of(cls, tensor: Tensor, part: MemoryRegion | None = None) -> "_Elements":
        shape, stride, offset = part or (tensor.shape, tensor.stride(), 0)
        axes = [(size, step) for size, step in zip(shape, stride, strict=True) if size != 1]
        axes = [(size, step) for size, step in axes if step or not size]
        sizes, steps = tuple(size for size, _ in axes), tuple(step for _, step in axes)
        return cls(sizes, steps, offset + int(tensor.storage_offset()), tensor.element_size())

    @property
    def nbytes(self) -> int:
        return math.prod(self.sizes) * self.unit

    def repeats(self) -> list[tuple[int, int]]:
        """Size and step in bytes of the leading axes, which only repeat what lies inside them."""
        axes = list(zip(self.sizes, self.steps, strict=True))
        reach = self.start + sum((size - 1) * step for size, step in axes)
        found = []
        for size, step in axes:
            reach -= (size - 1) * step
            if reach >= step:
                break
            found.append((size, step * self.unit))
        return found


def _common(
    first: Sequence[tuple[int, int]], second: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The items with which both lists begin."""
    pairs = zip(first, second, strict=False)
    return [item for item, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


class Memory:
    """The writes to one storage that may still show."""

    # Most memory is only ever written whole, so these stay as they are here.
    #: The part of each write but the first, which covers everything.
    _spans: tuple[_Elements, ...] = ()
    #: For each element, the index of the last write to it among the first `_painted`.
    _owners: Tensor | None = None
    _painted = 0
    #: The leading axes along which every write repeats, such as those of batch and heads.
    _repeats: Sequence[tuple[int, int]] = ()

    def __init__(self, storage: Any, source: Producer) -> None:
        self.storage = weakref.ref(storage)
        self.first = source
        self.writes = [source]

    def write(self, tensor: Tensor, part: MemoryRegion | None, source: Producer) -> None:
        """Note that `source` replaced the data of `tensor`, or of a part of it."""
        storage = self.storage()
        if (
            storage is None
            or isinstance(storage, Tensor)
            or tensor.is_nested
            or (part is None and tensor.is_contiguous() and tensor.nbytes >= storage.nbytes())
            or (span := _Elements.of(tensor, part)).nbytes >= storage.nbytes()
        ):
            self.writes = [source]
            self._spans, self._owners, self._painted = (), None, 0
        elif self._spans[-1:] == (span,):
            self.writes[-1] = source
        else:
            repeats = span.repeats()
            self._repeats = _common(self._repeats, repeats) if self._spans else repeats
            self.writes.append(source)
            self._spans += (span,)

    def visible(self, parts: Sequence[Tensor]) -> list[Producer]:
        """The writes whose data is in any of `parts`, in order."""
        if not self._spans or any(part.is_nested for part in parts):
            return self.writes[:]
        spans = (_Elements.of(internals.unwrapped(part)) for part in parts)
        indices = {index for span in spans for index in self._writers(span)}
        return [self.writes[index] for index in sorted(indices)] or self.writes[:1]

    def _writers(self, span: _Elements) -> Sequence[int]:
        everyone = range(len(self.writes))
        if span == self._spans[-1]:
            return everyone[-1:]
        storage: Any = self.storage()
        # The usual `x[part] += y` needs no map, which is as large as the tensor.
        if len(self._spans) == 1 and span.nbytes >= storage.nbytes():
            return everyone
        # Where the writes and the read repeat alike, the first repeat tells all.
        skipped = len(_common(self._repeats, span.repeats()))
        span = span._replace(sizes=span.sizes[skipped:], steps=span.steps[skipped:])
        owners = self._owners_of(span, storage.nbytes())
        if owners is None:
            return everyone
        return owners.flatten().bincount().nonzero().flatten().tolist()

    def _owners_of(self, span: _Elements, nbytes: int) -> Tensor | None:
        unit = self._spans[0].unit
        pending = self._spans[self._painted :]
        if nbytes > _MAX_MAPPED * unit or any(each.unit % unit for each in (span, *pending)):
            return None
        dtype = torch.uint8 if len(self.writes) <= 256 else torch.int32
        if self._owners is None:
            self._owners = torch.zeros(nbytes // unit, dtype=dtype, device="cpu")
        owners = self._owners = self._owners.to(dtype)

        def part(of: _Elements) -> Tensor:
            width = of.unit // unit
            steps = [step * width for step in of.steps]
            return owners.as_strided((*of.sizes, width), (*steps, 1), of.start * width)

        try:
            for written in pending:
                part(written).fill_(self._painted + 1)
                self._painted += 1
            return part(span)
        except RuntimeError:  # The storage has grown.
            return None
