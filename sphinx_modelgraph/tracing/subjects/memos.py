"""Forgetting the tensors that a run left in `functools` caches.

Such a tensor may have no valid data, and the next run would show it as a constant where the first
showed how it is computed.
"""

import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import FunctionType
from typing import Any

from torch import Tensor

_MEMO = type(cache(int))
#: How far a cache is searched inside decorators, and a tensor inside a cache.
_MAX_NESTING = 4


@contextmanager
def memos_forgotten(classes: Iterable[type]) -> Iterator[None]:
    """Afterwards, empty each cache of tensors that grew, in `classes` and their Python modules."""
    classes = [kind for kind in classes if not kind.__module__.startswith(("torch.", "builtins"))]
    homes = filter(None, {sys.modules.get(kind.__module__) for kind in classes})
    found = (value for owner in (*classes, *homes) for value in vars(owner).values())
    misses = {memo: memo.cache_info().misses for memo in _memos(found, _MAX_NESTING)}
    try:
        yield
    finally:
        for memo, before in misses.items():
            if memo.cache_info().misses != before and _holds_tensor(gc.get_referents(memo)):
                memo.cache_clear()


def _memos(values: Iterable[Any], depth: int) -> list[Any]:
    found, inner = [], []
    for value in values:
        if (kind := type(value)) is _MEMO:
            found.append(value)
        elif kind is staticmethod or kind is classmethod:
            inner.append(value.__func__)
        elif kind is FunctionType and value.__closure__:
            for cell in value.__closure__:
                with suppress(ValueError):  # The cell is empty.
                    inner.append(cell.cell_contents)
    return found + _memos(inner, depth - 1) if inner and depth else found


def _holds_tensor(values: list[Any], depth: int = _MAX_NESTING) -> bool:
    if any(issubclass(type(value), Tensor) for value in values):
        return True
    containers = [value for value in values if issubclass(type(value), tuple | list | dict)]
    return bool(containers and depth) and _holds_tensor(gc.get_referents(*containers), depth - 1)
