"""A trial run, which follows each input through the model to tell which one is at fault."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.tracing.attempts import Attempt
from sphinx_modelgraph.tracing.recording.calls import CallStack
from sphinx_modelgraph.tracing.recording.containers import leaves
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.runs import ModelRun
from sphinx_modelgraph.tracing.running.arguments import tensors_in
from sphinx_modelgraph.tracing.running.execution import Executed
from sphinx_modelgraph.tracing.running.operations import Operation, Role
from sphinx_modelgraph.tracing.working_out.guesses import Guess, entry_slot


class EmptyTensor(TraceError):
    """The model ran, but on nothing, as when it cuts off more steps than the input has."""


class InputTrial(Observer):
    """One weightless run on a guess."""

    def __init__(self, guess: Guess) -> None:
        self.guess = guess
        #: The slots that each tensor was computed from.
        self._origins = WeakIdKeyDictionary()
        #: The value that each slot was given.
        self._given: dict[str, Any] = {}
        #: Whether values have decided a size. An empty tensor may then be as it should.
        self._has_data_sizes = False
        self._has_empty_layer = False
        #: How many operations have run.
        self.progress = 0
        #: The tensors of the last operation, if that raised.
        self.failed_operands: list[Tensor] = []

    def run(self, attempt: Attempt) -> None:
        """Raises RunFailed, NeedsValues or a TraceError, unless the model runs."""
        attempt.observe(self._record, self.guess.named_sizes())

    def origins(self, value: Any) -> frozenset[str]:
        """The slots that a tensor, or a list of tensors, was computed from."""
        return frozenset().union(*[self._origins.get(tensor, ()) for tensor in tensors_in(value)])

    def slot_of(self, value: Any) -> str | None:
        """The slot that was given this very tensor or container."""
        if not isinstance(value, Tensor | dict | list):
            return None
        return next((slot for slot, given in self._given.items() if given is value), None)

    def doubtful_slots(self) -> tuple[str, ...]:
        """The later slots that may be why the last operation needed values.

        One that is too large has no values, and floats may have come where indices were due.
        """
        unfit = (t for t in self.failed_operands if t.is_meta or t.is_floating_point())
        alone = {self.origins(tensor) for tensor in unfit if not tensor.requires_grad}
        return tuple(slot for slot in list(self.guess.forms)[1:] if frozenset({slot}) in alone)

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Executed, hidden: bool) -> Any:
        result, operands, effect = outcome.result, outcome.operands, outcome.effect
        self.failed_operands = []
        self.progress += 1
        self._has_data_sizes |= effect.by_values or op.role == Role.EXPORT
        if origins := self.origins(operands):
            for tensor in (*tensors_in(result), *(operands[n] for n, _ in effect.writes)):
                self._origins[tensor] = origins
            if any(isinstance(operand, nn.Parameter) for operand in operands):
                self._has_empty_layer |= any(map(self._is_empty, operands))
        return result

    def failed(self, operands: list[Tensor]) -> None:
        self.failed_operands = operands

    def _record(self, run: ModelRun) -> None:
        named = dict(zip(self.guess.positional, run.args, strict=False)) | run.kwargs
        self._given = dict(_slots(named))
        for slot, value in self._given.items():
            for tensor in tensors_in(value):
                self._origins[tensor] = frozenset({slot})
        stack = run.stack = CallStack(run.inventory.modules)
        with stack.watching():
            result = Interceptor(run.executor, self, stack).call(run.call, run.args, run.kwargs)
        if self._has_empty_layer or any(self._is_empty(leaf.tensor) for leaf in leaves(result)):
            raise EmptyTensor("the input is too small: the model makes an empty tensor of it.")

    def _is_empty(self, tensor: Tensor) -> bool:
        return not self._has_data_sizes and tensor in self._origins and tensor.numel() == 0


def _slots(entries: Mapping[str, Any], owner: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in entries.items():
        yield (slot := entry_slot(owner, key)), value
        if isinstance(value, dict):
            yield from _slots(value, slot)
