"""Learned linear maps, however they are written: a layer, a product with weights, a convolution."""

from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms.matching import onward
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import HELD, Contract, Shape, Window

_MAX_MOVES = 8


class Projection(NamedTuple):
    """The operation `op` maps `inputs` features of `source` to `outputs` features."""

    op: int
    source: Outlet
    inputs: int
    outputs: int
    #: The axes of `source` that it sums over, and those of its result that it makes.
    summed: Shape
    made: Shape
    #: The sizes of a convolution's kernel; empty for other maps.
    kernel: tuple[int, ...] = ()
    is_depthwise: bool = False

    @property
    def is_pointwise(self) -> bool:
        """Whether it maps each token or pixel by itself."""
        return all(size == 1 for size in self.kernel)

    @property
    def sizes(self) -> str:
        """Such as "768→3072"."""
        return f"{self.inputs}→{self.outputs}"


def projection_at(survey: Survey, op: int) -> Projection | None:
    """The learned linear map that an operation applies, if it applies one."""
    if survey.steps[op].kind not in ("product", "conv"):
        return None
    if op not in survey.projections:
        survey.projections[op] = _convolution(survey, op) or _product(survey, op)
    return survey.projections[op]


def _convolution(survey: Survey, op: int) -> Projection | None:
    step, operands = survey.steps[op], survey.program.operands[op]
    if not isinstance(step, Window) or step.is_transposed or step.weight is None:
        return None
    if step.weight != HELD and not is_weight(survey, operands[step.weight]):
        return None
    axis = len(survey.shape(op)) - step.rank - 1
    sizes = survey.shape(operands[0])[axis], survey.shape(op)[axis]
    is_depthwise = 1 < step.groups == sizes[0]
    return Projection(op, operands[0], *sizes, (axis,), (axis,), step.kernel, is_depthwise)


def _product(survey: Survey, op: int) -> Projection | None:
    step, operands = survey.steps[op], survey.program.operands[op]
    if step.name == "grouped_mm":
        # Each group of rows meets one matrix of a stack.
        step = Contract((0, 1), ("xz", "gzy"), "xy")
    if not isinstance(step, Contract) or len(step.factors) != 2:
        return None
    is_learned = [n == HELD or is_weight(survey, operands[n]) for n in step.factors]
    # A linear layer is one even where it reads a learned tensor.
    side = 1 if step.name == "linear" else is_learned.index(any(is_learned))
    if not is_learned[side] or (all(is_learned) and step.name != "linear"):
        return None
    source, letters = operands[step.factors[1 - side]], step.inputs[1 - side]
    summed = tuple(axis for axis, letter in enumerate(letters) if letter not in step.result)
    made = tuple(axis for axis, letter in enumerate(step.result) if letter not in letters)
    if len(step.inputs[side]) < 2:
        return None
    inputs = prod(survey.shape(source)[axis] for axis in summed)
    return Projection(op, source, inputs, prod(survey.shape(op)[n] for n in made), summed, made)


def is_weight(survey: Survey, tensor: Outlet) -> bool:
    """Whether a tensor is made of parameters alone, even if the data chose which."""
    return survey.origins[weight_behind(survey, tensor)[0]] is MadeFrom.LEARNED


def weight_behind(survey: Survey, tensor: Outlet) -> Outlet:
    """The tensor from which this one was moved, or picked out of a stack of matrices."""
    for _ in range(_MAX_MOVES):
        is_move = survey.is_move(tensor[0]) or survey.names[tensor[0]] == "index_select"
        if not (is_move and (operands := survey.operands(tensor[0]))):
            break
        # Rows that the data picks from a table are an embedding, and so are data.
        is_picked = survey.is_data(tensor[0]) and not survey.is_data(operands[0][0])
        if is_picked and len(survey.shape(operands[0])) < 3:
            break
        tensor = operands[0]
    return tensor


def adapted_projection(survey: Survey, op: int) -> Projection | None:
    """The projection at `op`. One with a low-rank adapter beside it counts as one."""
    adapter = survey.layer(op)
    if adapter is None or adapter.kind != "adapter":
        return projection_at(survey, op)
    found = [each for inner in adapter.ops if (each := projection_at(survey, inner))]
    base = max(found, key=lambda each: each.inputs * each.outputs)
    return base._replace(op=survey.step_end(op), source=survey.entries(adapter.ops)[0])


def with_bias(survey: Survey, op: int) -> list[int]:
    """What follows a projection and is still part of it: a separate bias, and its own reshapes."""
    weights, module = survey.flow.weights_used(op), survey.flow.modules.get(survey.nodes[op].module)
    is_own_layer = bool(module and weights and len(module.weights) == len(weights))

    def belongs(user: int) -> bool:
        if survey.nodes[user].call_id != survey.nodes[op].call_id:
            return False
        return _is_bias(survey, user) or (is_own_layer and survey.is_move(user))

    return onward(survey, op, belongs)


def _is_bias(survey: Survey, op: int) -> bool:
    """Whether an operation adds one learned row."""
    rows = (term for term in survey.operands(op) if survey.long_axes(term) < 2)
    return survey.names[op] == "add" and any(
        survey.origins[row] is MadeFrom.LEARNED for row, _ in rows
    )


def whole_layer(survey: Survey, found: Projection) -> list[int]:
    """A projection's operations, so that a mechanism does not take half of a layer."""
    ops = [*survey.step_back(found.op)[0], *with_bias(survey, found.op)]
    op, call = found.source[0], survey.nodes[found.op].call_id
    while survey.nodes[op].call_id == call and (earlier := survey.moved(op)):
        if survey.sole_user(op) not in ops or op in survey.holders:
            break
        ops.append(op)
        op = earlier[0]
    return ops
