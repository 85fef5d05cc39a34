"""Having torch.fx write a model down as a program."""

import sys
from typing import Any, NamedTuple

import torch
from torch import fx, nn

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.graph import Port
from sphinx_modelgraph.tracing.recording.calls import CallStack, ModuleCall, positional_names
from sphinx_modelgraph.tracing.recording.containers import Leaf, leaves, map_items
from sphinx_modelgraph.tracing.recording.failures import explain, signature_mismatch
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.inventory import type_name
from sphinx_modelgraph.tracing.recording.runs import ModelRun, signed_method, unwrapped_model
from sphinx_modelgraph.tracing.recording.sources import SourceLine, model_lines


class NodeOrigin(NamedTuple):
    """Where the model's code made a node."""

    call: ModuleCall
    source: str
    lines: list[SourceLine]


class SymbolicTracer(fx.Tracer):
    """`symbolic_trace` for the arguments given: only tensors are symbolic, and defaults hold."""

    def __init__(self, run: ModelRun) -> None:
        super().__init__()
        self._run = run
        modules, unregistered = run.inventory.modules, run.inventory.unregistered
        # fx can only call a module that it finds by its path.
        self._known = {id(module) for path, module in modules.items() if path not in unregistered}
        self.stack = CallStack(run.inventory.modules, self._ports)
        self.origins: dict[fx.Node, NodeOrigin] = {}
        #: The value of each placeholder.
        self.inputs: list[Any] = []
        #: The way to each result in what the model returns.
        self.output_keys: list[str] = []

    def program(self) -> fx.Graph:
        """Trace the model, or raise an error that names the default tracer."""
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
        kwargs = {
            name: self._symbolic(str.__str__(name), value) for name, value in run.kwargs.items()
        }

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
        proxies: Any = [leaf for leaf in found if type(leaf.tensor) is fx.Proxy]
        return [Port(leaf.key, leaf.tensor.node.name) for leaf in proxies]

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        node, frame = super().create_node(*args, **kwargs), sys._getframe(1)
        place = self.stack.locate(frame)
        call, source = place.call, place.source
        self.origins[node] = NodeOrigin(call, source, model_lines(frame))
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
