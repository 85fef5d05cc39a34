"""Making up the few values that steer a model which is too large to run with weights."""

from typing import Any

import torch
from torch import Tensor

from sphinx_modelgraph.tracing.running.arguments import (
    call_with,
)
from sphinx_modelgraph.tracing.running.crossing import write_back
from sphinx_modelgraph.tracing.running.devices import CPU
from sphinx_modelgraph.tracing.running.operations import Operation
from sphinx_modelgraph.tracing.running.rehearsal import (
    Blank,
    Effect,
)

_ROUTING = frozenset({"topk", "argmax", "argmin", "max", "sort", "argsort", "multinomial"})
#: What a check for overflow finds in a model that works.
_HEALTHY = {"isnan": False, "isinf": False, "isfinite": True}
_MAX_SCORES = 2**26


def improvised(
    op: Operation, args: Any, kwargs: Any, operands: list[Tensor], effect: Effect, hollow: set[int]
) -> Any:
    """A plausible result, or None. The operands numbered in `hollow` have no values."""
    if op.name in _HEALTHY:
        return torch.tensor(_HEALTHY[op.name], device=CPU).expand(operands[0].shape)
    scored = all(operands[number].is_floating_point() for number in hollow)
    small = all(operand.numel() <= _MAX_SCORES for operand in operands)
    if not (op.name in _ROUTING and _chooses(effect) and scored and small):
        return None
    scores = [_scores(t) if number in hollow else t for number, t in enumerate(operands)]
    return call_with(op.function, args, kwargs, scores)


def _chooses(effect: Effect) -> bool:
    blanks = effect.result if isinstance(effect.result, tuple) else (effect.result,)
    return any(isinstance(blank, Blank) and blank.dtype == torch.int64 for blank in blanks)


def _scores(tensor: Tensor) -> Tensor:
    """The same each time, so that equal layers choose alike and stay equal."""
    generator = torch.Generator().manual_seed(0)
    scores = torch.rand(tensor.shape, generator=generator, device=CPU).to(tensor.dtype)
    write_back(scores, tensor)
    return scores
