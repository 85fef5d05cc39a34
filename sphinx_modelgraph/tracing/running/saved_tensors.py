"""Keeps autograd from holding a real run's activations, which no backward pass will read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import torch
from torch.autograd.graph import saved_tensors_hooks

from sphinx_modelgraph.tracing.internals import save_nothing
from sphinx_modelgraph.tracing.running.patching import patched


class NeedsSavedTensors(Exception):
    """The model takes a gradient itself, so it has to run again with what autograd saves."""


@contextmanager
def saved_tensors_dropped() -> Iterator[None]:
    """Have autograd save nothing. Raises NeedsSavedTensors if the block turns out to need it."""
    was_asked = False

    def refuse(_: object) -> NoReturn:
        nonlocal was_asked
        was_asked = True
        raise NeedsSavedTensors

    try:
        # `torch.func.grad` asks for the hooks to be off, which torch refuses while there are any.
        with (
            saved_tensors_hooks(save_nothing, refuse),
            patched(torch.autograd.graph, "disable_saved_tensors_hooks", refuse),
        ):
            yield
    finally:
        # The model may have caught the error, or raised another in its place.
        if was_asked:
            raise NeedsSavedTensors
