"""Shuffling channels between groups, as ShuffleNet does with a reshape and a transpose."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import of_kinds, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.steps import Permute

STAGE = Stage.FORMULA


def candidates(survey: Survey) -> list[int]:
    """The transposes that swap the two axes after the batch."""
    swaps = ((op, survey.steps[op]) for op in survey.named("transpose", "permute", "movedim"))
    return [op for op, step in swaps if isinstance(step, Permute) and step.order[:3] == (0, 2, 1)]


def recognise(survey: Survey, swap: int) -> Iterator[Mechanism]:
    """The channels become two axes, which trade places and merge for a convolution to read."""
    cut = survey.operands(swap)[0][0]
    source, groups = survey.moved(cut), survey.shape(swap)[2]
    if not source or survey.shape(source)[1:2] != (groups * survey.shape(swap)[1],):
        return
    ops = [cut, swap, *onward(survey, swap, of_kinds(survey, "reshape", "copy"))]
    last = next((op for op in ops[2:] if survey.shape(op) == survey.shape(source)), None)
    if last is None or not any(survey.steps[op].kind == "conv" for op in survey.after_moves(last)):
        return
    ops = ops[: ops.index(last) + 1]
    if confirmed(survey, _shuffles, ops, [source], [(last, 0)], groups, keep=((0, 1),)):
        yield Mechanism(
            kind="channel_shuffle",
            ops=ops,
            title="Channel shuffle",
            family="",
            settings=f"{groups} groups",
            facts={"groups": groups},
            shown=frozenset([last]),
        )


def _shuffles(trial: Trial, groups: int) -> bool:
    x = trial.inputs[0]
    dealt = x.reshape(len(x), groups, x.shape[1] // groups, -1).swapaxes(1, 2).reshape(x.shape)
    return agree(trial(x), dealt) and not agree(dealt, x)
