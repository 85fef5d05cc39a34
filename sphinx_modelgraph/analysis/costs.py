"""The parameters, arithmetic and memory of a set of operations."""

import re
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.receptive_fields import ReceptiveFields
from sphinx_modelgraph.analysis.training import Training
from sphinx_modelgraph.graph import UNKNOWN_SIZE, Graph, Weight
from sphinx_modelgraph.program.program import Program


class Work(Protocol):
    """Anything that stands for some operations of a run, such as a module call or a box."""

    ops: list[int]


class Amount(NamedTuple):
    """A sum of costs, some of which may be unknown."""

    known: int
    is_partial: bool

    @classmethod
    def of(cls, costs: Iterable[int | None]) -> "Amount":
        """The sum of `costs`, in which None is one that is unknown."""
        costs = list(costs)
        return cls(sum(filter(None, costs)), None in costs)

    @property
    def multiply_adds(self) -> "Amount":
        """These FLOPs as MACs."""
        return Amount(self.known // 2, self.is_partial)


class Costs:
    """Counts parameters, FLOPs and what a backward pass needs.

    A weight that hidden operations prepare counts where their result is used.
    """

    def __init__(self, plumbing: Plumbing) -> None:
        self.plumbing = plumbing
        self.flow = flow = plumbing.flow
        self._hidden = plumbing.reasons
        self._of_op: dict[int, list[Weight]] = {}
        for op in flow.steps:
            if flow.nodes[op].form == "module" or op in flow.packed:
                self._of_op[op] = flow.weights_used(op)
            elif stored := plumbing.stored[op]:
                names = (flow.nodes[index].name for index in stored)
                self._of_op[op] = [flow.weights[name] for name in names if name in flow.weights]
        self._layer_counts: dict[Work, int] = {}
        self._of_item: dict[Work, dict[str, Weight]] = {}

    def weights(self, item: Work) -> dict[str, Weight]:
        """The parameters that an item reads, by name."""
        if item not in self._of_item:
            of_op = self._of_op
            self._of_item[item] = {w.name: w for op in item.ops for w in of_op.get(op, ())}
        return self._of_item[item]

    def parameters(self, item: Work) -> int:
        """The number of elements in those parameters."""
        return sum(weight.size for weight in self.weights(item).values())

    def flops(self, ops: Iterable[int]) -> Amount:
        """The FLOPs of `ops` for the whole input."""
        return Amount.of(self.flow.nodes[op].flops for op in ops)

    def backward_flops(self, ops: Iterable[int]) -> Amount:
        """The FLOPs of a backward pass through `ops`, from all outputs to all trainable weights."""
        return Amount.of(self._backward_flops[op] for op in ops)

    def kept_bytes(self, ops: Iterable[int]) -> Amount:
        """The bytes that `ops` keep for a backward pass, and that no earlier operation kept."""
        if not self.flow.graph.has_backward_costs:
            return Amount.of(None for _ in ops)
        return Amount.of(self.flow.nodes[op].kept_bytes for op in ops)

    @cached_property
    def _backward_flops(self) -> list[int | None]:
        nodes, training = self.flow.nodes, Training(self.flow)
        if not self.flow.graph.has_backward_costs:
            return [0 if node.flops == 0 else None for node in nodes]
        return [
            node.backward_flops if node.backward_flops != 0 and training.learns_from([op]) else 0
            for op, node in enumerate(nodes)
        ]

    @cached_property
    def has_batch(self) -> bool:
        """Whether the input has a batch axis, so that a cost can be given for one sample."""
        return bool(batch_axis(self.flow.graph))

    def sample_flops(self, ops: Iterable[int]) -> Amount:
        """The same as `flops` for one sample; for the whole input if it has no batch axis."""
        return self._for_one_sample((op, self.flow.nodes[op].flops) for op in ops)

    def sample_backward_flops(self, ops: Iterable[int]) -> Amount:
        """The same for `backward_flops`."""
        return self._for_one_sample((op, self._backward_flops[op]) for op in ops)

    def _for_one_sample(self, costs: Iterable[tuple[int, int | None]]) -> Amount:
        return Amount.of(cost and cost // self._batch_factors[op] for op, cost in costs)

    @cached_property
    def _batch_factors(self) -> list[int]:
        return _batch_factors(self.flow.program)

    @cached_property
    def receptive_fields(self) -> ReceptiveFields:
        """How much of the input each tensor sees."""
        return ReceptiveFields(self.flow.program)

    def work(self, item: Work) -> int:
        """How many operations of an item are not plumbing."""
        return sum(op not in self._hidden for op in item.ops)

    def share(self, item: Work, whole: Work) -> float:
        """How much of `whole` an item is: by layers and by parameters, in equal parts."""
        if not (total := self.parameters(whole)):
            return self.work(item) / max(1, self.work(whole))
        return (self._layers(item) / self._layers(whole) + self.parameters(item) / total) / 2

    def _layers(self, item: Work) -> int:
        """Only what reads weights counts, or a detector's box filtering would outweigh it all."""
        if item not in self._layer_counts:
            self._layer_counts[item] = sum(bool(self._of_op.get(op)) for op in item.ops)
        return self._layer_counts[item]


def batch_axis(graph: Graph) -> str:
    """The name of the input's batch axis: "B", a leading "N", or "" if there is none."""
    inputs = [r.axes for node in graph.nodes if node.kind == "input" for r in node.outputs]
    if "B" in graph.dims:
        return "B"
    led = [axes for axes in inputs if axes[:1] == ("N",)]
    # N counts a graph's nodes where it comes again, as in N×N, or beside a list of E edges.
    others = {axis for axes in inputs for axis in axes} - {axis for axes in led for axis in axes}
    is_batch = led and others.isdisjoint(graph.dims) and not any("N" in a[1:] for a in inputs)
    return "N" if is_batch and "N" in graph.dims else ""


def _batch_factors(program: Program) -> list[int]:
    """How many times more each node costs than it would for a batch of one.

    Work that the batch does not reach, such as a table of positions, costs the same for any batch,
    and a B×B result costs four times as much for a batch of two.
    """
    graph, name = program.graph, batch_axis(program.graph)
    if not name:
        return [1] * len(graph.nodes)
    label = re.compile(rf"(?<![A-Za-z_]){name}\b")

    @cache
    def power_of(sizes: tuple[str, ...]) -> int:
        terms = (re.split(r"[-+](?![^(]*\))", size) for size in sizes)
        return sum(max(len(label.findall(term)) for term in each) for each in terms)

    labelled = [max((power_of(r.axes) for r in node.outputs), default=0) for node in graph.nodes]
    # Labels show where the batch goes, unless it has one size only, or values decide sizes.
    is_fixed = not any(labelled)
    is_hidden = is_fixed or any(note.kind == "shape" for note in graph.notes)
    powers: list[int] = []
    for op, node in enumerate(graph.nodes):
        is_reached = (is_fixed and node.kind == "input") or any(
            powers[source[0]]
            and (is_hidden or labelled[source[0]] or UNKNOWN_SIZE in program.result(source).axes)
            for source in program.sources[op]
        )
        powers.append(labelled[op] or int(is_reached))
    return [graph.dims[name] ** power for power in powers]
