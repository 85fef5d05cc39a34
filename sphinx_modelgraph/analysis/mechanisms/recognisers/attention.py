"""Attention, from its projections of Q, K and V to its output projection."""

from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.attending.cores import Core, find_cores
from sphinx_modelgraph.analysis.mechanisms.attending.heads import Heads, count_heads
from sphinx_modelgraph.analysis.mechanisms.attending.masks import Sight, sight_of, terms_of
from sphinx_modelgraph.analysis.mechanisms.attending.paths import Branch, branch_to, exit_from
from sphinx_modelgraph.analysis.mechanisms.attending.sources import Feed, feed_of, image_window
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import is_weight
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import JOINS

STAGE = Stage.MIXER


class Traits(Struct, kw_only=True):
    """What is known of one attention. None stands for what is not."""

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


class _Attending(NamedTuple):
    core: Core
    q: Branch
    k: Branch
    v: Branch
    feed: Feed


def find(survey: Survey) -> Iterator[Mechanism]:
    """Cores that share their queries, or whose results are joined, make one attention."""
    for op in survey.named("multi_head_attention_forward"):
        yield from _torch_layer(survey, op)
    groups: list[list[_Attending]] = []
    marked: dict[object, list[_Attending]] = {}
    for core in find_cores(survey):
        q, k, v = (branch_to(survey, part) for part in (core.queries, core.keys, core.values))
        if (
            len(
                {survey.before_reshapes(part[0]) for part in (core.queries, core.keys, core.values)}
            )
            == 1
        ):
            q = k = v = Branch(repeats=None)
        if not (q.projections or k.projections) and _pools(survey, core):
            yield _pooling(core)
            continue
        found = _Attending(core, q, k, v, feed_of(survey, core, q, k, v))
        marks: list[object] = [core.ops[-1], *(("queries", each.op) for each in q.projections)]
        # Heads that run one by one read the same tensor, or are rounds of one line of code.
        line = survey.nodes[core.softmax].call_id, survey.nodes[core.softmax].source
        for user in survey.after_moves(core.ops[-1]):
            if (
                survey.names[user] in JOINS
                and q.projections
                and _has_own_weights(survey, q, groups)
            ):
                marks += [(user, found.feed.sources), (user, line)]
        group = next((marked[mark] for mark in marks if mark in marked), [])
        if not group:
            groups.append(group)
        group.append(found)
        marked |= dict.fromkeys(marks, group)
    # Keys that a loop makes once, and reads in every round, belong to no single round.
    readers = Counter(
        (each.op, survey.nodes[group[0].core.softmax].module)
        for group in groups
        for each in {*group[0].k.projections, *group[0].v.projections}
    )
    common = {op for (op, _), count in readers.items() if count > 1}
    sights: dict[str, Sight] = {}
    for group in groups:
        yield from _attention(survey, group, common, sights)


def _has_own_weights(survey: Survey, q: Branch, groups: list[list[_Attending]]) -> bool:
    """False for the next step of a loop over time, which has the queries' weights of the last."""
    earlier = groups[-1][-1].q.projections if groups else []
    used = survey.flow.weights_used
    return all(used(one.op) != used(other.op) for one in q.projections for other in earlier)


def _pools(survey: Survey, core: Core) -> bool:
    return core.query_count == 1 and is_weight(survey, core.queries[0])


def _pooling(core: Core) -> Mechanism:
    return Mechanism(
        kind="attention_pooling",
        ops=core.ops,
        title="Attention pooling",
        family="attention",
        lines=("with one learned query",),
        facts={},
    )


def _attention(
    survey: Survey, group: list[_Attending], common: set[int], earlier: dict[str, Sight]
) -> Iterator[Mechanism]:
    core, q, k, v, feed = group[0]
    ops: set[int] = set()
    for each in group:
        ops.update(each.core.ops, each.q.ops, each.feed.ops)
        for branch in (each.k, each.v):
            if common.isdisjoint(found.op for found in branch.projections):
                ops.update(branch.ops)
    taken = {op for op in ops if survey.holder(op, "attention")}
    ops -= taken
    inside = ops | taken
    way_out = exit_from(survey, group[-1].core.ops[-1], inside, set(feed.sources))
    out = way_out.projection
    if out and not _ends_attention(survey, ops, out.op, out.outputs, q):
        way_out, out = type(way_out)(), None
    ops.update(way_out.ops)
    heads = _heads(
        group, [count_heads(survey, *each[:4], out if len(group) == 1 else None) for each in group]
    )
    sights = {
        sight_of(survey, c.ops, c.softmax, terms_of(survey, c.ops, c.softmax), c.key_count)
        for c in (each.core for each in group)
    }
    window, is_shifted, cutting = image_window(survey, core, feed, ops)
    ops.update(cutting)
    has_rotary = "rotary" in q.roles and "rotary" in k.roles
    traits = Traits(
        heads=heads,
        sight=sights.pop() if len(sights) == 1 else Sight(),
        cross=feed.cross,
        rotary=has_rotary or (None if _may_turn(survey, q) else False),
        qk_norm="norm" in q.roles
        and "norm" in k.roles
        and "norm" not in _shared_roles(survey, q, v),
        is_gated=way_out.is_gated,
        has_sinks=survey.shape(core.softmax)[-1:] == (core.key_count + 1,) and len(core.ops) > 1,
        shares_kv=any(each.op in taken for each in k.projections),
        kv_rank=feed.kv_rank,
        image_window=window,
        is_shifted=is_shifted,
    )
    module = survey.nodes[core.softmax].module
    if core.query_count == 1 and traits.cross is False and not traits.sight.causal:
        # The newest token alone needs no mask, so only the layer's first call can tell.
        traits.sight = earlier.get(module, traits.sight._replace(causal=None))
    earlier.setdefault(module, traits.sight)
    if window:
        traits.sight = traits.sight._replace(window=core.key_count)
    elif not _sees_whole_examples(survey, group, heads):
        traits.sight = traits.sight._replace(window=traits.sight.window or None)
    for each in group:
        for parts in (each.core.queries, each.core.keys, each.core.values):
            if len(parts) > 1 and all(survey.names[op] == "copy" for op, _ in parts):
                # Copies into the parts of an empty tensor are a concatenation.
                yield Mechanism(
                    kind="concat", ops=[op for op, _ in parts], title="concat", family=""
                )
        yield _core_step(each.core, traits if len(group) == 1 else None)
    attention = describe(sorted(ops), traits)
    if not traits.cross:
        attention.cacheable = _cacheable(survey, group, ops)
    yield attention


def _cacheable(survey: Survey, group: list[_Attending], ops: set[int]) -> dict[Outlet, int]:
    """The keys and values at each step of their way, with their size for one token."""
    found = {}
    for core, _, k, v, feed in group:
        if not k.projections:
            continue
        tokens = survey.size(k.projections[0].op) // k.projections[0].outputs
        for op in (k.ops | v.ops | set(feed.ops)) & ops:
            for number in range(len(survey.nodes[op].outputs)):
                size = survey.size((op, number))
                # After earlier keys have been joined on, a tensor has more tokens than this run.
                is_longer = core.key_count > core.query_count and core.key_count in survey.shape(
                    (op, number)
                )
                count = tokens * core.key_count // core.query_count if is_longer else tokens
                if count and size % count == 0:
                    found[op, number] = size // count
    return found


def _sees_whole_examples(survey: Survey, group: list[_Attending], heads: Heads) -> bool:
    """False if the tokens may have been cut into groups that attend apart."""
    core = group[0].core
    if len({each.core.key_count for each in group}) > 1:
        return False
    own = heads.count and heads.count // (len(group) if _are_heads(group) else 1)
    return bool(own) and _is_batch(survey, prod(core.leading) // (own or 1))


def _is_batch(survey: Survey, count: int) -> bool:
    """Whether the model was given this many examples."""
    shapes = (survey.shape(op) for op in survey.inputs)
    return count == 1 or any(count in shape[: 2 if len(shape) < 4 else 1] for shape in shapes)


def _shared_roles(survey: Survey, q: Branch, v: Branch) -> set[str]:
    """Steps that Q and V both pass belong to a fused projection, not to Q."""
    own = {survey.role(op) for op in q.ops - v.ops if survey.names[op] != "batch_norm"}
    return q.roles - own


def _may_turn(survey: Survey, q: Branch) -> bool:
    """Whether the queries go through arithmetic that might be a rotation in another spelling."""
    if not q.projections:
        return True
    products = [op for op in q.ops if survey.role(op) == "mul" and len(survey.operands(op)) == 2]
    return any(all(survey.size(part) > 1 for part in survey.operands(op)) for op in products)


def _ends_attention(survey: Survey, ops: set[int], op: int, outputs: int, q: Branch) -> bool:
    """Whether a projection is attention's own, and not the layer that follows it."""
    home = survey.common_call(ops)
    if home and home in survey.calls_around(op):
        return True
    return any(each.inputs == outputs for each in q.projections)


def _are_heads(group: list[_Attending]) -> bool:
    """Whether each core has queries of its own, and all have the same tokens."""
    return len({tuple(each.q.projections) for each in group}) == len(group)


def _heads(group: list[_Attending], counted: list[Heads]) -> Heads:
    first = counted[0]
    if len(Counter(counted)) > 1:
        return Heads()
    if len(group) == 1 or not _are_heads(group):
        return first
    key_sets = len({tuple(each.k.projections) for each in group})
    return first._replace(
        count=first.count and first.count * len(group),
        kv_count=first.kv_count and first.kv_count * key_sets,
    )


def _torch_layer(survey: Survey, op: int) -> Iterator[Mechanism]:
    """`nn.MultiheadAttention`, which is a single operation with its projections inside."""
    node, slots = survey.nodes[op], dict(survey.slots[op])
    if not {0, 1} <= slots.keys() or not survey.shape(op):
        return
    module = survey.flow.modules.get(node.module)
    count = module.facts.get("heads") if module and node.form == "module" else None
    if not isinstance(count, int):
        count = int(survey.call(op).number("num_heads", 1) or 0)
    width = survey.shape(slots[0])[-1]
    heads = Heads(count, count, width // count) if count else Heads()
    query, key = survey.shape(slots[0]), survey.shape(slots[1])
    terms = [
        maker
        for number, (maker, _) in survey.slots[op]
        if number > 2 and survey.nodes[maker].kind != "parameter"
        # A mask for padding is batch by keys.
        if survey.shape(maker)[-2:] == (query[0], key[0]) or node.form == "module"
    ]
    core = Core([op], [slots[0]], [slots[1]], [slots[1]], (), 0, 0, 0, 0, 0, 0, op)
    sight = sight_of(survey, [op], op, terms, key[0])
    if len(query) == 3 and not _is_batch(survey, query[node.form != "module"]):
        sight = sight._replace(window=sight.window or None)
    cross = feed_of(survey, core, Branch(), Branch(), Branch()).cross
    found = describe([op], Traits(heads=heads, sight=sight, cross=cross))
    found.is_telling = False
    if cross:
        found.operands = {slots[0]: "Q", slots[1]: "K, V" if slots.get(2) == slots[1] else "K"}
    yield found


def _sight_words(traits: Traits) -> str:
    causal, window, _ = traits.sight
    found = ["causal"] if causal else []
    if window and not traits.image_window:
        found.append(f"window {window}")
    if traits.image_window:
        found.append(
            f"{'shifted ' * traits.is_shifted}{'×'.join(map(str, traits.image_window))} windows"
        )
    return ", ".join(found)


def _core_step(core: Core, traits: Traits | None) -> Mechanism:
    operands: dict[Outlet, str] = {}
    for letter, parts in zip("QKV", (core.queries, core.keys, core.values), strict=True):
        for part in parts:
            operands[part] = f"{operands[part]}, {letter}" if part in operands else letter
    lines = []
    if traits and traits.heads.count and traits.heads.kv_count:
        sharing = traits.heads.count // traits.heads.kv_count
        which = "one" if traits.heads.kv_count == 1 else "each"
        lines += [f"{sharing} query heads share {which} KV head"] * (sharing > 1)
    return Mechanism(
        kind="attention_core",
        ops=core.ops,
        title="Scaled dot-product attention" if core.is_scaled else "Dot-product attention",
        family="attention",
        settings=_sight_words(traits) if traits else "",
        lines=tuple(lines),
        operands=operands,
    )


def describe(ops: list[int], traits: Traits) -> Mechanism:
    """The box and the facts of an attention."""
    heads, sight = traits.heads, traits.sight
    lines = []
    if heads.count:
        line = f"{heads.count} head{'s' * (heads.count > 1)}"
        if heads.kv_count and heads.kv_count != heads.count:
            line += f", {heads.kv_count} KV head{'s' * (heads.kv_count > 1)}"
        elif heads.size:
            line += f" of {heads.size}"
        lines.append(line + ", across channels" * heads.across_channels)
    if traits.kv_rank:
        lines.append(f"K and V from rank {traits.kv_rank}")
    if traits.shares_kv:
        lines.append("K and V of an earlier layer")
    extras = {
        "rotary positions": traits.rotary,
        "added bias": sight.has_bias,
        "QK norm": traits.qk_norm,
        "gated": traits.is_gated,
        "sinks": traits.has_sinks,
    }
    said = [word for word, holds in extras.items() if holds]
    lines += [", ".join(said[at : at + 2]) for at in range(0, len(said), 2)]
    facts: dict[str, object] = {
        "heads": heads.count,
        "kv_heads": heads.kv_count,
        "head_size": heads.size,
        "causal": sight.causal,
        "window": sight.window,
        "cross": traits.cross,
        "rotary": traits.rotary,
        "bias": sight.has_bias or None,
        "qk_norm": traits.qk_norm or None,
        "gated": traits.is_gated or None,
        "kv_rank": traits.kv_rank,
        "image_window": list(traits.image_window) or None,
        "shifted": traits.is_shifted if traits.image_window else None,
    }
    facts = {key: value for key, value in facts.items() if value is not None}
    if sight.window == 0:
        facts["window"] = None
    return Mechanism(
        kind="attention",
        ops=ops,
        title="Cross-attention" if traits.cross else "Attention",
        family="attention",
        settings=_sight_words(traits),
        lines=tuple(lines),
        facts=facts,
        is_telling=True,
    )
