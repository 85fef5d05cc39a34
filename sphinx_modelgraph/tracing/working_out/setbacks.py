"""What a failed trial shows: which inputs are to blame, and what the code expected of them."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from torch import Tensor, nn

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.tracing.attempts import RunFailed
from sphinx_modelgraph.tracing.recording.labels import shape_of
from sphinx_modelgraph.tracing.working_out.statements import Statement, statements_of
from sphinx_modelgraph.tracing.working_out.trials import InputTrial

_MOST_OPERANDS = 8
_RANK_IN_MESSAGE = re.compile(
    r"len\(dims\) = (\d)"
    r"|(?:expected|must be|must have|should be|expects)\D{0,24}(\d)[ -]?(?:D\b|dim)",
    re.IGNORECASE,
)
_AXES_IN_MESSAGE = re.compile(r"[(\[]((?:'?[A-Za-z_\d*]+'?, ?)+'?[A-Za-z_\d]+'?)[)\]]")
#: One axis of a pattern such as "b c (h p1) (w p2) -> …".
_PATTERN_AXIS = re.compile(r"\(\s*(\w+)[^()]*\)|(\w+)")


class ExpectedAxes(NamedTuple):
    """The code took a tensor of `rank` axes, which came from `slots`, for one with these axes."""

    words: tuple[str, ...]
    rank: int
    slots: frozenset[str]
    #: The code unpacked the shape, so no other number of axes will do.
    is_unpacked: bool = False


class Setback(NamedTuple):
    """How a trial failed. It holds no tensor of the run."""

    message: str
    #: The number of operations that ran first.
    progress: int
    #: The innermost module that was running, and the shape of the first tensor that it got.
    layer: nn.Module | None = None
    shape: tuple[int, ...] = ()
    #: The same input might work with real weights.
    may_need_weights: bool = False
    #: The slots that the failing code's tensors came from, the likeliest culprit first.
    blamed: tuple[str, ...] = ()
    #: The variables that were None in the failing statements, the innermost first.
    absent: tuple[str, ...] = ()
    #: Each slot or absent variable in which the code looked for a key, with the key if needed.
    keys: tuple[tuple[str, str], ...] = ()
    expected: tuple[ExpectedAxes, ...] = ()
    #: Sizes that had to be equal, for an operation or for the model's own check.
    unequal: tuple[tuple[int, int], ...] = ()


def setback_of(error: RunFailed | TraceError, trial: InputTrial) -> Setback:
    """Read the failure of `trial`, while its traceback still holds the model's variables."""
    cause = error.__cause__
    if not isinstance(error, RunFailed) or error.site is None or cause is None:
        return Setback(str(cause or error), 0)
    statements, site = statements_of(cause), error.site
    suspects = _suspects(statements, trial)
    return Setback(
        str(cause),
        site.progress,
        site.layer,
        site.shapes[0] if site.shapes else (),
        # torch raises RuntimeError for what it cannot do without weights; a model's checks do not.
        may_need_weights=not error.certain and isinstance(cause, RuntimeError),
        blamed=_blamed(suspects, trial),
        absent=() if _is_about_sizes(cause, trial) else _absent(statements),
        keys=tuple(dict.fromkeys(key for each in statements[:2] for key in _keys(each, trial))),
        expected=tuple(_expected(str(cause), statements, suspects, trial)),
        unequal=(
            *_mismatched(trial.failed_operands, str(cause)),
            *(pair for each in statements[:2] for pair in _unequal(each)),
        ),
    )


def _suspects(statements: Sequence[Statement], trial: InputTrial) -> list[Tensor]:
    """The operands of the failed operation, or else the tensors of the innermost statement."""
    groups = [trial.failed_operands, *(list(each.variables().values()) for each in statements)]
    for values in groups:
        listed = [item for value in values for item in (value if type(value) is list else [value])]
        if found := [item for item in listed if isinstance(item, Tensor) and trial.origins(item)]:
            return found
    return []


def _blamed(suspects: Sequence[Tensor], trial: InputTrial) -> tuple[str, ...]:
    """A tensor that came from few inputs says most. Later inputs are guessed with less to go by."""
    order = list(trial.guess.forms)[::-1]
    groups = sorted((trial.origins(tensor) for tensor in reversed(suspects)), key=len)
    return tuple(dict.fromkeys(slot for group in groups for slot in order if slot in group))


def _is_about_sizes(error: BaseException, trial: InputTrial) -> bool:
    return bool(trial.failed_operands) and isinstance(error, RuntimeError | IndexError)


def _absent(statements: Sequence[Statement]) -> tuple[str, ...]:
    variables = [each.variables() for each in statements]
    if not any(value is None for each in variables[:2] for value in each.values()):
        return ()
    return tuple(dict.fromkeys(k for each in variables for k, v in each.items() if v is None))


def _keys(statement: Statement, trial: InputTrial) -> Iterator[tuple[str, str]]:
    """The keys in `data["image"]`, `data.get("image")` and `"image" in data`."""
    for node in statement.nodes():
        match node:
            case (
                ast.Subscript(value=owner, slice=key)
                | ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[key, *_])
                | ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[owner])
            ):
                container, word = statement.value(owner), statement.value(key)
                slot = ast.unparse(owner) if container is None else trial.slot_of(container)
                # To ask whether a tensor has a key only shows that it should have been a dict.
                is_needed = isinstance(container, dict) or isinstance(node, ast.Subscript)
                if slot and isinstance(word, str):
                    yield slot, word if is_needed else ""


def _expected(
    message: str, statements: Sequence[Statement], suspects: Sequence[Tensor], trial: InputTrial
) -> Iterator[ExpectedAxes]:
    def about(tensor: object, words: Sequence[str]) -> Iterator[ExpectedAxes]:
        if isinstance(tensor, Tensor) and (slots := trial.origins(tensor)):
            yield ExpectedAxes(tuple(words), tensor.dim(), slots)

    for statement in statements[:1] if not trial.failed_operands else ():
        for tensor, words in _unpacked_shapes(statement):
            yield from (each._replace(is_unpacked=True) for each in about(tensor, words))
    if "number of dimensions" in message.lower():
        for tensor, other in permutations(trial.failed_operands[:_MOST_OPERANDS], 2):
            yield from about(tensor, ["_"] * other.dim()) if tensor.dim() > other.dim() else ()
    for tensor in suspects[:1]:
        if pattern := re.search(r'"([\w ()]+)->', message):
            words = [group or word for group, word in _PATTERN_AXIS.findall(pattern[1])]
            yield from about(tensor, words) if len(words) != tensor.dim() else ()
        for listed in _AXES_IN_MESSAGE.findall(message):
            if not all(word.isdecimal() for word in re.findall(r"\w+", listed)):
                yield from about(tensor, re.findall(r"[\w*]+", listed))
        ranks = [int(one or other) for one, other in _RANK_IN_MESSAGE.findall(message)]
        for rank in [*ranks, *(rank for each in statements[:2] for rank in _ranks(each))]:
            yield from about(tensor, ["_"] * rank) if rank != tensor.dim() else ()


def _unpacked_shapes(statement: Statement) -> Iterator[tuple[object, list[str]]]:
    """The tensor and the words of `batch, channels, height, width = x.shape`."""
    match statement.parts:
        case [ast.Assign(targets=[ast.Tuple(elts=targets)], value=value)]:
            sized = value.func if isinstance(value, ast.Call) else value
            if isinstance(sized, ast.Attribute) and sized.attr in ("shape", "size"):
                yield statement.value(sized.value), [ast.unparse(each) for each in targets]


def _ranks(statement: Statement) -> Iterator[int]:
    """The numbers that `x.ndim` or `len(x.shape)` is compared with."""
    for left, _, right in statement.comparisons():
        if re.search(r"\.ndim$|\.dim\(\)$|^len\(.*\.(shape|size\(\))\)$", ast.unparse(left)):
            value = statement.value(right)
            allowed = value if isinstance(value, tuple) else (value,)
            yield from (rank for rank in allowed if type(rank) is int)


def _mismatched(operands: Sequence[Tensor], message: str) -> list[tuple[int, int]]:
    """Sizes that meet when shapes are aligned on the right, if the error mentions both."""
    numbers = set(map(int, re.findall(r"\d{1,12}", message))) - {0, 1}
    shapes = [shape_of(tensor)[::-1] for tensor in operands[:_MOST_OPERANDS]]
    pairs = (pair for shape in shapes[1:] for pair in zip(shapes[0], shape, strict=False))
    return list(dict.fromkeys(p for p in pairs if p[0] != p[1] and numbers.issuperset(p)))


def _unequal(statement: Statement) -> Iterator[tuple[int, int]]:
    for left, relation, right in statement.comparisons():
        if isinstance(relation, ast.Eq | ast.NotEq) and not any(_ranks(statement)):
            one, other = statement.value(left), statement.value(right)
            are_shapes = isinstance(one, tuple) and isinstance(other, tuple)
            for pair in zip(one, other, strict=False) if are_shapes else [(one, other)]:
                if all(type(size) is int and size > 0 for size in pair) and pair[0] != pair[1]:
                    yield pair
