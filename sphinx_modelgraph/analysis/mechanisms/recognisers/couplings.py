"""Coupling, as in RealNVP: one part of a tensor is kept, and steers a change of the other."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed, is_affine
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.elements import elements_of
from sphinx_modelgraph.program.steps import Gather

STAGE = Stage.WHOLE
_CHANGES = ("add", "sub", "mul", "div", "addcmul")


def candidates(survey: Survey) -> list[int]:
    """The operations that may set the two parts side by side again."""
    return [op for op in survey.named("cat", "setitem") if op not in survey.holders]


def recognise(survey: Survey, join: int) -> Iterator[Mechanism]:
    """The change is affine in its part, and the layers that set it read the other part alone."""
    changed = next(
        (part for part in survey.data(join)[::-1] if survey.names[part[0]] in _CHANGES), None
    )
    if changed is None:
        return
    ops, inputs = cone(survey, [changed], lambda op: survey.names[op] in _CHANGES, 6)
    for part in inputs:
        whole = _cut_from(survey, part)
        if whole is None or survey.shape(whole) != survey.shape(join):
            continue
        kept = _steering_parts(survey, whole, [tensor[0] for tensor in inputs if tensor != part])
        if not all(_are_the_whole(survey, part, other, whole) for other in kept):
            continue
        if not (kept and _is_kept(survey, join, {*kept, whole})):
            continue
        if rule := confirmed(survey, _rule, ops, [part], [changed]):
            verb = "shifts" if rule == "additive" else "scales and shifts"
            yield Mechanism(
                kind="coupling",
                ops=[op for op in survey.between([whole[0]], [join]) if op != whole[0]],
                title=f"{rule.capitalize()} coupling",
                family="linear",
                lines=("one part is kept, and", f"{verb} the other"),
                facts={"rule": rule},
                is_telling=True,
                shown=frozenset([join, part[0], *(op for op, _ in kept)]),
            )
            return


def _cut_from(survey: Survey, part: Outlet) -> Outlet | None:
    is_cut = survey.steps[part[0]].kind in ("slice", "gather") and len(survey.data(part[0])) == 1
    return survey.data(part[0])[0] if is_cut else None


def _steering_parts(survey: Survey, whole: Outlet, settings: list[int]) -> set[Outlet]:
    """The parts of `whole` from which some layers make the settings, if they read only parts."""
    network = survey.between([whole[0]], settings)
    readers = [op for op in network if whole in survey.data(op)]
    if not all(_cut_from(survey, (op, 0)) for op in readers):
        return set()
    given = {tensor for op in network for tensor in survey.data(op)}
    has_layers = any(projection_at(survey, op) for op in network)
    return {tensor for tensor in given if has_layers and tensor[0] in readers}


def _are_the_whole(survey: Survey, part: Outlet, kept: Outlet, whole: Outlet) -> bool:
    """Whether two parts are all of a tensor. Two that are picked need indices of their own."""
    if survey.size(part) + survey.size(kept) != survey.size(whole):
        return False
    if isinstance(survey.steps[part[0]], Gather):
        return survey.operands(part[0]) != survey.operands(kept[0])
    return not elements_of(survey.program, part).overlaps(elements_of(survey.program, kept))


def _is_kept(survey: Survey, join: int, kept: set[Outlet]) -> bool:
    """Whether the result has the other part as it was: joined, written back, or left there."""
    given = set(survey.data(join))
    if survey.names[join] == "setitem":
        given |= {
            tensor
            for op, _ in given
            if survey.names[op] in ("setitem", "clone")
            for tensor in survey.data(op)
        }
        given.add(survey.before_reshapes(survey.program.operands[join][0]))
    return not given.isdisjoint(kept)


def _rule(trial: Trial) -> str:
    if not is_affine(trial, trial.inputs[0]) or agree(trial(0), 0):
        return ""
    return "additive" if agree(trial(1) - trial(0), 1) else "affine"
