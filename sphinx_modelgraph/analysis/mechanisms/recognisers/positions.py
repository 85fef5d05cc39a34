"""Positions that are added to the tokens, from a learned table or from sines and cosines."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import JOINS, words
from sphinx_modelgraph.graph import Weight

STAGE = Stage.STACK
_MAX_STEPS = 32
_COUNTING = words("arange cumsum linspace")
_RESIZING = JOINS | words("interpolate mul")


def find(survey: Survey) -> Iterator[Mechanism]:
    """The table has a row for each token, and does not depend on what the tokens say."""
    for op in survey.named("add"):
        if op in survey.holders or _is_plainly_residual(survey, op) or len(survey.shape(op)) < 3:
            continue
        # Of a table that was written in parts, the last part stands for it.
        terms = list(dict(survey.slots[op]).values())
        for tokens, table in (terms, terms[::-1]) if len(terms) == 2 else ():
            if survey.is_data(tokens[0]) and (found := _positions(survey, op, table)):
                yield found
                break
    for op in survey.named(*JOINS) if survey.named("sin") else ():
        if op not in survey.holders and (found := _embedded_number(survey, op)):
            yield found


def _is_plainly_residual(survey: Survey, op: int) -> bool:
    """Whether a sum can be dismissed at a glance, as those of a CNN can."""
    names = [survey.names[maker] for maker, _ in survey.flow.operands[op]]
    return len(names) == 2 and all(name in ("batch_norm", "relu", "add") for name in names)


def _positions(survey: Survey, total: int, table: Outlet) -> Mechanism | None:
    shape, maker = survey.shape(table), survey.before_moves(table)[0]
    if _long_axes(survey, table[0]) < 2 or shape[-1] != survey.shape(total)[-1]:
        return None
    ops = [total]
    weights: list[Weight] | None = None
    if survey.names[maker] == "embedding":
        if _looks_up_positions(survey, maker):
            weights, ops = survey.flow.weights_used(maker), survey.between([maker], [total])
            ops = ops if survey.is_closed(ops, total) else [total]
    elif not survey.is_data(maker) and not _feeds_softmax(survey, total):
        behind = _makers(survey, [m for m, _ in survey.operands(total) if not survey.is_data(m)])
        if {"sin", "cos"} <= {survey.names[op] for op in behind}:
            return _added(ops, "sinusoidal")
        weights = _table_weights(survey, behind)
    if survey.nodes[total].facts.get("table") == "sinusoidal":
        return _added(ops, "sinusoidal")
    if weights is None:
        return None
    is_frozen = not any(weight.trainable for weight in weights)
    is_any_trained = any(weight.trainable for weight in survey.flow.weights.values())
    return _added(ops, "fixed" if is_frozen and is_any_trained else "learned")


def _long_axes(survey: Survey, op: int) -> int:
    return sum(size > 1 for size in survey.shape(op))


def _table_weights(survey: Survey, behind: list[int]) -> list[Weight] | None:
    """The parameters that were only cut or resized to make a term, if it has rows of its own."""
    stored = [op for op in behind if survey.nodes[op].kind == "parameter"]
    is_table = all(
        op in stored or survey.is_move(op) or survey.names[op] in _RESIZING
        for op in behind
        if survey.origins[op] is MadeFrom.LEARNED
    )
    # A bias that was spread over the tokens has one long axis.
    if not (is_table and any(_long_axes(survey, op) > 1 for op in stored)):
        return None
    names = (survey.nodes[op].name for op in stored)
    return [survey.flow.weights[name] for name in names if name in survey.flow.weights]


def _added(ops: list[int], how: str) -> Mechanism:
    title = f"Add {how} positions"
    return Mechanism(
        kind="positions", ops=ops, title=title, family="embedding", facts={"table": how}
    )


def _feeds_softmax(survey: Survey, op: int) -> bool:
    return any(survey.role(user) == "softmax" for user in survey.after_moves(op))


def _makers(survey: Survey, ops: list[int]) -> list[int]:
    """Some nodes, and those from which they were made, nearest first."""
    found = list(ops)
    for step in found:
        if len(found) > _MAX_STEPS:
            break
        found += [maker for maker, _ in survey.operands(step) if maker not in found]
    return found


def _looks_up_positions(survey: Survey, embedding: int) -> bool:
    """Whether an embedding's indices count the tokens. Those of token types, say, do not."""
    operands = survey.operands(embedding)
    indices = next((o for o in operands if survey.dtype(o).startswith("int")), None)
    if indices is None:
        return False
    rows = [survey.shape(o)[0] for o in operands if o != indices and survey.shape(o)]
    op = survey.before_moves(indices)[0]
    for _ in range(_MAX_STEPS):
        if survey.names[op] in _COUNTING:
            return True
        if survey.nodes[op].kind == "buffer":
            return rows == [survey.size(op)]
        if survey.names[op] not in ("add", "sub", "mul", "masked_fill", "clamp"):
            break
        op = survey.before_moves(survey.operands(op)[0])[0]
    return False


def _embedded_number(survey: Survey, join: int) -> Mechanism | None:
    """The sines and cosines of a number that the model is given, such as a diffusion step."""
    parts = [maker for maker, _ in survey.operands(join)]
    if sorted(survey.names[part] for part in parts) != ["cos", "sin"]:
        return None
    angles = {survey.before_moves(survey.operands(part)[0])[0] for part in parts}
    if len(angles) != 1 or survey.origins[join] < MadeFrom.INDICES:
        return None
    op = first = angles.pop()
    while survey.names[op] in ("mul", "div", "outer", "matmul", "einsum"):
        given = [
            maker for maker, _ in survey.operands(op) if survey.origins[maker] >= MadeFrom.INDICES
        ]
        if len(given) != 1:
            return None
        first, op = op, given[0]
        if survey.size(op) < survey.size(first):
            ops = survey.between([first], [join])
            # Some put the cosines first, by cutting the result in two and joining it again.
            users = survey.after_moves(join)
            if (
                len(users) == 1
                and survey.names[users[0]] == "cat"
                and survey.size(users[0]) == survey.size(join)
            ):
                ops = survey.between([first], users)
            return Mechanism(
                kind="sinusoidal_embedding",
                ops=ops,
                title="Sinusoidal embedding",
                family="embedding",
                facts={"width": survey.shape(join)[-1]},
            )
    return None
