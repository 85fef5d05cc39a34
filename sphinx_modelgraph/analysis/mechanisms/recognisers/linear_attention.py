"""Linear attention: keys times values are summed over the tokens, and each query reads the sum."""

from collections.abc import Iterator
from functools import partial
from math import prod

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, confirmed, is_linear
from sphinx_modelgraph.analysis.mechanisms.features import feature_axes
from sphinx_modelgraph.analysis.mechanisms.matching import cone, downstream, of_kinds, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import adapted_projection, whole_layer
from sphinx_modelgraph.analysis.mechanisms.survey import MOVING, Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import Contract

STAGE = Stage.STACK
_LIGHT = ("arithmetic", "activation", "softmax", "reduction", "norm", "join", *MOVING)


def candidates(survey: Survey) -> list[int]:
    """The products of two sets of data that no other mixer holds."""
    products = survey.named("matmul", "einsum")
    return [op for op in products if op not in survey.holders and len(survey.data(op)) == 2]


def recognise(survey: Survey, summing: int) -> Iterator[Mechanism]:
    """It is Q (Kᵀ V), where the first product sums over tokens and the second over features."""
    between = onward(survey, summing, of_kinds(survey, "arithmetic", *MOVING))
    summary = [summing, *between][-1]
    reading = survey.sole_user(summary)
    if reading is None or summing in survey.holders:
        return
    # The same product may also divide by the normaliser, which is smaller than the queries.
    others = [factor for factor in survey.data(reading) if factor[0] != summary]
    given, queries = survey.data(summing), sorted(others, key=survey.size)[-1:]
    if not queries:
        return
    keys, read = _features(survey, summing, given[0]), _features(survey, reading, queries[0])
    if not (keys and read and keys[1] == 1 < read[1]):
        return
    core = [summing, *between, reading]
    if confirmed(
        survey, _is_linear_in_each, core, queries + given, [(reading, 0)], shrinks_sums=True
    ):
        yield from _described(survey, core, queries[0], *read)


def _features(survey: Survey, op: int, factor: Outlet) -> tuple[int, int] | None:
    """Of the features of a factor, the count that a product keeps, and the count that it sums."""
    step, shape = survey.steps[op], survey.shape(factor)
    if not (isinstance(step, Contract) and step.summed and (axes := feature_axes(survey, factor))):
        return None
    letters = step.inputs[step.factors.index(survey.program.operands[op].index(factor))]
    summed = {axis for axis in axes if letters[axis] in step.summed}
    return prod(shape[axis] for axis in axes - summed), prod(shape[axis] for axis in summed)


def _is_linear_in_each(trial: Trial) -> bool:
    given = trial.inputs
    return all(is_linear(partial(trial, *given[:n]), given[n]) for n in range(3))


def _described(
    survey: Survey, core: list[int], queries: Outlet, heads: int, size: int
) -> Iterator[Mechanism]:
    """The box reaches from the projections of Q, K and V to that of the result."""
    ops, made = cone(
        survey, [(core[-1], 0)], lambda op: op in core or survey.steps[op].kind in _LIGHT
    )
    layers = [layer for maker, _ in made if (layer := adapted_projection(survey, maker))]
    inside = {*ops, *(layer.op for layer in layers)}
    if len(layers) < len(made):
        inside, layers = set(core), []

    def stays_inside(op: int) -> bool:
        is_light = survey.steps[op].kind in ("product", *_LIGHT) and not adapted_projection(
            survey, op
        )
        return is_light and inside.issuperset(maker for maker, _ in survey.data(op))

    for op in sorted(downstream(survey, inside, lambda op: not adapted_projection(survey, op), 40)):
        inside.update([op] if stays_inside(op) else [])
    sources = [
        {
            survey.before_reshapes(layer.source)
            for layer in layers
            if survey.between([layer.op], [op])
        }
        for op in (queries[0], core[0])
    ]
    cross = sources[0].isdisjoint(sources[1]) if layers else None
    if (user := survey.sole_user(max(inside))) and (out := adapted_projection(survey, user)):
        layers.append(out)
    yield Mechanism(
        kind="linear_attention_core",
        ops=core,
        title="Q (Kᵀ V)",
        family="attention",
        operands={queries: "Q"},
    )
    yield Mechanism(
        kind="linear_attention",
        ops=[*inside, *(op for layer in layers for op in whole_layer(survey, layer))],
        title="Linear cross-attention" if cross else "Linear attention",
        family="attention",
        lines=(f"{heads} heads of {size}" if heads > 1 else f"1 head of {size}",),
        facts={"heads": heads, "head_size": size} | ({} if cross is None else {"cross": cross}),
        is_telling=True,
    )
