"""The eager tracer: one real run, with a node for each operation that touches data."""

import sys
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.graph import Edge, Port, Result
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import CallStack, ModuleCall, Place, is_layer
from sphinx_modelgraph.tracing.recording.containers import Leaf, captures_tensors, leaves
from sphinx_modelgraph.tracing.recording.draft import Draft
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.labels import arguments_text, result_of
from sphinx_modelgraph.tracing.recording.runs import Run
from sphinx_modelgraph.tracing.recording.symbols import function_symbol
from sphinx_modelgraph.tracing.running.arguments import tensors_in
from sphinx_modelgraph.tracing.running.execution import Outcome, storage_of
from sphinx_modelgraph.tracing.running.operations import Operation, Role
from sphinx_modelgraph.tracing.running.rehearsal import decides_sizes
from sphinx_modelgraph.tracing.tracers.escapes import Escapes
from sphinx_modelgraph.tracing.tracers.ledger import Ledger
from sphinx_modelgraph.tracing.tracers.memory import Source

#: An edge without its target: source, operand number and kind.
_Link = tuple[Source, int, Any]


def trace_eager(run: Run) -> Draft:
    """Run the model and record it."""
    recorder = _Recorder(run)
    run.stack = recorder.stack
    with recorder.stack.watching():
        interceptor = Interceptor(run.executor, recorder, recorder.stack)
        result = interceptor.call(run.call, run.args, run.kwargs)
    return recorder.close(result)


class _Recorder(Observer):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._draft = Draft("eager")
        self._ledger = Ledger()
        self._escapes = Escapes(self._draft)
        self.stack = CallStack(run.inventory.modules, self._ports)
        #: Weights that have no node yet.
        self._unused = dict(run.inventory.holdings)
        #: Nodes whose data depends on an input or a parameter, and those left to chance.
        self._variable: set[str] = set()
        self._random: set[str] = set()
        self._backward: str | None = None
        for leaf in run.inputs():
            node = self._draft.add_input(leaf)
            self._ledger.add(leaf.tensor, (node, 0))
            self._variable.add(node)
            self.stack.root.inputs.append(Port(leaf.key, node))

    def _ports(self, found: list[Leaf]) -> list[Port]:
        ports = []
        with internals.Unobserved():
            for leaf in found:
                if not leaf.internal and (source := self._ledger.latest(leaf.tensor)):
                    ports.append(Port(leaf.key, *source))
        return ports

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Outcome, hidden: bool) -> Any:
        result, operands, effect = outcome
        if op.form == "attribute" and is_lazy(operands[0]):
            return result
        unchanged = bool(operands) and result is operands[0]
        unchanged = unchanged and not (effect.writes or effect.reshapes or op.role is Role.REBIND)
        if unchanged and not (hidden or op.in_place):
            if isinstance(result, nn.Parameter):
                return result
            if result.layout is torch.strided and not result.is_nested:
                # Under a name of its own, or the operand's other users would seem to come after.
                result = result.view_as(result)
        with internals.Unobserved():
            place = self.stack.locate(sys._getframe(1))
            call = place.call
            if op.role is Role.IMPORT and hidden:
                self._introduce(result, call)
                return result
            for operand in operands:
                self._introduce(operand, call)
            if op.role is Role.REBIND or (hidden and op.name in ("alias", "detach")):
                self._rename(op, result, operands, call)
            elif effect.writes or tensors_in(result) or (operands and effect.obstacle):
                if hidden:
                    place = place._replace(call=self._scripted_call(call, operands))
                outcome = Outcome(result, operands, effect)
                self._record(op, args, kwargs, outcome, place, unchanged)
        return self._escapes.watched(result) if op.name == "item" else result

    def asked(self, op: Operation, args: Any, answer: Any) -> None:
        if isinstance(answer, Tensor) and self._backward and not self._ledger.knows(answer):
            self._ledger.add(answer, (self._backward, 0))

    def _introduce(self, tensor: Tensor, call: ModuleCall) -> None:
        """Give a node to a tensor that no operation of this run made."""
        tensor = internals.unwrapped(tensor)
        if held := self._unused.pop(id(tensor), None):
            node = self._draft.add_weight(held)
            if held.kind == "parameter":
                self._variable.add(node)
        elif self._ledger.knows(tensor):
            return
        else:
            name = self._run.attribute_names.get(id(tensor), "")
            label, results = name or f"{call.id}/constant", (result_of(tensor),)
            node = self._draft.add_in(call, label, "constant", "constant", results, name=name)
            if not name:
                self._escapes.entered(node, call)
        self._ledger.add(tensor, (node, 0))

    def _rename(self, op: Operation, result: Any, operands: list[Tensor], call: ModuleCall) -> None:
        """Follow what changes no data: `as_subclass`, `Parameter(x)`, `x.data = y`."""
        if op.role is not Role.REBIND:
            self._ledger.equate(result, operands[0])
        elif len(operands) == 2:
            self._ledger.rebind(*operands)

    def _scripted_call(self, call: ModuleCall, operands: list[Tensor]) -> ModuleCall:
        """TorchScript hides its calls, but a weight tells whose operation this is."""
        if isinstance(call.module, torch.jit.ScriptModule):
            for operand in operands:
                if path := self._run.owner_of(operand):
                    return self.stack.descend(call, path)
        return call

    def _record(
        self,
        op: Operation,
        args: Any,
        kwargs: dict[str, Any],
        outcome: Outcome,
        place: Place,
        inert: bool,
    ) -> None:
        result, operands, effect = outcome
        draft, call = self._draft, place.call
        found = leaves(result) if isinstance(result, (Tensor, tuple, list)) else []
        made = [leaf.tensor for leaf in found]
        results = [result_of(leaf.tensor, leaf.key) for leaf in found]
        for number, _ in effect.writes:
            if not any(operands[number] is tensor for tensor in made):
                made.append(operands[number])
                results.append(result_of(operands[number]))
        links, viewed = self._links(outcome, made)
        node = draft.add_op(
            call,
            op.name,
            results or [Result(value=type(result).__name__)],
            form=op.form,
            arguments="" if is_layer(call.module) else arguments_text(_shown(op, args), kwargs),
            symbol=draft.add_symbol(function_symbol(op.function, op.name, op.form)),
            flops=_flops(outcome, made),
            inert=inert,
            source=place.source,
            via=place.via,
        )
        if self._escapes:
            used = self._escapes.used(op, node, call, (*args, *kwargs.values()))
            links += [((maker, 0), len(operands) + n, "value") for n, maker in enumerate(used)]
            self._variable.update([node] if used else ())
        if effect.random:
            self._random.add(node)
        for (maker, output), number, kind in links:
            draft.edges.append(Edge(maker, output, node, number, kind))
            if kind == "tensor" and maker in self._variable:
                self._variable.add(node)
            elif kind == "tensor" and maker in self._random:
                self._random.add(node)
        self._book(node, outcome, made, viewed)
        if isinstance(op.function, internals.HigherOrderOperator) and captures_tensors(args):
            draft.remark("hidden", call.place_of(op.name), node)
        if effect.by_values or op.role in (Role.EXPORT, Role.GRADIENT):
            self._remark(op, args, outcome, node, call, links)

    def _links(self, outcome: Outcome, made: list[Tensor]) -> tuple[list[_Link], list[Source]]:
        """The edges into an operation, and the writes that its results are views of."""
        _, operands, effect = outcome
        links: list[_Link] = []
        viewed: list[Source] = []
        written = {number for number, _ in effect.writes}
        for number, operand in enumerate(operands):
            parts: list[Tensor] = []
            if number not in written and (number in effect.viewed or effect.obstacle):
                storage = storage_of(operand)
                parts = [tensor for tensor in made if storage_of(tensor) is storage]
            if number not in effect.reads and (number in written or number not in effect.viewed):
                links.append((self._ledger.maker(operand), number, "value"))
                continue
            reading = self._ledger.read(operand, () if number in effect.reads else parts)
            links += [(source, number, "tensor") for source in reading.sources]
            if reading.shaped_by:
                links.append((reading.shaped_by, number, "value"))
            viewed += reading.writes if parts else ()
        return links, viewed

    def _book(self, node: str, outcome: Outcome, made: list[Tensor], viewed: list[Source]) -> None:
        _, operands, effect = outcome
        for output, tensor in enumerate(made):
            parts = [part for number, part in effect.writes if operands[number] is tensor]
            for part in parts:
                self._ledger.write(tensor, part, (node, output))
            if not parts:
                self._ledger.add(tensor, (node, output), viewed)

    def _remark(
        self, op: Operation, args: Any, outcome: Outcome, node: str, call: ModuleCall, links: Any
    ) -> None:
        result, operands, effect = outcome
        place = call.place_of(op.name)
        if op.role is Role.GRADIENT:
            self._backward = node
        elif not tensors_in(result) and not effect.writes:
            if node in self._variable:
                self._escapes.left(op.name, node, place, call, operands[0], result)
            else:
                self._escapes.lent(op.name, node, place, call, operands[0])
                if node in self._random:
                    self._draft.remark("branch", place, node)
        elif decides_sizes(op, args, effect):
            deciding = effect.known or range(len(operands))
            makers = {maker for (maker, _), number, _ in links if number in deciding}
            if makers & self._variable or makers & self._random:
                self._draft.remark("shape", place, node)

    def close(self, result: Any) -> Draft:
        draft, root = self._draft, self.stack.root
        root.outputs = []
        for leaf in leaves(result):
            self._introduce(leaf.tensor, root)
            sources = self._ledger.read(leaf.tensor).sources
            node = draft.add_output(leaf)
            draft.edges += [Edge(maker, output, node, 0, "tensor") for maker, output in sources]
            root.outputs.append(Port(leaf.key, *sources[-1]))
        self._escapes.returned(result)
        self._escapes.close()
        draft.set_calls(self.stack.calls)
        draft.code = self.stack.code
        return draft


def _shown(op: Operation, args: Any) -> Any:
    """The arguments worth keeping: a tensor's data may be long, and may be the dummies'."""
    return args[1:] if op.role is Role.IMPORT and not isinstance(args[0], int | float) else args


def _flops(outcome: Outcome, made: list[Tensor]) -> int | None:
    flops = outcome.effect.flops
    if flops and made and made[0].numel():
        # Under `vmap`, the operation runs once for each member of the batch.
        return flops * (internals.unwrapped(made[0]).numel() // made[0].numel())
    return flops
