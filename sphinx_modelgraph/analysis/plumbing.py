"""Plumbing: the operations that only move data about, which a readable figure leaves out.

An operation is hidden only if the boxes around it stay true without it. A reshape is hidden, and
`one_hot` is not. What is computed from weights and constants alone is hidden too, but the box that
uses it says what it is: see `view/wording/operands.py`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import IntEnum
from math import prod

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.graph import Node, Result
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program import Origin
from sphinx_modelgraph.program.spellings import kind_of
from sphinx_modelgraph.program.steps import Elementwise, Scatter, Step, Term
from sphinx_modelgraph.request import ViewOptions

#: Each word that `show` and `hide` take, and what a figure calls that kind of plumbing.
KINDS = {
    "reshapes": "reshapes",
    "slices": "slices",
    "casts": "casts",
    "copies": "copies",
    "padding": "padding",
    "dropout": "inactive dropout",
    "masks": "masks",
    "positions": "positions and constants",
    "caches": "caches",
    "sizes": "size arithmetic",
    "indices": "index arithmetic",
    "checks": "checks",
    "weights": "weight preparation",
    "unused": "unused results",
}
# These tell something about the model, so they are hidden only where `hide` has their word.
_TELLING = {"slices": "slices for branches", "dropout": "dropout"}
#: The word for each kind of step that hands on values unchanged.
_MOVES = {
    "reshape": "reshapes",
    "repeat": "reshapes",
    "slice": "slices",
    "cast": "casts",
    "copy": "copies",
    "pad": "padding",
}
_X = Operand(0)
_NEUTRAL = frozenset(
    Term(function, arguments)
    for function, unit in (("add", 0), ("mul", 1))
    for arguments in ((_X, unit), (unit, _X))
) | {Term("div", (_X, 1))}
_CACHE = re.compile(r"cache|past_key|presents?\b", re.IGNORECASE)
_POSITIONS = re.compile(r"position_ids$|cache_position$")
_LAYERS = ("embedding", "linear", "conv", "attention", "recurrent")


class Content(IntEnum):
    """What a tensor was made from. It takes the highest among its operands'."""

    CONSTANT = 0
    MASK = 1
    INDICES = 2
    DATA = 3


def hidden_kinds(view: ViewOptions, is_complete: bool) -> frozenset[str]:
    """The kinds of plumbing that `view` leaves out. A kind's own word outranks "plumbing"."""
    hides_all = "plumbing" in view.hide if is_complete else "plumbing" not in view.show
    words = {*(KINDS if hides_all else ()), *view.hide}.difference(view.show)
    telling = (kind for word, kind in _TELLING.items() if word in view.hide)
    return frozenset([*(kind for word, kind in KINDS.items() if word in words), *telling])


class Plumbing:
    """`reasons` maps each hidden operation, and each hidden output, to its kind.

    `hide` holds the kinds to hide. True stands for the usual ones, and False for none.
    """

    def __init__(self, flow: Flow, hide: bool | Collection[str]) -> None:
        self.flow = flow
        self._steps = flow.program.steps
        self.kinds = frozenset(KINDS.values() if hide is True else hide or ())
        self.hides = bool(self.kinds)
        self.reasons: dict[int, str] = {}
        self.content = [Content.DATA] * len(flow.nodes)
        #: Whether an output or a layer depends on each node.
        self.needed = [True] * len(flow.nodes)
        #: For each operation, the stored tensors that it reads, also through hidden operations.
        self.stored = flow.stored
        if self.hides:
            self._find_content()
            found = self._find_kinds()
            found |= dict.fromkeys(self._branching_slices(found), _TELLING["slices"])
            self.reasons = {node: kind for node, kind in found.items() if kind in self.kinds}
            self._pass_on_stored()

    def show(self, ops: Iterable[int]) -> None:
        """Draw some hidden operations after all. A drawn slice may make others branch."""
        kinds = {self.reasons.pop(op, "") for op in ops}
        if KINDS["slices"] in kinds and _TELLING["slices"] not in self.kinds:
            for op in self._branching_slices(self.reasons):
                del self.reasons[op]

    def _find_content(self) -> None:
        flow, content, lost = self.flow, self.content, self.flow.program.lost
        for index, node in enumerate(flow.nodes):
            if node.kind == "input":
                content[index] = _input_content(node)
            elif node.kind == "op" and not (index in lost or self._steps[index].kind == "noise"):
                content[index] = self._content_of(index)

    def _content_of(self, op: int) -> Content:
        flow, content = self.flow, self.content
        operands, result = flow.operands[op], flow.result((op, 0))
        made_from = Content.CONSTANT
        for source, _ in operands:
            if content[source] > made_from:
                made_from = content[source]
        if made_from == Content.DATA:
            # A test on chosen tokens or indices, such as whether a sequence has ended, is a mask.
            is_flag = result.dtype == "bool" and all(
                flow.result(o).is_integer for o in operands if content[o[0]] == Content.DATA
            )
            return Content.MASK if is_flag else Content.DATA
        if self._is_layer(op, made_from):
            return Content.DATA
        if result.dtype == "bool":
            return min(made_from, Content.MASK)
        if made_from == Content.INDICES and self._makes_features(op):
            return Content.DATA
        return made_from

    def _is_layer(self, index: int, made_from: Content) -> bool:
        """Whether an operation applies weights, as a table of learned positions does."""
        flow = self.flow
        if not flow.weights_used(index):
            return False
        node = flow.nodes[index]
        if made_from > Content.CONSTANT or node.form == "module":
            return True
        family, module = flow.family(node), flow.modules.get(node.module)
        return family in _LAYERS or bool(family and module and flow.family(module) == family)

    def _makes_features(self, op: int) -> bool:
        """Whether an operation on whole numbers gives features, as a timestep's sines are."""
        step = self._steps[op]
        if step.name == "one_hot":
            return True
        return self.flow.result((op, 0)).is_real and (not is_move(step) or self._looks_up(op))

    def _looks_up(self, op: int) -> bool:
        """Whether an operation is `table[indices]`, where either of the two is from the input."""
        flow = self.flow
        if self._steps[op].name != "getitem":
            return False
        taken = [*flow.operands[op], *((stored, 0) for stored in flow.stored[op])]
        indices = [o for o in taken if flow.result(o).is_integer and flow.result(o).shape]
        is_fed = any(self.content[source] >= Content.INDICES for source, _ in flow.operands[op])
        return is_fed and len(taken) > 1 and len(indices) > flow.result((op, 0)).is_integer

    def _find_kinds(self) -> dict[int, str]:
        """The kind of every node that is plumbing, whether or not that kind is hidden."""
        flow, nodes, needed = self.flow, self.flow.nodes, self.needed
        outputs, lost = flow.program.outputs, flow.program.lost
        caches = [index for index in outputs if _CACHE.search(nodes[index].name)]
        is_aside = len(caches) < len(outputs) and KINDS["caches"] in self.kinds
        found = dict.fromkeys(caches if is_aside else (), KINDS["caches"])
        serves_data = [False] * len(nodes)
        fills_cache = set(found)
        needed[:] = [node.kind == "output" for node in nodes]
        for index in reversed(range(len(nodes))):
            node = nodes[index]
            if not (node.kind == "op" or flow.operands[index] or flow.values[index]):
                continue
            if index in found:
                needed[index] = False
            elif not needed[index]:
                needed[index] = not outputs or index in lost or self._runs_a_layer(index)
            serving = serves_data[index] or (
                node.kind == "op" and self.content[index] == Content.DATA
            )
            for source, _ in flow.operands[index]:
                needed[source] |= needed[index]
                serves_data[source] |= serving
                if index in fills_cache:
                    fills_cache.add(source)
            for source, _ in flow.values[index]:
                needed[source] |= needed[index] and reads_data(nodes[source])
        for op in flow.steps:
            if op in lost:
                continue
            if kind := self._kind(op, serves_data[op], op in fills_cache):
                found[op] = kind
        return found

    def _runs_a_layer(self, index: int) -> bool:
        """Such an operation is drawn even if nothing uses its result."""
        return self.content[index] == Content.DATA and bool(self.flow.weights_used(index))

    def _kind(self, op: int, serves_data: bool, fills_cache: bool) -> str:
        node, content = self.flow.nodes[op], self.content[op]
        if node.outputs and _gives_no_tensor(node):
            if self._steps[op].name in ("numpy", "tolist") and self.flow.users[op]:
                # The array is returned, and the output says what it is.
                return KINDS["casts"]
            if not (reads_data(node) and content == Content.DATA and self.needed[op]):
                return KINDS["checks" if reads_data(node) else "sizes"]
            return ""
        if not self.needed[op]:
            return KINDS["caches" if fills_cache else "unused"]
        if content < Content.DATA and serves_data:
            is_learned = self.flow.program.origins[op] & Origin.WEIGHT.value
            return KINDS["weights" if is_learned else ("positions", "masks", "indices")[content]]
        if self.flow.family(node) == "dropout":
            return KINDS["dropout"] if node.inert else _TELLING["dropout"]
        if serves_data and self._masks_indices(op):
            return KINDS["indices"]
        return self._kind_of_move(op)

    def _masks_indices(self, op: int) -> bool:
        """Whether an operation only applies flags to chosen tokens, to pad the ended ones."""
        flow = self.flow
        if self._steps[op].name not in ("add", "mul") or not flow.result((op, 0)).is_integer:
            return False
        contents = sorted(self.content[source] for source, _ in flow.operands[op])
        return contents in ([Content.CONSTANT, Content.DATA], [Content.MASK, Content.DATA])

    def _kind_of_move(self, op: int) -> str:
        """The kind of an operation that hands on its operand's values unchanged, or ""."""
        flow, step = self.flow, self._steps[op]
        if _is_neutral(step):
            return KINDS["copies"]
        if not is_move(step) and (step.kind != "join" or step.name == "stack"):
            return ""
        data = [o for o in flow.operands[op] if self.content[o[0]] == Content.DATA]
        if step.kind == "join":
            # Joining to an empty tensor is how a cache takes its first entry.
            if len(data) != 1 or flow.result(data[0]).shape != flow.result((op, 0)).shape:
                return ""
            return KINDS["caches" if len(flow.operands[op]) > 1 else "copies"]
        # A cast from real numbers to whole ones rounds them.
        rounds = data and flow.result(data[0]).is_real and _is_whole(flow.result((op, 0)))
        if rounds or self._looks_up(op) or (len(data) > 1 and not step.name.endswith("_as")):
            return ""
        return KINDS[_MOVES[step.kind]]

    def _branching_slices(self, found: dict[int, str]) -> set[int]:
        """The slices without which several boxes would seem to read the same tensor."""
        flow = self.flow
        if KINDS["slices"] not in found.values():
            return set()
        # For each result of a hidden move: the tensor that it is from, and the cuts on the way.
        pieces: dict[Outlet, tuple[Outlet, tuple[Outlet, ...]]] = {}
        readers: dict[Outlet, dict[int, set[tuple[Outlet, ...]]]] = defaultdict(dict)
        sliced: set[Outlet] = set()
        for index, operands in enumerate(flow.operands):
            if not (operands and self.needed[index]):
                continue
            if index not in found:
                for outlet in operands:
                    whole, cuts = pieces.get(outlet, (outlet, ()))
                    readers[whole].setdefault(index, set()).add(cuts)
                    if cuts:
                        sliced.add(whole)
            elif self.content[index] == Content.DATA:
                data = max(operands, key=lambda outlet: self.content[outlet[0]])
                whole, cuts = pieces.get(data, (data, ()))
                for number in range(len(flow.nodes[index].outputs)):
                    outlet = (index, number)
                    is_cut = found[index] == KINDS["slices"] and is_part(flow, outlet, data)
                    pieces[outlet] = whole, (*cuts, outlet) if is_cut else cuts

        def spelling(cuts: tuple[Outlet, ...]) -> tuple[object, ...]:
            # The same slice, taken twice, gives the same data.
            return tuple((self._steps[op], number, *flow.operands[op][1:]) for op, number in cuts)

        return {
            op
            for taken in map(readers.__getitem__, sliced)
            if len(taken) > 1 and len({frozenset(map(spelling, t)) for t in taken.values()}) > 1
            for each in taken.values()
            for cuts in each
            for op, _ in cuts
        }

    def _pass_on_stored(self) -> None:
        self.stored = stored = list(self.flow.stored)
        for op in self.flow.steps:
            for source, _ in self.flow.operands[op]:
                if source in self.reasons and stored[source]:
                    stored[op] = sorted({*stored[op], *stored[source]})


def is_move(step: Step) -> bool:
    """Whether a step hands on values unchanged. A copy into another tensor is a write."""
    return step.kind in _MOVES and not isinstance(step, Scatter)


def is_part(flow: Flow, piece: Outlet, whole: Outlet) -> bool:
    """Whether the tensor `piece` has fewer elements than the tensor `whole`."""
    return prod(flow.result(piece).shape or ()) < prod(flow.result(whole).shape or ())


def reads_data(node: Node) -> bool:
    """Whether an operation turns a tensor's contents, and not just its size, into a number."""
    return _gives_no_tensor(node) and kind_of(node.op) in ("read", "cast")


def _gives_no_tensor(node: Node) -> bool:
    if node.outputs and node.outputs[0].shape is not None:
        return False
    return all(result.shape is None for result in node.outputs)


def _is_neutral(step: Step) -> bool:
    """Whether an operation adds zero, or multiplies or divides by one."""
    return isinstance(step, Elementwise) and step.term in _NEUTRAL


def _is_whole(result: Result) -> bool:
    return (result.dtype or "").startswith(("int", "uint", "bool"))


def _input_content(node: Node) -> Content:
    result = node.outputs[0] if node.outputs else Result()
    if result.dtype == "bool" or node.name.endswith("_mask"):
        return Content.MASK
    if not result.is_integer:
        return Content.DATA
    return Content.CONSTANT if _POSITIONS.search(node.name) else Content.INDICES
