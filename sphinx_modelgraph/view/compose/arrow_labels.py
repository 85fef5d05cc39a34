"""Words for arrows: which operand one brings, what a skip is used for, or the author's name."""

from collections.abc import Sequence
from functools import cached_property

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.steps import Elementwise
from sphinx_modelgraph.typeset import joined
from sphinx_modelgraph.view.compose.arrow_names import ArrowNames
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import Level, readers
from sphinx_modelgraph.view.wording.labels import Labeller

_USES = {"concat": "concat", "+": "add"}
_SIDES = ("left", "right")
#: What the arrows into a function say, in the order of its arguments.
_ROLES = {
    "sub": ("", "minus"),
    **dict.fromkeys(("div", "floor_divide", "remainder", "fmod"), ("", "divisor")),
    "pow": ("", "exponent"),
    **dict.fromkeys(("lt", "le", "gt", "ge", "atan2"), _SIDES),
    "where": ("if", "then", "else"),
}


def arrow_labels(level: Level, labeller: Labeller) -> dict[tuple[Item, Item], str]:
    """The label of each arrow that needs one, by its source and its target."""
    labels: dict[tuple[Item, Item], list[str]] = {}
    makers = Makers(level, labeller)
    names = ArrowNames(level, labeller, makers.of)
    for item, sources in level.sources.items():
        example = item.first or item
        if (symbols := names.symbols(item)) is not None:
            words = symbols
        elif example.mechanism:
            words = example.mechanism.operands
        elif example.is_op:
            words = _operand_roles(example, labeller) if sources[1:] else {}
        else:
            words = _skip_uses(example, labeller) if example.is_block and sources[1:] else {}
        if symbols is None and not any(words.values()):
            words = dict(names.names(item))
        for outlet, word in words.items():
            found = makers.of(outlet)
            if word and len(found) == 1 and found[0] in sources:
                labels.setdefault((found[0], item), []).append(word)
    return {ends: joined(", ", dict.fromkeys(words)) for ends, words in labels.items()}


def _operand_roles(operation: Item, labeller: Labeller) -> dict[Outlet, str]:
    """Which operand is which, for an operation whose result depends on their order."""
    program, (op, *others) = labeller.flow.program, operation.ops
    step, operands = program.steps[op], program.operands[op]
    if isinstance(step, Elementwise) and not others:
        roles = zip(step.term.arguments, _ROLES.get(step.term.function, ()), strict=False)
        return {operands[part.number]: role for part, role in roles if isinstance(part, Operand)}
    return dict(zip(operands, _SIDES, strict=False)) if step.name == "matmul" else {}


def _skip_uses(block: Item, labeller: Labeller) -> dict[Outlet, str]:
    """Of the older tensors that a block takes, those that it only concatenates or adds."""
    inside, steps = set(block.ops), labeller.flow.program.steps
    uses = {}
    for outlet in sorted(block.entering)[:-1]:
        if labeller.axes.resolution(outlet):
            found = readers(labeller.plumbing, [outlet]) & inside
            signs = {junction_sign(steps[op]) for op in found}
            if len(signs) == 1 and (use := _USES.get(signs.pop())):
                uses[outlet] = use
    return uses


class Makers:
    """Finds the items from which a tensor comes, through any plumbing."""

    def __init__(self, level: Level, labeller: Labeller) -> None:
        self._level, self._plumbing = level, labeller.plumbing

    def of(self, outlet: Outlet) -> Sequence[Item]:
        """The items of the level that make the tensor at `outlet`."""
        owner, hidden = self._owner, self._plumbing.reasons
        found = self._plumbing.flow.before(outlet[:1], lambda op: op in hidden and op not in owner)
        return list(dict.fromkeys(owner[op] for op in found if op in owner))

    @cached_property
    def _owner(self) -> dict[int, Item]:
        return {
            op: item
            for item in self._level.sources
            for op in ([op for op, _ in item.results] if item.kind == "input" else item.ops)
        }
