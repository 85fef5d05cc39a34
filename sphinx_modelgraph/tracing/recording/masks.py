"""What an attention mask lets through, which its shape cannot tell.

The facts go on the operation that applies the mask, where `analysis.mechanisms` looks for them:

- "mask" is "causal", "band" (neighbours on both sides), "open" (it hides nothing) or "other".
- "keys" is the most keys that a query sees, its own too, if the mask sets a limit.
- "window" is the window that the module declares, as a short run cannot show a long one.
  It is 0 if there are signs of a window, but its size is not certain.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

from sphinx_modelgraph.graph import Fact
from sphinx_modelgraph.tracing.recording.large_constants import diagonals_of

_FUSED = ("scaled_dot_product_attention", "multi_head_attention_forward")
_MASKING = frozenset({*_FUSED, "add", "add_", "iadd", "masked_fill", "masked_fill_", "where"})
_ATTENDING = frozenset({*_FUSED, "softmax"})
_WINDOW = "sliding_window"
#: Code differs on whether these count the query itself, or one side or both.
_VAGUE_WINDOWS = ("window_size", "window", "attention_window", "sliding_window_size")
_CACHES = ("past_key_values", "past_key_value", "layer_past", "cache")
#: A score that is lowered by this much gets no weight from a softmax.
_BLOCKED = -1e3
_MAX_FRAMES = 24


def mask_facts(
    name: str, operands: list[Tensor], module: nn.Module, is_hollow: Callable[[Tensor], bool]
) -> dict[str, Fact]:
    """The facts for the operation `name`, which has just run in `module`. Most have none."""
    facts: dict[str, Fact] = {}
    if name in _MASKING:
        for operand in operands[3:] if name in _FUSED else operands:
            if _may_be_mask(operand) and not is_hollow(operand):
                facts = _pattern(operand, name in _FUSED) or facts
    values = None
    if operands and operands[0].is_meta:
        # The first operation that reads such a buffer tells of it, since its results are hollow.
        values = diagonals_of(operands[0])
    elif name == "getitem" and operands and not is_hollow(operands[0]):
        values = _stored_diagonals(operands[0], module)
    if values is not None:
        facts = facts or _of_diagonals(values)
    is_attending = name in _ATTENDING and operands and operands[0].dim() > 2
    if is_attending and (window := _declared_window(module)) is not None:
        facts["window"] = window
    return facts


def _may_be_mask(tensor: Tensor) -> bool:
    if tensor.requires_grad or tensor.is_nested or tensor.layout is not torch.strided:
        return False
    is_square = tensor.dim() > 1 and tensor.shape[-1] == tensor.shape[-2] > 1
    has_order = tensor.dtype is torch.bool or tensor.dtype.is_floating_point
    return is_square and has_order and tensor.numel() > 0


def _pattern(mask: Tensor, is_surely_mask: bool) -> dict[str, Fact]:
    try:
        seen = _seen(mask)
        if seen.all():
            # Numbers that block nothing may be anything, such as a feature map.
            return {"mask": "open"} if is_surely_mask or mask.dtype is torch.bool else {}
    except RuntimeError:  # Its values are out of reach, as under vmap.
        return {}
    before, after = int(seen[-1].sum()), int(seen[0].sum())
    if not torch.equal(seen, torch.ones_like(seen).tril(after - 1).triu(1 - before)):
        return {"mask": "other"}
    if after > 1:
        return {"mask": "band", "keys": 2 * after - 1} if before == after else {"mask": "other"}
    return {"mask": "causal", "keys": before} if before < len(seen) else {"mask": "causal"}


def _of_diagonals(values: Tensor) -> dict[str, Fact]:
    """The pattern of a mask that has one value along each diagonal."""
    middle = len(values) // 2
    seen = values == values[middle]
    before, after = int(seen[: middle + 1].sum()), int(seen[middle:].sum())
    if len(values.unique()) != 2 or not seen[middle + 1 - before : middle + after].all():
        return {}
    if after > 1:
        return {"mask": "band", "keys": 2 * after - 1} if before == after else {"mask": "other"}
    return {"mask": "causal", "keys": before} if before <= middle else {"mask": "causal"}


def _seen(mask: Tensor) -> Tensor:
    """Which keys each query sees, in the first matrix of a batch."""
    matrix = mask[(0,) * (mask.dim() - 2)]
    if matrix.dtype is torch.bool:
        # True means "seen" to some functions and "hidden" to others, but a query sees itself.
        return matrix == matrix[0, 0]
    return matrix > _BLOCKED


def _stored_diagonals(mask: Tensor, module: nn.Module) -> Tensor | None:
    """The diagonals of a module's mask for the longest input, of which a run takes a corner."""
    if not _may_be_mask(mask):
        return None
    held = (*module.buffers(recurse=False), *vars(module).values())
    if not any(mask is each for each in held):
        return None
    matrix = mask[(0,) * (mask.dim() - 2)]
    if not torch.equal(matrix[1:, 1:], matrix[:-1, :-1]):
        return None
    return torch.cat([matrix[1:, 0].flip(0), matrix[0]])


def _declared_window(module: nn.Module) -> int | None:
    """The `sliding_window` that the module hands to its attention function, or else holds."""
    attributes = vars(module)
    has_signs = any(type(attributes.get(name)) is int for name in _VAGUE_WINDOWS)
    for variables in (*_variables_up_to_forward(), attributes):
        if _WINDOW in variables:
            window = variables[_WINDOW]
            if type(window) is int and window > 0:
                return window
            break
    return 0 if has_signs or _has_bounded_cache(module) else None


def _variables_up_to_forward() -> list[dict[str, Any]]:
    """The local variables and keyword arguments of the model's innermost functions."""
    found = []
    frame: FrameType | None = sys._getframe()
    for _ in range(_MAX_FRAMES):
        if frame is None:
            break
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("torch", "sphinx_modelgraph"):
            variables = dict(frame.f_locals)
            keywords = variables.get("kwargs")
            found.append(variables | keywords if type(keywords) is dict else variables)
            if frame.f_code.co_name == "forward":
                break
        frame = frame.f_back
    return found


def _has_bounded_cache(module: nn.Module) -> bool:
    """Whether the cache that the module was given keeps only its latest keys."""
    number = vars(module).get("layer_idx")
    if type(number) is not int:
        return False
    for variables in _variables_up_to_forward():
        for name in _CACHES:
            sliding = getattr(variables.get(name), "is_sliding", None)
            if type(sliding) is list and number < len(sliding):
                return bool(sliding[number])
    return False
