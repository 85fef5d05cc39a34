"""Words for the operands that no arrow brings: weights, masks, constants and numbers.

What is computed from them by hidden operations is written as a formula, so `x * log_std.exp()`
reads "× exp(log_std)". A formula that is too long becomes "f(log_std)".
"""

import re
from collections.abc import Callable, Sequence

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.formulas.expressions import (
    Applied,
    Expression,
    NamedOperation,
    Variable,
    substituted,
    variables,
)
from sphinx_modelgraph.analysis.formulas.printing import Printer
from sphinx_modelgraph.analysis.plumbing import Content, is_move, is_part
from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.program.steps import (
    WHOLE,
    Elementwise,
    Gather,
    Number,
    Opaque,
    Permute,
    Scatter,
    Slice,
)
from sphinx_modelgraph.typeset import math_text, upright, with_script
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.formula_words import FormulaWriter
from sphinx_modelgraph.view.wording.text import listed, shape_text, short_path

_LONGEST = 34
# A formula of more steps than this would be too long anyway.
_MOST_STEPS = 12
_SIGNS = {"add": "+", "sub": "−", "mul": "×", "div": "÷"}
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ORIGINAL = re.compile(r"parametrizations\.(\w+)\.original(\d*)")
_UNNAMED = "constant"


class Operands:
    """Says what items take besides the tensors that arrows bring them."""

    def __init__(self, writer: FormulaWriter) -> None:
        self.plumbing, self.flow, self._writer = writer.plumbing, writer.plumbing.flow, writer
        self._program, self._steps = self.flow.program, self.flow.program.steps

    def junction(self, item: Item) -> tuple[str, str]:
        """The title of a sum, product or concatenation, and the text beside it.

        For example ("×", "exp(log_std)"), ("1 −", ""), ("x²", "") or ("concat", "cls_token").
        """
        op = item.ops[0]
        step, here = self._steps[op], self.flow.nodes[op].module
        sign = junction_sign(step)
        if len(item.ops) == 1 and (alone := self._with_itself(op, sign)):
            return alone
        if len(item.ops) > 1 or not isinstance(step, Elementwise):
            others = self._asides(item.ops)
            if sign in "−÷" and len(self._sources(op)) == 1:
                # The trace is too old to tell `1 - x` from `x - 1`.
                others.insert(0, f"with {self.flow.nodes[op].arguments or 'a number'}")
            return sign, listed(others, 2)
        operands = self._program.operands[op]
        asides = {outlet: found for outlet in operands if (found := self._aside(outlet, here))}
        letters = {o: "abc"[number] for number, o in enumerate(operands) if o not in asides}
        whole = substituted(self._own_step(op), lambda each: asides.get(each.outlet, each))

        def symbol(outlet: Outlet) -> str:
            return letters.get(outlet) or upright(self._name(outlet, here))

        printer = Printer(symbol)
        if isinstance(whole, Applied) and whole.function in _SIGNS:
            sign, arrows = _SIGNS[whole.function], list(map(Variable, letters))
            sides = [side for side in whole.arguments if side not in arrows]
            if not sides:
                return sign, ""
            if len(sides) == 1 and letters.keys().isdisjoint(variables(sides[0])):
                beside = _set((printer.latex if sign == "+" else printer.factor)(sides[0]))
                is_first = sign in "−÷" and sides[0] is whole.arguments[0]
                return (beside + f" {sign}", "") if is_first else (sign, beside)
        # It also scales or rounds, or no arrow comes: only the whole formula is true.
        return _set(printer.latex(whole)), ""

    def operation(self, op: int) -> str:
        """The settings in the box of one operation that no module stands for."""
        node, step = self.flow.nodes[op], self._steps[op]
        if weights := self._weights(op):
            return f"weight {shape_text(self.flow.result(weights[0]))}"
        settings = re.sub(r"(, )?inplace=\w+", "", "" if node.opcode else node.arguments)
        if step.name in ("getitem", "setitem"):
            settings = str(math_text(self._index(op))) if isinstance(step, Slice | Scatter) else ""
            if isinstance(step, Scatter) and isinstance(step.source, Number):
                settings += f" = {step.source:.4g}"
        elif step.name == "pow" and isinstance(step, Elementwise):
            base = step.term.arguments[0]
            settings = f"{base:.4g} ^ x" if isinstance(base, Number) else settings
        return settings if len(settings) <= 20 else ""

    def weight_names(self, item: Item) -> list[str]:
        """The parameters that loose operations read, or else their buffers, as they read them."""
        learned = self._asides(item.ops, self._weights)
        if learned or not any(self.plumbing.stored[op] for op in item.ops):
            return learned
        return [text for text in self._asides(item.ops) if text != _UNNAMED]

    def computed_weights(self, item: Item) -> tuple[str, ...]:
        """A line for a layer that computes its weight before it uses it: "uses W ⊙ mask"."""
        ops = [op for op in item.ops if op not in self.plumbing.reasons]
        if len(ops) != 1 or self.plumbing.stored[ops[0]] is self.flow.stored[ops[0]]:
            return ()
        computed = self._asides(ops, lambda op: list(filter(self._is_computed, self._weights(op))))
        # A weight that is only divided by 1 is written as it is.
        computed = [text for text in computed if not text.isidentifier()]
        return ("uses " + listed(computed, 2),) if computed else ()

    def origin(self, item: Item) -> str:
        """Where the data comes from of a box or an output that no arrow reaches; "" if obvious."""
        flow, hidden = self.flow, self.plumbing.reasons
        if item.kind == "output":
            outlets = [o for op in item.ops for o in self._sources(op)] or item.results
            texts = (self._text(outlet, flow.nodes[outlet[0]].module) for outlet in outlets)
            text = listed(filter(None, texts), 2)
            return text and "= " + text
        first = next((op for op in item.ops if op not in hidden), None)
        if first is None or item.kind == "input" or item.family == "junction":
            return ""
        sources = self._sources(first)
        # A layer's own weights are no news.
        taken = [outlet for outlet in sources if not self._is_own_weight(outlet, item)]
        text = self._text(taken[0], item.path.rpartition(".")[0]) if taken else ""
        if not text or (item.kind == "op" and self._is_learned(taken[0])):
            return ""
        return "from " + ("a constant" if text == _UNNAMED else text)

    def _sources(self, op: int) -> list[Outlet]:
        """The tensors that a node takes, stored ones too, in the order of its arguments."""
        return [o for o in self._program.sources[op] if self.flow.nodes[o[0]].kind != "saved"]

    def _is_stored(self, index: int) -> bool:
        kind = self.flow.nodes[index].kind
        return kind in ("parameter", "buffer", "constant") and not self.flow.alarms(index)

    def _stored_behind(self, outlet: Outlet, kind: str) -> list[Node]:
        """The parameters or buffers from which hidden operations make a tensor that is not data."""
        index, plumbing = outlet[0], self.plumbing
        is_made = index in plumbing.reasons and plumbing.content[index] < Content.DATA
        nodes = (self.flow.nodes[each] for each in (plumbing.stored[index] if is_made else [index]))
        return [node for node in nodes if node.kind == kind]

    def _weights(self, op: int) -> list[Outlet]:
        """The learned operands of an operation, a matrix before its bias."""
        learned = filter(self._is_learned, self._sources(op))
        return sorted(learned, key=lambda outlet: -self._program.size(outlet))

    def _is_learned(self, outlet: Outlet) -> bool:
        return bool(self._stored_behind(outlet, "parameter"))

    def _is_own_weight(self, outlet: Outlet, item: Item) -> bool:
        held = self._stored_behind(outlet, "parameter")
        inside = bool(item.path) and all(n.name.startswith(f"{item.path}.") for n in held)
        return bool(held) and inside

    def _asides(
        self, ops: Sequence[int], taken: Callable[[int], list[Outlet]] | None = None
    ) -> list[str]:
        """Words for what the drawn ones of `ops` have `taken`, or else for all that they take."""
        texts = (
            self._text(outlet, self.flow.nodes[op].module)
            for op in ops
            if op not in self.plumbing.reasons
            for outlet in (taken or self._sources)(op)
        )
        return list(filter(None, texts))

    def _text(self, outlet: Outlet, here: str) -> str:
        """An operand as the module at `here` knows it; "" if an arrow says all about it."""
        aside = self._aside(outlet, here)
        return self._printed(aside, here) if aside else ""

    def _printed(self, aside: Expression, here: str) -> str:
        if isinstance(aside, Variable):
            return self._name(aside.outlet, here)
        return _set(Printer(lambda outlet: upright(self._name(outlet, here))).latex(aside))

    def _aside(self, outlet: Outlet, here: str) -> Expression | None:
        """How hidden operations make an operand that no arrow brings, if that is short enough."""
        index, content = outlet[0], self.plumbing.content[outlet[0]]
        if self._is_stored(index):
            return Variable(outlet)
        if index not in self.plumbing.reasons or content == Content.DATA:
            is_mask = content == Content.MASK and self.flow.nodes[index].kind == "input"
            return Variable(outlet) if is_mask else None
        if content == Content.INDICES and not self._is_computed(outlet):
            return None
        read: list[Outlet] = []

        def expanded(variable: Variable) -> Expression:
            value = self._viewed(variable.outlet)
            if len(read) > _MOST_STEPS or not self._is_computed(value):
                return Variable(value)
            read.append(value)
            return substituted(self._own_step(value[0], value[1]), expanded)

        formula = expanded(Variable(outlet))
        is_named = any(self._name(value, here) != _UNNAMED for value in variables(formula))
        is_short = len(read) <= _MOST_STEPS and len(self._printed(formula, here)) <= _LONGEST
        is_known = all(self._is_readable(op) for op, _ in read)
        return formula if is_named and is_short and is_known else Variable(outlet)

    def _is_readable(self, op: int) -> bool:
        """Whether the trace holds an operation's numbers, and no operand was written in parts."""
        step, sources = self._steps[op], self._sources(op)
        lacks_number = isinstance(step, Opaque) and step.kind == "arithmetic" and len(sources) == 1
        return sources == self._program.operands[op] and not lacks_number

    def _own_step(self, op: int, result: int = 0) -> Expression:
        """One operation, with a variable for each of its operands."""
        given = tuple(map(Variable, self._program.operands[op]))
        return self._writer.reader.applied_to((op, result), given)

    def _viewed(self, outlet: Outlet) -> Outlet:
        """The tensor of which `outlet` is a hidden reshape, cast or slice; else `outlet`."""
        while outlet[0] in self.plumbing.reasons and (sources := self._sources(outlet[0])):
            step = self._steps[outlet[0]]
            is_view = is_move(step) and not isinstance(step, Gather)
            if isinstance(step, Slice) and step.name == "getitem":
                # One entry of a weight, as in `w[0] * a + w[1] * b`, is not the whole of it.
                picked = [entry for entry in step.indices[0] if entry != WHOLE]
                is_view = not picked or not all(isinstance(entry, int) for entry in picked)
            if not (is_view or self.flow.nodes[outlet[0]].inert):
                break
            outlet = sources[0]
        return outlet

    def _is_computed(self, outlet: Outlet) -> bool:
        """Whether hidden operations do more than reshape, slice or cast to make a tensor."""
        op = self._viewed(outlet)[0]
        return op in self.plumbing.reasons and bool(self._sources(op))

    def _name(self, outlet: Outlet, here: str) -> str:
        """What stands for a tensor that is not written out."""
        index = outlet[0]
        node, content = self.flow.nodes[index], self.plumbing.content[index]
        if self._is_stored(index):
            return _stored_name(node, here)
        if index not in self.plumbing.reasons:
            return node.name if node.kind == "input" else "x"
        if self._steps[index].name == "arange":
            return "positions"
        stored = self._stored_behind(outlet, "parameter")
        if not stored and content in (Content.MASK, Content.INDICES):
            return "mask" if content == Content.MASK else "indices"
        stored = stored or self._stored_behind(outlet, "buffer")
        if not stored:
            return _UNNAMED
        if stored[0].kind == "buffer" and stored[0].module not in ("", here):
            # Rotary positions, say, go by the name of the module that made them.
            return stored[0].module.rpartition(".")[2]
        names = list(dict.fromkeys(_stored_name(node, here) for node in stored))
        shown = names if len(", ".join(names)) <= _LONGEST else [names[0], "…"]
        return f"f({', '.join(shown)})"

    def _with_itself(self, op: int, sign: str) -> tuple[str, str] | None:
        """The label of a junction whose operands are all one tensor, so that it has one arrow."""
        sources = self._sources(op)
        views = {outlet: self._view(outlet) for outlet in sources}
        wholes = {whole for whole, _ in views.values()}
        if len(sources) < 2 or len(wholes) > 1 or self._aside(wholes.pop(), ""):
            return None
        if len(sign) > 1:
            is_repeated = len(set(views.values())) == 1
            return sign, f"{len(sources)} copies" if is_repeated else "of its parts"
        printer = Printer(lambda outlet: views[outlet][1] if outlet in views else "x")
        return _set(printer.latex(self._own_step(op))), ""

    def _view(self, outlet: Outlet) -> tuple[Outlet, str]:
        """The drawn tensor of which `outlet` is a hidden view, and the LaTeX of that view of x."""
        flow, op, piece = self.flow, outlet[0], str(outlet[1] + 1)
        step, is_split = self._steps[op], len(flow.nodes[op].outputs) > 1
        is_data = self.plumbing.content[op] == Content.DATA
        if not (op in self.plumbing.reasons and is_data and len(flow.operands[op]) == 1):
            # The pieces of a split that is drawn come by one arrow too.
            return (
                ((op, 0), f"x_{{{piece}}}") if step.kind == "slice" and is_split else (outlet, "x")
            )
        (source,) = flow.operands[op]
        whole, latex = self._view(source)
        if isinstance(step, Permute):
            return whole, with_script(latex, "^", r"\top")
        if step.kind == "slice" and is_part(flow, outlet, source):
            return whole, with_script(latex, "_", piece) if is_split else latex + self._index(op)
        is_reshaped = step.kind == "pad" or flow.result(outlet).shape != flow.result(source).shape
        return whole, with_script(latex, "'") if is_reshaped and "'" not in latex else latex

    def _index(self, op: int) -> str:
        """The LaTeX of the square brackets of a slice or a write."""
        match self._own_step(op):
            case NamedOperation(Slice(indices=(index,)) | Scatter(index=index), _, given):
                return f"[{Printer(lambda _: 'i').index(index, given)}]"
        return r"[\dots]"


def operation_title(flow: Flow, op: int) -> str:
    """The name of an operation. Square brackets are a "slice", or with a tensor an "index"."""
    node, name = flow.nodes[op], flow.program.steps[op].name
    if name == "getitem":
        return "index" if len(flow.operands[op]) + len(flow.stored[op]) > 1 else "slice"
    if name == "setitem":
        return "write"
    return node.op if node.form == "backward" else node.op.strip("_")


def _set(latex: str) -> str:
    """A formula for a box. One that needs no script and no rare sign is set as words are."""
    text = math_text(latex)
    is_plain = all(not run.level and run.text.replace("−", "").isascii() for run in text.runs)
    return str(text) if is_plain else text


def _stored_name(node: Node, here: str) -> str:
    """The name of a weight, from the nearest module that holds both it and the module `here`."""
    if node.kind == "constant" or not node.name:
        return _UNNAMED
    while here and not node.name.startswith(f"{here}."):
        here = here.rpartition(".")[0]
    # A parametrization keeps the first part of "weight" as "parametrizations.weight.original0".
    name = _ORIGINAL.sub(lambda found: found[1] + found[2].translate(_SUBSCRIPTS), node.name)
    return short_path(name.removeprefix(f"{here}."), 24)
