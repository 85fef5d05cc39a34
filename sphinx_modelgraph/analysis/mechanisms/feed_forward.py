"""Reading an MLP backwards from its last projection. Experts are MLPs too."""

from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    projection_at,
)
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import words

_MAX_OPS = 48
#: What activations that torch lacks are made of.
_CURVES = words("pow square exp expm1 erf where sin min max minimum maximum gt lt ge le abs")
_BETWEEN = _CURVES | words("activation norm mul add sub div neg clamp")


class FeedForward(NamedTuple):
    """Projections `ups` of one tensor, something not linear, and the projection `down`."""

    ops: list[int]
    source: Outlet
    ups: list[Projection]
    down: Projection
    #: Its name, or "" for one that has none.
    activation: str
    is_gated: bool
    #: Whether a depthwise convolution mixes neighbours in the middle.
    mixes: bool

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
    activations: set[str] = set()
    is_gated = is_curved = mixes = False
    while todo:
        op = todo.pop()[0]
        if op in ops:
            continue
        step, sources = survey.step_back(op)
        sources = [source for source in sources if source[0] not in ignoring]
        role = survey.role(op)
        if found := adapted_projection(survey, op):
            if not found.is_depthwise:
                ups.append(found)
                sources = []
            mixes |= found.is_depthwise
        elif not _keeps_tokens_apart(survey, op) or len(ops) > _MAX_OPS:
            return None
        elif role == "activation":
            activations.add(survey.activation(op))
        is_curved |= role in _CURVES
        is_gated |= survey.names[op] == "glu" or (role == "mul" and _is_gate(survey, op, sources))
        ops.update(step)
        todo += sources
    origins = {survey.before_reshapes(up.source) for up in ups}
    if len(origins) != 1 or len(ups) > 1 + is_gated or not (activations or is_curved):
        return None
    if not survey.is_closed(ops, survey.step_end(down.op)):
        return None
    name = activations.pop() if len(activations) == 1 and not is_curved else ""
    name = "Sigmoid" if name == "GLU" else name
    if not is_gated and any(survey.role(op) == "mul" and len(survey.data(op)) == 2 for op in ops):
        name = ""
    return FeedForward(sorted(ops), origins.pop(), sorted(ups), down, name, is_gated, mixes)


def _keeps_tokens_apart(survey: Survey, op: int) -> bool:
    role = survey.role(op)
    if role in ("mean", "std"):
        return survey.shape(op)[-1:] == (1,)
    return role in _BETWEEN or survey.is_move(op)


def _is_gate(survey: Survey, op: int, sources: list[Outlet]) -> bool:
    """Whether a product is of two different sets of features, and not of one with itself."""
    if len(sources) != 2:
        return False
    for tensor, passed in survey.narrowings(op, _MAX_OPS):
        is_wider = survey.size(tensor) > survey.size(op)
        return is_wider or any(projection_at(survey, step) for step in passed)
    return True
