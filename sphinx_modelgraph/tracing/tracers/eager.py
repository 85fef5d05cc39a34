"""The eager tracer: one real run, with a node for each operation that touches data."""

import sys
from typing import Any

import torch
from torch import Tensor, nn

from sphinx_modelgraph.graph import Edge, Port, Result
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import CallStack, ModuleCall, Place
from sphinx_modelgraph.tracing.recording.containers import Leaf, captures_tensors, find, leaves
from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.foreign import fingerprint, is_array
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.labels import result_of
from sphinx_modelgraph.tracing.recording.masks import masks_of
from sphinx_modelgraph.tracing.recording.observations import observed_facts, stored_facts
from sphinx_modelgraph.tracing.recording.runs import ModelRun
from sphinx_modelgraph.tracing.recording.unregistered import packed_flops
from sphinx_modelgraph.tracing.recording.variables import Results
from sphinx_modelgraph.tracing.running.arguments import is_dense, tensors_in
from sphinx_modelgraph.tracing.running.execution import Executed, storage_of
from sphinx_modelgraph.tracing.running.operations import Operation, Role
from sphinx_modelgraph.tracing.running.rehearsal import decides_sizes
from sphinx_modelgraph.tracing.running.wrappers import wrapped_tensors
from sphinx_modelgraph.tracing.tracers.backward_costs import BackwardCosts
from sphinx_modelgraph.tracing.tracers.circumstances import circumstances
from sphinx_modelgraph.tracing.tracers.escapes import Escapes
from sphinx_modelgraph.tracing.tracers.ledger import Ledger
from sphinx_modelgraph.tracing.tracers.memory import Producer
from sphinx_modelgraph.tracing.tracers.spellings import Spellings
from sphinx_modelgraph.tracing.tracers.steps import (
    gets_node,
    is_ignored,
    is_inert,
    only_renames,
    place_of,
    results_of,
)

#: An edge without its target: source, operand number and kind.
_OpenEdge = tuple[Producer, int, Any]


def trace_eager(run: ModelRun) -> GraphDraft:
    """Run the model and record it."""
    recorder = _EagerRecorder(run)
    run.stack = recorder.stack
    with recorder.stack.watching():
        interceptor = Interceptor(run.executor, recorder, recorder.stack)
        result = interceptor.call(run.call, run.args, run.kwargs)
    return recorder.close(result)


class _EagerRecorder(Observer):
    def __init__(self, run: ModelRun) -> None:
        self._run = run
        self._draft = GraphDraft("eager")
        self._spellings = Spellings(self._draft)
        self._ledger = Ledger()
        self._escapes = Escapes(self._draft)
        self._results = Results(run.inventory.modules.values())
        self.stack = CallStack(run.inventory.modules, self._ports, results=self._results)
        #: Weights that have no node yet.
        self._unused = dict(run.inventory.holdings)
        #: Nodes whose data depends on an input or a parameter.
        self._variable: set[str] = set()
        self._backward: str | None = None
        #: The weight that each tensor inside a wrapping subclass belongs to, by `id`.
        self._wrapping = {
            id(inner): held.tensor
            for held in self._unused.values()
            for inner in wrapped_tensors(held.tensor)
        }
        self._costs = BackwardCosts(held.tensor for held in self._unused.values())
        self._draft.has_backward_costs = torch.is_grad_enabled()
        self._draft.foreign_arguments = run.foreign_inputs()
        for leaf in run.inputs():
            node = self._draft.add_input(leaf)
            self._ledger.add(leaf.tensor, (node, 0))
            self._variable.add(node)
            self.stack.root.inputs.append(Port(leaf.key, node))

    def _ports(self, found: list[Leaf]) -> list[Port]:
        ports = []
        with internals.unobserved():
            for leaf in found:
                if source := self._ledger.latest(leaf.tensor):
                    ports.append(Port(leaf.key, *source))
        return ports

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Executed, hidden: bool) -> Any:
        result, operands = outcome.result, outcome.operands
        if is_ignored(op, outcome, hidden):
            return result
        inert = is_inert(op, outcome)
        if inert and is_dense(result) and not (hidden or op.in_place):
            # Under a name of its own, or the operand's other users would seem to come after.
            result = outcome.result = result.view_as(result)
        with internals.unobserved():
            recorded = gets_node(op, outcome, hidden)
            place = place_of(self._run, sys._getframe(3), outcome, hidden and recorded)
            if hidden and op.role == Role.IMPORT:
                self._introduce(result, place.call)
                return result
            if recorded:
                self._record(op, args, kwargs, outcome, place, inert)
            else:
                for operand in operands:
                    self._introduce(operand, place.call)
                if only_renames(op, hidden):
                    self._rename(op, result, operands)
        return self._escapes.watched(result) if op.name == "item" else result

    def asked(self, op: Operation, args: Any, answer: Any) -> None:
        if isinstance(answer, Tensor) and self._backward and not self._ledger.knows(answer):
            self._ledger.add(answer, (self._backward, 0))

    def _introduce(self, tensor: Tensor, call: ModuleCall) -> Producer | None:
        """Give a node to a tensor that no operation of this run made.

        Returns that node, if it is new and the only source of the tensor's data.
        """
        tensor = internals.unwrapped(tensor)
        if held := self._unused.pop(id(tensor), None):
            facts = stored_facts(tensor, self._run.executor.is_hollow)
            node = self._draft.add_weight(held, facts=facts)
            if held.kind == "parameter":
                self._variable.add(node)
        elif self._ledger.knows(tensor):
            return None
        elif id(tensor) in self._wrapping:
            self._introduce(self._wrapping[id(tensor)], call)
            return None
        elif inner := wrapped_tensors(tensor):
            node = self._add_wrapping(tensor, inner, call)
        else:
            node = self._add_constant(tensor, call)
        return (node, 0) if self._ledger.add(tensor, (node, 0)) else None

    def _add_constant(self, tensor: Tensor, call: ModuleCall) -> str:
        name = self._run.attribute_names.get(id(tensor), "")
        label, results = name or f"{call.id}/constant", (result_of(tensor),)
        # One without a name may have come from the dummies, whose values a trace leaves out.
        facts = stored_facts(tensor, self._run.executor.is_hollow) if name else {}
        node = self._draft.add_in(
            call, label, "constant", "constant", results, name=name, facts=facts
        )
        if isinstance(tensor, nn.Parameter):
            self._draft.remark("outside", call.path or type(call.module).__name__)
        elif not name:
            self._escapes.entered(node, call)
            self._note_import(node, [tensor])
        return node

    def _add_wrapping(self, tensor: Tensor, inner: list[Tensor], call: ModuleCall) -> str:
        """Add the making of a subclass around `inner`, which no mode is told of."""
        for part in inner:
            self._introduce(part, call)
        sources = [(n, s) for n, part in enumerate(inner) for s in self._ledger.read(part).sources]
        name, facts = type(tensor).__name__, {"wraps": len(inner)}
        node = self._draft.add_op(call, name, [result_of(tensor)], facts=facts)
        self._link(node, [(source, number, "tensor") for number, source in sources])
        return node

    def _note_import(self, node: str, data: list[Any]) -> None:
        """Keep a fingerprint of data from outside torch, which a foreign argument may have fed."""
        if data and self._draft.foreign_arguments:
            prints = tuple(map(fingerprint, data))
            self._draft.imports[node] = None if None in prints else hash(prints)

    def _link(self, node: str, links: list[_OpenEdge]) -> None:
        for (maker, output), number, kind in links:
            self._draft.edges.append(Edge(maker, output, node, number, kind))
            if kind == "tensor" and maker in self._variable:
                self._variable.add(node)
            elif kind == "tensor" and maker in self._draft.random:
                self._draft.random.add(node)

    def _rename(self, op: Operation, result: Any, operands: list[Tensor]) -> None:
        if op.role != Role.REBIND:
            self._ledger.equate(result, operands[0])
        elif len(operands) == 2:
            self._ledger.rebind(*operands)

    def _record(
        self,
        op: Operation,
        args: Any,
        kwargs: dict[str, Any],
        outcome: Executed,
        place: Place,
        inert: bool,
    ) -> None:
        result, operands, effect = outcome.result, outcome.operands, outcome.effect
        draft, call = self._draft, place.call
        made, results = [], []
        for leaf in results_of(outcome):
            made.append(leaf.tensor)
            results.append(result_of(leaf.tensor, leaf.key))
        links, viewed = self._links(outcome, made, call)
        is_hollow = self._run.executor.is_hollow
        varying = (number for (maker, _), number, _ in links if maker in self._variable)
        masks = masks_of(op.name, operands, call.module, is_hollow, varying)
        facts = observed_facts(op.name, operands, call.module, is_hollow)
        facts |= circumstances(outcome, made, place)
        if op.reflected and len(operands) == 2:
            links = [(source, 1 - number, kind) for source, number, kind in links]
        spelling = self._spellings.of(op, args, kwargs, outcome.signature)
        backward_flops, kept_bytes = self._costs.of(op, args, kwargs, outcome)
        node = draft.add_op(
            call,
            op.name,
            results or [Result(value=type(result).__name__)],
            form=op.form,
            arguments="" if call.is_layer and not place.is_hook else spelling.text,
            args=spelling.args,
            kwargs=spelling.kwargs,
            symbol=spelling.symbol,
            flops=_flops(op, outcome, made, call.module),
            backward_flops=backward_flops,
            kept_bytes=kept_bytes,
            inert=inert,
            source=place.source,
            via=place.via,
            facts=facts,
            masks=masks,
        )
        if self._escapes:
            used = self._escapes.used(op, node, call, (*args, *kwargs.values()))
            links += [((maker, 0), len(operands) + n, "value") for n, maker in enumerate(used)]
            self._variable.update([node] if used else ())
        if effect.random:
            self._draft.random.add(node)
        self._link(node, links)
        if draft.foreign_arguments:
            arrays = [item for _, item, _ in find((args, kwargs), "", is_array, 0)]
            is_import = op.imports and len(operands) <= (op.form == "method")
            self._note_import(node, made if is_import else arrays)
        self._book(node, outcome, made, viewed)
        if spelling.is_higher_order and captures_tensors(args):
            draft.remark("hidden", call.place_of(op.name), node)
        if effect.by_values or op.role in (Role.EXPORT, Role.GRADIENT):
            self._remark(op, args, outcome, node, call, links)

    def _links(
        self, outcome: Executed, made: list[Tensor], call: ModuleCall
    ) -> tuple[list[_OpenEdge], list[Producer]]:
        """The edges into an operation, and the writes that its results are views of."""
        operands, effect = outcome.operands, outcome.effect
        links: list[_OpenEdge] = []
        viewed: list[Producer] = []
        is_computed = outcome.signature.is_plain and not (effect.viewed or effect.obstacle)
        for number, operand in enumerate(operands):
            is_usual = is_computed and number in effect.reads and id(operand) not in self._unused
            source = self._ledger.sole_source(operand) if is_usual else None
            source = source or self._introduce(operand, call)
            if source and is_computed and number in effect.reads:
                links.append((source, number, "tensor"))
                continue
            written = [each for each, _ in effect.writes]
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

    def _book(
        self, node: str, outcome: Executed, made: list[Tensor], viewed: list[Producer]
    ) -> None:
        operands, effect = outcome.operands, outcome.effect
        for output, tensor in enumerate(made):
            self._results.add(tensor, (node, output))
            is_written = False
            for number, part in effect.writes:
                if operands[number] is tensor:
                    self._ledger.write(tensor, part, (node, output))
                    is_written = True
            if not is_written:
                self._ledger.add(tensor, (node, output), viewed)

    def _remark(
        self, op: Operation, args: Any, outcome: Executed, node: str, call: ModuleCall, links: Any
    ) -> None:
        result, operands, effect = outcome.result, outcome.operands, outcome.effect
        place = call.place_of(op.name)
        if op.role == Role.GRADIENT:
            self._backward = node
        elif not tensors_in(result) and not effect.writes:
            if node in self._variable:
                self._escapes.left(op.name, node, place, call, operands[0], result)
            else:
                self._escapes.lent(op.name, node, place, call, operands[0])
                if node in self._draft.random:
                    self._draft.remark("branch", place, node)
        elif decides_sizes(op, args, effect):
            deciding = effect.known or range(len(operands))
            makers = {maker for (maker, _), number, _ in links if number in deciding}
            if makers & self._variable or makers & self._draft.random:
                self._draft.remark("shape", place, node)

    def close(self, result: Any) -> GraphDraft:
        draft, root = self._draft, self.stack.root
        root.outputs = []
        for leaf in leaves(result):
            self._introduce(leaf.tensor, root)
            sources = self._ledger.read(leaf.tensor).sources
            node = draft.add_output(leaf)
            draft.edges += [Edge(maker, output, node, 0, "tensor") for maker, output in sources]
            root.outputs.append(Port(leaf.key, *sources[-1]))
        root.outputs += self._escapes.returned(result)
        self._escapes.close()
        draft.set_calls(self.stack.calls)
        return draft


def _flops(op: Operation, outcome: Executed, made: list[Tensor], module: nn.Module) -> int | None:
    flops = outcome.effect.flops
    if flops is None and made:
        return packed_flops(op.name, module, made[0])
    if flops and made and internals.is_wrapped(made[0]) and made[0].numel():
        # Under `vmap`, the operation runs once for each member of the batch.
        return flops * (internals.unwrapped(made[0]).numel() // made[0].numel())
    return flops
