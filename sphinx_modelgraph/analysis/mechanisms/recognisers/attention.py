"""Attention, from its projections of Q, K and V to its output projection."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.attending.cores import Core, find_cores
from sphinx_modelgraph.analysis.mechanisms.attending.groups import FedCore, fed_core, grouped
from sphinx_modelgraph.analysis.mechanisms.attending.image_windows import image_window
from sphinx_modelgraph.analysis.mechanisms.attending.masks import Sight
from sphinx_modelgraph.analysis.mechanisms.attending.paths import Exit, exit_from
from sphinx_modelgraph.analysis.mechanisms.attending.traits import (
    Traits,
    cacheable,
    traits_of,
    traits_of_layer,
)
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import is_weight
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.steps import AttentionLayer

STAGE = Stage.MIXER


def candidates(survey: Survey) -> Iterator[Iterable[Mechanism]]:
    """Cores have to be found together, so a candidate is the rest of the work on one attention."""
    for op in survey.named("multi_head_attention_forward"):
        yield _torch_layer(survey, op)
    cores = []
    for each in filter(None, (survey.attempt(fed_core, core) for core in find_cores(survey))):
        if _is_pooling(survey, each):
            yield [_pooling(each.core)]
        else:
            cores.append(each)
    groups = grouped(survey, cores)
    common = _read_in_every_round(survey, groups)
    first_sights: dict[str, Sight] = {}
    for group in groups:
        yield _attention(survey, group, common, first_sights)


def recognise(survey: Survey, candidate: Iterable[Mechanism]) -> Iterator[Mechanism]:
    """The files in `attending/` read the run; this one puts their findings into words."""
    yield from candidate


def _torch_layer(survey: Survey, op: int) -> Iterator[Mechanism]:
    layer, slots = survey.steps[op], dict(enumerate(survey.program.operands[op]))
    if isinstance(layer, AttentionLayer):
        traits = traits_of_layer(survey, op, layer)
        found = _described([op], traits)
        found.is_telling = False
        if traits.cross:
            found.operands = {slots[0]: "Q", slots[1]: "K, V" if slots.get(2) == slots[1] else "K"}
        yield found


def _is_pooling(survey: Survey, each: FedCore) -> bool:
    has_keys = any(found not in each.v.projections for found in each.k.projections)
    is_bare = not (each.q.projections or (has_keys and each.v.projections))
    return is_bare and is_weight(survey, each.core.queries.parts[0])


def _pooling(core: Core) -> Mechanism:
    count = core.queries.length
    return Mechanism(
        kind="attention_pooling",
        ops=core.ops,
        title="Attention pooling",
        family="attention",
        lines=("with one learned query" if count == 1 else f"with {count} learned queries",),
        facts={},
    )


def _read_in_every_round(survey: Survey, groups: list[list[FedCore]]) -> set[int]:
    """The projections of keys and values that a loop makes once. They belong to no one round."""
    readers = Counter(
        (found.op, survey.nodes[first.core.softmax].module)
        for first, *_ in groups
        for found in {*first.k.projections, *first.v.projections}
    )
    return {op for (op, _), count in readers.items() if count > 1}


def _attention(
    survey: Survey, group: list[FedCore], common: set[int], first_sights: dict[str, Sight]
) -> Iterator[Mechanism]:
    core, feed = group[0].core, group[0].feed
    reached: set[int] = set()
    for each in group:
        reached.update(each.core.ops, each.q.ops, each.feed.ops)
        for branch in (each.k, each.v):
            if common.isdisjoint(found.op for found in branch.projections):
                reached.update(branch.ops)
    ops = {op for op in reached if not survey.holder(op, "attention")}
    way_out = exit_from(survey, group[-1].core.ops[-1], reached, set(feed.sources))
    way_out = way_out if _is_own(survey, way_out, ops, group[0]) else Exit()
    ops.update(way_out.ops)
    traits = traits_of(survey, group, way_out)
    module = survey.nodes[core.softmax].module
    if core.queries.length == 1 and traits.cross is False and not traits.sight.causal:
        # The newest token alone needs no mask, so only the layer's first call can tell.
        traits.sight = first_sights.get(module, traits.sight._replace(causal=None))
    first_sights.setdefault(module, traits.sight)
    traits.image_window = image_window(survey, group[0], ops)
    if traits.image_window.sizes:
        traits.sight = traits.sight._replace(window=core.keys.length)
    for each in group:
        yield from _concatenations(survey, each.core)
        yield _core_step(survey, each.core, traits if len(group) == 1 else None)
    attention = _described([*ops, *traits.image_window.shifts], traits)
    if not traits.cross:
        attention.cacheable = cacheable(survey, group, ops)
    yield attention


def _is_own(survey: Survey, way_out: Exit, ops: set[int], first: FedCore) -> bool:
    """Whether the projection on the way out is attention's, and not the layer that follows it."""
    if (out := way_out.projection) is None or not ops:
        return False
    home = survey.common_call(ops)
    is_at_home = bool(home) and home in survey.calls_around(out.op)
    return is_at_home or any(found.inputs == out.outputs for found in first.q.projections)


def _concatenations(survey: Survey, core: Core) -> Iterator[Mechanism]:
    """Copies into the parts of an empty tensor join those parts."""
    for parts in (core.queries.parts, core.keys.parts, core.values):
        ops = [op for op, _ in parts]
        if len(ops) > 1 and all(survey.names[op] == "copy" for op in ops):
            yield Mechanism(kind="concat", ops=ops, title="concat", family="")


def _sight_words(traits: Traits) -> str:
    found = ["causal"] if traits.sight.causal else []
    sizes, is_grid, is_shifted, _ = traits.image_window
    if sizes:
        parts = f"{'×'.join(map(str, sizes))} {'grid' if is_grid else 'windows'}"
        found.append(f"shifted {parts}" if is_shifted else parts)
    elif traits.sight.window:
        found.append(f"window {traits.sight.window}")
    return ", ".join(found)


def _core_step(survey: Survey, core: Core, traits: Traits | None) -> Mechanism:
    operands: dict[Outlet, str] = {}
    for letter, parts in zip(
        "QKV", (core.queries.parts, core.keys.parts, core.values), strict=True
    ):
        for part in parts:
            # The word goes on the arrow into the core, which may scale the tensor first.
            while part[0] in core.ops:
                part = survey.operands(part[0])[0]
            operands[part] = f"{operands[part]}, {letter}" if part in operands else letter
    further = {"capped scores": core.weights.is_capped, "mixed weights": core.weights.is_mixed}
    lines = [words for words, holds in further.items() if holds]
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


def _described(ops: list[int], traits: Traits) -> Mechanism:
    """The box and the facts of an attention."""
    heads, sight, window = traits.heads, traits.sight, traits.image_window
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
        "on joined tokens": traits.is_joint,
        "rotary positions": traits.rotary,
        "picked keys only": sight.is_sparse,
        "added bias": sight.has_bias,
        "QK norm": traits.qk_norm,
        "gated": traits.is_gated,
        "sinks": traits.has_sinks,
        "capped scores": traits.is_capped,
        "mixed weights": traits.is_mixed,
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
        "sparse": sight.is_sparse or None,
        "qk_norm": traits.qk_norm or None,
        "gated": traits.is_gated or None,
        "kv_rank": traits.kv_rank,
        "image_window": list(window.sizes) or None,
        "shifted": window.is_shifted if window.sizes else None,
        "grid": window.is_grid or None,
        "joint": traits.is_joint or None,
        "capped": traits.is_capped or None,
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
        unsettled=("causal",) * (sight.causal is None)
        + ("rotary positions",) * (traits.rotary is None),
        facts=facts,
        is_telling=True,
    )
