"""Loops over time: rounds of the same operations and weights, each on the last one's state."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.features import feature_axes
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.rounds import repeated_rounds, with_moves
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program.elements import elements_of

STAGE = Stage.LOOP


def candidates(survey: Survey) -> Iterator[list[list[int]]]:
    """Any stretch of the run that repeats."""
    return repeated_rounds(survey)


def recognise(survey: Survey, rounds: list[list[int]]) -> Iterator[Mechanism]:
    """Rounds that only deepen the model, as shared layers do, are left to be drawn as a repeat."""
    if survey.passed_over.issuperset(range(rounds[0][0], rounds[-1][-1])):
        return
    mixture = survey.holder(rounds[0][0], "experts")
    if mixture and mixture is survey.holder(rounds[-1][-1], "experts"):
        return
    rounds = with_moves(survey, rounds)
    carried = [_carried(survey, earlier, later) for earlier, later in pairwise(rounds)]
    if not all(carried) or not _passes_on(survey, carried):
        return
    inside = {op for ops in rounds for op in ops}
    reads_in_turn = _reads_in_turn(survey, rounds, inside)
    sizes = [sum(map(survey.size, state)) for state in carried]
    # A sequence is lengthened by joining to it. An image that is upsampled grows too.
    grows = all(earlier < later for earlier, later in pairwise(sizes)) and any(
        survey.steps[survey.before_moves(state)[0]].kind == "join" for state in carried[-1]
    )
    has_weights = any(survey.flow.weights_used(op) for op in rounds[1])
    # Without weights, only a state of one shape that reads a sequence is a recurrence.
    if not has_weights and not (reads_in_turn and len(set(sizes)) == 1):
        return
    if not (reads_in_turn or grows or _is_collected(survey, rounds, inside)):
        return
    states = carried[-1]
    shapes = [survey.flow.result(state).axes or survey.shape(state) for state in states]
    if grows or len(states) > 2:
        line = f"carries {len(states)} tensors" if len(states) > 1 else "carries a growing state"
    else:
        said = " and ".join("×".join(map(str, shape)) or "a number" for shape in shapes)
        line = f"carries {'a state' if len(states) == 1 else 'states'} {said}"
    yield Mechanism(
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
    # A buffer that the rounds only fill, part by part, is no state.
    made = {op for op in earlier if survey.steps[op].kind != "scatter"}
    handed = (tensor for op in later for tensor in survey.data(op) if tensor[0] in made)
    return list({survey.before_reshapes(tensor): tensor for tensor in handed}.values())


def _passes_on(survey: Survey, carried: list[list[Outlet]]) -> bool:
    """Whether the state that a round hands on depends on the one that it was handed."""
    given, made = ([op for op, _ in state] for state in carried[-2:])
    return bool(survey.between(given, made))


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


def _reads_in_turn(survey: Survey, rounds: list[list[int]], inside: set[int]) -> bool:
    """Whether each round takes the next tokens of data that was there before."""
    parts = [part for ops in rounds[1:] if (part := _part_read(survey, ops, inside))]
    # The last round may take what is left, or nothing.
    parts = parts[: max(len(rounds) - 2, 2)]
    if len(parts) < len(rounds) - 2 or len(set(map(survey.shape, parts))) != 1:
        return False
    elements = [elements_of(survey.program, part) for part in parts]
    if any(one.overlaps(other) for one, other in pairwise(elements[:2])):
        return False
    whole = elements[0].whole
    places = [np.unravel_index(e.offset, survey.shape(whole)) for e in elements if e.whole == whole]
    strides = np.diff(places, axis=0)
    features = sorted(feature_axes(survey, whole) or ())
    return bool((strides == strides[:1]).all() and not strides[:, features].any())


def _part_read(survey: Survey, ops: list[int], inside: set[int]) -> Outlet | None:
    for op in ops:
        for source in survey.data(op):
            if source[0] in inside:
                continue
            if survey.steps[source[0]].kind == "slice" and survey.nodes[source[0]].outputs[2:]:
                return source
            is_cut = survey.steps[op].kind == "slice" and len(survey.operands(op)) == 1
            if is_cut and survey.size(op) < survey.size(source):
                return op, 0
    return None


def _is_collected(survey: Survey, rounds: list[list[int]], inside: set[int]) -> bool:
    """Whether the model returns a result of every round, or one operation joins them."""
    if all(any(_is_result(survey, op) for op in ops) for ops in rounds):
        return True
    joins = [
        {user for op in ops for user in survey.users(op) if user not in inside} for ops in rounds
    ]
    return any(survey.steps[op].kind == "join" for op in set.intersection(*joins[:-1]))


def _is_result(survey: Survey, op: int) -> bool:
    """Whether a tensor is made only to be returned, unlike a cache or a hidden state."""
    users = survey.flow.users[op]
    is_returned = bool(users) and all(survey.nodes[user].kind == "output" for user, _ in users)
    return is_returned and not survey.holder(survey.before_moves((op, 0))[0], "attention")
