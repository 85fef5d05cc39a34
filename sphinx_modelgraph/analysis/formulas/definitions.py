"""Joins the steps of a piece of a run into lines of mathematics.

A value gets a line of its own if it is needed outside the piece, if it is used twice, or where a
line would grow too long; a long line breaks at a name of the author's if it can.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from sphinx_modelgraph.analysis.formulas.expressions import (
    Applied,
    Constant,
    Definition,
    Expression,
    Moved,
    Named,
    NamedOperation,
    Variable,
    substituted,
    unmoved,
    variables,
    walk,
)
from sphinx_modelgraph.analysis.formulas.names import is_telling
from sphinx_modelgraph.analysis.formulas.reading import StepReader
from sphinx_modelgraph.program import Outlet, steps

_MOST_PARTS = 9
# A value that has no name and is no longer than this is written again where it is used again.
_SHORT = 9
# A line may be longer by this factor, where it could not break at a telling name.
_SLACK = 1.25


class Unit(NamedTuple):
    """Operations that are written as one function, by the name of their layer or block."""

    name: str
    qualifier: str
    operands: tuple[Outlet, ...]
    results: tuple[Outlet, ...]
    #: The module whose weights it has, or "".
    path: str = ""


class Piece(Struct, frozen=True, kw_only=True):
    """What to write."""

    #: The results to define.
    ends: Sequence[Outlet]
    #: Whether an operation is written out. The results of others are variables.
    holds: Callable[[int], bool]
    #: The name that the author gave a value, or "".
    name: Callable[[Outlet], str]
    #: About how many characters a line may have.
    longest: int
    #: The units, by each of their results.
    units: Mapping[Outlet, Unit] = {}
    #: Values that get a line in any case, and values that stay variables.
    kept: Collection[Outlet] = ()
    stops: Collection[Outlet] = ()
    #: Whether the last value to have a telling name gets a line.
    keeps_names: bool = False


def definitions(reader: StepReader, piece: Piece) -> list[Definition]:
    """The lines for a piece, in running order."""
    return _Lines(reader, piece).written()


class _Lines:
    def __init__(self, reader: StepReader, piece: Piece) -> None:
        self._reader, self._piece, self._program = reader, piece, reader.program
        self._stops = piece.stops
        #: The step behind each value, with a variable for each operand.
        self._steps: dict[Outlet, Definition] = {}
        self._uses: Counter[Outlet] = Counter()
        #: Values whose name goes on to what is made of them, as in `x = f(x)`.
        self._rebound: set[Outlet] = set()
        ends = [v for end in piece.ends for v in variables(reader.value(end, self._stops))]
        todo = list(ends)
        while todo:
            value = todo.pop()
            if value not in self._steps and (definition := self._read(value)):
                self._steps.update(dict.fromkeys(definition.results, definition))
                todo += (used := variables(definition.expression))
                self._uses.update(used)
                name = piece.name(value)
                self._rebound.update(each for each in used if piece.name(each) == name)
        self._own_line = {*ends, *piece.kept}
        self._lengths: dict[Outlet, int] = {}

    def _read(self, value: Outlet) -> Definition | None:
        reader, program, op = self._reader, self._program, value[0]
        if value in self._piece.stops:
            return None
        if unit := self._piece.units.get(value):
            given = tuple(reader.value(operand, self._stops) for operand in unit.operands)
            return Definition(
                unit.results, Named(unit.name, unit.results[0], given, unit.qualifier)
            )
        step = program.steps[op]
        if program.nodes[op].kind != "op" or not self._piece.holds(op) or not program.sources[op]:
            return None
        results = tuple((op, number) for number in range(len(program.nodes[op].outputs)))
        if isinstance(step, steps.Slice) and self._is_split(step, results):
            return Definition(results, reader.value(program.operands[op][0], self._stops), True)
        expression = reader.expression(value, self._stops)
        return Definition(results if isinstance(expression, Named) else (value,), expression)

    def _is_split(self, step: steps.Slice, parts: Sequence[Outlet]) -> bool:
        """Whether parts are defined together, as `[a, b] = x`, and not each as `x₀` and `x₁`."""
        names = {self._piece.name(part) for part in parts}
        is_cut = not any(isinstance(entry, int) for entry in step.indices[0])
        return 1 < len(parts) <= _MOST_PARTS and (is_cut or len(names) == len(parts))

    def written(self) -> list[Definition]:
        values = sorted(self._steps)
        for value in values:
            self._decide(value)
        whole: dict[Outlet, Expression] = {}
        lines = []
        for value in values:
            definition = self._steps[value]
            if value != definition.results[0]:
                continue
            expression = substituted(definition.expression, lambda v: whole.get(v.outlet, v))
            if value in self._own_line:
                lines.append(definition._replace(expression=expression))
            else:
                whole[value] = expression
        return lines

    def _decide(self, value: Outlet) -> None:
        """Give `value` a line if it needs one, and as many of those inside it as make it fit."""
        piece, definition = self._piece, self._steps[value]
        while (length := self._length(value)) > piece.longest:
            # A line that leaves next to nothing behind gains no room.
            inner = [each for each in self._inlined(value) if length - self._lengths[each] > _SHORT]
            large = [each for each in inner if self._lengths[each] > max(_SHORT, length / 3)]
            named = [each for each in large if piece.name(each)]
            telling = [each for each in named if is_telling(piece.name(each))]
            longest = max(telling or named or inner, key=self._lengths.__getitem__, default=None)
            is_nearly = length < piece.longest * _SLACK and not telling
            if longest is None or self._lengths[longest] <= _SHORT or is_nearly:
                break
            self._own_line.add(longest)
            for each in sorted(self._inlined(value)):
                self._lengths[each] = self._length(each)
        self._lengths[value] = length
        name, is_shared = piece.name(value), self._uses[value] > 1
        if _is_lookup(definition.expression):
            return
        if (
            len(definition.results) > 1
            or (is_shared and (name or length > _SHORT))
            or (piece.keeps_names and is_telling(name) and value not in self._rebound)
        ):
            self._own_line.update(definition.results)

    def _inlined(self, value: Outlet) -> list[Outlet]:
        """The values, at any depth, that are written inside the expression for `value`."""
        found: dict[Outlet, None] = {}
        for used in variables(self._steps[value].expression):
            if used in self._steps and used not in self._own_line and used not in found:
                found |= dict.fromkeys([used, *self._inlined(used)])
        return list(found)

    def _length(self, value: Outlet) -> int:
        return sum(map(self._own_length, walk(self._steps[value].expression)))

    def _own_length(self, part: Expression) -> int:
        """About how many characters one node of an expression takes."""
        match part:
            case Variable(outlet) if outlet in self._lengths and outlet not in self._own_line:
                return self._lengths[outlet]
            case Variable(outlet):
                name = self._piece.name(outlet)
                return max(2, min(len(name), 14)) if is_telling(name) else 2
            case Constant(number):
                return len(str(number).removesuffix(".0"))
            case Moved(mark=mark):
                return min(len(mark), 2) * 2
            case Applied(function) if function not in ("add", "sub", "mul", "div", "pow", "neg"):
                return 3 if function in ("sigmoid", "sqrt") else len(function) + 2
            case Named(name):
                return len(name) + 3
            case NamedOperation(step):
                return {"attention": 22, "reduction": 7, "softmax": 9, "scatter": 7}.get(
                    step.kind, 3
                )
        return 3


def _is_lookup(expression: Expression) -> bool:
    """Whether an expression is `x_j`, which is as short as any name for it."""
    if not (isinstance(expression, NamedOperation) and isinstance(expression.step, steps.Gather)):
        return False
    table = unmoved(expression.arguments[expression.step.table])
    return bool(expression.end) and isinstance(table, Variable)
