"""The rounds of a loop: stretches of a run in which the same lines of code do the same work."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.analysis.periods import Periods

_MIN_ROUNDS = 3
#: A line of code may run several times in one round, so several periods are tried.
_MAX_PERIODS = 4


def repeated_rounds(survey: Survey) -> Iterator[list[list[int]]]:
    """The operations of each round, for each stretch of the run that repeats."""
    nodes, names = survey.nodes, survey.names
    places = {op: (names[op], nodes[op].module, nodes[op].source) for op in survey.flow.steps}

    def is_work(op: int) -> bool:
        # Joining to an empty cache is a move in the first round alone.
        return not survey.is_move(op) and names[op] != "cat"

    counts = Counter(places.values())
    if not any(counts[place] >= _MIN_ROUNDS and is_work(op) for op, place in places.items()):
        return
    marks = {op: (*place, *survey.flow.stored[op]) for op, place in places.items() if is_work(op)}
    # What the first round does with an empty state is constant, but the next rounds' is not.
    varying = (MadeFrom.DATA, MadeFrom.LEARNED)
    kept = dict.fromkeys(mark for op, mark in marks.items() if survey.origins[op] in varying)
    numbers = {mark: number for number, mark in enumerate(kept)}
    ops = [op for op, mark in marks.items() if mark in numbers]
    yield from _loops(survey, ops, [numbers[marks[op]] for op in ops])


def _loops(survey: Survey, ops: list[int], marks: list[int]) -> Iterator[list[list[int]]]:
    """The loops among `ops`, inner ones first. Operations that are alike have the same mark."""
    done = 0
    for bounds in _rounds_by_weights(survey, ops, marks):
        yield from _weightless_loops(survey, ops[done : bounds[0]], marks[done : bounds[0]])
        for start, end in pairwise(bounds):
            yield from _loops(survey, ops[start:end], marks[start:end])
        yield [ops[start:end] for start, end in pairwise(bounds)]
        done = bounds[-1]
    yield from _weightless_loops(survey, ops[done:], marks[done:])


def _rounds_by_weights(survey: Survey, ops: list[int], marks: list[int]) -> Iterator[list[int]]:
    """Where rounds begin and end. Only their layers must be alike, as a first round is special."""
    layers = [at for at, op in enumerate(ops) if survey.flow.weights_used(op)]
    done = 0
    for first, period, count in _repetitions([marks[at] for at in layers]):
        starts = [layers[first + number * period] for number in range(count)]
        lasts = [layers[first + (number + 1) * period - 1] for number in range(count)]
        # What stands before the first layer of every round belongs to that round.
        while starts[0] > done and len({marks[start - 1] for start in starts}) == 1:
            if any(start - 1 <= last for start, last in zip(starts[1:], lasts, strict=False)):
                break
            starts = [start - 1 for start in starts]
        tail = set(marks[lasts[-2] + 1 : starts[-1]])
        done = lasts[-1] + 1
        while done < len(marks) and marks[done] in tail:
            done += 1
        yield [*starts, done]


def _weightless_loops(
    survey: Survey, ops: list[int], marks: list[int]
) -> Iterator[list[list[int]]]:
    for first, period, count in _repetitions(marks):
        starts = range(first, first + period * count, period)
        for start in starts:
            inner = slice(start, start + period)
            yield from _weightless_loops(survey, ops[inner], marks[inner])
        yield [ops[start : start + period] for start in starts]


def _repetitions(marks: list[int]) -> Iterator[tuple[int, int, int]]:
    """The start, period and count of each stretch that repeats, from left to right."""
    periods, at = Periods(marks), 0
    while periods.has_repeats and at < len(marks):
        period, count = 1, 1
        for length in periods.at(at, (len(marks) - at) // _MIN_ROUNDS, _MAX_PERIODS):
            rounds = (periods.end(at, length) - at) // length
            if rounds >= _MIN_ROUNDS and length * rounds > period * count:
                period, count = length, rounds
        if count > 1:
            yield at, period, count
        at += period * count


def with_moves(survey: Survey, rounds: list[list[int]]) -> list[list[int]]:
    """Each round with its reshapes, and with the slices that bring it its part of the input."""
    owner = {op: number for number, ops in enumerate(rounds) for op in ops}
    flow, first, last = survey.flow, rounds[0][0], rounds[-1][-1]
    lines = {survey.nodes[op].source for op in range(first, last) if survey.names[op]}
    end = last + 1
    while (
        end < len(survey.nodes)
        and (
            survey.is_move(end)
            or survey.names[end] == "cat"
            or survey.origins[end] is MadeFrom.CONSTANT
        )
        and survey.nodes[end].source in lines
    ):
        end += 1
    for op in range(first, end):
        if op not in owner and survey.names[op] and not _joins_input(survey, op, owner):
            made_in = [owner[maker] for maker, _ in flow.operands[op] if maker in owner]
            if made_in:
                owner[op] = max(made_in)
    for op in reversed(range(max(2 * first - rounds[1][0] - len(rounds[0]) * 4, 0), end)):
        is_light = survey.is_move(op) or _joins_input(survey, op, owner)
        is_round_work = op > first or (is_light and survey.nodes[op].source in lines)
        if op not in owner and survey.names[op] and is_round_work:
            used_in = {owner.get(user) for user, _ in flow.users[op]}
            if len(used_in) == 1 and (number := used_in.pop()) is not None:
                owner[op] = number
    found: list[list[int]] = [[] for _ in rounds]
    for op in sorted(owner):
        found[owner[op]].append(op)
    return found


def _joins_input(survey: Survey, op: int, owner: dict[int, int]) -> bool:
    """Whether an operation is `cat([x[t], state])`, which starts a round and does not end one."""
    makers = (maker for maker, _ in survey.data(op) if maker not in owner)
    return survey.names[op] == "cat" and any(survey.steps[each].kind == "slice" for each in makers)
