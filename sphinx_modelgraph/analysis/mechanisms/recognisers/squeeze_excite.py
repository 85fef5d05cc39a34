"""Squeeze-and-excitation: each channel is scaled by a gate made from the means of all channels."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.features import feature_axes
from sphinx_modelgraph.analysis.mechanisms.matching import funnels
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.MIXER
_MAX_OPS = 24


def candidates(survey: Survey) -> list[int]:
    """The products of two sets of data."""
    return [op for op in survey.named("mul") if op not in survey.holders and survey.data(op)[1:]]


def recognise(survey: Survey, last: int) -> Iterator[Mechanism]:
    """Between a tensor and its product with the gate lie a mean, two projections and a sigmoid."""
    gate = min(map(survey.before_moves, survey.data(last)), key=survey.size)
    if not survey.activation(gate[0]).endswith("igmoid") or len(survey.shape(last)) < 3:
        return
    source, ops = next(funnels(survey, [last], bool, _MAX_OPS), (gate, []))
    layers = [layer for op in ops if (layer := projection_at(survey, op))]
    if len(layers) != 2 or layers[0].inputs != layers[1].outputs:
        return
    squeeze, excite = layers
    shape = survey.shape(source)
    for axis in feature_axes(survey, source) or (1, len(shape) - 1):
        given, made = [source, gate], [(last, 0), squeeze.source]
        if shape[axis] == squeeze.inputs and confirmed(
            survey, _scales_channels, ops, given, made, axis
        ):
            yield Mechanism(
                kind="squeeze_excite",
                ops=ops,
                title="Squeeze-and-excitation",
                family="attention",
                lines=(f"{squeeze.sizes}→{excite.outputs}",),
                facts={"channels": excite.outputs, "width": squeeze.outputs},
            )
            return


def _scales_channels(trial: Trial, axis: int) -> bool:
    """The layers read each channel's mean over all the rest, and that channel gets the gate."""
    (x, gate, *_), (scaled, means) = trial.inputs, trial.results()
    expected = x.mean(tuple({*range(1, x.ndim)} - {axis}), keepdims=True)
    if not x.size > expected.size == means.size == gate.size:
        return False
    return agree(means.reshape(expected.shape), expected) and agree(
        scaled, x * gate.reshape(expected.shape)
    )
