"""The trace options that name patterns give, as data that travels with a directive's requests.

A glob's matches are known only once a worker has imported the library. `Rules` then gives each
match the options of the patterns that name it, so that a table shows the same model as its page.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from sphinx_modelgraph.request.options import OPTIONS
from sphinx_modelgraph.request.requests import TraceRequest, make_request

#: Parsed trace options, as pairs so that they can be hashed.
Layer = tuple[tuple[str, Any], ...]


def trace_layer(options: Mapping[str, Any]) -> Layer:
    """The trace options among `options`."""
    return tuple(
        (name, tuple(value.items()) if isinstance(value, dict) else value)
        for name, value in options.items()
        if OPTIONS[name].group == "trace"
    )


def full_names(target: str, scope: str) -> list[str]:
    """The dotted names by which a pattern may know `target`."""
    name = target.partition("(")[0].strip().replace(":", ".")
    if not name:
        return []
    return [name, f"{scope}.{name}"] if scope else [name]


class Rules(Struct, frozen=True, omit_defaults=True):
    """Three sources of trace options, the weakest first."""

    defaults: Layer = ()
    #: Each glob with its options, from the most general to the most specific.
    patterns: tuple[tuple[str, Layer], ...] = ()
    #: What the directive itself says.
    own: Layer = ()

    def applied(self, request: TraceRequest) -> TraceRequest:
        """`request` with the options of every pattern that matches its target."""
        names = full_names(request.target, request.scope)
        matching = [
            layer for glob, layer in self.patterns if any(fnmatchcase(n, glob) for n in names)
        ]
        if not matching:
            return request
        layers = map(dict, (self.defaults, *matching, self.own))
        return make_request(*layers, target=request.target, scope=request.scope, strict=False)
