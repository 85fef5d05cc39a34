"""Keeps a first try at building a model off the network, to learn whether it needs a download."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.tracing.protection.confinement import Refusal, forgive, is_confined
from sphinx_modelgraph.tracing.protection.effects import NETWORK

_IS_OFFLINE = ContextVar("is_offline", default=False)


@contextmanager
def offline() -> Iterator[None]:
    """Refuse this thread's connections. The caller deals with a refusal that ends the try."""
    _listen()
    # A confinement must see the connection itself, or code could catch the refusal and go on.
    token = _IS_OFFLINE.set(not is_confined())
    try:
        yield
    except TraceError as error:
        forgive(error.__cause__)
        raise
    finally:
        _IS_OFFLINE.reset(token)


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so there is only ever one."""

    def refuse(event: str, arguments: object) -> None:
        if event in NETWORK and _IS_OFFLINE.get():
            raise Refusal("use the network")

    sys.addaudithook(refuse)
