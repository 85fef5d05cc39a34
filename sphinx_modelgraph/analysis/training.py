"""What trains: frozen weights, where gradients stop, and the modules that did not run."""

from collections.abc import Callable
from functools import cached_property

from sphinx_modelgraph.analysis.flow import Flow, Outlet, reached
from sphinx_modelgraph.graph import Module


class Training:
    """Follows gradients back from the outputs of a run, as `backward()` would.

    The tracer marks each operation at which a gradient stops. A trace without those marks lets
    gradients through everywhere, and so says less.
    """

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.frozen_parameters = sum(w.size for w in flow.weights.values() if not w.trainable)
        self.trained_parameters = sum(w.size for w in flow.weights.values() if w.trainable)

    @property
    def is_partial(self) -> bool:
        """Whether some weights are frozen and others are not."""
        return bool(self.frozen_parameters and self.trained_parameters)

    def not_run(self) -> list[str]:
        """The outermost modules with parameters that were neither called nor read."""
        flow = self._flow
        return self._outermost(lambda m: not self._ran(m) and bool(flow.weights_under(m)))

    def without_gradient(self) -> list[str]:
        """The outermost modules that ran and are trainable, but that no gradient reaches."""
        flow = self._flow
        trained = {w.name for op in self._reached for w in flow.weights_used(op)}
        trained.update(flow.nodes[index].name for index in self._returned_weights())

        def lacks_gradient(module: Module) -> bool:
            trainable = {weight.name for weight in flow.weights_under(module) if weight.trainable}
            return bool(trainable) and trainable.isdisjoint(trained) and self._ran(module)

        return self._outermost(lacks_gradient)

    def is_cut(self, outlet: Outlet) -> bool:
        """Whether `detach` or `no_grad` keeps a gradient from the weights that made a tensor."""
        return outlet[0] in self._cut and _is_real(self._flow, outlet)

    @cached_property
    def learning(self) -> set[int]:
        """The nodes that a gradient passes through on its way to a trainable weight."""
        return self._reached & self._live

    def _outermost(self, test: Callable[[Module], bool]) -> list[str]:
        found: list[str] = []
        for path, module in self._flow.modules.items():
            if path and not (found and path.startswith(f"{found[-1]}.")) and test(module):
                found.append(path)
        return found

    def _ran(self, module: Module) -> bool:
        """A module whose weights another reads has run too, as attention's `out_proj` has."""
        if module.path in self._called:
            return True
        return any(weight.name in self._read for weight in self._flow.weights_under(module))

    @cached_property
    def _called(self) -> set[str]:
        """The modules that were called, and those around them."""
        found = {call.module for call in self._flow.graph.calls}
        found.update([node.module for node in self._flow.nodes if node.kind == "op"])
        for path in list(found):
            while (path := path.rpartition(".")[0]) and path not in found:
                found.add(path)
        return found

    @cached_property
    def _read(self) -> set[str]:
        flow = self._flow
        names = {weight.name for op in flow.steps for weight in flow.weights_used(op)}
        return names.union(node.name for node in flow.nodes if node.kind == "parameter")

    def _returned_weights(self) -> list[int]:
        flow = self._flow
        return [stored for output in flow.program.outputs for stored in flow.stored[output]]

    @cached_property
    def _stops(self) -> set[int]:
        nodes = enumerate(self._flow.nodes)
        return {index for index, node in nodes if node.facts and node.facts.get("stops_gradient")}

    def _passes(self, outlet: Outlet) -> bool:
        """Whether a gradient enters the node at `outlet`. The indices of `topk` carry none."""
        if outlet[0] in self._stops:
            return False
        results = self._flow.nodes[outlet[0]].outputs
        return _is_real(self._flow, outlet) or not any(r.requires_grad for r in results)

    @cached_property
    def _ways(self) -> list[list[int]]:
        """For each node, those to which it hands a gradient back."""
        return [[o[0] for o in operands if self._passes(o)] for operands in self._flow.operands]

    @cached_property
    def _reached(self) -> set[int]:
        """The nodes that the gradient of some output passes through."""
        flow = self._flow
        # Where flow was lost, nothing is known, so a gradient may come from there.
        lost = (index for index, note in flow.notes.items() if note.kind == "lost")
        return set(reached([*flow.program.outputs, *lost], self._ways.__getitem__))

    @cached_property
    def _live(self) -> set[int]:
        """The nodes from which a gradient would go on to a trainable weight."""
        flow, live = self._flow, set[int]()
        for index, ways in enumerate(self._ways):
            has_way = not live.isdisjoint(ways)
            if not has_way and (weights := flow.weights_used(index)):
                has_way = any(weight.trainable for weight in weights)
            if has_way and index not in self._stops:
                live.add(index)
        return live

    @cached_property
    def _cut(self) -> set[int]:
        """The nodes at or after a stop, from which no way leads back to a trainable weight."""
        flow, cut, weighted = self._flow, set[int](), set[int]()
        for op in flow.steps if self._stops or self.is_partial else ():
            sources = [outlet[0] for outlet in flow.operands[op] if _is_real(flow, outlet)]
            if flow.weights_used(op) or not weighted.isdisjoint(sources):
                weighted.add(op)
            # A frozen teacher has no gradient to stop, but its `detach` states the same idea.
            is_stated = (
                flow.program.steps[op].name == "detach" and op in weighted and self.is_partial
            )
            follows = not cut.isdisjoint(sources)
            if (op in self._stops or is_stated or follows) and op not in self._live:
                cut.add(op)
        return cut


def _is_real(flow: Flow, outlet: Outlet) -> bool:
    dtype = flow.result(outlet).dtype or ""
    return "float" in dtype or "complex" in dtype
