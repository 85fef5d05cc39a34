"""Confirming by numbers that a scan keeps a fading state, whether it runs in a loop or in chunks.

Only the step, which sets the decay at each token, is varied. A change of one token's step must
reach that token and later ones alone, and a very large step must wipe out all that came before.
"""

from itertools import product

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone, downstream
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.kernels import Array
from sphinx_modelgraph.program.steps import Opaque, Reduce

#: The results of this many rounds show what a long loop does.
_ROUNDS = 6
_WIPING = 1e4


def fading_rule(survey: Survey, step: Outlet, sign: int, ops: set[int], last: int) -> str | None:
    """How `ops` make `last` from a step of this sign: "state_space", "gated", or neither."""

    def is_followed(op: int) -> bool:
        # The system of equations in a delta rule is left out, and its solution is any numbers.
        own = survey.steps[op]
        is_solved = survey.program.is_written_in_parts(op, 0) and op != last
        return op in ops and not (is_solved or (isinstance(own, Opaque) and own.axes is None))

    later = downstream(survey, [step[0]], is_followed, len(ops))
    stacks = (survey.data(op) for op in sorted(later) if survey.steps[op].kind == "join")
    results = next((sorted(parts)[:_ROUNDS] for parts in stacks if parts[_ROUNDS:]), [(last, 0)])
    inside = set(later)
    region = cone(survey, results, lambda op: op in inside or not survey.is_data(op), 4 * len(ops))
    sums = ((op, survey.steps[op]) for op in later if survey.names[op] == "cumsum")
    chunks = frozenset(survey.shape(op)[s.axes[0]] for op, s in sums if isinstance(s, Reduce))
    return confirmed(
        survey, _rule, region.ops, [step], results, sign, chunks, shrinks_sums=True, kept_size=1
    )


def _rule(trial: Trial, sign: int, chunks: frozenset[int]) -> str | None:
    """Neither the axis of the tokens is known, nor their order, nor the sign of a learned rate."""
    step, *others = trial.inputs
    axes = [axis for axis, size in enumerate(step.shape) if size > 3]
    for side, tokens, axis in product((1, -1), ((1, 2, 3), (-2, -3, -4)), axes):
        rest = [side * abs(x) if x.dtype.kind == "f" else x for x in others]
        if rule := _rule_along(trial, sign, axis, tokens, rest, chunks):
            return rule
    return None


def _rule_along(
    trial: Trial,
    sign: int,
    axis: int,
    tokens: tuple[int, ...],
    rest: list[Array],
    chunks: frozenset[int],
) -> str | None:
    def result(steps: dict[int, float], given: list[Array] = rest) -> Array:
        step = np.full(trial.inputs[0].shape, 0.01)
        for token, size in steps.items():
            step.swapaxes(0, axis)[token] = size
        return np.concatenate([part.ravel() for part in trial.results(sign * step, *given)])

    def differ(one: Array, other: Array) -> Array:
        return np.asarray(~np.isclose(one, other, 1e-10, 0))

    first, second, third = tokens
    plain = result({})
    by_first, by_third = (differ(result({token: 0.5}), plain) for token in (first, third))
    early, late = by_first & ~by_third, by_first & by_third
    if not (early.any() and late.any()):
        return None
    wiped = result({second: _WIPING})
    remembers = differ(result({first: 0.5, second: _WIPING}), wiped)[late].any()
    goes_on = differ(result({second: _WIPING, third: 0.5}), wiped)[late].any()
    if remembers or not goes_on:
        return None
    if (
        chunks
        and differ(result({}, [_other_future(x, chunks, third) for x in rest]), plain)[early].all()
    ):
        return None
    # In a state space, the step that sets the decay also scales what enters the state.
    return "state_space" if differ(result({second: 2 * _WIPING}), wiped).any() else "gated"


def _other_future(x: Array, chunks: frozenset[int], token: int) -> Array:
    """The tensor with other numbers from a token on, along each axis that is as long as a chunk."""
    x = x.copy()
    for axis in (axis for axis, size in enumerate(x.shape) if size in chunks and size > 3):
        x.swapaxes(0, axis)[token :: np.sign(token)] *= x.dtype.type(2)
    return x
