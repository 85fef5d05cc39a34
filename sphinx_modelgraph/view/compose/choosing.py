"""Which blocks a panel opens. This offers the candidates, and layout keeps those that fit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from string import digits

from sphinx_modelgraph.view.compose.contents import Contents, contents_of
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.differences import typical

# In boxes: a model this small is drawn whole, and a panel this thin opens one more level.
_SMALL, _THIN, _AMPLE = 16, 4, 12
_MOST_ROWS = 48
_MAJOR_SHARE = 0.25


class Chooser:
    """Opens the blocks of one panel, a few at a time. `best` is what has been accepted so far."""

    def __init__(self, context: ViewContext, subject: Item, is_overview: bool = False) -> None:
        self._outline, self._costs = context.outline, context.costs
        self._subject, self._is_overview = subject, is_overview
        self._opened: set[Item] = set()
        self._offered: set[Item] = set()
        self.best = contents_of(self._outline, subject)

    def whole(self) -> Contents | None:
        """All of a small model; None if it is not small."""
        every = _whole(self._subject) if self._is_overview else None
        return None if every is None else contents_of(self._outline, self._subject, every)

    def candidates(self) -> Iterator[Contents]:
        """Ever more open contents. Each builds on the last one that was passed to `accept`."""
        tried: set[Item] = set()
        while batches := self._next_to_open(tried):
            before = self.best
            for batch in batches:
                tried.update(batch)
                self._offered = self._opened.union(batch)
                candidate = contents_of(self._outline, self._subject, self._offered)
                if not _is_tangled(candidate, before):
                    yield candidate
                # Opening a wrapper around nearly all is progress, even if its inside is too large.
                if len(batch) == 1 and self._wraps(batch[0], before):
                    self.accept(candidate)
                if self.best is not before:
                    break

    def accept(self, candidate: Contents) -> None:
        """Keep the candidate that was offered last."""
        self.best, self._opened = candidate, self._offered

    def _wraps(self, block: Item, contents: Contents) -> bool:
        share = self._costs.share(block, self._subject)
        return len(contents.level.inner) == 1 or (block.is_container and share > 0.6)

    def _next_to_open(self, tried: set[Item]) -> list[Sequence[Item]]:
        """Sets of blocks to try to open, the best first."""
        inner, is_overview = self.best.level.inner, self._is_overview
        blocks = [item for item in inner if _can_open(item) and item not in tried]
        if not blocks:
            return []
        classes = Counter(typical(item).type for item in inner)
        folded = set().union(*map(_folded_classes, inner))
        share = {block: self._costs.share(block, self._subject) for block in blocks}
        stages = {block.type for block in blocks if is_stage(block)} - folded
        common = self._outline.common_classes | folded

        def is_unique(block: Item) -> bool:
            return classes[block.type] == 1 and block.type not in common

        essential = [
            block
            for block in blocks
            if block.is_container
            or len(inner) == 1
            or (is_overview and block.type in stages)
            or (is_overview and is_unique(block) and share[block] >= _MAJOR_SHARE)
        ]
        if essential:
            # The stages have the first claim on the room.
            essential = list(filter(is_stage, essential)) or essential
            essential.sort(key=lambda block: -share[block])
            kinds: dict[str, list[Item]] = {}
            for block in essential:
                # Blocks of a kind open together or not at all, as do the entries of one list.
                name = block.path.rstrip(digits) if block.is_container else block.type
                kinds.setdefault(name, []).append(block)
            return [essential, *kinds.values()] if len(kinds) > 1 else [essential]
        if is_overview:
            blocks = [b for b in blocks if is_unique(b)]
        if len(inner) <= _THIN and len(inner) + _growth(blocks) <= _AMPLE and blocks:
            return [blocks]
        # These say little more than "a residual connection around something".
        wrappers = [b for b in blocks if _is_wrapper(b)]
        return [wrappers] if wrappers else []


def table_contents(context: ViewContext) -> Contents:
    """The items that a table lists: as at the given depth, or else as many as read well."""
    chooser = Chooser(context, context.outline.root, is_overview=True)
    if isinstance(context.view.depth, int):
        return chooser.best
    if whole := chooser.whole():
        return whole
    for candidate in chooser.candidates():
        if len(candidate.level.inner) <= _MOST_ROWS:
            chooser.accept(candidate)
    return chooser.best


def _can_open(item: Item) -> bool:
    return item.kind == "block" and item.scope is not None and not item.scope.collapsed


def _whole(subject: Item) -> set[Item] | None:
    """The blocks to open to draw all of a small model; None if it is not small."""
    opened: set[Item] = set()
    folded: set[str] = set()
    boxes = 0
    todo = list(subject.parts)
    while todo and boxes <= _SMALL:
        item = todo.pop()
        if _can_open(item) or item.kind == "group":
            opened.add(item)
            todo += item.parts
        else:
            boxes += 1
            folded |= _folded_classes(item)
    # A block whose like is folded nearby belongs in their panel.
    return {b for b in opened if b.type not in folded} if boxes <= _SMALL else None


def _folded_classes(item: Item) -> set[str]:
    """The classes of the blocks that `item` repeats, if it is a fold."""
    member = typical(item)
    parts = member.parts if member.kind == "group" else [member]
    return {part.type for part in parts if item.kind == "fold" and part.kind == "block"}


def _is_wrapper(block: Item) -> bool:
    layers = sum(part.family != "junction" for part in block.parts)
    # A post-norm transformer's "output" module is a projection, the residual sum and a norm.
    return layers == 1 or (
        layers == 2 and [p.family for p in block.parts[1:]] == ["junction", "norm"]
    )


def _growth(blocks: Sequence[Item]) -> int:
    return sum(len(block.parts) - 1 for block in blocks)


def is_stage(block: Item) -> bool:
    """Whether a block is mostly a stack of other blocks."""
    classes = Counter(typical(part).type for part in block.parts)
    stacked = 0
    for part in block.parts:
        if part.kind == "fold":
            member = typical(part)
            is_stack = part.order != "parallel" and any(p.kind == "block" for p in member.walk())
        else:
            is_listed = part.path.rpartition(".")[2].isdigit() and not part.is_container
            is_stack = part.kind == "block" and (
                (is_listed and classes[part.type] > 1) or is_stage(part)
            )
        stacked += len(part.ops) * is_stack
    return stacked * 2 >= len(block.ops)


def _is_tangled(candidate: Contents, before: Contents) -> bool:
    """Whether opening brings so many side edges that the picture would say less."""

    def surplus(contents: Contents) -> int:
        sources = contents.level.sources
        return sum(map(len, sources.values())) - len(sources)

    boxes = len(candidate.level.sources)
    more, new_boxes = surplus(candidate) - surplus(before), boxes - len(before.level.sources)
    is_crowded = more > 0 and surplus(candidate) > 8 + boxes // 3
    return is_crowded or more > 2 * new_boxes + 2
