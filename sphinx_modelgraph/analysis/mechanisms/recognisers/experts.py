"""Mixtures of experts: a router picks a few of many MLPs for each token, and weighs their results."""

from collections.abc import Iterator
from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms.feed_forward import FeedForward, feed_forward_to
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    weight_behind,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.routing import Choice, Routes, choice_at, routes_of
from sphinx_modelgraph.analysis.mechanisms.survey import Origin, Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import PRODUCTS

STAGE = Stage.MIXER


def find(survey: Survey) -> Iterator[Mechanism]:
    """A choice of the best scores is a router only if it decides what weights a token meets."""
    for op in survey.named("topk", "argmax", "max", "sort", "argsort"):
        if op in survey.holders or not survey.is_data(op):
            continue
        if (choice := choice_at(survey, op)) and (routes := routes_of(survey, choice)):
            yield from _mixture(survey, choice, routes)


def _mixture(survey: Survey, choice: Choice, routes: Routes) -> Iterator[Mechanism]:
    experts, shared = _experts(survey, routes)
    if not experts:
        return
    count, active = choice.scoring.outputs, routes.active
    stacked = _stacked_weights(survey, experts[0].ops)
    real = {survey.shape(weight)[0] for weight in stacked if len(survey.shape(weight)) == 3}
    is_batched = len(experts) == 1 and bool(stacked)
    if len(experts) > count or (
        len(experts) == 1 and not stacked and count > 1 and routes.is_dense
    ):
        return
    # A router may also have choices that do nothing, and so have no weights.
    has_blanks = len(real) == 1 and max(real) < count
    count = real.pop() if has_blanks else count
    in_experts = {op for expert in experts for op in expert.ops}
    in_shared = {op for expert in shared for op in expert.ops}
    after = set(survey.between(in_experts, [routes.last])) - in_experts
    after_shared = set(survey.between(in_shared, [routes.last])) if in_shared else set()
    summing = sorted(after - after_shared)
    late = [op for op in summing if adapted_projection(survey, op)]
    summing = [op for op in summing if not late or op < late[0]]
    router = sorted(routes.deciding - in_experts - after)
    routing = routes.ops - {*router, *in_experts, *after, *after_shared}
    routing = {op for op in routing if op in routes.steered and not adapted_projection(survey, op)}
    routing |= {op for op in in_experts if _picks_weights(survey, op)}

    for expert in (*experts, *shared):
        yield from _bare_products(survey, expert.ops)
    if router:
        yield Mechanism(
            kind="router",
            ops=router,
            title="Router",
            family="experts",
            settings=f"top {active}" if active else "",
            lines=(" ".join([*_scoring_words(survey, router), choice.scoring.sizes]),),
        )
    inside = experts[0].inside
    yield Mechanism(
        kind="expert",
        ops=sorted(in_experts),
        title="Expert",
        family="linear",
        lines=(inside.summary,) if inside else (),
        is_telling=True,
        count=count,
        is_parallel=True,
        copies=() if is_batched else tuple(expert.ops for expert in experts),
    )
    for expert in shared:
        yield Mechanism(
            kind="shared_expert",
            ops=expert.ops,
            title="Shared expert",
            family="linear",
            lines=(expert.inside.summary,) if expert.inside else (),
        )
    weights = [o for o in survey.entries(summing) if o[0] in router and "float" in survey.dtype(o)]
    if summing:
        label = f"{active} weight{'s' * (active != 1)}" if active else "weights"
        yield Mechanism(
            kind="weighted_sum",
            ops=summing,
            title="Weighted sum" if weights else "Sum",
            family="",
            operands=dict.fromkeys(weights, label),
        )
    facts: dict[str, object] = {"experts": count}
    if active:
        facts["active"] = active
    if inside:
        facts["width"] = inside.down.inputs
    lines = [inside.summary] if inside else []
    if shared:
        facts["shared_width"] = width = sum(e.inside.down.inputs for e in shared if e.inside)
        which = "a shared expert" if len(shared) == 1 else f"{len(shared)} shared experts"
        lines.append(f"and {which}" + (f", {width} wide" if width != facts.get("width") else ""))
    each = _parameters_of_one(survey, experts[0].ops, count, stacked)
    yield Mechanism(
        kind="experts",
        ops=sorted(routes.ops | in_experts | in_shared | set(router)),
        title="Mixture of experts",
        family="experts",
        settings=f"{'up to ' * has_blanks}{active} of {count}" if active else f"{count} experts",
        lines=tuple(lines),
        facts=facts,
        is_telling=True,
        routing=frozenset(routing),
        idle_parameters=each * (count - active) if active else 0,
    )


class _Expert(NamedTuple):
    ops: list[int]
    #: None if it is no MLP of two layers.
    inside: FeedForward | None


def _experts(survey: Survey, routes: Routes) -> tuple[list[_Expert], list[_Expert]]:
    """The experts that the router decides on, and those that every token meets."""
    routed, shared, taken = [], [], set()
    ignoring = frozenset(routes.deciding | {op for op in routes.ops if _picks_weights(survey, op)})
    downs = [
        found
        for op in sorted(routes.ops - routes.deciding)
        if (found := adapted_projection(survey, op))
    ]
    rest = []
    for down in reversed(downs):
        if down.op in taken:
            continue
        inside = feed_forward_to(survey, down, ignoring)
        if inside is None:
            rest.append(down)
            continue
        ops = {*inside.ops, *_with_picked_bias(survey, down)}
        while (up := adapted_projection(survey, inside.ups[0].op)) and len(inside.ups) == 1:
            deeper = feed_forward_to(survey, up, ignoring)
            if deeper is None or not routes.ops.issuperset(deeper.ops):
                break
            ops.update(deeper.ops)
            inside = deeper
        taken |= ops
        is_plain = inside.down == down
        expert = _Expert(sorted(ops), inside if is_plain else None)
        (routed if _is_routed(survey, routes, down.op) else shared).append(expert)
    if not routed:
        routed = [
            _Expert(_with_picked_bias(survey, one), None)
            for one in rest
            if _is_routed(survey, routes, one.op)
        ]
        if len({(one.inputs, one.outputs) for one in rest}) > 1:
            return [], []
    return routed[::-1], shared[::-1]


def _is_routed(survey: Survey, routes: Routes, op: int) -> bool:
    """Whether the router chooses a projection's tokens, or weighs its result before any sum."""
    seen, todo = {op}, [op]
    while todo:
        step = todo.pop()
        if step in routes.steered:
            return step == op or survey.names[step] != "add"
        for user in survey.users(step):
            if user in routes.ops and user not in seen:
                seen.add(user)
                todo.append(user)
    return False


def _picks_weights(survey: Survey, op: int) -> bool:
    operands = survey.operands(op)
    is_pick = survey.names[op] in ("getitem", "index_select", "embedding") and len(operands) > 1
    return is_pick and any(survey.origins[maker] is Origin.LEARNED for maker, _ in operands)


def _with_picked_bias(survey: Survey, found: Projection) -> list[int]:
    """A projection, with the bias that is added from a stack of one for each expert."""
    ops = [found.op] if survey.names[found.op] in PRODUCTS else whole_layer(survey, found)
    user = survey.sole_user(max(ops))
    while user is not None and survey.is_move(user):
        user = survey.sole_user(user)
    if user is not None and survey.names[user] == "add":
        bases = [survey.before_moves(term)[0] for term in survey.operands(user)]
        if any(survey.origins[base] is Origin.LEARNED for base in bases):
            ops.append(user)
    return ops


def _weights(survey: Survey, ops: list[int]) -> set[int]:
    """The nodes of the parameters that some operations read, however they are picked."""
    found = set()
    for op in ops:
        for operand in survey.operands(op):
            maker = survey.before_moves(weight_behind(survey, operand))[0]
            if survey.nodes[maker].kind == "parameter":
                found.add(maker)
    return found


def _stacked_weights(survey: Survey, ops: list[int]) -> list[int]:
    """The parameters of an expert, if they hold those of all the others too."""
    weights = _weights(survey, ops)
    return sorted(weights) if any(len(survey.shape(w)) == 3 for w in weights) else []


def _parameters_of_one(survey: Survey, ops: list[int], count: int, stacked: list[int]) -> int:
    if stacked:
        return sum(survey.size(w) // count for w in stacked if survey.shape(w)[:1] == (count,))
    used = {weight.name: weight.size for op in ops for weight in survey.flow.weights_used(op)}
    used |= {survey.nodes[weight].name: survey.size(weight) for weight in _weights(survey, ops)}
    return sum(used.values())


def _bare_products(survey: Survey, ops: list[int]) -> Iterator[Mechanism]:
    """A product with a stack of weights is a linear layer of each expert."""
    for op in ops:
        found = adapted_projection(survey, op)
        if found and (survey.names[op] in PRODUCTS or _stacked_weights(survey, [op])):
            steps = _with_picked_bias(survey, found) if survey.names[op] in PRODUCTS else [op]
            yield Mechanism(
                kind="linear", ops=steps, title="Linear", family="linear", settings=found.sizes
            )


def _scoring_words(survey: Survey, router: list[int]) -> list[str]:
    names = (survey.names[op] for op in router)
    return [name for name in names if name in ("softmax", "sigmoid", "softplus")][:1]
