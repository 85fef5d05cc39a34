"""The core of attention: queries meet keys, and a softmax of the scores weighs the values."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.projections import (
    equation,
    factors,
    is_weight,
    projection_at,
)
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import words

_DOT_PRODUCTS = ("matmul", "einsum", "baddbmm")
_ON_SCORES = words("add sub mul div masked_fill where activation clamp cat max maximum nan_to_num")
_ON_WEIGHTS = words("mul div add sub masked_fill where nan_to_num")
_MAX_STEPS = 40


class Core(NamedTuple):
    """Each of Q, K and V has several makers if it was written in parts."""

    ops: list[int]
    queries: list[Outlet]
    keys: list[Outlet]
    values: list[Outlet]
    #: The axes of the scores before those of queries and keys: the batch, and the heads.
    leading: tuple[int, ...]
    query_count: int
    key_count: int
    key_size: int
    value_size: int
    #: How many vectors Q and K hold in all.
    query_vectors: int
    key_vectors: int
    #: The operation that normalises the scores.
    softmax: int
    #: Whether the scores, the queries or the keys are multiplied by a factor.
    is_scaled: bool = True


def find_cores(survey: Survey) -> Iterator[Core]:
    """Every core of a run, fused or written out."""
    written = [found.ops[-1] for found in survey.found if found.kind == "softmax"]
    for op in sorted([*survey.named("scaled_dot_product_attention", "softmax"), *written]):
        is_fused = survey.names[op] == "scaled_dot_product_attention"
        if core := _fused(survey, op) if is_fused else _written_out(survey, op):
            yield core


def _fused(survey: Survey, op: int) -> Core | None:
    q, k, v = ([o for number, o in survey.slots[op] if number == slot] for slot in range(3))
    result = survey.shape(op)
    if not (q and k and v) or len(result) < 2:
        return None
    query, key = survey.shape(q[0]), survey.shape(k[0])
    if len(query) < 2 or len(key) < 2:
        return None
    key_size = sum(survey.shape(part)[-1] for part in q if survey.names[part[0]] == "copy")
    key_size = key_size if len(q) > 1 and key_size else query[-1]
    counts = result[-2], key[-2], key_size, result[-1], prod(result[:-1]), prod(key[:-1])
    return Core([op], q, k, v, result[:-2], *counts, op)


def _written_out(survey: Survey, softmax: int) -> Core | None:
    step, sources = survey.step_back(softmax)
    if (scoring := _scoring(survey, sources)) is None:
        return None
    if (weighed := weighing(survey, softmax)) is None:
        return None
    scores, (mixing, values) = survey.shape(scoring), weighed
    reducing = next((op for op in reversed(step) if survey.names[op] == "sum"), softmax)
    axis, rank = survey.call(reducing).number("dim"), len(survey.shape(softmax))
    if axis is None or len(scores) < 2 or not rank:
        return None
    from_end = int(axis) % rank - rank
    pair = factors(survey, scoring)
    if survey.names[scoring] == "einsum":
        letters = equation(survey, scoring)
        if not letters or -from_end > len(scores):
            return None
        terms, result = letters
        key_letter = result[from_end]
        if (key_letter in terms[0]) == (key_letter in terms[1]):
            return None
        side = int(key_letter in terms[1])
        sizes = dict(zip(terms[side], survey.shape(pair[side]), strict=True))
        key_size = prod(size for letter, size in sizes.items() if letter not in result)
        own = [at for at, letter in enumerate(result) if letter not in terms[side]]
        if not own:
            return None
        query_count = scores[own[-1]]
        leading = tuple(
            n for at, n in enumerate(scores) if at not in (own[-1], len(scores) + from_end)
        )
    elif from_end in (-1, -2):
        side, key_size = int(from_end == -1), survey.shape(pair[0])[-1]
        query_count, leading = scores[-3 - from_end], scores[:-2]
    else:
        return None
    key = pair[side]
    rows = prod(leading) * query_count
    if not (rows and key_size and survey.is_data(key[0])):
        return None
    ops = survey.between([scoring], [mixing])
    before = [survey.before_moves(factor)[0] for factor in pair]
    scalings = [op for op in before if survey.role(op) in ("mul", "div")]
    is_scaled = bool(scalings) or any(
        survey.role(op) in ("mul", "div", "baddbmm") for op in ops if op < softmax
    )
    for at, op in zip((0, 1), before, strict=True):
        # A plain factor on Q or K belongs to the core.
        if op in scalings and len(survey.operands(op)) == 1 and len(survey.after_moves(op)) == 1:
            ops += survey.between([op], [scoring])
            pair[at] = survey.operands(op)[0]
    return Core(
        sorted(set(ops)),
        [pair[1 - side]],
        [pair[side]],
        [values],
        leading,
        query_count,
        scores[from_end],
        key_size,
        survey.size(mixing) // rows,
        rows,
        survey.size(key) // key_size,
        softmax,
        is_scaled,
    )


def _mixes_heads(survey: Survey, op: int) -> bool:
    """Whether an operation is a small map across the heads of the scores ("talking heads")."""
    found = projection_at(survey, op)
    if found is None or len(survey.shape(op)) < 4:
        return survey.names[op] == "batch_norm"
    return found.inputs == found.outputs <= 64


def _scoring(survey: Survey, scores: list[Outlet]) -> int | None:
    """The product of queries and keys from which a softmax's operand was made."""
    found, seen, todo = [], set[int](), [maker for maker, _ in scores]
    while todo and len(seen) < _MAX_STEPS:
        op = todo.pop(0)
        if op in seen:
            continue
        seen.add(op)
        if survey.names[op] in _DOT_PRODUCTS and not _mixes_heads(survey, op):
            pair = factors(survey, op)
            if len(pair) == 2 and all(survey.origins[maker] for maker, _ in pair):
                found.append(op)
        elif survey.is_move(op) or survey.role(op) in _ON_SCORES or _mixes_heads(survey, op):
            todo += [maker for maker, _ in survey.step_back(op)[1]]
    # Products with a table of positions only add a bias to the true scores.
    of_data = [op for op in found if all(survey.is_data(o[0]) for o in factors(survey, op))]
    of_learned_query = [
        op for op in found if any(is_weight(survey, o) for o in factors(survey, op))
    ]
    return next(iter(of_data or of_learned_query), None)


def weighing(survey: Survey, softmax: int) -> tuple[int, Outlet] | None:
    """The product of a softmax's result with the values, and the values."""
    reached, todo = {softmax}, [softmax]
    while todo and len(reached) < _MAX_STEPS:
        for user in survey.users(todo.pop(0)):
            name = survey.names[user]
            if name in _DOT_PRODUCTS and len(pair := factors(survey, user)) == 2:
                others = [factor for factor in pair if factor[0] not in reached]
                if len(others) == 1 and survey.is_data(others[0][0]):
                    return user, others[0]
            if name == "mul" and (summed := _weighed_by_hand(survey, user, reached)):
                return summed
            is_light = survey.is_move(user) or name in _ON_WEIGHTS or _mixes_heads(survey, user)
            if user not in reached and is_light:
                reached.add(user)
                todo.append(user)
    return None


def _weighed_by_hand(survey: Survey, op: int, weights: set[int]) -> tuple[int, Outlet] | None:
    """The sum in `(weights[..., None] * values).sum(...)`, and the values."""
    values = [operand for operand in survey.data(op) if operand[0] not in weights]
    total = survey.sole_user(op)
    is_summed = total is not None and survey.names[total] == "sum"
    return (total, values[0]) if total and is_summed and len(values) == 1 else None
