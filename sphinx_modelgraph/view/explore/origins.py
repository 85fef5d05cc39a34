"""Where the inputs of each block come from.

This is kept apart from the parts, which equal blocks share wherever they stand.
"""

import re
from collections.abc import Iterator

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.explore.calls import CallIndex, CallOps
from sphinx_modelgraph.view.explore.details import InputSource, path_from

_NUMBER = re.compile(r"\d+")
_MOST_INPUTS = 12


def input_origins(
    calls: CallIndex, plumbing: Plumbing
) -> tuple[tuple[str, tuple[InputSource, ...]], ...]:
    """The origins for each pattern such as "layers.#.mlp", then for each path that differs from it.

    A module whose calls differ in them has none.
    """
    found: dict[str, tuple[InputSource, ...]] = {}
    for call in calls.by_id.values():
        is_block = call.call.parent is not None and len(call.ops) > 1 and not call.is_idle
        own = tuple(dict.fromkeys(_origins(call, calls, plumbing))) if is_block else ()
        found[call.module.path] = own if found.get(call.module.path, own) == own else ()
    patterns = {path: _NUMBER.sub("#", path) for path in found}
    usual = {patterns[path]: own for path, own in found.items()}
    others = [(path, own) for path, own in found.items() if own != usual[patterns[path]]]
    return (*(entry for entry in usual.items() if entry[1]), *others)


def _origins(block: CallOps, calls: CallIndex, plumbing: Plumbing) -> Iterator[InputSource]:
    flow, around = plumbing.flow, _lineage(block.call.id, calls)
    for port in block.call.inputs[:_MOST_INPUTS]:
        at = flow.position[port.node]
        # A reshape between two modules is not where a tensor comes from.
        while True:
            node = flow.nodes[at]
            apart = [call for call in _lineage(node.call_id, calls) if call not in around]
            if apart or at not in plumbing.reasons or len(flow.operands[at]) != 1:
                break
            at = flow.operands[at][0][0]
        if node.kind != "op":
            what, path = f"the {node.kind} {node.name}", ""
        elif apart:
            what, path = "", apart[-1].module.path
        else:
            what, path = f"{node.op}()", node.module
        yield InputSource(port.name, what, _relative(path, block.module.path))


def _lineage(call_id: str | None, calls: CallIndex) -> list[CallOps]:
    """A call and those around it, the innermost first."""
    call = None if call_id is None else calls.by_id.get(call_id)
    return [call, *_lineage(call.call.parent, calls)] if call else []


def _relative(path: str, block: str) -> str:
    """From "layers.7.norm", "layers.6" is "..<", and so it is the same for every layer."""
    relative = path_from(path, block)
    first, dot, rest = relative.lstrip(".").partition(".")
    up = len(relative) - len(relative.lstrip("."))
    if up and first.isdecimal() and block.split(".")[-up] == str(int(first) + 1):
        return f"{'.' * up}<{dot}{rest}"
    return relative
