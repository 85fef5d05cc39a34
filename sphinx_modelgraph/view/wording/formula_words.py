"""The formula in the box of a stretch of arithmetic, and the symbols for its arrows."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from sphinx_modelgraph.analysis.formulas.asides import aside_symbol, is_aside, is_brief
from sphinx_modelgraph.analysis.formulas.definitions import Piece, definitions
from sphinx_modelgraph.analysis.formulas.expressions import Definition, variables
from sphinx_modelgraph.analysis.formulas.names import VariableNames, is_telling
from sphinx_modelgraph.analysis.formulas.notation import Notation
from sphinx_modelgraph.analysis.formulas.printing import Printer
from sphinx_modelgraph.analysis.formulas.reading import StepReader
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.program import Outlet, steps
from sphinx_modelgraph.typeset import Typeset, math_text, with_script
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import readers

_LONGEST = 44
_MOST_ASIDE_STEPS = 4
# How many nodes back to look for an earlier turn of a loop.
_TURN = 40


class Formula(NamedTuple):
    """The lines of a box. The last may have no left side, if its result has no name to tell."""

    lines: tuple[Typeset, ...]
    #: The tensors that it reads and does not define, and those that it defines by name.
    taken: dict[Outlet, Typeset]
    given: dict[Outlet, Typeset]
    definitions: Sequence[Definition]


class FormulaWriter:
    """Writes the formulas of one view. `symbols` is the option of that name."""

    def __init__(self, plumbing: Plumbing, symbols: Sequence[tuple[str, str]] = ()) -> None:
        self.plumbing, self._program, self._symbols = plumbing, plumbing.flow.program, symbols
        self._written: dict[frozenset[int], Formula] = {}
        #: What `formula_of` has found for each item.
        self.shown: dict[Item, Formula | None] = {}

    @cached_property
    def names(self) -> VariableNames:
        """The author's names."""
        return VariableNames(self._program)

    @cached_property
    def reader(self) -> StepReader:
        """The reader of single steps."""
        return StepReader(self.names)

    def notation(self) -> Notation:
        """A new set of symbols, none of which is taken."""
        return Notation(self._program, self._symbols)

    def formula(self, ops: Collection[int]) -> Formula:
        """The formula for some drawn operations, with the hidden ones that lead to them."""
        drawn = frozenset(op for op in ops if op not in self.plumbing.reasons)
        if drawn not in self._written:
            self._written[drawn] = self._write(drawn)
        return self._written[drawn]

    def _write(self, ops: frozenset[int]) -> Formula:
        program, names = self._program, self.names
        call = program.nodes[max(ops)].call_id

        def holds(op: int) -> bool:
            if op in ops or op not in self.plumbing.reasons:
                return op in ops
            if is_aside(self.plumbing, op):
                return is_brief(self.plumbing, names, op, _MOST_ASIDE_STEPS)
            # A hidden slice is written as one, unless the author has a name for it.
            return not (names.of((op, 0), call) and isinstance(program.steps[op], steps.Slice))

        piece = Piece(
            ends=self._ends(ops), holds=holds, name=lambda v: names.of(v, call), longest=_LONGEST
        )
        lines = definitions(self.reader, piece)
        defined = [result for line in lines for result in line.results]
        read = dict.fromkeys(v for line in lines for v in variables(line.expression))
        taken = [value for value in read if value not in defined]
        is_unnamed = len(piece.ends) == 1 and not self._is_worth_naming(piece.ends[0], call)
        if is_unnamed and lines and lines[-1].results == (piece.ends[0],):
            defined.pop()
        notation = self.notation()
        first = min(ops)
        wishes = {value: self._wish(notation, value, call, first) for value in [*taken, *defined]}
        notation.assign((value, wish) for value, wish in wishes.items() if wish)
        # A neutral letter must not pass for one of the author's variables.
        notation.reserve(names.in_call(call).values())
        notation.assign((value, wishes[value]) for value in taken)
        notation.reserve("x")
        notation.assign(wishes.items())
        symbols = notation.symbols
        printer = Printer(symbols.__getitem__)
        texts = [
            printer.line(line) if line.results[0] in defined else printer.latex(line.expression)
            for line in lines
        ]
        return Formula(
            tuple(map(math_text, texts)),
            {value: math_text(symbols[value]) for value in taken},
            {value: math_text(symbols[value]) for value in defined},
            lines,
        )

    def _ends(self, ops: frozenset[int]) -> list[Outlet]:
        """The results of `ops` that another drawn operation, or an output, reads."""
        plumbing, nodes = self.plumbing, self._program.nodes
        results = ((op, number) for op in ops for number in range(len(nodes[op].outputs)))
        needed = plumbing.needed.__getitem__
        ends = [each for each in results if any(map(needed, readers(plumbing, [each]) - ops))]
        return sorted(ends) or [(max(ops), 0)]

    def _is_worth_naming(self, value: Outlet, call: str) -> bool:
        name = self.names.of(value, call)
        is_letter = len(name.rstrip("_0123456789")) == 1 and name != "x"
        return is_telling(name) or is_letter or bool(self.notation().chosen(name))

    def _wish(self, notation: Notation, value: Outlet, call: str, first: int) -> str:
        """A value's symbol. A rebound name has a prime, in its own formula and in those after."""
        symbol = notation.preferred(value, self.names.of(value, call))
        if not symbol:
            return aside_symbol(self.plumbing, value)
        is_own = value[0] >= first or self._is_just_before(value[0], first)
        if is_own and self._is_worth_naming(value, call) and self.names.is_rebound(value, call):
            is_part = isinstance(self._program.steps[value[0]], steps.Slice)
            return symbol if is_part else with_script(symbol, "'")
        return symbol

    def _is_just_before(self, op: int, later: int) -> bool:
        """Whether `op` is arithmetic of the same call and turn of a loop as `later`."""
        nodes = self._program.nodes
        if nodes[op].call_id != nodes[later].call_id:
            return False
        place = nodes[later].call_id, nodes[later].source
        is_again = any((n.call_id, n.source) == place for n in nodes[max(op - _TURN, 0) : op + 1])
        return isinstance(self._program.steps[op], steps.Elementwise) and not is_again
