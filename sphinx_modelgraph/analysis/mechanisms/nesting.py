"""Admitting a recogniser's finding, so that all mechanisms can be drawn as nested boxes."""

from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.mechanisms.survey import Survey


def admit(survey: Survey, mechanism: Mechanism) -> None:
    """Complete a mechanism and add it to the survey, unless it cuts across an earlier one."""
    ops = set(mechanism.ops)
    if not ops:
        return
    ops |= _detours(survey, ops)
    others = _overlapping(survey, ops)
    for other in others:
        # If only its plumbing sticks out of a larger one, it does without that.
        if len(other.ops) > len(ops) and not any(
            _computes(survey, op) for op in ops.difference(other.ops)
        ):
            ops.intersection_update(other.ops)
    around = []
    for other in others:
        if ops.isdisjoint(other.ops):
            continue
        rest = [op for op in other.ops if op not in ops]
        if not rest:
            continue
        if len(other.ops) - len(rest) == len(ops):
            around.append(other)
        elif any(_computes(survey, op) for op in rest):
            return
        else:
            ops.update(rest)
    # Inside another, it could take operations that the other does not hold.
    if not around:
        ops |= _belongings(survey, ops)
    if not ops or _detours(survey, ops) or not all(ops.issubset(other.ops) for other in around):
        return
    mechanism.ops = sorted(ops)
    mechanism.copies = tuple([op for op in copy if op in ops] for copy in mechanism.copies)
    survey.add(mechanism)


def _overlapping(survey: Survey, ops: set[int]) -> list[Mechanism]:
    found = (other for op in sorted(ops) for other in survey.holders.get(op, ()))
    return list(dict.fromkeys(found))


def _computes(survey: Survey, op: int) -> bool:
    return survey.is_data(op) and survey.is_live[op] and not survey.is_move(op)


def _detours(survey: Survey, ops: set[int]) -> set[int]:
    """The operations through which data leaves `ops` and comes back."""
    last, users = max(ops), survey.flow.users
    if not any(user < last and user not in ops for op in ops for user, _ in users[op]):
        return set()
    return set(survey.between(ops, ops)) - ops


def _belongings(survey: Survey, ops: set[int]) -> set[int]:
    """Operations that only prepare constants for `ops`, and dead ends that start in them."""
    flow, held = survey.flow, survey.holders
    found: set[int] = set()
    todo = sorted(ops)
    home = None
    while todo:
        op = todo.pop()
        # Where a layer reads nothing but what was made from whole numbers, that is its input.
        is_first = op in ops and survey.is_data(op) and not survey.data(op)
        is_fed = survey.is_given if is_first and survey.names[op] != "embedding" else survey.is_data
        makers = [maker for maker, _ in flow.operands[op] if maker not in ops and not is_fed(maker)]
        dead = [user for user, _ in flow.users[op] if not survey.is_live[user]]
        for other in (*makers, *dead):
            if other in ops or other in found or other in held or not survey.names[other]:
                continue
            neighbours = flow.users[other] if other < op else flow.operands[other]
            if all(near in ops or near in found for near, _ in neighbours):
                home = survey.common_call(ops) if home is None else home
                if home in survey.calls_around(other):
                    found.add(other)
                    todo.append(other)
    return found
