"""Walks autograd's graph back from some tensors, and adds its nodes and edges to a draft."""

import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.graph import Edge, Result
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import ModuleCall
from sphinx_modelgraph.tracing.recording.containers import Leaf
from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.inventory import Holding
from sphinx_modelgraph.tracing.recording.labels import dtype_name, result_of
from sphinx_modelgraph.tracing.running.crossing import is_crossing
from sphinx_modelgraph.tracing.tracers.memory import Producer

_SUFFIX = re.compile(r"(?<=.)Backward\d*$")


class AutogradResult(NamedTuple):
    """An autograd node, and the number of one of its forward results."""

    function: Any
    number: int


@dataclass
class ForwardOrigin:
    """What is known of the forward operation behind an autograd node."""

    call: ModuleCall
    source: str = ""
    flops: int | None = 0
    #: Ids of the inputs that feed it without a gradient, such as tokens and masks.
    inputs: Sequence[str] = ()


def autograd_result(tensor: Tensor) -> AutogradResult | None:
    """Where the gradient of `tensor` goes, if anywhere."""
    if not tensor.requires_grad:
        return None
    if tensor.grad_fn is not None:
        return _beyond_crossings(tensor.grad_fn, tensor.output_nr)
    try:
        return AutogradResult(get_gradient_edge(tensor).node, 0)
    except (AssertionError, AttributeError):  # A view made under `no_grad` only claims a gradient.
        return None


def _beyond_crossings(function: Any, number: int) -> AutogradResult | None:
    while function is not None and is_crossing(function):
        function, number = function.next_functions[-1]
    return None if function is None else AutogradResult(function, number)


def operation_name(function: Any) -> str:
    """Such as "Convolution"."""
    return _SUFFIX.sub("", type(function).__name__)


class Backward:
    """The autograd graph behind `outputs`, as far back as the model's inputs."""

    def __init__(
        self,
        draft: GraphDraft,
        outputs: list[Leaf],
        inputs: dict[AutogradResult, str],
        holdings: dict[int, Holding],
    ) -> None:
        self._draft, self._holdings = draft, holdings
        self._outputs = [(leaf, autograd_result(leaf.tensor)) for leaf in outputs]
        self._inputs = inputs
        self._ids: dict[Any, str] = {}
        self._operands: dict[Any, list[AutogradResult | None]] = {}
        ends = [outlet for _, outlet in self._outputs if outlet]
        if not ends:
            raise TraceError(
                "No output has a gradient path, so autograd has kept nothing to draw. That is so "
                "after detach(), under no_grad(), and for integers. The default tracer, eager, "
                "needs no gradients."
            )
        #: The operations, each after its operands and otherwise in running order.
        self.functions = self._sorted(ends)

    def _is_operation(self, outlet: AutogradResult | None) -> bool:
        return not (outlet is None or outlet in self._inputs or _leaf(outlet) is not None)

    def _sorted(self, ends: list[AutogradResult]) -> list[Any]:
        users: dict[Any, list[Any]] = {end.function: [] for end in ends if self._is_operation(end)}
        waiting: dict[Any, int] = {}
        found = list(users)
        for function in found:
            operands = [_beyond_crossings(*pair) for pair in function.next_functions]
            before = [o.function for o in operands if o and self._is_operation(o)]
            self._operands[function], waiting[function] = operands, len(before)
            for earlier in before:
                if earlier not in users:
                    found.append(earlier)
                users.setdefault(earlier, []).append(function)
        # Numbers alone would not do: a view gets a new node when its base is written.
        rank = {f: (internals.sequence_number(f), index) for index, f in enumerate(found)}
        ready = sorted(rank[function] for function in found if not waiting[function])
        ordered = []
        while ready:
            ordered.append(found[heapq.heappop(ready)[1]])
            for user in users[ordered[-1]]:
                waiting[user] -= 1
                if not waiting[user]:
                    heapq.heappush(ready, rank[user])
        return ordered

    def source_of(self, outlet: AutogradResult) -> Producer | None:
        """The node that `outlet` has in the draft, if it has one."""
        if outlet in self._inputs:
            return self._inputs[outlet], 0
        node = self._ids.get(outlet.function)
        return None if node is None else (node, outlet.number)

    def add(self, function: Any, origin: ForwardOrigin) -> None:
        """Add an operation, with its leaves and the tensors that it saved."""
        draft, call, name = self._draft, origin.call, operation_name(function)
        operands = [outlet and self._source(outlet, call) for outlet in self._operands[function]]
        operands += [(node, 0) for node in origin.inputs]
        for key, tensor in _saved(function):
            label, results = f"{call.id}/{name}.{key}", (result_of(tensor),)
            operands.append((draft.add_in(call, label, "saved", "saved", results, name=key), 0))
        node = self._ids[function] = draft.add_op(
            call,
            name,
            _results(function),
            form="backward",
            flops=origin.flops,
            source=origin.source,
        )
        for number, source in enumerate(operands):
            if source:
                draft.edges.append(Edge(*source, node, number, "tensor"))

    def add_outputs(self, root: ModuleCall) -> None:
        """Add the outputs, after all operations."""
        for leaf, outlet in self._outputs:
            source = outlet and self._source(outlet, root)
            node = self._draft.add_output(leaf, traceable=bool(source))
            if source:
                self._draft.edges.append(Edge(*source, node, 0, "tensor"))

    def _source(self, outlet: AutogradResult, call: ModuleCall) -> Producer:
        if source := self.source_of(outlet):
            return source
        draft, tensor = self._draft, _leaf(outlet)
        assert tensor is not None, "Operations are added in order."
        if held := self._holdings.get(id(tensor)):
            node = draft.add_weight(held)
        else:
            # With no inputs named, a plain leaf is taken for one.
            plain = "constant" if self._inputs else "input"
            kind = "parameter" if isinstance(tensor, nn.Parameter) else plain
            node = draft.add_in(call, f"{call.id}/{kind}", kind, kind, (result_of(tensor),))
        self._ids[outlet.function] = node
        return node, 0


def _leaf(outlet: AutogradResult) -> Tensor | None:
    is_leaf = type(outlet.function).__name__ == "AccumulateGrad"
    return outlet.function.variable if is_leaf else None


def _results(function: Any) -> list[Result]:
    return [
        Result(found[0], dtype_name(found[1]), requires_grad=True)
        if found
        else Result(value="None")
        for found in internals.forward_results(function)
    ]


def _saved(function: Any) -> Iterator[tuple[str, Tensor]]:
    for name, tensors in internals.saved_tensors(function):
        for index, tensor in enumerate(tensors):
            if isinstance(tensor, Tensor) and tensor.numel():
                yield f"{name}.{index}" if len(tensors) > 1 else name, tensor
