"""Facts of an operation that its name and shapes do not tell: what it ran under, and for whom."""

from types import FrameType

import torch
from torch import Tensor

from sphinx_modelgraph.graph import Fact
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.sources import code_of, is_outermost
from sphinx_modelgraph.tracing.running.execution import Executed


def circumstances(outcome: Executed, made: list[Tensor], frame: FrameType) -> dict[str, Fact]:
    """The facts of an operation, which ran at `frame` and gave the tensors `made`.

    "stops_gradient": it read a tensor that has a gradient, and no result has one.
    "members": `vmap` ran it for so many members at once.
    "distribution": it is the work of a method of torch's, such as "Categorical.sample".
    """
    facts: dict[str, Fact] = {}
    if made and _stops_gradient(outcome, made):
        facts["stops_gradient"] = True
    if made and internals.is_wrapped(made[0]) and made[0].numel():
        members = internals.unwrapped(made[0]).numel() // made[0].numel()
        facts |= {"members": members} if members > 1 else {}
    if method := _distribution_method(frame):
        facts["distribution"] = method
    return facts


def _stops_gradient(outcome: Executed, made: list[Tensor]) -> bool:
    def has_gradient(tensor: Tensor) -> bool:
        return tensor.requires_grad or internals.unwrapped(tensor).requires_grad

    _, operands, effect = outcome
    # A view that is made under `no_grad` claims a gradient, but passes none on.
    if torch.is_grad_enabled() and any(map(has_gradient, made)):
        return False
    taken = (operands[number] for number in (*effect.reads, *effect.viewed))
    # A write under `no_grad`, such as a clamp, leaves the gradient of its target as it was.
    is_target_kept = any(has_gradient(operands[number]) for number, _ in effect.writes)
    if is_target_kept or not any(map(has_gradient, taken)):
        return False
    return not internals.is_in_custom_function()


def _distribution_method(frame: FrameType | None) -> str:
    """The outermost method of a distribution between `frame` and the model's own code."""
    found = ""
    while frame is not None and not is_outermost(frame):
        code = code_of(frame)
        if code.file or code.is_method:
            break
        if frame.f_globals.get("__package__") == "torch.distributions":
            owner = frame.f_locals.get("self")
            if isinstance(owner, torch.distributions.Distribution):
                found = f"{type(owner).__name__}.{frame.f_code.co_name}"
        frame = frame.f_back
    return found
