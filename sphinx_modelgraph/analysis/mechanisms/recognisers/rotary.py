"""Rotary positions: pairs of features are turned by angles that depend on the position."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import COPIES, JOINS, MOVES, SLICES, words

STAGE = Stage.LAYER
_MAX_OPS = 28
_ALLOWED = MOVES | JOINS | words("mul add sub neg flip addcmul")


def find(survey: Survey) -> Iterator[Mechanism]:
    """A rotation is a sum of two products with tables, or one product of complex numbers."""
    for op in survey.named("add", "sub", "mul"):
        if survey.names[op] == "mul":
            found = _complex(survey, op) if survey.dtype(op).startswith("complex") else None
        elif op not in survey.holders and _sums_two_products(survey, op):
            found = _real(survey, op)
        else:
            continue
        if found:
            yield found


def _rotary(ops: list[int], style: str) -> Mechanism:
    return Mechanism(kind="rotary", ops=ops, title="Rotary", family="embedding", settings=style)


def _complex(survey: Survey, op: int) -> Mechanism | None:
    turned = _turned(survey, op)
    if turned is None or survey.names[turned[0]] != "view_as_complex":
        return None
    ops = [turned[0], op]
    while survey.dtype(ops[-1]).startswith("complex"):
        user = survey.sole_user(ops[-1])
        if user is None or not survey.is_move(user):
            return None
        ops.append(user)
    # A filter in the frequency domain is a complex product too.
    source = survey.before_moves(turned)
    return None if survey.dtype(source).startswith("complex") else _rotary(ops, "complex")


def _turned(survey: Survey, op: int) -> Outlet | None:
    """The data in a product of data and a table of sines or cosines."""
    operands = survey.operands(op) if survey.names[op] == "mul" else []
    if len(operands) == 2 and len(given := survey.data(op)) == 1:
        return given[0] if min(map(survey.size, operands)) > 1 else None
    data = [operand for operand in operands if not _is_table(survey, operand)]
    return data[0] if len(operands) == 2 and len(data) == 1 else None


def _is_table(survey: Survey, tensor: Outlet) -> bool:
    op = tensor[0]
    # Angles are data if they come from coordinates that the model is given.
    while survey.is_data(op) and survey.names[op] not in ("sin", "cos", "polar"):
        makers = {maker for maker, _ in survey.data(op)}
        if len(makers) != 1 or survey.names[op] not in _ALLOWED:
            return False
        op = makers.pop()
    return survey.size(tensor) > 1


def _sums_two_products(survey: Survey, op: int) -> bool:
    terms = survey.flow.operands[op]
    if len(terms) != 2 or any(survey.names[maker] != "mul" for maker, _ in terms):
        return False
    return all(_turned(survey, maker) for maker, _ in terms)


def _real(survey: Survey, total: int) -> Mechanism | None:
    """`total` is the whole rotation, or one half that is then joined to the other."""
    lasts = [[total]]
    for user in survey.after_moves(total):
        if survey.names[user] in JOINS:
            lasts.append([user])
    products = {maker for maker, _ in survey.flow.operands[total]}
    halves = {_turned(survey, product) for product in products}
    siblings = {
        user
        for half in halves
        for product in survey.users(half[0] if half else total)
        for user in survey.users(product)
        if survey.names[user] in ("add", "sub") and _sums_two_products(survey, user)
        if {_turned(survey, maker) for maker, _ in survey.flow.operands[user]} == halves
    }
    if len(siblings) == 2:
        writes = [user for half in siblings for user in survey.users(half)]
        is_written = all(survey.names[user] in ("setitem", "copy") for user in writes)
        lasts.append(sorted(writes if is_written and writes else siblings))
    for ends in lasts:
        if ops := _back_to_one_tensor(survey, ends):
            names = [survey.names[op] for op in ops]
            sums = sum(name in ("add", "sub") for name in names)
            is_swapped = "neg" in names or "flip" in names or "roll" in names
            if (sums == 1 and is_swapped) or (sums == 2 and ("sub" in names or is_swapped)):
                return _rotary(_with_the_rest(survey, ops), _style(survey, ops))
    return None


def _back_to_one_tensor(survey: Survey, ends: list[int]) -> list[int]:
    """The operations from the one tensor that is turned up to `ends`, without the tables."""
    ops: set[int] = set()
    waiting = {(end, 0) for end in ends}
    while len(ops) < _MAX_OPS:
        op = max(waiting)[0]
        if survey.names[op] not in _ALLOWED or op in survey.holders:
            break
        ops.add(op)
        waiting = {outlet for outlet in waiting if outlet[0] != op}
        turned = _turned(survey, op)
        waiting.update([turned] if turned else survey.data(op))
        if len(waiting) <= 1:
            return sorted(ops)
    return []


def _with_the_rest(survey: Survey, ops: list[int]) -> list[int]:
    """Where only some features are turned, add the cut before and the join after."""
    last = ops[-1]
    while (user := survey.sole_user(last)) is not None and survey.names[user] in COPIES | {
        "flatten"
    }:
        last = user
    if user is None or survey.names[user] != "cat" or len(parts := survey.data(user)) != 2:
        return ops
    turned = [entry for entry in survey.entries(ops) if not _is_table(survey, entry)]
    others = [part for part in parts if part[0] != last]
    if not others or survey.before_moves(others[0]) != survey.before_moves(turned[0]):
        return ops
    for _, passed in survey.narrowings(user, _MAX_OPS + 8):
        return passed if survey.is_closed(passed, user) else ops
    return ops


def _style(survey: Survey, ops: list[int]) -> str:
    """Whether each feature is paired with its neighbour, or with one in the other half."""
    for op in ops:
        if survey.names[op] in SLICES and (cut := survey.moved(op)):
            if "::2" in survey.nodes[op].arguments or survey.shape(cut)[-1:] == (2,):
                return "pairs"
            if survey.shape(cut)[-1:] == (2 * survey.shape(op)[-1],):
                return "halves"
    return ""
