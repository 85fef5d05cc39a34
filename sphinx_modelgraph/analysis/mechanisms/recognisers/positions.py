"""Positions that are added to the tokens, from a learned table or from sines and cosines."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.features import feature_axes
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.factors import COPIES, factors_of

STAGE = Stage.STACK
_MAX_STEPS = 32


def candidates(survey: Survey) -> list[int]:
    """The sums with a term that is no data, or that was looked up."""
    sums = (op for op in survey.named("add") if op not in survey.holders and survey.is_data(op))
    return [op for op in sums if any(_may_be_table(survey, t) for t in survey.operands(op))]


def recognise(survey: Survey, total: int) -> Iterator[Mechanism]:
    """The table has a row for each token, and does not depend on what the tokens say."""
    terms = survey.program.operands[total]
    for tokens, table in (terms, terms[::-1]) if len(terms) == 2 else ():
        is_table = _may_be_table(survey, table) and survey.is_data(tokens[0])
        how = (
            is_table
            and not _is_input_of_layer(survey, table)
            and _has_a_row_for_each(survey, total, tokens, table)
            and _made(survey, total, table)
        )
        if how:
            ops = survey.between([survey.before_moves(table)[0]], [total])
            is_own = ops and survey.names[ops[0]] == "embedding" and survey.is_closed(ops, total)
            yield Mechanism(
                kind="positions",
                ops=ops if is_own else [total],
                title=f"Add {how} positions",
                family="embedding",
                facts={"table": how},
            )
            return


def _may_be_table(survey: Survey, term: Outlet) -> bool:
    return not survey.is_data(term[0]) or survey.names[survey.before_moves(term)[0]] == "embedding"


def _is_input_of_layer(survey: Survey, table: Outlet) -> bool:
    """Learned latents are read by a layer, and adding them after it is a skip connection."""
    users = survey.program.users[table[0]]
    layers = (
        user for user in users if survey.flow.family(survey.nodes[user]) in ("norm", "linear")
    )
    return any(survey.program.operands[layer][:1] == [table] for layer in layers)


def _has_a_row_for_each(survey: Survey, total: int, tokens: Outlet, table: Outlet) -> bool:
    """Whether the table varies along an axis that is neither the features nor the batch."""
    shape = survey.shape(total)
    if len(shape) < 3 or survey.long_axes(table) < 2 or survey.shape(table)[-1] != shape[-1]:
        return False
    if any(survey.role(user) == "softmax" for user in survey.after_moves(total)):
        return False
    axes = factors_of(survey.program, table, survey.is_move)
    varying = {
        at - len(axes) + len(shape)
        for at, axis in enumerate(axes)
        if any(f.source != COPIES for f in axis)
    }
    features = feature_axes(survey, tokens) if len(survey.shape(tokens)) == len(shape) else None
    rows = varying - (features or {len(shape) - 1})
    # Tokens may come before the batch, and are then taken to be the longer axis.
    return len(varying) > 1 and bool(rows - {0} or (rows and shape[0] >= shape[1]))


def _made(survey: Survey, total: int, table: Outlet) -> str:
    """ "learned", "sinusoidal" or "fixed", or "" if it is no table of positions."""
    maker = survey.before_moves(table)[0]
    is_lookup = survey.names[maker] == "embedding"
    terms = [term for term in survey.operands(total) if not survey.is_data(term[0])]
    ops = [maker] if is_lookup else cone(survey, terms, bool, _MAX_STEPS).ops
    if is_lookup and not _counts_tokens(survey, maker):
        return ""
    names = {survey.names[op] for op in ops}
    if survey.nodes[total].facts.get("table") == "sinusoidal" or {"sin", "cos"} <= names:
        return "sinusoidal"
    weights = [weight for op in [*ops, total] for weight in survey.flow.weights_used(op)]
    stored = [node for op in [*ops, total] for node in survey.flow.stored[op]]
    is_only_resized = all(
        survey.is_move(op) or survey.names[op] in ("cat", "stack", "interpolate", "mul")
        for op in ops
        if survey.origins[op] is MadeFrom.LEARNED and not is_lookup
    )
    # A bias that was spread over the tokens has one long axis.
    has_rows = is_lookup or any(survey.long_axes(node) > 1 for node in stored)
    if not (weights and is_only_resized and has_rows):
        return ""
    is_any_trained = any(weight.trainable for weight in survey.flow.weights.values())
    return "fixed" if is_any_trained and not any(w.trainable for w in weights) else "learned"


def _counts_tokens(survey: Survey, lookup: int) -> bool:
    """Whether an embedding's indices count the tokens. Those of token types, say, do not."""
    indices = next((o for o in survey.operands(lookup) if "int" in survey.dtype(o)), None)
    if indices is None:
        return False
    if (values := survey.cutter.constant(indices)) is not None:
        return len(set(values.flat)) == max(values.shape[-1:], default=0) > 1
    op = survey.before_moves(indices)[0]
    while survey.names[op] in ("add", "sub", "mul", "masked_fill", "clamp"):
        op = survey.before_moves(survey.operands(op)[0])[0]
    rows = [survey.shape(table)[0] for table in survey.flow.stored[lookup] if table != op]
    is_stored_count = survey.nodes[op].kind == "buffer" and rows == [survey.size(op)]
    return is_stored_count or survey.names[op] in ("arange", "cumsum", "linspace")
