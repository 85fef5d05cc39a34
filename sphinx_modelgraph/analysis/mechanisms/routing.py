"""Following a router's choice through the run, up to where the experts' results are one again."""

from heapq import heappop, heappush
from math import prod
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, as_rows, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone, downstream
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey

#: The operations that pick the best of some scores.
CHOOSING = ("topk", "argmax", "max", "sort", "argsort")
#: The ways in which a choice can select or weigh tokens.
_SELECTING = ("mul", "where", "masked_fill")
_SUMMING = ("add", "sum", "mul", "index_add", "scatter_add", "stack", "cat")
_MAX_STEPS = 24
_MAX_ROUTER_STEPS = 12
#: For each expert, the most operations that run before the choice is used.
_MAX_BEFORE_EXPERTS = 40


class Choice(NamedTuple):
    """The operation `op` picks among the scores that `scoring` gave to the `tokens`."""

    op: int
    scoring: Projection
    tokens: Outlet
    #: The operations from the tokens to the choice.
    ops: list[int]


class Routes(Struct):
    """The operations that follow from the tokens, sorted by what they have met."""

    #: Those that work on scores and choices alone.
    deciding: set[int]
    #: Those that depend on the choice.
    steered: set[int]
    #: Those that depend on a layer other than the router's.
    worked: set[int] = set()
    #: All of them, up to `last`, which has the sum of the experts' results.
    ops: set[int] = set()
    last: int = 0


def choice_at(survey: Survey, op: int) -> Choice | None:
    """The choice that `op` makes, if it is among scores that a projection gave to each token."""

    def passes(step: int) -> bool:
        is_light = survey.is_move(step) or _is_on_scores(survey, step)
        return is_light and survey.role(step) != "adapter"

    makers = (maker for maker, _ in cone(survey, survey.data(op), passes, _MAX_STEPS).inputs)
    scoring = next(filter(None, (adapted_projection(survey, maker) for maker in makers)), None)
    if scoring is None or scoring.outputs < 2 or not scoring.is_pointwise:
        return None
    ops = [*survey.between([scoring.op], [op]), *whole_layer(survey, scoring)]
    return Choice(op, scoring, survey.before_reshapes(scoring.source), ops)


def _is_on_scores(survey: Survey, op: int) -> bool:
    return bool(survey.layer(op)) or survey.steps[op].kind in (
        "arithmetic",
        "activation",
        "softmax",
        "norm",
    )


def routes_of(survey: Survey, choice: Choice) -> Routes | None:
    """What a choice leads to. The router may read the tokens through a few layers of its own."""
    for _ in range(_MAX_ROUTER_STEPS):
        if routes := _follow(survey, choice):
            return routes
        op = choice.tokens[0]
        step, sources = survey.step_back(op)
        is_layer = _is_on_scores(survey, op) or adapted_projection(survey, op)
        if not (is_layer and sources) or survey.holder(op, "attention", "experts"):
            return None
        tokens = survey.before_reshapes(min(sources, key=lambda source: _age(survey, source)))
        ops = [*choice.ops, *survey.between(step, [choice.op])]
        choice = choice._replace(tokens=tokens, ops=ops)
    return None


def _age(survey: Survey, tensor: Outlet) -> int:
    """Of a sum's terms, the one that a projection has just made comes first."""
    return 0 if adapted_projection(survey, survey.before_moves(tensor)[0]) else 1


def _follow(survey: Survey, choice: Choice) -> Routes | None:
    """Walk on from the tokens in running order, until the residual stream is met."""
    start = choice.tokens[0]
    routes = Routes({*choice.ops}, {choice.op})
    reached, seen, heap = {start}, set[int](), [*survey.users(start)]
    home = last = None
    while heap:
        op = heappop(heap)
        if home is None and len(seen) > _MAX_BEFORE_EXPERTS * choice.scoring.outputs:
            return None
        if op in seen or (home is not None and home not in survey.calls_around(op)):
            continue
        seen.add(op)
        if op not in routes.deciding:
            makers = [maker for maker, _ in survey.data(op) if not survey.is_noise(maker)]
            if not (reached.issuperset(makers) and _mark(survey, routes, op, makers)):
                continue
            if op in routes.worked and any(
                maker in routes.steered and maker not in routes.worked for maker in makers
            ):
                last = op
                home = survey.common_call([*choice.ops, op]) if home is None else home
        reached.add(op)
        for user in survey.users(op):
            heappush(heap, user)
    if last is None or (last := _summed(survey, choice, last, reached)) is None:
        return None
    routes.last = last
    routes.ops = set(survey.between([start], [last])) - {start}
    routes.deciding &= routes.ops
    return routes


def _mark(survey: Survey, routes: Routes, op: int, makers: list[int]) -> bool:
    """Sort an operation into `routes`. False if it can be no part of a mixture of experts."""
    if survey.holder(op, "attention", "experts"):
        return False
    is_steered = not routes.steered.isdisjoint(makers)
    is_layer = adapted_projection(survey, op) is not None
    if routes.deciding.issuperset(makers):
        routes.deciding.add(op)
    elif is_layer or not routes.worked.isdisjoint(makers):
        untouched = [m for m in makers if m not in routes.worked and m not in routes.deciding]
        if survey.names[op] == "add" and is_steered and untouched:
            return False
        routes.worked.add(op)
    elif not routes.deciding.isdisjoint(makers) and not _selects(survey, op):
        # A decoder that feeds back its best word joins it to its state; a router only selects.
        return False
    if is_steered:
        routes.steered.add(op)
    return True


def _selects(survey: Survey, op: int) -> bool:
    is_pick = (
        survey.steps[op].kind in ("gather", "slice", "product") and survey.names[op] != "embedding"
    )
    return is_pick or survey.names[op] in _SELECTING


def _summed(survey: Survey, choice: Choice, op: int, reached: set[int]) -> int | None:
    """Go on from the last use of the choice to the tensor that has one result for each token."""
    tokens = token_count(survey, choice)
    found, waiting = None, {op}
    while waiting:
        op = min(waiting)
        waiting.remove(op)
        if found is not None and not (survey.is_move(op) or survey.role(op) in _SUMMING):
            break
        is_one_each = survey.size(op) == tokens * (survey.shape(op) or (0,))[-1]
        if not waiting and is_one_each and (found is not None or _ends_experts(survey, op)):
            found = op
        users = survey.users(op)
        if not reached.issuperset(users) or (found == op and len(users) > 1):
            break
        waiting.update(users)
    return found


def _ends_experts(survey: Survey, op: int) -> bool:
    """With one expert for each token, a tensor has the tokens' shape inside the experts too."""
    layers = (user for user in survey.after_moves(op) if survey.role(user) == "activation")
    return not adapted_projection(survey, op) and next(layers, None) is None


def token_count(survey: Survey, choice: Choice) -> int:
    """How many tokens the router scored."""
    return survey.size(choice.scoring.op) // choice.scoring.outputs


class Picks(NamedTuple):
    """A router picks `active` of its `options` for each token. None if the numbers do not tell."""

    options: int
    active: int | None = None
    #: Whether those are the ones with the highest scores.
    are_best: bool = False


def picked(survey: Survey, choice: Choice, routes: Routes) -> Picks:
    """What the router's own arithmetic makes of some scores."""
    tokens, deciding = token_count(survey, choice), sorted(routes.deciding)
    picks = [op for op in deciding if survey.names[op] in CHOOSING]
    scores = {op: survey.operands(op)[0] for op in picks}
    sizes = {op: survey.size(t) // tokens for op, t in scores.items() if "float" in survey.dtype(t)}
    options = max(sizes.values(), default=0) or choice.scoring.outputs
    # Gates for all the experts, most of them 0, show the picks however they were worked out.
    dense = [op for op in deciding if op in routes.steered and survey.size(op) == tokens * options]
    gates = [op for op in dense if "float" in survey.dtype(op) and not survey.is_move(op)][-1:]
    gates = [op for op in gates if routes.deciding.isdisjoint(survey.after_moves(op))]
    lists = _used_indices(survey, [op for op in sizes if sizes[op] == options], tokens)
    ops, axis = [op for op in deciding if op > choice.scoring.op], choice.scoring.made[-1]
    given, whole = [(choice.scoring.op, 0)], ((0, axis),)
    # Picks that do nothing may be merged afterwards, which leaves the first lists to go by.
    for results in ([(op, 0) for op in gates if op not in picks], lists, lists[:1]):
        if results and (found := confirmed(survey, _picks, ops, given, results, axis, keep=whole)):
            return Picks(options, *found)
    # Where a token's id picks its experts, a grouped product has a row for each pick.
    rows = (survey.shape(op)[0] for op in sorted(routes.ops) if survey.names[op] == "grouped_mm")
    return Picks(options, next(rows, 0) // tokens or None)


def _used_indices(survey: Survey, picks: list[int], tokens: int) -> list[Outlet]:
    """The lists of experts for each token, as they are once they have been cut and joined."""

    def is_list(tensor: Outlet) -> bool:
        is_for_each = tokens in (survey.size(tensor), prod(survey.shape(tensor)[:-1]))
        return is_for_each and "int" in survey.dtype(tensor)

    def edits(op: int) -> bool:
        is_light = survey.is_move(op) or survey.steps[op].kind in ("join", "arithmetic")
        return is_light and is_list((op, 0))

    edited = downstream(survey, picks, edits, _MAX_STEPS)
    lists = [(op, len(survey.nodes[op].outputs) - 1) for op in (*picks, *edited)]
    return [
        tensor
        for tensor in filter(is_list, lists)
        if any(op not in edited and tensor in survey.operands(op) for op in survey.users(tensor[0]))
    ]


def _picks(trial: Trial, axis: int) -> tuple[int, bool] | None:
    """How many experts each token gets, and whether it gets the best one and not the worst."""
    counts, has_first = set[int](), []
    for lead in (0, 8, -8):
        scores = trial.inputs[0] / 4
        scores.swapaxes(0, axis)[0] += lead
        # What else it reads, such as a bias or noise, is made the same for all experts.
        results = trial.results(scores, *[1] * len(trial.inputs[1:]))
        rows = np.hstack([each.reshape(len(as_rows(scores, axis)), -1) for each in results])
        chosen = [set(np.flatnonzero(row) if row.dtype.kind == "f" else row) for row in rows]
        counts.update(map(len, chosen))
        has_first.append({0 in experts for experts in chosen})
    if len(counts) != 1:
        return None
    count, is_all = max(counts), counts == {scores.shape[axis]}
    return count, has_first[1:] == [{True}, {is_all}]


def picks_weights(survey: Survey, op: int) -> bool:
    """Whether an operation takes the chosen experts' weights out of a stack."""
    operands = survey.operands(op)
    is_pick = survey.steps[op].kind in ("gather", "slice") and len(operands) > 1
    return is_pick and any(survey.origins[maker] is MadeFrom.LEARNED for maker, _ in operands)
