"""The matcher: it proposes a region by growing it along the data, through what a pattern allows.

A pattern is a test of single operations, so it knows no order and no spelling. It may be generous,
since `confirmation.py` decides what a region computes.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import reached
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Outlet

Pattern = Callable[[int], bool]


class Cone(NamedTuple):
    """Operations in running order, and the data that they take from outside."""

    ops: list[int]
    inputs: list[Outlet]


def of_kinds(survey: Survey, *kinds: str) -> Pattern:
    """Allows the steps of these kinds that no mechanism holds yet."""
    steps, held = survey.steps, survey.holders
    return lambda op: steps[op].kind in kinds and op not in held


def funnels(
    survey: Survey,
    ends: Iterable[int],
    allows: Pattern,
    limit: int,
    reads: Callable[[int], list[Outlet]] | None = None,
) -> Iterator[tuple[Outlet, list[int]]]:
    """Each earlier tensor through which all the data of `ends` comes, nearest first.

    With it come the operations from there on, of which there are at most `limit`. For
    `x * sigmoid(2 * x)` that is `x` with three operations. `reads` can narrow what counts as data.
    """
    passed: list[int] = []
    waiting = {(end, 0) for end in ends}
    while waiting and len(passed) < limit:
        op = max(waiting)[0]
        if not (survey.names[op] and allows(op)):
            return
        passed.append(op)
        waiting = {outlet for outlet in waiting if outlet[0] != op}
        waiting.update((reads or survey.data)(op))
        if len(waiting) == 1:
            yield next(iter(waiting)), passed[::-1]


def cone(survey: Survey, ends: Iterable[Outlet], allows: Pattern, limit: int = 64) -> Cone:
    """All that a pattern allows behind some tensors, up to `limit` operations."""
    ops: set[int] = set()
    inputs, todo = [], list(dict.fromkeys(ends))
    seen = set(todo)
    for tensor in todo:
        op = tensor[0]
        if op not in ops and len(ops) < limit and survey.names[op] and allows(op):
            ops.add(op)
            todo += [each for each in dict.fromkeys(survey.operands(op)) if each not in seen]
            seen.update(survey.operands(op))
        elif op not in ops and survey.is_given(op):
            inputs.append(tensor)
    return Cone(sorted(ops), inputs)


def onward(survey: Survey, op: int, allows: Pattern) -> list[int]:
    """The operations that follow `op` in a single line, as far as a pattern allows."""
    found = []
    while (user := survey.sole_user(op)) is not None and allows(user):
        found.append(op := user)
    return found


def downstream(survey: Survey, starts: Iterable[int], allows: Pattern, limit: int) -> list[int]:
    """The operations that a pattern allows after `starts`, nearest first, up to about `limit`."""
    firsts = list(dict.fromkeys(starts))
    found = reached(firsts, lambda op: filter(allows, survey.users(op)), len(firsts) + limit)
    return found[len(firsts) :]
