"""Finds out what an operation reads, writes, returns and costs, without computing it.

A *rehearsal* runs the operation on meta tensors that have the sizes, strides and dtypes of its
operands, and watches the kernels that it calls. The answer is cached, because torch's meta kernels
are slow Python. Runs with and without weights both take their edges and costs from rehearsals,
which is why they agree.
"""

import enum
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import (
    Signature,
    call_with,
    is_dense,
    substituted,
    tensors_in,
)
from sphinx_modelgraph.tracing.running.devices import META
from sphinx_modelgraph.tracing.running.flops import composite_flops, is_free, kernel_flops
from sphinx_modelgraph.tracing.running.kernels import Kernel, borrows_shape, kernel_facts
from sphinx_modelgraph.tracing.running.operations import Operation, Role
from sphinx_modelgraph.tracing.running.shortcuts import predicted, run_on_meta

_MAX_REMEMBERED = 50_000
_RECURRENT = frozenset({"lstm", "gru", "rnn_tanh", "rnn_relu"})


class MemoryRegion(NamedTuple):
    """Part of a tensor's memory. `offset` counts elements from the tensor's own first one."""

    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Blank:
    """Describes a tensor that an operation returns: a new one, or a view of operand `operand`."""

    region: MemoryRegion
    dtype: torch.dtype
    operand: int | None = None
    #: It is the operand itself.
    same: bool = False

    @classmethod
    def of(cls, tensor: Tensor) -> "Blank":
        """A new tensor like this one."""
        return cls(MemoryRegion(tuple(tensor.shape), tensor.stride()), tensor.dtype)


class Obstacle(enum.Enum):
    """Why a rehearsal failed."""

    #: The result's size, or a Python result, depends on the data.
    VALUES = enum.auto()
    #: An operator from outside torch cannot run without data.
    FOREIGN = enum.auto()
    #: The arguments are wrong, or a built-in kernel cannot run on the meta device.
    ERROR = enum.auto()


@dataclass(slots=True)
class Effect:
    """What an operation does. Operands are numbered as `Signature` finds them."""

    #: The result, with a Blank for each tensor.
    result: Any = None
    #: Operands whose data is computed with. Being viewed or overwritten is no read.
    reads: set[int] = field(default_factory=set)
    #: Written operands, each with the part written, or None for all of it.
    writes: list[tuple[int, MemoryRegion | None]] = field(default_factory=list)
    #: Operands whose sizes or strides change.
    reshapes: list[tuple[int, MemoryRegion]] = field(default_factory=list)
    #: Operands that a result is a view of.
    viewed: set[int] = field(default_factory=set)
    #: Elements and bytes in the largest new result.
    size: int = 0
    memory: int = 0
    flops: int | None = 0
    random: bool = False
    #: Set when `result` is unknown. The other fields then err on the side of more flow.
    obstacle: Obstacle | None = None
    error: str = ""
    #: The outcome is that of these operands' values, not only of their shapes.
    by_values: bool = False
    #: The operands whose values were enough to decide it, if some were.
    known: Collection[int] = ()


_remembered: dict[Any, Effect] = {}


def rehearse(op: Operation, args: Any, kwargs: dict[str, Any], signature: Signature) -> Effect:
    """The effect of calling `op`. The caller must not change it."""
    if not signature.reusable:
        return rehearse_with(op, args, kwargs, signature.operands)
    key = (op.function, signature.key, torch.get_default_dtype(), torch.is_autocast_enabled("cpu"))
    effect = _remembered.get(key)
    if effect is None:
        operands = signature.operands
        effect = _predict(op, args, kwargs, operands) or rehearse_with(op, args, kwargs, operands)
        # An operator may be given a meta kernel later on.
        if effect.obstacle is not Obstacle.FOREIGN:
            if len(_remembered) >= _MAX_REMEMBERED:
                _remembered.clear()
            _remembered[key] = effect
    return effect


def _predict(op: Operation, args: Any, kwargs: Any, operands: list[Tensor]) -> Effect | None:
    """The effect of a convolution or another very common layer, worked out with no rehearsal."""
    if not (args and operands and args[0] is operands[0]):
        return None
    if (time_axis := time_axis_of(op, args, kwargs)) is not None:
        return _extrapolated(op, args, operands, time_axis)
    if (found := predicted(op.function, args, kwargs)) is None:
        return None
    result, flops = found
    effect = Effect(Blank.of(result), reads=set(range(len(operands))), flops=flops)
    if result is operands[0]:
        effect.result = Blank(effect.result.region, result.dtype, operand=0, same=True)
        effect.writes, effect.viewed = [(0, None)], {0}
    else:
        effect.size, effect.memory = result.numel(), result.numel() * result.element_size()
    return effect


def time_axis_of(op: Operation, args: Any, kwargs: Any) -> int | None:
    """The axis along which a recurrent layer steps through a padded batch; None for other calls."""
    if op.name not in _RECURRENT or kwargs or len(args) != 9 or type(args[8]) is not bool:
        return None
    return int(args[8]) if args[0].dim() == 3 else None


def _extrapolated(
    op: Operation, args: Any, operands: list[Tensor], time_axis: int
) -> Effect | None:
    """The effect of a recurrent layer, from two of its steps: its meta kernel loops over all."""
    if (steps := args[0].shape[time_axis]) <= 2:
        return None
    short = _meta_like(args[0]).narrow(time_axis, 0, 2)
    effect = rehearse_with(op, (short, *args[1:]), {}, [short, *operands[1:]])
    if effect.obstacle or effect.flops is None:
        return None
    first, *states = effect.result
    shape = (steps, first.region.shape[1 - time_axis], first.region.shape[2])
    output = torch.empty(shape, dtype=first.dtype, device=META).transpose(0, time_axis)
    effect.result, effect.flops = (Blank.of(output), *states), effect.flops * steps // 2
    effect.size = max(effect.size, output.numel())
    effect.memory = max(effect.memory, output.numel() * output.element_size())
    return effect


def rehearse_with(
    op: Operation,
    args: Any,
    kwargs: dict[str, Any],
    operands: list[Tensor],
    real: Collection[int] = (),
) -> Effect:
    """Rehearse without the cache. The operands numbered in `real`, such as indices, keep values."""
    effect = Effect(reads=set(real), by_values=bool(real), known=real)
    if op.role == Role.IMPORT or not operands or "device" in kwargs:
        kwargs = {**kwargs, "device": META}
    probe = _KernelWatcher(effect)
    try:
        # In inference mode, torch would not break `linear` and its like down into their kernels.
        with torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext():
            doubles = [
                operand.detach().clone() if index in real else _meta_like(operand)
                for index, operand in enumerate(operands)
            ]
            probe.watch(doubles)
            # A meta kernel may import torch's compiler, which tries a function mode as it loads.
            with probe, internals.FunctionModesEnabled():
                result = call_with(op.function, args, kwargs, doubles)
        if not all(map(is_dense, tensors_in(result))):
            raise NotImplementedError("A sparse or nested result has no stand-in.")
    except Exception as error:
        return _failed(op, kwargs, operands, probe, error)
    effect.result = substituted(result, probe.blank)
    effect.flops = composite_flops(op.name, doubles, effect.flops)
    if op.imports:
        # Tensors in a list are read one number at a time, which the meta device skips.
        effect.reads |= set(range(op.form == "method", len(operands))) - effect.viewed
    for index, (operand, double) in enumerate(zip(operands, doubles, strict=True)):
        if double.shape != operand.shape or (
            index not in real and double.stride() != operand.stride()
        ):
            effect.reshapes.append((index, _region(double)))
    return effect


def decides_sizes(op: Operation, args: Any, effect: Effect) -> bool:
    """Whether the values of the operands decide the size of the result."""
    if op.name != "getitem" or not effect.by_values:
        return effect.by_values and not effect.writes
    # The value of `i` in `x[i]` decides no size. That of a mask or a slice's bound does.
    indices = args[1] if isinstance(args[1], tuple) else (args[1],)
    bounds = [(i.start, i.stop, i.step) for i in indices if isinstance(i, slice)]
    masks = [i for i in tensors_in(indices) if i.dtype in (torch.bool, torch.uint8)]
    return bool(masks or tensors_in(bounds))


def _meta_like(tensor: Tensor) -> Tensor:
    """A tensor with the sizes, strides and dtype of `tensor`, and no data."""
    if tensor.layout is not torch.strided:
        raise NotImplementedError(f"A tensor of layout {tensor.layout} has no stand-in.")
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def _region(tensor: Tensor) -> MemoryRegion:
    return MemoryRegion(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def _failed(
    op: Operation,
    kwargs: dict[str, Any],
    operands: list[Tensor],
    probe: "_KernelWatcher",
    error: Exception,
) -> Effect:
    kernel, text = probe.failing, str(error)
    if kernel is not None and not kernel.builtin:
        dynamic = kernel.needs_values or "data-dependent" in text
        obstacle = Obstacle.VALUES if dynamic else Obstacle.FOREIGN
    elif (kernel is not None and kernel.needs_values) or "meta tensor" in text.lower():
        obstacle = Obstacle.VALUES
    else:
        obstacle = Obstacle.ERROR
    written = {index for index, _ in probe.effect.writes} | ({0} if op.in_place else set())
    outs = {id(tensor) for tensor in tensors_in(kwargs.get("out"))}
    written |= {index for index, operand in enumerate(operands) if id(operand) in outs}
    is_known = not (
        obstacle is Obstacle.FOREIGN or isinstance(op.function, internals.HigherOrderOperator)
    )
    free = is_known and is_free(op.name)
    lenders = {0} if borrows_shape(op.name) and obstacle is not Obstacle.FOREIGN else set()
    return Effect(
        reads={n for n, operand in enumerate(operands) if id(operand) not in outs} - lenders,
        writes=[(index, None) for index in sorted(written) if index < len(operands)],
        flops=0 if free else None,
        obstacle=obstacle,
        error=text,
        # A quantized layer cannot run without data, but its sizes do not depend on it.
        by_values=obstacle is Obstacle.VALUES and not op.name.startswith("quantized_"),
    )


class _KernelWatcher(internals.DispatchMode):
    """Fills an Effect from the kernels that run."""

    def __init__(self, effect: Effect) -> None:
        super().__init__()
        self.effect = effect
        self.failing: Kernel | None = None

    def watch(self, doubles: list[Tensor]) -> None:
        self._doubles = doubles
        self._numbers = {id(double.untyped_storage()): n for n, double in enumerate(doubles)}

    def _number(self, tensor: Tensor) -> int | None:
        if tensor.layout is not torch.strided:
            return None
        return self._numbers.get(id(tensor.untyped_storage()))

    def blank(self, tensor: Tensor) -> Blank:
        number = self._number(tensor)
        if number is None:
            self.effect.size = max(self.effect.size, tensor.numel())
            self.effect.memory = max(self.effect.memory, tensor.numel() * tensor.element_size())
            return Blank.of(tensor)
        self.effect.viewed.add(number)
        return Blank(_region(tensor), tensor.dtype, number, tensor is self._doubles[number])

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        kernel = self.failing = kernel_facts(func)
        if kernel.moves_no_data:
            result = func(*args, **kwargs)
        else:
            signature = Signature(args, kwargs)
            written = self._note_access(kernel, args, kwargs, signature.operands)
            result = run_on_meta(func, kernel, args, kwargs, signature)
            for tensor in written:
                self._narrow_write(tensor)
            flops, so_far = kernel_flops(func, args, kwargs, result), self.effect.flops
            self.effect.flops = None if flops is None or so_far is None else so_far + flops
            self.effect.random |= kernel.random
        self.failing = None
        return result

    def _note_access(
        self, kernel: Kernel, args: Any, kwargs: dict[str, Any], operands: list[Tensor]
    ) -> list[Tensor]:
        """Note the reads, and all of each written operand, in case the kernel fails."""
        written: list[Tensor] = []
        unread = [id(operands[0])] if kernel.borrows_shape else []
        for position, name, overwrites in kernel.writes:
            targets = tensors_in(args[position] if position < len(args) else kwargs.get(name))
            written += [target for target in targets if self._number(target) is not None]
            unread += map(id, targets) if overwrites else ()
        for operand in operands:
            if id(operand) in unread:
                unread.remove(id(operand))
            elif (number := self._number(operand)) is not None:
                self.effect.reads.add(number)
        self.effect.writes += [(self._numbers[id(t.untyped_storage())], None) for t in written]
        return written

    def _narrow_write(self, tensor: Tensor) -> None:
        number = self._numbers[id(tensor.untyped_storage())]
        if tensor.numel() != self._doubles[number].numel():
            self.effect.writes.remove((number, None))
            self.effect.writes.append((number, _region(tensor)))
