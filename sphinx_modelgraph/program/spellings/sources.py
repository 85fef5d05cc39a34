"""Readers of the operations that make a tensor from nothing: constants and noise."""

from typing import Any

from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.spellings.calls import (
    CallFacts,
    Unreadable,
    always,
    name_only,
    number,
    reads,
)
from sphinx_modelgraph.program.spellings.moves import cast
from sphinx_modelgraph.program.steps import WHOLE, Create, Scatter, Step

name_only("item tolist numpy", "read")
always("zeros zeros_like new_zeros zero", "constant", Create("full", (0,)))
always("ones ones_like new_ones", "constant", Create("full", (1,)))
always("empty empty_like new_empty empty_strided", "constant", Create("empty"))
always("eye", "constant", Create("eye"))
always("randn randn_like", "noise", Create("normal", (0, 1)))
always("rand rand_like", "noise", Create("uniform", (0, 1)))


@reads("full full_like new_full fill", "constant")
def _full(call: CallFacts, *args: Any, fill_value: Any = None, size: Any = None) -> Step:
    value = args[-1] if fill_value is None and args else fill_value
    if isinstance(value, Operand):
        return Scatter((WHOLE,) * len(call.result), value, kind="copy")
    return Create("full", (number(value),))


@reads("tensor scalar_tensor new_tensor", "constant")
def _tensor(call: CallFacts, *args: Any) -> Step:
    if args == (Operand(0),) and call.name == "tensor":
        return cast(call)
    return Create("full", (number(args[-1] if args else None),))


@reads("as_tensor", "cast")
def _as_tensor(call: CallFacts, data: Any = None) -> Step:
    if isinstance(data, Operand):
        return cast(call)
    return Create("full", (number(data),), kind="constant")


@reads("arange", "constant")
def _arange(call: CallFacts, *ends: Any, start: Any = 0, end: Any = None, step: Any = 1) -> Step:
    if len(ends) > 1 or (ends and end is not None):
        start = ends[0]
    return Create("arange", (number(start), number(ends[2] if len(ends) > 2 else step)))


@reads("linspace", "constant")
def _linspace(call: CallFacts, start: Any, end: Any, steps: Any = None) -> Step:
    return Create("linspace", (number(start), number(end)))


@reads("normal uniform", "noise")
def _noise(call: CallFacts, *args: Any, mean: Any = 0, std: Any = 1, size: Any = None) -> Step:
    settings = args[1:3] if call.is_method else args[:2]
    if len(settings) == 1:
        raise Unreadable
    return Create(call.name, tuple(map(number, settings or (mean, std))))
