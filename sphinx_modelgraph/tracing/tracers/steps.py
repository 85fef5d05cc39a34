"""Which operations of an eager run become nodes, where they belong, and what their results are."""

from types import FrameType

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.tracing.recording.calls import Place
from sphinx_modelgraph.tracing.recording.containers import Leaf, leaves
from sphinx_modelgraph.tracing.recording.runs import ModelRun
from sphinx_modelgraph.tracing.running.arguments import tensors_in
from sphinx_modelgraph.tracing.running.execution import Executed
from sphinx_modelgraph.tracing.running.operations import Operation, Role


def is_inert(op: Operation, outcome: Executed) -> bool:
    """Whether the operation returned its first operand untouched, as dropout does in eval mode."""
    if not outcome.operands or outcome.result is not outcome.operands[0]:
        return False
    return not (outcome.effect.writes or outcome.effect.reshapes or op.role == Role.REBIND)


def is_ignored(op: Operation, outcome: Executed, hidden: bool) -> bool:
    """Whether the operation only looked at a lazy weight, or handed a parameter back as it was."""
    if op.form == "attribute" and is_lazy(outcome.operands[0]):
        return True
    if type(outcome.result) is Tensor or hidden or op.in_place:
        return False
    return is_inert(op, outcome) and isinstance(outcome.result, nn.Parameter)


def only_renames(op: Operation, hidden: bool) -> bool:
    """Whether the operation changes no data: `as_subclass`, `Parameter(x)`, `x.data = y`."""
    return op.role == Role.REBIND or (hidden and op.name in ("alias", "detach"))


def gets_node(op: Operation, outcome: Executed, hidden: bool) -> bool:
    """Whether the operation is a node of the graph."""
    if type(outcome.result) is Tensor and op.role == Role.COMPUTE and not hidden:
        return True
    if (hidden and op.role == Role.IMPORT) or only_renames(op, hidden):
        return False
    result, operands, effect = outcome.result, outcome.operands, outcome.effect
    touches_data = type(result) is Tensor or effect.writes or tensors_in(result)
    return bool(touches_data or (operands and effect.obstacle)) and not is_ignored(
        op, outcome, hidden
    )


def results_of(outcome: Executed) -> list[Leaf]:
    """The tensors that the operation returned, followed by those that it only wrote to."""
    result, operands, effect = outcome.result, outcome.operands, outcome.effect
    if type(result) is Tensor and not effect.writes:
        return [Leaf("", result)]
    found = leaves(result) if isinstance(result, (Tensor, tuple, list)) else []
    for number, _ in effect.writes:
        if not any(operands[number] is leaf.tensor for leaf in found):
            found.append(Leaf("", operands[number]))
    return found


def place_of(run: ModelRun, frame: FrameType, outcome: Executed, hidden: bool) -> Place:
    """The module call and the line of code to which an operation that ran at `frame` belongs."""
    assert run.stack is not None
    place = run.stack.locate(frame)
    if hidden and isinstance(place.call.module, torch.jit.ScriptModule):
        # TorchScript hides its calls, but a weight tells whose operation this is.
        for operand in outcome.operands:
            if path := run.owner_of(operand):
                return replace(place, call=run.stack.descend(place.call, path))
    return place
