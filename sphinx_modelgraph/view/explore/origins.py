"""Where the inputs of each block come from.

This is kept apart from the parts, which equal blocks share wherever they stand.
"""

import re
from collections.abc import Iterator

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import CallTree, Scope
from sphinx_modelgraph.view.explore.details import InputSource, path_from

_NUMBER = re.compile(r"\d+")
_MOST_INPUTS = 12


def input_origins(
    calls: CallTree, plumbing: Plumbing
) -> tuple[tuple[str, tuple[InputSource, ...]], ...]:
    """The origins for each pattern such as "layers.#.mlp", then for each path that differs from it.

    A module whose calls differ in them has none.
    """
    found: dict[str, tuple[InputSource, ...]] = {}
    for call in calls.scopes.values():
        is_block = call.call.parent is not None and len(call.ops) > 1
        own = tuple(dict.fromkeys(_origins(call, calls, plumbing))) if is_block else ()
        found[call.module.path] = own if found.get(call.module.path, own) == own else ()
    patterns = {path: _NUMBER.sub("#", path) for path in found}
    usual = {patterns[path]: own for path, own in found.items()}
    others = [(path, own) for path, own in found.items() if own != usual[patterns[path]]]
    return (*(entry for entry in usual.items() if entry[1]), *others)


def _origins(block: Scope, calls: CallTree, plumbing: Plumbing) -> Iterator[InputSource]:
    flow, around = plumbing.flow, calls.lineages[block.call.id]
    for port in block.call.inputs[:_MOST_INPUTS]:
        at = flow.position[port.node]
        # A reshape between two modules is not where a tensor comes from.
        while True:
            node = flow.nodes[at]
            apart = [call for call in calls.lineages.get(node.call_id, ()) if call not in around]
            if apart or at not in plumbing.reasons or len(flow.operands[at]) != 1:
                break
            at = flow.operands[at][0][0]
        if node.kind != "op":
            what, path = f"the {node.kind} {node.name}", ""
        elif apart:
            what, path = "", apart[0].module.path
        else:
            what, path = f"{node.op}()", node.module
        yield InputSource(port.name, what, _relative(path, block.module.path))


def _relative(path: str, block: str) -> str:
    """From "layers.7.norm", "layers.6" is "..<", and so it is the same for every layer."""
    relative = path_from(path, block)
    first, dot, rest = relative.lstrip(".").partition(".")
    up = len(relative) - len(relative.lstrip("."))
    if up and first.isdecimal() and block.split(".")[-up] == str(int(first) + 1):
        return f"{'.' * up}<{dot}{rest}"
    return relative
