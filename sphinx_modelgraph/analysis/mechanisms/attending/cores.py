"""The core of attention: queries meet keys, and a softmax of the scores weighs the values.

This is the pattern, which only proposes. `weights.py` confirms it by numbers.
"""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import reached
from sphinx_modelgraph.analysis.mechanisms.attending.weights import Weights, confirmed_weights
from sphinx_modelgraph.analysis.mechanisms.projections import is_weight, projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import HELD, Attend, Contract, Elementwise, Join, Reduce

_MAX_STEPS = 40


class Side(NamedTuple):
    """Q, K or V as the core takes it. It has several `parts` if it was written in parts."""

    parts: list[Outlet]
    shape: tuple[int, ...]
    #: The axes of its tokens, and of the features of one head.
    tokens: int
    features: tuple[int, ...]

    @property
    def length(self) -> int:
        """The number of tokens."""
        return self.shape[self.tokens]

    @property
    def size(self) -> int:
        """The number of features in one head."""
        return prod(self.shape[axis] for axis in self.features)


class Core(NamedTuple):
    """A confirmed core."""

    ops: list[int]
    queries: Side
    keys: Side
    values: list[Outlet]
    #: The number of score matrices: the batch times the heads.
    matrices: int
    #: The operation that normalises the scores.
    softmax: int
    weights: Weights
    #: Whether its operations multiply the scores, the queries or the keys by a factor.
    is_scaled: bool


def find_cores(survey: Survey) -> Iterator[Core]:
    """Every core of a run, fused or written out."""
    written = [found.ops[-1] for found in survey.found if found.kind == "softmax"]
    written = [op for op in written if op not in survey.passed_over]
    for op in sorted([*survey.named("scaled_dot_product_attention", "softmax"), *written]):
        if core := survey.attempt(_core_at, op):
            yield core


def _core_at(survey: Survey, op: int) -> Core | None:
    step = survey.steps[op]
    return _fused(survey, op, step) if isinstance(step, Attend) else _written(survey, op)


def _fused(survey: Survey, op: int, step: Attend) -> Core | None:
    program, result = survey.program, survey.shape(op)
    parts = [program.makers(op, number) for number in range(3)]
    if not all(parts) or len(result) < 2 or 0 in result:
        return None
    queries, keys = (
        Side(made, shape, len(shape) - 2, (len(shape) - 1,))
        for made, shape in zip(parts, map(program.shape, program.operands[op][:2]), strict=False)
    )
    if 0 in (*queries.shape, *keys.shape):
        return None
    scaling = _scaling(survey, op, queries, keys)
    ops, is_scaled = sorted({op, *scaling}), step.scale != 1 or bool(scaling)
    weights = Weights.of_fused(survey, op, queries.length, keys.length)
    return Core(ops, queries, keys, parts[2], prod(result[:-2]), op, weights, is_scaled)


def _written(survey: Survey, softmax: int) -> Core | None:
    scoring = _scoring(survey, survey.step_back(softmax)[1])
    if scoring is None or not (weighed := weighing(survey, softmax)):
        return None
    product, scores = survey.steps[scoring], survey.shape(scoring)
    assert isinstance(product, Contract)
    ops = survey.between([scoring], [weighed.total])
    skipped = [op for op in ops if _mixes_heads(survey, op)]
    for queries, keys, axis in _readings(survey, scoring, product):
        weights = confirmed_weights(survey, ops, (scoring, axis), softmax, weighed, skipped)
        if weights is None:
            continue
        scaling = _scaling(survey, scoring, queries, keys)
        ops = sorted({*ops, *scaling})
        is_scaled = weights.is_scaled or product.scale != 1 or bool(scaling)
        matrices = prod(scores) // (queries.length * keys.length)
        return Core(ops, queries, keys, [weighed.values], matrices, softmax, weights, is_scaled)
    return None


def _readings(survey: Survey, op: int, product: Contract) -> Iterator[tuple[Side, Side, int]]:
    """Each way to take one factor as the queries and the other as the keys, with their axis."""
    sides = []
    for factor, letters, others in zip(
        product.factors, product.inputs, reversed(product.inputs), strict=True
    ):
        tensor = survey.program.operands[op][factor]
        own = [letter for letter in product.result if letter in letters and letter not in others]
        summed = tuple(at for at, letter in enumerate(letters) if letter in product.summed)
        if not (own and summed and survey.size(tensor)):
            return
        side = Side([tensor], survey.shape(tensor), letters.index(own[-1]), summed)
        sides.append((side, product.result.index(own[-1])))
    for (queries, _), (keys, axis) in (sides, sides[::-1]):
        if survey.is_data(keys.parts[0][0]):
            yield queries, keys, axis


def _scaling(survey: Survey, scoring: int, *sides: Side) -> list[int]:
    """The operations that multiply Q or K by a plain number for this core alone.

    Any other factor keeps a box of its own, so the core must not be called scaled for its sake.
    """
    found = []
    for op, _ in (survey.before_moves(side.parts[0]) for side in sides):
        step = survey.steps[op]
        if survey.role(op) in ("mul", "div") and isinstance(step, Elementwise):
            is_plain = len(survey.operands(op)) == 1 and 1 not in step.term.arguments
            if is_plain and len(survey.after_moves(op)) == 1:
                found += survey.between([op], [scoring])
    return found


def _mixes_heads(survey: Survey, op: int) -> bool:
    """Whether an operation is a small map across the heads of the scores ("talking heads")."""
    found = projection_at(survey, op)
    if found is None or len(survey.shape(op)) < 4:
        return survey.names[op] == "batch_norm"
    return found.inputs == found.outputs <= 64


def _is_light(survey: Survey, op: int) -> bool:
    """Whether an operation may stand between the scores and the weighing of the values."""
    step = survey.steps[op]
    return isinstance(step, Elementwise | Join) or survey.is_move(op) or _mixes_heads(survey, op)


def _factors(survey: Survey, op: int) -> list[Outlet]:
    """The two tensors of a product that could score or weigh; none for another operation."""
    step = survey.steps[op]
    if not isinstance(step, Contract) or len(step.factors) != 2 or HELD in step.factors:
        return []
    return (
        [] if _mixes_heads(survey, op) else [survey.program.operands[op][n] for n in step.factors]
    )


def _scoring(survey: Survey, scores: list[Outlet]) -> int | None:
    """The product of queries and keys from which a softmax's operand was made."""

    def makers(op: int) -> list[int]:
        step = survey.steps[op]
        is_largest = isinstance(step, Reduce) and step.functions[0] == "max"
        if not (is_largest or _is_light(survey, op)):
            return []
        return [maker for maker, _ in survey.step_back(op)[1]]

    ops = reached([maker for maker, _ in scores], makers, _MAX_STEPS)
    pairs = ((op, _factors(survey, op)) for op in ops if survey.names[op] != "linear")
    found = [(op, pair) for op, pair in pairs if pair and all(survey.origins[m] for m, _ in pair)]
    # Products with a table of positions only add a bias to the true scores.
    of_data = [op for op, pair in found if all(survey.is_data(maker) for maker, _ in pair)]
    of_learned_query = [op for op, pair in found if any(is_weight(survey, o) for o in pair)]
    return next(iter(of_data or of_learned_query), None)


class Weighing(NamedTuple):
    """The operation `total` sums `values`, each times its element of `weights`, along `axis`."""

    total: int
    values: Outlet
    weights: Outlet
    #: The axis of the weights that is summed over, counted from the end.
    axis: int


def weighing(survey: Survey, softmax: int) -> Weighing | None:
    """The product of a softmax's result with the values."""
    seen, todo = {softmax}, [softmax]
    while todo and len(seen) < _MAX_STEPS:
        for user in survey.users(todo.pop(0)):
            if found := _by_product(survey, user, seen) or _by_hand(survey, user, seen):
                return found
            if user not in seen and _is_light(survey, user):
                seen.add(user)
                todo.append(user)
    return None


def _by_product(survey: Survey, op: int, weights: set[int]) -> Weighing | None:
    pair, step = _factors(survey, op), survey.steps[op]
    sides = [at for at, factor in enumerate(pair) if factor[0] in weights]
    if not isinstance(step, Contract) or len(sides) != 1 or len(step.summed) != 1:
        return None
    values, letters = pair[1 - sides[0]], step.inputs[sides[0]]
    if not survey.is_data(values[0]) or not all(step.summed in each for each in step.inputs):
        return None
    return Weighing(op, values, pair[sides[0]], letters.index(step.summed) - len(letters))


def _by_hand(survey: Survey, op: int, weights: set[int]) -> Weighing | None:
    """The same, written as `(weights[..., None] * values).sum(...)`."""
    step, total = survey.steps[op], survey.sole_user(op)
    if not isinstance(step, Elementwise) or step.term != ("mul", (Operand(0), Operand(1))):
        return None
    summing = None if total is None else survey.steps[total]
    if total is None or not isinstance(summing, Reduce) or summing.functions != ("sum",):
        return None
    values, own = sorted(survey.program.operands[op], key=lambda factor: factor[0] in weights)
    axis = summing.axes[0] - len(survey.shape(op)) if len(summing.axes) == 1 else 0
    is_sound = -len(survey.shape(own)) <= axis < 0 and survey.is_data(values[0])
    return Weighing(total, values, own, axis) if is_sound and values[0] not in weights else None
