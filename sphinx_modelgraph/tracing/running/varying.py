"""Changing values a little, so that a size which depends on them stops following a named axis.

With dummy values, a mask often keeps everything and a length is always the full one. The number
of rows that such a mask selects then equals an axis, although it does not for real data.
"""

from typing import Any

import torch
from torch import Tensor

from sphinx_modelgraph.tracing.running.arguments import substituted
from sphinx_modelgraph.tracing.running.operations import Operation

#: With a single mask among their operands, these return one item for each of its set elements.
_SELECTIONS = frozenset({"getitem", "setitem", "masked_select", "nonzero", "argwhere"})


def varied_input(tensor: Tensor) -> Tensor:
    """Change a dummy input in place, to other values that a model is likely to accept."""
    if tensor.is_meta or not tensor.numel() or tensor.is_complex():
        return tensor
    values = tensor.view(-1)
    if tensor.dtype == torch.bool:
        values[-1] = ~values[-1]
    elif tensor.is_floating_point():
        values[-2:] = -values[-1].item()
    elif values.min() > 1 and values.min() == values.max():
        values -= 1  # They are lengths.
    elif values[-1] == 1:
        values[-1] = 0
    return tensor


def selects_by_mask(op: Operation, operands: list[Tensor]) -> bool:
    """Whether a mask among `operands` decides how many items the operation handles."""
    selects = op.name in _SELECTIONS or (op.name == "where" and len(operands) == 1)
    return selects and any(operand.dtype == torch.bool for operand in operands)


def with_varied_masks(op: Operation, args: Any) -> Any:
    """`args` with the last element flipped in each mask that keeps everything or nothing."""

    def varied(mask: Tensor) -> Tensor:
        if mask.dtype != torch.bool or mask.is_meta or mask.numel() < 2:
            return mask
        if mask.any() != mask.all():
            return mask
        mask = mask.clone(memory_format=torch.contiguous_format)
        return varied_input(mask)

    position = 1 if op.name in ("getitem", "setitem", "masked_select") else 0
    return tuple(substituted(arg, varied) if n == position else arg for n, arg in enumerate(args))
