"""Drawing from a normal distribution as mean + noise × scale, as a VAE does."""

from collections.abc import Callable, Iterator

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed, is_affine
from sphinx_modelgraph.analysis.mechanisms.matching import cone, downstream, of_kinds
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.kernels import Array

STAGE = Stage.LAYER
_SCALES: dict[str, Callable[[Array], Array]] = {
    "scale": lambda x: x,
    "log-scale": np.exp,
    "log-variance": lambda x: np.exp(x / 2),
}


def candidates(survey: Survey) -> list[int]:
    """The operations that make normal noise."""
    return survey.named("randn", "randn_like", "normal")


def recognise(survey: Survey, noise: int) -> Iterator[Mechanism]:
    """The mean and the scale come from the data. Noise of a fixed scale is only added noise."""
    after = downstream(survey, [noise], of_kinds(survey, "arithmetic", "reshape", "cast"), 6)
    total = next((op for op in after if survey.names[op] in ("add", "addcmul")), None)
    if total is None:
        return
    noisy = survey.between([noise], [total])

    def makes_scale(op: int) -> bool:
        is_curve = survey.steps[op].kind == "arithmetic" or survey.names[op] == "softplus"
        return is_curve and len(survey.operands(op)) == 1 and survey.sole_user(op) is not None

    given = survey.entries(noisy)
    for mean, scale in (given, given[::-1]) if len(given) == 2 else ():
        ops, sources = cone(survey, [scale], makes_scale)
        inputs = [(noise, 0), mean, *sources]
        label = confirmed(survey, _scale_given_as, noisy + ops, inputs, [(total, 0)])
        if label is not None:
            yield Mechanism(
                kind="sampling",
                ops=noisy + ops,
                title="Sample",
                family="",
                lines=("mean + noise × scale",),
                facts={},
                operands={mean: "mean"} | dict.fromkeys(sources if label else (), label),
            )
            return


def _scale_given_as(trial: Trial) -> str | None:
    noise, mean, source = trial.inputs[0], trial.inputs[1], abs(trial.inputs[2])
    if not agree(trial(0, mean, source), mean):
        return None
    if not is_affine(lambda x: trial(x, mean, source), noise):
        return None
    scale = trial(1, 0, source)
    return next((name for name, curve in _SCALES.items() if agree(scale, curve(source))), "")
