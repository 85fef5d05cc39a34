"""The cost of each operation's backward pass, and the memory that a run keeps for that pass."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import is_plain, tensors_in
from sphinx_modelgraph.tracing.running.backward_rehearsal import rehearse_backward
from sphinx_modelgraph.tracing.running.execution import Executed, storage_of
from sphinx_modelgraph.tracing.running.operations import Operation, Role

#: The `backward_flops` and the `kept_bytes` of a Node. None stands for what is unknown.
BackwardCost = tuple[int | None, int | None]
_NOTHING = (0, 0)
_needs_gradient = attrgetter("requires_grad")


class BackwardCosts:
    """Follows one run. Memory that several operations keep counts for the first of them."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        #: Weights and buffers are there without a backward pass, so they count as counted.
        self._counted: WeakSet[Any] = WeakSet(storage_of(t) for t in weights if is_plain(t))
        self._attended: WeakSet[Any] = WeakSet()

    def of(self, op: Operation, args: Any, kwargs: Any, outcome: Executed) -> BackwardCost:
        """The cost of an operation that has just run."""
        result, operands, effect = outcome.result, outcome.operands, outcome.effect
        is_ordinary = outcome.signature.is_plain
        inner = operands if is_ordinary else map(internals.unwrapped, operands)
        needs = tuple(map(_needs_gradient, inner))
        unknown_flops = 0 if effect.flops == 0 else None
        if not torch.is_grad_enabled():
            if not internals.is_in_custom_function():
                return _NOTHING
            # Its own `backward` decides what it needs, and no forward run shows that.
            return unknown_flops, None if any(needs) else 0
        results = tensors_in(result)
        if not (any(needs) and (results or effect.writes)):
            return _NOTHING
        if op.role in (Role.VIEW, Role.RESHAPE):
            if self._attended and results:
                self._follow_copy(operands[0], results[0])
            return _NOTHING
        # A checkpoint keeps less than autograd asks for, and runs this operation again.
        if effect.obstacle or not is_ordinary or internals.has_saved_tensor_hooks():
            return unknown_flops, None
        found = rehearse_backward(op, args, kwargs, outcome.signature, effect, needs)
        if found is None:
            return unknown_flops, None
        if torch.is_autocast_enabled("cpu"):
            return found.flops, None
        if (
            op.name == "scaled_dot_product_attention"
            and found.results
            and _is_by_token(operands[0])
        ):
            self._attended.add(storage_of(result))
        kept = found.scratch
        for number in found.operands:
            kept += self._new_bytes(operands[number])
        for number in found.results:
            kept += self._new_bytes(results[number])
        return found.flops, kept

    def _follow_copy(self, source: Tensor, result: Any) -> None:
        """A flash kernel lays its result out as its query, so merging heads may copy nothing."""
        if is_plain(source) and storage_of(source) in self._attended and is_plain(result):
            self._counted.add(storage_of(result))

    def _new_bytes(self, tensor: Tensor) -> int:
        storage = storage_of(tensor)
        if storage in self._counted:
            return 0
        self._counted.add(storage)
        return int(storage.nbytes())


def _is_by_token(query: Tensor) -> bool:
    """Whether the heads of one token lie together in memory."""
    return query.dim() > 2 and query.stride(-2) > query.stride(-3)
