"""Where the queries, keys and values of an attention come from."""

from collections.abc import Sequence
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.attending.paths import (
    Branch,
    is_light,
    lead_in,
    near_ancestors,
)
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.projections import adapted_projection
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

_MAX_STEPS = 60
_MAX_PROJECTIONS = 4


class Feed(NamedTuple):
    """`ops` lead from the `sources` to the projections."""

    sources: tuple[Outlet, ...]
    cross: bool | None
    ops: tuple[int, ...] = ()
    #: The width to which keys and values are narrowed first, as in DeepSeek.
    kv_rank: int | None = None
    #: The tokens of several sources are joined, and each attends to all, as in Flux.
    is_joint: bool = False


def feed_of(
    survey: Survey,
    core: list[int],
    operands: Sequence[list[Outlet]],
    lengths: tuple[int, int],
    branches: tuple[Branch, Branch, Branch],
) -> Feed:
    """Attention is to itself if Q, K and V are made from one tensor by steps of their own.

    The operations `core` take these `operands`, with `lengths` queries and keys.
    """
    q, k, v = branches
    q_from, k_from, v_from = (
        [found.source for found in branch.projections] or parts[:1]
        for branch, parts in zip(branches, operands, strict=True)
    )
    starts = list(dict.fromkeys([*q_from, *k_from, *v_from]))
    if len(starts) == 1:
        return Feed((starts[0],), False)
    home = survey.common_call([*core, *q.ops, *k.ops, *v.ops])
    if met := _meeting(survey, starts):
        source, ops = met
        if q.projections and all(home in survey.calls_around(op) for op in ops):
            return Feed((source,), False, tuple(ops), _rank(survey, k, v, ops))
        if not any(adapted_projection(survey, op) for op in ops):
            return Feed((source,), False)
    sources = tuple(dict.fromkeys(map(survey.before_moves, starts)))
    if any(survey.holder(found.op, "attention") for found in k.projections):
        return Feed(sources, None)
    if len(q_from) > 1 and set(q_from) == set(k_from):
        return Feed(sources, False, is_joint=len(sources) > 1)
    query, key = (survey.before_moves(start[0]) for start in (q_from, k_from))
    if query == key or _data_in(survey, query) == _data_in(survey, key):
        return Feed(sources, False)
    if home and _entries(survey, query, home) == _entries(survey, key, home):
        return Feed(sources, None)
    is_apart = near_ancestors(survey, query).isdisjoint(near_ancestors(survey, key))
    is_other_length = lengths[0] != lengths[1] and not _holds(survey, key, query)
    # Tokens of one input and one length may be the same tokens at another depth.
    has_own_input = survey.inputs_reaching[query[0]] != survey.inputs_reaching[key[0]]
    return Feed(sources, True if (is_apart and has_own_input) or is_other_length else None)


def _meeting(survey: Survey, starts: list[Outlet]) -> tuple[Outlet, list[int]] | None:
    """The nearest tensor from which a few light steps and projections make all of `starts`."""
    waiting, ops, projections = set(starts), set[int](), 0
    while len(waiting) > 1:
        op = max(waiting)[0]
        step, sources = survey.step_back(op)
        is_projection = not is_light(survey, op)
        projections += is_projection
        if not sources or len(ops) > _MAX_STEPS or projections > _MAX_PROJECTIONS:
            return None
        if is_projection and (survey.holder(op, "attention") or not adapted_projection(survey, op)):
            return None
        ops.update(step)
        waiting = {tensor for tensor in waiting if tensor[0] not in ops} | set(sources)
    return waiting.pop(), sorted(ops)


def _entries(survey: Survey, tensor: Outlet, home: str) -> set[Outlet]:
    """The data that a module call was given, and from which it made `tensor`."""

    def is_inside(op: int) -> bool:
        is_at_home = survey.is_data(op) and home in survey.calls_around(op)
        return is_at_home and not survey.holder(op, "attention")

    given = cone(survey, [tensor], is_inside, 8 * _MAX_STEPS).inputs
    return {survey.before_moves(each) for each in given if survey.is_data(each[0])}


def _data_in(survey: Survey, tensor: Outlet) -> Outlet:
    """The tensor to which positions were added, if they were."""
    data = survey.data(tensor[0])
    return (
        survey.before_moves(data[0])
        if survey.names[tensor[0]] == "add" and len(data) == 1
        else tensor
    )


def _holds(survey: Survey, key: Outlet, query: Outlet) -> bool:
    """Whether the keys may be the queries' tokens and others, or the same tokens pooled."""
    return not near_ancestors(survey, key).isdisjoint(maker for maker, _ in lead_in(survey, query))


def _rank(survey: Survey, k: Branch, v: Branch, lead: list[int]) -> int | None:
    if not (v.projections and lead):
        return None
    up = v.projections[0]
    way = survey.between(lead, [up.source[0]])
    downs = [found for op in way if (found := adapted_projection(survey, op))]
    if len(downs) != 1 or downs[0].kernel:
        return None
    is_shared = any(
        survey.before_moves(e.source) == survey.before_moves(up.source) for e in k.projections
    )
    return up.inputs if is_shared and up.inputs < downs[0].inputs else None
