"""Finds out what an operation leaves to the backward pass, without computing or running either.

The operation runs on meta tensors that need gradients where its operands do. Autograd then says
which tensors it keeps, and each product costs once more for each factor that gets a gradient.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from msgspec import Struct
from torch import Tensor
from torch.nn import functional as F

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import Signature, call_with, tensors_in
from sphinx_modelgraph.tracing.running.devices import META
from sphinx_modelgraph.tracing.running.flops import (
    attention_backward_flops,
    composite_backward_flops,
    kernel_backward_flops,
)
from sphinx_modelgraph.tracing.running.operations import Operation
from sphinx_modelgraph.tracing.running.patching import patched
from sphinx_modelgraph.tracing.running.rehearsal import Effect, time_axis_of
from sphinx_modelgraph.tracing.running.shortcuts import Shortcuts

_MAX_REMEMBERED = 50_000
#: A fused attention kernel keeps one float32 for each query, from which it recomputes the softmax.
_BYTES_PER_QUERY = 4


class BackwardEffect(Struct):
    """What the backward pass of one operation costs, and what it needs."""

    flops: int | None = 0
    #: The numbers of the operands and results that are kept.
    operands: set[int] = set()
    results: set[int] = set()
    #: Bytes in the kept tensors that the model never sees, such as a dropout's mask.
    scratch: int = 0


_remembered: dict[Any, tuple[BackwardEffect | None]] = {}


def rehearse_backward(
    op: Operation,
    args: Any,
    kwargs: dict[str, Any],
    signature: Signature,
    effect: Effect,
    needs: tuple[bool, ...],
) -> BackwardEffect | None:
    """The effect of a call whose operands `needs` gradients or not; None if it cannot be told."""
    if found := _predicted(op, args, effect, needs):
        return found
    if not signature.reusable or effect.known:
        return _rehearsed(op, args, kwargs, effect, needs)
    # Self-attention takes a shorter way where its three operands are one tensor.
    identities = list(map(id, signature.operands))
    key = (op.function, signature.key, needs, tuple(map(identities.index, identities)))
    if (known := _remembered.get(key)) is None:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        known = _remembered[key] = (_extrapolated(op, args, kwargs, effect, needs),)
    return known[0]


def _predicted(
    op: Operation, args: Any, effect: Effect, needs: tuple[bool, ...]
) -> BackwardEffect | None:
    """The effect of the commonest operations, whose rehearsals would slow every trace down."""
    if op.name in ("add", "add_", "cat") and not isinstance(op.function, internals.OpOverload):
        return BackwardEffect()
    if op.function is F.relu:
        return BackwardEffect(results={0})
    if op.function is F.batch_norm:  # The statistics that it keeps too are next to nothing.
        return BackwardEffect(operands=set(range(len(needs))))
    if op.function is F.conv2d and len(args) == 7 and type(args[4]) is tuple and effect.flops:
        return BackwardEffect(effect.flops * (needs[0] + needs[1]), operands={0, 1})
    return None


def _extrapolated(
    op: Operation, args: Any, kwargs: dict[str, Any], effect: Effect, needs: tuple[bool, ...]
) -> BackwardEffect | None:
    """A recurrent layer is rehearsed for two and three steps, and anything else as it is."""
    axis = time_axis_of(op, args, kwargs)
    if axis is None or (more := args[0].shape[axis] - 2) <= 1:
        return _rehearsed(op, args, kwargs, effect, needs)
    shortened = ((args[0].detach().narrow(axis, 0, steps), *args[1:]) for steps in (2, 3))
    two, three = (_rehearsed(op, short, kwargs, effect, needs) for short in shortened)
    if two is None or three is None or two.flops is None or three.flops is None:
        return None
    two.flops += more * (three.flops - two.flops)
    two.scratch += more * (three.scratch - two.scratch)
    return two


def _rehearsed(
    op: Operation, args: Any, kwargs: dict[str, Any], effect: Effect, needs: tuple[bool, ...]
) -> BackwardEffect | None:
    operands, watcher = Signature(args, kwargs).operands, _Watcher()
    written = {id(operands[number]) for number, _ in effect.writes}
    try:
        # Besides gradients, this turns autograd back on for a kernel that TorchScript called.
        with torch.inference_mode(False), torch.enable_grad():
            by_identity = {
                id(operand): operand
                if n in effect.known
                else _double(operand, needs[n], id(operand) in written)
                for n, operand in enumerate(operands)
            }
            doubles = [by_identity[id(operand)] for operand in operands]
            with watcher.watching():
                function = watcher.attend if op.function is _ATTENTION else op.function
                result = call_with(function, args, kwargs, doubles)
    except (RuntimeError, NotImplementedError):  # It has no derivative, or no meta kernel.
        return None
    flops = composite_backward_flops(op.name, doubles, effect.flops, watcher.flops)
    found = BackwardEffect(flops, scratch=watcher.scratch)
    kept = {id(storage): storage for storage in (t.untyped_storage() for t in watcher.kept)}
    for numbers, tensors in ((found.operands, doubles), (found.results, tensors_in(result))):
        numbers.update(n for n, t in enumerate(tensors) if id(t.untyped_storage()) in kept)
    seen = {id(tensor.untyped_storage()) for tensor in (*doubles, *tensors_in(result))}
    found.scratch += sum(storage.nbytes() for key, storage in kept.items() if key not in seen)
    return found


def _double(tensor: Tensor, needs_gradient: bool, is_written: bool) -> Tensor:
    shape, stride, dtype = tensor.shape, tensor.stride(), tensor.dtype
    leaf = torch.empty_strided(
        shape, stride, dtype=dtype, device=META, requires_grad=needs_gradient
    )
    # Autograd refuses a write to a leaf.
    return leaf.clone() if is_written and needs_gradient else leaf


_ATTENTION = F.scaled_dot_product_attention


class _Watcher(Shortcuts):
    """Collects what autograd keeps, and adds up the cost of each kernel's derivative."""

    def __init__(self) -> None:
        super().__init__()
        self.flops: int | None = 0
        self.kept: list[Tensor] = []
        self.scratch = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        # The name is patched for `nn.MultiheadAttention`, which is one operation with one inside.
        with (
            torch.autograd.graph.saved_tensors_hooks(self.kept.append, lambda packed: packed),
            patched(F, "scaled_dot_product_attention", self.attend),
            internals.FunctionModesEnabled(),
            self,
        ):
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_dispatch__(func, types, args, kwargs)
        self._add(kernel_backward_flops(func, args, kwargs or {}, result))
        return result

    def _add(self, flops: int | None) -> None:
        self.flops = None if flops is None or self.flops is None else self.flops + flops

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Any = None,
        dropout_p: float = 0,
        *more: Any,
        **named: Any,
    ) -> Tensor:
        """Stands in for the CPU's flash kernel, where that applies. Meta would keep all scores."""
        if dropout_p or (attn_mask is not None and attn_mask.requires_grad):
            return _ATTENTION(query, key, value, attn_mask, dropout_p, *more, **named)
        needs = [tensor.requires_grad for tensor in (query, key, value)]
        order = sorted(range(query.dim()), key=lambda axis: -query.stride()[axis])
        shape = (*query.shape[:-1], value.shape[-1])
        result = torch.empty_permuted(shape, order, dtype=query.dtype, device=META)
        if any(needs):
            self._add(attention_backward_flops(query, key, value, needs))
            self.scratch += _BYTES_PER_QUERY * (query.numel() // query.shape[-1])
            if attn_mask is not None and attn_mask.dtype is torch.bool:
                attn_mask = torch.empty(attn_mask.shape, dtype=query.dtype, device=META)
            self.kept += [query, key, value, result, *tensors_in(attn_mask)]
        return result.requires_grad_(any(needs))
