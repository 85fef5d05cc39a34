"""The lines of a selection as LaTeX and as text, and the list of their symbols."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from sphinx_modelgraph.analysis.formulas.expressions import (
    Expression,
    Named,
    NamedOperation,
    walk,
)
from sphinx_modelgraph.analysis.formulas.printing import CAUSAL_MASK, Printer
from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.program import Origin, Outlet, steps
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.typeset import function_name, read_math
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.equation_list import Equation, Equations, Meaning
from sphinx_modelgraph.view.equations.lettering import Lettering, indexed
from sphinx_modelgraph.view.equations.repeats import IndexedRepeat
from sphinx_modelgraph.view.equations.selection import INDICES, Selection, selected
from sphinx_modelgraph.view.wording.text import printable, shape_text

_MOST_LINES = 300
_ROLES = ("Inputs", "Outputs", "Learned", "Fixed", "Noise", "Values", "Not written out", "Also")
_NEIGHBOURS = "N(i)"


def equations_of(graph: Graph, view: ViewOptions) -> Equations:
    """The equations of a run, or of the part of it that `view` has in focus."""
    if graph.tracer == "autograd":
        raise ViewError(
            "An autograd trace holds no arguments, so it has no equations. Use the eager tracer."
        )
    # Equations write masks, slices and reshapes in their own way, whatever a figure would show.
    depth = 99 if view.depth == "all" else view.depth
    context = ViewContext(graph, replace(view, show=(), hide=(), depth=depth))
    selection = selected(context, context.outline.root)
    if len(selection.lines) > _MOST_LINES:
        raise ViewError(
            f"The model has {len(selection.lines):,} equations, and the limit is {_MOST_LINES}. "
            "Choose a part with the option 'focus', or shut some with 'collapse'."
        )
    writer = EquationWriter(selection)
    lines = writer.lines()
    notes = tuple(note.message for note in graph.notes if note.kind != "uncounted")
    is_noted = "notes" not in view.hide
    return Equations(lines, writer.meanings(), notes if is_noted else (), tuple(context.warnings))


class EquationWriter:
    """Writes one selection. Unless `is_display`, its LaTeX is that for a line of text."""

    def __init__(self, selection: Selection, is_display: bool = True) -> None:
        self._is_display = is_display
        self._selection, self._program = selection, selection.names.program
        self._lettering = Lettering(selection)
        self._sizes: dict[int, str] = {}
        #: For each class of layers, the path and the qualifier of each that is written.
        self._layers: dict[str, dict[str, str]] = defaultdict(dict)
        written = sorted(part.outlet for part in self._parts() if isinstance(part, Named))
        for unit in filter(None, map(selection.units.get, written)):
            if unit.path:
                self._layers[unit.name][unit.path] = unit.qualifier
        #: Each symbol that has been written, with its value.
        self._seen: dict[str, Outlet] = {}

    def lines(self) -> tuple[Equation, ...]:
        """Every equation."""
        placed = [*self._starts(), *self._definitions(), *self._noise(), *self._attention_layers()]
        return tuple(equation for _, equation in sorted(placed, key=lambda pair: pair[0]))

    def _equation(
        self, left: str, right: Expression, within: Sequence[IndexedRepeat], end: str = ""
    ) -> Equation:
        symbol = partial(self._symbol, within=within)

        def latex(is_display: bool) -> str:
            printer = Printer(symbol, is_display, self._size, self._function)
            return f"{left} = {printer.latex(right)}{end}"

        inline = latex(False)
        return Equation(latex(True) if self._is_display else inline, read_math(inline).text)

    def _symbol(self, outlet: Outlet, within: Sequence[IndexedRepeat]) -> str:
        symbol, value = self._lettering.symbol(outlet, within), self._selection.names.value(outlet)
        for repeat in self._selection.repeats:
            if value in repeat.picked:
                self._symbol(repeat.picked[value][0], within)
            is_written = value in repeat.written.makes and any(repeat is each for each in within)
            if value in repeat.turns and not is_written:
                return symbol  # It is listed once, with the letter that counts the turns.
        self._seen.setdefault(symbol, outlet)
        return symbol

    def _size(self, size: int) -> str:
        if size not in self._sizes:
            self._sizes[size] = self._lettering.free_symbol("d")
        return self._sizes[size]

    def _function(self, named: Named) -> str:
        """Layers of one class have a subscript: a short word of their path, or else a number."""
        unit = self._selection.units.get(named.outlet)
        script = named.qualifier
        if unit and unit.path:
            scripts = self._layers[unit.name]
            is_apt = len(set(scripts.values())) == len(scripts) and not re.search(
                ",.*,", "|".join(scripts.values())
            )
            script = scripts[unit.path] if is_apt else str([*scripts].index(unit.path) + 1)
            script = script if len(scripts) > 1 else ""
        return function_name(named.name) + (f"_{{{script}}}" if script else "")

    def _definitions(self) -> Iterator[tuple[float, Equation]]:
        for line in self._selection.lines:
            op = line.results[0][0]
            within = self._lettering.repeats_at(op)
            left = Printer(partial(self._symbol, within=within)).results(line)
            counted = (r for r in within if not {*r.carried, *r.leaving}.isdisjoint(line.results))
            ranges = "".join(rf", \quad {_range(repeat)}" for repeat in counted)
            yield op, self._equation(left, line.expression, within, ranges)

    def _starts(self) -> Iterator[tuple[float, Equation]]:
        """`h₀ = …` for each repeat whose first value has a symbol of its own, or is a number."""
        reader = self._selection.writer.reader
        for repeat in self._selection.repeats:
            first = min(repeat.written.ops)
            within = [outer for outer in self._lettering.repeats_at(first) if outer is not repeat]
            for carried, start in repeat.carried.items():
                if self._lettering.starts.get(start, (None, None))[1] != carried:
                    left = indexed(self._lettering.stem(carried), repeat, "0")
                    yield first - 0.5, self._equation(left, reader.value(start), within)

    def _noise(self) -> Iterator[tuple[float, Equation]]:
        for symbol, (op, _) in list(self._seen.items()):
            step = self._program.steps[op]
            if isinstance(step, steps.Create) and step.function in ("normal", "uniform"):
                first, second = (f"{setting:g}" for setting in step.settings)
                law = f"U({first}, {second})"
                if step.function == "normal":
                    law = f"N({first}, {second}{'' if second == '1' else '^{2}'})"
                text = read_math(rf"{symbol} \sim {law}").text
                yield op, Equation(rf"{symbol} \sim \mathcal{{{law[0]}}}{law[1:]}", text)

    def _attention_layers(self) -> Iterator[tuple[float, Equation]]:
        """What torch's `MultiheadAttention` computes, since it runs as one operation."""
        for part in self._parts():
            step = self._program.steps[part.outlet[0]] if isinstance(part, Named) else None
            if isinstance(part, Named) and isinstance(step, steps.AttentionLayer):
                width = self._size(self._program.shape(part.outlet)[-1] // step.heads)
                mask = " + M" if step.mask is not None or step.is_causal else ""
                latex = (
                    rf"\mathrm{{head}}_{{i}} = \operatorname{{softmax}}(Q_{{i}}\,K_{{i}}^{{\top}}/"
                    rf"\sqrt{{{width}}}{mask})\,V_{{i}}, \quad i = 1, \dots, {step.heads}"
                )
                yield part.outlet[0] - 0.25, _plain(latex)
                return

    def _parts(self) -> Iterator[Expression]:
        return (part for line in self._selection.lines for part in walk(line.expression))

    def meanings(self) -> tuple[Meaning, ...]:
        """The symbols that `lines` wrote, by their role, and those of one shape together."""
        found: dict[str, dict[str, list[Equation]]] = {role: defaultdict(list) for role in _ROLES}
        for symbol, outlet in self._seen.items():
            shape = printable(shape_text(self._program.result(outlet)))
            found[self._role(outlet)][shape].append(_plain(symbol))
        others = found["Also"]
        for size, symbol in self._sizes.items():
            others[str(size)].append(_plain(symbol))
        for part in self._parts():
            step = self._program.steps[part.outlet[0]] if isinstance(part, Named) else None
            if isinstance(part, NamedOperation) and part.end:
                others["the nodes j that have an edge to node i"] = [_plain(_NEIGHBOURS)]
            elif isinstance(part, NamedOperation) and getattr(part.step, "is_causal", False):
                others["0 for a position and those before it, else −∞"] = [_plain(CAUSAL_MASK)]
            elif isinstance(step, steps.AttentionLayer):
                words = "the projected arguments of multi-head attention, which projects its heads"
                others[words] = [_plain(f"{letter}_{{i}}") for letter in "QKV"]
        return tuple(
            Meaning(role, tuple((tuple(symbols), words) for words, symbols in entries.items()))
            for role, entries in found.items()
            if entries
        )

    def _role(self, outlet: Outlet) -> str:
        selection, value = self._selection, self._selection.names.value(outlet)
        node = self._program.nodes[value[0]]
        for role, ends in (("Inputs", selection.inputs), ("Outputs", selection.outputs)):
            if any(selection.names.value(end) == value for end in ends):
                return role
        if node.kind != "op":
            return {"parameter": "Learned", "input": "Inputs"}.get(node.kind, "Fixed")
        if any(value in line.results for line in selection.lines) or any(
            value in r.picked for r in selection.repeats
        ):
            return "Values"
        if self._program.steps[value[0]].kind == "noise":
            return "Noise"
        varies = self._program.origins[value[0]] & ~Origin.STORED.value
        return "Not written out" if varies else "Fixed"


def _range(repeat: IndexedRepeat) -> str:
    count = len(repeat.members)
    numbers = ", ".join(map(str, range(1, count + 1))) if count <= 3 else rf"1, \dots, {count}"
    return f"{INDICES[repeat.kind]} = {numbers}"


def _plain(latex: str) -> Equation:
    return Equation(latex, read_math(latex).text)
