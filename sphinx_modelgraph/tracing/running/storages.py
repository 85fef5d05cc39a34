"""The memory behind tensors, and copies of it that are made only when it is about to change."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals

#: Kernels write small tensors without saying so, as a batch norm does its statistics.
_SMALL = 2**16


def storage_of(tensor: Tensor) -> Any:
    """An object that all views of the same memory share. It lives as long as they do."""
    if tensor.layout is torch.jagged:
        return internals.unwrapped(tensor)
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # It is sparse, say, or is a wrapper.
        return storage_of(internals.unwrapped(tensor)) if internals.is_wrapped(tensor) else tensor


def is_freed(tensor: Tensor) -> bool:
    """Whether its memory was given back, as sharded training does. To read it would crash."""
    storage = storage_of(tensor)
    return not isinstance(storage, Tensor) and not storage.nbytes() and tensor.numel() > 0


class Backups:
    """Undoes writes to tensors that are too many or too large to copy beforehand."""

    def __init__(self) -> None:
        self._watched: dict[int, Any] = {}
        self._copies: list[tuple[Any, Any]] = []

    def watch(self, tensors: Iterable[Tensor]) -> None:
        """Be ready to undo a write to any of `tensors`."""
        storages = (storage_of(tensor) for tensor in tensors if not tensor.is_meta)
        self._watched |= {id(each): each for each in storages if not isinstance(each, Tensor)}

    def before_use(self, operands: Iterable[Tensor], written: Iterable[Tensor]) -> None:
        """Copy what an operation on `operands` may be about to change."""
        if self._watched:
            small = (operand for operand in operands if operand.numel() <= _SMALL)
            for tensor in (*written, *small):
                if (storage := self._watched.pop(id(storage_of(tensor)), None)) is not None:
                    self._copies.append((storage, storage.clone()))

    def restore(self) -> None:
        """Put the copies back, and watch nothing any more."""
        self._watched.clear()
        while self._copies:
            storage, copy = self._copies.pop()
            if storage.nbytes() != copy.nbytes():
                storage.resize_(copy.nbytes())
            # Memory that was only read may be mapped so that it cannot be written.
            if not torch.equal(_as_bytes(storage), _as_bytes(copy)):
                storage.copy_(copy)


def _as_bytes(storage: Any) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
