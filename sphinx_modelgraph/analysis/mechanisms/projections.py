"""Learned linear maps, however they are written: a layer, a product with weights, a convolution."""

from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import CONVOLUTIONS, PRODUCTS

#: The names of the operations that may be projections.
PROJECTING = PRODUCTS | CONVOLUTIONS | {"linear"}
_MAX_MOVES = 8


class Projection(NamedTuple):
    """The operation `op` maps `inputs` features of `source` to `outputs` features."""

    op: int
    source: Outlet
    inputs: int
    outputs: int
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
    name = survey.names[op]
    if name not in PROJECTING or not (operands := survey.operands(op)):
        return None
    result = survey.shape(op)
    if name in PRODUCTS:
        return _product(survey, op)
    source, given = operands[0], survey.shape(operands[0])
    is_layer = survey.nodes[op].form == "module"
    if not (result and given and (is_layer or (operands[1:] and is_weight(survey, operands[1])))):
        return None
    if name == "linear":
        return Projection(op, source, given[-1], result[-1])
    if is_layer:
        module = survey.flow.modules.get(survey.nodes[op].module)
        facts = module.facts if module else {}
        sizes, is_depthwise = facts.get("kernel_size"), facts.get("groups", 1) != 1
        kernel = tuple(int(size or 0) for size in sizes) if isinstance(sizes, tuple) else ()
    else:
        weight = survey.shape(operands[1])
        kernel, is_depthwise = weight[2:], weight[1:2] == (1,) and given[1 - len(weight)] > 1
    if not kernel or len(result) <= len(kernel):
        return None
    channels = -len(kernel) - 1
    return Projection(op, source, given[channels], result[channels], kernel, is_depthwise)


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


def factors(survey: Survey, op: int) -> list[Outlet]:
    """The tensors that a product multiplies, without the bias that it adds."""
    operands = survey.operands(op)
    if survey.names[op] in ("addmm", "baddbmm"):
        return operands[-2:]
    return operands[:2] if survey.names[op] == "grouped_mm" else operands


def equation(survey: Survey, op: int) -> tuple[list[str], str] | None:
    """The letters of each factor of an einsum and of its result, one letter for each axis."""
    text = survey.call(op).get("equation").strip("'").replace(" ", "")
    left, arrow, right = text.partition("->")
    shapes = [*map(survey.shape, factors(survey, op)), survey.shape(op)]
    terms = [*left.split(","), right]
    if not arrow or len(terms) != len(shapes):
        return None
    spelled = [
        term.replace("...", "9876543210"[10 - (len(shape) - len(term) + 3) :])
        for term, shape in zip(terms, shapes, strict=True)
    ]
    if any(len(term) != len(shape) for term, shape in zip(spelled, shapes, strict=True)):
        return None
    return spelled[:-1], spelled[-1]


def _product(survey: Survey, op: int) -> Projection | None:
    pair = factors(survey, op)
    if len(pair) != 2:
        return None
    is_learned = [is_weight(survey, factor) for factor in pair]
    if is_learned[0] == is_learned[1]:
        return None
    side = is_learned.index(True)
    weight, source = survey.shape(pair[side]), pair[1 - side]
    if len(weight) < 2:
        return None
    if survey.names[op] != "einsum":
        inputs, outputs = weight[-2:] if side else weight[:-3:-1]
        return Projection(op, source, inputs, outputs)
    if not (letters := equation(survey, op)):
        return None
    inputs = outputs = 1
    for letter, size in zip(letters[0][side], weight, strict=True):
        inputs *= 1 if letter in letters[1] else size
        outputs *= 1 if letter in letters[0][1 - side] else size
    return Projection(op, source, inputs, outputs)


def adapted_projection(survey: Survey, op: int) -> Projection | None:
    """The projection at `op`. One with a low-rank adapter beside it counts as one."""
    adapter = survey.layer(op)
    if adapter is None or adapter.kind != "adapter":
        return projection_at(survey, op) if survey.names[op] in PROJECTING else None
    found = [each for inner in adapter.ops if (each := projection_at(survey, inner))]
    base = max(found, key=lambda each: each.inputs * each.outputs)
    return base._replace(op=survey.step_end(op), source=survey.entries(adapter.ops)[0])


def with_bias(survey: Survey, op: int) -> list[int]:
    """What follows a projection and is still part of it: a separate bias, and its own reshapes."""
    found: list[int] = []
    call = survey.nodes[op].call_id
    weights = survey.flow.weights_used(op)
    module = survey.flow.modules.get(survey.nodes[op].module)
    is_own_layer = bool(module and weights and len(module.weights) == len(weights))
    while (user := survey.sole_user(op)) is not None and survey.nodes[user].call_id == call:
        operands = survey.operands(user)
        is_bias = survey.names[user] == "add" and any(_is_bias(survey, o) for o in operands)
        if not (is_bias or (is_own_layer and survey.is_move(user))):
            break
        found.append(op := user)
    return found


def _is_bias(survey: Survey, tensor: Outlet) -> bool:
    is_row = sum(size > 1 for size in survey.shape(tensor)) <= 1
    return is_row and survey.origins[tensor[0]] is MadeFrom.LEARNED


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
