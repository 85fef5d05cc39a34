"""Finds the operations of two runs that stayed, but take their operands from elsewhere."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from sphinx_modelgraph.graph.model import Graph
from sphinx_modelgraph.graph.pairing import Pairing


def paired_ends(old: Graph, new: Graph, kind: str) -> dict[str, str]:
    """The new id of each old input or output: that with the same name, or else the next left."""
    before, after = ([node for node in graph.nodes if node.kind == kind] for graph in (old, new))
    by_name = {node.name: node.id for node in reversed(after)}
    pairs = {node.id: by_name.pop(node.name) for node in before if node.name in by_name}
    taken = set(pairs.values())
    left = [node.id for node in before if node.id not in pairs]
    return pairs | dict(zip(left, (n.id for n in after if n.id not in taken), strict=False))


class Rewiring:
    """`counterparts` has the new id of each old node that stayed."""

    def __init__(self, old: Graph, new: Graph, root: Pairing) -> None:
        self._leaves = {p.old.nodes[0]: p for p in root.walk() if p.old and _is_kept_op(p)}
        self._outputs = paired_ends(old, new, "output")
        inputs = paired_ends(old, new, "input")
        operations = {node: leaf.part.nodes[0] for node, leaf in self._leaves.items()}
        self.counterparts = inputs | operations | self._outputs
        self._operands = _operands(old), _operands(new)
        self._kept = self.counterparts.keys(), set(self.counterparts.values())
        layers = [n for n, p in self._leaves.items() if p.parent and p.parent.part.is_layer]
        self._anchors = {*inputs, *layers}, {self.counterparts[n] for n in (*inputs, *layers)}

    def rewired(self) -> Iterator[tuple[str, Pairing | None]]:
        """The old id of each rewired node, with the part to mark; None for an output."""
        for node in (*self._leaves, *self._outputs):
            before, after = self._operands[0][node], self._operands[1][self.counterparts[node]]
            if {n: self.counterparts.get(source) for n, source in before.items()} == after:
                continue
            sources = self._moved_sources(before, after)
            if sources is None:
                continue
            part = self._outermost(self._leaves[node], sources) if node in self._leaves else None
            # Beside added or removed operations, two that look alike may have been mixed up.
            siblings = part.parent.children if part and part.parent else ()
            if all(each.old and each.new for each in siblings) or self._other_layers(before, after):
                yield node, part

    def _moved_sources(self, before: dict[int, str], after: dict[int, str]) -> set[str] | None:
        """The sources that differ, by their new ids. A layer put in between changes none."""
        moved: set[str] = set()
        for was, now in _aligned(before, after):
            old = {self.counterparts[node] for node in self._reached(0, was, self._kept[0])}
            new = self._reached(1, now, self._kept[1])
            if old.isdisjoint(new) and ((old and new) or not (was and now)):
                moved |= old | new
        return moved or None

    def _other_layers(self, before: dict[int, str], after: dict[int, str]) -> bool:
        old = self._reached(0, before.values(), self._anchors[0])
        new = self._reached(1, after.values(), self._anchors[1])
        return {self.counterparts[node] for node in old} != new

    def _reached(self, side: int, nodes: Iterable[str], stops: Collection[str]) -> set[str]:
        """The nearest of `stops` at or before `nodes`."""
        seen, todo = set(), list(nodes)
        while todo:
            if (node := todo.pop()) not in seen:
                seen.add(node)
                todo += () if node in stops else self._operands[side][node].values()
        return {node for node in seen if node in stops}

    def _outermost(self, pairing: Pairing, sources: set[str]) -> Pairing:
        """A block that is the same inside and only gets another input is rewired as a whole."""
        while (outer := pairing.parent) and outer.parent and outer.old and outer.new:
            is_same = outer.old.content == outer.new.content or outer.new.is_layer
            if not (is_same and sources.isdisjoint(outer.new.nodes)):
                break
            pairing = outer
        return pairing


def _aligned(before: dict[int, str], after: dict[int, str]) -> list[tuple[list[str], list[str]]]:
    """The two sources at each position, or none on the side that has no operand there."""
    return [
        ([before[n]] if n in before else [], [after[n]] if n in after else [])
        for n in before | after
    ]


def _is_kept_op(pairing: Pairing) -> bool:
    return bool(pairing.old and pairing.new) and not pairing.part.is_module


def _operands(graph: Graph) -> dict[str, dict[int, str]]:
    """For each node, the operation or input at each position among its tensor operands."""
    computed = {node.id for node in graph.nodes if node.kind in ("op", "input")}
    operands: dict[str, dict[int, str]] = defaultdict(dict)
    for edge in graph.edges:
        if edge.kind == "tensor" and edge.source in computed:
            operands[edge.target][edge.input] = edge.source
    return operands
