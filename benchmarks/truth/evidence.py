"""The facts of a graph that statements are checked against, and the record of the checks."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sphinx_modelgraph.graph import Graph, Module, Result

#: A node's id, and the number of one of its results.
Tensor = tuple[str, int]
SHAPE = re.compile(r"(?:[\w…·+/*()?−-]+×)*[\w…·+/*()?−-]+")
_MOVE = re.compile(
    r"(unsafe_?)?view.*|reshape.*|(un)?flatten|ravel|permute|transpose|t|m_?t|swap(axes|dims)"
    r"|move(dim|axis)|(un)?squeeze|expand.*|broadcast.*|contiguous|repeat.*|tile|rearrange"
    r"|to|to_?copy|type.*|float|half|double|bfloat16|long|int|bool|cpu|as_(tensor|subclass)"
    r"|clone|detach|data|alias|identity|requires_grad|.*pad(_?nd)?|atleast.*"
    r"|getitem|slice|select|narrow|(unsafe_|tensor_)?(split.*|chunk)|unbind"
)
_UNITS = {"": 1, "k": 1e3, "M": 1e6, "B": 1e9, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18}


class Falsehood(NamedTuple):
    """A statement that the graph does not bear out."""

    kind: str
    where: str
    why: str


@dataclass
class Report:
    """How many statements of each kind were checked, and those that were false."""

    checked: Counter[str] = field(default_factory=Counter)
    false: list[Falsehood] = field(default_factory=list)

    def expect(self, holds: object, kind: str, where: str, why: str) -> None:
        self.checked[kind] += 1
        if not holds:
            self.false.append(Falsehood(kind, where, why))

    @property
    def kinds(self) -> set[str]:
        """The kinds of statement that were false."""
        return {each.kind for each in self.false}


class Evidence:
    """A graph, indexed by the ids of its nodes and calls."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = {node.id: node for node in graph.nodes}
        self.order = {node.id: index for index, node in enumerate(graph.nodes)}
        self.modules = {module.path: module for module in graph.modules}
        self.sizes = {w.name: w.size for module in graph.modules for w in module.weights}
        self.takes: dict[str, list[Tensor]] = defaultdict(list)
        self.feeds: dict[str, list[Tensor]] = defaultdict(list)
        self.value_readers: dict[str, list[str]] = defaultdict(list)
        for edge in graph.edges:
            if edge.kind == "tensor":
                self.takes[edge.target].append((edge.source, edge.output))
                self.feeds[edge.source].append((edge.target, edge.output))
            else:
                self.value_readers[edge.source].append(edge.target)
        self.calls = {call.id: call for call in graph.calls}
        #: The classes of the modules that were called.
        self.classes = {self.module_of(call).type for call in self.calls}
        #: For each call, the chain of calls that led to it, from the outermost to itself.
        self.chain: dict[str, list[str]] = {"": []}
        for call in graph.calls:
            if call.id:
                self.chain[call.id] = [*self.chain[call.parent or ""], call.id]
        self.ops_of: dict[str, list[str]] = defaultdict(list)
        for node in graph.nodes:
            for call_id in self.chain.get(node.call_id, ()) if node.kind == "op" else ():
                self.ops_of[call_id].append(node.id)
        #: The nodes that an input reaches.
        self.reached: set[str] = set()
        for node in graph.nodes:
            if node.kind == "input" or any(s in self.reached for s, _ in self.takes[node.id]):
                self.reached.add(node.id)
        #: The operations that no input reaches, but for those of layers that count their weights.
        self.preparation: set[str] = set()
        layers: set[str] = set()
        for node in graph.nodes:
            if node.op in ("embedding", "linear") or any(
                s in layers for s, _ in self.takes[node.id]
            ):
                layers.add(node.id)
            elif node.kind == "op" and node.id not in self.reached:
                self.preparation.add(node.id)

    def result(self, tensor: Tensor) -> Result:
        outputs = self.nodes[tensor[0]].outputs
        return outputs[tensor[1]] if tensor[1] < len(outputs) else Result()

    def results(self, nodes: Iterable[str]) -> list[Result]:
        return [result for node in nodes for result in self.nodes[node].outputs]

    def module_of(self, call: str) -> Module:
        path = self.calls[call].module
        return self.modules.get(path) or Module(path, "Module")

    def calls_in(self, nodes: Collection[str], ignored: Collection[str] = ()) -> list[str]:
        """The calls that run nothing but `nodes` and `ignored`, outer and earlier ones first."""
        ops = sorted((n for n in nodes if self.nodes[n].kind == "op"), key=self.order.__getitem__)
        touched = {c: None for op in ops for c in self.chain.get(self.nodes[op].call_id, ())}
        return [c for c in touched if all(op in nodes or op in ignored for op in self.ops_of[c])]

    def outermost(self, calls: Collection[str]) -> list[str]:
        """Those of `calls` that no other of them made."""
        given = set(calls)
        return [call for call in calls if given.isdisjoint(self.chain[call][:-1])]

    def of_class(self, calls: Iterable[str], name: str, stated: float) -> list[str]:
        """The outermost of `calls` with the class `name`.

        Where the class holds its like, a count may be of inner ones, if `stated` of them are level.
        """
        found = [call for call in calls if self.module_of(call).type == name]
        if len(found) > stated:
            # A call that changes nothing, such as a block of inactive dropouts, need not count.
            found = [call for call in found if not self.is_idle(call)] or found
        levels: dict[object, list[str]] = defaultdict(list)
        given = set(found)
        for call in found:
            levels[len(given.intersection(self.chain[call]))].append(call)
            levels[self.calls[call].parent].append(call)
        is_nested = 2 in levels
        fitting = (each for each in levels.values() if is_nested and len(each) == stated)
        return next(fitting, levels.get(1, []))

    def is_idle(self, call: str) -> bool:
        return all(self.hands_on(op) or op not in self.used for op in self.ops_of[call])

    @cached_property
    def used(self) -> set[str]:
        """The nodes on which an output or a layer with parameters depends."""
        found: set[str] = set()
        for node in reversed(self.graph.nodes):
            sources = [source for source, _ in self.takes[node.id]]
            if node.kind == "output" or node.id in found or any(map(self.is_weight, sources)):
                found.update([node.id, *sources])
        return found

    def leaving(self, nodes: Collection[str]) -> list[Result]:
        """What `nodes` hand on to others or leave unread, and the same before it was reshaped."""
        inside = set(nodes)
        found = [
            (node, number)
            for node in nodes
            for number in range(len(self.nodes[node].outputs))
            if not (readers := [r for r, output in self.feeds[node] if output == number])
            or not inside.issuperset(readers)
        ]
        for node, _ in found:
            if self.hands_on(node):
                found += [tensor for tensor in self.takes[node][:1] if tensor[0] in inside]
        return [*map(self.result, found)]

    def is_weight(self, node: str) -> bool:
        return self.nodes[node].kind in ("parameter", "buffer")

    def name(self, op: str) -> str:
        return self.nodes[op].op.lower().strip("_")

    def hands_on(self, op: str) -> bool:
        """Whether an operation leaves the values of its first operand as they are."""
        node, name = self.nodes[op], self.name(op)
        if name.startswith(("cat", "concat")):
            return node.outputs[0].shape in [self.result(t).shape for t in self.takes[op]]
        if re.fullmatch(r"i?(add|mul|div|truediv)", name):
            is_unit = node.arguments.removesuffix(".0") == ("0" if "add" in name else "1")
            return is_unit and not (
                "div" in name and isinstance([*node.args, None][0], int | float)
            )
        return bool(node.inert or _MOVE.fullmatch(name))

    def held(self, path: str) -> set[str]:
        """The names of the parameters in a module and in those below it."""
        below = (m for m in self.graph.modules if is_under(m.path, path))
        return {weight.name for module in below for weight in module.weights}

    def read_by(self, nodes: Iterable[str], through: Collection[str] = ()) -> set[str]:
        """The parameters that `nodes` read, themselves or by way of the nodes in `through`."""
        names: set[str] = set()
        todo = list(nodes)
        seen = set(todo)
        for node in map(self.nodes.__getitem__, todo):
            if node.kind == "op" and node.form == "module":
                names |= self.held(node.module)
            elif node.flops != 0 and node.module in self.modules:
                # Quantized weights have no node.
                names.update(self.modules[node.module].unlisted)
            for source, _ in self.takes[node.id]:
                if self.nodes[source].kind == "parameter":
                    names.add(self.nodes[source].name)
                elif source in through and source not in seen:
                    seen.add(source)
                    todo.append(source)
        return names & self.sizes.keys()

    def count(self, parameters: Iterable[str]) -> int:
        return sum(self.sizes[name] for name in parameters)

    def flops(self, nodes: Iterable[str]) -> int:
        return sum(self.nodes[node].flops or 0 for node in nodes)

    def sample_flops(self, nodes: Collection[str]) -> tuple[float, float]:
        """The least and the most that `nodes` can cost for one sample.

        They differ only for work that no input reaches, and for results with two batch axes.
        """
        name = "B" if "B" in self.graph.dims else "N"
        batch = self.graph.dims.get(name, 1)
        least = most = 0.0
        for node in map(self.nodes.__getitem__, nodes):
            axes = sum(name in axis for result in node.outputs[:1] for axis in result.axes)
            least += (node.flops or 0) // batch ** max(1, axes)
            most += (node.flops or 0) / (batch if axes else 1)
        return least, most


def is_under(path: str, outer: str) -> bool:
    """Whether the module at `path` is that at `outer`, or lies inside it."""
    return not outer or f"{path}.".startswith(f"{outer}.")


def has_shape(result: Result, text: str) -> bool:
    """Whether `text`, such as "B×…×56", is a spelling of the result's shape."""
    if result.shape is None:
        return (result.value or "").startswith(text.rstrip("…"))
    sizes = [] if text == "scalar" else text.split("×")
    actual = result.labels
    return len(sizes) == len(actual) and all(
        size in (axis, "…") for size, axis in zip(sizes, actual, strict=True)
    )


def rounds_to(text: str, least: float, most: float | None = None) -> bool:
    """Whether "25.6M", "8.18 G" or "1,024" states a number from `least` to `most`."""
    number, unit = re.fullmatch(r"([\d,.]+) ?([kMBGTPE]?)", text).groups()
    stated = float(number.replace(",", "")) * _UNITS[unit]
    # Three significant digits are shown, but for zeros at the end.
    error = 0.5001 * 10.0 ** (len(str(int(stated))) - 3) if unit else 0
    return least - error <= stated <= (least if most is None else most) + error
