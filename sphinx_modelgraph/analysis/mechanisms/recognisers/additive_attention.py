"""Additive attention: a small layer scores the sum of a query and each key."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.attending.cores import weighing
from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.MIXER


def candidates(survey: Survey) -> list[int]:
    """The softmaxes that no attention holds."""
    softmaxes = survey.named("softmax") if survey.named("tanh") else []
    return [op for op in softmaxes if op not in survey.holders]


def recognise(survey: Survey, softmax: int) -> Iterator[Mechanism]:
    """It is softmax(v · tanh(query + keys)), which then weighs the values."""
    op = survey.before_moves(survey.operands(softmax)[0])[0]
    while survey.names[op] == "masked_fill":
        op = survey.before_moves(survey.operands(op)[0])[0]
    scoring = projection_at(survey, op)
    if scoring is None or scoring.outputs != 1:
        return
    tanh = survey.before_moves(scoring.source)[0]
    if survey.names[tanh] != "tanh" or (mixing := weighing(survey, softmax)) is None:
        return
    sums, terms = [], [survey.operands(tanh)[0]]
    for term in terms:
        maker = survey.before_moves(term)[0]
        if survey.names[maker] == "add":
            sums.append(maker)
            terms += survey.data(maker)
    # One query is spread over many keys. Without one, the tokens only score themselves.
    if len({survey.size(survey.before_moves(term)) for term in terms}) < 2:
        return
    weighed, scores = survey.between([softmax], [mixing.total]), survey.operands(softmax)[0]
    if not confirmed(survey, _averages, weighed, [mixing.values, scores], [(mixing.total, 0)]):
        return
    yield Mechanism(
        kind="additive_attention",
        ops=survey.between(sums, [mixing.total]),
        title="Additive attention",
        family="attention",
        lines=(f"{scoring.inputs} wide",),
        facts={"width": scoring.inputs},
        operands={mixing.values: "V"},
    )


def _averages(trial: Trial) -> bool:
    """The weights add up to 1 along the axis that is summed, so equal values stay as they are."""
    return agree(trial(3), 3)
