"""Token mixers with a fading state: state-space layers as in Mamba, and gated delta rules.

All keep a state that is multiplied at each token by exp(rate × step), where the step depends on
the token. They run as a loop over the tokens, or in chunks with running sums of the exponents.
"""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone, downstream, funnels
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey

STAGE = Stage.MIXER
_TO_DECAY = ("mul", "neg", "sub", "add", "cumsum", "masked_fill", "clamp", "where")
_STEP_SIZES = ("softplus", "logsigmoid", "sigmoid", "log", "log1p")
_MAX_STEPS = 24
#: A loop over the tokens has about ten operations for each.
_MAX_OPS = 50_000


def candidates(survey: Survey) -> Iterator[tuple[int, int]]:
    """Each operation that makes a positive step, with the first decay that it enters."""
    tried = set()
    for decay in survey.named("exp") if survey.named(*_STEP_SIZES) else ():
        if survey.holder(decay, "recurrence") or not survey.is_data(decay):
            continue
        exponent = cone(
            survey,
            survey.data(decay),
            lambda op: survey.is_move(op) or survey.names[op] in _TO_DECAY,
            _MAX_STEPS,
        )
        steps = [
            op
            for op, _ in exponent.inputs
            if survey.names[op] in _STEP_SIZES and not survey.layer(op)
        ]
        if steps and steps[0] not in tried:
            tried.add(steps[0])
            yield steps[0], decay


def recognise(survey: Survey, candidate: tuple[int, int]) -> Iterator[Mechanism]:
    """The mixer reaches from the tensor that its projections read to its output projection."""
    step, decay = candidate
    later = {
        step,
        *downstream(survey, [step], lambda op: not adapted_projection(survey, op), _MAX_OPS),
    }
    outs = {
        adapted_projection(survey, user)
        for op in later
        for user in survey.users(op)
        if user not in later
    }
    if len(outs) != 1 or (out := outs.pop()) is None:
        return
    ops: list[int] = []
    for source, passed in funnels(survey, [out.op], bool, _MAX_OPS):
        layers = [found for op in passed if (found := adapted_projection(survey, op))]
        if source[0] < step and any(not found.is_depthwise for found in layers[:-1]):
            ops = passed
            # One wide projection may make both the values and the gate.
            maker = adapted_projection(survey, survey.before_moves(source)[0])
            if maker is None or maker.outputs <= out.inputs:
                break
    if not ops or any(survey.holder(op, "attention", "experts") for op in ops):
        return
    core = _core(survey, ops, later, out)
    if decay not in core or not (
        _is_chunked(survey, core, decay) or _is_looped(survey, step, decay)
    ):
        return
    rule, title, core_title = _rule(survey, ops, core, step)
    facts: dict[str, object] = {"rule": rule, "width": out.inputs}
    lines = [f"{out.inputs} wide"]
    heads, state = _sizes(survey, core, decay, step) if rule != "gated" else (None, ())
    if heads:
        facts["heads"], lines = heads, [f"{heads} heads"]
        state = _returned_state(survey, later - set(ops) | set(core), heads, out.inputs)
    if state:
        facts["state"] = list(state)
        lines[0] += f", state {'×'.join(map(str, state))}"
    convolution = next((found for found in layers if found.is_depthwise), None)
    if convolution:
        facts["convolution"] = convolution.kernel[0]
        lines.append(f"convolution over {convolution.kernel[0]} tokens")
    yield Mechanism(
        kind="scan",
        ops=core,
        title=core_title,
        family="recurrent",
        settings="in chunks" if _is_chunked(survey, core, decay) else "",
    )
    ends = [op for found in layers for op in whole_layer(survey, found)]
    yield Mechanism(
        kind="recurrence",
        ops=[*ops, *ends],
        title=title,
        family="recurrent",
        lines=tuple(lines),
        facts=facts,
        is_telling=True,
    )


def _core(survey: Survey, ops: list[int], later: set[int], out: Projection) -> list[int]:
    """The arithmetic of the state, without the layers before it and the gate and norm after it."""
    last = out.source[0]
    while survey.is_move(last) or survey.role(last) in ("norm", "mul"):
        makers = [maker for maker, _ in survey.step_back(last)[1] if maker in later]
        if len(makers) != 1:
            break
        last = makers[0]
    inside = survey.between(ops, [last])
    layers = [
        op
        for op in inside
        if survey.role(op) in ("activation", "norm", "logsigmoid") or adapted_projection(survey, op)
    ]
    before = set(survey.between(ops, layers))
    computing = [op for op in inside if op not in before and not survey.is_move(op)]
    core = set(survey.between(computing, [last]) if computing else ())
    for op in reversed(inside):
        users = survey.users(op)
        if op not in before and survey.is_move(op) and core.issuperset(users):
            core.add(op)
    return sorted(core)


def _is_chunked(survey: Survey, core: list[int], decay: int) -> bool:
    return any(survey.names[op] == "cumsum" for op in core if op < decay)


def _is_looped(survey: Survey, step: int, decay: int) -> bool:
    """Whether the next state is the last one times the decay, plus what the token brings."""
    products = [op for op in survey.after_moves(decay) if survey.names[op] in ("mul", "addcmul")]
    following = [op for product in products[:1] for op in (product, *survey.after_moves(product))]
    total = next((op for op in following if survey.names[op] in ("add", "addcmul")), None)
    if total is None:
        return False
    # Nothing may squash the state before the same line of code reads it for the next token.
    if all(
        survey.nodes[op].source != survey.nodes[products[0]].source
        for op in survey.after_moves(total)
    ):
        return False
    ops = survey.between(products[:1], [total])
    factors = sorted(
        survey.operands(products[0])[-2:], key=lambda t: survey.before_moves(t)[0] != decay
    )
    state = survey.before_moves(factors[-1])[0]
    if survey.is_data(state) and survey.names[state] != survey.names[total]:
        return False
    exponent = cone(survey, [(decay, 0)], lambda op: op >= step or not survey.is_data(op)).ops
    return bool(
        confirmed(survey, _updates, ops, factors, [(total, 0)])
        and confirmed(survey, _fades, exponent, [], [(decay, 0)])
    )


def _updates(trial: Trial) -> bool:
    decay, state, *_ = trial.inputs
    return agree(trial(decay, state) - trial(decay, 0), decay * state)


def _fades(trial: Trial) -> bool:
    """It may depend on other data too, so only a decay that always exceeds 1 is none."""
    return not (trial() > 1).all()


def _rule(survey: Survey, ops: list[int], core: list[int], step: int) -> tuple[str, str, str]:
    """The name of the state's rule in the facts, and the titles of the mixer and of its core."""
    names = {survey.names[op] for op in core}
    corrects = any(
        survey.names[op] == "sub"
        and survey.names[survey.before_moves(survey.operands(op)[-1])[0]]
        in ("matmul", "einsum", "sum")
        for op in core
    )
    is_delta = corrects and sum(survey.role(op) == "activation" for op in ops) > 1
    if is_delta or names & {"linalg_solve_triangular", "triangular_solve"}:
        return "delta", "Gated delta net", "Gated delta rule"
    while (user := survey.sole_user(step)) is not None and survey.names[user] == "clamp":
        step = user
    uses = [op for op in survey.after_moves(step) if survey.names[op] in ("mul", "einsum")]
    # In a state space, the step that sets the decay also scales what enters the state.
    if len(uses) > 1:
        return "state_space", "Selective state space", "Selective scan"
    return "gated", "Gated linear recurrence", "Scan"


def _sizes(
    survey: Survey, core: list[int], decay: int, step: int
) -> tuple[int | None, tuple[int, ...]]:
    """The heads, or else the state of each channel, as the learned rates of decay tell them."""
    rates = {
        tuple(size for size in survey.shape(operand) if size > 1)
        for op in survey.between([step], [decay])
        if survey.names[op] in ("mul", "einsum")
        for operand in survey.operands(op)
        if survey.origins[operand[0]] is MadeFrom.LEARNED
    }
    rate = rates.pop() if len(rates) == 1 else ()
    if _is_chunked(survey, core, decay):
        return (rate[0] if len(rate) == 1 else None), ()
    return None, rate[1:] if len(rate) == 2 else ()


def _returned_state(survey: Survey, ops: set[int], heads: int, width: int) -> tuple[int, ...]:
    """The size of one head's state, if the model returns the state as its cache."""
    for op in sorted(ops, reverse=True):
        shape = survey.shape(op)
        is_returned = any(survey.nodes[user].kind == "output" for user, _ in survey.flow.users[op])
        if is_returned and shape[1:-2] == (heads,) and width // heads in shape[2:]:
            return shape[2:]
    return ()
