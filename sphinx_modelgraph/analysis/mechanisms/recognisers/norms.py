"""Hand-written norms: RMSNorm, LayerNorm, L2 normalisation, and softmax."""

from collections.abc import Callable, Iterator

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import funnels, of_kinds, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.kernels import Array, softmax
from sphinx_modelgraph.program.steps import Reduce, Shape

STAGE = Stage.FORMULA
_MAX_OPS = 16


def _standardized(x: Array, axes: Shape, correction: int = 0) -> Array:
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, ddof=correction, keepdims=True)


#: Each has the error that a usual epsilon can cause.
_REFERENCES: list[tuple[str, Callable[[Array, Shape], Array], float]] = [
    ("RMSNorm", lambda x, axes: x / np.sqrt((x * x).mean(axes, keepdims=True)), 1e-2),
    ("LayerNorm", _standardized, 1e-2),
    ("LayerNorm", lambda x, axes: _standardized(x, axes, 1), 1e-2),
    ("L2 normalize", lambda x, axes: x / np.sqrt((x * x).sum(axes, keepdims=True)), 1e-3),
    ("Softmax", softmax, 1e-6),
]
#: The same arithmetic, where it does not work on the features of one token or pixel.
_ON_OTHER_AXES = {"RMSNorm": "Divide by RMS", "LayerNorm": "Standardize"}


def candidates(survey: Survey) -> list[int]:
    """A norm ends in a product or quotient of a tensor and something reduced from it."""

    def is_spread(tensor: Outlet, op: int) -> bool:
        return survey.shape(tensor) != survey.shape(op) or survey.steps[tensor[0]].kind == "repeat"

    products = (op for op in survey.named("mul", "div") if len(survey.data(op)) == 2)
    return [op for op in products if any(is_spread(tensor, op) for tensor in survey.data(op))]


def recognise(survey: Survey, last: int) -> Iterator[Mechanism]:
    """The longest region wins: an RMSNorm after the mean was taken off is a LayerNorm."""
    pattern = of_kinds(
        survey, "arithmetic", "reduction", "reshape", "repeat", "slice", "cast", "copy"
    )
    found = None
    for source, ops in funnels(survey, [last], pattern, _MAX_OPS):
        reduced = [step.axes for op in ops if isinstance(step := survey.steps[op], Reduce)]
        if found and survey.steps[ops[0]].kind in ("cast", "copy") and ops[1:] == found[1]:
            found = (found[0], ops, found[2]) if survey.is_closed(ops, last) else found
        elif found and (found[0] != "RMSNorm" or len(reduced) < 2):
            break
        elif len(set(reduced)) == 1 and survey.shape(source) == survey.shape(last):
            title = confirmed(survey, _title, ops, [source], [(last, 0)], reduced[0])
            found = (title, ops, reduced[0]) if title else found
    if found:
        yield _described(survey, *found)


def _title(trial: Trial, axes: Shape) -> str:
    """Small and large inputs show a floor or a cap. A learned factor counts as 1."""
    if not axes or max(axes) >= trial.inputs[0].ndim:
        return ""
    unit = _standardized(trial.inputs[0], axes) + 0.5
    ones = [1] * len(trial.inputs[1:])
    for title, reference, within in _REFERENCES:
        # The smallest input is well below the size that this norm gives it.
        sizes = (0.3 * reference(unit, axes).std(), 3, 50)
        if all(agree(trial(n * unit, *ones), reference(n * unit, axes), within) for n in sizes):
            return title
    return ""


def _described(survey: Survey, title: str, ops: list[int], axes: Shape) -> Mechanism:
    if title == "Softmax":
        return Mechanism(kind="softmax", ops=ops, title=title, family="activation")
    rank, settings = len(survey.shape(ops[-1])), ""
    if axes != (rank - 1,) and not (axes == (1,) and rank > 3):
        title = _ON_OTHER_AXES.get(title, title)
        settings = f"over {'axes' if axes[1:] else 'axis'} {', '.join(map(str, sorted(axes)))}"
    if title != "L2 normalize":
        ops = [*ops, *_scale_and_shift(survey, ops[-1])]
    return Mechanism(kind="norm", ops=ops, title=title, settings=settings, family="norm")


def _scale_and_shift(survey: Survey, last: int) -> list[int]:
    """The learned scale and shift that follow a norm in its own call, with the casts among them."""
    expected = ["mul", "add"]

    def belongs(op: int) -> bool:
        name = survey.names[op]
        if len(survey.data(op)) != 1 or survey.nodes[op].call_id != survey.nodes[last].call_id:
            return False
        if name not in expected:
            return survey.steps[op].kind in ("cast", "copy") or name == "contiguous"
        del expected[: expected.index(name) + 1]
        learned = [o for o in survey.operands(op) if survey.origins[o[0]] is MadeFrom.LEARNED]
        # A table of positions is learned too, but has more than one long axis.
        return bool(learned) and (name == "mul" or survey.long_axes(learned[0]) < 2)

    return onward(survey, last, belongs)
