"""Words for the operands that no arrow brings: weights, masks, constants and numbers.

What is computed from them by hidden operations is written as a formula, so `x * log_std.exp()`
reads "× exp(log_std)". A formula that is too long becomes "f(log_std)".
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.plumbing import (
    Content,
    Plumbing,
    has_operand_order,
    is_part,
    is_reflected,
    move_of,
)
from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.text import listed, shape_text, short_path, shortened

_LONGEST = 34
# A formula of more steps than this would be too long anyway.
_MOST_STEPS = 12
_INFIX = {
    **{name: sign for name, sign in JUNCTIONS.items() if len(sign) == 1},
    **{"pow": "^", "matmul": "@", "mm": "@", "bmm": "@"},
    **{"eq": "=", "ne": "≠", "lt": "<", "le": "≤", "gt": ">", "ge": "≥"},
}
_PREFIX = {"neg": "−", "bitwise_not": "not ", "logical_not": "not ", "invert": "not "}
_TRANSPOSES = ("transpose", "t", "m_t", "permute", "swapaxes", "movedim")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ORIGINAL = re.compile(r"parametrizations\.(\w+)\.original(\d*)")
_UNNAMED = "constant"


class _Term(NamedTuple):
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

    def junction(self, item: Item) -> tuple[str, str]:
        """The title of a sum, product or concatenation, and the text beside it.

        For example ("×", "exp(log_std)"), ("1 −", ""), ("x²", "") or ("concat", "cls_token").
        """
        op = item.ops[0]
        node, sources = self.flow.nodes[op], self._sources[op]
        sign = JUNCTIONS[plain_name(node.op)]
        if len(item.ops) == 1 and (alone := self._with_itself(op, sign)):
            return alone
        terms = self._asides(item.ops)
        others = [term.closed if sign in "−×÷" else term.text for term in terms]
        if len(sign) == 1 and len(sources) == 1 and (number := _number(node)):
            if self._lacks_order(node):
                return sign, " ".join(["with 1", *others])
            if terms:
                return _infix(node, terms[0], _Term(number)).text, ""
            others = [number]
        if sign in "−÷" and len(others) == 2:
            return f" {sign} ".join(others), ""
        comes_first = len(sources) > 1 and self._aside(sources[0], node.module) is not None
        if others and sign in "−÷" and (comes_first or is_reflected(node)):
            return f"{others[0]} {sign}", _variation(node)
        return sign, " ".join(filter(None, [listed(others, 2), _variation(node)]))

    def operation(self, op: int) -> tuple[str, str]:
        """The title and the settings of the box for one operation that no module stands for."""
        node = self.flow.nodes[op]
        title = operation_title(self.flow, op)
        arguments = re.sub(r"(, )?inplace=\w+", "", "" if node.opcode else node.arguments)
        if plain_name(node.op) == "getitem":
            arguments = _index_text(node) if title == "slice" else ""
        elif plain_name(node.op) == "setitem":
            arguments = _index_text(node)
        elif is_reflected(node) and plain_name(node.op) == "pow":
            arguments = f"{_number(node)} ^ x"
        if weights := self._weights(op):
            return title, f"weight {shape_text(self.flow.result(weights[0]))}"
        return title, arguments if len(arguments) <= 20 else ""

    def weight_names(self, item: Item) -> list[str]:
        """The parameters that loose operations read, or else their buffers, as they read them."""
        learned = self._asides(item.ops, only_learned=True)
        if learned or not any(self.plumbing.stored[op] for op in item.ops):
            return [term.text for term in learned]
        return [term.text for term in self._asides(item.ops) if term.text != _UNNAMED]

    def computed_weights(self, item: Item) -> tuple[str, ...]:
        """A line for a layer that computes its weight before it uses it: "uses W × mask"."""
        ops = [op for op in item.ops if op not in self.plumbing.reasons]
        terms = self._asides(ops, only_learned=True) if len(ops) == 1 else []
        computed = [term.text for term in terms if term.is_computed]
        return (f"uses {listed(computed, 2)}",) if computed else ()

    def origin(self, item: Item) -> str:
        """Where the data comes from of a box or an output that no arrow reaches; "" if obvious."""
        flow, hidden = self.flow, self.plumbing.reasons
        if item.kind == "output":
            outlets = [o for op in item.ops for o in self._sources[op]] or item.results
            terms = (self._aside(outlet, flow.nodes[outlet[0]].module) for outlet in outlets)
            text = listed((term.text for term in terms if term), 2)
            return text and f"= {text}"
        first = next((op for op in item.ops if op not in hidden), None)
        if first is None or item.kind == "input" or item.family == "junction":
            return ""
        sources = self._sources[first]
        # A layer's own weights are no news.
        taken = [outlet for outlet in sources if not self._is_own_weight(outlet, item)]
        term = self._aside(taken[0], item.path.rpartition(".")[0]) if taken else None
        if term is None or (item.kind == "op" and self._is_learned(taken[0])):
            return ""
        return f"from {'a constant' if term.text == _UNNAMED else term.text}"

    @cached_property
    def _sources(self) -> dict[int, list[Outlet]]:
        """The tensors that each node takes, stored ones too, in the order of its arguments."""
        flow = self.flow
        sources: dict[int, list[Outlet]] = defaultdict(list)
        for edge in sorted(flow.graph.edges, key=lambda edge: edge.input):
            source = flow.position[edge.source]
            if edge.kind == "tensor" and flow.nodes[source].kind != "saved":
                sources[flow.position[edge.target]].append((source, edge.output))
        return sources

    def _lacks_order(self, node: Node) -> bool:
        """Whether an operation may be `1 - x` or `1 / x`, and the trace is too old to tell."""
        is_one = JUNCTIONS.get(plain_name(node.op)) in ("−", "÷") and _number(node) == "1"
        return is_one and not has_operand_order(self.flow.graph)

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
        learned = filter(self._is_learned, self._sources[op])
        return sorted(learned, key=lambda outlet: -prod(self.flow.result(outlet).shape or ()))

    def _is_learned(self, outlet: Outlet) -> bool:
        return bool(self._stored_behind(outlet, "parameter"))

    def _is_own_weight(self, outlet: Outlet, item: Item) -> bool:
        held = self._stored_behind(outlet, "parameter")
        inside = bool(item.path) and all(n.name.startswith(f"{item.path}.") for n in held)
        return bool(held) and inside

    def _asides(self, ops: Sequence[int], only_learned: bool = False) -> list[_Term]:
        terms = (
            self._aside(outlet, self.flow.nodes[op].module)
            for op in ops
            if op not in self.plumbing.reasons
            for outlet in (self._weights(op) if only_learned else self._sources[op])
        )
        return [term for term in terms if term]

    def _aside(self, outlet: Outlet, here: str) -> _Term | None:
        """An operand as the module at `here` knows it; None if an arrow says all about it."""
        index, plumbing = outlet[0], self.plumbing
        content = plumbing.content[index]
        if self._is_stored(index):
            return _Term(_stored_name(self.flow.nodes[index], here))
        if index not in plumbing.reasons or content == Content.DATA:
            is_mask = content == Content.MASK and self.flow.nodes[index].kind == "input"
            return _Term("mask") if is_mask else None
        term = self._formula(outlet, here, _MOST_STEPS)
        if content == Content.INDICES and not self._is_learned(outlet):
            return None if term and not term.is_computed else term or _Term("indices")
        return term or self._summary(outlet, here)

    def _summary(self, outlet: Outlet, here: str) -> _Term:
        """What stands for a formula that is too long to write out."""
        stored = self._stored_behind(outlet, "parameter")
        if not stored and self.plumbing.content[outlet[0]] == Content.MASK:
            return _Term("mask")
        stored = stored or self._stored_behind(outlet, "buffer")
        if not stored:
            return _Term(_UNNAMED)
        if stored[0].kind == "buffer" and stored[0].module not in ("", here):
            # Rotary positions, say, go by the name of the module that made them.
            return _Term(stored[0].module.rpartition(".")[2])
        names = list(dict.fromkeys(_stored_name(node, here) for node in stored))
        shown = names if len(", ".join(names)) <= _LONGEST else [names[0], "…"]
        return _Term(f"f({', '.join(shown)})", is_computed=True)

    def _formula(self, outlet: Outlet, here: str, steps: int) -> _Term | None:
        """How hidden operations make a tensor; None if that is too long to say."""
        index = outlet[0]
        node, sources = self.flow.nodes[index], self._sources[index]
        if self._is_stored(index):
            return _Term(_stored_name(node, here))
        if index not in self.plumbing.reasons:
            return _Term(node.name if node.kind == "input" else "x")
        if self._lacks_order(node):
            return None
        if not sources:
            return _Term("positions" if plain_name(node.op) == "arange" else _UNNAMED)
        move = move_of(node)
        is_view = move in ("reshapes", "casts", "copies") or (move and len(sources) == 1)
        is_view = is_view or node.inert
        terms = []
        for source in sources[:1] if is_view else sources:
            if not steps or not (term := self._formula(source, here, steps - 1)):
                return None
            terms.append(term)
        if all(term.text == _UNNAMED for term in terms):
            return terms[0]
        if is_view:
            # One entry of a weight, as in `w[0] * a + w[1] * b`, is not the whole of it.
            is_entry = move == "slices" and re.fullmatch(r"\[[-\d, ]+]", _index_text(node))
            term = terms[0]
            return _Term(term.closed + is_entry[0], False, term.is_computed) if is_entry else term
        term = _applied(node, terms)
        return term if len(term.text) <= _LONGEST else None

    def _with_itself(self, op: int, sign: str) -> tuple[str, str] | None:
        """The label of a junction whose operands are all one tensor, so that it has one arrow."""
        views = [self._view(outlet) for outlet in self._sources[op]]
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
        return shortened(f" {sign} ".join(texts), _LONGEST), _variation(self.flow.nodes[op])

    def _view(self, outlet: Outlet) -> tuple[Outlet, str]:
        """The drawn tensor of which `outlet` is a hidden view, and that view of it as "x"."""
        flow, marks = self.flow, []
        while outlet[0] in self.plumbing.reasons and len(flow.operands[outlet[0]]) == 1:
            node, (source,) = flow.nodes[outlet[0]], flow.operands[outlet[0]]
            if self.plumbing.content[outlet[0]] < Content.DATA:
                break
            if plain_name(node.op) in _TRANSPOSES:
                marks.append("ᵀ")
            elif move_of(node) == "slices" and is_part(flow, outlet, source):
                piece = str(outlet[1] + 1).translate(_SUBSCRIPTS)
                marks.append(piece if len(node.outputs) > 1 else _index_text(node) or "[…]")
            elif (
                move_of(node) == "padding" or flow.result(outlet).shape != flow.result(source).shape
            ):
                marks.append("′")
            outlet = source
        if move_of(flow.nodes[outlet[0]]) == "slices" and flow.nodes[outlet[0]].outputs[1:]:
            # The pieces of a split that is drawn come by one arrow too.
            marks.append(str(outlet[1] + 1).translate(_SUBSCRIPTS))
            outlet = (outlet[0], 0)
        return outlet, "x" + re.sub("′+", "′", "".join(reversed(marks)))


def operation_title(flow: Flow, op: int) -> str:
    """The name of an operation. Square brackets are a "slice", or with a tensor an "index"."""
    node = flow.nodes[op]
    if plain_name(node.op) == "getitem":
        return "index" if len(flow.operands[op]) + len(flow.stored[op]) > 1 else "slice"
    if plain_name(node.op) == "setitem":
        return "write"
    return node.op if node.form == "backward" else node.op.strip("_")


def _applied(node: Node, terms: list[_Term]) -> _Term:
    """An operation on the formulas of its operands."""
    name, number = plain_name(node.op), _number(node)
    if name == "square" or (name == "pow" and number == "2" and not is_reflected(node)):
        return _Term(f"{terms[0].closed}²", is_computed=True)
    if name in _INFIX and len(terms) + bool(number) == 2 and not _variation(node):
        return _infix(node, terms[0], terms[1] if terms[1:] else _Term(number))
    if name in _PREFIX:
        return _Term(_PREFIX[name] + terms[0].closed, True, True)
    if name == "getitem":
        indices = ", ".join(term.text for term in terms[1:])
        return _Term(f"{terms[0].closed}[{indices}]", is_computed=True)
    words = [term.text for term in terms]
    return _Term(f"{JUNCTIONS.get(name, name)}({', '.join(words)})", is_computed=True)


def _infix(node: Node, left: _Term, right: _Term) -> _Term:
    sign = _INFIX[plain_name(node.op)]
    if is_reflected(node):
        left, right = right, left
    texts = (left.text, right.text) if sign == "+" else (left.closed, right.closed)
    return _Term(f" {sign} ".join(texts), True, True)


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
    """ "[…, 0:13]" for `x[..., 0:13]`, read or written; "" for any other operation."""
    if plain_name(node.op) not in ("getitem", "setitem") or node.opcode:
        return ""
    index = node.arguments
    if index.startswith("("):
        index, _, written = index[1:].rpartition(")")
        return f"[{index.replace('...', '…')}]{written.replace(',', ' =', 1)}"
    return f"[{index.replace('...', '…')}]" if plain_name(node.op) == "getitem" else ""


def _number(node: Node) -> str:
    """The scalar operand of an arithmetic operation, if it has one."""
    for word in node.arguments.split(", "):
        try:
            return f"{float(word.removeprefix('other=')):.4g}"
        except ValueError:
            continue
    return ""


def _variation(node: Node) -> str:
    """The arguments that make a sum or a quotient more than its sign says."""
    found = re.findall(r"(?:alpha|rounding_mode)=[^,]+", node.arguments)
    return " ".join(word for word in found if word != "alpha=1")
