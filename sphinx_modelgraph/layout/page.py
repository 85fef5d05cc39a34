"""The page: where the panels that are shown at first stand, and the bands that tie them."""

from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from sphinx_modelgraph.layout.panels import place_panel
from sphinx_modelgraph.layout.scene import (
    TALLEST,
    WIDEST,
    PlacedPanel,
    Point,
    Polygon,
    Rect,
    Scene,
)
from sphinx_modelgraph.layout.text import LINE_HEIGHT, set_lines, widest, wrap_notes
from sphinx_modelgraph.view.figure import Figure

#: The least room between the overview and a panel beside it, which the band crosses.
SIDE_GAP = 22
PANEL_GAP = 14
_WIDE_GAP = 44
_LEAST_NOTE_WIDTH = 320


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
    openers = _openers(figure)
    # The more panels stand beside the overview, the better, as long as the page holds them.
    options = [_places(shown, openers, beside) for beside in reversed(range(len(shown)))]
    options = [rects for rects in options if _size(rects).x <= max(WIDEST, _size(options[-1]).x)]
    lowest = min(options, key=lambda rects: _size(rects).y)
    rects = next((rects for rects in options if _size(rects).y <= TALLEST), lowest)
    width, height = _size(rects)
    notes = wrap_notes(figure.notes, max(width, _LEAST_NOTE_WIDTH) - 6)
    placed, ties = list(panels), []
    for number, (holder, index) in openers.items():
        box = panels[holder].boxes[index]
        role = "frame" if box.role in ("block", "op") else box.role
        placed[number] = replace(panels[number], border=role)
        start = box.rect.moved(rects[holder].x, rects[holder].y)
        if corners := _band(start, rects[number], [r for r in rects if r is not rects[holder]]):
            ties.append(Polygon(corners, box.role if role != "frame" else "block", "wash"))
    return Scene(
        max(width, widest(notes) + 6),
        height + (len(notes) * LINE_HEIGHT + 8 if notes else 0),
        tuple(placed),
        tuple(Point(rect.x, rect.y) for rect in rects),
        tuple(ties),
        set_lines(notes, 3, height + 6),
    )


def _openers(figure: Figure) -> dict[int, tuple[int, int]]:
    """For each further panel on the page, the panel and the box that open to it first."""
    openers: dict[int, tuple[int, int]] = {}
    for holder, panel in enumerate(figure.panels[: figure.shown]):
        for index, box in enumerate(panel.boxes):
            if box.opens is not None and holder < box.opens < figure.shown:
                openers.setdefault(box.opens, (holder, index))
    return openers


def _places(
    panels: Sequence[PlacedPanel], openers: dict[int, tuple[int, int]], beside: int
) -> list[Rect]:
    """The overview, the next `beside` panels in a column to its right, and the rest below."""
    overview = panels[0]
    rects = {0: Rect(0, 0, overview.width, overview.height)}

    def level(number: int) -> float:
        holder, index = openers.get(number, (number, 0))
        if holder:
            return level(holder) if holder < number else inf
        return overview.boxes[index].rect.centre.y

    column = sorted(range(1, beside + 1), key=level)
    spare = WIDEST - overview.width - max((panels[n].width for n in column), default=0)
    x = overview.width + min(_WIDE_GAP, max(SIDE_GAP, spare - 60))
    left = sum(panels[number].height + PANEL_GAP for number in column) - PANEL_GAP
    bottom, y = max(overview.height, left), 0.0
    for number in column:
        panel = panels[number]
        y = max(y, min(level(number) - panel.height / 2, bottom - left)) // 1
        rects[number] = Rect(x, y, panel.width, panel.height)
        y, left = y + panel.height + PANEL_GAP, left - panel.height - PANEL_GAP
    x = inf
    for number in range(beside + 1, len(panels)):
        panel = panels[number]
        if x + panel.width > WIDEST:
            x = 0
            above = [r.bottom for r in rects.values() if r.x < panel.width + PANEL_GAP]
            y = max(above) + PANEL_GAP
        y = max([y, *(r.bottom + PANEL_GAP for r in rects.values() if _blocks(r, x, panel.width))])
        rects[number] = Rect(x, y, panel.width, panel.height)
        x += panel.width + SIDE_GAP
    return [rects[number] for number in range(len(panels))]


def _blocks(rect: Rect, x: float, width: float) -> bool:
    return rect.x < x + width + PANEL_GAP and x < rect.right + PANEL_GAP


def _size(rects: Sequence[Rect]) -> Point:
    return Point(max(rect.right for rect in rects), max(rect.bottom for rect in rects))


def _band(box: Rect, panel: Rect, others: Sequence[Rect]) -> tuple[Point, ...]:
    """The corners of a band from a box to the panel on its right; none if it is elsewhere."""
    if panel.x < box.right:
        return ()
    return (
        Point(box.right, box.y),
        Point(panel.x, panel.y + 4),
        Point(panel.x, panel.bottom - 4),
        Point(box.right, box.bottom),
    )
