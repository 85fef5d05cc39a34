"""The paths around a core of attention: back to the projections, and on to the output."""

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Outlet, reached
from sphinx_modelgraph.analysis.mechanisms.matching import funnels
from sphinx_modelgraph.analysis.mechanisms.projections import (
    Projection,
    adapted_projection,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.steps import Attend, Contract

_LIGHT = frozenset(
    {"norm", "rotary", "activation", "mul", "div", "add", "sub", "clamp", "neg", "mean", "amax"}
    | {"sum", "cat", "stack", "index_select"}
)
_MAX_STEPS = 40
_MAX_LEAD_IN = 16


class Branch(Struct):
    """The way from a projection to Q, K or V."""

    ops: set[int] = set()
    projections: list[Projection] = []
    #: The roles of the steps on the way, such as "norm" and "rotary".
    roles: set[str] = set()


def is_light(survey: Survey, op: int) -> bool:
    """Whether an operation can lie between attention's core and a projection."""
    if survey.is_move(op) or survey.role(op) in _LIGHT or "pool" in survey.names[op]:
        return True
    found = adapted_projection(survey, op)
    return found is not None and found.is_depthwise


def branch_to(survey: Survey, tensors: list[Outlet]) -> Branch:
    """The branch that makes Q, K or V. It has no projections if the tensor is used as it comes."""
    branch = Branch()
    todo, steps = list(tensors), 0
    while todo and (steps := steps + 1) < _MAX_STEPS:
        op = todo.pop()[0]
        if op in branch.ops or not survey.names[op]:
            continue
        found, role = adapted_projection(survey, op), survey.role(op)
        if found and not found.is_depthwise:
            branch.projections.append(found)
            branch.ops.update(whole_layer(survey, found))
            continue
        step, sources = survey.step_back(op)
        if not survey.is_data(op):
            sources = survey.flow.operands[op][:1]
        if not is_light(survey, op) or (role == "add" and _is_stream(survey, op, sources)):
            if branch.projections:
                continue
            return Branch()
        if role == "rotary":
            sources = [max(sources, key=survey.size)]
        elif role == "cat":
            sources = [source for source in sources if not _is_past(survey, source, op)]
        elif role in ("mul", "div") and len(sources) == 2:
            sources = [source for source in sources if survey.size(source) == survey.size(op)]
        branch.ops.update(step)
        branch.roles.add(role)
        todo += dict.fromkeys(sources)
    return branch if branch.projections else Branch()


def _is_past(survey: Survey, tensor: Outlet, join: int) -> bool:
    """Whether a tensor is a cache: keys or values that an earlier step has attended to."""
    readers = (user for user in survey.after_moves(tensor[0]) if user < join)
    steps = (survey.steps[user] for user in readers)
    return any(isinstance(step, Attend | Contract) and step.name != "linear" for step in steps)


def _is_stream(survey: Survey, op: int, terms: list[Outlet]) -> bool:
    """Whether a sum is the model's residual stream, and not a step on the way to the core."""
    if len(terms) < 2:
        return False
    for _, passed in funnels(survey, [op], bool, _MAX_LEAD_IN):
        if all(is_light(survey, step) for step in passed):
            return False
        break
    makers = [survey.before_moves(term)[0] for term in terms]
    return not all(adapted_projection(survey, maker) for maker in makers)


def lead_in(survey: Survey, tensor: Outlet) -> dict[Outlet, list[int]]:
    """The tensors from which this one alone was made, each with the operations from there."""
    found: dict[Outlet, list[int]] = {tensor: []}
    ops: list[int] = []
    for _ in range(_MAX_LEAD_IN):
        op = tensor[0]
        step, sources = survey.step_back(op)
        is_step = is_light(survey, op) or adapted_projection(survey, op)
        if not is_step or len(set(sources)) != 1:
            break
        tensor, ops = sources[0], [*step, *ops]
        found[tensor] = ops
    return found


def near_ancestors(survey: Survey, tensor: Outlet) -> set[int]:
    """The makers of a tensor, as far back as the last layer with weights or the last few sums."""

    def makers(op: int) -> list[int]:
        return sorted(m for m, _ in survey.step_back(op)[1]) if is_light(survey, op) else []

    return set(reached([tensor[0]], makers, _MAX_STEPS))


class Exit(Struct):
    """The way from the core to the output projection."""

    ops: list[int] = []
    projection: Projection | None = None
    is_gated: bool = False


def exit_from(survey: Survey, last: int, inside: set[int], sources: set[Outlet]) -> Exit:
    """The way on from `last`. A gate or a term may join it if made from `inside` or `sources`."""
    way, op = Exit(), last
    for _ in range(_MAX_STEPS):
        users = {survey.step_end(user) for user in survey.users(op)}
        if len(users) > 1:
            # The heads may be cut apart and put together again.
            ends = {survey.step_end(user) for user in survey.after_moves(op)}
            users = ends if len(ends) == 1 else users
        if len(users) != 1:
            break
        before, op = op, users.pop()
        found = adapted_projection(survey, op)
        if found and not found.is_depthwise:
            way.ops += whole_layer(survey, found)
            way.projection = found
            return way
        if not is_light(survey, op) or survey.role(op) in ("mean", "sum"):
            break
        step, operands = survey.step_back(op)
        way.ops += survey.between([before], step)
        for operand in operands:
            if operand[0] in way.ops or operand[0] in inside:
                continue
            side = _side_path(survey, operand, inside | set(way.ops), sources)
            # What is added straight from the source is the residual, which stays outside.
            if side is None or (survey.role(op) == "add" and side[1]):
                return Exit()
            way.ops += side[0]
            way.is_gated |= survey.role(op) == "mul"
    return Exit()


def _side_path(
    survey: Survey, tensor: Outlet, inside: set[int], sources: set[Outlet]
) -> tuple[list[int], bool] | None:
    """The operations that lead to `tensor`, and whether they start at one of `sources`."""
    for start, ops in lead_in(survey, tensor).items():
        if start[0] in inside:
            return ops, False
        if start in sources:
            return ops, True
    return None
