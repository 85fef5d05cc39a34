"""Keeps arguments that we chose from starting a download.

The conventions turn off the downloads that they know by name. But a word from a docstring, such
as a model's name on a hub, may start one as well.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

_IS_OFFLINE = ContextVar("is_offline", default=False)


class DownloadRefused(BaseException):
    """It passes a library's `except Exception`, which would wait and try again."""

    def __str__(self) -> str:
        return "it would use the network, which is not allowed with worked-out arguments"


@contextmanager
def offline() -> Iterator[None]:
    """Refuse this thread's connections."""
    _listen()
    token = _IS_OFFLINE.set(True)
    try:
        yield
    finally:
        _IS_OFFLINE.reset(token)


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so there is only ever one."""

    def refuse(event: str, arguments: object) -> None:
        if event in ("socket.getaddrinfo", "socket.connect") and _IS_OFFLINE.get():
            raise DownloadRefused

    sys.addaudithook(refuse)
