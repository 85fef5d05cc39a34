"""Counting heads, by following each axis of Q and K back to the axis that it was split from.

The heads are what was split from the same axis as the features of one head. So they are found
wherever they have gone, also into the batch, and the copies of a shared KV head are not counted.
"""

from collections.abc import Collection
from math import prod
from typing import NamedTuple

from msgspec import Struct

from sphinx_modelgraph.analysis.mechanisms.attending.cores import Core, Side
from sphinx_modelgraph.analysis.mechanisms.attending.paths import Branch
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.factors import COPIES, UNKNOWN_AXIS, Factors, factors_of


class Heads(Struct, frozen=True):
    """None stands for what the run did not establish."""

    count: int | None = None
    kv_count: int | None = None
    size: int | None = None
    #: Whether channels attend to channels, as in XCiT, and not tokens to tokens.
    across_channels: bool = False


class _Split(NamedTuple):
    """What the axes of Q or K are made of. `heads` is None if the trail does not tell."""

    heads: int | None = None
    across_channels: bool = False
    #: How many different matrices it has, without copies, if no copying can have been missed.
    distinct: int | None = None


def count_heads(survey: Survey, core: Core, q: Branch, k: Branch) -> Heads:
    """The heads of one core."""
    queries, keys = _split(survey, core, core.queries, q), _split(survey, core, core.keys, k)
    if queries.across_channels:
        return Heads(queries.heads, keys.heads, core.queries.length, across_channels=True)
    if keys.across_channels:
        # A layer has summed the keys over their tokens, as in Linformer, which tells of no heads.
        return Heads(queries.heads, size=core.keys.size)
    # Learned queries are made head by head, so only the keys can tell.
    count = queries.heads if survey.is_data(core.queries.parts[0][0]) else keys.heads
    # So can keys that are not shared among heads, where the trail of the queries is lost.
    count = count or (None if keys.distinct else keys.heads) or _of_ready_made(survey, core)
    if not count or core.matrices % count:
        return Heads(size=core.keys.size)
    by_copies = keys.distinct and count * keys.distinct // core.matrices
    kv_count = keys.heads or by_copies or _by_width(core, q, k)
    return Heads(count, kv_count if kv_count and not count % kv_count else None, core.keys.size)


def _split(survey: Survey, core: Core, side: Side, branch: Branch) -> _Split:
    def follows(op: int) -> bool:
        return op in branch.ops or survey.is_move(op) or survey.steps[op].kind == "reshape"

    part = max(side.parts, key=survey.size)
    axes = factors_of(survey.program, part, follows)
    if len(axes) != len(side.shape):
        return _Split()
    features = {factor.source for axis in side.features for factor in axes[axis]}
    features -= {UNKNOWN_AXIS, COPIES}
    tokens = {factor.source for factor in axes[side.tokens]}
    others = [a for n, a in enumerate(axes) if n != side.tokens and n not in side.features]
    if not features or _share_of(others, {UNKNOWN_AXIS}) > 1:
        return _Split()
    made = {(found.op, 0) for found in branch.projections}
    is_projected = _are_made_in(features, made)
    # Where the features are what the projection passed over, its channels are the tokens.
    if not is_projected and _are_made_in(tokens, made):
        return _Split(_share_of(others, tokens), across_channels=True)
    heads = _share_of(others, features)
    distinct = prod(factor.size for axis in others for factor in axis if factor.source != COPIES)
    start = survey.before_moves(part)
    is_plain = not survey.names[start[0]] or start == survey.before_moves(core.queries.parts[0])
    return _Split(
        heads if is_projected or heads > 1 else None,
        distinct=distinct if distinct < core.matrices or is_plain else None,
    )


def _are_made_in(sources: Collection[object], projections: set[tuple[int, int]]) -> bool:
    return any(isinstance(source, tuple) and source[0] in projections for source in sources)


def _share_of(axes: list[Factors], sources: Collection[object]) -> int:
    return prod(factor.size for axis in axes for factor in axis if factor.source in sources)


def _by_width(core: Core, q: Branch, k: Branch) -> int | None:
    """The KV heads that fit in a projection which makes nothing but the keys."""
    if len(k.projections) != 1 or k.projections[0] in q.projections:
        return None
    count, rest = divmod(k.projections[0].outputs, core.keys.size)
    return None if rest else count


def _of_ready_made(survey: Survey, core: Core) -> int | None:
    """The heads of a Q that was not split here: an axis between the batch and the tokens."""
    shape, labels = core.queries.shape, survey.program.result(core.queries.parts[0]).axes
    examples = {survey.shape(op)[:1] for op in survey.inputs}
    if shape[:1] not in examples or len(shape) not in (3, 4) or core.queries.tokens == 0:
        return None
    if len(shape) == 3:
        return 1
    axis = 6 - core.queries.tokens - core.queries.features[0]
    # An axis that grows with the input is no count of heads.
    is_fixed = len(core.queries.features) == 1 and (len(labels) != 4 or labels[axis].isdigit())
    return shape[axis] if is_fixed else None
