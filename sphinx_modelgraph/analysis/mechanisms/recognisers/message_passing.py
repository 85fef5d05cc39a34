"""Message passing: each edge of a graph reads its sender, and each node collects from its edges."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.edges import (
    is_same_list,
    mean_over_edges,
    node_list,
    softmax_over_edges,
)
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import Gather, Scatter

STAGE = Stage.WHOLE
_MAX_OPS = 120


def candidates(survey: Survey) -> list[int]:
    """From the end, so that the sums in a softmax over edges are not taken for messages."""
    names = ("index_add", "index_put", "index_reduce", "scatter", "scatter_add", "scatter_reduce")
    return [op for op in reversed(survey.named(*names)) if survey.is_data(op)]


def recognise(survey: Survey, collecting: int) -> Iterator[Mechanism]:
    """Messages are picked by one list of nodes, and combined by another."""
    step, receivers = survey.steps[collecting], node_list(survey, collecting)
    if collecting in survey.holders or not (receivers and isinstance(step, Scatter)):
        return
    if step.combine == "set" or not isinstance(step.source, Operand):
        return
    messages = survey.program.operands[collecting][step.source.number]
    softmax, heads = softmax_over_edges(survey, messages, receivers)
    ops = _on_edges(survey, [*softmax, collecting], messages, survey.size(receivers))
    picks = {op: nodes for op in ops if op not in softmax and (nodes := _picks(survey, op))}
    senders = [op for op in picks if _reads_sender(survey, op, picks[op], collecting, receivers)]
    if not senders:
        return
    end = mean_over_edges(survey, collecting, messages, receivers) or collecting
    how = step.combine if end == collecting else "mean"
    for op in picks:
        yield _step([op], "edge_end", f"Each edge's {'sender' if op in senders else 'receiver'}")
    yield _step(softmax, "edge_softmax", "Softmax over each node's edges", "activation")
    yield _step(
        survey.between([collecting], [end]), "aggregation", f"{how.capitalize()} at each node"
    )
    ops = survey.between([*picks, *softmax], [end])
    work = {
        survey.names[op]
        for op in ops
        if op < collecting and not survey.is_move(op) and op not in picks
    }
    if softmax:
        lines = [f"{heads} head{'s' if heads > 1 else ''}", f"weighted {how} of neighbours"]
    elif work - {"mul"}:
        lines = [f"{how} of messages from neighbours"]
    else:
        lines = [f"{'weighted ' if work else ''}{how} of neighbours"]
    yield Mechanism(
        kind="message_passing",
        ops=ops,
        title="Attention over edges" if softmax else "Message passing",
        family="attention" if softmax else "conv",
        lines=tuple(lines),
        facts={"aggregation": how, "attention": bool(softmax)}
        | ({"heads": heads} if softmax else {}),
        is_telling=bool(work),
    )


def _step(ops: list[int], kind: str, title: str, family: str = "") -> Mechanism:
    return Mechanism(kind=kind, ops=ops, title=title, family=family, shown=frozenset(ops[:1]))


def _on_edges(survey: Survey, known: list[int], messages: Outlet, edges: int) -> list[int]:
    """The operations that make the messages, without those that other layers use too."""

    def is_on_edges(op: int) -> bool:
        return survey.is_data(op) and edges in survey.shape(op) and not _picks(survey, op)

    ops, inputs = cone(survey, [messages], is_on_edges, _MAX_OPS)
    picks = [op for op, _ in inputs if _picks(survey, op) and edges in survey.shape(op)]
    inside = {*ops, *picks, *known}
    for op in sorted(inside.difference(known), reverse=True):
        if not inside.issuperset(survey.users(op)):
            inside.remove(op)
    return sorted(inside)


def _picks(survey: Survey, op: int) -> Outlet | None:
    step = survey.steps[op]
    if not isinstance(step, Gather) or "int" in survey.dtype(op):
        return None
    is_of_data = survey.is_data(survey.program.operands[op][step.table][0])
    return node_list(survey, op) if is_of_data else None


def _reads_sender(
    survey: Survey, pick: int, nodes: Outlet, collecting: int, receivers: Outlet
) -> bool:
    """Two lists are the ends of edges if they are rows of one tensor, or count the same nodes."""
    is_one_list = survey.before_moves(nodes) == survey.before_moves(receivers)
    is_one_graph = survey.shape(survey.operands(pick)[0])[:1] == survey.shape(collecting)[:1]
    return (is_one_list or is_one_graph) and not is_same_list(survey, nodes, receivers)
