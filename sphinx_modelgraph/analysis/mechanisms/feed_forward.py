"""Reading an MLP backwards from its last projection. Experts are MLPs too."""

from typing import NamedTuple

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, as_rows, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    projection_at,
)
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program.functions import sigmoid
from sphinx_modelgraph.program.kernels import Array

_MAX_OPS = 48
_LINEAR = ("add", "sub", "mul", "div", "neg")


class FeedForward(NamedTuple):
    """Projections `ups` of one tensor, something not linear, and the projection `down`."""

    ops: list[int]
    ups: list[Projection]
    down: Projection
    #: Its name, or "" if there is more to it than one activation that has a name.
    activation: str
    is_gated: bool
    #: What else stands in the middle: "a depthwise convolution", "a norm", "a learned scale".
    extras: set[str]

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

    def is_inside(op: int) -> bool:
        # What is read again later, as the residual stream is, lies before the MLP.
        is_used_up = max(survey.users(op), default=op) <= down.op
        return is_used_up and op not in ignoring and _may_be_inside(survey, op)

    middle, given = cone(survey, [down.source], is_inside, _MAX_OPS)
    hidden = sorted(t for t in given if survey.is_data(t[0]) and t[0] not in ignoring)
    ups = [up for op, _ in hidden if (up := adapted_projection(survey, op))]
    if len(ups) < len(hidden) or len({survey.before_reshapes(up.source) for up in ups}) != 1:
        return None
    ops = [*middle, *(op for layer in (*ups, down) for op in survey.step_back(layer.op)[0])]
    extras = {op: extra for op in middle if (extra := _extra(survey, op))}
    curves = sorted({survey.step_end(op) for op in middle if survey.activation(op)})
    gates = [op for op in middle if _may_gate(survey, op, ignoring)]
    is_gated = bool(gates) and sum(map(survey.size, hidden)) == 2 * survey.size(down.source)
    steps = (op for op in middle if op not in extras and survey.steps[op].kind == "arithmetic")
    is_curved = curves or any(survey.names[op] not in _LINEAR for op in steps)
    if (
        len(ups) > 1 + is_gated
        or not is_curved
        or not survey.is_closed(ops, survey.step_end(down.op))
    ):
        return None
    # The words tell of these, so the numbers are asked what else happens.
    said = [*extras, *(op for op in middle if adds_bias(survey, op, ignoring))]
    said += [op for op in middle if survey.activation(op) not in ("", "GLU")]
    axes = tuple(up.made[-1] for up in ups), down.summed[-1]
    is_plain = confirmed(survey, _is_plain, middle, hidden, [down.source], *axes, skipped=said)
    if is_plain is None:
        return None
    is_named = is_plain and len(curves) == 1 and curves[0] <= min(gates, default=curves[0])
    name = survey.activation(curves[0]).replace("GLU", "Sigmoid") if is_named else ""
    return FeedForward(ops, ups, down, name, is_gated, set(extras.values()))


def _is_plain(trial: Trial, made: tuple[int, ...], summed: int) -> bool | None:
    """Whether features are only handed on, or multiplied in pairs. None if tokens meet or move."""
    given = trial.inputs[: len(made)]
    hidden, found = [*map(as_rows, given, made)], as_rows(trial(), summed)
    if any(len(rows) != len(found) for rows in hidden):
        return None
    for token in range(len(found))[:2]:
        others = [_with_another_token(*each, token) for each in zip(given, made, strict=True)]
        is_same = np.isclose(as_rows(trial(*others), summed), found, 1e-12, 0, equal_nan=True)
        if not np.delete(is_same, token, 0).all():
            return None
    # A cap shows only on large numbers.
    return all(
        _are_handed_on(gain * np.hstack(hidden), as_rows(trial(*(gain * x for x in given)), summed))
        for gain in (1, 500, -500)
    )


def _are_handed_on(hidden: Array, found: Array) -> bool:
    if hidden.shape[1] != 2 * found.shape[1]:
        return hidden.shape == found.shape and agree(found, hidden)
    first, second = np.hsplit(hidden, 2)
    products = first * second, hidden[:, ::2] * hidden[:, 1::2], first * sigmoid(second)
    return any(agree(found, product) for product in products)


def _with_another_token(x: Array, features: int, token: int) -> Array:
    changed = np.moveaxis(x.copy(), features, -1)
    changed[np.unravel_index(token, changed.shape[:-1])] *= -3
    return np.moveaxis(changed, -1, features)


def _may_be_inside(survey: Survey, op: int) -> bool:
    if layer := adapted_projection(survey, op):
        return layer.is_depthwise and survey.shape(op) == survey.shape(layer.source)
    kind = survey.steps[op].kind
    is_statistic = survey.names[op] in ("mean", "std") and survey.shape(op)[-1:] == (1,)
    is_light = kind in ("arithmetic", "activation", "norm", "join") or survey.is_move(op)
    is_step = survey.role(op) in ("activation", "norm") if survey.layer(op) else is_light
    return survey.is_data(op) and (is_step or is_statistic)


def adds_bias(survey: Survey, op: int, picks: frozenset[int]) -> bool:
    """Whether an operation adds a learned bias to a projection, or weighs by a router's choice."""
    makers = [survey.before_moves(term)[0] for term in survey.operands(op)]
    if survey.names[op] == "add" and any(projection_at(survey, maker) for maker in makers):
        return any(survey.origins[m] is MadeFrom.LEARNED or m in picks for m in makers)
    return survey.names[op] == "mul" and not picks.isdisjoint(makers)


def _extra(survey: Survey, op: int) -> str:
    if survey.role(op) == "norm":
        return "a norm"
    factors = survey.operands(op) if survey.role(op) == "mul" else []
    if any(survey.origins[f[0]] is MadeFrom.LEARNED and survey.long_axes(f) == 1 for f in factors):
        return "a learned scale"
    return "a depthwise convolution" if projection_at(survey, op) else ""


def _may_gate(survey: Survey, op: int, ignoring: frozenset[int]) -> bool:
    factors = {factor for factor in survey.data(op) if factor[0] not in ignoring}
    return survey.names[op] == "glu" or (survey.role(op) == "mul" and len(factors) == 2)
