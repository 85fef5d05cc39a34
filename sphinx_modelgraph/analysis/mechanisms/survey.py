"""A run as recognisers see it: what each tensor was made from, and what is known so far."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache, cached_property
from math import prod
from typing import Any, TypeVar

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.program import Origin
from sphinx_modelgraph.program.regions import Cutter

Found = TypeVar("Found")
#: The kinds of step that hand on all of a tensor's values, and those that move some about.
KEEPING = ("reshape", "cast", "copy", "dropout")
MOVING = (*KEEPING, "repeat", "slice", "pad", "shift")
#: The titles of torch's activations.
ACTIVATIONS = {
    title.lower(): title
    for titles in (
        "ReLU ReLU6 PReLU RReLU GELU SiLU ELU SELU CELU GLU Mish Sigmoid Tanh",
        "Hardswish Hardsigmoid Hardtanh Softplus Softsign",
    )
    for title in titles.split()
} | {"leaky_relu": "LeakyReLU"}
#: The kinds of mechanism that turn one tensor into another, as a layer does.
_LAYER_KINDS = ("norm", "activation", "softmax", "rotary", "adapter")


class MadeFrom(IntEnum):
    """What a tensor was made from. As a rule it takes the highest among its operands'."""

    CONSTANT = 0
    #: From parameters, and from no input.
    LEARNED = 1
    #: From inputs that are whole numbers or masks, before any layer has read them.
    INDICES = 2
    DATA = 3


@cache
def _made_from(origin: int) -> MadeFrom:
    is_looked_up = origin & Origin.INDICES and origin & Origin.WEIGHT
    if is_looked_up or origin & (Origin.REAL | Origin.NOISE):
        return MadeFrom.DATA
    if origin & Origin.INDICES:
        return MadeFrom.INDICES
    return MadeFrom.LEARNED if origin & Origin.WEIGHT else MadeFrom.CONSTANT


class Survey:
    """Operations are known by their position, as in a Flow."""

    def __init__(self, flow: Flow, is_strict: bool = False) -> None:
        self._is_strict = is_strict
        self.flow = flow
        self.nodes = flow.nodes
        self.program = program = flow.program
        self.steps = program.steps
        #: The common name of each operation, and "" for other nodes.
        self.names = [step.name for step in program.steps]
        #: The nodes of the blocks that take their mechanisms from an equal one.
        self.passed_over: set[int] = set()
        self.cutter = Cutter(program)
        self.inputs = [op for op in program.named("") if self.nodes[op].kind == "input"]
        #: What each node's result was made from.
        self.origins = [*map(_made_from, program.origins)]
        #: The tensors that an operation reads, weights too, in the order of its arguments.
        self.operands = program.sources.__getitem__
        #: The operands that carry the model's data.
        self.data = cache(lambda op: [t for t in flow.operands[op] if self.is_data(t[0])])
        # Every search asks these of the same operations.
        self.users, self._moved = cache(self._users), cache(self._moved_by)
        self.found: list[Mechanism] = []
        #: For each operation, the mechanisms that hold it, the innermost first.
        self.holders: dict[int, list[Mechanism]] = {}
        #: What `projection_at` has found so far.
        self.projections: dict[int, Any] = {}
        self._layers: dict[int, Mechanism] = {}
        self._entries = cache(lambda layer: self.entries(layer.ops))

    def attempt(self, look: Callable[..., Found], *candidate: object) -> Found | None:
        """What `look(survey, *candidate)` finds. An error costs the candidate, and fails a test."""
        try:
            return look(self, *candidate)
        except (LookupError, ArithmeticError, ValueError):
            # These come of operands or shapes that torch's own operations never have.
            if self._is_strict:
                raise
            return None

    def named(self, *names: str) -> list[int]:
        """The operations to search that have one of these names, in running order."""
        return [op for op in self.program.named(*names) if op not in self.passed_over]

    def add(self, mechanism: Mechanism) -> None:
        """Take in a finding that nests with the earlier ones."""
        self.found.append(mechanism)
        around = self.holders.get(mechanism.ops[0], ())
        enclosing = sum(len(other.ops) > len(mechanism.ops) for other in around)
        for op in mechanism.ops:
            holders = self.holders.setdefault(op, [])
            holders.insert(len(holders) - enclosing, mechanism)
        if mechanism.kind in _LAYER_KINDS:
            self._layers |= dict.fromkeys(mechanism.ops, mechanism)

    # What an operation takes and gives.

    def is_data(self, op: int) -> bool:
        """Whether a node's result carries the model's data."""
        return self.origins[op] is MadeFrom.DATA

    def is_noise(self, op: int) -> bool:
        """Whether a node's result is made from random numbers and constants alone."""
        return self.program.origins[op] == Origin.NOISE.value

    def is_given(self, op: int) -> bool:
        """Whether a node's result is made from any input, be it data or whole numbers."""
        return self.origins[op] >= MadeFrom.INDICES

    def given(self, op: int) -> list[Outlet]:
        """The operands that are made from any input."""
        return [tensor for tensor in self.flow.operands[op] if self.is_given(tensor[0])]

    def _users(self, op: int) -> tuple[int, ...]:
        """The operations that read a node's results, without those that lead nowhere."""
        names, is_live = self.names, self.is_live
        users = {user for user, _ in self.flow.users[op] if names[user] and is_live[user]}
        return tuple(sorted(users))

    def sole_user(self, op: int) -> int | None:
        """The operation that reads a node's results, if there is just one."""
        users = self.users(op)
        return users[0] if len(users) == 1 else None

    def shape(self, tensor: Outlet | int) -> tuple[int, ...]:
        """The sizes of a tensor, or of an operation's first result."""
        op, number = (tensor, 0) if isinstance(tensor, int) else tensor
        results = self.nodes[op].outputs
        return (results[number].shape or ()) if number < len(results) else ()

    def size(self, tensor: Outlet | int) -> int:
        """The number of elements in a tensor."""
        return prod(self.shape(tensor))

    def long_axes(self, tensor: Outlet | int) -> int:
        """The number of axes with more than one element."""
        return sum(size > 1 for size in self.shape(tensor))

    def dtype(self, tensor: Outlet | int) -> str:
        """Such as "float32"."""
        return self.flow.result((tensor, 0) if isinstance(tensor, int) else tensor).dtype or ""

    @cached_property
    def inputs_reaching(self) -> list[int]:
        """For each node, one bit for each input from which its data was made."""
        bits = [0] * len(self.nodes)
        for op, node in enumerate(self.nodes):
            if node.kind == "input":
                bits[op] = 1 << op
            for maker, _ in self.flow.operands[op]:
                bits[op] |= bits[maker]
        return bits

    @cached_property
    def is_live(self) -> list[bool]:
        """Whether each node leads to an output, or to a layer that has weights."""
        flow, program = self.flow, self.program
        if not program.outputs:
            return [True] * len(self.nodes)
        layers = (op for op in flow.steps if flow.stored[op] and flow.operands[op])
        return program.behind([*program.outputs, *layers])

    # Walking along the data.

    def is_move(self, op: int) -> bool:
        """Whether an operation only moves the values of one tensor about."""
        return op not in self._layers and self._moved(op) is not None

    def moved(self, op: int) -> Outlet | None:
        """The tensor whose values a move takes, or None if `op` is no move."""
        return None if op in self._layers else self._moved(op)

    def _moved_by(self, op: int) -> Outlet | None:
        name, operands = self.names[op], self.operands(op)
        if name == "cat":  # Joining to an empty tensor is how a cache takes its first entry.
            parts = [part for part in operands if self.size(part)]
            return parts[0] if len(parts) == 1 else None
        is_move = self.steps[op].kind in MOVING or name in ("setitem", "unfold")
        return operands[0] if is_move and operands and len(self.data(op)) <= 1 else None

    def before_moves(self, tensor: Outlet) -> Outlet:
        """The tensor from which this one was reshaped, cut or copied."""
        while earlier := self.moved(tensor[0]):
            tensor = earlier
        return tensor

    def keeps_values(self, op: int) -> bool:
        """Whether an operation hands on all the values of one tensor, as a reshape does."""
        earlier, kind = self.moved(op), self.steps[op].kind
        return earlier is not None and (kind in KEEPING or self.size(earlier) == self.size(op))

    def before_reshapes(self, tensor: Outlet) -> Outlet:
        """The earliest tensor that has all of this one's values and no others."""
        while self.keeps_values(tensor[0]):
            tensor = self.moved(tensor[0]) or tensor
        return tensor

    def after_moves(self, op: int) -> list[int]:
        """The operations that compute with a node's results, however these are moved first."""
        found: list[int] = []
        seen, todo = {op}, [op]
        while todo:
            for user in self.users(todo.pop()):
                if user not in seen:
                    seen.add(user)
                    (todo if self.is_move(user) else found).append(user)
        return sorted(found)

    def between(self, firsts: Iterable[int], lasts: Iterable[int]) -> list[int]:
        """The operations on any path from one of `firsts` to one of `lasts`, these included."""
        reached, todo = set(firsts), list(lasts)
        earliest, behind = min(reached), set(todo)
        while todo:
            for maker, _ in self.flow.operands[todo.pop()]:
                if maker >= earliest and maker not in behind:
                    behind.add(maker)
                    todo.append(maker)
        for op in sorted(behind):
            if any(maker in reached for maker, _ in self.flow.operands[op]):
                reached.add(op)
        return sorted(op for op in reached & behind if self.names[op])

    def is_closed(self, ops: Iterable[int], last: int) -> bool:
        """Whether other operations read none of these but `last`."""
        inside = set(ops)
        return all(user in inside for op in inside - {last} for user in self.users(op))

    # What earlier recognisers found.

    def holder(self, op: int, *kinds: str) -> Mechanism | None:
        """The outermost mechanism of one of these kinds that holds an operation."""
        for mechanism in reversed(self.holders.get(op, ())):
            if mechanism.kind in kinds:
                return mechanism
        return None

    def layer(self, op: int) -> Mechanism | None:
        """The hand-written layer, such as a norm, of which an operation is part."""
        return self._layers.get(op)

    def entries(self, ops: Iterable[int]) -> list[Outlet]:
        """The data that some operations take from outside."""
        inside = set(ops)
        found = (outlet for op in sorted(inside) for outlet in self.data(op))
        return list(dict.fromkeys(outlet for outlet in found if outlet[0] not in inside))

    def role(self, op: int) -> str:
        """An operation's common name, or "norm", "activation" and the like, however written."""
        if layer := self.layer(op):
            return layer.kind
        name = self.names[op]
        if self.steps[op].kind == "norm":
            return "norm"
        if name == "norm":
            return "length"
        return "activation" if name in ACTIVATIONS else name

    def activation(self, op: int) -> str:
        """The name of the activation of which an operation is part, or ""."""
        if layer := self.layer(op):
            return layer.title if layer.kind == "activation" else ""
        return ACTIVATIONS.get(self.names[op], "")

    def step_back(self, op: int) -> tuple[list[int], list[Outlet]]:
        """An operation, or the whole hand-written layer that it is part of, and the data for it."""
        if layer := self.layer(op):
            return layer.ops, self._entries(layer)
        return [op], self.data(op)

    def step_end(self, op: int) -> int:
        """An operation, or the last of the hand-written layer that it is part of."""
        layer = self.layer(op)
        return max(filter(self.is_live.__getitem__, layer.ops), default=op) if layer else op

    # Module calls, which bound a search but never name its result.

    @cached_property
    def _parents(self) -> dict[str, str | None]:
        return {call.id: call.parent for call in self.flow.graph.calls}

    def calls_around(self, op: int) -> list[str]:
        """The ids of the module calls in which an operation ran, the innermost first."""
        calls = [self.nodes[op].call_id]
        while calls[-1]:
            calls.append(self._parents.get(calls[-1]) or "")
        return calls

    def common_call(self, ops: Iterable[int]) -> str:
        """The id of the innermost module call in which all of `ops` ran."""
        first, *others = map(self.calls_around, {self.nodes[op].call_id: op for op in ops}.values())
        return next(call for call in first if all(call in other for other in others))
