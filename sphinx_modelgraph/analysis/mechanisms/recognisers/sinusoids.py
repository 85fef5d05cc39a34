"""The sines and cosines of a number that the model is given, such as a diffusion step."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed, is_linear
from sphinx_modelgraph.analysis.mechanisms.matching import funnels, of_kinds
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.LAYER
_MAX_OPS = 12


def candidates(survey: Survey) -> list[int]:
    """The joins of a sine."""
    users = {user for op in survey.named("sin") for user in survey.users(op)}
    return sorted(op for op in users if survey.steps[op].kind == "join" and survey.is_given(op))


def recognise(survey: Survey, join: int) -> Iterator[Mechanism]:
    """Both waves have the same angles, which are the number times many frequencies."""
    waves = [maker for maker, _ in survey.operands(join)]
    if sorted(survey.names[wave] for wave in waves) != ["cos", "sin"]:
        return
    angles = [survey.operands(wave)[0] for wave in waves]
    pattern = of_kinds(survey, "arithmetic", "product", "reshape", "cast", "slice", "join")
    for number, ops in funnels(survey, [join], pattern, _MAX_OPS, survey.given):
        if survey.size(number) >= survey.size(angles[0]):
            continue
        if confirmed(survey, _are_multiples, ops, [number], angles):
            # Some put the cosines first, by cutting the result in two and joining it again.
            after = survey.after_moves(join)
            if [(survey.names[op], survey.size(op)) for op in after] == [
                ("cat", survey.size(join))
            ]:
                ops += survey.between([join], after)
            yield Mechanism(
                kind="sinusoidal_embedding",
                ops=ops,
                title="Sinusoidal embedding",
                family="embedding",
                facts={"width": 2 * survey.shape(angles[0])[-1]},
            )
        return


def _are_multiples(trial: Trial) -> bool:
    first, second = trial.results()
    return agree(first, second) and is_linear(trial, trial.inputs[0])
