"""The fx tracer: torch.fx's symbolic program, run node by node for its results."""

import operator
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from torch import Tensor, fx
from torch.fx.immutable_collections import immutable_list

from sphinx_modelgraph.graph import Edge, Port, Result
from sphinx_modelgraph.graph.arguments import UNKNOWN, Operand
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import CallStack, ModuleCall
from sphinx_modelgraph.tracing.recording.containers import leaves
from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.inventory import type_name
from sphinx_modelgraph.tracing.recording.labels import result_of, value_text
from sphinx_modelgraph.tracing.recording.runs import FxStep, ModelRun
from sphinx_modelgraph.tracing.recording.symbols import function_symbol
from sphinx_modelgraph.tracing.recording.typed_arguments import layer_settings, typed_arguments
from sphinx_modelgraph.tracing.running.arguments import substituted
from sphinx_modelgraph.tracing.running.execution import Executed, storage_of
from sphinx_modelgraph.tracing.running.operations import Operation
from sphinx_modelgraph.tracing.tracers.memory import Memory
from sphinx_modelgraph.tracing.tracers.symbolic import NodeOrigin, SymbolicTracer


def trace_fx(run: ModelRun) -> GraphDraft:
    """Trace the model symbolically, then run the program and record each result."""
    tracer = SymbolicTracer(run)
    graph = tracer.program()
    interpreter = _Interpreter(run, tracer, graph)
    calls = CallStack(run.inventory.modules)
    Interceptor(run.executor, interpreter, calls).call(interpreter.run, tracer.inputs, {})
    return interpreter.close()


class _Write(NamedTuple):
    position: int
    node: str
    tensor: Tensor


class _Interpreter(fx.Interpreter, Observer):
    """Runs the program, and watches each node's operations for its cost, reads and writes."""

    def __init__(self, run: ModelRun, tracer: SymbolicTracer, graph: fx.Graph) -> None:
        super().__init__(run.inventory.model, graph=graph)
        self.extra_traceback = False
        self._run, self._tracer = run, tracer
        self._draft = GraphDraft("fx")
        #: Position and id in the draft, by fx's name.
        self._places: dict[str, tuple[int, str]] = {}
        self._writes: dict[int, list[_Write]] = {}
        self._outcomes: list[Executed] = []

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Executed, hidden: bool) -> Any:
        self._outcomes.append(outcome)
        return outcome.result

    def fetch_args_kwargs_from_env(self, n: fx.Node) -> Any:
        # A function that fx does not look into may change a list that it is given.
        def thawed(items: Any) -> list[Any]:
            return [substituted(item, thawed, immutable_list) for item in items]

        args, kwargs = super().fetch_args_kwargs_from_env(n)
        return substituted((args, dict(kwargs)), thawed, immutable_list)

    def run_node(self, n: fx.Node) -> Any:
        origin = self._tracer.origins[n]
        given = [leaf for part in n.all_input_nodes for leaf in leaves(self.env[part], part.name)]
        self._run.step = FxStep(n.name, origin.call, given, origin.lines)
        self._outcomes = []
        value = super().run_node(n)
        with internals.unobserved():
            if n.op == "output":
                self._add_outputs(n)
            else:
                node = self._add(n, value, origin)
                self._places[n.name] = (len(self._draft.nodes) - 1, node)
                self._link(n, node, value)
        return value

    def _add(self, n: fx.Node, value: Any, origin: NodeOrigin) -> str:
        draft, target = self._draft, _target_text(n.target)
        results = [result_of(leaf.tensor, leaf.key) for leaf in leaves(value)]
        results = results or [Result(value=value_text(value))]
        own = {"opcode": n.op, "target": target}
        if n.op == "placeholder":
            return draft.add(f"input:{target}", "input", "input", "", results, name=target, **own)
        if n.op == "get_attr":
            held = self._run.inventory.holdings.get(id(value))
            kind = held.kind if held else "constant"
            name, module = (held.name, held.module) if held else (target, origin.call.path)
            return draft.add(name, kind, kind, module, results, name=name, **own)
        op, form, symbol = _spelling(n, origin.call)
        costs = [outcome.effect.flops for outcome in self._outcomes]
        args, kwargs = self._typed_arguments(n, op, origin.call)
        node = draft.add_op(
            origin.call,
            op,
            results,
            name=n.name,
            form=form,
            arguments=_arguments_text(n),
            args=args,
            kwargs=kwargs,
            symbol=draft.add_symbol(symbol),
            flops=None if None in costs else sum(filter(None, costs)),
            inert=self._is_inert(n, value),
            source=origin.source,
            **own,
        )
        if any(outcome.effect.by_values for outcome in self._outcomes):
            draft.remark("shape", origin.call.place_of(op), node)
        return node

    def _typed_arguments(self, n: fx.Node, op: str, call: ModuleCall) -> tuple[Any, Any]:
        """Each earlier node among the arguments is an operand, or the size that it gave."""
        numbers = count()

        def typed(part: fx.Node) -> Any:
            number, value = next(numbers), self.env[part]
            if isinstance(value, Tensor):
                return Operand(number)
            return UNKNOWN if leaves(value) else value

        args: Any = fx.map_arg(n.args, typed)
        kwargs: Any = fx.map_arg(n.kwargs, typed)
        if op == "getitem" and args[0] is UNKNOWN:
            return (), {}  # It only picks one of several results.
        if op == "rsub":
            args = (*reversed(args[:2]), *args[2:])
        args, kwargs = typed_arguments(args, kwargs)
        return args, layer_settings(call.module) | kwargs if n.op == "call_module" else kwargs

    def _is_inert(self, n: fx.Node, value: Any) -> bool:
        same = isinstance(value, Tensor) and any(value is self.env[p] for p in n.all_input_nodes)
        return same and not any(outcome.effect.writes for outcome in self._outcomes)

    def _link(self, n: fx.Node, node: str, value: Any) -> None:
        used = {id(leaf.tensor) for leaf in leaves(value)}
        written = []
        for outcome in self._outcomes:
            operands, effect = outcome.operands, outcome.effect
            written += [operands[number] for number, _ in effect.writes]
            if used or effect.writes:
                used.update(id(operands[number]) for number in effect.reads | effect.viewed)
        parts: list[fx.Node] = []
        fx.map_arg((n.args, n.kwargs), parts.append)
        for number, part in enumerate(parts):
            edges = [
                Edge(source, output, node, number, "tensor")
                for index, leaf in enumerate(leaves(self.env[part]))
                if id(leaf.tensor) in used or n.op == "call_module"
                for source, output in self._sources(part, index, leaf.tensor)
            ]
            shape_only = Edge(self._places[part.name][1], 0, node, number, "value")
            self._draft.edges += edges or [shape_only]
        for tensor in written:
            write = _Write(self._places[n.name][0], node, tensor)
            self._writes.setdefault(id(storage_of(tensor)), []).append(write)

    def _sources(self, part: fx.Node, index: int, tensor: Tensor) -> Iterator[tuple[str, int]]:
        """The node in the program, and the later in-place writes that the program leaves out."""
        position, node = self._places[part.name]
        yield node, index
        for write in self._writes.get(id(storage_of(tensor)), ()):
            is_later = write.position > position or part.op == "get_attr"
            if is_later and _may_overlap(write.tensor, tensor):
                yield write.node, 0

    def _add_outputs(self, n: fx.Node) -> None:
        draft, root = self._draft, self._tracer.stack.root
        parts: Any = n.args[0]
        root.outputs = []
        for key, part in zip(self._tracer.output_keys, parts, strict=True):
            for index, leaf in enumerate(leaves(self.env[part], key)):
                node = draft.add_output(leaf, opcode="output", arguments=part.name)
                for source, output in self._sources(part, index, leaf.tensor):
                    draft.edges.append(Edge(source, output, node, 0, "tensor"))
            root.outputs.append(Port(key, part.name))

    def close(self) -> GraphDraft:
        draft, stack = self._draft, self._tracer.stack
        self._run.step = None
        stack.root.inputs = [
            Port(str(n.target), n.name) for n in self.graph.nodes if n.op == "placeholder"
        ]
        draft.set_calls(stack.calls, self._resolved)
        return draft

    def _resolved(self, port: Port) -> list[Port]:
        position, node = self._places[port.node]
        return [
            Port(".".join(filter(None, (port.name, result.key))), node, output)
            for output, result in enumerate(self._draft.nodes[position].outputs)
            if result.shape is not None
        ]


def _may_overlap(written: Tensor, read: Tensor) -> bool:
    """For two views of one storage: False only where they are surely apart."""
    memory, write = Memory(storage_of(written), ("before", 0)), ("write", 0)
    memory.write(written, None, write)
    return write in memory.visible([read])


def _spelling(n: fx.Node, call: ModuleCall) -> tuple[str, str, Any]:
    """A node's name, form and symbol."""
    if n.op == "call_module":
        return type_name(call.module), "module", None
    if n.op == "call_method":
        return str(n.target), "method", function_symbol(None, str(n.target), "method")
    if n.target is getattr:
        return str(n.args[1]), "attribute", function_symbol(None, str(n.args[1]), "attribute")
    name = getattr(n.target, "__name__", type(n.target).__name__)
    return name, "function", function_symbol(n.target, name, "function")


def _target_text(target: Any) -> str:
    if isinstance(target, str):
        return target
    name = getattr(target, "__name__", type(target).__name__)
    if getattr(operator, name, None) is target:
        return f"operator.{name}"
    found = function_symbol(target, name, "function")
    return found[0].replace(":", ".").removeprefix("builtins.") if found else name


def _arguments_text(n: fx.Node) -> str:
    keywords = (f"{name}={value_text(value)}" for name, value in n.kwargs.items())
    return ", ".join([*map(value_text, n.args), *keywords])
