"""Token mixing, as in MLP-Mixer: a linear layer or an MLP that works across the tokens."""

from collections.abc import Iterator

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, confirmed, varying_axes
from sphinx_modelgraph.analysis.mechanisms.features import feature_axes, token_axes
from sphinx_modelgraph.analysis.mechanisms.matching import cone, of_kinds, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import Projection, projection_at, whole_layer
from sphinx_modelgraph.analysis.mechanisms.survey import KEEPING, Survey
from sphinx_modelgraph.program.steps import Permute, Shape

STAGE = Stage.WHOLE


def candidates(survey: Survey) -> list[int]:
    """Products and convolutions. Each finding bears on the axes of the next."""
    return survey.named("linear", "matmul", "einsum", "conv1d")


def recognise(survey: Survey, op: int) -> Iterator[Mechanism]:
    """The layer sums over the tokens, and leaves the features and the examples apart."""
    mlp = survey.holder(op, "mlp", "gated_mlp")
    if survey.holders.get(op, [])[-1:] not in ([], [mlp]):
        return
    layer = projection_at(survey, op)
    if not (layer and layer.is_pointwise and layer.inputs > 1):
        return
    if len(survey.shape(layer.source)) < 3 or not _mixes_tokens(survey, layer, mlp):
        return
    yield Mechanism(
        kind="token_mixing",
        ops=mlp.ops if mlp else whole_layer(survey, layer),
        title=f"{mlp.title if mlp else 'Linear'} across tokens",
        family="linear",
        settings=mlp.settings if mlp else layer.sizes,
        lines=(f"{layer.inputs} tokens", *mlp.lines) if mlp else (),
        facts={"tokens": layer.inputs},
    )


def _mixes_tokens(survey: Survey, layer: Projection, mlp: Mechanism | None) -> bool:
    moves, starts = cone(survey, [layer.source], of_kinds(survey, *KEEPING))
    is_turned = _turns(survey, moves)
    if len(starts) != 1 or (
        layer.summed == (len(survey.shape(layer.source)) - 1,) and not is_turned
    ):
        return False
    features = feature_axes(survey, starts[0])
    if features is None:
        # Where no layer has made features yet, they are the last axis if they are put back there.
        light = of_kinds(survey, "activation", *KEEPING)
        if not (
            is_turned and _turns(survey, onward(survey, mlp.ops[-1] if mlp else layer.op, light))
        ):
            return False
    elif not features:
        return False
    mixed = confirmed(survey, _mixed_axes, moves, starts, [layer.source], layer.summed)
    return bool(mixed and mixed <= token_axes(survey.shape(starts[0]), features))


def _mixed_axes(trial: Trial, summed: Shape) -> set[int]:
    """The axes of the input along which elements meet in the sum. Each carries its own index."""
    places = np.indices(trial.inputs[0].shape, sparse=True)
    return {axis for axis in range(len(places)) if varying_axes(trial(places[axis])) & set(summed)}


def _turns(survey: Survey, ops: list[int]) -> bool:
    orders = (step.order for op in ops if isinstance(step := survey.steps[op], Permute))
    return any(order[-1:] != (len(order) - 1,) for order in orders)
