"""Which modules are opened, so that a run becomes a list of layers and closed blocks."""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from itertools import pairwise
from string import digits
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.maps.sizes import MapSize, size_of
from sphinx_modelgraph.view.simplify.borders import leaving

Member = Scope | int
LISTS = ("Sequential", "ModuleList", "ModuleDict")
# A module with more than this share of the model's layers is always opened.
_BULK = 0.6
_MOST_LOOSE = 40


class Opening(IntEnum):
    """How far blocks are opened. Each level opens what the one before it does, and more."""

    #: Only what holds several stages, and of that no branching block that the model has twice.
    STAGES = 0
    BRANCHES = 1
    #: Also a block that is a plain chain of layers.
    CHAINS = 2


class MapStep(NamedTuple):
    """An operation or a closed module, with the opened modules around it, outer ones first."""

    member: Member
    outer: tuple[Scope, ...]


class StepFinder:
    """Opens what holds several stages. A block that repeats stays closed, to be counted."""

    def __init__(self, context: ViewContext) -> None:
        self.context, self.flow = context, context.flow
        self._hidden = context.plumbing.reasons
        self.results = cache(self._results)
        self.layers = cache(self._layers)
        self._sources = cache(self._find_sources)
        self._has_stages = cache(self._find_stages)
        self._repeated = {
            s.module.type for scope in context.scope.walk() for s in self._alike(scope)
        }
        self._uses = Counter(scope.module.type for scope in context.scope.walk())

    def steps(self, opening: Opening) -> list[MapStep]:
        """The steps in running order."""
        root = self.context.scope
        if not self._children(root) and self.layers(root) <= 1 and root.ops:
            return [MapStep(root, ())]
        return list(self._steps(root, (), opening))

    def size(self, member: Member) -> MapSize:
        """The size of the main result."""
        return size_of(self.context.labeller.axes, self.results(member)[0])

    def is_block(self, member: Member) -> bool:
        """Whether it has several layers with weights."""
        return isinstance(member, Scope) and self.layers(member) > 1

    def _steps(self, scope: Scope, outer: tuple[Scope, ...], opening: Opening) -> Iterator[MapStep]:
        for member in self._shown(scope):
            if isinstance(member, Scope) and self._opens(member, outer, opening):
                yield from self._steps(member, (*outer, member), opening)
            else:
                yield MapStep(member, outer)

    def _shown(self, scope: Scope) -> list[Member]:
        return [m for m in scope.members if any(op not in self._hidden for op in ops_of(m))]

    def _children(self, scope: Scope) -> list[Scope]:
        return [member for member in self._shown(scope) if isinstance(member, Scope)]

    def _results(self, member: Member) -> list[Outlet]:
        if isinstance(member, int):
            return [(member, 0)]
        plumbing = self.context.plumbing
        results = leaving(plumbing, member.ops, member)
        data = [
            o
            for o in results
            if plumbing.content[o[0]] == Content.DATA and self.flow.result(o).shape
        ]
        return data or results or [(member.ops[-1], 0)]

    def _layers(self, member: Member) -> int:
        """How many of its operations apply weights, not counting norms."""
        if isinstance(member, Scope):
            return sum(map(self.layers, member.members))
        if member in self._hidden or not self.flow.weights_used(member):
            return 0
        return self.flow.family(self.flow.nodes[member]) not in ("", "norm", "activation") or any(
            len(result.shape or ()) > 1 and self.flow.nodes[member].flops != 0
            for stored in self.flow.stored[member]
            for result in self.flow.nodes[stored].outputs
        )

    def _alike(self, scope: Scope) -> list[Scope]:
        """The blocks in `scope` that take the result of their like, and give one as large."""
        blocks = [child for child in self._children(scope) if self.is_block(child)]
        return [
            second
            for first, second in pairwise(blocks)
            if first.module.type == second.module.type and first.module.type not in LISTS
            if self.size(first) == self.size(second) and not self._is_stage(first)
            if (stem := _stem(first)) == _stem(second)
            # "attn1" and "attn2" are two parts of a block, and no list.
            if stem[-1:] in "._" or sum(_stem(block) == stem for block in blocks) > 2
        ]

    def _is_stage(self, scope: Scope) -> bool:
        """Whether it holds a list of like blocks itself."""
        lists = [scope, *(c for c in self._children(scope) if c.module.type in LISTS)]
        blocks = [c for each in lists for c in self._children(each) if self.is_block(c)]
        numbered = Counter(b.module.type for b in blocks if b.module.path[-1:].isdigit())
        return any(count > 1 and type not in LISTS for type, count in numbered.items())

    def _opens(self, scope: Scope, outer: tuple[Scope, ...], opening: Opening) -> bool:
        if scope.collapsed:
            return False
        if scope.expanded or scope.is_group or any(s.is_pointed_at for s in list(scope.walk())[1:]):
            return True
        if isinstance(depth := self.context.view.depth, int):
            return sum(not s.is_group for s in outer) + 1 < depth and len(scope.members) > 1
        if not self._children(scope):
            return self.layers(scope) > 1 and self._resolutions(scope) > 1
        if scope.module.type in self._repeated:
            return False
        if opening == Opening.STAGES and self._is_unit(scope):
            return False
        if self._has_stages(scope) or self.layers(scope) > _BULK * self.layers(self.context.scope):
            return not self._is_dense(scope)
        # What a detector's head returns after filtering says nothing of the maps inside it.
        if sum(isinstance(member, int) for member in self._shown(scope)) > _MOST_LOOSE:
            return any(map(self.is_block, self._children(scope)))
        is_plain = scope.module.type in LISTS or self.layers(scope) <= 1
        return self._is_chain(scope) and (
            is_plain or opening == Opening.CHAINS or self._uses[scope.module.type] == 1
        )

    def _is_unit(self, scope: Scope) -> bool:
        """Whether it is one of several blocks of its class, whose branches end in one result."""
        kind = scope.module.type
        return (
            self._uses[kind] > 1
            and kind not in LISTS
            and len(self.results(scope)) == 1
            and self.layers(scope) < _BULK * self.layers(self.context.scope)
            and not self._is_chain(scope)
            and sum(inner.module.type == kind for inner in scope.walk()) == 1
        )

    def _find_stages(self, scope: Scope) -> bool:
        """Whether it passes several resolutions, hands on several, or holds repeated blocks."""
        # The keys of an attention may be of any length, and are no stage.
        own = (self.flow.nodes[member] for member in scope.members if isinstance(member, int))
        if scope.module.type in self._repeated or any(map(self._is_attending, own)):
            return False
        children = self._children(scope)
        axes = self.context.labeller.axes
        return (
            any(child.module.type in self._repeated for child in children)
            or self._resolutions(scope) > 1
            or len({axes.resolution(outlet) for outlet in self.results(scope)} - {()}) > 1
            or any(map(self._has_stages, children))
        )

    def _is_attending(self, node: Node) -> bool:
        return self.flow.family(node) == "attention"

    def _resolutions(self, scope: Scope) -> int:
        """How many resolutions its members give, besides the one that it starts from."""
        members = (m for m in self._shown(scope) if self.layers(m))
        sizes = {size.space for size in map(self.size, members) if not size.is_vector}
        axes, own = self.context.labeller.axes, self.size(scope)
        start = {axes.resolution(outlet) for outlet in self.flow.operands[scope.ops[0]]}
        if own.space not in start:
            sizes -= start
        return sum(own.is_vector or len(space) == len(own.space) for space in sizes)

    def _find_sources(self, scope: Scope) -> list[set[int]]:
        """For each member, the members that feed it. Whatever comes from outside is -1."""
        members = self._shown(scope)
        owner = {op: number for number, member in enumerate(members) for op in ops_of(member)}
        sources: list[set[int]] = [set() for _ in members]
        passed: dict[int, set[int]] = {}
        for op in scope.ops:
            data = (
                s
                for s, _ in self.flow.operands[op]
                if self.context.plumbing.content[s] > Content.MASK
            )
            found = set().union(*(passed.get(source, {-1}) for source in data))
            passed[op] = {owner[op]} if op in owner else found
            if op in owner:
                sources[owner[op]] |= found - {owner[op]}
        return sources

    def _is_chain(self, scope: Scope) -> bool:
        return all(each <= {number - 1} for number, each in enumerate(self._sources(scope)))

    def _is_dense(self, scope: Scope) -> bool:
        """Whether its members each take all before them, at one resolution."""
        sources = self._sources(scope)
        return sum(map(len, sources)) > 2.5 * len(sources) and self._resolutions(scope) <= 1


def _stem(scope: Scope) -> str:
    return scope.module.path.rstrip(digits)


def ops_of(member: Member) -> list[int]:
    """The operations of a module call, or the one operation."""
    return [member] if isinstance(member, int) else member.ops
