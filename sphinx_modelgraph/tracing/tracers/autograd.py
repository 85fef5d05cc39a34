"""The autograd tracer: what backward would see, with the module that made each node."""

import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.graph import Graph, Module, Port, Weight
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import CallStack, ModuleCall
from sphinx_modelgraph.tracing.recording.containers import Leaf, leaves
from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.inventory import Holding
from sphinx_modelgraph.tracing.recording.runs import ModelRun
from sphinx_modelgraph.tracing.running.arguments import substituted, tensors_in
from sphinx_modelgraph.tracing.running.execution import Executed, storage_of
from sphinx_modelgraph.tracing.running.flops import is_free
from sphinx_modelgraph.tracing.running.operations import Operation, Role
from sphinx_modelgraph.tracing.running.rehearsal import decides_sizes
from sphinx_modelgraph.tracing.tracers.backward import (
    AutogradResult,
    Backward,
    ForwardOrigin,
    autograd_result,
    operation_name,
)


def trace_autograd(run: ModelRun) -> GraphDraft:
    """Run the model with gradients, and walk back from its outputs."""
    run.args, run.kwargs = substituted((run.args, run.kwargs), _tracked)
    recorder = _AutogradRecorder(run)
    run.stack = recorder.stack
    with _thawed(run.inventory.parameters()):
        with recorder.stack.watching():
            interceptor = Interceptor(run.executor, recorder, recorder.stack)
            result = interceptor.call(run.call, run.args, run.kwargs)
        with internals.unobserved():
            return recorder.close(result)


def trace_output(output: Any, params: Any = None) -> Graph:
    """The autograd graph behind the tensors in `output`. `params` gives leaves their names."""
    outputs = leaves(output)
    if not outputs:
        raise RequestError(
            f"Expected a model's output, but this {type(output).__name__} holds no tensor. "
            "Pass what the model returns, as in make_dot(model(x))."
        )
    holdings = _named(params)
    draft, root = GraphDraft("autograd"), ModuleCall("", "", nn.Module(), None, False)
    with torch.inference_mode(False), torch.enable_grad(), internals.unobserved():
        backward = Backward(draft, outputs, {}, holdings)
        for function in backward.functions:
            backward.add(function, ForwardOrigin(root))
        backward.add_outputs(root)
    weights = tuple(
        Weight(held.name, held.tensor.numel(), held.tensor.requires_grad)
        for held in holdings.values()
        if held.kind == "parameter"
    )
    modules = (Module("", "Module", weights=weights),)
    return draft.finish(modules=modules, parameters=sum(weight.size for weight in weights))


def _named(params: Any) -> dict[int, Holding]:
    if isinstance(params, nn.Module):
        params = params.named_parameters()
    holdings: dict[int, Holding] = {}
    try:
        pairs = params.items() if isinstance(params, Mapping) else () if params is None else params
        for pair in pairs:
            if not (isinstance(pair, tuple | list) and isinstance(pair[-1], Tensor)):
                raise TypeError
            name, tensor = pair
            holdings.setdefault(id(tensor), Holding(tensor, "parameter", str(name), ""))
    except (TypeError, ValueError, IndexError):
        raise RequestError(
            "`params` must map names to tensors. Pass model.named_parameters(), or a dict."
        ) from None
    return holdings


def _is_differentiable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _tracked(tensor: Tensor) -> Tensor:
    """A copy with a gradient. It is no leaf, as a model may write to its input."""
    if not _is_differentiable(tensor) or tensor.layout is not torch.strided:
        return tensor
    return tensor.detach().requires_grad_().clone()


@contextmanager
def _thawed(parameters: list[Tensor]) -> Iterator[None]:
    """Show a wholly frozen model as it would train. A partly frozen one is meant as it is."""
    is_frozen = not any(parameter.requires_grad for parameter in parameters)
    thawed = [p for p in parameters if is_frozen and _is_differentiable(p) and not p.is_inference()]
    for parameter in thawed:
        parameter.requires_grad_()
    try:
        yield
    finally:
        for parameter in thawed:
            parameter.requires_grad_(False)


class _AutogradRecorder(Observer):
    """Notes which operation was running when each autograd node got its sequence number."""

    def __init__(self, run: ModelRun) -> None:
        self._run = run
        self._draft = GraphDraft("autograd")
        self.stack = CallStack(run.inventory.modules, self._ports, self._crossed)
        #: The nodes with numbers below `_ends[n]`, and no lower end, came from `_origins[n]`.
        self._ends: list[int] = []
        self._origins: list[ForwardOrigin] = []
        #: What the ports of calls stand for until the graph is drafted.
        self._borders: list[AutogradResult] = []
        self._inputs: dict[AutogradResult, str] = {}
        #: For each storage that depends on the dummies, the inputs that reach it with no gradient.
        self._carried: WeakKeyDictionary[Any, tuple[str, ...]] = WeakKeyDictionary()
        for leaf in run.inputs():
            self._add_input(leaf)

    def _add_input(self, leaf: Leaf) -> None:
        tensor = leaf.tensor
        dense = tensor.layout is torch.strided
        if dense and _is_differentiable(tensor) and tensor.is_leaf and not tensor.is_inference():
            tensor.requires_grad_()
        node = self._draft.add_input(leaf)
        self.stack.root.inputs += self._ports([leaf])
        if outlet := autograd_result(tensor):
            self._inputs[outlet] = node
        self._carry(tensor, () if outlet else (node,))

    def _ports(self, found: list[Leaf]) -> list[Port]:
        ports = []
        with internals.unobserved():
            for leaf in found:
                tensor = leaf.tensor
                if not leaf.internal and tensor.grad_fn and (outlet := autograd_result(tensor)):
                    ports.append(Port(leaf.key, "", len(self._borders)))
                    self._borders.append(outlet)
        return ports

    def _crossed(self, call: ModuleCall, source: str) -> None:
        # A custom function gets its node before any operation that would tell of it.
        self._mark(ForwardOrigin(call, source))

    def _mark(self, origin: ForwardOrigin) -> None:
        end = internals.next_sequence_number()
        if not self._ends or end > self._ends[-1]:
            self._ends.append(end)
            self._origins.append(origin)

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Executed, hidden: bool) -> Any:
        result, operands, effect = outcome.result, outcome.operands, outcome.effect
        with internals.unobserved():
            read = [operands[n] for n in sorted(effect.reads | effect.viewed)]
            inputs = tuple(dict.fromkeys(node for t in read for node in self._carried_by(t)))
            made = tensors_in(result) + [operands[number] for number, _ in effect.writes]
            place = self.stack.locate(sys._getframe(1))
            call, source = place.call, place.source
            if any(map(self._is_variable, read)):
                for tensor in made:
                    self._carry(tensor, inputs)
                if op.role == Role.EXPORT or decides_sizes(op, args, effect):
                    self._draft.remark("shape" if made else "branch", call.place_of(op.name))
            self._mark(ForwardOrigin(call, source, effect.flops, inputs))
        return result

    def _carry(self, tensor: Tensor, inputs: tuple[str, ...]) -> None:
        if not isinstance(storage := storage_of(tensor), Tensor):
            self._carried[storage] = tuple(dict.fromkeys(self._carried.get(storage, ()) + inputs))

    def _is_variable(self, tensor: Tensor) -> bool:
        storage = storage_of(tensor)
        return tensor.requires_grad or isinstance(storage, Tensor) or storage in self._carried

    def _carried_by(self, tensor: Tensor) -> tuple[str, ...]:
        storage = storage_of(tensor)
        if tensor.requires_grad or isinstance(storage, Tensor):
            return ()
        return self._carried.get(storage, ())

    def close(self, result: Any) -> GraphDraft:
        draft, root, outputs = self._draft, self.stack.root, leaves(result)
        root.outputs = self._ports(outputs)
        backward = Backward(draft, outputs, self._inputs, self._run.inventory.holdings)
        origins = [*self._origins, ForwardOrigin(root)]
        for index, group in groupby(backward.functions, self._origin_index):
            origin = origins[index]
            plain = origins[index] = ForwardOrigin(origin.call, origin.source)
            functions = list(group)
            # One call may leave several nodes, as `linear` does. Its cost goes to the costly one.
            costly = [f for f in functions if not is_free(operation_name(f).lower())]
            main = (costly or functions)[-1]
            for function in functions:
                backward.add(function, origin if function is main else plain)
        backward.add_outputs(root)

        def resolved(port: Port) -> list[Port]:
            source = backward.source_of(self._borders[port.output])
            return [Port(port.name, *source)] if source else []

        draft.set_calls(self.stack.calls, resolved)
        return draft

    def _origin_index(self, function: Any) -> int:
        return bisect_right(self._ends, internals.sequence_number(function))
