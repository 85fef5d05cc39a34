"""Which blocks a panel opens. This offers the candidates, and layout keeps those that fit."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from string import digits
from typing import NamedTuple

from sphinx_modelgraph.view.compose.conditions import find_conditions
from sphinx_modelgraph.view.compose.contents import Contents, chain
from sphinx_modelgraph.view.compose.novelty import Novelty
from sphinx_modelgraph.view.compose.traits import (
    is_borrowed,
    is_chain,
    is_stack,
    is_stage,
    is_wrapper,
    side_by_side,
    spans_scales,
)
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.simplify.items import Item, typical

# In boxes: a model this small is drawn whole, and a panel this thin opens one more level.
_SMALL, _THIN, _AMPLE = 16, 4, 12
# The most boxes in a counted frame, in an overview that has room to spare, and in a table.
_MOST_FRAMED, _MOST_WITH_EXTRAS, _MOST_ROWS = 14, 24, 48
_MAJOR_SHARE, _NEARLY_ALL = 0.25, 0.9

#: Items that open together or not at all.
Batch = Sequence[Item]


class ContentsChoice(NamedTuple):
    """Contents that a panel could have, and the items that are open in them."""

    contents: Contents
    opened: frozenset[Item]
    #: It has so many side edges that it says less than before, unless they can be drawn level.
    is_tangled: bool = False


class Chooser:
    """Opens the blocks of one panel, a few at a time. `best` is what has been accepted so far."""

    def __init__(self, context: ViewContext, subject: Item, shut: Sequence[Item] = ()) -> None:
        self._context, self._subject = context, subject
        self._is_overview = subject is context.outline.root
        self._tried: set[Item] = set()
        self._kept_shut = set(shut)
        #: Whether `best` has the shape of a U, which opening its stages would blur.
        self.is_u = False
        self.best = ContentsChoice(context.contents(subject), frozenset())

    def candidates(self, with_frames: bool = True) -> Iterator[ContentsChoice]:
        """Ever more open contents. Each builds on `best`, which the caller sets to one that fits.

        Only `with_frames` are repeats opened.
        """
        if self._is_overview and (every := _whole(self._subject, with_frames)):
            yield self._opening(every)
        rules = [self._main_repeats, self._essential, self._main_stacks, self._streams]
        rules += [self._thin, self._wrappers]
        yield from self._by_rules(rules if with_frames else [self._essential, *rules[4:]])

    def extras(self, kept_shut: Sequence[Item]) -> Iterator[ContentsChoice]:
        """Further candidates, for room that is left when the page has all that it needs."""
        self._tried = set(kept_shut)
        yield from self._by_rules([self._repeats, self._unique])

    def _by_rules(self, rules: Sequence[Callable[[], list[Batch]]]) -> Iterator[ContentsChoice]:
        while batches := next(filter(None, (rule() for rule in rules)), None):
            before = self.best
            for batch in batches:
                self._tried.update(item.first or item for item in batch)
                yield (candidate := self._opening(batch))
                # Opening a wrapper around nearly all is progress, even if its inside is too large.
                if len(batch) == 1 and self._wraps(batch[0], before.contents):
                    self.best = candidate
                if self.best is not before:
                    break

    def _opening(self, batch: Batch) -> ContentsChoice:
        opened = self.best.opened.union(item.first or item for item in batch)
        contents = self._context.contents(self._subject, opened)
        is_repeat = any(item.count > 1 for item in batch)
        return ContentsChoice(
            contents,
            opened,
            not is_repeat and _is_tangled(contents, self.best.contents, self._context),
        )

    def _wraps(self, block: Item, contents: Contents) -> bool:
        is_all = len(contents.level.inner) == 1
        is_list = block.is_container and self._share(block) > 0.6
        is_body = self._is_overview and is_stage(block) and self._share(block) > _NEARLY_ALL
        return block.count == 1 and (is_all or is_body or is_list)

    def _share(self, item: Item) -> float:
        return self._context.costs.share(item, self._subject)

    def _untried(self) -> list[Item]:
        barred = self._tried | self._kept_shut
        return [i for i in self.best.contents.level.inner if (i.first or i) not in barred]

    def _blocks(self) -> list[Item]:
        return [i for i in self._untried() if i.is_block and i.can_open and i.count == 1]

    def _one_of_a_kind(self, blocks: Sequence[Item]) -> list[Item]:
        """Those of `blocks` that have no like, which a panel of their own would serve better."""
        contents = self.best.contents
        classes = Counter(typical(item).type for item in contents.level.inner)
        common = self._context.outline.common_classes | self._folded_classes()
        lists = Counter(item.path.rstrip(digits) for item in contents.level.inner)
        towers = side_by_side(contents.level) if max(classes.values(), default=0) == 2 else {}
        return [
            block
            for block in blocks
            if block.type not in common and not contents.is_counted(block)
            if not self.is_u or lists[block.path.rstrip(digits)] == 1 or is_wrapper(block)
            if classes[block.type] == 1 or any(b.type == block.type for b in towers.get(block, ()))
        ]

    def _folded_classes(self) -> set[str]:
        return set().union(*map(_folded_classes, self.best.contents.level.inner))

    def _main_repeats(self) -> list[Batch]:
        """The repeats to open first. In an overview, minor ones wait for room to spare."""
        return [
            batch
            for batch in self._repeats()
            if not self._is_overview or batch[0].mechanism or self._share(batch[0]) >= _MAJOR_SHARE
        ]

    def _repeats(self) -> list[Batch]:
        """Repeats that no one name describes: experts, a loop, or several layers in turn.

        Those that hold the most news come first.
        """
        found = [
            item
            for item in self._untried()
            if item.count > 1 and (member := typical(item)).can_open
            if (item.mechanism or not member.is_block) and len(member.parts) <= _MOST_FRAMED
            if not (self._is_overview and self.best.contents.is_counted(item))
            if item.mechanism or any(part.scope for part in member.walk())
        ]
        if found[1:]:
            novelty = Novelty(self._context, [])
            found.sort(key=lambda item: -novelty.of(typical(item)))
        return [[item] for item in found]

    def _essential(self) -> list[Batch]:
        """Containers, stages, and blocks that are a large part of the model."""
        context, contents, blocks = self._context, self.best.contents, self._blocks()
        found = [b for b in blocks if b.is_container or len(contents.level.inner) == 1]
        if self._is_overview:
            has_backbone = any(
                is_stack(i) and is_borrowed(i, context) for i in contents.level.inner
            )

            def is_stage_of_own(block: Item) -> bool:
                """Whether it holds the model's own blocks, as a decoder does."""
                holds_blocks = any(p.is_block and not is_chain(p) for p in block.unwrapped())
                return holds_blocks and not is_borrowed(block, context)

            # A recursive model, as U-Nets often are, is opened all the way down.
            found += (
                block
                for block in blocks
                if not block.mechanism
                if any(
                    r.block.type == block.type and not r.fold
                    for r in chain(contents.regions[block])
                )
                or any(
                    part.type == block.type
                    for part in block.parts
                    if part.is_block and not part.mechanism
                )
            )
            stages = {block.type for block in blocks if is_stage(block)} - self._folded_classes()
            found += (
                b for b in blocks if b.type in stages and not (contents.is_counted(b) or self.is_u)
            )
            found += (
                block
                for block in self._one_of_a_kind(blocks)
                if (self._share(block) >= _MAJOR_SHARE and (block.results[1:] or not self.is_u))
                or (
                    spans_scales(block, context)
                    and block.parts[1:]
                    and context.costs.weights(block)
                )
                or (has_backbone and is_stage_of_own(block))
            )
        found = list(dict.fromkeys(found))
        # What is the model's own has the first claim on the room, and then the stages.
        found.sort(key=lambda b: (is_borrowed(b, context), not is_stage(b), -self._share(b)))
        batches = self._together(found)
        return [found, *batches] if len(batches) > 1 else batches

    def _together(self, blocks: Sequence[Item]) -> list[Batch]:
        """Blocks of a kind open together, as do the entries of a list and parallel branches."""
        beside = side_by_side(self.best.contents.level) if blocks[1:] else {}

        def kind(block: Item) -> str:
            return block.path.rstrip(digits) if block.is_container else block.type

        batches: list[list[Item]] = []
        for block in blocks:
            peers = (
                batch
                for batch in batches
                if kind(batch[0]) == kind(block) or beside[block].issuperset(batch)
            )
            if batch := next(peers, None):
                batch.append(block)
            else:
                batches.append([block])
        return list(batches)

    def _main_stacks(self) -> list[Batch]:
        """A model's one repeated block; or two, if they are towers or an encoder and a decoder."""
        contents = self.best.contents
        stacks = [i for i in contents.level.inner if is_stack(i) and not contents.is_counted(i)]
        stacks = [stack for stack in stacks if stack not in self._kept_shut]
        classes = {typical(stack).type for stack in stacks}
        loose = [i for i in contents.level.inner if i.is_block and i.type in classes]
        if not self._is_overview or len(stacks) not in (1, 2) or self._tried.intersection(stacks):
            return []
        if any(map(contents.is_counted, contents.level.inner)) and self._context.view.expand:
            return []
        if len(stacks) == 2 and stacks[1] not in side_by_side(contents.level)[stacks[0]]:
            # Two stages of one class show the same block twice, unless the second has more in it.
            sizes = {len(typical(stack).parts) for stack in stacks}
            if len(classes) == len(sizes) == 1:
                return []
        is_main = sum(map(self._share, stacks)) >= _MAJOR_SHARE and len(loose) <= len(stacks) - 1
        members = [typical(stack) for stack in stacks]
        is_small = all(m.can_open and len(m.unwrapped()) <= _MOST_FRAMED for m in members)
        is_series = all(stack.order == "series" for stack in stacks)
        return [stacks] if is_main and is_small and is_series else []

    def _streams(self) -> list[Batch]:
        """Blocks that carry several resolutions side by side, each of which then has a column."""
        found = [
            item
            for item in self._untried()
            if typical(item).can_open and len(typical(item).results) > 1
            if len(typical(item).entering) == len(typical(item).results)
            if spans_scales(typical(item), self._context)
        ]
        return [found] if found and self._is_overview and not self.is_u else []

    def _thin(self) -> list[Batch]:
        """All the blocks of a panel that has very few boxes."""
        boxes, blocks = len(self.best.contents.level.inner), self._blocks()
        blocks = [block for block in blocks if not block.mechanism]
        if self._is_overview:
            blocks = self._one_of_a_kind(blocks)
        else:
            # Branches are opened equally deep, also where some of them are folded.
            folds = [i for i in self._untried() if i.is_fold and i.order == "parallel"]
            blocks += (fold for fold in folds if typical(fold).is_block and typical(fold).can_open)
        return [blocks] if blocks and boxes <= _THIN and boxes + _growth(blocks) <= _AMPLE else []

    def _wrappers(self) -> list[Batch]:
        blocks, contents = self._blocks(), self.best.contents
        if self._is_overview:
            blocks = self._one_of_a_kind(blocks) + list(filter(contents.is_counted, blocks))
        wrappers = list(filter(is_wrapper, blocks))
        # A repeat of one block and a little bookkeeping is a repeat of that block.
        wrappers += (
            block
            for block in blocks
            if (region := contents.regions[block]) and region.fold and not region.block.scope
            if self._is_overview and self._share(block) > 0.5 and not block.mechanism
            if len(block.parts) <= _MOST_FRAMED
        )
        return [wrappers] if wrappers else []

    def _unique(self) -> list[Batch]:
        """Small blocks that are there once, such as a stem, embeddings or a head."""
        room = _MOST_WITH_EXTRAS - len(self.best.contents.level.inner)
        blocks = [
            block
            for block in self._one_of_a_kind(self._blocks())
            if self._context.costs.parameters(block) and not block.mechanism
        ]
        blocks.sort(key=lambda block: (is_borrowed(block, self._context), -self._share(block)))
        return [batch for batch in self._together(blocks) if _growth(batch) <= min(room, _AMPLE)]


def table_contents(context: ViewContext) -> Contents:
    """The items that a table lists: as at the given depth, or else as many as read well."""
    chooser = Chooser(context, context.outline.root)
    for candidate in () if isinstance(context.view.depth, int) else chooser.candidates(False):
        if len(candidate.contents.level.inner) <= _MOST_ROWS and not candidate.is_tangled:
            chooser.best = candidate
    return chooser.best.contents


def _whole(subject: Item, may_open_stacks: bool) -> list[Item]:
    """The blocks to open to draw all of a small model; none if it is not small."""
    opened: list[Item] = []
    folded: set[str] = set()
    boxes = 0
    todo = list(subject.parts)
    while todo and boxes <= _SMALL:
        item = todo.pop()
        if item.can_open and item.count == 1:
            opened.append(item)
            todo += item.parts
        else:
            boxes += 1
            folded |= _folded_classes(item)
    if boxes > _SMALL or (folded and may_open_stacks):
        # A repeated block has the first claim on the room.
        return []
    # A block whose like is folded nearby belongs in their panel.
    return [block for block in opened if block.type not in folded]


def _folded_classes(item: Item) -> set[str]:
    """The classes of the blocks that `item` repeats, if it is a fold."""
    if not item.is_fold:
        return set()
    member = typical(item)
    parts = member.parts if member.is_group else [member]
    return {part.type for part in parts if part.is_block}


def _growth(blocks: Sequence[Item]) -> int:
    return sum(len(typical(block).parts) - 1 for block in blocks)


def _is_tangled(candidate: Contents, before: Contents, context: ViewContext) -> bool:
    def surplus(contents: Contents) -> int:
        order = {item: index for index, item in enumerate(contents.level.sources)}
        fed = contents.level.sources.items()
        arrows = sum(order[s] < order[item] for item, sources in fed for s in sources)
        tags = sum(len(each.takers) - 1 for each in find_conditions(contents, context))
        return arrows - tags - len(order)

    boxes = len(candidate.level.sources)
    now = surplus(candidate)
    more, new_boxes = now - surplus(before), boxes - len(before.level.sources)
    is_crowded = more > 0 and now > 8 + boxes // 3
    return is_crowded or more > 2 * new_boxes + 2
