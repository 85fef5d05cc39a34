"""Keeps a first try at building a model off the network, to learn whether it needs a download."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.tracing.protection.confinement import Refusal, forgive, is_confined
from sphinx_modelgraph.tracing.running.patching import patched

#: An audit hook would see these too, but it cannot be removed, and slows every call of `id`.
_WAYS_OUT = (
    (socket, ("getaddrinfo", "gethostbyname", "gethostbyname_ex")),
    (socket.socket, ("connect", "connect_ex", "sendto")),
)


@contextmanager
def offline() -> Iterator[None]:
    """Refuse this thread's connections. The caller deals with a refusal that ends the try."""
    refused = {threading.get_ident()}

    def refusing(plain: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() in refused:
                raise Refusal("use the network")
            return plain(*args, **kwargs)

        return call

    with ExitStack() as stack:
        # A module that is imported meanwhile may keep a stand-in, which then refuses nothing.
        stack.callback(refused.clear)
        # A confinement must see the connection itself, or code could catch the refusal and go on.
        for owner, names in () if is_confined() else _WAYS_OUT:
            for name in names:
                stack.enter_context(patched(owner, name, refusing(getattr(owner, name))))
        try:
            yield
        except TraceError as error:
            forgive(error.__cause__)
            raise
