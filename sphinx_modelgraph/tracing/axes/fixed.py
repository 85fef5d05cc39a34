"""Labels for an axis that the model takes at one size only, such as the channels of an EEG.

No run at another size can show where such an axis goes. Its name starts at the input and is
handed on only through operations that leave no doubt about it.
"""

from collections.abc import Collection

from msgspec.structs import replace

from sphinx_modelgraph.graph import Graph, Node, Result
from sphinx_modelgraph.program import Outlet, Program
from sphinx_modelgraph.program.links import links_of
from sphinx_modelgraph.program.steps import Opaque
from sphinx_modelgraph.request import Inputs


def with_fixed_axes(graph: Graph, inputs: Inputs, names: Collection[str]) -> Graph:
    """`graph` with labels for those of the axes `names` that have none at its inputs."""
    program, nodes = Program(graph), graph.nodes
    starts = [at for at, n in enumerate(nodes) if n.kind == "input" and "type" not in n.facts]
    #: For each result that has such axes, their names by position.
    carried: dict[Outlet, dict[int, str]] = {}
    for at, spec in zip(starts, inputs.tensors(), strict=False):
        labels = nodes[at].outputs[0].axes
        found = {n: str(size) for n, size in enumerate(spec.shape) if size in names}
        carried[at, 0] = {n: name for n, name in found.items() if name not in labels}
    for op, operands in enumerate(program.operands):
        if any(map(carried.get, operands)):
            for number in range(len(nodes[op].outputs)):
                carried[op, number] = _followed(program, (op, number), carried)

    def labelled(at: int, node: Node) -> Node:
        results = enumerate(node.outputs)
        outputs = tuple(_named(result, carried.get((at, n), {})) for n, result in results)
        return node if outputs == node.outputs else replace(node, outputs=outputs)

    return replace(graph, nodes=tuple(labelled(*each) for each in enumerate(nodes)))


def _followed(
    program: Program, result: Outlet, carried: dict[Outlet, dict[int, str]]
) -> dict[int, str]:
    """Where the named axes of an operation's operands are in one of its results."""
    step, operands = program.steps[result[0]], program.operands[result[0]]
    shapes, after = tuple(map(program.shape, operands)), program.shape(result)
    links = links_of(step, shapes, program.shape((result[0], 0)))
    moves = [(*was, link.result[0]) for link in links if link.result for was in link.operands]
    if not moves and len(shapes[0]) == len(after):
        # An output is its operand, and an unknown layer is taken to make its last axis anew.
        moves = [(0, axis, axis) for axis in range(len(after) - isinstance(step, Opaque))]
    return {
        now: name
        for number, axis, now in moves
        if (name := carried.get(operands[number], {}).get(axis))
        and shapes[number][axis : axis + 1] == after[now : now + 1]
    }


def _named(result: Result, axes: dict[int, str]) -> Result:
    labels = result.axes or tuple(map(str, result.shape or ()))
    named = tuple(axes.get(n, text) if text.isdecimal() else text for n, text in enumerate(labels))
    return result if named == labels else replace(result, axes=named)
