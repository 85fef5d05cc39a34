"""Token mixers with a fading state: state-space layers as in Mamba, and gated delta rules.

All keep a state that is multiplied at each token by exp(rate × step), where the step depends on
the token. They run as a loop over the tokens, or in chunks with running sums of the exponents.
"""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.fading import fading_rule
from sphinx_modelgraph.analysis.mechanisms.matching import cone, downstream, funnels, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program import Outlet

STAGE = Stage.MIXER
_TO_DECAY = ("mul", "neg", "sub", "add", "cumsum", "masked_fill", "clamp", "where", "tril")
_STEP_SIZES = ("softplus", "logsigmoid", "sigmoid", "log", "log1p")
#: The titles of the mixer and of its core, for each rule.
_TITLES = {
    "delta": ("Gated delta net", "Gated delta rule"),
    "state_space": ("Selective state space", "Selective scan"),
    "gated": ("Gated linear recurrence", "Scan"),
}
_MAX_STEPS = 24
#: A loop over the tokens has about ten operations for each.
_MAX_OPS = 50_000


def candidates(survey: Survey) -> Iterator[tuple[Outlet, int, int]]:
    """The steps of all tokens, with the curve that gives them one sign, and their first decay."""

    def leads_to_decay(op: int) -> bool:
        return survey.is_move(op) or survey.names[op] in _TO_DECAY

    tried = set()
    for decay in filter(survey.is_data, survey.named("exp") if survey.named(*_STEP_SIZES) else ()):
        makers = (
            op for op, _ in cone(survey, survey.data(decay), leads_to_decay, _MAX_STEPS).inputs
        )
        curve = next((op for op in makers if survey.names[op] in _STEP_SIZES), None)
        if (
            curve
            and not survey.layer(curve)
            and (step := _of_all_tokens(survey, curve)) not in tried
        ):
            tried.add(step)
            yield step, curve, decay


def _of_all_tokens(survey: Survey, curve: int) -> Outlet:
    """The step once it is capped. Where a loop makes it token by token, what the loop reads."""
    whole = survey.moved(survey.operands(curve)[0][0])
    if whole and len(survey.users(whole[0])) > 3 and survey.size(whole) > survey.size(curve):
        return whole
    return [curve, *onward(survey, curve, lambda op: survey.names[op] in ("clamp", "where"))][-1], 0


def recognise(survey: Survey, candidate: tuple[Outlet, int, int]) -> Iterator[Mechanism]:
    """The mixer reaches from the tensor that its projections read to its output projection."""
    step, curve, decay = candidate
    if survey.holder(decay, "recurrence"):
        return
    after = downstream(survey, [step[0]], lambda op: not adapted_projection(survey, op), _MAX_OPS)
    later = {step[0], *after}
    readers = {user for op in later for user in survey.users(op)} - later
    outs = {adapted_projection(survey, user) for user in readers}
    if len(outs) != 1 or (out := outs.pop()) is None:
        return
    ops, layers = _extent(survey, step, out)
    core = _core(survey, ops, later, out) if ops else []
    if decay not in core or any(survey.holder(op, "attention", "experts") for op in ops):
        return
    signs = {"logsigmoid": [-1], "log": [1, -1], "log1p": [1, -1]}.get(survey.names[curve], [1])
    rules = (fading_rule(survey, step, sign, later, core[-1]) for sign in signs)
    if not (rule := next(filter(None, rules), None)):
        return
    rule = "delta" if _corrects(survey, later.intersection(core)) else rule
    sums = [op for op in core if op < decay and survey.names[op] == "cumsum"]
    rate = _rate(survey, step, decay) if rule != "gated" else ()
    facts: dict[str, object] = {"rule": rule, "width": out.inputs}
    lines = [f"{out.inputs} wide"]
    state: tuple[int, ...] = rate[1:] if len(rate) == 2 and not sums else ()
    if len(rate) == 1 and sums:
        facts["heads"], lines = rate[0], [f"{rate[0]} heads"]
        state = _returned_state(survey, later - set(ops) | set(core), rate[0], out.inputs)
    if state:
        facts["state"] = list(state)
        lines[0] += f", state {'×'.join(map(str, state))}"
    if convolution := next((found for found in layers if found.is_depthwise), None):
        facts["convolution"] = convolution.kernel[0]
        lines.append(f"convolution over {convolution.kernel[0]} tokens")
    title, core_title = _TITLES[rule]
    settings = "in parallel" if sums else ""
    if any(len(survey.shape(op)) > len(survey.shape(step)) for op in sums):
        settings = "in chunks"
    yield Mechanism(kind="scan", ops=core, title=core_title, family="recurrent", settings=settings)
    yield Mechanism(
        kind="recurrence",
        ops=[*ops, *(op for found in layers for op in whole_layer(survey, found))],
        title=title,
        family="recurrent",
        lines=tuple(lines),
        facts=facts,
        is_telling=True,
    )


def _extent(survey: Survey, step: Outlet, out: Projection) -> tuple[list[int], list[Projection]]:
    """The operations back to the one tensor that all projections read, and the projections."""
    found: tuple[list[int], list[Projection]] = [], []
    for source, ops in funnels(survey, [out.op], bool, _MAX_OPS):
        layers = [layer for op in ops if (layer := adapted_projection(survey, op))]
        if source < step and any(not layer.is_depthwise for layer in layers[:-1]):
            found = ops, layers
            # One wide projection may make both the values and the gate.
            maker = adapted_projection(survey, survey.before_moves(source)[0])
            if maker is None or maker.outputs <= out.inputs:
                break
    return found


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


def _corrects(survey: Survey, ops: set[int]) -> bool:
    """Whether what the faded state predicts is taken off a value, token by token or all at once."""
    subtracted = (survey.operands(op)[-1] for op in ops if survey.names[op] == "sub")
    makers = (survey.before_moves(tensor)[0] for tensor in subtracted)
    if any(op in ops and survey.names[op] in ("matmul", "einsum", "sum") for op in makers):
        return True
    # A triangular system is solved by torch, or row by row from the rows that were written before.
    return any(
        "triangular" in survey.names[op]
        or (survey.steps[op].kind == "slice" and len(survey.program.makers(op, 0)) > 2)
        for op in ops
    )


def _rate(survey: Survey, step: Outlet, decay: int) -> tuple[int, ...]:
    """The sizes of the learned rates of decay: the heads, or the channels and the state of each."""
    rates = {
        tuple(size for size in survey.shape(operand) if size > 1)
        for op in survey.between([step[0]], [decay])
        if survey.names[op] in ("mul", "einsum")
        for operand in survey.operands(op)
        if survey.origins[operand[0]] is MadeFrom.LEARNED
    }
    return rates.pop() if len(rates) == 1 else ()


def _returned_state(survey: Survey, ops: set[int], heads: int, width: int) -> tuple[int, ...]:
    """The size of one head's state, if the model returns the state as its cache."""
    for op in sorted(ops, reverse=True):
        shape = survey.shape(op)
        is_returned = any(survey.nodes[user].kind == "output" for user, _ in survey.flow.users[op])
        if is_returned and shape[1:-2] == (heads,) and width // heads in shape[2:]:
            return shape[2:]
    return ()
