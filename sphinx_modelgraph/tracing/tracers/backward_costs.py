"""The cost of each operation's backward pass, and the memory that a run keeps for that pass."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import tensors_in
from sphinx_modelgraph.tracing.running.backward_rehearsal import rehearse_backward
from sphinx_modelgraph.tracing.running.execution import Executed, storage_of
from sphinx_modelgraph.tracing.running.operations import Operation, Role


class BackwardCost(NamedTuple):
    """The fields of a Node. None stands for what is unknown."""

    backward_flops: int | None = 0
    kept_bytes: int | None = 0


_NOTHING = BackwardCost()


class BackwardCosts:
    """Follows one run. Memory that several operations keep counts for the first of them."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        #: Weights and buffers are there without a backward pass, so they count as counted.
        self._counted: WeakSet[Any] = WeakSet(storage_of(t) for t in weights if _is_plain(t))
        self._attended: WeakSet[Any] = WeakSet()

    def of(self, op: Operation, args: Any, kwargs: Any, outcome: Executed) -> BackwardCost:
        """The cost of an operation that has just run."""
        result, operands, effect = outcome
        needs = tuple([internals.unwrapped(operand).requires_grad for operand in operands])
        unknown = BackwardCost(0 if effect.flops == 0 else None, None)
        if not torch.is_grad_enabled():
            if not internals.is_in_custom_function():
                return _NOTHING
            # Its own `backward` decides what it needs, and no forward run shows that.
            return unknown if any(needs) else unknown._replace(kept_bytes=0)
        if not (any(needs) and (results := tensors_in(result) or effect.writes)):
            return _NOTHING
        if op.role in (Role.VIEW, Role.RESHAPE):
            self._follow_copy(operands[0], results[0])
            return _NOTHING
        if effect.obstacle or not all(map(_is_plain, operands)):
            return unknown
        if (found := rehearse_backward(op, args, kwargs, effect, needs)) is None:
            return unknown
        if internals.has_saved_tensor_hooks():
            # A checkpoint keeps less than autograd asks for, and runs this operation again.
            return unknown
        if torch.is_autocast_enabled("cpu"):
            return BackwardCost(found.flops, None)
        kept = [operands[number] for number in found.operands]
        kept += [tensors_in(result)[number] for number in found.results]
        if (
            op.name == "scaled_dot_product_attention"
            and found.results
            and _is_by_token(operands[0])
        ):
            self._attended.add(storage_of(result))
        return BackwardCost(found.flops, found.scratch + sum(map(self._new_bytes, kept)))

    def _follow_copy(self, source: Tensor, result: Any) -> None:
        """A flash kernel lays its result out as its query, so merging heads may copy nothing."""
        if _is_plain(source) and storage_of(source) in self._attended and _is_plain(result):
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


def _is_plain(tensor: Any) -> bool:
    """Whether it is a dense tensor with memory of its own."""
    if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.is_nested:
        return False
    return tensor.layout is torch.strided and not internals.is_wrapped(tensor)
