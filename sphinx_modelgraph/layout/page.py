"""The page: where the panels that are shown at first stand, and the bands that tie them."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.layout.panels import place_panel, widened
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
from sphinx_modelgraph.layout.text import LINE_HEIGHT, set_lines, widest, wrap_notes
from sphinx_modelgraph.view.figure import Figure, Panel

#: The least room between the overview and a panel beside it, which the band crosses.
SIDE_GAP = 22
PANEL_GAP = 14
_WIDE_GAP = 44
_LEAST_NOTE_WIDTH = 320
# A band ends short of a panel's rounded corners, and is at least so wide there.
_CORNER, _LEAST_BAND = 5, 100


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
    width, height = _size(rects)
    notes = wrap_notes(figure.notes, max(width, _LEAST_NOTE_WIDTH) - 6)
    placed, ties = [*map(widened, shown, (r.width for r in rects)), *panels[len(shown) :]], []
    for number, (holder, index) in openers.items():
        if rects[number].y >= rects[holder].bottom:
            index = _lowest_opener(figure.panels[holder], placed[holder], number)
        box = placed[holder].boxes[index]
        is_plain = box.role in ("block", "op")
        placed[number] = replace(placed[number], border="frame" if is_plain else box.role)
        start = box.rect.moved(rects[holder].x, rects[holder].y)
        others = [rect for n, rect in enumerate(rects) if n not in (holder, number)]
        if corners := _band(start, rects[holder], rects[number], others):
            ties.append(Polygon(corners, "block" if is_plain else box.role, "wash"))
    return Scene(
        max(width, widest(notes) + 6),
        height + (len(notes) * LINE_HEIGHT + 8 if notes else 0),
        tuple(placed),
        tuple(Point(rect.x, rect.y) for rect in rects),
        tuple(ties),
        set_lines(notes, 3, height + 6),
    )


def _openers(figure: Figure, shown: Sequence[PlacedPanel]) -> dict[int, _Opener]:
    """For each further panel on the page, the first of the boxes furthest right that open to it."""
    openers: dict[int, _Opener] = {}
    for holder, (panel, placed) in enumerate(zip(figure.panels, shown, strict=False)):
        for index in sorted(range(len(panel.boxes)), key=lambda n: -placed.boxes[n].rect.centre.x):
            if (opens := panel.boxes[index].opens) is not None and holder < opens < len(shown):
                openers.setdefault(opens, _Opener(holder, index))
    return openers


def _lowest_opener(panel: Panel, placed: PlacedPanel, opens: int) -> int:
    openers = (index for index, box in enumerate(panel.boxes) if box.opens == opens)
    return max(openers, key=lambda index: placed.boxes[index].rect.bottom)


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


def _band(box: Rect, holder: Rect, panel: Rect, others: Sequence[Rect]) -> tuple[Point, ...]:
    """The corners of a band from a box in the panel `holder` to the panel of its inside.

    There are none if it would cross another panel. The tag and the colour then tie the two.
    """
    upper, lower = Point(box.right, box.y), Point(box.right, box.bottom)
    if panel.x >= holder.right:
        ends = Point(panel.x, panel.y + _CORNER), Point(panel.x, panel.bottom - _CORNER)
        return upper, *ends, lower
    if panel.y < holder.bottom:
        return ()
    if panel.right >= holder.right + _LEAST_BAND and panel.x <= holder.right:
        corners = upper, Point(panel.right - _CORNER, panel.y), Point(holder.right, panel.y), lower
    else:
        ends = Point(panel.right - _CORNER, panel.y), Point(panel.x + _CORNER, panel.y)
        corners = lower, *ends, Point(box.x, box.bottom)
    left, right = min(p.x for p in corners), max(p.x for p in corners)
    is_crossed = (
        r.x < right and left < r.right and r.y < panel.y and box.y < r.bottom for r in others
    )
    return () if any(is_crossed) else corners
