"""Which panels are shown at first: the overview and its main blocks, sized for a docs column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf, prod

from sphinx_modelgraph.layout.extent import Extent
from sphinx_modelgraph.layout.fitting.depth import Fitter
from sphinx_modelgraph.layout.fitting.main_blocks import inner_blocks, main_blocks
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.figure import Style
from sphinx_modelgraph.view.simplify.items import Item

COLUMN = 750
#: Panels may shrink by this much, which takes their smallest text from 12 px to just over 11.
SHRINK = 0.925
PANEL_GAP = 16
#: A block's panel has a frame of this width on each side.
FRAME = 8
#: The widest picture that the column holds.
WIDEST = (COLUMN - 2 * FRAME) / SHRINK
# With the toolbar and the line that opens the other panels, this makes 1,400 px.
_TALLEST = 1320
# Less room than this holds no block's panel.
_LEAST_ROOM = 220
_MOST_BLOCKS = 3
# Ways to restyle the overview and a block so that both fit, the best-looking first.
_PAIRS: tuple[tuple[Style, Style], ...] = (
    *(("roomy", "roomy"), ("tight", "tight"), ("roomy", "narrow"), ("tight", "narrow")),
    *(("narrow", "tight"), ("narrow", "narrow"), ("flat", "tight"), ("flat", "narrow")),
    *(("tight", "flat"), ("flat", "flat")),
)
#: The room of a panel that the reader opens, which may be long.
OPENED_ROOM = Extent(WIDEST, 2600)


def first_panels(fitter: Fitter, reserved: float) -> list[Draft]:
    """The overview and the blocks beside it, leaving `reserved` pixels for notes."""
    root, view = fitter.outline.root, fitter.outline.view
    if view.direction == "LR" or view.expand or not view.fold:
        # The author has asked for more than a column holds, so nothing is squeezed for it.
        room = Extent(inf, _TALLEST) if view.direction == "LR" else Extent(inf, inf)
        drafts = [fitter.fitted(root, room, is_overview=True)]
        return drafts + [fitter.fitted(b, room) for b in main_blocks(fitter, drafts)[:1]]
    page = _Page(fitter, Extent(WIDEST, _TALLEST - reserved))
    drafts = [fitter.fitted(root, page.room, is_overview=True)]
    while len(drafts) <= _MOST_BLOCKS and (blocks := main_blocks(fitter, drafts)):
        more = page.with_block(drafts, blocks[0])
        if len(drafts) == 1 and (not more or more[1].is_squeezed):
            # A smaller block in full says more than a large one in pieces.
            for other in [*inner_blocks(fitter, blocks[0])[:1], *blocks[1:2]]:
                if (whole := page.with_block(drafts, other)) and not whole[1].is_squeezed:
                    more = whole
                    break
        if not more:
            break
        drafts = more
    return drafts


def opened_panel(fitter: Fitter, block: Item) -> Draft:
    """A panel that the reader opens. Scrolling sideways is better than cutting it into pieces."""
    draft = fitter.fitted(block, OPENED_ROOM)
    if draft.is_squeezed:
        wide = fitter.fitted(block, Extent(1.5 * OPENED_ROOM.width, OPENED_ROOM.height))
        return draft if wide.is_squeezed else wide
    return draft


@dataclass(frozen=True)
class _Page:
    fitter: Fitter
    room: Extent

    def with_block(self, drafts: list[Draft], subject: Item) -> list[Draft]:
        """The panels together with one for `subject`, or nothing if they do not fit."""
        overview, *shown = drafts
        block = self.fitter.fitted(subject, self.room)
        if shown:
            if block.is_squeezed:
                return []
            styles: tuple[Style, ...] = (shown[0].panel.style, "tight", "narrow")
            return self._first_fitting([*drafts, block.styled(style)] for style in styles)
        restyled = ([overview.styled(one), block.styled(other)] for one, other in _PAIRS)
        return self._first_fitting(restyled) or self._compromise(overview, block)

    def _compromise(self, overview: Draft, block: Draft) -> list[Draft]:
        """A page on which the overview or its main block gives up as little detail as it can."""
        fitter = self.fitter
        pages: list[list[Draft]] = []
        styles: tuple[Style, ...] = ("tight", "narrow", "flat")
        for style in styles:
            first, second = overview.styled(style), block.styled(style)
            pages += ([first, fitter.fitted(block.subject, r)] for r in self._rooms_left(first))
            for room in self._rooms_left(second):
                smaller = fitter.fitted(overview.subject, room, is_overview=True)
                # Keeping the stages shut is no way to make room.
                if not smaller.is_squeezed and len(smaller.items) >= 0.6 * len(overview.items):
                    pages.append([smaller, second])

        def kept(page: list[Draft]) -> float:
            pairs = zip(page, (overview, block), strict=True)
            share = prod(min(1, len(now.items) / len(was.items)) for now, was in pairs)
            return share / 2 if page[1].is_squeezed else share

        return self._first_fitting(sorted(pages, key=kept, reverse=True))

    def _size(self, draft: Draft) -> Extent:
        # Any panel may have to share the column, so even a small one is measured with care.
        return self.fitter.ruler.size(draft.panel, self.room, exact=True)

    def _first_fitting(self, pages: Iterable[list[Draft]]) -> list[Draft]:
        for drafts in pages:
            sizes = [self._size(draft) for draft in drafts]
            if Extent(max(size.width for size in sizes), _page_height(sizes)).fits(self.room):
                return drafts
        return []

    def _rooms_left(self, draft: Draft) -> list[Extent]:
        """The room beside a panel and that below it."""
        size, around = self._size(draft), PANEL_GAP + 2 * FRAME
        beside = Extent((COLUMN - around - 4) / SHRINK - size.width, self.room.height - around)
        below = Extent(self.room.width, self.room.height - size.height - around)
        return [room for room in (beside, below) if min(room.width, room.height) >= _LEAST_ROOM]


def _page_height(sizes: Sequence[Extent]) -> float:
    """The height of the panels as the stylesheet flows them: beside the overview, else below."""
    overview, *blocks = sizes
    widths = [size.width * SHRINK + 2 * FRAME for size in blocks]
    side = COLUMN - PANEL_GAP - overview.width * SHRINK
    # A forecast may be a little short, and a block that does not fit beside drops far down.
    is_beside = max(widths) <= side - 4
    rows: list[list[float]] = []
    for width, size in zip(widths, blocks, strict=True):
        if rows and rows[-1][0] + PANEL_GAP + width <= (side if is_beside else COLUMN) - 4:
            rows[-1] = [rows[-1][0] + PANEL_GAP + width, max(rows[-1][1], size.height)]
        else:
            rows.append([width, size.height])
    height = sum(row[1] + 2 * FRAME + PANEL_GAP for row in rows)
    return max(overview.height, height) if is_beside else overview.height + height
