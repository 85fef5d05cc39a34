"""Rotary positions: pairs of features are turned by angles that depend on the position."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed
from sphinx_modelgraph.analysis.mechanisms.matching import cone, funnels, of_kinds, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import MOVING, Survey
from sphinx_modelgraph.program import Outlet

STAGE = Stage.LAYER
_MAX_OPS = 28
_WAVES = ("sin", "cos", "polar")


def candidates(survey: Survey) -> list[int]:
    """A rotation is a sum of two products with tables, or one product of complex numbers."""
    found = {op for op in survey.named("mul", "addcmul") if _tables(survey, op)}
    # Each product may have a further factor.
    scaled = (op for product in found for op in survey.users(product) if survey.names[op] == "mul")
    found |= {op for op in scaled if len(survey.data(op)) == 1}
    totals = (op for product in found for op in (product, *survey.users(product)))
    return sorted({op for op in totals if _is_total(survey, op, found)})


def recognise(survey: Survey, total: int) -> Iterator[Mechanism]:
    """`total` is the whole rotation, or one half that is then set beside the other."""
    pattern = of_kinds(survey, "arithmetic", "join", "scatter", *MOVING)
    for ends in _ends(survey, total) if total not in survey.holders else ():
        for source, ops in funnels(survey, ends, pattern, _MAX_OPS, partial(_turned, survey)):
            if "complex" in survey.dtype(source) or total not in ops:
                continue
            if sum(map(survey.size, ends)) == survey.size(source):
                yield from _confirm(survey, source, ops, ends)
            break
        if total in survey.holders:
            return


def _is_total(survey: Survey, op: int, products: set[int]) -> bool:
    if "complex" in survey.dtype(op):
        return op in products
    terms = [maker in products for maker, _ in survey.operands(op)]
    if survey.names[op] == "addcmul":
        return op in products and terms[0]
    return survey.names[op] in ("add", "sub") and terms == [True, True]


def _tables(survey: Survey, op: int) -> list[Outlet]:
    """The factor of a product that is a table of sines or cosines, if the other is data."""
    factors = survey.operands(op)[-2:] if survey.names[op] in ("mul", "addcmul") else []
    if len(factors) < 2 or min(map(survey.size, factors)) < 2:
        return []
    # Angles are data if they come from coordinates that the model is given.
    tables = [
        factor
        for factor in factors
        if not survey.is_data(factor[0]) or _is_of_waves(survey, factor)
    ]
    return tables if len(tables) == 1 else []


def _is_of_waves(survey: Survey, tensor: Outlet) -> bool:
    """Whether a tensor holds only sines or cosines, perhaps scaled, of one or more coordinates."""
    op = survey.before_moves(tensor)[0]
    parts = set(survey.data(op))
    if survey.steps[op].kind == "join" or (survey.names[op] in ("mul", "neg") and len(parts) == 1):
        return bool(parts) and all(_is_of_waves(survey, part) for part in parts)
    return survey.names[op] in _WAVES


def _turned(survey: Survey, op: int) -> list[Outlet]:
    tables = _tables(survey, op)
    return [tensor for tensor in survey.data(op) if tensor not in tables]


def _ends(survey: Survey, total: int) -> Iterator[list[int]]:
    if "complex" in survey.dtype(total):
        moves = onward(survey, total, survey.is_move)
        yield from [[op] for op in moves if "complex" not in survey.dtype(op)][:1]
        return
    yield [total]
    yield from ([op] for op in survey.after_moves(total) if survey.steps[op].kind == "join")
    halves = [half for product, _ in survey.data(total) for half in _turned(survey, product)]
    products = {product for half, _ in halves for product in survey.users(half)}
    sums = {op for each in products for op in survey.users(each) if _is_total(survey, op, products)}
    if len(sums) == 2:
        yield sorted(sums)


def _confirm(
    survey: Survey, source: Outlet, ops: list[int], ends: list[int]
) -> Iterator[Mechanism]:
    def shapes_table(op: int) -> bool:
        is_light = survey.steps[op].kind in ("repeat", "join") or survey.keeps_values(op)
        is_scaled = survey.names[op] in ("neg", "mul") and len(survey.operands(op)) == 1
        return is_light or is_scaled or survey.names[op] in _WAVES

    tables = [table for op in ops for table in _tables(survey, op)]
    shaping = cone(survey, tables, shapes_table).ops
    given = {
        t for op in shaping for t in survey.operands(op) if survey.steps[t[0]].kind != "constant"
    }
    angles = sorted(tensor for tensor in given.union(tables) if tensor[0] not in shaping)
    results = [(end, 0) for end in ends]
    found = confirmed(survey, _turn, ops + shaping, [source, *angles], results, keep=((0, -1),))
    if found is None:
        return
    is_scaled = found[1] and any(survey.names[op] in _WAVES for op in shaping)
    if len(ends) == 2:  # The halves may be written into one tensor.
        ops = [
            *ops,
            *(
                op
                for end in ends
                for op in survey.users(end)
                if survey.steps[op].kind in ("scatter", "copy")
            ),
        ]
    yield Mechanism(
        kind="rotary",
        ops=_with_the_rest(survey, source, ops),
        title="Scaled rotary" if is_scaled else "Rotary",
        family="embedding",
        settings="complex" if any("complex" in survey.dtype(op) for op in ops) else found[0],
    )


def _turn(trial: Trial) -> tuple[str, bool] | None:
    """How features are paired, and whether lengths change. None if it is no rotation."""
    x, *tables = trial.inputs
    width = x.shape[-1]
    level = [0.7 + 0.4j if np.iscomplexobj(table) else 0.7 for table in tables]

    def rows(*given: object) -> np.ndarray:
        parts = [part.reshape(x.size // width, -1) for part in trial.results(*given)]
        return np.concatenate(parts, 1)

    # With one angle throughout, the length of every token changes by the same factor.
    gains = (rows(x, *level) ** 2).sum(1) / (x.reshape(-1, width) ** 2).sum(1)
    other = np.cos(7 * x)
    is_one_table = agree(rows(x) / rows(x, *level), rows(other) / rows(other, *level))
    if width % 2 or is_one_table or not agree(gains, gains[0]):
        return None
    reached = [rows(np.arange(width) == at, *level)[0] != 0 for at in (0, 1, width // 2)]
    styles = zip(("pairs", "halves"), reached[1:], strict=True)
    style = next((name for name, partner in styles if (partner == reached[0]).all()), "")
    return (style, not agree(gains, 1)) if reached[0].sum() == 2 else None


def _with_the_rest(survey: Survey, source: Outlet, ops: list[int]) -> list[int]:
    """Where only some features are turned, add the cut before and the join after."""
    last = [ops[-1], *onward(survey, ops[-1], of_kinds(survey, "cast", "copy", "reshape"))][-1]
    join = survey.sole_user(last)
    if join is None or survey.names[join] != "cat":
        return ops
    others = [survey.before_moves(part) for part in survey.data(join) if part[0] != last]
    if others == [survey.before_moves(source)]:
        for _, passed in funnels(survey, [join], bool, _MAX_OPS + 8, partial(_turned, survey)):
            return passed if survey.is_closed(passed, join) else ops
    return ops
