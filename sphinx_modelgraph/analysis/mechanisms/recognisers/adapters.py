"""Low-rank adapters (LoRA): a narrow pair of matrices that is added to a projection."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    PROJECTING,
    Projection,
    is_weight,
    projection_at,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.LAYER
_LAST_STEPS = PROJECTING | {"mul", "div"}


def find(survey: Survey) -> Iterator[Mechanism]:
    """The pair may run beside the projection, or be multiplied out and added to its weight."""
    names = survey.names
    for op in survey.named("add"):
        makers = [maker for maker, _ in survey.flow.operands[op]]
        # The sums of a plain CNN follow norms, and are dismissed here at no cost.
        if any(names[m] in _LAST_STEPS or survey.is_move(m) for m in makers):
            terms = survey.operands(op)
            if len(terms) == 2 and (found := _beside(survey, op, terms) or _merged(survey, op)):
                yield found


def _unscaled(survey: Survey, tensor: Outlet) -> int:
    """The maker of a tensor, before it was moved or multiplied by a number."""
    op = survey.before_moves(tensor)[0]
    while survey.names[op] in ("mul", "div"):
        factors = [factor for factor in survey.operands(op) if survey.size(factor) > 1]
        if len(factors) != 1:
            break
        op = survey.before_moves(factors[0])[0]
    return op


def _beside(survey: Survey, total: int, terms: list[Outlet]) -> Mechanism | None:
    one, other = (projection_at(survey, _unscaled(survey, term)) for term in terms)
    if not (one and other):
        return None
    for base, up in ((one, other), (other, one)):
        down = projection_at(survey, _unscaled(survey, up.source))
        rank = up.inputs if down else None
        if down is None:
            down = up
            ranks = (_rank(survey, operand) for operand in survey.operands(up.op))
            rank = next(filter(None, ranks), None)
        is_beside = _unscaled(survey, down.source) == _unscaled(survey, base.source)
        if rank and is_beside and _is_low(rank, base) and not up.is_depthwise and down != base:
            firsts = [*whole_layer(survey, base), *whole_layer(survey, down)]
            ops = survey.between([*firsts, *_own_moves(survey, down)], [total])
            if survey.is_closed(ops, total):
                return _adapted(ops, base, rank)
    return None


def _is_low(rank: int, base: Projection) -> bool:
    return rank <= min(base.inputs, base.outputs) and 2 * rank <= max(base.inputs, base.outputs)


def _own_moves(survey: Survey, down: Projection) -> list[int]:
    """The dropout and casts before the pair."""
    found, op = [], down.source[0]
    while (earlier := survey.moved(op)) and survey.sole_user(op) is not None:
        found.append(op)
        op = earlier[0]
    return found


def _rank(survey: Survey, weight: Outlet) -> int | None:
    """The inner size of a weight that is the product of two parameters."""
    op = _unscaled(survey, weight)
    if survey.names[op] != "matmul" or not is_weight(survey, (op, 0)):
        return None
    factors = survey.operands(op)
    return survey.shape(factors[0])[-1] if all(is_weight(survey, f) for f in factors) else None


def _merged(survey: Survey, total: int) -> Mechanism | None:
    if not is_weight(survey, (total, 0)):
        return None
    terms = survey.operands(total)
    ranks = [rank for term in terms if (rank := _rank(survey, term))]
    users = survey.after_moves(total)
    base = projection_at(survey, users[0]) if len(ranks) == len(users) == 1 else None
    if base and _is_low(ranks[0], base):
        return _adapted(survey.between([total], [base.op]), base, ranks[0])
    return None


def _adapted(ops: list[int], base: Projection, rank: int) -> Mechanism:
    return Mechanism(
        kind="adapter",
        ops=ops,
        title="Convolution" if base.kernel else "Linear",
        family="conv" if base.kernel else "linear",
        settings=base.sizes,
        lines=(f"with a low-rank adapter, rank {rank}",),
        facts={"rank": rank},
        is_telling=True,
    )
