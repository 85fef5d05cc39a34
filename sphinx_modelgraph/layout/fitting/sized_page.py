"""The page for a `size` or for `style: paper`: direction, depth, panels and wording to suit.

First the fitter finds what an overview and its main blocks could hold, in the whole room and in
parts of it. Each such draft is then laid out in every wording and direction, and the combination
with the best score that fits is the page.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product

from msgspec.structs import replace

from sphinx_modelgraph.layout.fitting.fitter import Fitter
from sphinx_modelgraph.layout.fitting.page_scores import (
    ALL_SHOWN,
    MIXED_DIRECTIONS,
    UNTIED,
    content_score,
    is_like,
    layout_score,
    sheet_score,
)
from sphinx_modelgraph.layout.fitting.wordings import Look, looks_for
from sphinx_modelgraph.layout.page.assembly import PANEL_GAP, SIDE_GAP, page_of
from sphinx_modelgraph.layout.page.sheet import room_of
from sphinx_modelgraph.layout.scene import PlacedPanel, Room
from sphinx_modelgraph.request import Size
from sphinx_modelgraph.view.compose.linking import in_reading_order, linked_panels
from sphinx_modelgraph.view.compose.main_blocks import inner_blocks, main_blocks, novel_blocks
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Figure
from sphinx_modelgraph.view.presentation import presented
from sphinx_modelgraph.view.simplify.items import Item, commonest, typical
from sphinx_modelgraph.view.wording.paper import PaperWords

_MOST_PANELS = 3
# The share of the room that a panel is also tried in, to leave the rest to another.
_PART = 0.55
# So many of the best pages are assembled, to see whether one fits with its notes and legend.
_MOST_TRIES = 30
# The least share of the model that its innermost block must be, to be worth a panel.
_LEAST_SHARE = 0.2
# The room that is kept for a legend, and for each note.
_LEGEND_HEIGHT, _NOTE_HEIGHT = 24, 32


@dataclass(frozen=True)
class _Laid:
    """A draft in one wording and direction, and what that is worth."""

    draft: Draft
    placed: PlacedPanel
    score: float


@dataclass(frozen=True)
class Page:
    """The drafts of the panels that are shown at first, and their figure."""

    drafts: list[Draft]
    figure: Figure
    score: float


def sized_page(
    context: ViewContext, words: PaperWords, size: Size | None, is_hasty: bool = False
) -> Page | None:
    """The best page that fits `size`, or a docs column. A hasty search takes any that fits."""
    best = None
    for look in looks_for(words, size):
        # A plainer look than the author's must show much more to be worth it.
        if best and (is_hasty or best.score >= ALL_SHOWN - look.cost - 0.5):
            break
        page = _SizedSearch(context, look, size).best(is_hasty)
        if page and (not best or page.score > best.score):
            best = page
    return best


class _SizedSearch:
    """The search among the wordings and directions of one look."""

    def __init__(self, context: ViewContext, look: Look, size: Size | None) -> None:
        self._context, self._look, self._size = context, look, size
        self._room = room_of(size)
        self._fitter = Fitter(context, look)
        view = context.view
        self._has_depth = isinstance(view.depth, int)
        self._may_squeeze = not (view.expand or self._has_depth) and view.fold
        self._drafts: dict[Item, list[Draft]] = {}
        self._layouts: dict[int, list[_Laid]] = {}

    def best(self, is_hasty: bool) -> Page | None:
        """The overview alone, and then with one more block at a time while that scores higher."""
        overviews = [[draft] for draft in self._drafts_of(self._context.outline.root)]
        best = self._best_of(overviews)
        starts = overviews
        while best and not (is_hasty or self._has_depth) and len(starts[0]) < _MOST_PANELS:
            more = self._best_of([page for start in starts for page in self._extended(start)])
            if not more or more.score <= best.score:
                break
            best, starts = more, [[self._original(draft) for draft in more.drafts]]
        return best

    def _extended(self, drafts: list[Draft]) -> Iterator[list[Draft]]:
        blocks = main_blocks(self._context, drafts)[:2]
        inner = inner_blocks(self._context, blocks[0])[:1] if blocks else []
        # Where the larger blocks have no room, the one that they are all made of may have.
        innermost = _innermost_block(drafts[0], self._context) if len(drafts) == 1 else []
        seen = {draft.subject.structure for draft in drafts}
        for block in (*blocks, *inner, *innermost, *self._main_block):
            if block.structure not in seen:
                seen.add(block.structure)
                yield from ([*drafts, draft] for draft in self._drafts_of(block))

    @cached_property
    def _fullest(self) -> Draft:
        """The overview that opens the most."""
        return max(self._drafts_of(self._context.outline.root), key=lambda draft: len(draft.items))

    @cached_property
    def _main_block(self) -> list[Item]:
        """The block that most needs a panel. A mechanism's name tells enough of it."""
        blocks = main_blocks(self._context, [self._fullest])[:2]
        common = self._context.outline.common_classes
        return [block for block in blocks if not block.mechanism and block.type in common][:1]

    def _drafts_of(self, subject: Item) -> list[Draft]:
        """The distinct panels of `subject` that fit the room or a part of it."""
        if subject not in self._drafts:
            found: dict[object, Draft] = {}
            fullest: dict[str, PlacedPanel] = {}
            for direction, room in product(self._look.directions, self._rooms()):
                if direction in fullest and room.holds(fullest[direction]):
                    continue
                fitter = Fitter(self._context, self._look, direction, room.width)
                draft = fitter.plain(subject) if self._has_depth else fitter.fitted(subject, room)
                fullest.setdefault(direction, fitter.placed(draft))
                if self._may_squeeze or not draft.is_squeezed:
                    full = draft.in_full or draft.panel
                    found.setdefault((full.boxes, full.frames), draft)
            self._drafts[subject] = list(found.values())
        return self._drafts[subject]

    def _rooms(self) -> list[Room]:
        width, height = self._room
        if self._has_depth:
            return [self._room]
        view, words = self._context.view, self._look.words
        notes = presented(Figure(()), self._context, bool(words)).notes
        has_legend = "legend" in view.show or bool(words and words.usual_row)
        whole = Room(width, height - _LEGEND_HEIGHT * has_legend - _NOTE_HEIGHT * len(notes))
        return [whole, Room(width * _PART // 1, height), Room(width, height * _PART)]

    def _original(self, draft: Draft) -> Draft:
        drafts = chain.from_iterable(self._drafts.values())
        return next(each for each in drafts if each.items is draft.items)

    def _laid(self, draft: Draft) -> list[_Laid]:
        """Each layout of a draft that fits the room, but for those that another beats in all."""
        if id(draft) not in self._layouts:
            # Strips also wrap where that leaves room for text of 8 pt, or for another panel.
            widths = [self._room.width * share // 1 for share in (1, 7 / 8, _PART)]
            found, directions = [], self._look.directions
            is_overview = draft.subject is self._context.outline.root
            for wording, direction in product(self._look.wordings, directions):
                wraps = direction == "LR"
                for width in widths if wraps else widths[:1]:
                    styled = draft.styled(wording)
                    panel = replace(styled.panel, direction=direction, room=width)
                    placed = self._fitter.placed(styled := replace(styled, panel=panel))
                    # A U is never turned, so one direction is enough for it.
                    is_repeat = placed.arrangement == "levels" and direction != directions[0]
                    if self._room.holds(placed) and not is_repeat:
                        found.append(
                            _Laid(styled, placed, layout_score(styled, placed, is_overview))
                        )
            found.sort(key=lambda laid: -laid.score)
            self._layouts[id(draft)] = [
                laid
                for number, laid in enumerate(found)
                if not any(_beats(other, laid) for other in found[:number])
            ]
        return self._layouts[id(draft)]

    def _best_of(self, choices: Sequence[list[Draft]]) -> Page | None:
        """The best page of any of `choices`. Only the likeliest are assembled, which is slow."""
        ranked = sorted(chain.from_iterable(map(self._pages, choices)), key=lambda each: -each[0])
        best = None
        for score, drafts in ranked[:_MOST_TRIES] + ranked[_MOST_TRIES::_MOST_TRIES]:
            if best and best.score >= score:
                break
            drafts = _with_examples_marked(in_reading_order(drafts))
            figure = Figure(tuple(linked_panels(drafts)), len(drafts), size=self._size)
            figure = presented(figure, self._context, bool(self._look.words))
            if (scene := page_of(figure)).fits:
                bands = sum(tie.shade == "wash" for tie in scene.ties)
                score -= UNTIED * (len(drafts) - 1 - bands)
                if not best or score > best.score:
                    best = Page(drafts, figure, score)
        return best

    def _pages(self, drafts: list[Draft]) -> Iterator[tuple[float, list[Draft]]]:
        """Each way to lay out `drafts` that seems to fit, with its score."""
        # An overview earns nothing by keeping a new block shut, only to give it a panel.
        novel = novel_blocks(self._context, [self._fullest])[:1] if drafts[1:] else []
        content = (
            content_score(drafts, novel, self._main_block, self._context.costs) - self._look.cost
        )
        for page in product(*map(self._laid, drafts)):
            if measures := _measures([laid.placed for laid in page], self._room):
                score = content + sum(laid.score for laid in page)
                if len({laid.draft.panel.direction for laid in page}) > 1:
                    score -= MIXED_DIRECTIONS
                if self._size:
                    score += sheet_score(measures, self._size, self._context.view.style == "paper")
                yield score, [laid.draft for laid in page]


def _measures(panels: Sequence[PlacedPanel], room: Room) -> Room | None:
    """The size of a page with the further panels beside the first or below it, if that fits."""
    first, *rest = panels
    widest = max((panel.width for panel in rest), default=-SIDE_GAP)
    tallest = max((panel.height for panel in rest), default=-PANEL_GAP)
    row = sum(panel.width + SIDE_GAP for panel in rest) - SIDE_GAP
    column = sum(panel.height + PANEL_GAP for panel in rest) - PANEL_GAP
    shapes = (
        Room(first.width + SIDE_GAP + widest, max(first.height, column)),
        Room(max(first.width, row), first.height + PANEL_GAP + tallest),
        Room(max(first.width, widest), first.height + PANEL_GAP + column),
    )
    return next((s for s in shapes if s.width <= room.width and s.height <= room.height), None)


def _with_examples_marked(drafts: list[Draft]) -> list[Draft]:
    """A paper's panel names no path, so it must say if other boxes of its name have other sizes."""
    blocks = [part for item in drafts[0].items for part in item.walk() if part.is_block]

    def marked(draft: Draft) -> Draft:
        alike = (block for block in blocks if is_like(block, draft.subject))
        if not draft.panel.is_paper or all(b.exact == draft.subject.exact for b in alike):
            return draft
        return replace(draft, panel=replace(draft.panel, subtitle="one example"))

    return [drafts[0], *map(marked, drafts[1:])]


def _innermost_block(overview: Draft, context: ViewContext) -> list[Item]:
    """Of the blocks in an overview's boxes that hold only layers, one of the weightiest class."""
    shares: dict[str, float] = defaultdict(float)
    blocks: dict[str, list[Item]] = defaultdict(list)
    for block in (part for item in overview.items for part in item.walk()):
        holds_blocks = any(typical(p).is_block and not p.mechanism for p in block.unwrapped())
        if (
            block.is_block
            and block.can_open
            and not (holds_blocks or block.is_container or block.mechanism)
        ):
            shares[block.type] += context.costs.share(block, overview.subject)
            blocks[block.type].append(block)
    heaviest = sorted(shares, key=lambda name: -shares[name])[:1]
    return [commonest(blocks[name]) for name in heaviest if shares[name] > _LEAST_SHARE]


def _beats(better: _Laid, other: _Laid) -> bool:
    is_smaller = Room(other.placed.width, other.placed.height).holds(better.placed)
    return is_smaller and better.draft.panel.direction == other.draft.panel.direction
