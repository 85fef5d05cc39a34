"""The page for a `size` or for `style: paper`: direction, depth, panels and wording to suit.

First the fitter finds what an overview and its main blocks could hold, in the whole room and in
parts of it. Each such draft is then laid out in every wording and direction, and the combination
with the best score that fits is the page.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, product
from math import inf

from msgspec.structs import replace

from sphinx_modelgraph.layout.fitting.fitter import Fitter
from sphinx_modelgraph.layout.fitting.wordings import COSTS, Look, looks_for, sizes_to_try
from sphinx_modelgraph.layout.page.assembly import PANEL_GAP, SIDE_GAP, page_of
from sphinx_modelgraph.layout.page.sheet import room_of, text_size
from sphinx_modelgraph.layout.scene import PlacedPanel, Room
from sphinx_modelgraph.request import Size
from sphinx_modelgraph.view.compose.linking import in_reading_order, linked_panels
from sphinx_modelgraph.view.compose.main_blocks import inner_blocks, main_blocks, novel_blocks
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Figure
from sphinx_modelgraph.view.presentation import presented
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.wording.paper import PaperWords

_MOST_PANELS = 3
# The share of the room that a panel is also tried in, to leave the rest to another.
_PART = 0.55
# So many of the best pages are assembled, to see whether one fits with its notes and legend.
_MOST_TRIES = 30
# A page scores this for showing every layer. The other numbers are on the same scale.
_ALL_SHOWN = 10
# How much of a mechanism its name tells, and how much a part of a shut block counts.
_NAMED, _NAMED_MLP, _IN_A_PANEL, _SHUT_IN = 0.62, 0.96, 0.8, 0.3
_SQUEEZED, _FURTHER_PANEL, _UNTIED, _PER_BOX, _MOST_BOXES = 4, 0.35, 0.6, 0.04, 24
# A panel of the block that is most unlike the usual ones.
_NEWS = 1
# A panel of a mechanism whose inside is worth seeing, however small a part of the model it is.
_TELLING = 0.8
_U_SHAPE, _PER_RETURN, _MIXED_DIRECTIONS, _LARGER_TEXT, _ACROSS = 3, 0.6, 0.15, 1.6, 2

_LEAST_ON_SCREENS, _LEAST_SHARE = 8, 0.2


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
    for sizes in sizes_to_try(size):
        best = None
        for look in looks_for(words, size):
            # A plainer look than the author's must show much more to be worth it.
            if best and (is_hasty or best.score >= _ALL_SHOWN - look.cost - 0.5):
                break
            page = _Search(context, look, sizes).best(is_hasty)
            if page and (not best or page.score > best.score):
                best = page
        if best:
            return best
    return None


class _Search:
    """`sizes` differ in the size of their text. The first has the smallest, and the most room."""

    def __init__(self, context: ViewContext, look: Look, sizes: Sequence[Size | None]) -> None:
        self._context, self._look, self._sizes = context, look, sizes
        self._room = room_of(sizes[0])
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
        for block in (*blocks, *inner, *innermost):
            if block.structure not in seen:
                seen.add(block.structure)
                yield from ([*drafts, draft] for draft in self._drafts_of(block))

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
        part = Room(width * _PART // 1, height) if width > height else Room(width, height * _PART)
        other = Room(width, height * _PART) if width > height else Room(width * _PART // 1, height)
        # Notes and a legend may take the last two lines.
        return [Room(width, height - self._foot()), part, other]

    def _foot(self) -> int:
        view, words = self._context.view, self._look.words
        figure = presented(Figure(()), self._context, bool(self._look.words))
        has_legend = "legend" in view.show or bool(words and words.usual_row)
        return 24 * has_legend + 32 * len(figure.notes)

    def _original(self, draft: Draft) -> Draft:
        drafts = chain.from_iterable(self._drafts.values())
        return next(each for each in drafts if each.items is draft.items)

    def _laid(self, draft: Draft) -> list[_Laid]:
        """Each layout of a draft that fits the room, but for those that another beats in all."""
        if id(draft) not in self._layouts:
            widths = [room_of(size).width for size in self._sizes]
            found, directions = [], self._look.directions
            is_overview = draft.subject is self._context.outline.root
            for wording, direction in product(self._look.wordings, directions):
                wraps = direction == "LR"
                for width in [*widths, widths[0] * _PART // 1] if wraps else widths[:1]:
                    styled = draft.styled(wording)
                    panel = replace(styled.panel, direction=direction, room=width)
                    placed = self._fitter.placed(styled := replace(styled, panel=panel))
                    # A U is never turned, so one direction is enough for it.
                    is_repeat = placed.arrangement == "levels" and direction != directions[0]
                    if self._room.holds(placed) and not is_repeat:
                        found.append(_Laid(styled, placed, _looks(styled, placed, is_overview)))
            found.sort(key=lambda laid: -laid.score)
            self._layouts[id(draft)] = [
                laid
                for number, laid in enumerate(found)
                if not any(_beats(other, laid) for other in found[:number])
            ]
        return self._layouts[id(draft)]

    def _best_of(self, choices: Sequence[list[Draft]]) -> Page | None:
        ranked = []
        for drafts in choices:
            told = self._told(drafts) - self._look.cost
            for page in product(*map(self._laid, drafts)):
                if (fill := self._fill([laid.placed for laid in page])) > -inf:
                    directions = {laid.draft.panel.direction for laid in page}
                    looks = sum(laid.score for laid in page) - _MIXED_DIRECTIONS * len(directions)
                    ranked.append((told + looks + fill, [laid.draft for laid in page]))
        ranked.sort(key=lambda each: -each[0])
        best = None
        for score, drafts in ranked[:_MOST_TRIES] + ranked[_MOST_TRIES::_MOST_TRIES]:
            if best and best.score >= score:
                break
            drafts = in_reading_order(drafts)
            figure = Figure(tuple(linked_panels(drafts)), len(drafts), size=self._sizes[0])
            figure = presented(figure, self._context, bool(self._look.words))
            if (scene := page_of(figure)).fits:
                bands = sum(tie.shade == "wash" for tie in scene.ties)
                score -= _UNTIED * (len(drafts) - 1 - bands)
                if not best or score > best.score:
                    best = Page(drafts, figure, score)
        return best

    def _fill(self, panels: Sequence[PlacedPanel]) -> float:
        """What the size of the text is worth on a page of `panels`; -inf if they cannot fit."""
        first, *rest = panels
        widths, heights = [p.width for p in rest], [p.height for p in rest]
        in_a_row = sum(widths) + SIDE_GAP * len(rest), max([0, *heights]) + PANEL_GAP * bool(rest)
        in_a_column = (
            max([0, *widths]) + SIDE_GAP * bool(rest),
            sum(heights) + PANEL_GAP * len(rest),
        )
        shapes = [
            (first.width + in_a_column[0], max(first.height, in_a_column[1] - PANEL_GAP)),
            (max(first.width, in_a_row[0] - SIDE_GAP), first.height + in_a_row[1]),
            (max([first.width, *widths]), first.height + in_a_column[1]),
        ]
        fitting = [(w, h) for w, h in shapes if w <= self._room.width and h <= self._room.height]
        if not fitting:
            return -inf
        if not (size := self._sizes[0]):
            return 0
        larger = text_size(size, *fitting[0]) / size.text
        # A wide room asks for a figure that reaches across it.
        across = larger * fitting[0][0] / self._room.width if size.width > size.height > 0 else 0
        # Text of 7 pt is sharp on paper, but a screen has only 9 px for it.
        is_blurred = size.unit == "px" and size.text * larger < _LEAST_ON_SCREENS
        return _LARGER_TEXT * (min(0.3, larger - 1) - is_blurred) + _ACROSS * across

    def _told(self, drafts: Sequence[Draft]) -> float:
        """How much of the model a page shows, less what its panels cost the reader."""
        costs = self._context.costs

        def shown(draft: Draft, others: Sequence[Draft]) -> float:
            shares = {i: costs.share(i, draft.subject) for i in draft.items if not i.is_pill}
            seen = sum(share * known(item, others) for item, share in shares.items())
            return seen / (sum(shares.values()) or 1)

        def known(item: Item, others: Sequence[Draft]) -> float:
            block = typical(item)
            if not block.can_open or (block.mechanism and not block.mechanism.is_telling):
                return 1
            least = 0.0
            if block.mechanism:
                least = _NAMED_MLP if block.family == "linear" else _NAMED
            for other in others:
                if other.subject.structure == block.structure or _is_like(other.subject, block):
                    inside = shown(other, [each for each in others if each is not other])
                    return least + (1 - least) * inside
            held = sum(costs.share(p, block) * told_inside(p, others) for p in block.parts)
            return least or min(_IN_A_PANEL, held)

        def told_inside(part: Item, others: Sequence[Draft]) -> float:
            """A part of a shut block counts for little, unless a panel shows it."""
            is_shown = any(_is_like(o.subject, each) for o in others for each in part.walk())
            return (_IN_A_PANEL if is_shown else _SHUT_IN) * known(part, others)

        boxes = min(_MOST_BOXES, len(drafts[0].items))
        # An overview earns nothing by keeping a new block shut, only to give it a panel.
        fullest = max(self._drafts_of(drafts[0].subject), key=lambda draft: len(draft.items))
        novel = novel_blocks(self._context, [fullest])[:1] if drafts[1:] else []
        return (
            _ALL_SHOWN * shown(drafts[0], drafts[1:])
            + _PER_BOX * boxes
            + _TELLING * sum(_is_telling(draft.subject) for draft in drafts[1:])
            + _NEWS * any(draft.subject in novel for draft in drafts[1:])
            - _SQUEEZED * sum(draft.is_squeezed for draft in drafts)
            - _FURTHER_PANEL * len(drafts[1:]) ** 2
        )


def _innermost_block(overview: Draft, context: ViewContext) -> list[Item]:
    """Of the blocks in an overview's boxes that hold only layers, one of the weightiest class."""
    shares: Counter[str] = Counter()
    examples: dict[str, Item] = {}
    for block in (part for item in overview.items for part in item.walk()):
        holds_blocks = any(typical(p).is_block and not p.mechanism for p in block.unwrapped())
        if (
            block.is_block
            and block.can_open
            and not (holds_blocks or block.is_container or block.mechanism)
        ):
            shares[block.type] += context.costs.share(block, overview.subject)
            examples.setdefault(block.type, block)
    return [examples[name] for name, share in shares.most_common(1) if share > _LEAST_SHARE]


def _is_telling(block: Item) -> bool:
    return bool(block.mechanism and block.mechanism.is_telling and block.family != "linear")


def _is_like(one: Item, other: Item) -> bool:
    if one.mechanism and other.mechanism:
        return one.mechanism.kind == other.mechanism.kind
    return bool(one.type) and one.type == other.type and not one.is_container


def _looks(draft: Draft, placed: PlacedPanel, is_overview: bool) -> float:
    """What a layout's wording and arrangement are worth. A block's panel needs fewer words."""
    score = -COSTS[draft.wording] * (1 if is_overview else 0.4)
    score += _U_SHAPE * (placed.arrangement == "levels")
    if placed.arrangement == "strips":
        steps = (step for route in placed.routes for step in pairwise(route.points))
        score -= _PER_RETURN * len({start.y for start, end in steps if end.x < start.x})
    # Down is the usual way to read, so across must gain something.
    return score - 0.1 * (draft.panel.direction == "LR")


def _beats(better: _Laid, other: _Laid) -> bool:
    is_smaller = Room(other.placed.width, other.placed.height).holds(better.placed)
    return is_smaller and better.draft.panel.direction == other.draft.panel.direction
