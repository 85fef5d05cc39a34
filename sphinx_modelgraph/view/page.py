"""Which panels are shown at first: the overview and its main blocks, sized for a docs column."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from sphinx_modelgraph.view.depth import Fitter
from sphinx_modelgraph.view.differences import typical
from sphinx_modelgraph.view.extent import Extent, forecast
from sphinx_modelgraph.view.items import Item
from sphinx_modelgraph.view.panel import Draft

COLUMN = 750
#: Panels may shrink by this much, which takes their smallest text from 12 px to just over 11.
SHRINK = 0.925
PANEL_GAP = 16
#: A block's panel has a frame of this width on each side.
FRAME = 8
_WIDEST = (COLUMN - 2 * FRAME) / SHRINK
_TALLEST = 1330
_OVERVIEW_HEIGHTS = (_TALLEST - 60, 1000, 800, 620, 460)
_MOST_BLOCKS = 3
_FIRST_SHARE, _FURTHER_SHARE = 0.08, 0.15
#: The room of a panel that the reader opens, which may be long.
OPENED_ROOM = Extent(_WIDEST, 2600)


def first_panels(fitter: Fitter, reserved: float) -> list[Draft]:
    """The overview and the blocks beside it, leaving `reserved` pixels for notes."""
    root, view = fitter.outline.root, fitter.outline.view
    if view.direction == "LR" or view.expand or not view.fold:
        # The author has asked for more than a column holds, so nothing is squeezed for it.
        room = Extent(inf, _TALLEST) if view.direction == "LR" else Extent(inf, inf)
        drafts = [fitter.fitted(root, room, is_overview=True)]
        return drafts + [fitter.fitted(b, room) for b in _main_blocks(fitter, drafts)[:1]]
    tallest = _TALLEST - reserved
    fallback = None
    for height in _OVERVIEW_HEIGHTS:
        overview = fitter.fitted(root, Extent(_WIDEST, min(height, tallest)), is_overview=True)
        drafts = [overview]
        fallback = fallback or drafts
        while len(drafts) <= _MOST_BLOCKS and (blocks := _main_blocks(fitter, drafts)):
            draft = _beside(fitter, drafts, blocks[0], tallest, height == _OVERVIEW_HEIGHTS[-1])
            if draft is None:
                break
            drafts.append(draft)
        if len(drafts) > 1 or not _main_blocks(fitter, drafts):
            return drafts
    return fallback or []


def _beside(
    fitter: Fitter, drafts: list[Draft], block: Item, tallest: float, squeeze: bool
) -> Draft | None:
    """A panel for `block` that fits the page together with `drafts`."""
    sizes = [forecast(draft.panel) for draft in drafts]
    side = (COLUMN - PANEL_GAP - 2 * FRAME) / SHRINK - sizes[0].width
    below = tallest - sizes[0].height - PANEL_GAP
    roomy = fitter.fitted(block, Extent(_WIDEST, tallest))
    for room in (Extent(side, tallest), Extent(_WIDEST, below)):
        size = forecast(roomy.panel)
        fits = size.width <= room.width and size.height <= room.height
        if room.width < 200 or room.height < 200:
            continue
        draft = roomy if fits else fitter.fitted(block, room)
        is_whole = len(draft.items) >= 0.7 * len(roomy.items)
        if (is_whole or squeeze) and _page_height([*sizes, forecast(draft.panel)]) <= tallest:
            return draft
    return None


def _page_height(sizes: Sequence[Extent]) -> float:
    """The height of the panels as the stylesheet flows them: beside the overview, else below."""
    overview, *blocks = sizes
    widths = [size.width * SHRINK + 2 * FRAME for size in blocks]
    side = COLUMN - PANEL_GAP - overview.width * SHRINK
    is_beside = max(widths) <= side
    # Blocks may turn out narrower than forecast and share a row, which only saves height.
    rows: list[list[float]] = []
    for width, size in zip(widths, blocks, strict=True):
        if rows and rows[-1][0] + PANEL_GAP + width <= (side if is_beside else COLUMN):
            rows[-1] = [rows[-1][0] + PANEL_GAP + width, max(rows[-1][1], size.height)]
        else:
            rows.append([width, size.height])
    height = sum(row[1] + 2 * FRAME + PANEL_GAP for row in rows)
    return max(overview.height, height) if is_beside else overview.height + height


def _main_blocks(fitter: Fitter, drafts: Sequence[Draft]) -> list[Item]:
    """The blocks that most deserve to be shown next, the best first."""
    costs, root = fitter.labeller.costs, fitter.outline.root
    shown = [draft.subject for draft in drafts[1:]]
    shares: dict[int, float] = defaultdict(float)
    examples: dict[int, Item] = {}
    of_class: dict[str, float] = defaultdict(float)
    for draft in drafts:
        for item in draft.items:
            block = typical(item)
            is_candidate = draft is drafts[0] or item.kind == "fold"
            is_shut = block.scope is not None and block.scope.collapsed
            if block.kind not in ("block", "group") or is_shut or not is_candidate:
                continue
            if any(_says_the_same(block, other) for other in shown):
                continue
            share = costs.share(item, root)
            if draft is not drafts[0]:
                share = costs.share(item, draft.subject) / 2
            # A repeated block is the better example of its class.
            shares[block.structure] += share * (1.5 if item.kind == "fold" else 1)
            of_class[block.type] += share
            examples.setdefault(block.structure, block)
    least = _FURTHER_SHARE if shown else _FIRST_SHARE
    worthy = [block for block in examples.values() if of_class[block.type] >= least]
    return sorted(worthy, key=lambda block: (-of_class[block.type], -shares[block.structure]))


def _says_the_same(block: Item, other: Item) -> bool:
    """Whether two blocks are so alike that one panel gives the idea of both."""
    if block.structure == other.structure:
        return True
    kinds = [{part.type for part in each.walk() if part.kind == "block"} for each in (block, other)]
    return block.type == other.type and (
        kinds[0] == kinds[1] or "Sequential" in kinds[0] ^ kinds[1]
    )
