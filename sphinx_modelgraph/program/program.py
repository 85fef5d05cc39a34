"""A run as typed steps, with where each tensor comes from and what depends on it."""

import enum
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from math import prod
from typing import Any

from msgspec import json

from sphinx_modelgraph.graph import Graph, Node, Result
from sphinx_modelgraph.graph.arguments import Operand, decoded
from sphinx_modelgraph.program.spellings import (
    CallFacts,
    canonical_name,
    is_in_place,
    kind_of,
    read_call,
)
from sphinx_modelgraph.program.steps import WHOLE, Index, Opaque, Shape, SliceBounds, Step

#: A node's position in running order, and the number of one of its results.
Outlet = tuple[int, int]
_NO_STEP = Step()
_NO_RESULT = Result()


class Origin(enum.IntFlag):
    """What a tensor was made from. One that is computed from sizes and numbers has none."""

    #: A buffer, or another tensor that was there before the run.
    STORED = enum.auto()
    WEIGHT = enum.auto()
    #: An input of whole numbers or flags.
    INDICES = enum.auto()
    #: Any other input, or data that came back from outside torch.
    REAL = enum.auto()
    NOISE = enum.auto()


_STORED_ORIGINS = dict.fromkeys(("buffer", "constant", "saved"), Origin.STORED.value)
_STORED_ORIGINS["parameter"] = Origin.WEIGHT.value


class Program:
    """Every list here has an entry for each node of the graph, in running order."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = nodes = graph.nodes
        self.position = position = {node.id: at for at, node in enumerate(nodes)}
        #: The tensor that each operand is, by the number that the step knows it by.
        self.operands: list[list[Outlet]] = [[] for _ in nodes]
        #: The results whose values each node reads, weights too, in the order of its operands.
        self.sources: list[list[Outlet]] = [[] for _ in nodes]
        #: The nodes that read the values of each node's results.
        self.users: list[list[int]] = [[] for _ in nodes]
        self._makers: dict[tuple[int, int], list[Outlet]] = {}
        for edge in graph.edges:
            target, outlet = position[edge.target], (position[edge.source], edge.output)
            operands = self.operands[target]
            if edge.kind == "tensor":
                self.sources[target].append(outlet)
                self.users[outlet[0]].append(target)
            if edge.input == len(operands) and edge.kind == "tensor":
                operands.append(outlet)
            else:
                self._add_unusual(target, edge.input, outlet, is_read=edge.kind == "tensor")
        for (op, number), makers in self._makers.items():
            if len(makers) > 1 and self.operands[op][number] == makers[0]:
                self.operands[op][number] = self._written_into(makers[0])

    def _written_into(self, maker: Outlet) -> Outlet:
        """The whole tensor, if an operation wrote into a slice of one; else its own result."""
        if is_in_place(self.nodes[maker[0]].op):
            for view, _ in self.operands[maker[0]][:1]:
                if kind_of(self.nodes[view].op) == "slice" and self.operands[view]:
                    return self.operands[view][0]
        return maker

    def _add_unusual(self, op: int, number: int, outlet: Outlet, is_read: bool) -> None:
        """Note an operand that only lends its shape, has several makers, or comes out of turn."""
        operands = self.operands[op]
        if not 0 <= number <= len(self.graph.edges):
            return
        while len(operands) <= number:
            self._makers[op, len(operands)] = []
            operands.append(outlet)
        makers = self._makers.setdefault((op, number), [operands[number]])
        if not (is_read and makers):
            operands[number] = outlet
        if is_read:
            makers.append(outlet)

    def makers(self, op: int, number: int) -> list[Outlet]:
        """The results whose values an operand holds, the earliest first.

        As a rule that is the operand itself. It has none if only its shape is used, and several
        if it was written in parts, as after `x[0] = a` and `x[1] = b`.
        """
        return self._makers.get((op, number), self.operands[op][number : number + 1])

    def is_written_in_parts(self, op: int, number: int) -> bool:
        """Whether an operand holds other values than those of one result."""
        makers = self._makers.get((op, number))
        return bool(makers) and makers != [self.operands[op][number]]

    def result(self, outlet: Outlet) -> Result:
        """What the graph says of a result; nothing if the node recorded none."""
        results = self.nodes[outlet[0]].outputs
        return results[outlet[1]] if outlet[1] < len(results) else _NO_RESULT

    def shape(self, outlet: Outlet) -> Shape:
        """The sizes of a tensor."""
        return self.result(outlet).shape or ()

    def size(self, outlet: Outlet) -> int:
        """The number of elements in a tensor."""
        return prod(self.shape(outlet))

    @cached_property
    def steps(self) -> list[Step]:
        """What each operation computes. Other nodes have a step with no name."""
        return [
            self.step_on(op, tuple(map(self.result, self.operands[op])))
            if node.kind == "op"
            else _NO_STEP
            for op, node in enumerate(self.nodes)
        ]

    def step_on(self, op: int, operands: tuple[Result, ...]) -> Step:
        """What a node's arguments mean for these operands, which may be larger than its own."""
        node = self.nodes[op]
        if node.kind != "op":
            return _NO_STEP
        arguments = json.encode((node.args, node.kwargs)) if node.args or node.kwargs else b""
        is_layer = node.module in self._layers
        return _step(node.op, node.form, is_layer, arguments, operands, node.outputs)

    def as_written(self, op: int, index: Index) -> Index:
        """The `index` of a step with the bounds that stood between its square brackets.

        A step has `:-1` as `0:15`, which holds for one length only.
        """
        if self.steps[op].name not in ("getitem", "setitem") or not self.nodes[op].args[1:]:
            return index
        given = decoded(self.nodes[op].args[1])
        written = list(given) if isinstance(given, tuple) else [given]
        at = written.index(...) if ... in written else len(written)
        rest = written[at + 1 :]
        written[at:] = [None] * (len(index) - at - len(rest)) + rest
        return tuple(
            SliceBounds(own.start, own.stop, own.step)
            if isinstance(own, slice) and entry != WHOLE
            else entry
            for entry, own in zip(index, written, strict=True)
        )

    @cached_property
    def _layers(self) -> set[str]:
        return {m.path for m in self.graph.modules if m.symbol.startswith("torch.nn.")}

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for op, step in enumerate(self.steps):
            found[step.name].append(op)
        return found

    def named(self, *names: str) -> list[int]:
        """The operations whose steps have one of these names, in running order."""
        return sorted(op for name in names for op in self._by_name.get(name, ()))

    @cached_property
    def lost(self) -> frozenset[int]:
        """The nodes at which the tracer may have missed some flow."""
        notes = (note for note in self.graph.notes if note.warns)
        return frozenset(
            self.position[n] for note in notes for n in note.nodes if n in self.position
        )

    @cached_property
    def origins(self) -> list[int]:
        """The `Origin` flags of all that each node was made from. They are plain ints for speed."""
        origins: list[int] = []
        steps, lost = self.steps, self.lost
        for op, node in enumerate(self.nodes):
            origin = 0
            for maker, _ in self.sources[op]:
                origin |= origins[maker]
            if node.kind != "op":
                origin |= _STORED_ORIGINS.get(node.kind) or _end_origin(node)
            elif node.form == "module" and node.module in self._holding_weights:
                origin |= Origin.WEIGHT.value
            elif steps[op].kind == "noise":
                origin |= Origin.NOISE.value
            origins.append(origin | Origin.REAL.value if op in lost else origin)
        return origins

    @cached_property
    def _holding_weights(self) -> set[str]:
        """The paths of the modules that have parameters, in themselves or below."""
        return {
            ".".join(module.path.split(".")[:length])
            for module in self.graph.modules
            if module.weights
            for length in range(module.path.count(".") + 2)
        }

    def behind(
        self, ends: Iterable[int], passes: Callable[[int, Outlet], bool] | None = None
    ) -> list[bool]:
        """For each node, whether one of `ends` depends on its values, or is that node.

        `passes(op, source)` can bar the way from an operation back to one of its sources.
        """
        found = [False] * len(self.nodes)
        for end in ends:
            found[end] = True
        for op in reversed(range(len(found))):
            if found[op]:
                for source in self.sources[op]:
                    if passes is None or passes(op, source):
                        found[source[0]] = True
        return found

    @cached_property
    def outputs(self) -> list[int]:
        """The nodes of the model's outputs."""
        return [at for at, node in enumerate(self.nodes) if node.kind == "output"]


def _end_origin(node: Node) -> int:
    """The origin that an input or an output has by itself."""
    if node.kind == "output":
        return 0
    dtype = (node.outputs[0].dtype if node.outputs else None) or ""
    return (Origin.INDICES if dtype.startswith(("int", "bool")) else Origin.REAL).value


# Equal blocks make equal calls, so each distinct one is read once and they share the step.
@lru_cache(maxsize=8192)
def _step(
    op: str,
    form: str,
    is_layer: bool,
    arguments: bytes,
    operands: tuple[Result, ...],
    results: tuple[Result, ...],
) -> Step:
    if form == "backward":  # Autograd keeps neither the arguments nor all of the operands.
        return Opaque(name=canonical_name(op), kind=kind_of(op))
    stored: Any = json.decode(arguments) if arguments else ((), {})
    args = decoded(stored[0])
    kwargs = {name: decoded(value) for name, value in stored[1].items()}
    if not args and b'{"tensor":' not in arguments:
        args = tuple(map(Operand, range(len(operands))))
    call = CallFacts(
        op,
        tuple([operand.shape for operand in operands]),
        tuple([operand.dtype for operand in operands]),
        tuple([result.shape for result in results]),
        (results[0].dtype if results else None) or "",
        is_layer,
        form == "method",
    )
    return read_call(call, args, kwargs)
