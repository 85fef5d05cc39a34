"""A run as a tree of parts that compare by content, whatever their position."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from sphinx_modelgraph.graph.model import Graph, Module, Node

_LITERAL = re.compile(r"(?<![\w.])(?:-?\d[\d.e-]*|True|False|None|'[^']*')")


@dataclass(eq=False)
class Part:
    """A module call or a loose operation."""

    path: str
    #: The path below the parent's, without numbering, which shifts when a sibling is inserted.
    name: str
    type: str
    label: str
    is_module: bool
    #: Sizes of the module's own parameters, and whether each is trainable.
    weights: tuple[tuple[int, bool], ...] = ()
    parent: "Part | None" = None
    children: list["Part"] = field(default_factory=list)
    #: (source child, result, target child, operand); an outside source is a negative number.
    wiring: set[tuple[int, int, int, int]] = field(default_factory=set)
    #: Equal for parts with the same label, weights, children and wiring.
    content: int = 0
    #: Ids of the operations that it stands for, in running order.
    nodes: list[str] = field(default_factory=list)
    #: The id of a module's call.
    call: str = ""

    @property
    def is_layer(self) -> bool:
        """Whether it is a module that runs one operation."""
        return len(self.children) == 1 and not self.children[0].is_module

    @property
    def is_numbered_block(self) -> bool:
        """Whether it is one of a list of blocks, such as "layers.3"."""
        return self.name.endswith("*") and len(self.children) > 1


def parts_of(graph: Graph) -> Part:
    """The part for the whole model."""
    modules = {module.path: module for module in graph.modules}
    calls = {call.id: call for call in graph.calls}
    root = _module_part(modules.get("", Module("", graph.model)), None)
    of_call = {"": root}
    position: dict[Part, int] = {}

    def adopt(part: Part) -> Part:
        assert part.parent
        position[part] = len(part.parent.children)
        part.parent.children.append(part)
        return part

    def part_of_call(call_id: str) -> Part:
        missing = []
        while call_id in calls and call_id not in of_call:
            missing.append(calls[call_id])
            call_id = calls[call_id].parent or ""
        part = of_call.get(call_id, root)
        for call in reversed(missing):
            module = modules.get(call.module, Module(call.module, "Module"))
            part = of_call[call.id] = adopt(_module_part(module, part))
            part.call = call.id
        return part

    of_node = {
        node.id: adopt(_op_part(node, part_of_call(node.call_id)))
        for node in graph.nodes
        if node.kind == "op"
    }
    kinds = {node.id: node.kind for node in graph.nodes}
    outside: dict[Part, dict[tuple[str, int], int]] = defaultdict(dict)
    for edge in graph.edges:
        if edge.target not in of_node or kinds[edge.source] not in ("op", "input"):
            continue
        around_source, part = {}, of_node.get(edge.source)
        while part and part.parent:
            around_source[part.parent], part = part, part.parent
        part = of_node[edge.target]
        while part.parent and part.parent not in around_source:
            entries = outside[part.parent]
            entry = entries.setdefault((edge.source, edge.output), -1 - len(entries))
            part.parent.wiring.add((entry, 0, position[part], edge.input * (not part.is_module)))
            part = part.parent
        if part.parent:
            # Result and operand numbers belong to operations, not to the modules around them.
            source = around_source[part.parent]
            output, operand = (
                edge.output * (not source.is_module),
                edge.input * (not part.is_module),
            )
            part.parent.wiring.add((position[source], output, position[part], operand))
    for node_id, leaf in of_node.items():
        holder: Part | None = leaf
        while holder:
            holder.nodes.append(node_id)
            holder = holder.parent
    for part in reversed([root, *position]):
        inside = ((child.name, child.content) for child in part.children)
        part.content = hash((part.label, part.weights, frozenset(part.wiring), *inside))
    return root


def _module_part(module: Module, parent: Part | None) -> Part:
    name = module.path.removeprefix(f"{parent.path}.") if parent else ""
    return Part(
        module.path,
        re.sub(r"(?<![^.])\d+(?![^.])", "*", name),
        module.type,
        f"{module.type}({module.settings})" if module.settings else module.type,
        is_module=True,
        weights=tuple((weight.size, weight.trainable) for weight in module.weights),
        parent=parent,
    )


def _op_part(node: Node, parent: Part) -> Part:
    # fx's arguments name other nodes, whose numbering shifts.
    arguments = ", ".join(_LITERAL.findall(node.arguments)) if node.opcode else node.arguments
    return Part(parent.path, "", node.op, f"{node.op}({arguments})", False, parent=parent)
