"""Which axes of a tensor hold features, and so which hold tokens or pixels."""

from sphinx_modelgraph.analysis.mechanisms.projections import projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.factors import factors_of
from sphinx_modelgraph.program.steps import Shape


def feature_axes(survey: Survey, tensor: Outlet) -> set[int] | None:
    """The axes that the nearest layer made. None if the tensor is an input that met no layer."""

    def made_by(op: int) -> tuple[int, ...]:
        if survey.names[op] == "embedding":
            return (len(survey.shape(op)) - 1,)
        layer = None if survey.holder(op, "token_mixing") else projection_at(survey, op)
        return layer.made if layer else ()

    axes = factors_of(survey.program, tensor, lambda op: not made_by(op))
    starts = [
        (at, f.source) for at, axis in enumerate(axes) for f in axis if isinstance(f.source, tuple)
    ]
    found = {at for at, ((op, _), axis) in starts if axis in made_by(op)}
    is_raw = not found and any(op in survey.inputs for _, ((op, _), _) in starts)
    return None if is_raw else found


def token_axes(shape: Shape, features: set[int] | None) -> set[int]:
    """The axes that are neither the features, which come last if none are known, nor the batch."""
    # Tokens may come before the batch, and are then taken to be the longer axis.
    first = 0 if len(shape) > 1 and shape[0] >= shape[1] else 1
    return set(range(first, len(shape))) - (features or {len(shape) - 1})
