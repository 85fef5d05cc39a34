"""Which keys a query sees, and what is added to its scores."""

from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import words

_APPLYING = words("add sub masked_fill where baddbmm")
_FUSED = ("scaled_dot_product_attention", "multi_head_attention_forward")
_COMPARISONS = words("lt le gt ge")
_PRODUCTS = words("linear matmul einsum")
_MAX_STEPS = 80
_BLOCKING = -1e3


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


def sight_of(survey: Survey, ops: list[int], softmax: int, terms: list[int], keys: int) -> Sight:
    """For a core of these `ops`, whose scores are masked by, or added to, the tensors `terms`."""
    behind = _makers(survey, terms)
    recorded = [survey.nodes[op].facts for op in (*ops, *behind) if _masks(survey, op)]
    patterns = {facts["mask"] for facts in recorded if "mask" in facts}
    limits = [limit for facts in recorded if isinstance(limit := facts.get("keys"), int)]
    has_bias = any(survey.origins[op] is MadeFrom.LEARNED for op in behind) or any(
        _differs_by_head(survey, term) for term in terms
    )
    is_flagged = survey.call(softmax).get("is_causal", None) == "True"
    if survey.names[softmax] == _FUSED[0] and not is_flagged:
        is_flagged = "True" in survey.call(softmax).positional
    is_chosen = any(survey.names[op] == "topk" for op in behind)
    is_unread = any(_is_unread(survey, op) for op in behind)
    causal: bool | None = None
    if is_flagged or "causal" in patterns:
        causal = True
    elif "other" not in patterns and not is_chosen:
        is_open = all(_hides_no_order(survey, term) for term in terms)
        causal = False if patterns or is_open else None
    declared = survey.nodes[softmax].facts.get("window")
    window: int | None = None
    if limits:
        window = min(limits)
    elif causal and isinstance(declared, int) and declared >= keys:
        window = declared
    elif written := _written_window(survey, behind, keys):
        window = written if causal and written > 0 else None
    elif causal is not None and not (is_chosen or is_unread) and _notes_windows(survey):
        # A declared window that the mask could have shown, and did not, is not in use.
        is_refuted = isinstance(declared, int) and 0 < 2 * declared < keys
        window = 0 if declared is None or is_refuted else None
    return Sight(causal, window, has_bias and not is_chosen, is_chosen)


def _notes_windows(survey: Survey) -> bool:
    """Whether the tracer would have recorded a window that is longer than the run."""
    return survey.flow.graph.revision > 0 and survey.flow.graph.tracer == "eager"


def _is_unread(survey: Survey, op: int) -> bool:
    """Whether a node is a stored mask whose values the tracer could not see."""
    shape = survey.shape(op)
    if survey.nodes[op].kind not in ("buffer", "constant") or len(shape) < 2:
        return False
    is_square = shape[-1] == shape[-2] > 1 and not survey.dtype(op).startswith("int")
    return is_square and op not in survey.read_masks


def _masks(survey: Survey, op: int) -> bool:
    """Whether a pattern that an operation applies hides keys, and does not just pick a bias."""
    if survey.names[op] not in ("where", "masked_fill"):
        return True
    fills = [fill for at in (0, 1) if (fill := survey.call(op).number("value", at)) is not None]
    if fills:
        return min(fills) < _BLOCKING
    return "float" in survey.dtype(op) and any(survey.size(o) == 1 for o in survey.operands(op))


def terms_of(survey: Survey, ops: list[int], softmax: int) -> list[int]:
    """The makers of the masks and biases of a core."""
    inside, terms = set(ops), []
    for op in ops:
        name = survey.names[op]
        if name in _FUSED:
            terms += [maker for number, (maker, _) in survey.slots[op] if number > 2]
        elif name == "baddbmm":
            is_ignored = survey.call(op).number("beta", None) == 0
            terms += [] if is_ignored else [survey.operands(op)[0][0]]
        elif name in _APPLYING or name == "mul":
            others = [maker for maker, _ in survey.operands(op) if maker not in inside]
            others = [maker for maker in others if op < softmax or not survey.is_data(maker)]
            is_scale = name == "mul" and (
                len(others) == len(survey.operands(op))
                or all(survey.shape(other)[-1:] in ((), (1,)) for other in others)
            )
            terms += [] if is_scale else [maker for maker in others if survey.size(maker) > 1]
    return terms


def _makers(survey: Survey, terms: list[int]) -> list[int]:
    """The nodes from which masks and biases were made, short of the model's data."""
    found, todo = dict.fromkeys(terms), list(terms)
    while todo and len(found) < _MAX_STEPS:
        op = todo.pop(0)
        if survey.is_data(op) and survey.names[op] in ("linear", "matmul", "einsum", "topk"):
            continue
        # A condition that only picks between biases is no mask.
        picks = "float" in survey.dtype(op) and not _masks(survey, op)
        for maker, _ in survey.operands(op):
            if maker not in found and not (picks and survey.dtype(maker) == "bool"):
                found[maker] = None
                todo.append(maker)
    return list(found)


def _differs_by_head(survey: Survey, term: int) -> bool:
    """Whether a term is a bias that no parameter made, as ALiBi's slopes are."""
    shape = survey.shape(survey.before_moves((term, 0)))
    is_float = "float" in survey.dtype(term)
    if not is_float or len(shape) < 3 or survey.is_data(term):
        return False
    return any(survey.names[op] == "pow" for op in _makers(survey, [term]))


def _hides_no_order(survey: Survey, term: int) -> bool:
    """Whether a term cannot make attention causal: it is the same for all queries, or learned."""
    op = survey.before_moves((term, 0))[0]
    if survey.shape(term)[-2:-1] in ((), (1,)):
        return True
    if survey.origins[term] is not MadeFrom.LEARNED:
        return _is_made_of_products(survey, term)
    for _ in range(_MAX_STEPS):
        operands = survey.operands(op)
        if survey.names[op] in _APPLYING and any(
            survey.origins[maker] is not MadeFrom.LEARNED for maker, _ in operands
        ):
            return False
        learned = [maker for maker, _ in operands if survey.origins[maker] is MadeFrom.LEARNED]
        if not learned or survey.names[op] in ("linear", "embedding"):
            break
        op = learned[0]
    return True


def _is_made_of_products(survey: Survey, term: int) -> bool:
    """Whether a term only rearranges products of the data, as scores of relative positions do."""
    todo = [term]
    for op in todo:
        name = survey.names[op]
        if name in ("zeros", "new_zeros") or (survey.is_data(op) and name in _PRODUCTS):
            continue
        is_step = survey.is_move(op) or name in ("add", "cat", "gather", "index_select")
        if len(todo) > _MAX_STEPS or not (is_step and survey.is_data(op)):
            return False
        todo += [m for m, _ in survey.operands(op) if not survey.dtype(m).startswith("int")]
    return True


def _written_window(survey: Survey, behind: list[int], keys: int) -> int:
    """The window in the arithmetic of a causal mask, where it is too long to show in the run.

    It is 0 if there is none, and -1 if there may be one.
    """
    found = set()
    for op in behind:
        name, call = survey.names[op], survey.call(op)
        if name in ("triu", "tril") and (diagonal := call.number("diagonal") or 0) <= 1 - keys:
            found.add(int(-diagonal) + (name == "triu"))
        elif name in _COMPARISONS and len(survey.shape(op)) > 1:
            found.add(_compared_distance(survey, op, keys))
        elif name in ("floor_divide", "floordiv", "div") and survey.dtype(op).startswith("int"):
            # The tokens may attend within chunks that are longer than the run.
            found.add(-1 if (call.number("other") or 0) >= keys else 0)
    found.discard(0)
    return found.pop() if len(found) == 1 else -1 if found else 0


def _compared_distance(survey: Survey, op: int, keys: int) -> int:
    """The window in `query - key < N` or `key > query - N`, or in their opposites."""
    name, operands = survey.names[op], survey.operands(op)
    if len(operands) == 1:
        limit = int(survey.call(op).number("other") or 0)
        if abs(limit) < keys - 1:
            return 0
        is_distance = survey.names[survey.before_moves(operands[0])[0]] in ("sub", "abs")
        return limit + (name in ("le", "gt")) if is_distance and limit > 0 else -1
    for side, operand in enumerate(operands):
        maker = survey.before_moves(operand)[0]
        if survey.names[maker] in ("add", "sub") and len(survey.operands(maker)) == 1:
            shift = int(survey.call(maker).number("other") or 0)
            if abs(shift) >= keys - 1:
                lowers_right = (side == 1) == ((survey.names[maker] == "sub") == (shift > 0))
                return abs(shift) + (name in (("ge", "lt") if lowers_right else ("le", "gt")))
    return 0
