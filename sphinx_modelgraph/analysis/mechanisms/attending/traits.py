"""All that a run establishes about one attention."""

from math import prod

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.attending.cores import Core
from sphinx_modelgraph.analysis.mechanisms.attending.groups import FedCore, are_heads
from sphinx_modelgraph.analysis.mechanisms.attending.heads import Heads, count_heads
from sphinx_modelgraph.analysis.mechanisms.attending.masks import Sight, sight_of, terms_of
from sphinx_modelgraph.analysis.mechanisms.attending.paths import Branch, Exit
from sphinx_modelgraph.analysis.mechanisms.attending.sources import feed_of
from sphinx_modelgraph.analysis.mechanisms.survey import Survey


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
    image_window: tuple[int, ...] = ()
    is_shifted: bool = False


def traits_of(survey: Survey, group: list[FedCore], way_out: Exit) -> Traits:
    """The traits of an attention that is written out in several operations."""
    core, q, k, v, feed = group[0]
    heads = _heads(survey, group, way_out)
    sights = {_sight(survey, each.core) for each in group}
    sight = sights.pop() if len(sights) == 1 else Sight()
    if not _sees_whole_examples(survey, group, heads):
        sight = sight.with_unknown_limit()
    is_turned = "rotary" in q.roles and "rotary" in k.roles
    return Traits(
        heads=heads,
        sight=sight,
        cross=feed.cross,
        rotary=is_turned or (None if _may_turn(survey, q) else False),
        qk_norm=_has_own_norm(survey, q, v) and _has_own_norm(survey, k, v),
        is_gated=way_out.is_gated,
        has_sinks=len(core.ops) > 1 and survey.shape(core.softmax)[-1:] == (core.key_count + 1,),
        shares_kv=any(survey.holder(found.op, "attention") for found in k.projections),
        kv_rank=feed.kv_rank,
    )


def traits_of_layer(survey: Survey, op: int, query: Outlet, key: Outlet) -> Traits:
    """The traits of `nn.MultiheadAttention`, which is one operation with its projections inside."""
    node, queries, keys = survey.nodes[op], survey.shape(query), survey.shape(key)
    is_opaque = node.form == "module"
    module = survey.flow.modules.get(node.module)
    count = module.facts.get("heads") if module and is_opaque else None
    if not isinstance(count, int):
        count = int(survey.call(op).number("num_heads", 1) or 0)
    others = [maker for number, (maker, _) in survey.slots[op] if number > 2]
    others = [maker for maker in others if survey.nodes[maker].kind != "parameter"]
    # A mask for padding is batch by keys, and is the same for all queries.
    terms = [m for m in others if is_opaque or survey.shape(m)[-2:] == (queries[0], keys[0])]
    sight = sight_of(survey, [op], op, terms, keys[0])
    if len(queries) == 3 and not _is_batch(survey, queries[1]):
        sight = sight.with_unknown_limit()
    core = Core([op], [query], [key], [key], (), 0, 0, 0, 0, 0, 0, op)
    return Traits(
        heads=Heads(count, count, queries[-1] // count) if count else Heads(),
        sight=sight,
        cross=feed_of(survey, core, Branch(), Branch(), Branch()).cross,
    )


def _sight(survey: Survey, core: Core) -> Sight:
    terms = terms_of(survey, core.ops, core.softmax)
    return sight_of(survey, core.ops, core.softmax, terms, core.key_count)


def _heads(survey: Survey, group: list[FedCore], way_out: Exit) -> Heads:
    out = way_out.projection if len(group) == 1 else None
    counted = {count_heads(survey, core, q, k, v, out) for core, q, k, v, _ in group}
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
    if not heads.count or len({each.core.key_count for each in group}) > 1:
        return False
    cores = len(group) if are_heads(group) else 1
    return _is_batch(survey, prod(group[0].core.leading) * cores // heads.count)


def _is_batch(survey: Survey, count: int) -> bool:
    """Whether the model was given this many examples. A sequence's batch may be its second axis."""
    shapes = (survey.shape(op) for op in survey.inputs)
    return count == 1 or any(count in shape[: 2 if len(shape) < 4 else 1] for shape in shapes)


def _has_own_norm(survey: Survey, branch: Branch, v: Branch) -> bool:
    """A norm that V passes too, or a batch norm, is part of the projection."""
    own = (op for op in branch.ops - v.ops if survey.names[op] != "batch_norm")
    return "norm" in branch.roles and any(survey.role(op) == "norm" for op in own)


def _may_turn(survey: Survey, q: Branch) -> bool:
    """Whether the queries go through arithmetic that might be a rotation in another spelling."""
    products = (survey.operands(op) for op in q.ops if survey.role(op) == "mul")
    return not q.projections or any(
        len(factors) == 2 and min(map(survey.size, factors)) > 1 for factors in products
    )


def cacheable(survey: Survey, group: list[FedCore], ops: set[int]) -> dict[Outlet, int]:
    """The keys and values at each step of their way, with their size for one token."""
    found = {}
    for core, _, k, v, feed in group:
        if not k.projections:
            continue
        new = survey.size(k.projections[0].op) // k.projections[0].outputs
        # Once earlier keys have been joined on, a tensor has more tokens than this step made.
        every = new * max(core.key_count, core.query_count) // core.query_count
        for op in (k.ops | v.ops | set(feed.ops)) & ops:
            for number in range(len(survey.nodes[op].outputs)):
                shape = survey.shape((op, number))
                tokens = every if core.key_count in shape[1:-1] else new
                if tokens and prod(shape) % tokens == 0:
                    found[op, number] = prod(shape) // tokens
    return found
