"""Which keys a query would see in a run of any length.

The numbers show the pattern of this run. A window that is longer than the run shows in a stored
mask, in an attribute of the module, or in the arithmetic that made the mask.
"""

from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import reached
from sphinx_modelgraph.analysis.mechanisms.attending.weights import Weights
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.graph.model import BLOCKING_SCORE
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import Contract, Elementwise, Opaque, Term

_MAX_STEPS = 80
#: Stands for a window of which there are signs, but whose size is not known.
_UNCERTAIN = -1


class Sight(NamedTuple):
    """What the run established. None stands for what it did not."""

    causal: bool | None = None
    #: The most keys that a query sees, or 0 for all.
    window: int | None = None
    has_bias: bool = False
    #: Whether the best keys for each query were picked first, and the others hidden.
    is_sparse: bool = False

    def with_unknown_limit(self) -> "Sight":
        """The same, without the claim that a query sees all keys."""
        return self._replace(window=self.window or None)


def sight_of(
    survey: Survey, ops: list[int], softmax: int, terms: list[Outlet], weights: Weights, keys: int
) -> Sight:
    """For a core of these `ops`, which takes the masks and biases `terms`, and `keys` keys."""
    behind = _makers(survey, [maker for maker, _ in terms])
    is_sparse = weights.is_sparse or any(survey.names[op] == "topk" for op in (*ops, *behind))
    is_unread = not all(_is_harmless(survey, term) for term in weights.unknown)
    causal, window = weights.seen
    if is_sparse or is_unread:
        causal, window = causal or None, None
    elif window == 0:
        window = _longer_window(survey, [*ops, *behind], softmax, keys)
        window = None if window == _UNCERTAIN or (window and not causal) else window
    has_bias = weights.has_bias or any(_has_slopes(survey, term) for term in weights.unknown)
    return Sight(causal, window, has_bias and not is_sparse, is_sparse)


def _is_harmless(survey: Survey, term: Outlet) -> bool:
    """Whether a term cannot hide a key from some queries only: it is learned, or a padding mask."""
    if survey.shape(term)[-2:-1] in ((), (1,)) or survey.shape(term)[-1] == 1:
        return True
    todo = [term[0]]
    for op in todo:
        step = survey.steps[op]
        if step.kind in ("noise", "product", "conv") or survey.nodes[op].kind == "parameter":
            continue
        if step.kind == "constant" and step.name not in ("full", "full_like", "new_full"):
            continue
        if not step.name or "float" not in survey.dtype(op) or len(todo) > _MAX_STEPS:
            return False
        # Whole numbers only pick from a table of biases.
        makers = [m for m, _ in survey.operands(op) if not survey.dtype(m).startswith("int")]
        if _picks_a_bias(survey, op) or step.kind == "gather" or step.name == "getitem":
            makers = [maker for maker in makers if survey.dtype(maker) != "bool"]
        todo += makers
    return True


def _has_slopes(survey: Survey, term: Outlet) -> bool:
    """Whether a term is a bias with a fixed factor for each head, as ALiBi's is."""
    if "float" not in survey.dtype(term) or survey.is_data(term[0]):
        return False
    products = (op for op in _makers(survey, [term[0]]) if survey.names[op] == "mul")
    factors = (factor for op in products for factor in survey.operands(op))
    return any(
        survey.long_axes(factor) == 1 and survey.shape(factor)[-1] == 1
        for factor in factors
        if "float" in survey.dtype(factor) and not survey.is_given(factor[0])
    )


def _picks_a_bias(survey: Survey, op: int) -> bool:
    """Whether an operation is a `where` that chooses among numbers, none of which hides a key."""
    step = survey.steps[op]
    if not isinstance(step, Elementwise) or step.term.function != "where":
        return False
    for choice in step.term.arguments[1:]:
        if isinstance(choice, Operand):
            if survey.size(survey.program.operands[op][choice.number]) == 1:
                return False
        elif not isinstance(choice, int | float) or choice < BLOCKING_SCORE:
            return False
    return "float" in survey.dtype(op)


def _makers(survey: Survey, terms: list[int]) -> list[int]:
    """The nodes from which masks and biases were made, short of the model's data."""

    def makers(op: int) -> list[int]:
        is_end = isinstance(survey.steps[op], Contract) or survey.names[op] == "topk"
        if is_end and survey.is_data(op):
            return []
        picks = _picks_a_bias(survey, op)
        return [m for m, _ in survey.operands(op) if not (picks and survey.dtype(m) == "bool")]

    return reached(terms, makers, _MAX_STEPS)


def _longer_window(survey: Survey, behind: list[int], softmax: int, keys: int) -> int:
    """The window of a core in whose run no limit showed. It is 0 if there is none."""
    stored = {_stored_window(survey, op, behind) for op in behind} - {0}
    declared = survey.nodes[softmax].facts.get("window")
    if not stored and isinstance(declared, int) and declared >= keys:
        return declared
    found = stored or {_written_window(survey, op, keys) for op in behind} - {0}
    if found:
        return found.pop() if len(found) == 1 else _UNCERTAIN
    # A declared window that the mask could have shown, and did not, is not in use.
    is_refuted = isinstance(declared, int) and 0 < 2 * declared < keys
    looks_for_one = survey.program.graph.tracer == "eager"
    return 0 if looks_for_one and (declared is None or is_refuted) else _UNCERTAIN


def _stored_window(survey: Survey, op: int, behind: list[int]) -> int:
    """The window in the whole of a stored mask, of which the run may have used a corner."""
    shape = survey.shape(op)
    if survey.nodes[op].kind not in ("buffer", "constant") or len(shape) < 2:
        return 0
    if not shape[-1] == shape[-2] > 1 or survey.dtype(op).startswith("int"):
        return 0
    for user in behind:
        for mask in survey.nodes[user].masks:
            if survey.program.operands[user][mask.operand][0] != op:
                continue
            if mask.is_by_diagonal and len(mask.runs) < 3:
                return 0
            ends_at_own_key = len(mask.runs) == 3 and sum(mask.runs[:2]) == shape[-1]
            return mask.runs[1] if mask.is_by_diagonal and ends_at_own_key else _UNCERTAIN
    return _UNCERTAIN


def _written_window(survey: Survey, op: int, keys: int) -> int:
    """The window in one operation of a causal mask's arithmetic."""
    step = survey.steps[op]
    if isinstance(step, Opaque) and step.name in ("triu", "tril") and step.settings:
        diagonal = step.settings[0]
        if isinstance(diagonal, int) and diagonal <= 1 - keys:
            return (step.name == "triu") - diagonal
    if not isinstance(step, Elementwise):
        return 0
    if step.term.function in ("lt", "le", "gt", "ge") and len(survey.shape(op)) > 1:
        return _compared_distance(survey, op, step.term, keys)
    # The tokens may attend within chunks that are longer than the run.
    is_chunk = step.term.function == "floor_divide" and survey.dtype(op).startswith("int")
    return _UNCERTAIN if is_chunk and _number_in(step.term) >= keys else 0


def _number_in(term: Term) -> int:
    """The number on the right of an operation, or 0. An infinite one sets no limit."""
    last = term.arguments[-1]
    return int(last) if isinstance(last, int | float) and abs(last) < 2**62 else 0


def _compared_distance(survey: Survey, op: int, term: Term, keys: int) -> int:
    """The window in `query - key < N` or `key > query - N`, or in their opposites."""
    makers = [survey.before_moves(operand)[0] for operand in survey.program.operands[op]]
    if len(makers) == 1:
        limit = _number_in(term)
        if abs(limit) < keys - 1:
            return 0
        is_distance = survey.names[makers[0]] in ("sub", "abs") and limit > 0
        return limit + (term.function in ("le", "gt")) if is_distance else _UNCERTAIN
    for side, maker in enumerate(makers):
        step = survey.steps[maker]
        if isinstance(step, Elementwise) and step.term.function in ("add", "sub"):
            shift = _number_in(step.term) * (-1 if step.term.function == "sub" else 1)
            if shift and abs(shift) >= keys - 1:
                lowers_right = (side == 1) == (shift < 0)
                return abs(shift) + (
                    term.function in (("ge", "lt") if lowers_right else ("le", "gt"))
                )
    return 0
