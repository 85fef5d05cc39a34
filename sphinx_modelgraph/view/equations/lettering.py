"""The symbols of a model's equations, with the indices of stacks and loops."""

import re
from collections.abc import Sequence

from sphinx_modelgraph.analysis.formulas.asides import aside_symbol
from sphinx_modelgraph.analysis.formulas.expressions import variables
from sphinx_modelgraph.analysis.formulas.names import is_telling
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.typeset import with_script
from sphinx_modelgraph.view.equations.repeats import IndexedRepeat
from sphinx_modelgraph.view.equations.selection import INDICES, Selection

# In a loop the index says what these endings of a name do.
_TURN_WORDS = re.compile(r"(?<=[^\W_])_(t|i|new|next|prev)$|^(new|next|prev)_(?=[^\W_])")
_STATES = "hzsuv"


class Lettering:
    """Gives each value of a selection its symbol."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self._value = selection, selection.names.value
        self._program, self._repeats = selection.names.program, selection.repeats
        self._notation = selection.writer.notation()
        self._inputs = {self._value(o): name for o, name in selection.inputs.items()}
        self._outputs = {self._value(o): name for o, name in selection.outputs.items()}
        #: Values that are simply called `h₀`, each with its repeat and the value that is `h`.
        self.starts: dict[Outlet, tuple[IndexedRepeat, Outlet]] = {}
        for repeat in self._repeats:
            for carried, start in repeat.carried.items():
                if self._may_be_renamed(start, carried):
                    self.starts[start] = repeat, carried
        values: dict[Outlet, None] = {}
        for line in selection.lines:
            values |= dict.fromkeys(map(self._value, [*variables(line.expression), *line.results]))
        for repeat in self._repeats:
            values |= dict.fromkeys([*repeat.carried.values(), *repeat.carried])
        self._assign(sorted({self._stem(value) for value in values}))

    def _may_be_renamed(self, start: Outlet, carried: Outlet) -> bool:
        if start in self.starts or any(start in repeat.turns for repeat in self._repeats):
            return False
        if start in self._inputs:
            return self._inputs[start].rstrip("_0") == self._selection.name(carried)
        is_defined = any(start in line.results for line in self._selection.lines)
        return is_defined and start not in self._selection.letters

    def _stem(self, value: Outlet) -> Outlet:
        """The value whose symbol `value` shares, but for an index."""
        if value in self.starts:
            return self._stem(self.starts[value][1])
        for repeat in self._repeats:
            if value in repeat.picked:
                return self._stem(repeat.picked[value][0])
            value = repeat.turns.get(value, (0, value))[1]
        return value

    def _assign(self, values: Sequence[Outlet]) -> None:
        notation = self._notation
        notation.reserve(INDICES[repeat.kind] for repeat in self._repeats)
        wishes = {value: self._wish(value) for value in values}
        carried = [self._stem(value) for repeat in self._repeats for value in repeat.carried]
        notation.assign((v, wishes[v]) for v in values if v in self._inputs and wishes[v])
        for value in carried:
            if not is_telling(self._selection.name(value)) and not self._chosen(value):
                letters = (wishes[value], *_STATES)
                wishes[value] = next((s for s in letters if s and notation.is_free(s)), "h")
            notation.assign([(value, wishes[value])])
        notation.assign((value, wish) for value, wish in wishes.items() if wish)
        notation.reserve("xy")
        notation.assign(wishes.items())

    def _chosen(self, value: Outlet) -> str:
        return self._notation.chosen(self._inputs.get(value) or self._selection.name(value))

    def _wish(self, value: Outlet) -> str:
        selection = self._selection
        name = self._inputs.get(value) or selection.name(value)
        if value in self._outputs and not is_telling(name):
            key = self._outputs[value].rpartition(".")[2]
            name = key if is_telling(key) else name
        if value in selection.letters and not self._chosen(value) and value not in self._inputs:
            return selection.letters[value]
        if any(value in repeat.turns for repeat in self._repeats) and not self._chosen(value):
            name = _TURN_WORDS.sub("", name)
        wish = self._notation.preferred(value, name) or aside_symbol(
            selection.context.plumbing, value
        )
        if value in self._inputs:
            return wish or "x"
        return wish or ("y" if value in self._outputs else "")

    def repeats_at(self, op: int) -> list[IndexedRepeat]:
        """The repeats whose written turn holds an operation."""
        return [repeat for repeat in self._repeats if op in repeat.written.ops]

    def stem(self, outlet: Outlet) -> str:
        """A value's symbol with no index."""
        return self._notation.symbols[self._stem(self._value(outlet))]

    def symbol(self, outlet: Outlet, within: Sequence[IndexedRepeat] = ()) -> str:
        """A value's symbol in a line that lies `within` some repeats."""
        value, symbol = self._value(outlet), self.stem(outlet)
        if value in self.starts:
            return indexed(symbol, self.starts[value][0], "0")
        for repeat in self._repeats:
            letter, is_inside = INDICES[repeat.kind], any(repeat is each for each in within)
            if value in repeat.picked:
                source, first, stride = repeat.picked[value]
                # Entries are counted from 1 here, as the turns are.
                index = (
                    f"{letter}+{first}".removesuffix("+0")
                    if stride > 0
                    else f"{first + 2}-{letter}"
                )
                return with_script(self.symbol(source, within), "_", index)
            if value in repeat.own:
                symbol = indexed(symbol, repeat, letter)
            elif value in repeat.turns:
                number, value = repeat.turns[value]
                if not is_inside:
                    symbol = indexed(symbol, repeat, str(number + 1))
                elif repeat.kind != "stack" or value in repeat.carried or value in repeat.leaving:
                    symbol = indexed(symbol, repeat, letter if number else f"{letter}-1")
        return symbol

    def free_symbol(self, wish: str) -> str:
        """A symbol for something that is no tensor, such as the width of a head."""
        return self._notation.take(wish)


def indexed(symbol: str, repeat: IndexedRepeat, index: str) -> str:
    """`h` at one turn: a layer's number is raised and in brackets, and a time is lowered."""
    if repeat.kind == "stack":
        return with_script(symbol, "^", f"({index})")
    return with_script(symbol, "_", index)
