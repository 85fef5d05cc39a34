"""Learned tensors that are a source of data, as a class token is, and not a layer's weights."""

from collections import defaultdict
from collections.abc import Sequence

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.plumbing import Content, Plumbing, is_move
from sphinx_modelgraph.program.steps import Gather

_LAYERS = ("linear", "conv", "norm", "attention", "recurrent")


def learned_sources(plumbing: Plumbing) -> dict[int, list[int]]:
    """The node of each such parameter, and the drawn operations that read it.

    It is joined to the data, or is all that a layer reads, or is handed to another module, or
    is searched as a codebook is.
    """
    flow = plumbing.flow
    readers: dict[int, list[int]] = defaultdict(list)
    for op in flow.steps:
        for stored in () if op in plumbing.reasons else plumbing.stored[op]:
            readers[stored].append(op)
    handed = _handed_on(plumbing)

    def is_source(stored: int, ops: list[int]) -> bool:
        node, first = flow.nodes[stored], flow.program.steps[ops[0]]
        is_layers_own = len(ops) == 1 and flow.nodes[ops[0]].module == node.module
        if is_layers_own and first.kind != "join" and stored not in handed:
            return False
        return node.name in flow.weights and (
            stored in handed
            # A table of positions may be joined in too, but most of it is added to the data.
            or all(junction_sign(flow.program.steps[op]) == "concat" for op in ops)
            or any(_is_data_of_layer(plumbing, stored, op) for op in ops)
            or is_searched(plumbing, ops)
        )

    return {stored: ops for stored, ops in sorted(readers.items()) if is_source(stored, ops)}


def is_searched(plumbing: Plumbing, readers: Sequence[int]) -> bool:
    """Whether one module first compares the data with a table, and then looks up rows of it."""
    flow = plumbing.flow
    first, last = (flow.program.steps[op] for op in (readers[0], readers[-1]))
    searching, holding = (flow.nodes[op].module for op in (readers[0], readers[-1]))
    is_near = searching in (holding, holding.rpartition(".")[0])
    return isinstance(last, Gather) and not isinstance(first, Gather) and is_near


def _is_data_of_layer(plumbing: Plumbing, stored: int, op: int) -> bool:
    flow, node = plumbing.flow, plumbing.flow.nodes[op]
    if flow.nodes[stored].module == node.module or flow.family(node) not in _LAYERS:
        return False
    has_data = any(plumbing.content[source] == Content.DATA for source, _ in flow.operands[op])
    return not has_data and any(flow.nodes[own].module == node.module for own in flow.stored[op])


def _handed_on(plumbing: Plumbing) -> set[int]:
    """The tables that a module with layers of its own is given as an argument."""
    flow, found = plumbing.flow, set()
    for call in flow.graph.calls:
        for port in call.inputs:
            index = flow.position[port.node]
            while index in plumbing.reasons and is_move(flow.program.steps[index]):
                sources = [*(source for source, _ in flow.operands[index]), *flow.stored[index]]
                if len(sources) != 1:
                    break
                index = sources[0]
            node = flow.nodes[index]
            if node.kind != "parameter" or len(node.outputs[0].shape or ()) < 2:
                continue
            module = flow.modules.get(call.module)
            is_own = f"{node.module}.".startswith(f"{call.module}.")
            if module and flow.weights_under(module) and not is_own:
                found.add(index)
    return found
