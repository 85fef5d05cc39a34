"""Which cores make one attention: those that share queries, or are heads that run one by one."""

from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms.attending.cores import Core
from sphinx_modelgraph.analysis.mechanisms.attending.paths import Branch, branch_to
from sphinx_modelgraph.analysis.mechanisms.attending.sources import Feed, feed_of
from sphinx_modelgraph.analysis.mechanisms.survey import Survey


class FedCore(NamedTuple):
    """A core with all that leads to it."""

    core: Core
    q: Branch
    k: Branch
    v: Branch
    feed: Feed


def fed_core(survey: Survey, core: Core) -> FedCore:
    """Follow a core's operands back."""
    operands = (core.queries.parts, core.keys.parts, core.values)
    if len({survey.before_reshapes(parts[0]) for parts in operands}) == 1:
        # One tensor is Q, K and V, so the layer that made it is no projection of attention's.
        q = k = v = Branch()
    else:
        q, k, v = (branch_to(survey, parts) for parts in operands)
    lengths = core.queries.length, core.keys.length
    return FedCore(core, q, k, v, feed_of(survey, core.ops, operands, lengths, (q, k, v)))


def grouped(survey: Survey, cores: list[FedCore]) -> list[list[FedCore]]:
    """The cores of each attention, in running order."""
    groups: list[list[FedCore]] = []
    by_mark: dict[object, list[FedCore]] = {}
    for at, each in enumerate(cores):
        marks: list[object] = [each.core.ops[-1], *each.q.projections]
        if each.q.projections and not (at and _is_next_round(survey, cores[at - 1], each)):
            # Joined heads read the same tensor, or are rounds of one line of code.
            node = survey.nodes[each.core.softmax]
            for user in survey.after_moves(each.core.ops[-1]):
                if survey.steps[user].kind == "join":
                    marks += [(user, each.feed.sources), (user, node.call_id, node.source)]
        group = next((by_mark[mark] for mark in marks if mark in by_mark), [])
        if not group:
            groups.append(group)
        group.append(each)
        by_mark |= dict.fromkeys(marks, group)
    return groups


def _is_next_round(survey: Survey, earlier: FedCore, later: FedCore) -> bool:
    """Whether both make their queries with the same weights, as the steps of a loop do."""
    one, other = (
        [survey.flow.weights_used(found.op) for found in each.q.projections]
        for each in (earlier, later)
    )
    return one == other


def are_heads(group: list[FedCore]) -> bool:
    """Whether each core has queries of its own."""
    return len({tuple(each.q.projections) for each in group}) == len(group)
