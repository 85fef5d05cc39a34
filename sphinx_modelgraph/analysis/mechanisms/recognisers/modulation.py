"""Modulation, as in FiLM and adaLN: a condition sets the scale and the shift of each feature."""

from collections.abc import Callable, Iterator
from itertools import permutations

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone, of_kinds
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import adapted_projection
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Outlet

STAGE = Stage.STACK
_FORMULAS: dict[str, Callable[..., object]] = {
    "x · (1 + scale) + shift": lambda x, scale, shift: x * (1 + scale) + shift,
    "x · scale + shift": lambda x, scale, shift: x * scale + shift,
    "x · (1 + scale)": lambda x, scale: x * (1 + scale),
}


def candidates(survey: Survey) -> list[int]:
    """The products of two sets of data, where no other mechanism holds them."""
    products = survey.named("mul", "addcmul")
    return [op for op in products if survey.data(op)[1:] and op not in survey.holders]


def recognise(survey: Survey, product: int) -> Iterator[Mechanism]:
    """The scale and the shift are a layer's reading of one tensor, which is not the scaled one."""
    scale, x = sorted(survey.data(product)[-2:], key=survey.size)
    is_normed = any(survey.role(survey.before_reshapes(t)[0]) == "norm" for t in (scale, x))
    if not (is_normed or (survey.size(scale) < survey.size(x) and _condition(survey, scale))):
        return
    ends = [product]
    while len(ends) < 3 and (user := survey.sole_user(ends[-1])) and survey.names[user] == "add":
        ends.append(user)
    # Of the sums before the product, only a `1 +` is part of the formula.
    sums = (op for op, _ in survey.data(product) if survey.names[op] == "add")
    ones = [op for op in sums if len(survey.operands(op)) == 1]
    for count in range(len(ends), 0, -1):
        ops, result = ones + ends[:count], (ends[count - 1], 0)
        inputs = survey.entries(ops)
        for x, *settings in permutations(inputs) if len(inputs) in (2, 3) else ():
            if not _are_settings(survey, x, settings):
                continue
            if formula := confirmed(survey, _formula, ops, [x, *settings], [result]):
                yield Mechanism(
                    kind="modulation",
                    ops=ops,
                    title="Modulation",
                    family="norm",
                    lines=(formula,),
                    facts={"scale": True, "shift": len(settings) == 2},
                    operands=dict(zip(settings, ("scale", "shift"), strict=False)),
                )
                return


def _condition(survey: Survey, setting: Outlet) -> Outlet | None:
    """What the layer read that made a scale or a shift. A learned table may be added between."""
    moves = of_kinds(survey, "reshape", "slice", "repeat", "cast", "copy", "norm")

    def is_light(op: int) -> bool:
        return moves(op) or (survey.names[op] == "add" and len(survey.data(op)) == 1)

    made = cone(survey, [setting], is_light, 12).inputs
    layer = adapted_projection(survey, made[0][0]) if len(made) == 1 else None
    return layer and survey.before_reshapes(layer.source)


def _are_settings(survey: Survey, x: Outlet, settings: list[Outlet]) -> bool:
    sizes = set(map(survey.size, settings))
    # Without a norm before it, only a scale and a shift that many tokens share are not a gate.
    is_shared = len(settings) == 2 and max(sizes) < survey.size(x)
    if len(sizes) > 1 or not (is_shared or survey.role(survey.before_reshapes(x)[0]) == "norm"):
        return False
    conditions = {_condition(survey, setting) for setting in settings}
    return len(conditions) == 1 and conditions.isdisjoint([None, survey.before_reshapes(x)])


def _formula(trial: Trial) -> str:
    for text, reference in _FORMULAS.items():
        if len(trial.inputs) == 2 + ("shift" in text) and agree(trial(), reference(*trial.inputs)):
            return text
    return ""
