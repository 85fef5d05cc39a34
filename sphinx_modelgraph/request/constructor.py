"""The options that speak to a model's constructor: `arguments` and `values`."""

import re
from collections.abc import Mapping

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.request.target import CallOf, parse_target

#: Each name, and its value as it would stand in a call.
Values = tuple[tuple[str, str], ...]

_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
    r"|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<gap>\s*[,;\n][,;\s]*)"
)


def parse_arguments(value: object) -> str:
    """The text between the brackets of a call, in its normal spelling. A dict gives keywords."""
    return repr(_call(value, "n_classes=10, width=64")).removeprefix("model(")[:-1]


def parse_values(value: object) -> Values:
    """Read "n_chans=22, n_times=1000", or a dict."""
    call = _call(value, "n_chans=22, n_times=1000")
    if call.args:
        raise ValueError(f"Give {call.args[0]!r} a name, as in n_chans=22, n_times=1000.")
    return tuple((name, repr(item)) for name, item in call.kwargs.items())


def _call(value: object, example: str) -> CallOf:
    if isinstance(value, Mapping):
        value = ", ".join(f"{name}={_as_typed(item)}" for name, item in value.items())
    try:
        call = parse_target(f"model({_with_commas(str(value).strip())})")
    except RequestError as error:
        if str(error).startswith("Cannot read the target"):
            raise ValueError(f"Write it as in a call, such as {example}.") from None
        raise
    if not isinstance(call, CallOf):
        raise ValueError(f"Write it as in a call, such as {example}.")
    return call


def _as_typed(value: object) -> str:
    """A class or function in conf.py becomes its dotted name, since a worker must import it."""
    if callable(value) and hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    return repr(value)


def _with_commas(text: str) -> str:
    """Outside brackets and quotes, ";" and a line break part entries as a comma does."""
    depth = 0

    def replace(token: re.Match[str]) -> str:
        nonlocal depth
        depth += bool(token["open"]) - bool(token["close"])
        return ", " if token["gap"] and not depth else token[0]

    return _TOKEN.sub(replace, text)


def read_values(values: Values | None) -> dict[str, object]:
    """Each value as a literal, a `DottedName` or a `CallOf`."""
    return _call(", ".join(f"{name}={text}" for name, text in values or ()), "").kwargs
