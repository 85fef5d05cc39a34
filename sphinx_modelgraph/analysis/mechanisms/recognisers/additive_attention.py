"""Additive attention: a small layer scores the sum of a query and each key."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.attending.cores import weighing
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.MIXER


def find(survey: Survey) -> Iterator[Mechanism]:
    """It is softmax(v · tanh(query + keys)), which then weighs the values."""
    for softmax in survey.named("softmax") if survey.named("tanh") else ():
        if softmax not in survey.holders and (found := _around(survey, softmax)):
            yield found


def _around(survey: Survey, softmax: int) -> Mechanism | None:
    op = survey.before_moves(survey.operands(softmax)[0])[0]
    while survey.names[op] == "masked_fill":
        op = survey.before_moves(survey.operands(op)[0])[0]
    scoring = projection_at(survey, op)
    if scoring is None or scoring.outputs != 1:
        return None
    tanh = survey.before_moves(scoring.source)[0]
    if survey.names[tanh] != "tanh" or (mixing := weighing(survey, softmax)) is None:
        return None
    sums, terms = [], [survey.operands(tanh)[0]]
    for term in terms:
        maker = survey.before_moves(term)[0]
        if survey.names[maker] == "add":
            sums.append(maker)
            terms += survey.data(maker)
    # One query is spread over many keys. Without one, the tokens only score themselves.
    if len({survey.size(survey.before_moves(term)) for term in terms}) < 2:
        return None
    return Mechanism(
        kind="additive_attention",
        ops=survey.between(sums, [mixing[0]]),
        title="Additive attention",
        family="attention",
        lines=(f"{scoring.inputs} wide",),
        facts={"width": scoring.inputs},
        operands={mixing[1]: "V"},
    )
