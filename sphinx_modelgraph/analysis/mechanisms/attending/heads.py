"""Counting heads. The batch and the heads may share an axis, so several signs are compared."""

from collections import Counter

from msgspec import Struct

from sphinx_modelgraph.analysis.mechanisms.attending.cores import Core
from sphinx_modelgraph.analysis.mechanisms.attending.paths import Branch, last_repeats
from sphinx_modelgraph.analysis.mechanisms.projections import Projection
from sphinx_modelgraph.analysis.mechanisms.survey import Survey


class Heads(Struct, frozen=True):
    """None stands for what the run did not establish."""

    count: int | None = None
    kv_count: int | None = None
    size: int | None = None
    #: Whether channels attend to channels, as in XCiT, and not tokens to tokens.
    across_channels: bool = False


def count_heads(
    survey: Survey, core: Core, q: Branch, k: Branch, v: Branch, out: Projection | None
) -> Heads:
    """The heads of one core, with `out` as its output projection."""
    by_axis = core.leading[-1] if len(core.leading) == 2 else None
    labels = survey.flow.result((core.softmax, 0)).axes
    if len(labels) == 4 and not labels[1].isdigit():
        by_axis = None  # It grows with the input, so it is no count of heads.
    by_tokens = _ratio(core.query_vectors, _tokens(survey, q))
    by_output = _ratio(out.inputs, core.value_size) if out else None
    votes = Counter(count for count in (by_axis, by_tokens, by_output) if count)
    if by_axis and max(votes.values()) == 1 and _is_across_channels(survey, core, q, by_axis):
        return Heads(by_axis, by_axis, core.query_count, across_channels=True)
    count = next((n for n, times in votes.items() if times > 1 or len(votes) == 1), None)
    if count and votes[count] == 1 and len(q.projections) == 1:
        # A single sign must at least fit the width of the queries.
        count = None if q.projections[0].outputs % (count * core.key_size) else count
    if count is None:
        return Heads(size=core.key_size)
    repeats = k.repeats or v.repeats
    if not (repeats or k.projections):
        repeats, start = last_repeats(survey, core.keys[0])
        # Keys that were made in some unknown way may have been repeated earlier.
        is_plain = not survey.names[start[0]] or start == survey.before_moves(core.queries[0])
        is_fewer = core.key_vectors * core.query_count < core.query_vectors * core.key_count
        repeats = repeats if repeats > 1 or is_plain or is_fewer else None
    kv_count = None
    if repeats:
        vectors = count * core.query_count * core.key_vectors
        kv_count = _ratio(vectors, core.query_vectors * core.key_count * repeats)
    if kv_count and (count % kv_count or not _has_room(k, kv_count, core.key_size)):
        kv_count = None
    return Heads(count, kv_count, core.key_size)


def _ratio(whole: int, part: int | None) -> int | None:
    return whole // part if part and whole >= part and whole % part == 0 else None


def _tokens(survey: Survey, branch: Branch) -> int | None:
    """How many tokens a branch projects, in the whole batch."""
    if not branch.projections or not survey.is_data(branch.projections[0].op):
        return None
    found = branch.projections[0]
    return _ratio(survey.size(found.op), found.outputs)


def _has_room(k: Branch, kv_count: int, size: int) -> bool:
    """Whether the projections make enough features for so many different keys."""
    return len(k.projections) != 1 or kv_count * size <= k.projections[0].outputs


def _is_across_channels(survey: Survey, core: Core, q: Branch, count: int) -> bool:
    if not q.projections or core.query_count != core.key_count:
        return False
    is_all_tokens = core.key_size * core.leading[0] == _tokens(survey, q)
    return is_all_tokens and q.projections[0].outputs % (count * core.query_count) == 0
