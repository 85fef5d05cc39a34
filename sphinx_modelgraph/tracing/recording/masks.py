"""The values of attention masks, which their shapes cannot tell. They go in `Node.masks`.

What a value means is not decided here: True hides a key from one function and shows it to another.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from sphinx_modelgraph.graph.model import BLOCKING_SCORE, Mask
from sphinx_modelgraph.program.spellings import canonical_name, kind_of
from sphinx_modelgraph.tracing.internals import is_wrapped
from sphinx_modelgraph.tracing.recording.large_constants import diagonals_of

_MASKING = frozenset({"add", "masked_fill", "where", "baddbmm"})
#: Stands for minus infinity, which JSON cannot hold.
_LOWEST = -1e30
_MAX_RUNS = 256


def masks_of(
    op: str,
    operands: list[Tensor],
    module: nn.Module,
    is_hollow: Callable[[Tensor], bool],
    varying: Iterable[int],
) -> tuple[Mask, ...]:
    """The masks among the operands of an operation that has just run in `module`.

    The operands `varying` depend on an input or a weight. Of those, only regular patterns are
    kept, since an irregular one may differ from machine to machine.
    """
    # The first operation that reads a large buffer tells of it, since its results are hollow.
    if operands and operands[0].is_meta and (stored := _of_large_buffer(operands[0])):
        return (stored,)
    is_fused = kind_of(op) == "attention"
    if is_fused or canonical_name(op) in _MASKING:
        numbers = range(3 if is_fused else 0, len(operands))
    elif op == "getitem" and any(operands[0] is held for held in _held(module)):
        numbers = range(1)  # A stored mask shows a window that the corner in use is too small for.
    else:
        return ()
    found = [
        _mask(number, operands[number], is_fused)
        for number in numbers
        if _may_be_mask(operands[number]) and not is_hollow(operands[number])
    ]
    irregular = set(varying) if found else ()
    return tuple(m for m in found if m and (m.is_by_diagonal or m.operand not in irregular))


def _held(module: nn.Module) -> list[object]:
    return [*module.buffers(recurse=False), *vars(module).values()]


def _may_be_mask(tensor: Tensor) -> bool:
    if tensor.requires_grad or tensor.is_nested or tensor.layout is not torch.strided:
        return False
    has_order = tensor.dtype is torch.bool or tensor.dtype.is_floating_point
    is_matrix = tensor.dim() > 1 and tensor.shape[-1] > 1 and tensor.numel() > 0
    return is_matrix and has_order and not (tensor.is_meta or is_wrapped(tensor))


def _mask(number: int, tensor: Tensor, is_surely_mask: bool) -> Mask | None:
    has_bias = False
    if tensor.dtype is not torch.bool:
        lowest, highest = map(float, tensor.aminmax())
        hides = lowest < BLOCKING_SCORE
        if not (hides or is_surely_mask or {lowest, highest} <= {0, 1}):
            return None  # Numbers that hide nothing may be anything, such as a feature map.
        if not bool(((tensor == lowest) | (tensor == highest)).all()):
            if not (hides or is_surely_mask):
                return None
            is_hidden = tensor < BLOCKING_SCORE
            has_bias = bool(tensor.masked_fill(is_hidden, highest).min() < highest)
            tensor = is_hidden * _LOWEST
    for axis in range(tensor.dim() - 2):
        first = tensor.narrow(axis, 0, 1)
        tensor = first if bool((tensor == first).all()) else tensor
    matrix = tensor.reshape(-1, tensor.shape[-1])
    if len(matrix) == tensor.shape[-2] and torch.equal(matrix[1:, 1:], matrix[:-1, :-1]):
        diagonals = torch.cat([matrix[1:, 0].flip(0), matrix[0]])
        return _in_runs(number, tensor, diagonals, is_by_diagonal=True, has_bias=has_bias)
    return _in_runs(number, tensor, tensor.flatten(), has_bias=has_bias)


def _of_large_buffer(tensor: Tensor) -> Mask | None:
    diagonals = diagonals_of(tensor)
    if diagonals is None:
        return None
    middle, (rows, columns) = len(diagonals) // 2, tensor.shape[-2:]
    return _in_runs(0, tensor, diagonals[middle + 1 - rows : middle + columns], is_by_diagonal=True)


def _in_runs(number: int, tensor: Tensor, values: Tensor, **traits: bool) -> Mask | None:
    taken, lengths = values.unique_consecutive(return_counts=True)
    if len(taken) > _MAX_RUNS or not torch.equal(taken[2:], taken[:-2]):
        return None
    pair = tuple(min(max(value, _LOWEST), -_LOWEST) for value in taken[:2].tolist())
    if not all(value == value for value in pair):  # NaN
        return None
    leading = (1,) * (tensor.dim() - 2) if traits.get("is_by_diagonal") else tensor.shape[:-2]
    return Mask(number, (*leading, *tensor.shape[-2:]), pair, tuple(lengths.tolist()), **traits)
