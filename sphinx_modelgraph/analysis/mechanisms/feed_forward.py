"""Reading an MLP backwards from its last projection. Experts are MLPs too."""

from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms.matching import funnels
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    projection_at,
)
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import Elementwise, Reduce

_MAX_OPS = 48
_LINEAR = ("add", "sub", "mul", "div", "neg")


class FeedForward(NamedTuple):
    """Projections `ups` of one tensor, something not linear, and the projection `down`."""

    ops: list[int]
    source: Outlet
    ups: list[Projection]
    down: Projection
    #: Its name, or "" if there is more to it than one activation that has a name.
    activation: str
    is_gated: bool
    #: What else stands in the middle: "a depthwise convolution", "a norm".
    extras: tuple[str, ...]

    @property
    def summary(self) -> str:
        """Such as "gated SiLU, 14336 wide"."""
        kind = f"{'gated ' * self.is_gated}{self.activation}".strip()
        return f"{kind}, {self.down.inputs} wide".removeprefix(", ")


def feed_forward_to(
    survey: Survey, down: Projection, ignoring: frozenset[int] = frozenset()
) -> FeedForward | None:
    """The MLP that ends in `down`. Operands made by `ignoring`, such as a router, are skipped."""
    if survey.sole_user(down.source[0]) is None and not survey.holder(down.op, "adapter"):
        return None
    ops, todo = set(survey.step_back(down.op)[0]), [down.source]
    ups: list[Projection] = []
    middle: list[int] = []
    while todo:
        op = todo.pop()[0]
        if op in ops:
            continue
        step, sources = survey.step_back(op)
        found = adapted_projection(survey, op)
        if found and not found.is_depthwise:
            ups.append(found)
        elif len(ops) > _MAX_OPS or not (found or _keeps_tokens_apart(survey, op)):
            return None
        else:
            todo += [source for source in sources if source[0] not in ignoring]
            middle += [] if survey.is_move(op) or _is_bias(survey, op, ignoring) else [op]
        ops.update(step)
    gates = [op for op in middle if _is_gate(survey, op, ignoring)]
    origins = {survey.before_reshapes(up.source) for up in ups}
    if len(origins) != 1 or len(ups) > 1 + bool(gates):
        return None
    extras = {op: extra for op in middle if (extra := _extra(survey, op))}
    curve = [op for op in middle if op not in extras and (op not in gates or survey.activation(op))]
    is_curved = any(survey.activation(op) or survey.names[op] not in _LINEAR for op in curve)
    if not is_curved or not survey.is_closed(ops, survey.step_end(down.op)):
        return None
    # The activation must come before the gate, and nothing may stretch, shift or cap it.
    is_plain = len(curve) == 1 >= len(gates) and curve[0] <= min(gates, default=curve[0])
    name = survey.activation(curve[0]) if is_plain else ""
    name, said = "Sigmoid" if name == "GLU" else name, tuple(sorted(set(extras.values())))
    return FeedForward(sorted(ops), origins.pop(), sorted(ups), down, name, bool(gates), said)


def _keeps_tokens_apart(survey: Survey, op: int) -> bool:
    step = survey.steps[op]
    if survey.role(op) in ("activation", "norm"):
        return True
    if isinstance(step, Reduce):
        return step.name in ("mean", "std") and survey.shape(op)[-1:] == (1,)
    return isinstance(step, Elementwise) or (survey.is_move(op) and step.kind != "shift")


def _is_bias(survey: Survey, op: int, picks: frozenset[int]) -> bool:
    """Whether an operation adds a learned bias to a projection, or weighs by a router's choice."""
    makers = [survey.before_moves(term)[0] for term in survey.operands(op)]
    if survey.names[op] == "add" and any(projection_at(survey, maker) for maker in makers):
        return any(survey.origins[m] is MadeFrom.LEARNED or m in picks for m in makers)
    return survey.names[op] == "mul" and not picks.isdisjoint(makers)


def _extra(survey: Survey, op: int) -> str:
    if survey.role(op) == "norm":
        return "a norm"
    return "a depthwise convolution" if projection_at(survey, op) else ""


def _is_gate(survey: Survey, op: int, ignoring: frozenset[int]) -> bool:
    """Whether a product is of two different sets of features, and not of one with itself."""
    if survey.role(op) != "mul" or sum(maker not in ignoring for maker, _ in survey.data(op)) != 2:
        return survey.names[op] == "glu"
    for tensor, passed in funnels(survey, [op], bool, _MAX_OPS):
        is_wider = survey.size(tensor) > survey.size(op)
        return is_wider or any(projection_at(survey, step) for step in passed)
    return True
