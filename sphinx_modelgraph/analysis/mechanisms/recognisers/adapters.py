"""Low-rank adapters (LoRA): a narrow pair of matrices that is added to a projection."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    is_weight,
    projection_at,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import KEEPING, Survey
from sphinx_modelgraph.program import Outlet

STAGE = Stage.LAYER


def candidates(survey: Survey) -> list[int]:
    """The sums of two terms, one of which a product has made."""
    sums = (op for op in survey.named("add") if len(survey.operands(op)) == 2)
    kinds = ("product", "conv")
    return [
        op
        for op in sums
        if survey.steps[_unscaled(survey, survey.operands(op)[1])[0]].kind in kinds
        or not survey.is_data(op)
    ]


def recognise(survey: Survey, total: int) -> Iterator[Mechanism]:
    """The pair may run beside the projection, or be multiplied out and added to its weight."""
    for ops, base, rank in (
        _beside(survey, total) if survey.is_data(total) else _merged(survey, total)
    ):
        if rank <= min(base.inputs, base.outputs) and 2 * rank <= max(base.inputs, base.outputs):
            yield Mechanism(
                kind="adapter",
                ops=ops,
                title="Convolution" if base.kernel else "Linear",
                family="conv" if base.kernel else "linear",
                settings=base.sizes,
                lines=(f"with a low-rank adapter, rank {rank}",),
                facts={"rank": rank},
                is_telling=True,
            )
            return


def _unscaled(survey: Survey, tensor: Outlet) -> Outlet:
    """A tensor before it was reshaped, copied or multiplied by a number."""
    while survey.names[op := tensor[0]] in ("mul", "div") or survey.steps[op].kind in KEEPING:
        factors = [factor for factor in survey.operands(op) if survey.size(factor) > 1]
        if len(factors) != 1 or (survey.names[op] == "div" and factors != survey.operands(op)[:1]):
            break
        tensor = factors[0]
    return tensor


def _beside(survey: Survey, total: int) -> Iterator[tuple[list[int], Projection, int]]:
    layers = [projection_at(survey, _unscaled(survey, term)[0]) for term in survey.operands(total)]
    for base, up in (layers, layers[::-1]):
        if not (base and up):
            return
        down = projection_at(survey, _unscaled(survey, up.source)[0])
        rank = up.inputs if down else max(_rank(survey, each) for each in survey.operands(up.op))
        down, source = down or up, _unscaled(survey, base.source)
        # A depthwise convolution and a pointwise one are narrow in no sense.
        is_pair = rank and down != base and not (up.is_depthwise or down.is_depthwise)
        if is_pair and _unscaled(survey, down.source) == source:
            own = cone(
                survey, [down.source], lambda op: survey.is_move(op) and bool(survey.sole_user(op))
            )
            firsts = [*whole_layer(survey, base), *whole_layer(survey, down), *own.ops]
            if survey.is_closed(ops := survey.between(firsts, [total]), total):
                yield ops, base, rank


def _rank(survey: Survey, weight: Outlet) -> int:
    """The inner size of a weight that is the product of two parameters, or else 0."""
    op = _unscaled(survey, weight)[0]
    factors = survey.operands(op) if survey.names[op] == "matmul" else []
    return (
        survey.shape(factors[0])[-1]
        if factors and all(is_weight(survey, f) for f in factors)
        else 0
    )


def _merged(survey: Survey, total: int) -> Iterator[tuple[list[int], Projection, int]]:
    ranks = [rank for term in survey.operands(total) if (rank := _rank(survey, term))]
    users = survey.after_moves(total) if len(ranks) == 1 else []
    if len(users) == 1 and (base := projection_at(survey, users[0])):
        yield survey.between([total], [base.op]), base, ranks[0]
