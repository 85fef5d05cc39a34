"""A Graph indexed for the passes. Nodes are known by their position in running order."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import takewhile
from math import inf
from typing import TypeVar

from sphinx_modelgraph.analysis.families import family_of_class, family_of_op
from sphinx_modelgraph.graph import Graph, Module, Node, Note, Port, Weight
from sphinx_modelgraph.program import Outlet, Program

_STORED = ("parameter", "buffer", "constant", "saved")
_T = TypeVar("_T")


class Flow:
    """Who feeds whom. Weights and other stored tensors are kept apart from computed operands."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = nodes = graph.nodes
        self.program = Program(graph)
        self.position = position = self.program.position
        self.result = self.program.result
        self.modules = {module.path: module for module in graph.modules}
        self.weights = {w.name: w for module in graph.modules for w in module.weights}
        self.notes: dict[int, Note] = {
            position[node]: note
            # A warning outranks a remark on the same node.
            for note in sorted(graph.notes, key=lambda note: note.warns)
            for node in note.nodes
            if node in position
        }
        #: Operations, and the constants through which lost data comes back.
        self.steps = [
            index
            for index, node in enumerate(nodes)
            if node.kind == "op" or (node.kind == "constant" and self.alarms(index))
        ]
        self.operands: list[list[Outlet]] = [[] for _ in nodes]
        self.values: list[list[Outlet]] = [[] for _ in nodes]
        self.stored: list[list[int]] = [[] for _ in nodes]
        self.users: list[list[Outlet]] = [[] for _ in nodes]
        is_stored = [node.kind in _STORED for node in nodes]
        for step in self.steps:
            is_stored[step] = False
        for edge in graph.edges:
            source, target = position[edge.source], position[edge.target]
            if is_stored[source]:
                if edge.kind == "tensor":
                    self.stored[target].append(source)
            elif edge.kind == "value":
                self.values[target].append((source, edge.output))
            else:
                self.operands[target].append((source, edge.output))
                self.users[source].append((target, edge.output))

    def outlet(self, port: Port) -> Outlet:
        """The result that a port of a module call names."""
        return self.position[port.node], port.output

    def before(self, starts: Iterable[int], passes: Callable[[int], object]) -> list[int]:
        """`starts`, and what feeds them, as far back as through the nodes that `passes` allows."""
        operands = self.operands
        return reached(starts, lambda op: [s for s, _ in operands[op]] if passes(op) else ())

    def after(self, starts: Iterable[int], passes: Callable[[int], object]) -> list[int]:
        """The same for what they feed."""
        users = self.users
        return reached(starts, lambda op: [user for user, _ in users[op]] if passes(op) else ())

    def between(self, ops: Collection[int], passes: Callable[[int], object]) -> set[int]:
        """`ops`, with the nodes that `passes` allows and that lead from one of them to another."""
        own = set(ops)

        def is_open(op: int) -> object:
            return op in own or passes(op)

        later = set(self.after(ops, is_open))
        return {op for op in self.before(ops, is_open) if op in later and is_open(op)}

    def alarms(self, index: int) -> bool:
        """Whether flow may be missing at a node."""
        return index in self.program.lost

    def shared_via(self, ops: Iterable[int]) -> tuple[str, ...]:
        """The functions, outermost first, through which all of `ops` were reached."""
        chains = zip(*{_helpers(self.nodes[op].via) for op in ops}, strict=False)
        return tuple(names[0] for names in takewhile(lambda names: len(set(names)) == 1, chains))

    def ops_via(self, op: int, via: tuple[str, ...]) -> Iterator[int]:
        """The unbroken run of operations around `op` that its module call reached through `via`."""
        call = self.nodes[op].call_id

        def belongs(other: int) -> bool:
            node = self.nodes[other]
            return _helpers(node.via)[: len(via)] == via and node.call_id == call

        at = bisect_left(self.steps, op)
        for places in range(at - 1, -1, -1), range(at, len(self.steps)):
            yield from takewhile(belongs, map(self.steps.__getitem__, places))

    def weights_used(self, index: int) -> Sequence[Weight]:
        """The parameters that an operation reads itself."""
        return self._used.get(index, ())

    @cached_property
    def _used(self) -> dict[int, list[Weight]]:
        used = {op: self.weights_among(stored) for op, stored in enumerate(self.stored) if stored}
        for op, packed in self.packed.items():
            used[op] = used.get(op, []) + packed
        for op, node in enumerate(self.nodes):
            if node.form == "module":
                used[op] = self._held.get(node.module, [])
        return used

    def weights_among(self, stored: Iterable[int]) -> list[Weight]:
        """Those of some stored tensors that are parameters."""
        weights, nodes = self.weights, self.nodes
        return [weight for index in stored if (weight := weights.get(nodes[index].name))]

    @cached_property
    def packed(self) -> dict[int, list[Weight]]:
        """Quantized weights, which have no node, at the main operation of their layer's calls."""
        unlisted = {name for module in self.graph.modules for name in module.unlisted}
        if not unlisted:
            return {}
        unlisted -= {node.name for node in self.nodes if node.kind == "parameter"}
        calls: dict[str, list[int]] = defaultdict(list)
        for op in self.steps:
            calls[self.nodes[op].call_id].append(op)
        found = {}
        for ops in calls.values():
            module = self.modules.get(self.nodes[ops[0]].module)
            if own := [w for w in module.weights if w.name in unlisted] if module else []:
                found[next((op for op in ops if self.nodes[op].flops != 0), ops[0])] = own
        return found

    def weights_under(self, module: Module) -> list[Weight]:
        """The parameters of a module and all below it, a shared one once."""
        return list({weight.name: weight for weight in self._held[module.path]}.values())

    @cached_property
    def _held(self) -> dict[str, list[Weight]]:
        held: dict[str, list[Weight]] = defaultdict(list)
        for module in self.graph.modules:
            if module.weights:
                path = module.path
                held[path] += module.weights
                while path:
                    path = path.rpartition(".")[0]
                    held[path] += module.weights
        return held

    def bases(self, module: Module) -> tuple[str, ...]:
        """Names of the classes that a module's class derives from."""
        symbol = self.graph.symbols.get(module.symbol)
        return symbol.bases if symbol else ()

    def family(self, subject: Module | Node) -> str:
        """The layer family of a module or an operation, or ""."""
        if isinstance(subject, Node):
            if subject.form != "module" or subject.module not in self.modules:
                return family_of_op(subject.op)
            subject = self.modules[subject.module]
        return family_of_class(subject.type, *self.bases(subject))


def reached(
    starts: Iterable[_T], following: Callable[[_T], Iterable[_T]], limit: float = inf
) -> list[_T]:
    """`starts` and all that `following` leads to, the nearest first, up to about `limit` in all."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for each in found:
        if len(found) > limit:
            break
        for other in following(each):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


@cache
def _helpers(via: tuple[str, ...]) -> tuple[str, ...]:
    """`via` without "_forward_impl" and the like, which only carry on for `forward`."""
    return tuple(name for name in via if not name.lstrip("_").startswith("forward"))
