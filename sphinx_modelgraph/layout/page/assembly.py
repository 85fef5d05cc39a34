"""The page: where the panels that are shown at first stand, and the bands that tie them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.layout.page.legend import set_legend
from sphinx_modelgraph.layout.page.panels import place_panel, widened
from sphinx_modelgraph.layout.page.sheet import room_of
from sphinx_modelgraph.layout.page.ties import RIBBON_ROOM, fan, ribbon
from sphinx_modelgraph.layout.scene import (
    COLUMN,
    PlacedPanel,
    Point,
    Polygon,
    Rect,
    Room,
    Scene,
)
from sphinx_modelgraph.layout.text.headings import LINE_HEIGHT, set_lines, widest, wrap_notes
from sphinx_modelgraph.view.figure import Box, Figure, Panel

#: The least room between the overview and a panel beside it, which the band crosses.
SIDE_GAP = 22
PANEL_GAP = 14
_WIDE_GAP = 44
# How much lower a panel is set if that leaves this much for a legend.
_LOWER, _FOOT = 18, 30
LEAST_NOTE_WIDTH = 320


class _Opener(NamedTuple):
    """A box, by the index of its panel and its own."""

    holder: int
    box: int


def make_scene(figure: Figure) -> Scene:
    """Lay out every panel of `figure`, and the page."""
    panels = [place_panel(p, is_overview=not number) for number, p in enumerate(figure.panels)]
    return arrange_page(figure, panels)


def page_of(figure: Figure) -> Scene:
    """The Scene of only those panels that are shown at first, to learn whether they fit."""
    return make_scene(replace(figure, panels=figure.panels[: figure.shown]))


def arrange_page(figure: Figure, panels: Sequence[PlacedPanel]) -> Scene:
    """The Scene of a figure whose panels are laid out already."""
    shown = panels[: figure.shown]
    openers, room = _openers(figure, shown), room_of(figure.size)
    # The more panels stand beside the overview, the better, as long as the page holds them.
    count = len(shown)
    options = [_places(shown, openers, range(1, end), room) for end in range(count, 0, -1)]
    most = max(room.width, _size(options[-1]).x)
    # As a last resort, the first panels go below and let later, narrower ones stand there.
    options += (_places(shown, openers, range(start, count), room) for start in range(2, count))
    options = [rects for rects in options if _size(rects).x <= most]
    lowest = min(options, key=lambda rects: _size(rects).y)
    rects = next((rects for rects in options if _size(rects).y <= room.height), lowest)
    if figure.size:
        rects = _spread(rects, room)
    placed = [*map(widened, shown, (rect.width for rect in rects)), *panels[len(shown) :]]
    ties = []
    for number, (holder, index) in openers.items():
        role = placed[holder].boxes[index].role
        is_plain = role in ("block", "op")
        placed[number] = replace(placed[number], border="frame" if is_plain else role)
        if corners := _tie(figure, placed[holder], rects, holder, number):
            # A fan has four corners. A ribbon is so thin that it needs more colour.
            shade: Literal["wash", "ribbon"] = "wash" if len(corners) == 4 else "ribbon"
            ties.append(Polygon(corners, "block" if is_plain else role, shade))
    ribbons = [point for tie in ties for point in tie.points]
    left, _, width, height = Rect.around([Point(0, 0), _size(rects), *ribbons])
    text_width = min(max(width, LEAST_NOTE_WIDTH), max(width, room.width)) - 6
    ties = [replace(t, points=tuple(Point(x - left, y) for x, y in t.points)) for t in ties]
    swatches, words = set_legend(figure.legend, text_width, Point(3, height + 6))
    height = max([height, *(text.rect.bottom + 2 for text in words)])
    notes = wrap_notes(figure.notes, text_width)
    return Scene(
        max(width, widest(notes) + 6, *(text.rect.right + 3 for text in words)),
        height + (len(notes) * LINE_HEIGHT + 8 if notes else 0),
        tuple(placed),
        tuple(Point(rect.x - left, rect.y) for rect in rects),
        (*ties, *swatches),
        (*words, *set_lines(notes, 3, height + 6)),
        room,
        is_transparent=figure.is_transparent,
    )


def _tie(
    figure: Figure, placed: PlacedPanel, rects: Sequence[Rect], holder: int, opens: int
) -> tuple[Point, ...]:
    """The corners of the best band from a box of the panel `holder` to the panel `opens`.

    There are none if every way is blocked. The tag and the colour then tie the two.
    """
    start, end = rects[holder], rects[opens]
    boxes = [box.rect.moved(start.x, start.y) for box in placed.boxes]
    others = [rect for number, rect in enumerate(rects) if number not in (holder, opens)]
    pairs = zip(boxes, figure.panels[holder].boxes, strict=True)
    openers = [rect for rect, box in pairs if _may_be_tied(box, figure.panels[opens], opens)]
    is_below = end.y >= start.bottom
    openers.sort(key=lambda box: -box.bottom if is_below else -box.centre.x)
    things = [*boxes, *(frame.rect.moved(start.x, start.y) for frame in placed.frames)]
    ways = [(box, [*others, *(rect for rect in things if not rect.holds(box))]) for box in openers]
    bands = [fan(box, start, end, obstacles) for box, obstacles in ways]
    if _size(rects).x + 2 * RIBBON_ROOM <= room_of(figure.size).width:
        sides = (1, -1) if end.centre.x >= start.centre.x - 1 else (-1, 1)
        bands += (ribbon(box, start, end, rest, side) for side in sides for box, rest in ways)
    return next(filter(None, bands), ())


def _may_be_tied(box: Box, panel: Panel, number: int) -> bool:
    """A panel with no letter names no path, so only the band says whose sizes it shows."""
    if box.opens != number:
        return False
    if panel.tag:
        return True
    inner = {node for each in panel.boxes if each.form != "pill" for node in each.nodes}
    return not inner or not inner.isdisjoint(box.nodes)


def _openers(figure: Figure, shown: Sequence[PlacedPanel]) -> dict[int, _Opener]:
    """For each further panel on the page, the first of the boxes furthest right that open to it."""
    openers: dict[int, _Opener] = {}
    for holder, (panel, placed) in enumerate(zip(figure.panels, shown, strict=False)):
        for index in sorted(range(len(panel.boxes)), key=lambda n: -placed.boxes[n].rect.centre.x):
            if (opens := panel.boxes[index].opens) is not None and holder < opens < len(shown):
                openers.setdefault(opens, _Opener(holder, index))
    return openers


def _places(
    panels: Sequence[PlacedPanel], openers: dict[int, _Opener], beside: range, room: Room
) -> list[Rect]:
    """The overview, the panels `beside` in a column to its right, and the rest below."""
    overview = panels[0]
    rects = {0: Rect(0, 0, overview.width, overview.height)}

    def source(number: int) -> Point:
        """The middle of the overview's box from which a panel is reached."""
        while number in openers:
            number, index = openers[number]
            if not number:
                return overview.boxes[index].rect.centre
        return Point(0, 0)

    column = sorted(beside, key=lambda number: source(number).y)
    width = max((panels[number].width for number in column), default=0)
    x = overview.width + min(
        _WIDE_GAP, max(SIDE_GAP, min(COLUMN, room.width) - overview.width - width)
    )
    to_come = sum(panels[number].height + PANEL_GAP for number in column) - PANEL_GAP
    bottom, y = max(overview.height, to_come), 0.0
    for number in column:
        height = panels[number].height
        y = max(y, min(source(number).y - height / 2, bottom - to_come)) // 1
        rects[number] = Rect(x, y, width, height)
        y, to_come = y + height + PANEL_GAP, to_come - height - PANEL_GAP
    below = [number for number in range(1, len(panels)) if number not in beside]
    for row in _rows(panels, below, room.width):
        row.sort(key=lambda number: source(number).x)
        width = sum(panels[number].width + SIDE_GAP for number in row) - SIDE_GAP
        x = max(0, (overview.width - width) // 2)
        above = [rect.bottom for rect in rects.values() if rect.x < x + width + PANEL_GAP]
        for number in row:
            rects[number] = Rect(
                x, max(above) + PANEL_GAP, panels[number].width, panels[number].height
            )
            x += panels[number].width + SIDE_GAP
    return [rects[number] for number in range(len(panels))]


def _spread(rects: list[Rect], room: Room) -> list[Rect]:
    """The panels below the overview set lower if there is room, so that their band shows."""
    extra = max(0, min(_LOWER, room.height - _size(rects).y - _FOOT))
    return [rect.moved(0, extra * (rect.y >= rects[0].bottom)) for rect in rects]


def _rows(panels: Sequence[PlacedPanel], numbers: Sequence[int], width: float) -> list[list[int]]:
    """Panels in rows as wide as the page, each in the first that has room for it."""
    rows: list[list[int]] = []
    for number in numbers:
        room = width - panels[number].width
        free = (row for row in rows if sum(panels[n].width + SIDE_GAP for n in row) <= room)
        if row := next(free, None):
            row.append(number)
        else:
            rows.append([number])
    return rows


def _size(rects: Sequence[Rect]) -> Point:
    return Point(max(rect.right for rect in rects), max(rect.bottom for rect in rects))
