"""Positions that are added to the tokens, from a learned table or from sines and cosines."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed, varying_axes
from sphinx_modelgraph.analysis.mechanisms.features import feature_axes, token_axes
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import Opaque, Window

STAGE = Stage.STACK
_MAX_STEPS = 48


def candidates(survey: Survey) -> list[int]:
    """The sums with a term that is no data, or that was looked up."""
    sums = (op for op in survey.named("add") if op not in survey.holders and survey.is_data(op))
    return [op for op in sums if any(_may_be_table(survey, t) for t in survey.operands(op))]


def recognise(survey: Survey, total: int) -> Iterator[Mechanism]:
    """The table has a row for each token, and does not depend on what the tokens say."""
    for tokens, table in permutations(survey.program.operands[total], 2):
        if not (_may_be_table(survey, table) and _fits(survey, total, tokens, table)):
            continue
        lookup = survey.before_moves(table)[0]
        ops = _making(survey, table, lookup)
        if (how := _made(survey, total, ops)) and _has_a_row_for_each(survey, total, tokens, ops):
            own = survey.between([lookup], [total])
            is_own = survey.names[lookup] == "embedding" and survey.is_closed(own, total)
            yield Mechanism(
                kind="positions",
                ops=own if is_own else [total],
                title=f"Add {how} positions",
                family="embedding",
                facts={"table": how.split()[0]},
            )
            return


def _may_be_table(survey: Survey, term: Outlet) -> bool:
    return not survey.is_data(term[0]) or survey.names[survey.before_moves(term)[0]] == "embedding"


def _making(survey: Survey, table: Outlet, lookup: int) -> list[int]:
    return cone(survey, [table], lambda op: op >= lookup or not survey.is_data(op), _MAX_STEPS).ops


def _fits(survey: Survey, total: int, tokens: Outlet, table: Outlet) -> bool:
    """False for a bias, a term of scores or of mixing weights, and latents that a layer reads."""
    if len(survey.shape(total)) < 3 or survey.long_axes(table) < 2 or not survey.is_data(tokens[0]):
        return False
    if survey.size(tokens) < survey.size(total):
        return False
    readers = (op for op in survey.program.users[table[0]] if survey.operands(op)[0] == table)
    is_read = any(survey.flow.family(survey.nodes[op]) in ("norm", "linear") for op in readers)
    uses = survey.after_moves(total)
    weighs = [op for op in uses if survey.steps[op].kind == "product" and survey.data(op)[1:]]
    is_scores = any(survey.role(op) == "softmax" for op in uses) or (weighs and weighs == uses)
    return not (is_read or is_scores) and survey.shape(table)[-1] == survey.shape(total)[-1]


def _made(survey: Survey, total: int, ops: list[int]) -> str:
    """How `ops` make the table: "learned" or "fixed" if they read weights, then "sinusoidal" if
    they make waves. It is "" for a table that is made in another way."""
    if survey.nodes[total].facts.get("table") == "sinusoidal":
        return "sinusoidal"
    weights = [weight for op in [*ops, total] for weight in survey.flow.weights_used(op)]
    is_any_trained = any(weight.trainable for weight in survey.flow.weights.values())
    learned = "fixed" if is_any_trained and not any(w.trainable for w in weights) else "learned"
    waves = [op for op in ops if survey.names[op] in ("sin", "cos")]
    if len({survey.names[op] for op in waves}) == 2:
        # The waves are set side by side. They do not meet, as they do in a tangent.
        uses = (use for op in waves for use in survey.after_moves(op) if use in ops)
        if not all(survey.steps[use].kind in ("join", "scatter") for use in uses):
            return ""
        return f"{learned} sinusoidal" if weights else "sinusoidal"
    is_only_resized = all(
        survey.steps[op].kind in ("gather", "join", "resample")
        or survey.is_move(op)
        or survey.names[op] == "mul"
        for op in ops
        if survey.origins[op] is MadeFrom.LEARNED
    )
    return learned if weights and is_only_resized else ""


def _has_a_row_for_each(survey: Survey, total: int, tokens: Outlet, ops: list[int]) -> bool:
    shape = survey.shape(total)
    features = feature_axes(survey, tokens) if len(survey.shape(tokens)) == len(shape) else None
    # What cannot be worked out, such as an interpolated table, is taken to be any numbers.
    ops = [op for op in ops if not isinstance(survey.steps[op], Opaque | Window)]
    # A buffer with an index for each row of the table counts them. One of token types does not.
    stored = [(node, 0) for op in ops for node in survey.flow.stored[op]]
    rows = {survey.shape(table)[:1] for table in stored if "float" in survey.dtype(table)}
    counts = [t for t in stored if "int" in survey.dtype(t) and (survey.size(t),) in rows]
    axes = frozenset(token_axes(shape, features))
    given = [tokens, *counts]
    return bool(
        confirmed(survey, _tells_places, [*ops, total], given, [(total, 0)], axes, len(given))
    )


def _tells_places(trial: Trial, axes: frozenset[int], known: int) -> bool:
    """Where all tokens say the same, the sum still differs from each token to every other."""
    counts = [np.arange(each.size).reshape(each.shape) for each in trial.inputs[1:known]]
    # 1 is what a mask has for a token that is there, but is also a usual id for padding.
    for word in (1, 7):
        rest = [each if each.dtype.kind in "fc" else word for each in trial.inputs[known:]]
        table = trial(0, *counts, *rest)
        places = sorted(varying_axes(table) & axes)
        for axis in places if varying_axes(table) - axes else ():
            rows = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
            if len(set(rows @ np.cos(np.arange(rows.shape[1])))) == len(rows):
                return agree(trial(1, *counts, *rest), table + 1)
    return False
