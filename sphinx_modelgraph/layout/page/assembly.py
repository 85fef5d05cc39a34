"""The page: where the panels that are shown at first stand, and the bands that tie them."""

from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.layout.page.panels import place_panel, widened
from sphinx_modelgraph.layout.page.ties import RIBBON_ROOM, fan, ribbon
from sphinx_modelgraph.layout.scene import (
    COLUMN,
    TALLEST,
    WIDEST,
    PlacedPanel,
    Point,
    Polygon,
    Rect,
    Scene,
)
from sphinx_modelgraph.layout.text.headings import LINE_HEIGHT, set_lines, widest, wrap_notes
from sphinx_modelgraph.view.figure import Figure, Panel

#: The least room between the overview and a panel beside it, which the band crosses.
SIDE_GAP = 22
PANEL_GAP = 14
_WIDE_GAP = 44
_LEAST_NOTE_WIDTH = 320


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
    openers = _openers(figure, shown)
    # The more panels stand beside the overview, the better, as long as the page holds them.
    options = [_places(shown, openers, beside) for beside in reversed(range(len(shown)))]
    options = [rects for rects in options if _size(rects).x <= max(WIDEST, _size(options[-1]).x)]
    lowest = min(options, key=lambda rects: _size(rects).y)
    rects = next((rects for rects in options if _size(rects).y <= TALLEST), lowest)
    placed = [*map(widened, shown, (rect.width for rect in rects)), *panels[len(shown) :]]
    ties = []
    for number, (holder, index) in openers.items():
        role = placed[holder].boxes[index].role
        is_plain = role in ("block", "op")
        placed[number] = replace(placed[number], border="frame" if is_plain else role)
        if corners := _tie(figure.panels[holder], placed[holder], rects, holder, number):
            # A fan has four corners. A ribbon is so thin that it needs more colour.
            shade: Literal["wash", "ribbon"] = "wash" if len(corners) == 4 else "ribbon"
            ties.append(Polygon(corners, "block" if is_plain else role, shade))
    ribbons = [point for tie in ties for point in tie.points]
    left, _, width, height = Rect.around([Point(0, 0), _size(rects), *ribbons])
    notes = wrap_notes(figure.notes, max(width, _LEAST_NOTE_WIDTH) - 6)
    return Scene(
        max(width, widest(notes) + 6),
        height + (len(notes) * LINE_HEIGHT + 8 if notes else 0),
        tuple(placed),
        tuple(Point(rect.x - left, rect.y) for rect in rects),
        tuple(replace(t, points=tuple(Point(x - left, y) for x, y in t.points)) for t in ties),
        set_lines(notes, 3, height + 6),
    )


def _tie(
    panel: Panel, placed: PlacedPanel, rects: Sequence[Rect], holder: int, opens: int
) -> tuple[Point, ...]:
    """The corners of the best band from a box of the panel `holder` to the panel `opens`.

    There are none if every way is blocked. The tag and the colour then tie the two.
    """
    start, end = rects[holder], rects[opens]
    boxes = [box.rect.moved(start.x, start.y) for box in placed.boxes]
    others = [rect for number, rect in enumerate(rects) if number not in (holder, opens)]
    openers = [rect for rect, box in zip(boxes, panel.boxes, strict=True) if box.opens == opens]
    is_below = end.y >= start.bottom
    openers.sort(key=lambda box: -box.bottom if is_below else -box.centre.x)
    ways = [(box, [*others, *(other for other in boxes if other is not box)]) for box in openers]
    bands = [fan(box, start, end, obstacles) for box, obstacles in ways]
    if _size(rects).x + 2 * RIBBON_ROOM <= WIDEST:
        sides = (1, -1) if end.centre.x >= start.centre.x - 1 else (-1, 1)
        bands += (ribbon(box, start, end, rest, side) for side in sides for box, rest in ways)
    return next(filter(None, bands), ())


def _openers(figure: Figure, shown: Sequence[PlacedPanel]) -> dict[int, _Opener]:
    """For each further panel on the page, the first of the boxes furthest right that open to it."""
    openers: dict[int, _Opener] = {}
    for holder, (panel, placed) in enumerate(zip(figure.panels, shown, strict=False)):
        for index in sorted(range(len(panel.boxes)), key=lambda n: -placed.boxes[n].rect.centre.x):
            if (opens := panel.boxes[index].opens) is not None and holder < opens < len(shown):
                openers.setdefault(opens, _Opener(holder, index))
    return openers


def _places(panels: Sequence[PlacedPanel], openers: dict[int, _Opener], beside: int) -> list[Rect]:
    """The overview, the next `beside` panels in a column to its right, and the rest below."""
    overview = panels[0]
    rects = {0: Rect(0, 0, overview.width, overview.height)}

    def source(number: int) -> Point:
        """The middle of the overview's box from which a panel is reached."""
        if number not in openers:
            return Point(0, 0)
        holder, index = openers[number]
        return source(holder) if holder else overview.boxes[index].rect.centre

    column = sorted(range(1, beside + 1), key=lambda number: source(number).y)
    width = max((panels[number].width for number in column), default=0)
    x = overview.width + min(_WIDE_GAP, max(SIDE_GAP, COLUMN - overview.width - width))
    to_come = sum(panels[number].height + PANEL_GAP for number in column) - PANEL_GAP
    bottom, y = max(overview.height, to_come), 0.0
    for number in column:
        height = panels[number].height
        y = max(y, min(source(number).y - height / 2, bottom - to_come)) // 1
        rects[number] = Rect(x, y, width, height)
        y, to_come = y + height + PANEL_GAP, to_come - height - PANEL_GAP
    for row in _rows(panels, range(beside + 1, len(panels))):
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


def _rows(panels: Sequence[PlacedPanel], numbers: range) -> list[list[int]]:
    """Panels in rows as wide as the page."""
    rows: list[list[int]] = []
    for number in numbers:
        used = sum(panels[other].width + SIDE_GAP for other in rows[-1]) if rows else inf
        if used + panels[number].width > WIDEST:
            rows.append([])
        rows[-1].append(number)
    return rows


def _size(rects: Sequence[Rect]) -> Point:
    return Point(max(rect.right for rect in rects), max(rect.bottom for rect in rects))
