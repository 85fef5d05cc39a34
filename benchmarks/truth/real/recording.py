"""A plain run of a module that keeps every call into torch, and parts of it that can run again."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.tracing.running.operations import operation


class CannotCheck(Exception):
    """The real run does not have the form that a check needs. That says nothing of the claim."""


def require(condition: object, reason: str) -> None:
    """Give up a check unless `condition` holds."""
    if not condition:
        raise CannotCheck(reason)


def close(found: Tensor, expected: Tensor, within: float = 1e-3) -> bool:
    """Whether two tensors agree, to a share of the largest expected value."""
    slack = within * expected.abs().max().item()
    return found.shape == expected.shape and torch.allclose(found, expected, rtol=0, atol=slack)


def moved(found: Tensor, before: Tensor) -> Tensor:
    """The elements that changed by more than rounding."""
    return (found - before).abs() > 1e-5 * before.abs().max()


def nudged(x: Tensor, at: int = 0) -> Tensor:
    """A copy in which one element is far from what it was."""
    copy = x.clone()
    copy[(at,) * x.ndim] += 3 * x.abs().max() + 1
    return copy


def _mapped(value: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        items = [_mapped(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _tensors(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _mapped(value, found.append)
    return found


@dataclass(eq=False)
class RealCall:
    """One call into torch. It keeps its tensors alive, so their ids tell them apart."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, dict[str, Any]]
    operands: list[Tensor]
    results: list[Tensor]
    #: The values of the operands before the call, and of the results after it.
    taken: list[Tensor]
    given: list[Tensor]

    @property
    def weight(self) -> Tensor | None:
        """The matrix or kernel that it applies, if it is a layer."""
        matrices = (t for t in self.operands if isinstance(t, nn.Parameter) and t.ndim > 1)
        is_layer = self.name in ("linear", "addmm", "matmul") or self.name.startswith("conv")
        return next(matrices, None) if is_layer else None

    def run(self, operands: list[Tensor], **keywords: Any) -> list[Tensor]:
        """The results for other operands."""
        queue = iter(operands)
        args, kwargs = _mapped(self.arguments, lambda _: next(queue))
        return _tensors(self.function(*args, **kwargs | keywords)) or operands[:1]


class RealRun(TorchFunctionMode):
    """Runs `model`, and finds the real call behind each operation of its trace."""

    def __init__(self, model: nn.Module, inputs: dict[str, Tensor], graph: Graph) -> None:
        super().__init__()
        self.model, self.graph = model, graph
        self.calls: list[RealCall] = []
        self._paths = [""]
        self._values: dict[tuple[int, int], Tensor] = {}
        self._by_place: dict[object, list[RealCall]] = defaultdict(list)
        given = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs.values()]
        #: The ids of the tensors that an input reaches.
        self.reached = set(map(id, given))
        hooks = []
        for path, module in model.named_modules():
            hooks.append(module.register_forward_pre_hook(lambda *_, p=path: self._paths.append(p)))
            hooks.append(module.register_forward_hook(lambda *_: self._paths.__delitem__(-1)))
        with self:
            returned = model(*given[:1], **dict(list(zip(inputs, given, strict=True))[1:]))
        for hook in hooks:
            hook.remove()
        self.returned = _tensors(returned)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = _mapped((args, kwargs or {}), lambda tensor: tensor)
        operands, name = _tensors(arguments), operation(func).name
        taken = [self._value(operand) for operand in operands]
        result = func(*args, **kwargs or {})
        if results := operands[:1] if name == "setitem" else _tensors(result):
            given = [self._value(each) for each in results]
            self.calls.append(RealCall(name, func, arguments, operands, results, taken, given))
            shapes = tuple(tuple(each.shape) for each in results)
            self._by_place[self._paths[-1], name, shapes].append(self.calls[-1])
            if self.reached.intersection(map(id, operands)):
                self.reached.update(id(t) for each in results for t in (each, each._base))
                self.reached.discard(id(None))
        return result

    def _value(self, tensor: Tensor) -> Tensor:
        """A copy of what a tensor holds now. Equal states share one."""
        if isinstance(tensor, nn.Parameter):
            return tensor
        key = id(tensor), tensor._version
        if key not in self._values:
            self._values[key] = tensor.detach().clone()
            self._values[key].original = tensor  # Its id must not be used again.
        return self._values[key]

    @cached_property
    def call_of(self) -> dict[int, RealCall]:
        """The real call for each position in the trace, where both runs made as many like it."""
        places = defaultdict(list)
        for at, node in enumerate(self.graph.nodes):
            if node.kind == "op":
                places[node.module, node.op, tuple(r.shape for r in node.outputs)].append(at)
        return {
            at: call
            for place, found in places.items()
            if len(found) == len(self._by_place[place])
            for at, call in zip(found, self._by_place[place], strict=True)
        }

    @cached_property
    def readers(self) -> dict[int, set[RealCall]]:
        """The calls that take each tensor, by its id."""
        found = defaultdict(set)
        for call in self.calls:
            for operand in call.operands:
                found[id(operand)].add(call)
        return found

    def tensor(self, outlet: tuple[int, int]) -> Tensor:
        """The real tensor for a result in the trace."""
        require(outlet[0] in self.call_of, "an operand is not the result of a real call")
        return self.call_of[outlet[0]].results[outlet[1]]


class Part:
    """Some calls of a real run, as a function of the tensors that they take from outside."""

    def __init__(self, run: RealRun, ops: Iterable[int]) -> None:
        ops = sorted(op for op in ops if run.graph.nodes[op].kind == "op")
        require(ops and all(op in run.call_of for op in ops), "the real run made other calls")
        self.run, self.calls = run, [run.call_of[op] for op in ops]
        made: dict[int, Tensor] = {}
        #: The real value of each tensor from outside, by its id.
        self.outside: dict[int, Tensor] = {}
        #: The ids of those that hold real numbers which an input reaches.
        self.inputs: list[int] = []
        for call in self.calls:
            for operand, value in zip(call.operands, call.taken, strict=True):
                if id(operand) not in made and id(operand) not in self.outside:
                    self.outside[id(operand)] = value
                    if id(operand) in run.reached and operand.requires_grad:
                        self.inputs.append(id(operand))
            made |= zip(map(id, call.results), call.given, strict=True)
        self.last = id(self.calls[-1].results[0])
        #: What the last call really gave.
        self.y = made[self.last]
        require(close(self(), self.y), "its calls alone do not give the real result")

    @property
    def x(self) -> Tensor:
        """The real value of its only input."""
        require(len(self.inputs) == 1, f"it has {len(self.inputs)} inputs")
        return self.outside[self.inputs[0]]

    @property
    def parameters(self) -> list[nn.Parameter]:
        """The parameters that its calls take."""
        return [value for value in self.outside.values() if isinstance(value, nn.Parameter)]

    @property
    def taken_from_outside(self) -> list[Tensor]:
        """The real tensors behind `outside`."""
        return [t for call in self.calls for t in call.operands if id(t) in self.outside]

    def origin(self, tensor: Tensor) -> int:
        """The id of the input from which its calls make `tensor`, or of that tensor itself."""
        for call in reversed(self.calls):
            if id(tensor) not in self.outside and any(tensor is each for each in call.results):
                tensor = next((t for t in call.operands if id(t) in self.run.reached), tensor)
        return id(tensor)

    def values(self, changed: dict[int, Tensor]) -> dict[int, Tensor]:
        """All its tensors by id, after a run in which those in `changed` have other values."""
        known = {key: value.clone() for key, value in (self.outside | changed).items()}
        for call in self.calls:
            results = call.run([known[id(operand)] for operand in call.operands])
            known |= zip(map(id, call.results), results, strict=True)
        return known

    def __call__(self, x: Tensor | None = None) -> Tensor:
        """Its result, with `x` in place of its first input."""
        return self.values({} if x is None else {self.inputs[0]: x})[self.last]
