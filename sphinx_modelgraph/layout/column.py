"""The plainest arrangement: one box below another, with a rail for each longer arrow."""

from collections.abc import Sequence

from sphinx_modelgraph.layout.cards import Card
from sphinx_modelgraph.layout.diagram import Diagram
from sphinx_modelgraph.layout.scene import PlacedFrame, Point, Rect, Route
from sphinx_modelgraph.layout.text import frame_title, set_lines
from sphinx_modelgraph.view.figure import Panel


def arrange_column(panel: Panel, cards: Sequence[Card]) -> Diagram:
    """Stack the boxes in running order."""
    widest = max((card.width for card in cards), default=0)
    rects, y, frame = [], 0, None
    for box, card in zip(panel.boxes, cards, strict=True):
        y += 24 * (box.frame != frame)
        width = widest if box.form == "card" else card.width
        rects.append(Rect(-width / 2, y, width, card.height))
        y, frame = y + card.height + 18, box.frame
    routes, rails = [], 0
    for arrow in panel.arrows:
        if arrow.kind == "implied":
            continue
        a, b = rects[arrow.source], rects[arrow.target]
        corners = [(0, a.bottom), (0.0, b.y)]
        if arrow.target != arrow.source + 1:
            rails += 1
            x, level = -widest / 2 - 14 - 6 * (rails % 4), b.y + b.height / 2
            corners[1:] = [(0, a.bottom + 7), (x, a.bottom + 7), (x, level), (b.x, level)]
        points = tuple(Point(*corner) for corner in corners)
        routes.append(Route(arrow.source, arrow.target, points, arrow.kind))
    frames = []
    for number, each in enumerate(panel.frames):
        inside = [r for r, b in zip(rects, panel.boxes, strict=True) if b.frame == number] or rects
        top = inside[0].y - 24
        rect = Rect(-widest / 2 - 40, top, widest + 50, inside[-1].bottom + 8 - top)
        title = set_lines([frame_title(each)], rect.x + 8, top + 4)
        frames.append(PlacedFrame(each.id, rect, title))
    return Diagram("spine", tuple(rects), tuple(routes), tuple(frames))
