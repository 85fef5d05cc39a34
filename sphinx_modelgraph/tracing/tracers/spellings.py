"""How a node spells its function and its arguments. Equal calls are spelled once."""

from typing import Any

from msgspec import Struct
from torch import Tensor

from sphinx_modelgraph.graph.arguments import UNKNOWN
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.labels import arguments_text
from sphinx_modelgraph.tracing.recording.symbols import function_symbol
from sphinx_modelgraph.tracing.recording.typed_arguments import typed_arguments
from sphinx_modelgraph.tracing.running.arguments import Signature
from sphinx_modelgraph.tracing.running.operations import Operation, Role


class Spelling(Struct, frozen=True):
    """The fields of a Node that do not depend on its tensors."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    text: str
    symbol: str
    #: The function may be given functions, which it runs out of our sight.
    is_higher_order: bool


class Spellings:
    """The spellings of one run. Their symbols are added to `draft`."""

    def __init__(self, draft: GraphDraft) -> None:
        self._draft = draft
        self._known: dict[Any, Spelling] = {}

    def of(self, op: Operation, args: Any, kwargs: Any, signature: Signature) -> Spelling:
        """The spelling of a call."""
        key = (op.function, op.name, signature.form)
        if signature.reusable and (known := self._known.get(key)):
            return known
        spelling = Spelling(
            *typed_arguments(_as_computed(op, args), kwargs),
            arguments_text(_shown(op, args), kwargs),
            self._draft.add_symbol(function_symbol(op.function, op.name, op.form)),
            isinstance(op.function, internals.HigherOrderOperator),
        )
        if signature.reusable:
            self._known[key] = spelling
        return spelling


def _shown(op: Operation, args: Any) -> Any:
    """The arguments worth keeping: a tensor's data may be long, and may be the dummies'."""
    return args[1:] if op.role == Role.IMPORT and not isinstance(args[0], int | float) else args


def _as_computed(op: Operation, args: Any) -> Any:
    """The arguments in the order of the formula: torch runs `1 - x` as `x.__rsub__(1)`."""
    if op.reflected and len(args) > 1:
        return args[1], args[0], *args[2:]
    if len(shown := _shown(op, args)) < len(args) and not isinstance(args[0], Tensor):
        return UNKNOWN, *shown
    return args
