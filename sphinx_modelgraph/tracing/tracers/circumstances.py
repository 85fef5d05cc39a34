"""Facts of an operation that its name and shapes do not tell: what it ran under, and for whom."""

import torch
from torch import Tensor

from sphinx_modelgraph.graph import Fact
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import Place
from sphinx_modelgraph.tracing.running.execution import Executed


def circumstances(outcome: Executed, made: list[Tensor], place: Place) -> dict[str, Fact]:
    """The facts of an operation, which ran at `place` and gave the tensors `made`.

    "stops_gradient": it read a tensor that has a gradient, and no result has one.
    "members": `vmap` ran it for so many members at once.
    "distribution": it is the work of a method of torch's, such as "Categorical.sample".
    "hook": it is the work of a hook.
    """
    facts: dict[str, Fact] = {}
    if made and _stops_gradient(outcome, made):
        facts["stops_gradient"] = True
    if made and internals.is_wrapped(made[0]) and made[0].numel():
        members = internals.unwrapped(made[0]).numel() // made[0].numel()
        facts |= {"members": members} if members > 1 else {}
    if place.distribution:
        facts["distribution"] = place.distribution
    if place.is_hook:
        facts["hook"] = True
    return facts


def _stops_gradient(outcome: Executed, made: list[Tensor]) -> bool:
    # A view that is made under `no_grad` claims a gradient, but passes none on.
    if torch.is_grad_enabled() and any(map(_has_gradient, made)):
        return False
    operands, effect = outcome.operands, outcome.effect
    if not any(_has_gradient(operands[number]) for number in (*effect.reads, *effect.viewed)):
        return False
    # A write under `no_grad`, such as a clamp, leaves the gradient of its target as it was.
    is_target_kept = any(_has_gradient(operands[number]) for number, _ in effect.writes)
    return not (is_target_kept or internals.is_in_custom_function())


def _has_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad or internals.unwrapped(tensor).requires_grad
