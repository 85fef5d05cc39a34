"""The parameters, arithmetic and memory of a set of operations."""

import re
from collections.abc import Iterable, Sequence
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
    def of(cls, costs: Sequence[int | None], ops: Iterable[int]) -> "Amount":
        """The sum for `ops` of each node's cost, where None is one that is unknown."""
        own = [costs[op] for op in ops]
        return cls(sum(filter(None, own)), None in own)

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
        self._of_op: dict[int, Sequence[Weight]] = {}
        for op in flow.steps:
            is_own = plumbing.stored[op] is flow.stored[op] or flow.nodes[op].form == "module"
            if is_own or op in flow.packed:
                self._of_op[op] = flow.weights_used(op)
            else:
                self._of_op[op] = flow.weights_among(plumbing.stored[op])
        self._layer_counts: dict[Work, int] = {}
        self._parameters: dict[Work, int] = {}
        self._of_item: dict[Work, dict[str, Weight]] = {}

    def weights(self, item: Work) -> dict[str, Weight]:
        """The parameters that an item reads, by name."""
        if item not in self._of_item:
            of_op = self._of_op
            self._of_item[item] = {w.name: w for op in item.ops for w in of_op.get(op, ())}
        return self._of_item[item]

    def parameters(self, item: Work) -> int:
        """The number of elements in those parameters."""
        if item not in self._parameters:
            self._parameters[item] = sum([weight.size for weight in self.weights(item).values()])
        return self._parameters[item]

    def flops(self, ops: Iterable[int]) -> Amount:
        """The FLOPs of `ops` for the whole input."""
        return Amount.of(self._flops, ops)

    def backward_flops(self, ops: Iterable[int]) -> Amount:
        """The FLOPs of a backward pass through `ops`, from all outputs to all trainable weights."""
        return Amount.of(self.node_backward_flops, ops)

    def kept_bytes(self, ops: Iterable[int]) -> Amount:
        """The bytes that `ops` keep for a backward pass, and that no earlier operation kept."""
        return Amount.of(self._kept_bytes, ops)

    @cached_property
    def training(self) -> Training:
        """What trains in the whole run."""
        return Training(self.flow)

    @cached_property
    def _flops(self) -> list[int | None]:
        return [node.flops for node in self.flow.nodes]

    @cached_property
    def _kept_bytes(self) -> list[int | None]:
        is_known = self.flow.graph.has_backward_costs
        return [node.kept_bytes if is_known else None for node in self.flow.nodes]

    @cached_property
    def node_backward_flops(self) -> list[int | None]:
        """The same as `backward_flops` for each node by itself."""
        nodes = self.flow.nodes
        if not self.flow.graph.has_backward_costs:
            return [0 if node.flops == 0 else None for node in nodes]
        learning = self.training.learning
        return [node.backward_flops if op in learning else 0 for op, node in enumerate(nodes)]

    @cached_property
    def has_batch(self) -> bool:
        """Whether the input has a batch axis, so that a cost can be given for one sample."""
        return bool(batch_axis(self.flow.graph))

    def sample_flops(self, ops: Iterable[int]) -> Amount:
        """The same as `flops` for one sample; for the whole input if it has no batch axis."""
        return Amount.of(self._sample_flops, ops)

    def sample_backward_flops(self, ops: Iterable[int]) -> Amount:
        """The same for `backward_flops`."""
        return Amount.of(self._sample_backward_flops, ops)

    @cached_property
    def _sample_flops(self) -> list[int | None]:
        return self._for_one_sample(self._flops)

    @cached_property
    def _sample_backward_flops(self) -> list[int | None]:
        return self._for_one_sample(self.node_backward_flops)

    def _for_one_sample(self, costs: list[int | None]) -> list[int | None]:
        if not self.has_batch:
            return costs
        return [cost and cost // n for cost, n in zip(costs, self._batch_factors, strict=True)]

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
            self._layer_counts[item] = sum(map(bool, map(self._of_op.get, item.ops)))
        return self._layer_counts[item]


def batch_axis(graph: Graph) -> str:
    """The name of the input's batch axis: "B", a leading "N", or "" if there is none."""
    if "B" in graph.dims:
        return "B"
    inputs = [r.axes for node in graph.nodes if node.kind == "input" for r in node.outputs]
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
    label = re.compile(rf"(?<![A-Za-z_]){name}\b")

    @cache
    def power_of(sizes: tuple[str, ...]) -> int:
        terms = (re.split(r"[-+](?![^(]*\))", size) for size in sizes)
        return sum(max(len(label.findall(term)) for term in each) for each in terms)

    labelled = [0] * len(graph.nodes)
    for op, node in enumerate(graph.nodes):
        for result in node.outputs:
            if result.axes:
                labelled[op] = max(labelled[op], power_of(result.axes))
    # Labels show where the batch goes, unless it has one size only, or values decide sizes.
    is_fixed = not any(labelled)
    is_hidden = is_fixed or any(note.kind == "shape" for note in graph.notes)
    powers = list(labelled)
    for op, node in enumerate(graph.nodes):
        if is_fixed and node.kind == "input":
            powers[op] = 1
        for source in () if powers[op] else program.sources[op]:
            if powers[source[0]] and (
                is_hidden or labelled[source[0]] or UNKNOWN_SIZE in program.result(source).axes
            ):
                powers[op] = 1
    return [graph.dims[name] ** power for power in powers]
