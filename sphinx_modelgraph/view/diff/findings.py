"""Which changes a figure marks, and on which parts."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

from msgspec.structs import replace

from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Module
from sphinx_modelgraph.graph.changes import Change
from sphinx_modelgraph.graph.diff import Comparison
from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.graph.parts import Part
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.diff.mechanisms import mechanism_changes

#: Indices into anything that is kept for both graphs.
OLD, NEW = 0, 1
# Two models are versions of one if this share of either's operations has a counterpart.
_RELATED = 0.35


def side_of(pairing: Pairing, side: int) -> Part | None:
    """The old or the new part."""
    return pairing.new if side == NEW else pairing.old


def nodes_of(pairings: Iterable[Pairing], side: int) -> list[str]:
    """The ids of the operations that some parts stand for in one graph."""
    return [node for each in pairings if (part := side_of(each, side)) for node in part.nodes]


class Findings:
    """A comparison read under some options.

    `marked` are the changes that get a box. `minor` ones only follow from those, as the sizes in a
    reshape follow from a wider layer, and are left to a note.
    """

    def __init__(self, comparison: Comparison, view: ViewOptions) -> None:
        self.comparison, self.view = comparison, view
        graphs = comparison.old, comparison.new
        # A focus may name a module that only one of them has.
        self.contexts = [ViewContext(graph, replace(view, focus="")) for graph in graphs]
        #: The ids of each graph's plumbing.
        self.hidden = [{c.flow.nodes[op].id for op in c.plumbing.reasons} for c in self.contexts]
        #: The ids of each graph's nodes that carry data on to an output.
        self.data = [_data_nodes(context) for context in self.contexts]
        self.mechanisms = mechanism_changes(comparison)
        self.marked, self.minor = self._sorted(comparison.changes)
        #: The changes to a part itself, and those to it and all below it.
        self.own: dict[Pairing, list[Change]] = defaultdict(list)
        self.within: dict[Pairing, list[Change]] = defaultdict(list)
        for change in self.marked:
            for pairing in change.pairings:
                self.own[pairing].append(change)
            for pairing in {outer for each in change.pairings for outer in _lineage(each)}:
                self.within[pairing].append(change)
        self._speaking = {outer for each in self.mechanisms for outer in _lineage(each)}

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the options for both graphs. A pattern need only match in one."""
        old, new = ({w.partition(" Did you")[0]: w for w in c.warnings} for c in self.contexts)
        return [warning for start, warning in new.items() if start in old]

    def is_marked(self, pairing: Pairing) -> bool:
        """Whether anything at or below a part is to be marked."""
        is_paired = pairing.old and pairing.new
        return bool(not is_paired and pairing.part.is_module) or self._has_marks(pairing)

    def _has_marks(self, pairing: Pairing) -> bool:
        return bool(self.within.get(pairing)) or pairing in self._speaking

    def has_marks_inside(self, pairing: Pairing) -> bool:
        """Whether opening a part that is on both sides would show a change."""
        is_block = pairing.old and pairing.new and not pairing.new.is_layer
        # The settings of a module that holds no other explain what its operations do differently.
        is_told = any(change.kind == "changed" for change in self.own.get(pairing, ()))
        if is_told and not any(child.part.is_module for child in pairing.children):
            return False
        return bool(is_block) and any(map(self._has_marks, pairing.children))

    def is_plumbing(self, pairing: Pairing) -> bool:
        """Whether an ordinary figure would hide all of a part."""
        return all(self.hidden[side].issuperset(nodes_of([pairing], side)) for side in (OLD, NEW))

    def signature(self, pairing: Pairing) -> Hashable:
        """Equal for parts of one class in which the same things changed."""
        path = pairing.part.path
        changes = frozenset(
            (
                c.path.removeprefix(path),
                re.sub(r"\d+", "", c.text) if c.kind == "renamed" else c.text,
            )
            for c in self.within.get(pairing, ())
        )
        words = tuple(self.mechanisms[p] for p in pairing.walk() if p in self.mechanisms)
        return pairing.part.type, changes, words

    def module(self, part: Part, side: int) -> Module:
        """The module that a part of one graph is a call of."""
        return self.contexts[side].flow.modules.get(part.path) or Module(part.path, part.type)

    def scope(self, pairing: Pairing) -> Scope | None:
        """The call of a module, which has what the options say about it."""
        side = NEW if pairing.new else OLD
        return self._scopes[side].get(pairing.part.call) if pairing.part.is_module else None

    @cached_property
    def _scopes(self) -> list[dict[str, Scope]]:
        return [{s.call.id: s for s in c.scope.walk() if s.is_call} for c in self.contexts]

    @cached_property
    def groups(self) -> dict[Scope, set[str]]:
        """The author's groups, outer ones first, each with the ids of its new operations."""
        context = self.contexts[NEW]
        groups = (scope for scope in context.scope.walk() if scope.is_group)
        return {group: {context.flow.nodes[op].id for op in group.ops} for group in groups}

    @property
    def is_related(self) -> bool:
        """Whether the two models have enough in common to be drawn as one."""
        root = self.comparison.root
        assert root.old
        assert root.new
        kept = [p for p in root.children if p.old and p.new and p.old.type == p.new.type]
        fewest = min(len(root.old.children), len(root.new.children))
        if root.old.type == root.new.type != "Sequential" and 2 * len(kept) >= fewest:
            return True
        pairs = ((p.old, p.new) for p in root.walk() if p.old and p.new)
        alike = sum(not new.is_module and old.type == new.type for old, new in pairs)
        return alike >= _RELATED * min(len(root.old.nodes), len(root.new.nodes))

    def _sorted(self, changes: Iterable[Change]) -> tuple[list[Change], list[Change]]:
        placed = [change for change in changes if change.old_nodes or change.new_nodes]
        names = {change for change in placed if self._only_renames_class(change)}
        plumbing = {change for change in placed if self._only_moves_data(change)}
        major = [change for change in placed if change not in names and change not in plumbing]
        causes = [*self.mechanisms, *(pairing for change in major for pairing in change.pairings)]
        explained = {outer for pairing in causes for outer in _lineage(pairing)}
        inputs = ([n.outputs for n in c.graph.nodes if n.kind == "input"] for c in self.contexts)
        is_resized = len(set(map(tuple, inputs))) > 1
        minor = names if causes else set()
        minor |= {c for c in plumbing if is_resized or _holder(c.pairings[0]) in explained}
        minor |= {c for c in plumbing if causes and not self._carries_data(c)}
        return [c for c in placed if c not in minor], [c for c in placed if c in minor]

    def _carries_data(self, change: Change) -> bool:
        """Whether plumbing lies between the input and the output, and not on a cache or a mask."""
        sides = zip(self.data, (change.old_nodes, change.new_nodes), strict=True)
        return any(not data.isdisjoint(nodes) for data, nodes in sides)

    def _only_moves_data(self, change: Change) -> bool:
        is_loose = change.pairings and not any(each.part.is_module for each in change.pairings)
        return bool(is_loose) and change.kind != "rewired" and self.is_plumbing(change.pairings[0])

    def _only_renames_class(self, change: Change) -> bool:
        if change.kind != "changed" or not (pairing := change.pairings[0]).children:
            return False
        old, new = pairing.old, pairing.part
        assert old
        is_same = old.label.removeprefix(old.type) == new.label.removeprefix(new.type)
        is_same = is_same and old.weights == new.weights and old.type != new.type
        return is_same and not (new.is_layer and old.children[0].label != new.children[0].label)


def _data_nodes(context: ViewContext) -> set[str]:
    nodes = zip(context.flow.nodes, context.plumbing.needed, context.plumbing.content, strict=True)
    return {node.id for node, is_needed, content in nodes if is_needed and content == Content.DATA}


def _holder(operation: Pairing) -> Pairing | None:
    """The block that runs an operation, itself or through a layer."""
    module = operation.parent
    return module.parent or module if module and module.part.is_layer else module


def _lineage(pairing: Pairing | None) -> Iterable[Pairing]:
    while pairing:
        yield pairing
        pairing = pairing.parent
