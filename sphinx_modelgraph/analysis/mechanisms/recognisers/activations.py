"""Hand-written activations, such as GELU spelled out with `tanh`."""

from collections.abc import Callable, Iterator

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import funnels, of_kinds
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import ACTIVATIONS, Survey
from sphinx_modelgraph.program.functions import FUNCTIONS
from sphinx_modelgraph.program.kernels import Array

STAGE = Stage.FORMULA
_MAX_OPS = 12
_REFERENCES: dict[str, Callable[[Array], Array]] = {
    **{
        title: FUNCTIONS[title.lower()]
        for title in ("GELU", "SiLU", "Mish", "Hardswish", "Hardsigmoid", "Sigmoid")
    },
    "QuickGELU": lambda x: x * FUNCTIONS["sigmoid"](1.702 * x),
    "ReLU²": lambda x: np.maximum(x, 0) ** 2,
}
_CURVES = frozenset({*ACTIVATIONS, "erf", "exp", "clamp", "clamp_min", "maximum"})
#: The bend of a curve is near 0, and a cap may be far out.
_SAMPLE = np.array([*np.linspace(-4.1, 4.2, 9), -500, -9, 9, 500])


def candidates(survey: Survey) -> list[int]:
    """From the end, so that `x * hardsigmoid(x)` is found before the hardsigmoid in it."""
    formulas = survey.named("mul", "div", "pow", "square", "reciprocal", "addcmul")
    return [*reversed(formulas), *survey.named(*ACTIVATIONS)]


def recognise(survey: Survey, last: int) -> Iterator[Mechanism]:
    """Each is arithmetic on one tensor, and is known by the values that it gives."""
    if last in survey.holders:
        return
    if title := survey.activation(last):
        if _is_wrapped(survey, last):
            yield Mechanism(kind="activation", ops=[last], title=title, family="activation")
        return
    pattern = of_kinds(survey, "arithmetic", "activation", "cast", "copy")
    for source, ops in funnels(survey, [last], pattern, _MAX_OPS):
        if not any(survey.names[op] in _CURVES for op in ops) or not survey.is_closed(ops, last):
            continue
        if name := confirmed(survey, _title, ops, [source], [(last, 0)]):
            yield Mechanism(kind="activation", ops=ops, title=name, family="activation")
            return


def _title(trial: Trial) -> str:
    if len(trial.inputs) > 1:
        return ""
    values = np.array([trial(x).flat[0] for x in _SAMPLE])
    fitting = (name for name, curve in _REFERENCES.items() if agree(values, curve(_SAMPLE), 1e-3))
    return next(fitting, "")


def _is_wrapped(survey: Survey, op: int) -> bool:
    """Whether one of torch's activations is all that a class of the model's own does."""
    node, flow = survey.nodes[op], survey.flow
    module = flow.modules.get(node.module)
    if module is None or not module.path or module.weights or module.symbol.startswith("torch."):
        return False
    neighbours = [near for near, _ in (*flow.operands[op], *flow.users[op])]
    return all(node.call_id not in survey.calls_around(near) for near in neighbours)
