"""Squeeze-and-excitation: each channel is scaled by a gate made from the means of all channels."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.MIXER
_MAX_OPS = 24


def find(survey: Survey) -> Iterator[Mechanism]:
    """Between a tensor and its product with the gate lie a mean, two projections and a sigmoid."""
    for op in survey.named("mul"):
        operands = survey.flow.operands[op]
        if len(operands) == 2 and op not in survey.holders:
            gate, scaled = sorted(operands, key=lambda o: survey.size(survey.before_moves(o)))
            is_gate = survey.activation(survey.before_moves(gate)[0]).endswith("igmoid")
            if is_gate and len(survey.shape(scaled)) > 2 and (found := _ending_at(survey, op)):
                yield found


def _ending_at(survey: Survey, last: int) -> Mechanism | None:
    for source, ops in survey.narrowings(last, _MAX_OPS):
        layers = [found for op in ops if (found := projection_at(survey, op))]
        means = [op for op in ops if survey.names[op] == "mean" or "avg_pool" in survey.names[op]]
        if len(layers) != 2 or not means or means[0] > layers[0].op:
            return None
        squeeze, excite = layers
        is_global = survey.size(means[0]) == survey.shape(source)[0] * squeeze.inputs
        if (
            not is_global
            or squeeze.inputs != excite.outputs
            or survey.size(means[0]) == survey.size(source)
        ):
            return None
        return Mechanism(
            kind="squeeze_excite",
            ops=ops,
            title="Squeeze-and-excitation",
            family="attention",
            lines=(f"{squeeze.sizes}→{excite.outputs}",),
            facts={"channels": excite.outputs, "width": squeeze.outputs},
        )
    return None
