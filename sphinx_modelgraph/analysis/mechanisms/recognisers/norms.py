"""Hand-written norms: RMSNorm, LayerNorm, L2 normalisation, and softmax."""

import math
from collections.abc import Iterator
from statistics import fmean, pstdev

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.formulas import (
    REDUCING,
    SAMPLE,
    agree,
    evaluate,
    is_arithmetic,
)
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import COPIES

STAGE = Stage.FORMULA
_MAX_OPS = 16
_BY_RMS = [x / math.sqrt(fmean(x * x for x in SAMPLE)) for x in SAMPLE]
_STANDARD = [(x - fmean(SAMPLE)) / pstdev(SAMPLE) for x in SAMPLE]
_BY_EXP = [math.exp(x) / fmean(map(math.exp, SAMPLE)) for x in SAMPLE]


def find(survey: Survey) -> Iterator[Mechanism]:
    """A norm ends in a product or quotient of a tensor and something reduced from it."""
    if not survey.named(*REDUCING):
        return
    for op in survey.named("mul", "div"):
        if len(survey.data(op)) == 2 and op not in survey.holders and (norm := _norm(survey, op)):
            yield norm


def _norm(survey: Survey, last: int) -> Mechanism | None:
    title, ops, inner = "", list[int](), None
    for source, passed in survey.narrowings(last, _MAX_OPS):
        if not all(is_arithmetic(survey, op) and op not in survey.holders for op in passed):
            break
        if title and survey.names[passed[0]] in COPIES and passed[1:] == ops:
            ops = passed if survey.is_closed(passed, last) else ops
        # What looked like an RMSNorm is a LayerNorm if the mean was taken off before it.
        elif (found := _title(survey, source, passed)) and found != title:
            title, ops, inner = found, passed, source
        elif title and not any(survey.names[op] == "sub" for op in passed):
            break
    if inner is None:
        return None
    if title == "Softmax":
        return Mechanism(kind="softmax", ops=ops, title=title, family="activation")
    if title != "L2 normalize":
        ops += _scale_and_shift(survey, last)
    return Mechanism(kind="norm", ops=ops, title=title, family="norm")


def _title(survey: Survey, source: Outlet, ops: list[int]) -> str:
    reductions = [op for op in ops if survey.names[op] in REDUCING]
    counts = {survey.size(source) // max(survey.size(op), 1) for op in reductions}
    if len(counts) != 1 or not (values := evaluate(survey, source, ops, may_scale=True)):
        return ""
    count = counts.pop()
    if agree(values, _BY_RMS):
        return "RMSNorm"
    if agree((value * math.sqrt(count) for value in values), _BY_RMS):
        return "L2 normalize"
    if agree((value * count for value in values), _BY_EXP):
        return "Softmax"
    if not agree(values, _STANDARD):
        return ""
    rank = len(survey.shape(source))
    axes = {int(axis) % rank for axis in survey.call(reductions[0]).numbers("dim")}
    is_over_features = axes == {rank - 1} or (axes == {1} and rank > 3)
    return "LayerNorm" if is_over_features else "Standardize"


def _scale_and_shift(survey: Survey, op: int) -> list[int]:
    """The learned scale and shift that follow a norm, with the casts among them."""
    found: list[int] = []
    expected = ["mul", "add"]
    while (user := survey.sole_user(op)) is not None and len(survey.data(user)) == 1:
        name = survey.names[user]
        if name in expected:
            others = [o for o in survey.operands(user) if survey.origins[o[0]] is MadeFrom.LEARNED]
            # A table of positions is learned too, but has more than one long axis.
            if not others or (name == "add" and sum(n > 1 for n in survey.shape(others[0])) > 1):
                break
            expected = expected[expected.index(name) + 1 :]
        elif name not in COPIES or name == "dropout":
            break
        if survey.nodes[user].call_id != survey.nodes[op].call_id:
            break
        found.append(op := user)
    return found
