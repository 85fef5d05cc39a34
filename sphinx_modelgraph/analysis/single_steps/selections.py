"""Steps that choose among tokens: one is selected, some are kept, or some are put among others."""

from collections.abc import Container, Iterator
from math import prod

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import KINDS, Content, Plumbing
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.program import Origin
from sphinx_modelgraph.program.steps import WHOLE, Gather, Scatter, Slice, SliceBounds

# Tokens lie along this axis of a tensor of batch, tokens and channels.
_TOKENS, _RANK = 1, 3


def selections(plumbing: Plumbing, taken: Container[int]) -> Iterator[Mechanism]:
    """A figure would leave such a step out as a slice, or call it by torch's name."""
    program = plumbing.flow.program
    for op in plumbing.flow.steps:
        describe = _DESCRIBERS.get(program.steps[op].kind)
        if not describe or op in taken or not (plumbing.needed[op] and program.operands[op]):
            continue
        if _is_tokens(plumbing, program.operands[op][0]) and (found := describe(plumbing, op)):
            yield found


def _is_tokens(plumbing: Plumbing, tensor: Outlet) -> bool:
    result = plumbing.flow.result(tensor)
    is_data = plumbing.content[tensor[0]] == Content.DATA and result.is_real
    return is_data and len(result.shape or ()) == _RANK


def _count(plumbing: Plumbing, tensor: Outlet) -> str:
    """The number of tokens in a tensor, or the name of that number."""
    result = plumbing.flow.result(tensor)
    return str((result.axes or result.shape or ())[_TOKENS])


def _one(plumbing: Plumbing, op: int) -> Mechanism | None:
    """`x[:, 0]`, where it is all that is taken of `x` in this way."""
    program = plumbing.flow.program
    step, source = program.steps[op], program.operands[op][0]
    if not isinstance(step, Slice) or len(step.indices) != 1 or len(step.indices[0]) != _RANK:
        return None
    before, entry, after = step.indices[0]
    count = program.shape(source)[_TOKENS]
    if before != WHOLE or after != WHOLE or not isinstance(entry, int | SliceBounds) or count < 2:
        return None
    chosen = [entry % count] if isinstance(entry, int) else range(count)[slice(*entry)]
    is_one_of_many = (
        sum(program.steps[user].kind == "slice" for user in program.users[source[0]]) > 2
    )
    if len(chosen) != 1 or chosen[0] not in (0, count - 1) or is_one_of_many:
        return None
    is_hidden = plumbing.reasons.get(op, KINDS["slices"]) == KINDS["slices"]
    return Mechanism(
        kind="selection",
        ops=[op],
        title="Select",
        family="resample",
        settings=f"{'last' if chosen[0] else 'first'} of {_count(plumbing, source)}",
        shown=frozenset([op] if is_hidden else ()),
    )


def _some(plumbing: Plumbing, op: int) -> Mechanism | None:
    """`x.gather(1, indices)`, with indices that the run computes."""
    program = plumbing.flow.program
    step = program.steps[op]
    if not isinstance(step, Gather) or not step.is_along or step.table or op in plumbing.reasons:
        return None
    if not isinstance(picker := step.index[_TOKENS], Operand):
        return None
    source, indices = program.operands[op][0], program.operands[op][picker.number]
    had, has = (program.shape(tensor)[_TOKENS] for tensor in (source, (op, 0)))
    if has >= had:
        return None
    is_random = program.origins[indices[0]] == Origin.NOISE
    return Mechanism(
        kind="selection",
        ops=[op],
        title="Keep",
        family="resample",
        settings=f"{_count(plumbing, (op, 0))} of {_count(plumbing, source)}",
        lines=("chosen at random",) if is_random else (),
        operands={indices: "which"},
    )


def _among(plumbing: Plumbing, op: int) -> Mechanism | None:
    """`x[mask] = y` or `x.masked_scatter(mask, y)`, where `y` is tokens of the same width."""
    program = plumbing.flow.program
    step, operands = program.steps[op], program.operands[op]
    is_set = isinstance(step, Scatter) and step.combine == "set"
    if not (is_set or step.name == "masked_scatter") or len(operands) < 3 or op in plumbing.reasons:
        return None
    target, *places, source = operands
    (*outer, width), given = program.shape(target), program.shape(source)
    if plumbing.content[source[0]] < Content.DATA or len(given) < 2 or given[-1] != width:
        return None
    return Mechanism(
        kind="selection",
        ops=[op],
        title="Place tokens",
        family="resample",
        settings=f"{prod(given[:-1])} among {prod(outer)}",
        operands={source: "placed"} | dict.fromkeys(places, "where"),
    )


_DESCRIBERS = {"slice": _one, "gather": _some, "scatter": _among}
