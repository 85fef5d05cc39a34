"""Vector quantisation: each vector is replaced by the nearest entry of a codebook."""

from collections.abc import Iterator

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone, downstream, funnels
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import KEEPING, MOVING, Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import Contract, Gather

STAGE = Stage.MIXER
_MAX_OPS = 24


def candidates(survey: Survey) -> list[int]:
    """The operations that find the best of some scores."""
    return [op for op in survey.named("argmin", "argmax", "min", "max") if survey.is_data(op)]


def recognise(survey: Survey, choice: int) -> Iterator[Mechanism]:
    """The table in which the choice is looked up must also be what the scores were made from."""
    lookup, book = _lookup(survey, choice)
    if book is None or choice in survey.holders:
        return
    *_, count, width = survey.shape(book)
    for vectors, ops in funnels(survey, [lookup], lambda op: op not in survey.holders, _MAX_OPS):
        is_as_large = survey.size(vectors) == survey.size(lookup)
        if ops[0] < choice and is_as_large and survey.shape(vectors)[-1:] == (width,):
            break
    else:
        return
    operands = [tensor for op in ops for tensor in survey.operands(op)]
    of_book = cone(survey, operands, lambda op: op > book[0] and not survey.is_data(op)).ops
    measure = confirmed(
        survey, _measure, ops + of_book, [vectors, book], [(lookup, 0)], shrinks_sums=True
    )
    if not measure:
        return
    origin = survey.before_reshapes(vectors)
    passing = _straight_through(survey, origin, lookup)
    if not passing and survey.role(origin[0]) == "norm":
        passing = _straight_through(survey, survey.step_back(origin[0])[1][0], lookup)
    if passing:
        ops += cone(
            survey, [vectors], lambda op: survey.keeps_values(op) and bool(survey.sole_user(op))
        ).ops
        yield Mechanism(kind="nearest_code", ops=ops, title="Nearest code", family="embedding")
        lines = ("the code forwards,", "its gradient to the input")
        yield Mechanism(
            kind="straight_through", ops=passing, title="Straight-through", family="", lines=lines
        )
    yield Mechanism(
        kind="quantizer",
        ops=ops + passing,
        title="Vector quantizer",
        family="embedding",
        settings="by cosine" if measure == "cosine" else "",
        lines=(
            f"nearest of {count} codes, {width} wide",
            *(["straight-through gradient"] if passing else []),
        ),
        facts={"codes": count, "width": width, "straight_through": bool(passing)},
        is_telling=True,
    )


def _lookup(survey: Survey, choice: int) -> tuple[int, Outlet | None]:
    """The operation that takes the chosen rows of a table, and the table."""

    def marks(op: int) -> bool:
        step = survey.steps[op]
        return not isinstance(step, Gather) and (
            step.kind in (*MOVING, "scatter") or step.name == "one_hot"
        )

    steps = [choice, *downstream(survey, [choice], marks, 12)]
    for op in sorted({user for step in steps for user in survey.users(step)}):
        if isinstance(survey.steps[op], Gather | Contract):
            for table in map(survey.before_moves, survey.operands(op)):
                is_matrix = survey.long_axes(table) == 2 and 1 not in survey.shape(table)[-2:]
                if is_matrix and not survey.is_given(table[0]):
                    return op, table
    return choice, None


def _measure(trial: Trial) -> str:
    """By what the nearest code is chosen, or "" if it is not the nearest."""
    random = np.random.default_rng(0)
    fitting = {"distance", "cosine"}
    for _ in range(12):
        vectors, book = (random.standard_normal(each.shape) for each in trial.inputs[:2])
        codes = book.reshape(-1, book.shape[-1])
        rows, found = vectors.reshape(-1, codes.shape[1]), trial(vectors, book)
        scores = {
            "distance": rows @ codes.T - (codes**2).sum(1) / 2,
            "cosine": rows @ codes.T / np.linalg.norm(codes, axis=1),
        }
        fitting = {
            name for name in fitting if agree(found.ravel(), codes[scores[name].argmax(1)].ravel())
        }
    return max(fitting, default="")


def _straight_through(survey: Survey, vectors: Outlet, lookup: int) -> list[int]:
    """The operations after the lookup that give its values, but the gradient of the vectors."""
    ends = survey.before_reshapes(vectors), (lookup, 0)

    def is_part(op: int) -> bool:
        return survey.steps[op].kind in KEEPING or survey.names[op] in ("add", "sub")

    def is_past_ends(op: int) -> bool:
        return survey.names[op] == "detach" or (
            is_part(op) and survey.before_reshapes((op, 0)) not in ends
        )

    for total in downstream(survey, [lookup], is_part, 12):
        ops, given = cone(survey, [(total, 0)], is_past_ends, 8)
        given.sort(key=survey.before_reshapes)
        stopped = [(op, 0) for op in ops if survey.names[op] == "detach"]
        if (
            tuple(map(survey.before_reshapes, given)) == ends
            and confirmed(survey, _gives_the_code, ops, given, [(total, 0)])
            and confirmed(survey, _has_slope_one, ops, given + stopped, [(total, 0)])
        ):
            return ops
    return []


def _gives_the_code(trial: Trial) -> bool:
    return agree(trial(), trial.inputs[1])


def _has_slope_one(trial: Trial) -> bool:
    """What was detached is held still, as it is for a gradient."""
    return agree(trial(1) - trial(0), 1)
