"""Words for the operands that no arrow brings: weights, masks, constants and numbers.

What is computed from them by hidden operations is written as a formula, so `x * log_std.exp()`
reads "× exp(log_std)". A formula that is too long becomes "f(log_std)".
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.plumbing import Content, Plumbing, is_move, is_part
from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.steps import Elementwise, Gather, Number, Permute, Term
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.text import listed, shape_text, short_path, shortened

_LONGEST = 34
# A formula of more steps than this would be too long anyway.
_MOST_STEPS = 12
_INFIX = {
    **{"add": "+", "sub": "−", "mul": "×", "div": "÷", "pow": "^", "matmul": "@"},
    **{"eq": "=", "ne": "≠", "lt": "<", "le": "≤", "gt": ">", "ge": "≥"},
}
_PREFIX = {"neg": "−", "not": "not "}
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ORIGINAL = re.compile(r"parametrizations\.(\w+)\.original(\d*)")
_UNNAMED = "constant"


class _Text(NamedTuple):
    """A formula. It is compound if it needs brackets inside another."""

    text: str
    is_compound: bool = False
    #: More than a reshape, slice or cast lies between it and the tensors that it names.
    is_computed: bool = False

    @property
    def closed(self) -> str:
        return f"({self.text})" if self.is_compound else self.text


class Operands:
    """Says what items take besides the tensors that arrows bring them."""

    def __init__(self, plumbing: Plumbing) -> None:
        self.plumbing, self.flow = plumbing, plumbing.flow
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
            others = [text.text for text in self._asides(item.ops)]
            if sign in "−÷" and len(self._sources(op)) == 1:
                # The trace is too old to tell `1 - x` from `x - 1`.
                others.insert(0, f"with {self.flow.nodes[op].arguments or 'a number'}")
            return sign, listed(others, 2)
        operands = self._program.operands[op]

        def aside(number: int) -> _Text | None:
            return self._aside(operands[number], here)

        sides = [_written(part, aside) for part in step.term.arguments]
        is_plain = _INFIX.get(step.term.function) == sign and not any(
            side is None and isinstance(part, Term)
            for side, part in zip(sides, step.term.arguments, strict=True)
        )
        if all(sides) or not is_plain:
            # It also scales or rounds, or no arrow comes: only the whole formula is true.
            whole = _written(step.term, lambda number: aside(number) or _Text("abc"[number]))
            return whole.text if whole else sign, ""
        first, second = sides
        if first and sign in "−÷":
            return f"{first.closed} {sign}", ""
        other = first or second
        return sign, "" if not other else other.text if sign == "+" else other.closed

    def operation(self, op: int) -> tuple[str, str]:
        """The title and the settings of the box for one operation that no module stands for."""
        node, step = self.flow.nodes[op], self._steps[op]
        title = operation_title(self.flow, op)
        if weights := self._weights(op):
            return title, f"weight {shape_text(self.flow.result(weights[0]))}"
        settings = re.sub(r"(, )?inplace=\w+", "", "" if node.opcode else node.arguments)
        if step.name in ("getitem", "setitem"):
            settings = _index_text(node) if title != "index" else ""
        elif step.name == "pow" and isinstance(step, Elementwise):
            base = step.term.arguments[0]
            settings = f"{base:.4g} ^ x" if isinstance(base, Number) else settings
        return title, settings if len(settings) <= 20 else ""

    def weight_names(self, item: Item) -> list[str]:
        """The parameters that loose operations read, or else their buffers, as they read them."""
        learned = self._asides(item.ops, only_learned=True)
        if learned or not any(self.plumbing.stored[op] for op in item.ops):
            return [term.text for term in learned]
        return [term.text for term in self._asides(item.ops) if term.text != _UNNAMED]

    def computed_weights(self, item: Item) -> tuple[str, ...]:
        """A line for a layer that computes its weight before it uses it: "uses W × mask"."""
        ops = [op for op in item.ops if op not in self.plumbing.reasons]
        is_prepared = len(ops) == 1 and self.plumbing.stored[ops[0]] is not self.flow.stored[ops[0]]
        terms = self._asides(ops, only_learned=True) if is_prepared else []
        computed = [term.text for term in terms if term.is_computed]
        return (f"uses {listed(computed, 2)}",) if computed else ()

    def origin(self, item: Item) -> str:
        """Where the data comes from of a box or an output that no arrow reaches; "" if obvious."""
        flow, hidden = self.flow, self.plumbing.reasons
        if item.kind == "output":
            outlets = [o for op in item.ops for o in self._sources(op)] or item.results
            terms = (self._aside(outlet, flow.nodes[outlet[0]].module) for outlet in outlets)
            text = listed((term.text for term in terms if term), 2)
            return text and f"= {text}"
        first = next((op for op in item.ops if op not in hidden), None)
        if first is None or item.kind == "input" or item.family == "junction":
            return ""
        sources = self._sources(first)
        # A layer's own weights are no news.
        taken = [outlet for outlet in sources if not self._is_own_weight(outlet, item)]
        term = self._aside(taken[0], item.path.rpartition(".")[0]) if taken else None
        if term is None or (item.kind == "op" and self._is_learned(taken[0])):
            return ""
        return f"from {'a constant' if term.text == _UNNAMED else term.text}"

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

    def _asides(self, ops: Sequence[int], only_learned: bool = False) -> list[_Text]:
        terms = (
            self._aside(outlet, self.flow.nodes[op].module)
            for op in ops
            if op not in self.plumbing.reasons
            for outlet in (self._weights(op) if only_learned else self._sources(op))
        )
        return [term for term in terms if term]

    def _aside(self, outlet: Outlet, here: str) -> _Text | None:
        """An operand as the module at `here` knows it; None if an arrow says all about it."""
        index, plumbing = outlet[0], self.plumbing
        content = plumbing.content[index]
        if self._is_stored(index):
            return _Text(_stored_name(self.flow.nodes[index], here))
        if index not in plumbing.reasons or content == Content.DATA:
            is_mask = content == Content.MASK and self.flow.nodes[index].kind == "input"
            return _Text("mask") if is_mask else None
        term = self._formula(outlet, here, _MOST_STEPS)
        if content == Content.INDICES and not self._is_learned(outlet):
            return None if term and not term.is_computed else term or _Text("indices")
        return term or self._summary(outlet, here)

    def _summary(self, outlet: Outlet, here: str) -> _Text:
        """What stands for a formula that is too long to write out."""
        stored = self._stored_behind(outlet, "parameter")
        if not stored and self.plumbing.content[outlet[0]] == Content.MASK:
            return _Text("mask")
        stored = stored or self._stored_behind(outlet, "buffer")
        if not stored:
            return _Text(_UNNAMED)
        if stored[0].kind == "buffer" and stored[0].module not in ("", here):
            # Rotary positions, say, go by the name of the module that made them.
            return _Text(stored[0].module.rpartition(".")[2])
        names = list(dict.fromkeys(_stored_name(node, here) for node in stored))
        shown = names if len(", ".join(names)) <= _LONGEST else [names[0], "…"]
        return _Text(f"f({', '.join(shown)})", is_computed=True)

    def _formula(self, outlet: Outlet, here: str, steps: int) -> _Text | None:
        """How hidden operations make a tensor; None if that is too long to say."""
        index = outlet[0]
        node, sources = self.flow.nodes[index], self._sources(index)
        if self._is_stored(index):
            return _Text(_stored_name(node, here))
        if index not in self.plumbing.reasons:
            return _Text(node.name if node.kind == "input" else "x")
        step = self._steps[index]
        if not sources:
            return _Text("positions" if step.name == "arange" else _UNNAMED)
        is_view = node.inert or (is_move(step) and not isinstance(step, Gather))
        texts = {}
        for source in sources[:1] if is_view else sources:
            if not steps or not (text := self._formula(source, here, steps - 1)):
                return None
            texts[source] = text
        first = texts[sources[0]]
        if all(each.text == _UNNAMED for each in texts.values()):
            return first
        if is_view:
            # One entry of a weight, as in `w[0] * a + w[1] * b`, is not the whole of it.
            entry = re.fullmatch(r"\[[-\d, ]+]", _index_text(node))
            return _Text(first.closed + entry[0], False, first.is_computed) if entry else first
        if isinstance(step, Elementwise):
            operands = self._program.operands[index]
            whole = _written(step.term, lambda number: texts.get(operands[number]))
        else:
            # What is no Elementwise has numbers that are not known, or a list of tensors.
            is_told = step.kind != "arithmetic" or len(sources) > 1
            name = junction_sign(step) if step.kind == "join" else step.name
            whole = _applied(name, [texts[source] for source in sources]) if is_told else None
        return whole if whole and len(whole.text) <= _LONGEST else None

    def _with_itself(self, op: int, sign: str) -> tuple[str, str] | None:
        """The label of a junction whose operands are all one tensor, so that it has one arrow."""
        views = [self._view(outlet) for outlet in self._sources(op)]
        if len(views) < 2 or len({whole for whole, _ in views}) > 1:
            return None
        if self._aside(views[0][0], "") is not None:
            return None
        texts = [text for _, text in views]
        if len(sign) > 1:
            is_repeated = len(set(texts)) == 1
            return sign, f"{len(texts)} copies" if is_repeated else "of its parts"
        if texts == ["x", "x"] and sign == "×":
            return "x²", ""
        step, operands = self._steps[op], self._program.operands[op]
        term = step.term if isinstance(step, Elementwise) else None
        whole = _written(term, lambda number: _Text(self._view(operands[number])[1]))
        return shortened(whole.text if whole else f" {sign} ".join(texts), _LONGEST), ""

    def _view(self, outlet: Outlet) -> tuple[Outlet, str]:
        """The drawn tensor of which `outlet` is a hidden view, and that view of it as "x"."""
        flow, marks = self.flow, []
        while outlet[0] in self.plumbing.reasons and len(flow.operands[outlet[0]]) == 1:
            step, (source,) = self._steps[outlet[0]], flow.operands[outlet[0]]
            if self.plumbing.content[outlet[0]] < Content.DATA:
                break
            if isinstance(step, Permute):
                marks.append("ᵀ")
            elif step.kind == "slice" and is_part(flow, outlet, source):
                node, piece = flow.nodes[outlet[0]], str(outlet[1] + 1).translate(_SUBSCRIPTS)
                marks.append(piece if node.outputs[1:] else _index_text(node) or "[…]")
            elif step.kind == "pad" or flow.result(outlet).shape != flow.result(source).shape:
                marks.append("′")
            outlet = source
        if self._steps[outlet[0]].kind == "slice" and flow.nodes[outlet[0]].outputs[1:]:
            # The pieces of a split that is drawn come by one arrow too.
            marks.append(str(outlet[1] + 1).translate(_SUBSCRIPTS))
            outlet = (outlet[0], 0)
        return outlet, "x" + re.sub("′+", "′", "".join(reversed(marks)))


def operation_title(flow: Flow, op: int) -> str:
    """The name of an operation. Square brackets are a "slice", or with a tensor an "index"."""
    node, name = flow.nodes[op], flow.program.steps[op].name
    if name == "getitem":
        return "index" if len(flow.operands[op]) + len(flow.stored[op]) > 1 else "slice"
    if name == "setitem":
        return "write"
    return node.op if node.form == "backward" else node.op.strip("_")


def _written(part: object, operand: Callable[[int], _Text | None]) -> _Text | None:
    """A term with the given texts for its operands; None if it lacks one, or a number."""
    if isinstance(part, Operand):
        return operand(part.number)
    if not isinstance(part, Term):
        return _Text(f"{part:.4g}") if isinstance(part, Number) else None
    texts = [text for argument in part.arguments if (text := _written(argument, operand))]
    return _applied(part.function, texts) if len(texts) == len(part.arguments) else None


def _applied(function: str, texts: Sequence[_Text]) -> _Text:
    """A function on the formulas of its arguments."""
    first, *rest = texts
    if function == "pow" and rest == [_Text("2")]:
        return _Text(f"{first.closed}²", is_computed=True)
    if function in _INFIX and len(rest) == 1:
        sides = (text.text if function == "add" else text.closed for text in texts)
        return _Text(f" {_INFIX[function]} ".join(sides), True, True)
    if function in _PREFIX:
        return _Text(_PREFIX[function] + first.closed, True, True)
    if function == "getitem":
        return _Text(f"{first.closed}[{', '.join(text.text for text in rest)}]", is_computed=True)
    return _Text(f"{function}({', '.join(text.text for text in texts)})", is_computed=True)


def _stored_name(node: Node, here: str) -> str:
    """The name of a weight, from the nearest module that holds both it and the module `here`."""
    if node.kind == "constant" or not node.name:
        return _UNNAMED
    while here and not node.name.startswith(f"{here}."):
        here = here.rpartition(".")[0]
    # A parametrization keeps the first part of "weight" as "parametrizations.weight.original0".
    name = _ORIGINAL.sub(lambda found: found[1] + found[2].translate(_SUBSCRIPTS), node.name)
    return short_path(name.removeprefix(f"{here}."), 24)


def _index_text(node: Node) -> str:
    """ "[…, 0:13]" for `x[..., 0:13]`, read or written; "" for any other operation.

    It is the author's own text, since a step has "1:" as "1:16", which holds for one length only.
    """
    if node.op not in ("getitem", "setitem") or node.opcode:
        return ""
    index = node.arguments
    if index.startswith("("):
        index, _, written = index[1:].rpartition(")")
        return f"[{index.replace('...', '…')}]{written.replace(',', ' =', 1)}"
    return f"[{index.replace('...', '…')}]" if node.op == "getitem" else ""
