"""The shapes that one run produced, under keys that match those of a run at other sizes."""

from collections.abc import Hashable, Sequence

from sphinx_modelgraph.graph import Edge, Node

#: The shape of each result of a node. A result that is no tensor has None.
Shapes = tuple[tuple[int, ...] | None, ...]
#: The operation that a constant turns out to be if an array, an image or a text feeds it.
CONVERSION = "to_tensor"


class Measurement:
    """The shapes of a run, without its edges.

    A node's key is its place in the code and how often that place has been reached, so keys
    still match when a loop runs more often. A constant has no place in the code, so its key is
    that of its first reader, with the number of the operand.
    """

    def __init__(self) -> None:
        self.shapes: dict[Hashable, Shapes] = {}
        #: The shape of each tensor that the model returned.
        self.outputs: list[tuple[int, ...]] = []
        self._visits: dict[Hashable, int] = {}

    def add(self, kind: str, name: str, module: str, source: str, shapes: Shapes) -> Hashable:
        """Keep the shapes of an input, an operation or an output, and return its key."""
        place = (kind, name, module, source)
        visit = self._visits[place] = self._visits.get(place, 0) + 1
        self.shapes[place, visit] = shapes
        if kind == "output":
            self.outputs += [shape for shape in shapes if shape is not None]
        return place, visit

    def add_operand(self, reader: Hashable, number: int, shapes: Shapes) -> Hashable:
        """Keep the shape of an operand that may be a constant, and return its key."""
        self.shapes[reader, number] = shapes
        return reader, number

    def add_graph(self, nodes: Sequence[Node], edges: Sequence[Edge]) -> dict[str, Hashable]:
        """Keep the shapes of all nodes but weights, and return their keys by node id."""
        keys: dict[str, Hashable] = {}
        constants: dict[str, Shapes] = {}
        for node in nodes:
            shapes = tuple(result.shape for result in node.outputs)
            if node.kind == "constant" or node.op == CONVERSION:
                constants[node.id] = shapes
            elif node.kind not in ("parameter", "buffer"):
                name = node.name or node.op
                keys[node.id] = self.add(node.kind, name, node.module, node.source, shapes)
        for edge in edges if constants else ():
            if edge.source in constants and edge.target in keys:
                shapes = constants.pop(edge.source)
                keys[edge.source] = self.add_operand(keys[edge.target], edge.input, shapes)
        return keys
