"""Low-rank adapters (LoRA): a narrow pair of matrices that is added to a projection."""

from collections.abc import Iterator
from itertools import permutations

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, confirmed, is_multiple
from sphinx_modelgraph.analysis.mechanisms.matching import Pattern, cone, funnels, of_kinds
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    is_weight,
    projection_at,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import KEEPING, MadeFrom, Survey
from sphinx_modelgraph.program import Outlet

STAGE = Stage.LAYER
_MAX_OPS = 24
_Finding = tuple[list[int], Projection, int]


def candidates(survey: Survey) -> list[int]:
    """The sums of two tensors of data, or of two weights."""
    sums = (op for op in survey.named("add", "sub") if len(survey.operands(op)) == 2)
    return [op for op in sums if survey.data(op)[1:] or survey.origins[op] is MadeFrom.LEARNED]


def recognise(survey: Survey, total: int) -> Iterator[Mechanism]:
    """The pair may run beside the projection, or be multiplied out and added to its weight."""
    found = _beside(survey, total) if survey.is_data(total) else _merged(survey, total)
    for ops, base, rank in found:
        if 0 < rank <= min(base.inputs, base.outputs, max(base.inputs, base.outputs) / 2):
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


def _light(survey: Survey, *kinds: str) -> Pattern:
    return of_kinds(survey, "arithmetic", *KEEPING, *kinds)


def _beside(survey: Survey, total: int) -> Iterator[_Finding]:
    funnel = funnels(survey, [total], _light(survey, "product", "conv"), _MAX_OPS)
    source, ops = next(funnel, ((total, 0), []))
    layers = [layer for op in ops if (layer := projection_at(survey, op))]
    # A depthwise convolution and a pointwise one are narrow in no sense.
    if len(layers) not in (2, 3) or any(layer.is_depthwise for layer in layers):
        return
    for base, *pair in permutations(layers):
        made = [source, *((layer.op, 0) for layer in (*pair, base))]
        read = [*(layer.source for layer in (*pair, base)), (total, 0)]
        if pair == sorted(pair) and confirmed(survey, _adds_a_side_path, ops, made, read):
            ops += [op for layer in layers for op in whole_layer(survey, layer)]
            factored = (_rank(survey, operand) for operand in survey.operands(pair[0].op))
            if survey.is_closed(ops, total):
                yield ops, base, pair[0].outputs if pair[1:] else max(factored)


def _adds_a_side_path(trial: Trial) -> bool:
    """The inputs are x and what the layers make. The results are what they read, and the sum."""
    *read, base_reads, total = trial.results()
    *made, side, base = trial.inputs[: len(read) + 2]
    is_chain = all(map(is_multiple, read, made)) and is_multiple(base_reads, made[0], 1)
    return is_chain and total.size == base.size and is_multiple(total.ravel() - base.ravel(), side)


def _merged(survey: Survey, total: int) -> Iterator[_Finding]:
    users = survey.after_moves(total)
    base = projection_at(survey, users[0]) if len(users) == 1 else None
    for weight, change in permutations(survey.operands(total)) if base else ():
        rank = _rank(survey, change)
        if base and rank and confirmed(survey, _adds, [total], [weight, change], [(total, 0)]):
            yield survey.between([total], [base.op]), base, rank


def _adds(trial: Trial) -> bool:
    weight, change = trial.inputs[:2]
    return is_multiple(trial() - weight, change)


def _rank(survey: Survey, weight: Outlet) -> int:
    """The inner size of the product of two parameters of which a weight is a multiple, or 0."""
    light = cone(survey, [weight], _light(survey), _MAX_OPS).ops
    for op, _ in [weight, *(tensor for step in light for tensor in survey.operands(step))]:
        factors = survey.operands(op) if survey.steps[op].kind == "product" else []
        is_product = len(factors) == 2 and all(is_weight(survey, factor) for factor in factors)
        if is_product and confirmed(survey, _is_scaled, light, [(op, 0)], [weight]):
            # For two matrices, the product of their sizes has the inner size twice.
            squared = survey.size(factors[0]) * survey.size(factors[1]) / survey.size(op)
            return round(squared**0.5)
    return 0


def _is_scaled(trial: Trial) -> bool:
    return is_multiple(trial(), trial.inputs[0]) or is_multiple(trial(), trial.inputs[0].T)
