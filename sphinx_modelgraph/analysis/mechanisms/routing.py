"""Following a router's choice through the run, up to where the experts' results are one again."""

from heapq import heappop, heappush
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import words

_ON_SCORES = words(
    "softmax log_softmax activation add sub mul div masked_fill sqrt where norm clamp"
)
_SUMMING = words("add sum mul index_add scatter_add stack cat")
_MAX_STEPS = 24


class Choice(NamedTuple):
    """The operation `op` picks among the scores that `scoring` gave to the `tokens`."""

    op: int
    scoring: Projection
    tokens: Outlet
    #: The operations from the tokens to the choice.
    ops: list[int]


class Routes(NamedTuple):
    """All `ops` from the tokens to `last`, which has the sum of the experts' results."""

    ops: set[int]
    last: int
    #: Those that work on scores and choices alone, and all that depend on the choice.
    deciding: set[int]
    steered: set[int]
    #: How many experts a token meets, if the run tells.
    active: int | None
    #: Whether every expert is run on every token, and the choice only weighs the results.
    is_dense: bool


def choice_at(survey: Survey, op: int) -> Choice | None:
    """The choice that `op` makes, if it is among scores that a projection gave to each token."""
    todo, seen = [maker for maker, _ in survey.data(op)], set()
    while todo and len(seen) < _MAX_STEPS:
        step = todo.pop()
        if step in seen:
            continue
        seen.add(step)
        if scoring := adapted_projection(survey, step):
            if scoring.outputs < 2 or not scoring.is_pointwise:
                return None
            ops = [*survey.between([step], [op]), *whole_layer(survey, scoring)]
            return Choice(op, scoring, survey.before_reshapes(scoring.source), ops)
        if survey.is_move(step) or survey.role(step) in _ON_SCORES:
            todo += [maker for maker, _ in reversed(survey.step_back(step)[1])]
    return None


def routes_of(survey: Survey, choice: Choice) -> Routes | None:
    """What a choice leads to. The router may read the tokens through a few layers of its own."""
    for _ in range(4):
        if routes := _follow(survey, choice):
            return routes
        op = choice.tokens[0]
        step, sources = survey.step_back(op)
        is_own = survey.role(op) in _ON_SCORES or adapted_projection(survey, op)
        if not is_own or len(sources) != 1 or len(survey.after_moves(op)) > 2:
            return None
        tokens = survey.before_reshapes(sources[0])
        choice = choice._replace(tokens=tokens, ops=[*choice.ops, *step])
    return None


def _follow(survey: Survey, choice: Choice) -> Routes | None:
    """Walk on from the tokens in running order, marking what has met the choice or a layer."""
    start, flow = choice.tokens[0], survey.flow
    deciding, steered, worked, reached = set(choice.ops), {choice.op}, set(), {start}
    heap, seen = survey.users(start), set()
    home, last = None, None
    while heap:
        op = heappop(heap)
        if op in seen or (home is not None and home not in survey.calls_around(op)):
            continue
        seen.add(op)
        makers = [maker for maker, _ in survey.data(op)]
        if op not in deciding:
            if survey.holder(op, "attention", "experts") or _is_residual(
                survey, op, makers, steered & worked if survey.names[op] == "add" else set(), worked
            ):
                continue
            if not all(maker in reached for maker in makers):
                continue
            if not steered.isdisjoint(makers):
                steered.add(op)
            if not worked.isdisjoint(makers) or adapted_projection(survey, op):
                worked.add(op)
            elif deciding.issuperset(makers):
                deciding.add(op)
            if op in worked and any(m in steered and m not in worked for m in makers):
                last = op
                if home is None:
                    home = survey.common_call([*choice.ops, op])
        reached.add(op)
        for user in survey.users(op):
            heappush(heap, user)
    if last is None or (last := _summed(survey, choice, last, reached, worked)) is None:
        return None
    ops = set(survey.between([start], [last])) - {start}
    while len(
        firsts := [op for op in survey.users(start) if op in ops]
    ) == 1 and not survey.is_move(firsts[0]):
        return None
    chosen = ops & deciding
    is_dense = not any(op in steered and adapted_projection(survey, op) for op in ops)
    return Routes(ops, last, chosen, steered, _active(survey, choice, chosen, ops), is_dense)


def _is_residual(
    survey: Survey, op: int, makers: list[int], mixed: set[int], worked: set[int]
) -> bool:
    """Whether a sum adds the experts' result to the tokens as they were."""
    others = [maker for maker in makers if maker not in worked]
    is_bias = any(
        survey.names[survey.before_moves((m, 0))[0]] == ""
        and not survey.is_data(survey.before_moves((m, 0))[0])
        for m in others
    )
    return not mixed.isdisjoint(makers) and bool(others) and not is_bias


def _summed(
    survey: Survey, choice: Choice, op: int, reached: set[int], worked: set[int]
) -> int | None:
    """Go on from the last use of the choice to the tensor that has one result for each token."""
    tokens = survey.size(choice.scoring.op) // choice.scoring.outputs
    found, waiting = None, {op}
    while waiting:
        op = min(waiting)
        waiting.remove(op)
        is_step = survey.is_move(op) or survey.role(op) in _SUMMING
        if found is not None and not is_step:
            break
        if (not waiting and survey.size(op) == tokens * choice.scoring.inputs) or (
            not waiting and found is None and _is_sum_of_width(survey, op, tokens)
        ):
            found = op
        users = survey.users(op)
        if not reached.issuperset(users) or (found == op and len(users) > 1):
            break
        waiting.update(users)
    return found


def _is_sum_of_width(survey: Survey, op: int, tokens: int) -> bool:
    """Whether experts that change the width have been summed here."""
    shape = survey.shape(op)
    is_sum = survey.names[op] in (
        "sum",
        "add",
        "index_add",
        "einsum",
        "matmul",
        "setitem",
        "index_put",
    )
    is_weighing = is_sum and not adapted_projection(survey, op)
    return is_weighing and bool(shape) and survey.size(op) == tokens * shape[-1]


def _active(survey: Survey, choice: Choice, deciding: set[int], ops: set[int]) -> int | None:
    """How many experts the last choice among all of them picks for a token."""
    count = choice.scoring.outputs
    tokens = survey.size(choice.scoring.op) // count
    for op in sorted(ops):
        if survey.names[op] == "grouped_mm":
            return survey.shape(op)[0] // tokens or None
    picks = [
        op
        for op in sorted(deciding)
        if survey.names[op] in ("topk", "argmax", "max", "sort", "argsort")
        and survey.size(survey.operands(op)[0]) == tokens * count
    ]
    if not picks:
        return None
    op = picks[-1]
    if survey.names[op] in ("sort", "argsort"):
        cuts = {survey.size(user) for user in survey.users(op) if survey.names[user] == "getitem"}
        return cuts.pop() // tokens if len(cuts) == 1 else None
    before, after = survey.shape(survey.operands(op)[0]), survey.shape(op)
    if survey.names[op] == "topk":
        changed = [size for size, kept in zip(before, after, strict=False) if size != kept]
        # Where each expert picks its tokens, a token meets no fixed number of them.
        return survey.size(op) // tokens if changed in ([count], []) else None
    return 1 if len(picks) == 1 and survey.size(op) == tokens else None
