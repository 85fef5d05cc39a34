"""Results that have sizes and no data, for operations that are not computed."""

import mmap
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import call_with, substituted
from sphinx_modelgraph.tracing.running.crossing import to_meta, write_back
from sphinx_modelgraph.tracing.running.devices import CPU, META
from sphinx_modelgraph.tracing.running.operations import Operation
from sphinx_modelgraph.tracing.running.rehearsal import (
    Blank,
    Effect,
)
from sphinx_modelgraph.tracing.running.shortcuts import Shortcuts


def with_history(
    op: Operation, args: Any, kwargs: Any, operands: list[Tensor], effect: Effect
) -> Any:
    """Run the operation on the meta device, so that its result gets a node in autograd's graph."""
    moved = [t if n in effect.known else to_meta(t) for n, t in enumerate(operands)]
    if not (effect.writes or any(operand.requires_grad for operand in operands)):
        return blank_result(effect, operands)
    with Shortcuts():
        result = call_with(op.function, args, kwargs, moved)
    for number in {number for number, _ in effect.writes}:
        write_back(operands[number], moved[number])
    return operands[0] if result is moved[0] else result


def untouched_zeros(blank: Blank, size: int) -> Tensor:
    """Real zeros of `size` bytes, which the system only provides once they are read or written."""
    memory = torch.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype=torch.uint8)
    zeros = torch.empty(0, dtype=blank.dtype, device=CPU)
    return zeros.set_(memory.untyped_storage(), 0, blank.region.shape, blank.region.stride)


def blank_result(effect: Effect, operands: list[Tensor]) -> Any:
    """Make the meta tensors and views that `effect` says the operation returns."""
    tracked = False
    for number in effect.reads if torch.is_grad_enabled() else ():
        tracked = tracked or operands[number].requires_grad
    for number, (shape, stride, _) in effect.reshapes:
        with torch.no_grad():
            target = operands[number]
            if target.numel() != torch.Size(shape).numel():
                target.resize_(shape)
            target.as_strided_(shape, stride)
    for number, _ in effect.writes if tracked else ():
        for tensor in (operands[number], internals.view_base(operands[number])):
            if not tensor.requires_grad and (tensor.is_floating_point() or tensor.is_complex()):
                tensor.requires_grad_()
    if type(effect.result) is Blank:
        return _made(operands, tracked, effect.result)
    return substituted(effect.result, partial(_made, operands, tracked), Blank)


def _made(operands: list[Tensor], tracked: bool, blank: Blank) -> Tensor:
    (shape, stride, offset), dtype = blank.region, blank.dtype
    if blank.operand is not None:
        source = operands[blank.operand]
        if blank.same:
            return source
        if source.dtype == dtype:
            return source.as_strided(shape, stride, source.storage_offset() + offset)
    has_gradient = tracked and (dtype.is_floating_point or dtype.is_complex)
    return torch.empty_strided(shape, stride, dtype=dtype, device=META, requires_grad=has_gradient)
