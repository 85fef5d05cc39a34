"""Parameters and FLOPs of a set of operations."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.graph import UNKNOWN_SIZE, Graph, Result, Weight


class Work(Protocol):
    """Anything that stands for some operations of a run, such as a module call or a box."""

    ops: list[int]


class Costs:
    """Counts parameters and FLOPs.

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

    def flops(self, ops: Iterable[int]) -> tuple[int, bool]:
        """The known FLOPs of `ops`, and whether any are unknown."""
        costs = [self.flow.nodes[op].flops for op in ops]
        return sum(filter(None, costs)), None in costs

    @cached_property
    def has_batch(self) -> bool:
        """Whether the input has a batch axis, so that a cost can be given for one sample."""
        return bool(batch_axis(self.flow.graph))

    def sample_flops(self, ops: Iterable[int]) -> tuple[int, bool]:
        """The same as `flops` for one sample; for the whole input if it has no batch axis."""
        costs = [self._of_one_sample[op] for op in ops]
        return sum(filter(None, costs)), None in costs

    @cached_property
    def _of_one_sample(self) -> list[int | None]:
        return flops_of_one_sample(self.flow.graph)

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


def flops_of_one_sample(graph: Graph) -> list[int | None]:
    """Each node's FLOPs as they would be for a batch of one.

    Work that the batch does not reach, such as a table of positions, costs the same for any batch,
    and a B×B result costs a quarter at half the batch.
    """
    name = batch_axis(graph)
    if not name:
        return [node.flops for node in graph.nodes]
    label = re.compile(rf"(?<![A-Za-z_]){name}\b")

    def batch_axes(result: Result) -> int:
        """How many factors of the result's number of elements are the batch."""
        terms = (re.split(r"[-+](?![^(]*\))", size) for size in result.axes)
        return sum(max(len(label.findall(term)) for term in each) for each in terms)

    labelled = {node.id: max(map(batch_axes, node.outputs), default=0) for node in graph.nodes}
    inputs = [node.id for node in graph.nodes if node.kind == "input"]
    powers = dict(labelled)
    # Labels show where the batch goes, unless it has one size only, or values decide sizes.
    is_fixed = not any(map(labelled.get, inputs))
    is_hidden = is_fixed or any(note.kind == "shape" for note in graph.notes)
    if is_fixed:
        powers |= dict.fromkeys(inputs, 1)
    unknown = {n.id for n in graph.nodes if any(UNKNOWN_SIZE in r.axes for r in n.outputs)}
    for edge in graph.edges:
        if edge.kind == "tensor" and powers[edge.source] and not powers[edge.target]:
            is_carried = is_hidden or labelled[edge.source] or edge.source in unknown
            powers[edge.target] = int(bool(is_carried))
    size = graph.dims[name]
    return [node.flops and node.flops // size ** powers[node.id] for node in graph.nodes]
