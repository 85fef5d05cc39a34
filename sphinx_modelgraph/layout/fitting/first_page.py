"""Which panels are shown at first: the overview and its main blocks, sized for a docs column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, prod

from sphinx_modelgraph.layout.fitting.fitter import Fitter
from sphinx_modelgraph.layout.page.assembly import PANEL_GAP, SIDE_GAP, page_of
from sphinx_modelgraph.layout.scene import TALLEST, WIDEST, Room, Scene
from sphinx_modelgraph.layout.text.headings import LINE_HEIGHT, wrap_notes
from sphinx_modelgraph.view.compose.choosing import Chooser
from sphinx_modelgraph.view.compose.linking import in_reading_order, linked_panels
from sphinx_modelgraph.view.compose.main_blocks import (
    bookkeeping_block,
    inner_blocks,
    main_blocks,
    novel_blocks,
    ordinary_backbone,
    tells_more,
)
from sphinx_modelgraph.view.compose.notes import figure_notes
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.figure import Figure
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.shorter import Wording

# Less room than this holds no block's panel.
_LEAST_ROOM = 220
_MOST_BLOCKS = 3
# Ways to restyle the overview and its blocks so that all fit, the best-looking first.
_PAIRS: tuple[tuple[Wording, Wording], ...] = (
    *(("roomy", "roomy"), ("tight", "tight"), ("roomy", "narrow"), ("tight", "narrow")),
    *(("narrow", "tight"), ("narrow", "narrow"), ("flat", "tight"), ("flat", "narrow")),
    *(("tight", "flat"), ("flat", "flat")),
)
_U_PAIRS: tuple[tuple[Wording, Wording], ...] = (
    *_PAIRS[:6],
    *(("brief", "tight"), ("brief", "narrow")),
)
#: The room of a panel that the reader opens, which may be long.
OPENED_ROOM = Room(WIDEST, 2600)


def first_panels(fitter: Fitter) -> list[Draft]:
    """The overview and the blocks beside it, leaving room for the figure's notes."""
    context = fitter.context
    root, view = context.outline.root, context.view
    if view.expand or not view.fold:
        # The author has asked for more than a column holds, so nothing is squeezed for it.
        drafts = [fitter.fitted(root, Room(inf, inf))]
        return drafts + [fitter.fitted(b, Room(inf, inf)) for b in main_blocks(context, drafts)[:1]]
    notes = tuple(figure_notes(context))
    reserved = len(wrap_notes(notes, WIDEST / 2)) * LINE_HEIGHT + 8 if notes else 0
    reserved += 3 * LINE_HEIGHT * ("legend" in view.show)
    page = _PageSearch(fitter, Room(WIDEST, TALLEST - reserved), notes)
    chooser = fitter.chooser(root)
    overview = fitter.chosen(chooser, page.room)
    drafts = page.with_main_blocks([overview])
    if novel_blocks(context, drafts) and (backbone := ordinary_backbone(context, overview)):
        # What is new has the first claim on the room.
        sparing = fitter.chooser(root, shut=[backbone])
        smaller = fitter.chosen(sparing, page.room)
        more = page.with_main_blocks([smaller])
        if tells_more(context, more, drafts):
            chooser, overview, drafts = sparing, smaller, more
    is_whole = drafts[0].items is overview.items and not overview.is_squeezed
    return in_reading_order(page.with_extras(drafts, chooser) if is_whole else drafts)


def opened_panel(fitter: Fitter, block: Item) -> Draft:
    """A panel that the reader opens. Scrolling sideways is better than cutting it into pieces."""
    draft = fitter.fitted(block, OPENED_ROOM)
    if draft.is_squeezed:
        wide = fitter.fitted(block, Room(1.5 * OPENED_ROOM.width, OPENED_ROOM.height))
        return draft if wide.is_squeezed else wide
    return draft


@dataclass(frozen=True)
class _PageSearch:
    fitter: Fitter
    room: Room
    notes: tuple[str, ...]

    def with_main_blocks(self, drafts: list[Draft]) -> list[Draft]:
        """The overview with as many of its main blocks as fit."""
        context = self.fitter.context
        while len(drafts) <= _MOST_BLOCKS and (blocks := main_blocks(context, drafts)):
            more = self._with_block(drafts, blocks[0])
            if not more or more[-1].is_squeezed:
                # A smaller block in full says more than a large one in pieces.
                smaller = blocks[1:3] if drafts[1:] else blocks[1:5]
                for other in [*inner_blocks(context, blocks[0])[:1], *smaller]:
                    if any(other.structure == draft.subject.structure for draft in drafts):
                        continue
                    if (whole := self._with_block(drafts, other)) and not whole[-1].is_squeezed:
                        more = whole
                        break
            if not more:
                break
            drafts = more
        return drafts

    def with_extras(self, drafts: list[Draft], chooser: Chooser) -> list[Draft]:
        """The page with more of the overview opened, where that moves no panel from its side."""
        before = self._scene(drafts)
        beside, shape = _beside(before), before.panels[0].arrangement
        for candidate in chooser.extras([draft.subject for draft in drafts[1:]]):
            if (overview := self.fitter.fit(candidate, self.room)) and not candidate.is_tangled:
                page = [overview.styled(drafts[0].wording), *drafts[1:]]
                scene = self._scene(page)
                if scene.fits and _beside(scene) >= beside and scene.panels[0].arrangement == shape:
                    chooser.best, drafts = candidate, page
        return drafts

    def _with_block(self, drafts: list[Draft], subject: Item) -> list[Draft]:
        """The panels together with one for `subject`, or nothing if they do not fit."""
        overview, *shown = drafts
        block = self.fitter.fitted(subject, self.room)
        if shown and block.is_squeezed:
            return []
        shape = self.fitter.placed(overview).arrangement
        pairs = _U_PAIRS if shape == "levels" else _PAIRS[:6] if shown else _PAIRS
        last_resorts: tuple[Wording, ...] = ("tight", "narrow", "brief")
        restyled = (
            [overview.styled(one), *(each.styled(other) for each in (*shown, block))]
            for one, other in (*pairs, *((overview.wording, other) for other in last_resorts))
        )
        if page := self._best(restyled, shape):
            return page
        # The first panel is worth a compromise, and so is the first of a block that comes often.
        common = self.fitter.context.outline.common_classes
        is_first = subject.type in common and common.isdisjoint(d.subject.type for d in shown)
        return self._compromise(drafts, block) if is_first or not shown else []

    def _compromise(self, drafts: list[Draft], block: Draft) -> list[Draft]:
        """A page on which the overview or a further block gives up as little detail as it can."""
        fitter, (overview, *shown) = self.fitter, drafts
        is_u = fitter.placed(overview).arrangement == "levels"
        if is_u or any(frame.repeat > 1 for frame in overview.panel.frames):
            # Its shape or its repeated block is on show, which is worth more than a further panel.
            return []

        def layers(draft: Draft) -> int:
            weighted = list(filter(fitter.context.costs.weights, draft.items))
            return len(weighted or draft.items)

        pages: list[list[Draft]] = []
        styles: tuple[Wording, ...] = ("tight", "narrow", "flat")
        for style in styles:
            first, *others = (each.styled(style) for each in (*drafts, block))
            for room in () if shown else self._rooms_left(first):
                pages.append([first, fitter.fitted(block.subject, room)])
            for room in self._rooms_left(others[-1]):
                for smaller in self._smaller_overviews(drafts, room):
                    # Keeping the stages shut is no way to make room.
                    if not smaller.is_squeezed and layers(smaller) >= 0.6 * layers(overview):
                        pages.append([smaller, *others])

        def kept(page: list[Draft]) -> float:
            pairs = zip(page, (*drafts, block), strict=True)
            share = prod(min(1, len(now.items) / len(was.items)) for now, was in pairs)
            return share / 2 if page[-1].is_squeezed else share

        pages.sort(key=kept, reverse=True)
        return next((page for page in pages if self._scene(page).fits), [])

    def _smaller_overviews(self, drafts: Sequence[Draft], room: Room) -> Iterator[Draft]:
        """Overviews that fit `room`, and leave shut the blocks that have a panel."""
        fitter, (root, *shown) = self.fitter, (draft.subject for draft in drafts)
        yield fitter.chosen(fitter.chooser(root, shown), room)
        if block := bookkeeping_block(fitter.context, drafts[0]):
            yield fitter.chosen(fitter.chooser(root, [*shown, block]), room)

    def _scene(self, drafts: Sequence[Draft]) -> Scene:
        return page_of(
            Figure(tuple(linked_panels(in_reading_order(drafts))), len(drafts), self.notes)
        )

    def _best(self, pages: Iterable[list[Draft]], arrangement: str) -> list[Draft]:
        """Of the pages that fit, the first on which the most panels stand beside the overview.

        The overview must keep its `arrangement`. A U needs its width, so its panels may go below.
        """
        best: tuple[int, list[Draft]] = -1, []
        for drafts in pages:
            scene = self._scene(drafts)
            if (
                scene.fits
                and scene.panels[0].arrangement == arrangement
                and _beside(scene) > best[0]
            ):
                best = _beside(scene), drafts
                if best[0] == len(drafts) - 1 or arrangement == "levels":
                    break
        return best[1]

    def _rooms_left(self, draft: Draft) -> list[Room]:
        """The room beside a panel and that below it."""
        size = self.fitter.placed(draft)
        beside = Room(self.room.width - size.width - SIDE_GAP, self.room.height)
        below = Room(self.room.width, self.room.height - size.height - PANEL_GAP)
        return [room for room in (beside, below) if min(room) >= _LEAST_ROOM]


def _beside(scene: Scene) -> int:
    """How many panels stand to the right of the overview."""
    return sum(place.x >= scene.panels[0].width for place in scene.places[1:])
