"""Hand-written activations, such as GELU spelled out with `tanh`."""

import math
from collections.abc import Callable, Iterator

from sphinx_modelgraph.analysis.mechanisms.formulas import (
    REDUCING,
    SAMPLE,
    agree,
    evaluate,
    gelu,
    is_arithmetic,
    sigmoid,
)
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import ACTIVATIONS

STAGE = Stage.FORMULA
_MAX_OPS = 12
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "GELU": gelu,
    "QuickGELU": lambda x: x * sigmoid(1.702 * x),
    "SiLU": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "Hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "Hardsigmoid": lambda x: min(max(x + 3, 0), 6) / 6,
    "ReLU²": lambda x: max(x, 0) ** 2,
    "Sigmoid": sigmoid,
}
_VALUES = {title: [*map(function, SAMPLE)] for title, function in _FUNCTIONS.items()}
_CURVES = ("tanh", "erf", "sigmoid", "exp", "relu", "relu6", "hardsigmoid", "hardtanh", "clamp")


def find(survey: Survey) -> Iterator[Mechanism]:
    """Each is arithmetic on one tensor around a curve, and is known by the values that it gives."""
    yield from _formulas(survey) if survey.named(*_CURVES) else ()
    for op in survey.named(*ACTIVATIONS):
        if op not in survey.holders and _is_wrapped(survey, op):
            title = survey.activation(op)
            yield Mechanism(kind="activation", ops=[op], title=title, family="activation")


def _is_wrapped(survey: Survey, op: int) -> bool:
    """Whether one of torch's activations is all that a class of the model's own does."""
    node, flow = survey.nodes[op], survey.flow
    module = flow.modules.get(node.module)
    if module is None or not module.path or module.weights or module.symbol.startswith("torch."):
        return False
    neighbours = [near for near, _ in (*flow.operands[op], *flow.users[op])]
    return all(node.call_id not in survey.calls_around(near) for near in neighbours)


def _formulas(survey: Survey) -> Iterator[Mechanism]:
    # From the end, so that "x * hardsigmoid(x)" is found before the hardsigmoid in it.
    for op in reversed(survey.named("mul", "div", "pow", "square", "reciprocal", "rdiv")):
        if op not in survey.holders and survey.is_data(op) and (found := _ending_at(survey, op)):
            yield found


def _ending_at(survey: Survey, last: int) -> Mechanism | None:
    if not any(is_arithmetic(survey, maker) for maker, _ in survey.data(last)):
        return None
    for source, ops in survey.narrowings(last, _MAX_OPS):
        names = [survey.names[op] for op in ops]
        if not REDUCING.isdisjoint(names) or not (values := evaluate(survey, source, ops)):
            break
        if any(name in _CURVES for name in names) and survey.is_closed(ops, last):
            for title, expected in _VALUES.items():
                if agree(values, expected):
                    return Mechanism(kind="activation", ops=ops, title=title, family="activation")
    return None
