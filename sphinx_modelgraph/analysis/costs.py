"""Parameters and FLOPs of a set of operations."""

from collections.abc import Iterable
from typing import Protocol

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.graph import Weight


class Work(Protocol):
    """Anything that stands for some operations of a run, such as a module call or a box."""

    ops: list[int]


class Costs:
    """A weight that is prepared by hidden operations counts where the result is used."""

    def __init__(self, plumbing: Plumbing) -> None:
        self.plumbing = plumbing
        self.flow = flow = plumbing.flow
        self._hidden = plumbing.reasons
        self._of_op: dict[int, list[Weight]] = {}
        for op in flow.steps:
            if flow.nodes[op].form == "module":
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
