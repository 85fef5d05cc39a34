"""Running one operation: for real where the data is there and small, else by its rehearsal.

A tensor is *hollow* when its values are unknown or off limits: it is on the meta device, is a
caller's weight, or was written from something hollow. The model is told that all of them are on
the CPU, so it takes the same path with and without weights, and its masks and positions stay real.
"""

import dataclasses
from typing import Any
from weakref import WeakSet

import torch
from msgspec import Struct
from torch import Tensor, nn

from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import (
    ORDINARY,
    Signature,
    call_with,
    is_dense,
    substituted,
    tensors_in,
)
from sphinx_modelgraph.tracing.running.blanks import blank_result, untouched_zeros, with_history
from sphinx_modelgraph.tracing.running.budget import Budget
from sphinx_modelgraph.tracing.running.devices import CPU, META
from sphinx_modelgraph.tracing.running.flops import unrehearsed_flops
from sphinx_modelgraph.tracing.running.guards import failure_is_caught, may_fail_by_values
from sphinx_modelgraph.tracing.running.improvising import improvised
from sphinx_modelgraph.tracing.running.operations import Operation, Role
from sphinx_modelgraph.tracing.running.rehearsal import (
    Blank,
    Effect,
    Obstacle,
    rehearse,
    rehearse_with,
)
from sphinx_modelgraph.tracing.running.storages import Backups, is_freed, storage_of
from sphinx_modelgraph.tracing.running.varying import selects_by_mask, with_varied_masks
from sphinx_modelgraph.tracing.running.wrappers import wrapped_tensors

#: In a weightless run, a result with more elements than this is not computed. A mask of 4096×4096
#: is, as the model may look at it, or keep it in a global cache.
MAX_REAL_SIZE = 2**24
_MAX_REAL_FLOPS = 10**8
#: The most elements that are allocated to try a single operation on the CPU.
_MAX_TRIAL_SIZE = 2**26
#: From this many bytes, zeros are not written out.
_LARGE_ZEROS = 2**18
#: From this many bytes, a result counts towards the memory limit.
_COUNTED = 2**12
_APPLIES_PYTHON = frozenset({"apply_", "map_", "map2_"})
_NO_OPERANDS = Effect()
_VIEW = Effect(viewed={0})


class NeedsValues(BaseException):
    """Only a run with real weights can go on. It passes a model's own `except Exception`."""


class Executed(Struct):
    """An operation that ran: what it returned, the tensors that it was given, and what it did."""

    result: Any
    operands: list[Tensor]
    effect: Effect
    signature: Signature


class Executor:
    """Runs the operations of one build or one run."""

    def __init__(
        self,
        weightless: bool,
        improvise: bool = False,
        keep_history: bool = False,
        max_size: int = MAX_REAL_SIZE,
        budget: Budget | None = None,
        backups: Backups | None = None,
        vary_masks: bool = False,
    ) -> None:
        self.weightless = weightless
        #: Make up the choices of a router, as there is no room for a run with weights.
        self._improvise = improvise
        #: Give results their autograd nodes, which takes a second run of each operation.
        self._keep_history = keep_history
        #: Change the masks that select items, to learn which sizes depend on them.
        self._vary_masks = vary_masks
        self._max_size = max_size
        self.budget = budget or Budget(DEFAULT_MAX_MEMORY)
        self.backups = backups or Backups()
        self._discarded: WeakSet[Any] = WeakSet()
        #: How many operations have been started.
        self.started = 0
        #: The operations whose failure, which depends on values, the model would catch.
        self.guarded: list[str] = []
        #: Set once values were needed, in case the model swallows the exception.
        self.refusal: NeedsValues | None = None
        #: The last error that a run with weights would meet as well.
        self.certain_error: BaseException | None = None

    def discard(self, tensor: Tensor) -> None:
        """Never read or write the data of `tensor` or its views again."""
        if not tensor.is_meta and (storage := storage_of(tensor)) is not tensor:
            self._discarded.add(storage)
        for inner in wrapped_tensors(tensor):
            self.discard(inner)

    def is_hollow(self, tensor: Tensor) -> bool:
        """Whether the values of `tensor` cannot be used."""
        if tensor.is_meta:
            return True
        if type(tensor) not in ORDINARY and any(map(self.is_hollow, wrapped_tensors(tensor))):
            return True
        storage = storage_of(tensor)
        return not isinstance(storage, Tensor) and storage in self._discarded

    def run(
        self, op: Operation, args: Any, kwargs: dict[str, Any], below_autograd: bool = False
    ) -> Executed:
        """Run `op`, or raise NeedsValues."""
        if below_autograd:
            # Autograd has already seen this call, and will mark the result itself.
            with torch.no_grad():
                return self.run(op, args, kwargs)
        self.started += 1
        with internals.unobserved():
            signature = Signature(args, kwargs)
            if self._vary_masks and selects_by_mask(op, signature.operands):
                args = with_varied_masks(op, args)
                signature = Signature(args, kwargs)
            operands = signature.operands
            is_view = len(operands) == 1 and self._is_cheap_view(op, operands[0])
            if not is_view:
                hollow = {n for n, operand in enumerate(operands) if self.is_hollow(operand)}
                effect = self._effect(op, args, kwargs, signature, hollow)
                if op.name == "_nested_view_from_jagged":
                    # Torch passes a meta tensor along, only to select the kernel.
                    hollow = {number for number in hollow if not operands[number].is_nested}
                real = self._can_run(effect, hollow)
        if is_view:
            return Executed(self._really(op, args, kwargs), operands, _VIEW, signature)
        outcome = Executed(None, operands, effect, signature)
        if may_fail_by_values(op.name, len(operands)) and failure_is_caught(op.name):
            self.guarded.append(op.name)
            if not (real or self._improvise):
                raise self._refuse(op, "the model catches the error that some values cause")
        if real:
            self.prepare(op, operands, effect)
        if op.role == Role.REBIND and hollow:
            result = self._rebind(op, operands)
        elif (
            real
            and self.weightless
            and effect.memory >= _LARGE_ZEROS
            and _makes_plain_zeros(op, kwargs, operands)
        ):
            # A recurrent state starts as megabytes of zeros, which a weightless run never reads.
            with internals.unobserved():
                result = untouched_zeros(effect.result, effect.memory)
        elif real and hollow:
            lenders = [_cpu_like(t) if n in hollow else t for n, t in enumerate(operands)]
            result = call_with(op.function, args, kwargs, lenders)
        elif real:
            result = self._really(op, args, kwargs)
        else:
            result = self._without_data(op, args, kwargs, outcome, hollow)
        if real and (effect.memory >= _COUNTED or effect.obstacle):
            with internals.unobserved():
                self.budget.hold(t for t in tensors_in(result) if not any(t is o for o in operands))
        if effect.flops is None:
            flops = unrehearsed_flops(op, args, kwargs, operands, result)
            outcome.effect = dataclasses.replace(effect, flops=flops)
        outcome.result = result
        return outcome

    def prepare(self, op: Operation, operands: list[Tensor], effect: Effect) -> None:
        """Check that an operation can really run, and be ready to undo what it writes."""
        with internals.unobserved():
            if not self.weightless:
                self.budget.require(effect.memory, f"the result of {op.name}")
            if op.role == Role.EXPORT:
                # Code outside torch may write through what it gets.
                self.backups.before_use(operands, operands)
                return
            self.backups.before_use(operands, [operands[number] for number, _ in effect.writes])
            used = effect.reads.union(number for number, _ in effect.writes)
            if op.role == Role.COMPUTE and any(is_freed(operands[number]) for number in used):
                raise RuntimeError(f"{op.name} got a tensor whose storage has been freed")

    def _is_cheap_view(self, op: Operation, operand: Tensor) -> bool:
        if op.role == Role.RESHAPE:
            is_small = operand.numel() <= self._max_size
            return operand.is_meta or (is_small and not self.is_hollow(operand))
        return op.role == Role.VIEW

    def _effect(
        self, op: Operation, args: Any, kwargs: Any, signature: Signature, hollow: set[int]
    ) -> Effect:
        operands = signature.operands
        if op.role in (Role.EXPORT, Role.GRADIENT, Role.REBIND):
            flops = None if op.role == Role.GRADIENT else 0
            return Effect(reads=set(range(len(operands))), flops=flops, obstacle=Obstacle.VALUES)
        if op.name in _APPLIES_PYTHON:
            # These call a Python function on each element, and no kernel shows that.
            reads = set(range(len(operands)))
            return Effect(reads=reads, writes=[(0, None)], flops=None, obstacle=Obstacle.VALUES)
        if not operands and op.role != Role.FACTORY:
            return _NO_OPERANDS
        effect = rehearse(op, args, kwargs, signature)
        if effect.obstacle in (Obstacle.VALUES, Obstacle.ERROR):
            # Masks, indices and lengths that are known decide sizes without the weights.
            known = [n for n, t in enumerate(operands) if n not in hollow and _is_index(t)]
            if 0 < len(known) < len(operands):
                second = rehearse_with(op, args, kwargs, operands, known)
                return effect if second.obstacle else second
        return effect

    def _can_run(self, effect: Effect, hollow: set[int]) -> bool:
        if hollow and not (
            hollow.isdisjoint(effect.reads)
            and hollow.isdisjoint(effect.viewed)
            and hollow.isdisjoint(number for number, _ in (*effect.writes, *effect.reshapes))
        ):
            return False
        return not self.weightless or (
            effect.size <= self._max_size
            and (effect.flops or 0) <= _MAX_REAL_FLOPS
            and self.budget.affords(effect.memory)
        )

    def _really(self, op: Operation, args: Any, kwargs: dict[str, Any]) -> Any:
        if op.name in ("numpy", "array", "dlpack", "to_dlpack"):
            # Gradients are on only for our sake, and these refuse a tensor that has them.
            args = (args[0].detach(), *args[1:])
        try:
            return op.function(*args, **kwargs)
        except Exception as error:
            # The layouts that meta kernels choose are not always those of the CPU.
            if not self.weightless or "stride" not in str(error):
                self.certain_error = error
            raise

    def _rebind(self, op: Operation, operands: list[Tensor]) -> Any:
        """A tensor cannot change its device, so give it blank memory on its own."""
        if len(operands) != 2:
            raise self._refuse(op, "")
        target, source = operands
        if target.is_meta != source.is_meta:
            source = source.to(META) if target.is_meta else _cpu_like(source)
            self.discard(source)
        return op.function(target, source)

    def _without_data(
        self, op: Operation, args: Any, kwargs: Any, planned: Executed, hollow: set[int]
    ) -> Any:
        operands, effect = planned.operands, planned.effect
        if op.name == "data_ptr" and isinstance(operands[0], nn.Parameter):
            # Code compares these to find tied weights, and on the meta device all are 0.
            return id(storage_of(operands[0])) + operands[0].storage_offset()
        if torch.jit.is_tracing() or torch.compiler.is_compiling():
            raise self._refuse(op, "the model records a program of its own")
        if self._improvise:
            made_up = improvised(op, args, kwargs, operands, effect, hollow)
            for tensor in tensors_in(made_up):
                if tensor.is_floating_point():
                    self.discard(tensor)
            if made_up is not None:
                return made_up
        if effect.obstacle is Obstacle.ERROR:
            effect = self._tried_on_cpu(op, args, kwargs, planned, hollow)
        if effect.obstacle:
            raise self._refuse(op, effect.error if effect.obstacle is Obstacle.FOREIGN else "")
        if torch.is_autocast_enabled("cpu") and not self._improvise:
            raise self._refuse(op, "autocast does not apply to the meta device")
        for number, _ in effect.writes:
            self.discard(operands[number])
        in_transform = internals.in_transform()
        if self._keep_history and not in_transform:
            return with_history(op, args, kwargs, operands, effect)
        if in_transform or not ORDINARY.issuperset(map(type, operands)):
            if any(wrapped_tensors(t) and not isinstance(t, nn.Parameter) for t in operands):
                raise self._refuse(op, "a tensor subclass computes it")
            # Only the operation itself gives its result the right wrapper or subclass.
            moved = [operand.to(META) for operand in operands]
            result = call_with(op.function, args, kwargs, moved)
            return operands[0] if moved and result is moved[0] else result
        return blank_result(effect, operands)

    def _tried_on_cpu(
        self, op: Operation, args: Any, kwargs: Any, planned: Executed, hollow: set[int]
    ) -> Effect:
        """Tell a wrong argument, which raises here in torch's usual words, from a gap in meta."""
        operands, effect = planned.operands, planned.effect
        # A sparse operand, such as a graph's adjacency, can take part if its values are known.
        if not all(
            _is_plain(t) or (n not in hollow and not t.is_nested) for n, t in enumerate(operands)
        ):
            return effect
        if sum(operand.numel() for operand in filter(is_dense, operands)) > _MAX_TRIAL_SIZE:
            raise RuntimeError(effect.error)
        trial = [_zeros_like(t) if n in hollow else t.clone() for n, t in enumerate(operands)]
        try:
            result = call_with(op.function, args, kwargs, trial)
        except Exception as error:
            # Zeros are no fair trial of what takes lengths or inverts a matrix.
            if all(operands[n].is_floating_point() for n in hollow) and "linalg" not in str(error):
                self.certain_error = error
                raise
            return effect
        if effect.writes or not all(map(_is_plain, tensors_in(result))):
            return effect
        blanks = substituted(result, Blank.of)
        return dataclasses.replace(effect, result=blanks, obstacle=None)

    def _refuse(self, op: Operation, reason: str) -> NeedsValues:
        detail = f" ({reason.splitlines()[0][:120]})" if reason else ""
        self.refusal = NeedsValues(f"{op.name} needs real values{detail}")
        return self.refusal


def _makes_plain_zeros(op: Operation, kwargs: dict[str, Any], operands: list[Tensor]) -> bool:
    if op.name not in ("zeros", "zeros_like", "new_zeros") or not kwargs.keys() <= {
        "dtype",
        "device",
    }:
        return False
    plain = all(type(operand) is Tensor for operand in operands)
    return plain and str(kwargs.get("device")) != "meta" and not internals.in_transform()


def _is_plain(tensor: Tensor) -> bool:
    return is_dense(tensor) and not tensor.is_quantized


def _is_index(tensor: Tensor) -> bool:
    integral = not (tensor.is_floating_point() or tensor.is_complex())
    return integral and _is_plain(tensor) and not internals.is_wrapped(tensor)


def _zeros_like(tensor: Tensor) -> Tensor:
    """Most trials fail before they read anything, so large zeros are not written out."""
    size = tensor.numel() * tensor.element_size()
    if size < _LARGE_ZEROS or not tensor.is_contiguous():
        return _cpu_like(tensor).zero_()
    return untouched_zeros(Blank.of(tensor), size)


def _cpu_like(tensor: Tensor) -> Tensor:
    """Memory that is never touched costs nothing, but a huge request may still be refused."""
    if tensor.numel() > 16 * _MAX_TRIAL_SIZE:
        return torch.empty((), dtype=tensor.dtype, device=CPU).expand(tensor.shape)
    return torch.empty_like(tensor, device=CPU)
