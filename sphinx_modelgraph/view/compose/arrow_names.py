"""The author's names on arrows: the symbols of a formula, the parts of a split, and forks."""

import re
from collections.abc import Callable, Iterator, Sequence

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.formulas.names import is_telling
from sphinx_modelgraph.analysis.formulas.notation import name_symbol
from sphinx_modelgraph.program import steps
from sphinx_modelgraph.typeset import math_text
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import Level
from sphinx_modelgraph.view.wording.formula_boxes import formula_of
from sphinx_modelgraph.view.wording.formula_words import FormulaWriter
from sphinx_modelgraph.view.wording.labels import Labeller

_LONGEST_NAME = 20
# A name with a longer symbol than this stands as it is in the code.
_LONGEST_SYMBOL = 6


class ArrowNames:
    """Names what the arrows of one level carry. `makers` finds the items that make a tensor."""

    def __init__(
        self, level: Level, labeller: Labeller, makers: Callable[[Outlet], Sequence[Item]]
    ) -> None:
        self._level, self._labeller, self._makers = level, labeller, makers
        self._writer: FormulaWriter = labeller.formulas
        self._consumers = level.consumers()

    def symbols(self, item: Item) -> dict[Outlet, str] | None:
        """The symbols that arrows must bring to a formula; None if `item` shows no formula."""
        has_formulas = "formulas" in self._labeller.details
        formula = formula_of(item, self._writer) if has_formulas else None
        if formula is None:
            return None
        fed = {v: made[0] for v in formula.taken if len(made := self._makers(v)) == 1}
        return {
            value: formula.taken[value]
            for value, source in fed.items()
            if not self._shows(source, value, formula.taken[value])
            if len(fed) > 1 or self._is_split(source) or len(formula.taken[value]) > 1
        }

    def _shows(self, source: Item, value: Outlet, symbol: str) -> bool:
        """Whether the box at which an arrow starts has the symbol in it."""
        if source.is_pill:
            return source.path == str(symbol)
        formula = formula_of(source, self._writer)
        return formula is not None and formula.given.get(value) == symbol

    def names(self, item: Item) -> Iterator[tuple[Outlet, str]]:
        """The names that tell something of the tensors which `item` takes."""
        if item.is_pill or "names" not in self._labeller.details:
            return
        example, flow = item.first or item, self._labeller.flow
        call = flow.nodes[example.ops[0]].call_id
        for outlet in dict.fromkeys(example.entering):
            name = self._writer.names.seen_from(outlet, call)
            found = self._makers(outlet) if 0 < len(name) <= _LONGEST_NAME else ()
            if len(found) == 1 and self._tells(name, found[0], item):
                symbol = self._writer.notation().chosen(name) or name_symbol(name)
                text = math_text(symbol) if symbol else name
                yield outlet, text if len(text) <= _LONGEST_SYMBOL else name

    def _tells(self, name: str, source: Item, target: Item) -> bool:
        """Whether a name says what the boxes do not, at a place where the flow forks or meets."""
        if self._is_split(source):
            return name.isidentifier() and (is_telling(name) or name[-1].isdigit())
        is_fork = len(self._consumers[source]) > 1 or len(self._level.sources[target]) > 1
        if source.is_pill or target.family == "junction" or not (is_fork and is_telling(name)):
            return False
        box = self._labeller.box(source)
        said = f"{box.heading} {box.path}".lower()
        words = re.findall(r"[^\W\d_]+", name.lower())
        is_said = any(w[:3] in said if w[1:] else re.search(rf"(?<![a-z]){w}", said) for w in words)
        return not is_said and "=" not in box.heading

    def _is_split(self, item: Item) -> bool:
        return item.is_op and isinstance(
            self._labeller.flow.program.steps[item.ops[0]], steps.Slice
        )
