"""Loops over time: rounds of the same operations and weights, each on the last one's state."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Origin, Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import JOINS, SLICES

STAGE = Stage.LOOP
_MIN_ROUNDS = 3
#: A line of code may run several times in one round, so several periods are tried.
_MAX_PERIODS = 4


def find(survey: Survey) -> Iterator[Mechanism]:
    """Rounds that only deepen the model, as shared layers do, are left to be drawn as a repeat."""
    nodes, names = survey.nodes, survey.names
    places = Counter((nodes[op].module, names[op]) for op in survey.flow.steps)
    repeated = {place for place, count in places.items() if count >= _MIN_ROUNDS}
    if all(name == "relu" for _, name in repeated):
        return
    ops = [
        op
        for op in survey.flow.steps
        if survey.origins[op] in (Origin.DATA, Origin.LEARNED) and not survey.is_move(op)
    ]
    numbers: dict[tuple[object, ...], int] = {}
    marks = [
        numbers.setdefault(
            (names[op], nodes[op].module, nodes[op].source, *survey.flow.stored[op]), len(numbers)
        )
        for op in ops
    ]
    yield from _loops(survey, ops, marks)


def _loops(survey: Survey, ops: list[int], marks: list[int]) -> Iterator[Mechanism]:
    following: list[int | None] = [None] * len(marks)
    latest: dict[int, int] = {}
    for at in reversed(range(len(marks))):
        following[at] = latest.get(marks[at])
        latest[marks[at]] = at
    at = 0
    while at < len(marks):
        period, count = _repetition(marks, following, at)
        if count < _MIN_ROUNDS or _within(survey, ops[at], ops[at + period * count - 1]):
            at += 1
            continue
        starts = range(at, at + period * count, period)
        for start in starts if period >= _MIN_ROUNDS else ():
            yield from _loops(survey, ops[start : start + period], marks[start : start + period])
        rounds = _with_moves(survey, [ops[start : start + period] for start in starts])
        if found := _loop(survey, rounds):
            yield found
        at += period * count


def _within(survey: Survey, first: int, last: int) -> bool:
    """Whether one mixture of experts holds both, whose loop is over experts and not over time."""
    mixture = survey.holder(first, "experts")
    return mixture is not None and mixture is survey.holder(last, "experts")


def _repetition(marks: list[int], following: list[int | None], at: int) -> tuple[int, int]:
    """The period and the count of the longest repetition that starts at `at`."""
    best, again = (1, 1), following[at]
    for _ in range(_MAX_PERIODS):
        if again is None or at + _MIN_ROUNDS * (period := again - at) > len(marks):
            break
        # One cheap test first, so that a run without loops takes linear time.
        if marks[again - 1] == marks[again + period - 1] and marks[at] == marks[again + period]:
            body, count = marks[at:again], 1
            while marks[at + count * period : at + (count + 1) * period] == body:
                count += 1
            if count >= _MIN_ROUNDS and period * count > best[0] * best[1]:
                best = period, count
        again = following[again]
    return best


def _with_moves(survey: Survey, rounds: list[list[int]]) -> list[list[int]]:
    """Each round with its reshapes, and with the slices that bring it its part of the input."""
    owner = {op: number for number, ops in enumerate(rounds) for op in ops}
    flow, first, last = survey.flow, rounds[0][0], rounds[-1][-1]
    lines = {survey.nodes[op].source for op in range(first, last) if survey.names[op]}
    end = last + 1
    while end < len(survey.nodes) and survey.is_move(end) and survey.nodes[end].source in lines:
        end += 1
    for op in range(first, end):
        if op not in owner and survey.names[op]:
            made_in = [owner[maker] for maker, _ in flow.operands[op] if maker in owner]
            if made_in:
                owner[op] = max(made_in)
    for op in reversed(range(max(2 * first - rounds[1][0] - len(rounds[0]) * 4, 0), end)):
        is_round_work = op > first or (survey.is_move(op) and survey.nodes[op].source in lines)
        if op not in owner and survey.names[op] and is_round_work:
            used_in = {owner.get(user) for user, _ in flow.users[op]}
            if len(used_in) == 1 and (number := used_in.pop()) is not None:
                owner[op] = number
    found: list[list[int]] = [[] for _ in rounds]
    for op in sorted(owner):
        found[owner[op]].append(op)
    return found


def _loop(survey: Survey, rounds: list[list[int]]) -> Mechanism | None:
    carried = [_carried(survey, earlier, later) for earlier, later in pairwise(rounds)]
    if not all(carried):
        return None
    inside = {op for ops in rounds for op in ops}
    reads_in_turn = all(_reads_a_slice(survey, ops, inside) for ops in rounds[1:-1])
    grows = len({tuple(map(survey.shape, state)) for state in carried}) == len(carried)
    if not (reads_in_turn or grows or _is_collected(survey, rounds, inside)):
        return None
    states = carried[-1]
    shapes = [survey.flow.result(state).axes or survey.shape(state) for state in states]
    if grows or len(states) > 2:
        line = f"carries {len(states)} tensors" if len(states) > 1 else "carries a growing state"
    else:
        said = " and ".join("×".join(map(str, shape)) or "a number" for shape in shapes)
        line = f"carries {'a state' if len(states) == 1 else 'states'} {said}"
    return Mechanism(
        kind="loop",
        ops=sorted(inside),
        title="Loop over time" if reads_in_turn or grows else "Loop",
        family="recurrent",
        lines=(line,),
        facts={"steps": len(rounds), "states": [list(survey.shape(state)) for state in states]},
        is_telling=True,
        operands=_first_states(survey, rounds, carried[0]),
        count=len(rounds),
        copies=tuple(rounds),
    )


def _carried(survey: Survey, earlier: list[int], later: list[int]) -> list[Outlet]:
    """The tensors that one round hands to the next."""
    made = set(earlier)
    handed = (tensor for op in later for tensor in survey.data(op) if tensor[0] in made)
    return list({survey.before_reshapes(tensor): tensor for tensor in handed}.values())


def _first_states(
    survey: Survey, rounds: list[list[int]], carried: list[Outlet]
) -> dict[Outlet, str]:
    """What the first round reads where the second reads the state."""
    if len(rounds[0]) != len(rounds[1]):
        return {}
    return {
        first: "state"
        for one, two in zip(rounds[0], rounds[1], strict=True)
        for first, second in zip(survey.operands(one), survey.operands(two), strict=False)
        if second in carried and survey.names[one] == survey.names[two]
    }


def _reads_a_slice(survey: Survey, ops: list[int], inside: set[int]) -> bool:
    """Whether a round takes its own part of some data that was there before the loop."""
    for op in ops:
        for source in survey.data(op):
            if source[0] in inside:
                continue
            is_piece = (
                survey.names[source[0]] in SLICES and len(survey.nodes[source[0]].outputs) > 2
            )
            if is_piece or (survey.names[op] in SLICES and survey.size(op) < survey.size(source)):
                return True
    return False


def _is_collected(survey: Survey, rounds: list[list[int]], inside: set[int]) -> bool:
    """Whether one operation after the loop joins a result of every round."""
    joins = [
        {user for op in ops for user in survey.users(op) if user not in inside} for ops in rounds
    ]
    return any(survey.names[op] in JOINS for op in set.intersection(*joins[:-1]))
