"""Keeps Python's cycle collector from slowing down work that makes many small objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 10**6


@contextmanager
def no_full_collection(batch: int = 0) -> Iterator[None]:
    """Each one walks all of torch's objects, which takes longer than most traces do.

    A partial collection waits for `batch` new objects, if that is given.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(batch or thresholds[0], thresholds[1], _NEVER)
    try:
        yield
    finally:
        # If another thread got here first, it is the one that knows the caller's value.
        if thresholds[2] != _NEVER:
            gc.set_threshold(*thresholds)
