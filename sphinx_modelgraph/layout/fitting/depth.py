"""How deep a panel goes: blocks are opened, branch by branch, while the picture still fits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import digits

from msgspec.structs import replace

from sphinx_modelgraph.layout.extent import Extent, Ruler
from sphinx_modelgraph.view.compose.contents import Contents, contents_of
from sphinx_modelgraph.view.compose.panel import Draft, compose
from sphinx_modelgraph.view.figure import Style
from sphinx_modelgraph.view.simplify.fold import Tolerance, fold_repeats
from sphinx_modelgraph.view.simplify.fuse import group_evenly, group_loose_ops, is_loose
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.outline import Outline
from sphinx_modelgraph.view.wording.differences import typical
from sphinx_modelgraph.view.wording.labels import Labeller

# In boxes: a model this small is drawn whole, and a panel this thin opens one more level.
_SMALL, _THIN, _AMPLE = 16, 4, 12
# More items than this never fit a page, and are not worth measuring.
_HOPELESS = 90
_MOST_LOOSE_OPS = 14
_MAJOR_SHARE = 0.25
# Every simplification is tried with two-line boxes before any is with flat ones.
_STYLES: tuple[tuple[Style, ...], ...] = (("roomy", "tight", "narrow"), ("flat",))


@dataclass(frozen=True)
class Fitter:
    """Makes panels that fit a given room."""

    outline: Outline
    labeller: Labeller
    ruler: Ruler

    def plain(self, subject: Item) -> Draft:
        """The inside of `subject` as the options have it, whatever its size."""
        return self._compose(contents_of(self.outline, subject))

    def fitted(self, subject: Item, room: Extent, is_overview: bool = False) -> Draft:
        """The most telling picture of `subject` that fits `room`."""
        if is_overview and (every := _whole(subject)) is not None:
            whole = contents_of(self.outline, subject, every)
            if draft := self._first_fit(whole, room):
                return draft
        opened: set[Item] = set()
        tried: set[Item] = set()
        best = contents_of(self.outline, subject)
        draft = None
        while batches := self._next_to_open(best, tried, is_overview):
            for batch in batches:
                tried.update(batch)
                candidate = contents_of(self.outline, subject, opened.union(batch))
                # Opening a wrapper around nearly all is progress, even if its inside is too large.
                is_wrapper = len(batch) == 1 and self._wraps(batch[0], best)
                fit = None if _is_tangled(candidate, best) else self._first_fit(candidate, room)
                if fit or is_wrapper:
                    best, draft = candidate, fit
                    opened.update(batch)
                    break
        return draft or self._first_fit(best, room) or self._squeezed(best, room)

    def _wraps(self, block: Item, contents: Contents) -> bool:
        share = self.labeller.costs.share(block, contents.subject)
        return len(contents.level.inner) == 1 or (block.is_container and share > 0.6)

    def _next_to_open(
        self, contents: Contents, tried: set[Item], is_overview: bool
    ) -> list[Sequence[Item]]:
        """Sets of blocks to try to open, the best first."""
        inner, subject = contents.level.inner, contents.subject
        blocks = [item for item in inner if _can_open(item) and item not in tried]
        if not blocks:
            return []
        classes = Counter(typical(item).type for item in inner)
        folded = set().union(*map(_folded_classes, inner))
        share = {block: self.labeller.costs.share(block, subject) for block in blocks}
        stages = {block.type for block in blocks if is_stage(block)} - folded

        def is_unique(block: Item) -> bool:
            return classes[block.type] == 1 and block.type not in self._common_classes | folded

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

    @cached_property
    def _common_classes(self) -> set[str]:
        """Classes of which the model has several blocks, not counting those that nest."""
        counts: Counter[str] = Counter()

        def classes_in(item: Item) -> set[str]:
            inside = set().union(*map(classes_in, item.parts))
            counts[item.type] += item.type not in inside
            return inside | {item.type}

        classes_in(self.outline.root)
        return {name for name, count in counts.items() if count > 2}

    def _first_fit(self, contents: Contents, room: Extent) -> Draft | None:
        for styles in _STYLES:
            for variant in self._simplifications(contents):
                if draft := self._styled(variant, room, styles):
                    return draft
        return None

    def _simplifications(self, contents: Contents) -> Iterator[Contents]:
        """The contents, then ever simpler ones that still show every stage."""
        loose = sum(map(is_loose, contents.level.inner))
        is_noisy = _MOST_LOOSE_OPS < loose < len(contents.level.inner)
        if not is_noisy:
            yield contents
        for simplify in (self._grouped, self._folded):
            simpler = simplify(contents)
            if simpler is not contents or is_noisy:
                yield simpler
            contents, is_noisy = simpler, False

    def _grouped(self, contents: Contents) -> Contents:
        level = group_loose_ops(contents.level, self.outline.flow, contents.regions)
        return contents.regrouped(level)

    def _folded(self, contents: Contents, tolerance: Tolerance = Tolerance.ONE_AXIS) -> Contents:
        if not self.outline.view.fold:
            return contents
        flow = self.outline.flow
        return contents.regrouped(fold_repeats(contents.level, flow, tolerance, contents.borders()))

    def _squeezed(self, contents: Contents, room: Extent) -> Draft:
        """The last resort: fold whatever is alike, then cut what remains into groups."""
        contents = self._folded(self._grouped(contents), Tolerance.ANY)
        most = len(contents.level.inner)
        variant = contents
        while most > 2:
            if draft := self._styled(variant, room, _STYLES[0] + _STYLES[1]):
                return replace(draft, is_squeezed=True)
            most = int(min(most * 2 // 3, room.height / 60))
            variant = contents.regrouped(group_evenly(contents.level, max(2, most)))
        return replace(self._compose(variant), is_squeezed=True)

    def _styled(self, contents: Contents, room: Extent, styles: Sequence[Style]) -> Draft | None:
        """The contents in the first of `styles` that fits, if need be without its frames."""
        for framed in (True, False) if len(contents.level.inner) <= _HOPELESS else ():
            draft = self._compose(contents, framed)
            for style in styles:
                styled = draft.styled(style)
                if self.ruler.size(styled.panel, room).fits(room):
                    return styled
            if not draft.panel.frames:
                break
        return None

    def _compose(self, contents: Contents, framed: bool = True) -> Draft:
        return compose(contents, self.labeller, self.outline.view.direction, framed)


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
    return (is_crowded or more > 2 * new_boxes + 2) and boxes <= _HOPELESS
