"""Labels for an axis that the model takes at one size only, such as the channels of an EEG.

No run at another size can show where such an axis goes. Its name starts at the input and is
handed on only through operations that leave no doubt about it.
"""

from collections.abc import Collection

from msgspec.structs import replace

from sphinx_modelgraph.graph import Graph, Node, Result
from sphinx_modelgraph.request import Inputs

#: These move axes or add some of size 1, so a size that occurs once is the same axis after them.
_REARRANGING = frozenset(
    {"permute", "transpose", "t", "T", "mT", "movedim", "moveaxis", "swapaxes", "swapdims"}
    | {"unsqueeze", "squeeze", "view", "reshape", "flatten", "unflatten", "getitem", "stack"}
    | {"expand", "unbind", "select", "einsum", "mean", "sum", "amax", "std", "var"}
)
#: These make the last axis anew, and convolutions the second, whatever its size.
_PROJECTING = frozenset({"linear", "matmul", "mm", "bmm", "lstm", "gru", "rnn_tanh", "rnn_relu"})


def with_fixed_axes(graph: Graph, inputs: Inputs, names: Collection[str]) -> Graph:
    """`graph` with labels for those of the axes `names` that have none at its inputs."""
    nodes = {node.id: node for node in graph.nodes}
    starts = [n for n in graph.nodes if n.kind == "input" and "type" not in n.facts]
    #: For each result that has such axes, their names by position.
    carried: dict[tuple[str, int], dict[int, str]] = {}
    for node, spec in zip(starts, inputs.tensors(), strict=False):
        labels = node.outputs[0].axes
        found = {n: str(size) for n, size in enumerate(spec.shape) if size in names}
        carried[node.id, 0] = {n: name for n, name in found.items() if name not in labels}
    for edge in graph.edges:
        axes = carried.get((edge.source, edge.output))
        if axes and edge.kind == "tensor":
            target, before = nodes[edge.target], nodes[edge.source].outputs[edge.output]
            for number, after in enumerate(target.outputs):
                kept = _followed(target, before.shape or (), after.shape or (), axes)
                carried[target.id, number] = kept | carried.get((target.id, number), {})

    def labelled(node: Node) -> Node:
        results = enumerate(node.outputs)
        outputs = tuple(_named(result, carried.get((node.id, n), {})) for n, result in results)
        return node if outputs == node.outputs else replace(node, outputs=outputs)

    return replace(graph, nodes=tuple(map(labelled, graph.nodes)))


def _followed(
    node: Node, before: tuple[int, ...], after: tuple[int, ...], axes: dict[int, str]
) -> dict[int, str]:
    """Where the named axes of an operand are in a result of `node`."""
    if node.op in _REARRANGING:
        sizes = {before[n]: name for n, name in axes.items() if before.count(before[n]) == 1}
        return {after.index(s): name for s, name in sizes.items() if s > 1 and after.count(s) == 1}
    if len(before) != len(after):
        return {}
    op = node.op.lower()
    remade = 1 if "conv" in op else len(after) - 1 if op in _PROJECTING else None
    return {n: name for n, name in axes.items() if before[n] == after[n] and n != remade}


def _named(result: Result, axes: dict[int, str]) -> Result:
    labels = result.axes or tuple(map(str, result.shape or ()))
    named = tuple(axes.get(n, text) if text.isdecimal() else text for n, text in enumerate(labels))
    return result if named == labels else replace(result, axes=named)
