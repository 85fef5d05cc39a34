"""What trains: frozen weights, where gradients stop, and the modules that did not run."""

from collections.abc import Callable, Iterable
from functools import cached_property

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.graph import Module, Weight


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
        return self._outermost(lambda module, weights: bool(weights) and not self._ran(module))

    def without_gradient(self) -> list[str]:
        """The outermost modules that ran and are trainable, but that no gradient reaches."""
        flow = self._flow
        reached = {w.name for op in self._reached for w in flow.weights_used(op)}
        reached.update(flow.nodes[index].name for index in self._returned_weights())

        def lacks_gradient(module: Module, weights: list[Weight]) -> bool:
            trainable = {weight.name for weight in weights if weight.trainable}
            return bool(trainable) and trainable.isdisjoint(reached) and self._ran(module)

        return self._outermost(lacks_gradient)

    def is_cut(self, outlet: Outlet) -> bool:
        """Whether `detach` or `no_grad` keeps a gradient from the weights that made a tensor."""
        return outlet[0] in self._cut and _is_real(self._flow, outlet)

    def learns_from(self, nodes: Iterable[int]) -> bool:
        """Whether a gradient passes through any of `nodes` on its way to a trainable weight."""
        return any(node in self._reached and node in self._live for node in nodes)

    def _outermost(self, test: Callable[[Module, list[Weight]], bool]) -> list[str]:
        found: list[str] = []
        for path, module in self._flow.modules.items():
            is_inner = bool(found) and path.startswith(f"{found[-1]}.")
            if path and not is_inner and test(module, self._flow.weights_under(module)):
                found.append(path)
        return found

    def _ran(self, module: Module) -> bool:
        """A module whose weights another reads has run too, as attention's `out_proj` has."""
        weights = self._flow.weights_under(module)
        return module.path in self._called or any(w.name in self._read for w in weights)

    @cached_property
    def _called(self) -> set[str]:
        """The modules that were called, and those around them."""
        paths = {call.module for call in self._flow.graph.calls}
        paths.update(node.module for node in self._flow.nodes if node.kind == "op")
        found = set()
        for path in paths:
            while path and path not in found:
                found.add(path)
                path = path.rpartition(".")[0]
        return found

    @cached_property
    def _read(self) -> set[str]:
        flow = self._flow
        names = {weight.name for op in flow.steps for weight in flow.weights_used(op)}
        return names.union(node.name for node in flow.nodes if node.kind == "parameter")

    def _returned_weights(self) -> list[int]:
        flow = self._flow
        outputs = (index for index, node in enumerate(flow.nodes) if node.kind == "output")
        return [stored for output in outputs for stored in flow.stored[output]]

    def _stops(self, index: int) -> bool:
        return bool(self._flow.nodes[index].facts.get("stops_gradient"))

    def _passes(self, outlet: Outlet) -> bool:
        """Whether a gradient enters the node at `outlet`. The indices of `topk` carry none."""
        results = self._flow.nodes[outlet[0]].outputs
        is_index = not _is_real(self._flow, outlet) and any(r.requires_grad for r in results)
        return not (is_index or self._stops(outlet[0]))

    @cached_property
    def _reached(self) -> set[int]:
        """The nodes that the gradient of some output passes through."""
        flow = self._flow
        reached = {index for index, node in enumerate(flow.nodes) if node.kind == "output"}
        # Where flow was lost, nothing is known, so a gradient may come from there.
        reached.update(index for index in flow.notes if flow.notes[index].kind == "lost")
        for index in reversed(range(len(flow.nodes))):
            if index in reached:
                reached.update(o[0] for o in flow.operands[index] if self._passes(o))
        return reached

    @cached_property
    def _live(self) -> set[int]:
        """The nodes from which a gradient would go on to a trainable weight."""
        flow, live = self._flow, set()
        for index, operands in enumerate(flow.operands):
            has_way = any(weight.trainable for weight in flow.weights_used(index)) or any(
                outlet[0] in live and self._passes(outlet) for outlet in operands
            )
            if has_way and not self._stops(index):
                live.add(index)
        return live

    @cached_property
    def _cut(self) -> set[int]:
        """The nodes at or after a stop, from which no way leads back to a trainable weight."""
        flow, cut, weighted = self._flow, set(), set()
        for op in flow.steps:
            sources = [outlet for outlet in flow.operands[op] if _is_real(flow, outlet)]
            if flow.weights_used(op) or any(source in weighted for source, _ in sources):
                weighted.add(op)
            # A frozen teacher has no gradient to stop, but its `detach` states the same idea.
            is_stated = flow.nodes[op].op == "detach" and op in weighted and self.is_partial
            follows = any(source in cut for source, _ in sources)
            if (self._stops(op) or is_stated or follows) and op not in self._live:
                cut.add(op)
        return cut


def _is_real(flow: Flow, outlet: Outlet) -> bool:
    dtype = flow.result(outlet).dtype or ""
    return "float" in dtype or "complex" in dtype
