"""All that a run establishes about one attention."""

from math import prod

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.attending.cores import Core
from sphinx_modelgraph.analysis.mechanisms.attending.groups import FedCore, are_heads
from sphinx_modelgraph.analysis.mechanisms.attending.heads import Heads, count_heads
from sphinx_modelgraph.analysis.mechanisms.attending.image_windows import ImageWindow
from sphinx_modelgraph.analysis.mechanisms.attending.masks import Sight, sight_of
from sphinx_modelgraph.analysis.mechanisms.attending.paths import Branch, Exit
from sphinx_modelgraph.analysis.mechanisms.attending.sources import feed_of
from sphinx_modelgraph.analysis.mechanisms.attending.weights import Weights
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.steps import AttentionLayer


class Traits(Struct, kw_only=True):
    """None stands for what is not known."""

    heads: Heads
    sight: Sight
    cross: bool | None
    rotary: bool | None = False
    qk_norm: bool = False
    is_gated: bool = False
    has_sinks: bool = False
    shares_kv: bool = False
    kv_rank: int | None = None
    is_joint: bool = False
    is_capped: bool = False
    is_mixed: bool = False
    image_window: ImageWindow = ImageWindow()


def traits_of(survey: Survey, group: list[FedCore], way_out: Exit) -> Traits:
    """The traits of an attention that is written out in several operations."""
    core, q, k, v, feed = group[0]
    heads = _heads(survey, group)
    sights = {_sight(survey, each.core) for each in group}
    sight = sights.pop() if len(sights) == 1 else Sight()
    if not _sees_whole_examples(survey, group, heads):
        sight = sight.with_unknown_limit()
    return Traits(
        heads=heads,
        sight=sight,
        cross=feed.cross,
        rotary=_is_rotary(survey, q, k),
        qk_norm=_has_own_norm(survey, q, v) and _has_own_norm(survey, k, v),
        is_gated=way_out.is_gated,
        has_sinks=len(core.ops) > 1 and survey.shape(core.softmax)[-1:] == (core.keys.length + 1,),
        shares_kv=any(survey.holder(found.op, "attention") for found in k.projections),
        kv_rank=feed.kv_rank,
        is_joint=feed.is_joint,
        is_capped=core.weights.is_capped,
        is_mixed=core.weights.is_mixed,
    )


def traits_of_layer(survey: Survey, op: int, layer: AttentionLayer) -> Traits:
    """The traits of `nn.MultiheadAttention`, which is one operation with its projections inside."""
    query, key = survey.program.operands[op][:2]
    queries, keys = survey.shape(query), survey.shape(key)
    is_batched = len(queries) == len(keys) == 3
    tokens = int(is_batched and layer.is_batch_first)
    lengths = queries[tokens], keys[tokens]
    terms = [survey.program.operands[op][layer.mask]] if isinstance(layer.mask, int) else []
    sight = sight_of(survey, [op], op, terms, Weights.of_fused(survey, op, *lengths), lengths[1])
    if layer.adds_keys and sight.window:
        sight = sight._replace(window=None)
    if is_batched and not _is_batch(survey, queries[1 - tokens]):
        sight = sight.with_unknown_limit()
    # Its inputs are whole sequences, whose lengths differ for reasons of all sorts.
    feed = feed_of(survey, [op], ([query], [key], [key]), (0, 0), (Branch(), Branch(), Branch()))
    heads = Heads(layer.heads, layer.heads, queries[-1] // layer.heads)
    return Traits(heads=heads, sight=sight, cross=feed.cross)


def _sight(survey: Survey, core: Core) -> Sight:
    inside = {*core.ops, *(op for op, _ in (*core.queries.parts, *core.keys.parts, *core.values))}
    terms = [term for op in core.ops for term in survey.operands(op) if term[0] not in inside]
    terms = [term for term in terms if survey.size(term) > 1]
    return sight_of(survey, core.ops, core.softmax, terms, core.weights, core.keys.length)


def _heads(survey: Survey, group: list[FedCore]) -> Heads:
    counted = {count_heads(survey, each.core, each.q, each.k) for each in group}
    heads = counted.pop() if len(counted) == 1 else Heads()
    if not are_heads(group):
        return heads
    key_sets = len({tuple(each.k.projections) for each in group})
    return replace(
        heads,
        count=heads.count and heads.count * len(group),
        kv_count=heads.kv_count and heads.kv_count * key_sets,
    )


def _sees_whole_examples(survey: Survey, group: list[FedCore], heads: Heads) -> bool:
    """False if the tokens may have been cut into groups that attend apart."""
    if not heads.count or len({each.core.keys.length for each in group}) > 1:
        return False
    cores = len(group) if are_heads(group) else 1
    return _is_batch(survey, group[0].core.matrices * cores // heads.count)


def _is_batch(survey: Survey, count: int) -> bool:
    """Whether the model was given this many examples. A sequence's batch may be its second axis."""
    shapes = (survey.shape(op) for op in survey.inputs)
    return count == 1 or any(count in shape[: 2 if len(shape) < 4 else 1] for shape in shapes)


def _has_own_norm(survey: Survey, branch: Branch, v: Branch) -> bool:
    """A norm that V passes too, or a batch norm, is part of the projection."""
    own = (op for op in branch.ops - v.ops if survey.names[op] != "batch_norm")
    return "norm" in branch.roles and any(survey.role(op) == "norm" for op in own)


def _is_rotary(survey: Survey, q: Branch, k: Branch) -> bool | None:
    """Whether the queries and the keys are turned, or None where their ways leave a doubt."""
    turned = ["rotary" in branch.roles for branch in (q, k)]
    if all(turned):
        return True
    # A product of two tensors might be part of a rotation in another spelling.
    products = (survey.operands(op) for op in q.ops if survey.role(op) == "mul")
    may_turn = any(len(pair) == 2 and min(map(survey.size, pair)) > 1 for pair in products)
    return None if any(turned) or may_turn or not q.projections else False


def cacheable(survey: Survey, group: list[FedCore], ops: set[int]) -> dict[Outlet, int]:
    """The keys and values at each step of their way, with their size for one token."""
    found = {}
    for core, _, k, v, feed in group:
        if not k.projections:
            continue
        new = survey.size(k.projections[0].op) // k.projections[0].outputs
        # Once earlier keys have been joined on, a tensor has more tokens than this step made.
        every = new * max(core.keys.length, core.queries.length) // core.queries.length
        for op in (k.ops | v.ops | set(feed.ops)) & ops:
            for number in range(len(survey.nodes[op].outputs)):
                shape = survey.shape((op, number))
                tokens = every if core.keys.length in shape[1:-1] else new
                if tokens and prod(shape) % tokens == 0:
                    found[op, number] = prod(shape) // tokens
    return found
