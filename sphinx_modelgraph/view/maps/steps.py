"""Which items of the Outline are opened, so that a run becomes a list of layers and shut blocks."""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.view.compose.contents import contents_of
from sphinx_modelgraph.view.compose.traits import is_stage
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.maps.sizes import MapSize, size_of
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.paths import without_indices

# A block with more than this share of the model's layers is always opened.
_BULK = 0.6
_MOST_LOOSE = 40
_LAYERS = ("conv", "product", "attention", "recurrent", "gather")


class Opening(IntEnum):
    """How far blocks are opened. Each level opens what the one before it does, and more."""

    #: Only what holds several stages, and of that no branching block that the model has twice.
    STAGES = 0
    BRANCHES = 1
    #: Also a block that is a plain chain of layers.
    CHAINS = 2


class MapStep(NamedTuple):
    """An operation, a layer or a shut block, with the opened scopes around it, outer ones first."""

    item: Item
    outer: tuple[Scope, ...]


class StepFinder:
    """Opens what holds several stages. A block that repeats stays shut, to be counted."""

    def __init__(self, context: ViewContext) -> None:
        self.context, self.flow, self._root = context, context.flow, context.outline.root
        self.layers = cache(self._layers)
        self._has_stages = cache(self._find_stages)
        self._is_chain = cache(self._find_chain)
        items = list(self._root.walk())
        self._uses = Counter(item.type for item in items)
        self._repeated = {
            member.type
            for item in items
            for member, after in pairwise(filter(self.is_block, _members(item)))
            if (member.type, self.size(member)) == (after.type, self.size(after))
            # The entries of a list count as repeats even if skips keep them from folding.
            if item.is_fold or without_indices(member.path) == without_indices(after.path)
            # Blocks that pass on several streams would be a tangle if they were opened.
            if not member.is_container and (member.results[1:] or not is_stage(member))
        }

    def steps(self, opening: Opening) -> list[MapStep]:
        """The steps in running order."""
        return list(self._steps(self._root, (), opening))

    def size(self, item: Item) -> MapSize:
        """The size of the main result."""
        return size_of(self.context.labeller.axes, item.results[0])

    def is_block(self, item: Item) -> bool:
        """Whether it has several layers with weights."""
        return self.layers(item) > 1

    def _steps(self, block: Item, outer: tuple[Scope, ...], opening: Opening) -> Iterator[MapStep]:
        for item in _members(block):
            if item.scope and self._opens(item, opening):
                yield from self._steps(item, (*outer, item.scope), opening)
            else:
                yield MapStep(item, outer)

    def _layers(self, item: Item) -> int:
        """How many of its operations apply weights, not counting norms."""
        if item.parts:
            return sum(map(self.layers, item.parts))
        kinds = {self.flow.program.steps[op].kind for op in item.ops}
        is_layer = item.family == "conv" or not kinds.isdisjoint(_LAYERS)
        return is_layer and bool(self.context.costs.weights(item))

    def _opens(self, block: Item, opening: Opening) -> bool:
        if block.opened or not block.can_open or isinstance(self.context.view.depth, int):
            return block.opened
        if block.type in self._repeated or (block.mechanism and block.family != "linear"):
            return False
        members = _members(block)
        if not any(member.scope for member in members):
            return self.is_block(block) and self._resolutions(block) > 1
        is_bulk = self.layers(block) > _BULK * self.layers(self._root)
        if opening == Opening.STAGES and not is_bulk and self._is_unit(block):
            return False
        if is_bulk or self._has_stages(block):
            is_dense = any(part.is_fold and part.order == "dense" for part in block.parts)
            return not is_dense or self._resolutions(block) > 1
        # What a detector's head returns after filtering says nothing of the maps inside it.
        if sum(member.is_op for member in members) > _MOST_LOOSE:
            return any(map(self.is_block, members))
        is_plain = block.is_container or not self.is_block(block) or self._uses[block.type] == 1
        is_plain = is_plain or (block.scope is not None and not block.scope.is_call)
        return self._is_chain(block) and (is_plain or opening == Opening.CHAINS)

    def _is_unit(self, block: Item) -> bool:
        """Whether it is one of several blocks of its class, whose branches end in one result."""
        return (
            self._uses[block.type] > 1
            and len(block.results) == 1
            and not (block.is_container or self._is_chain(block))
            and sum(inner.type == block.type for inner in block.walk()) == 1
        )

    def _find_stages(self, block: Item) -> bool:
        """Whether it passes several resolutions, hands on several, or holds repeated blocks."""
        # The keys of an attention may be of any length, and are no stage.
        if block.type in self._repeated or block.family == "attention" or not block.is_block:
            return False
        resolution = self.context.labeller.axes.resolution
        return (
            self._resolutions(block) > 1
            or len(set(map(resolution, block.results)) - {()}) > 1
            or any(m.type in self._repeated or self._has_stages(m) for m in _members(block))
        )

    def _resolutions(self, block: Item) -> int:
        """How many resolutions its members give, besides the one that it starts from."""
        sizes = (self.size(member) for member in _members(block) if self.layers(member))
        spaces, own = {size.space for size in sizes if not size.is_vector}, self.size(block)
        start = set(map(self.context.labeller.axes.resolution, block.entering[:1]))
        if own.space not in start:
            spaces -= start
        return sum(own.is_vector or len(space) == len(own.space) for space in spaces)

    def _find_chain(self, block: Item) -> bool:
        """Whether each of its parts takes only the result of the one before."""
        pattern = contents_of(self.context.outline, block).level.pattern()
        is_in_line = all(set(sources) <= {place - 1} for place, sources in enumerate(pattern))
        return is_in_line and all(p.order == "series" and not p.is_group for p in block.parts)


def _members(block: Item) -> list[Item]:
    """The operations, layers and blocks in a block, out of their rows, folds and groups."""
    return [m for part in block.parts for m in ([part] if part.scope else _members(part) or [part])]
