"""The fx tracer: torch.fx's symbolic program, run node by node for its results."""

import operator
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.fx.immutable_collections import immutable_list

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.graph import Edge, Port, Result
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.arguments import substituted
from sphinx_modelgraph.tracing.calls import CallStack, ModuleCall, positional_names
from sphinx_modelgraph.tracing.containers import Leaf, leaves, map_items
from sphinx_modelgraph.tracing.draft import Draft
from sphinx_modelgraph.tracing.execution import Outcome, storage_of
from sphinx_modelgraph.tracing.failures import explain, signature_mismatch
from sphinx_modelgraph.tracing.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.inventory import type_name
from sphinx_modelgraph.tracing.labels import result_of, value_text
from sphinx_modelgraph.tracing.operations import Operation
from sphinx_modelgraph.tracing.runs import Run, Step, signed_method, unwrapped_model
from sphinx_modelgraph.tracing.sources import Line, model_lines
from sphinx_modelgraph.tracing.symbols import function_symbol


def trace_fx(run: Run) -> Draft:
    """Trace the model symbolically, then run the program and record each result."""
    tracer = _Tracer(run)
    graph = tracer.program()
    interpreter = _Interpreter(run, tracer, graph)
    calls = CallStack(run.inventory.modules)
    Interceptor(run.executor, interpreter, calls).call(interpreter.run, tracer.inputs, {})
    return interpreter.close()


class _Origin(NamedTuple):
    """Where the model's code made a node."""

    call: ModuleCall
    source: str
    lines: list[Line]


class _Tracer(fx.Tracer):
    """`symbolic_trace` for the arguments given: only tensors are symbolic, and defaults hold."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._known = set(map(id, run.inventory.modules.values()))
        self.stack = CallStack(run.inventory.modules, self._ports)
        self.origins: dict[fx.Node, _Origin] = {}
        #: The value of each placeholder.
        self.inputs: list[Any] = []
        #: The way to each result in what the model returns.
        self.output_keys: list[str] = []

    def program(self) -> fx.Graph:
        run, model = self._run, self._run.inventory.model
        if isinstance(model, torch.jit.ScriptModule):
            raise _refusal(model, "it is TorchScript.")
        try:
            with self.stack.watching():
                interceptor = Interceptor(run.executor, Observer(), self.stack)
                return interceptor.call(self.trace, (model,), {})
        except Exception as error:
            if signature_mismatch(run):
                raise
            raise _refusal(model, explain(error)) from error

    def create_args_for_root(self, *_: Any, **__: Any) -> tuple[Any, list[Any]]:
        run = self._run
        names = positional_names(signed_method(run.inventory.model, run.method), len(run.args))
        args = list(map(self._symbolic, names, run.args))
        kwargs = {name: self._symbolic(name, value) for name, value in run.kwargs.items()}

        def call() -> list[Any]:
            results = leaves(run.call(*args, **kwargs))
            self.output_keys = [leaf.key for leaf in results]
            return [leaf.tensor for leaf in results]

        return call, []

    def _symbolic(self, key: str, value: Any) -> Any:
        if not leaves(value):
            return value
        if (mapped := map_items(value, key, self._symbolic)) is not None:
            return mapped
        self.inputs.append(value)
        return self.create_proxy("placeholder", key, (), {})

    def _ports(self, found: list[Leaf]) -> list[Port]:
        # Asking `x.shape` for its node would add one to the program.
        proxies: Any = [(key, proxy) for key, proxy, _ in found if type(proxy) is fx.Proxy]
        return [Port(key, proxy.node.name) for key, proxy in proxies]

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        node, frame = super().create_node(*args, **kwargs), sys._getframe(1)
        call, source, _ = self.stack.locate(frame)
        self.origins[node] = _Origin(call, source, model_lines(frame))
        return node

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if (inner := unwrapped_model(m)) is not m:
            return inner(*args, **kwargs)
        if m is self.root or id(m) not in self._known:
            return forward(*args, **kwargs)
        path = self.path_of_module(m)
        if not (self.is_leaf_module(m, path) or isinstance(m, torch.jit.ScriptModule)):
            return forward(*args, **kwargs)

        def opaque(*args: Any, **kwargs: Any) -> fx.Proxy:
            return self.create_proxy("call_module", path, args, kwargs)

        return self.stack.forward(m, opaque, args, kwargs)


def _refusal(model: nn.Module, reason: str) -> TraceError:
    return TraceError(
        f"torch.fx cannot trace {type_name(model)}: {reason}\nThe default tracer, eager, follows "
        "any model that runs. Leave out ':tracer: fx' (--tracer on the command line)."
    )


class _Write(NamedTuple):
    position: int
    node: str
    tensor: Tensor


class _Interpreter(fx.Interpreter, Observer):
    """Runs the program, and watches each node's operations for its cost, reads and writes."""

    def __init__(self, run: Run, tracer: _Tracer, graph: fx.Graph) -> None:
        super().__init__(run.inventory.model, graph=graph)
        self.extra_traceback = False
        self._run, self._tracer = run, tracer
        self._draft = Draft("fx")
        #: Position and id in the draft, by fx's name.
        self._places: dict[str, tuple[int, str]] = {}
        self._writes: dict[int, list[_Write]] = {}
        self._outcomes: list[Outcome] = []

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Outcome, hidden: bool) -> Any:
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
        self._run.step = Step(n.name, origin.call, given, origin.lines)
        self._outcomes = []
        value = super().run_node(n)
        with internals.Unobserved():
            if n.op == "output":
                self._add_outputs(n)
            else:
                node = self._add(n, value, origin)
                self._places[n.name] = (len(self._draft.nodes) - 1, node)
                self._link(n, node, value)
        return value

    def _add(self, n: fx.Node, value: Any, origin: _Origin) -> str:
        draft, target = self._draft, _target_text(n.target)
        results = [result_of(leaf.tensor, leaf.key) for leaf in leaves(value)]
        results = results or [Result(value=value_text(value))]
        own = {"opcode": n.op, "target": target}
        if n.op == "placeholder":
            return draft.add(f"input:{target}", "input", "input", "", results, name=target, **own)
        if n.op == "get_attr":
            held = self._run.inventory.holdings.get(id(value))
            kind, name, module = held[1:] if held else ("constant", target, origin.call.path)
            return draft.add(name, kind, kind, module, results, name=name, **own)
        op, form, symbol = _spelling(n, origin.call)
        costs = [outcome.effect.flops for outcome in self._outcomes]
        node = draft.add_op(
            origin.call,
            op,
            results,
            name=n.name,
            form=form,
            arguments=_arguments_text(n),
            symbol=draft.add_symbol(symbol),
            flops=None if None in costs else sum(filter(None, costs)),
            inert=self._is_inert(n, value),
            source=origin.source,
            **own,
        )
        if any(outcome.effect.by_values for outcome in self._outcomes):
            draft.remark("shape", origin.call.place_of(op), node)
        return node

    def _is_inert(self, n: fx.Node, value: Any) -> bool:
        same = isinstance(value, Tensor) and any(value is self.env[p] for p in n.all_input_nodes)
        return same and not any(outcome.effect.writes for outcome in self._outcomes)

    def _link(self, n: fx.Node, node: str, value: Any) -> None:
        used = {id(leaf.tensor) for leaf in leaves(value)}
        written = []
        for _, operands, effect in self._outcomes:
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

    def close(self) -> Draft:
        draft, stack = self._draft, self._tracer.stack
        self._run.step = None
        stack.root.inputs = [
            Port(str(n.target), n.name) for n in self.graph.nodes if n.op == "placeholder"
        ]
        draft.set_calls(stack.calls, self._resolved)
        draft.code = stack.code
        return draft

    def _resolved(self, port: Port) -> list[Port]:
        position, node = self._places[port.node]
        return [
            Port(".".join(filter(None, (port.name, result.key))), node, output)
            for output, result in enumerate(self._draft.nodes[position].outputs)
            if result.shape is not None
        ]


def _may_overlap(first: Tensor, second: Tensor) -> bool:
    """For two views of one storage: False only where they are surely apart."""
    if first.layout is not torch.strided or first.element_size() != second.element_size():
        return True
    size = storage_of(first).nbytes() // first.element_size()
    if max(first.numel(), second.numel()) >= size or size > 2**25:
        return True
    marks = torch.zeros(size, dtype=torch.bool, device="cpu")
    marks.as_strided(first.shape, first.stride(), first.storage_offset()).fill_(True)
    return bool(marks.as_strided(second.shape, second.stride(), second.storage_offset()).any())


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
