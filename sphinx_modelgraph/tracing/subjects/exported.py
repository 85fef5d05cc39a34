"""A `torch.export` program as a model with the modules that it was exported from.

A program is one flat list of operations, each of which remembers the module calls that it ran in.
So each module gets a stand-in of the same name, whose `forward` replays that module's operations.
The original classes are never imported.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, fx, nn

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.subjects.dummies import Arguments

#: Arguments of operations that torch's layers keep as attributes of the same name.
_SETTINGS = ("kernel_size", "stride", "padding", "dilation", "groups", "output_size", "p", "eps")


def is_exported(found: Any) -> bool:
    """Whether it is a program, or what a program's `module()` returns."""
    if isinstance(found, fx.GraphModule):
        return internals.exported_input_spec(found) is not None
    return isinstance(found, torch.export.ExportedProgram)


def replayed(found: Any) -> tuple[nn.Module, Arguments]:
    """The model of an exported program, and the inputs that it was exported on."""
    flat = found if isinstance(found, fx.GraphModule) else found.module()
    nodes = [node for node in flat.graph.nodes if _has_effect(node)]
    stacks = [_stack(node) for node in nodes]
    types = {path: kind for stack in stacks for _, path, kind in stack}
    model = _stand_in_class(types.get("", "ExportedProgram"))()
    for path in types:
        _module_at(model, path, types)
    _copy_weights(flat, model, types)
    for node, stack in zip(nodes, stacks, strict=True):
        if stack and stack[-1][2].startswith("torch.nn."):
            vars(model.get_submodule(stack[-1][1])).update(_settings(node, flat))
    arguments = getattr(found, "example_inputs", None) or _recorded_inputs(flat)
    model.forward = _whole_forward(model, flat, nodes, arguments)
    return model, arguments


class _StandIn(nn.Module):
    def forward(self, *input: Any, replay: Callable[[], Any]) -> Any:
        return replay()

    def extra_repr(self) -> str:
        own = vars(self).keys() - vars(nn.Module()).keys() - {"forward"}
        return ", ".join(f"{name}={value}" for name, value in vars(self).items() if name in own)


@cache
def _stand_in_class(qualified: str) -> Any:
    module, _, name = qualified.rpartition(".")
    return type(name, (_StandIn,), {"__module__": module or "torch.export"})


def _module_at(model: nn.Module, path: str, types: dict[str, str]) -> nn.Module:
    """The stand-in at `path`. A module that never ran, such as a list, has left no type."""
    if not path:
        return model
    outer, _, name = path.rpartition(".")
    parent = _module_at(model, outer, types)
    if name not in (children := internals.own_modules(parent)):
        children[name] = _stand_in_class(types.get(path, "torch.nn.Module"))()
    return children[name]


def _copy_weights(flat: fx.GraphModule, model: nn.Module, types: dict[str, str]) -> None:
    """The stand-ins hold the program's own tensors, which tracing leaves as they are."""
    for path, module in flat.named_modules():
        for held in (internals.own_parameters, internals.own_buffers):
            if held(module):
                held(_module_at(model, path, types)).update(held(module))


def _has_effect(node: fx.Node) -> bool:
    """False for the checks that export adds, which would refuse any other size."""
    if node.op == "call_module":
        return bool(node.users)
    name = getattr(node.target, "__name__", "")
    return not name.startswith(("_assert", "sym_constrain_range"))


def _stack(node: fx.Node) -> list[tuple[str, str, str]]:
    """The id, the path and the class of each module call around an operation."""
    if node.op != "call_function":
        return []
    if node.target is operator.getitem:
        return _stack(node.all_input_nodes[0])
    calls = node.meta.get("nn_module_stack", {}).items()
    return [(key, path.partition("@")[0], str(kind)) for key, (path, kind) in calls]


def _settings(node: fx.Node, flat: fx.GraphModule) -> dict[str, Any]:
    """What the operation of one of torch's layers shows of that layer."""
    given = internals.schema_arguments(node.target, node.args, node.kwargs)
    found = {k: v for k, v in given.items() if k in _SETTINGS and not isinstance(v, fx.Node)}
    found = {k: tuple(v) if isinstance(v, list) else v for k, v in found.items() if v != []}
    weight, name = given.get("weight"), getattr(node.target, "__name__", "")
    if not (isinstance(weight, fx.Node) and weight.op == "get_attr"):
        return found
    shape = tuple(_attribute(flat, weight).shape)
    if name.startswith("linear"):
        return {"in_features": shape[1], "out_features": shape[0]}
    if name.startswith("embedding"):
        return {"num_embeddings": shape[0], "embedding_dim": shape[1]}
    if name.startswith("conv"):
        channels = [shape[1] * given["groups"], shape[0]]
        if given.get("transposed", "transpose" in name):
            channels.reverse()
        sizes = {"in_channels": channels[0], "out_channels": channels[1], "kernel_size": shape[2:]}
        return sizes | found
    return found


def _attribute(owner: nn.Module, node: fx.Node) -> Any:
    return operator.attrgetter(str(node.target))(owner)


def _recorded_inputs(flat: fx.GraphModule) -> Arguments:
    """Inputs of the sizes that export saw, for a program that has not kept their values."""

    def made(example: Any) -> Any:
        if not isinstance(example, Tensor):
            return internals.example_size(example)
        return torch.ones([*map(internals.example_size, example.shape)], dtype=example.dtype)

    examples = (node.meta.get("val") for node in flat.graph.nodes if node.op == "placeholder")
    return internals.unflattened(map(made, examples), internals.exported_input_spec(flat))


def _whole_forward(
    model: nn.Module, flat: fx.GraphModule, nodes: Sequence[fx.Node], example: Arguments
) -> Callable[..., Any]:
    """The model's own `forward`, with the parameters that the original had."""
    signature = inspect.signature(flat.forward)
    order = list(signature.bind(*example[0], **example[1]).arguments)

    def forward(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        inputs = internals.flattened([given[name] for name in order])
        placeholders = [node for node in nodes if node.op == "placeholder"]
        replay = _Replay(model, flat, dict(zip(placeholders, inputs, strict=True)))
        replay.run([node for node in nodes if node.op == "call_function"], 0)
        return flat.graph.process_outputs(replay.value(nodes[-1].args[0]))

    vars(forward)["__signature__"] = signature
    return forward


class _Replay:
    """One run of a program's operations."""

    def __init__(self, model: nn.Module, flat: fx.GraphModule, values: dict[fx.Node, Any]) -> None:
        self._model, self._flat, self._values = model, flat, values

    def value(self, argument: Any) -> Any:
        """`argument` with the result of each node in it."""
        return fx.node.map_arg(argument, self._result)

    def _result(self, node: fx.Node) -> Any:
        if node.op != "get_attr":
            return self._values[node]
        # The tracer may have swapped a stand-in's weight. Constants stay with the program.
        path, _, name = str(node.target).rpartition(".")
        try:
            return getattr(self._model.get_submodule(path), name)
        except AttributeError:
            return _attribute(self._flat, node)

    def run(self, nodes: Sequence[fx.Node], depth: int) -> Any:
        """Run `nodes`, which share `depth` module calls. Returns what others use of them."""
        for calls, members in groupby(nodes, lambda node: _stack(node)[depth : depth + 1]):
            group = list(members)
            if not calls:
                for node in group:
                    self._values[node] = self._call(node)
            elif path := calls[0][1]:
                inner = partial(self.run, group, depth + 1)
                self._model.get_submodule(path)(*self._read_by(group), replay=inner)
            else:
                self.run(group, depth + 1)
        own = set(nodes)
        used = [self._values[node] for node in nodes if not own.issuperset(node.users)]
        return used[0] if len(used) == 1 else tuple(used)

    def _read_by(self, nodes: Sequence[fx.Node]) -> list[Any]:
        own = set(nodes)
        sources = dict.fromkeys(source for node in nodes for source in node.all_input_nodes)
        return [self._values[s] for s in sources if s not in own and s.op != "get_attr"]

    def _call(self, node: fx.Node) -> Any:
        function: Any = node.target
        args, kwargs = self.value(node.args), self.value(node.kwargs)
        if function.__name__ == "wrap_with_set_grad_enabled":
            # As an operator, it would run its part of the model out of the tracer's sight.
            with torch.set_grad_enabled(args[0]):
                return args[1](*args[2:])
        if function.__name__ == "wrap_with_autocast":
            return args[4](*args[5:])
        return function(*args, **kwargs)
