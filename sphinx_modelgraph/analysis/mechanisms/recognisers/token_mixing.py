"""Token mixing, as in MLP-Mixer: a linear layer or an MLP that works across the tokens."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.features import feature_axes
from sphinx_modelgraph.analysis.mechanisms.matching import cone, of_kinds, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import Projection, projection_at, whole_layer
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.steps import Permute

STAGE = Stage.WHOLE


def candidates(survey: Survey) -> list[int]:
    """Products and convolutions. Each finding bears on the axes of the next."""
    return survey.named("linear", "matmul", "einsum", "conv1d")


def recognise(survey: Survey, op: int) -> Iterator[Mechanism]:
    """The layer sums over an axis that is not the features, and leaves the features apart."""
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
    last = len(survey.shape(layer.source)) - 1
    lead_in = cone(
        survey, [layer.source], of_kinds(survey, "reshape", "copy", "cast", "dropout")
    ).ops
    if layer.summed == (last,) and not any(_turns(survey, op) for op in lead_in):
        return False
    if features := feature_axes(survey, layer.source):
        return features.isdisjoint(layer.summed)
    # Where no layer has made features yet, they are the last axis if they are put back there.
    light = of_kinds(survey, "activation", "dropout", "copy", "reshape")
    way_out = onward(survey, mlp.ops[-1] if mlp else layer.op, light)
    return features is None and all(
        any(_turns(survey, op) for op in way) for way in (lead_in, way_out)
    )


def _turns(survey: Survey, op: int) -> bool:
    step = survey.steps[op]
    return isinstance(step, Permute) and step.order[-1:] != (len(step.order) - 1,)
