"""Mixtures of experts: a router picks a few MLPs for each token, and weighs their results."""

from collections.abc import Iterator

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed, is_affine
from sphinx_modelgraph.analysis.mechanisms.expert_layers import (
    Expert,
    experts_of,
    linear_ops,
    parameters_of,
)
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    adapted_projection,
)
from sphinx_modelgraph.analysis.mechanisms.routing import (
    CHOOSING,
    Choice,
    Routes,
    choice_at,
    picked,
    routes_of,
)
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program.kernels import Array

STAGE = Stage.MIXER


def candidates(survey: Survey) -> Iterator[Choice]:
    """The first choice among the scores of each projection."""
    tried = set()
    for op in survey.named(*CHOOSING, "gather"):
        # The larger of two tensors is no choice. A gather is one if the token's id decides it.
        is_by_id = any(
            survey.origins[maker] is MadeFrom.INDICES for maker, _ in survey.operands(op)
        )
        is_choice = len(survey.data(op)) == 1 and is_by_id == (survey.names[op] == "gather")
        if not is_choice:
            continue
        choice = survey.attempt(choice_at, op)
        if choice is None or choice.scoring.op in tried:
            continue
        tried.add(choice.scoring.op)
        yield choice


def recognise(survey: Survey, choice: Choice) -> Iterator[Mechanism]:
    """A choice of the best scores is a router only if it decides what weights a token meets."""
    if choice.op not in survey.holders and (routes := routes_of(survey, choice)):
        routed, shared = experts_of(survey, routes)
        if _are_alternatives(survey, routed) or _is_only_one_chosen(survey, choice, routes, routed):
            yield from _mixture(survey, choice, routes, routed, shared)


def _are_alternatives(survey: Survey, experts: list[Expert]) -> bool:
    """Whether there are several sets of weights that take and give the same."""
    if len({(e.layers[0].inputs, e.layers[-1].outputs) for e in experts}) != 1:
        return False
    return experts[0].stack > 1 or len(_by_weights(survey, experts)) > 1


def _is_only_one_chosen(
    survey: Survey, choice: Choice, routes: Routes, experts: list[Expert]
) -> bool:
    """Whether all tokens went to one expert, beside which lie enough others that did not run."""
    if len(experts) != 1 or (op := experts[0].layers[0].op) not in routes.steered:
        return False
    sizes = [weight.size for weight in survey.flow.weights_used(op)]
    home = survey.common_call([choice.scoring.op, op]).partition("#")[0]
    alike = sum(
        path.startswith(home) and [weight.size for weight in module.weights] == sizes
        for path, module in survey.flow.modules.items()
    )
    return bool(sizes) and alike >= choice.scoring.outputs


def _by_weights(survey: Survey, experts: list[Expert]) -> set[frozenset[str]]:
    return {frozenset(parameters_of(survey, expert)) for expert in experts}


def _mixture(
    survey: Survey, choice: Choice, routes: Routes, routed: list[Expert], shared: list[Expert]
) -> Iterator[Mechanism]:
    first = routed[0]
    options, active, are_best = picked(survey, choice, routes)
    count = first.stack or options
    if count > options or len(_by_weights(survey, routed)) > count:
        return
    in_routed = {op for expert in routed for op in expert.ops}
    in_shared = {op for expert in shared for op in expert.ops}
    after = set(survey.between(in_routed, [routes.last])) - in_routed
    after_shared = set(survey.between(in_shared, [routes.last])) if shared else set()
    summing = sorted(after - after_shared)
    late = next((op for op in summing if adapted_projection(survey, op)), None)
    summing = [op for op in summing if late is None or op < late]
    router = routes.deciding - in_routed - after
    for op in sorted(router, reverse=True):
        # The weights leave the router as it made them, before they are reshaped for the sum.
        if survey.steps[op].kind == "reshape" and set(summing).issuperset(survey.users(op)):
            router.remove(op)
            summing.insert(0, op)
            after.add(op)
    carrying = (routes.ops & routes.steered) - router - in_routed - after - after_shared
    for expert in (*routed, *shared):
        yield from _bare_products(survey, expert)
    verb = "top" if are_best else "picks"
    yield _router(survey, sorted(router), choice, f"{verb} {active}" if active else "")
    yield Mechanism(
        kind="expert",
        ops=sorted(in_routed),
        title="Expert",
        family="linear",
        lines=first.lines,
        is_telling=True,
        count=count,
        is_parallel=True,
        copies=tuple(expert.ops for expert in routed) if len(routed) > 1 else (),
    )
    for expert in shared:
        yield Mechanism(
            kind="shared_expert",
            ops=expert.ops,
            title="Shared expert",
            family="linear",
            lines=expert.lines,
            count=expert.stack or 1,
            is_parallel=expert.stack > 1,
        )
    yield from _weighted_sum(survey, summing, in_routed, router, active)
    facts: dict[str, object] = {"experts": count, "active": active}
    facts["width"] = first.inside.down.inputs if first.inside else None
    facts["shared_width"] = _shared_width(shared) or None
    sizes = {
        sum(parameters_of(survey, expert).values()) // (expert.stack or 1) for expert in routed
    }
    # A router may also have choices that do nothing, and so have no weights.
    share = f"{'up to ' * (count < options and active != 1)}{active} of {count}"
    yield Mechanism(
        kind="experts",
        ops=sorted(routes.ops | in_routed | in_shared),
        title="Mixture of experts",
        family="experts",
        settings=share if active else f"{count} experts",
        lines=(*first.lines, *_shared_lines(shared, facts["width"])),
        facts={key: value for key, value in facts.items() if value is not None},
        is_telling=True,
        routing=frozenset(op for op in carrying if _only_carries(survey, op)),
        expert_size=min(sizes),
    )


def _only_carries(survey: Survey, op: int) -> bool:
    """False for arithmetic on the tokens, such as weighing them before the experts."""
    return survey.is_move(op) or survey.steps[op].kind in ("gather", "slice")


def _shared_width(shared: list[Expert]) -> int:
    return sum(e.inside.down.inputs * (e.stack or 1) for e in shared if e.inside)


def _shared_lines(shared: list[Expert], routed_width: object) -> tuple[str, ...]:
    count = sum(expert.stack or 1 for expert in shared)
    if count != 1:
        return (f"and {count} shared experts",) if count else ()
    width = _shared_width(shared)
    return ("and a shared expert" + f", {width} wide" * (width != routed_width),)


def _router(survey: Survey, ops: list[int], choice: Choice, settings: str) -> Mechanism:
    names = (survey.names[op] for op in ops if op > choice.scoring.op)
    scoring = [name for name in names if name in ("softmax", "sigmoid", "softplus")][:1]
    return Mechanism(
        kind="router",
        ops=ops,
        title="Router",
        family="experts",
        settings=settings,
        lines=(" ".join([*scoring, choice.scoring.sizes]),),
    )


def _weighted_sum(
    survey: Survey, ops: list[int], experts: set[int], router: set[int], active: int | None
) -> Iterator[Mechanism]:
    given = [tensor for tensor in survey.entries(ops) if "float" in survey.dtype(tensor)]
    weights = [tensor for tensor in given if tensor[0] in router]
    results = [tensor for tensor in given if tensor[0] in experts]
    counts = len(results), len(weights)
    if not ops or any(survey.role(op) == "norm" for op in ops):
        return
    if confirmed(survey, _sums, ops, results + weights, [(max(ops), 0)], *counts):
        total = "mean" if any(survey.names[op] == "mean" for op in ops) else "sum"
        label = f"{active} weight{'s' * (active != 1)}" if active else "weights"
        yield Mechanism(
            kind="weighted_sum",
            ops=ops,
            title=f"Weighted {total}" if weights else total.capitalize(),
            family="",
            operands=dict.fromkeys(weights, label),
        )


def _sums(trial: Trial, results: int, weights: int) -> bool:
    """It is linear in the results, takes none off, and has none of them if the weights are 0."""
    drawn = trial.inputs[:results]

    def gain(result: int, weight: int) -> Array:
        given = [weight] * weights
        return np.asarray(trial(*[result] * results, *given) - trial(*[0] * results, *given))

    gains, is_weighed = gain(1, 1), not weights or agree(gain(1, 0), 0)
    is_linear = is_affine(lambda factor: trial(*(factor * x for x in drawn)), np.ones(()))
    return is_weighed and is_linear and gains.min() >= 0 and gains.max() > 0


def _bare_products(survey: Survey, expert: Expert) -> Iterator[Mechanism]:
    """A product with a stack of weights is a linear layer of each expert."""
    for layer in expert.layers:
        if expert.stack or not (layer.kernel or survey.names[layer.op] == "linear"):
            ops = linear_ops(survey, layer)
            yield Mechanism(
                kind="linear", ops=ops, title="Linear", family="linear", settings=layer.sizes
            )
