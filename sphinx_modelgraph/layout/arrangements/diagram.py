"""A diagram: what an arrangement makes of a panel's boxes, before it gets a heading and notes."""

from collections.abc import Iterator, Sequence
from math import ceil, floor

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.layout.scene import PlacedFrame, Point, Rect, Route, Text
from sphinx_modelgraph.view.figure import Arrow


class Diagram(Struct, frozen=True):
    """`boxes` and `frames` are in the Panel's order. `texts` are the notes beside boxes."""

    arrangement: str
    boxes: tuple[Rect, ...]
    routes: tuple[Route, ...] = ()
    frames: tuple[PlacedFrame, ...] = ()
    texts: tuple[Text, ...] = ()

    def rects(self) -> Iterator[Rect]:
        """The room of everything but the lines of the routes."""
        yield from self.boxes
        yield from (text.rect for text in self.texts)
        yield from (route.label.rect for route in self.routes if route.label)
        for frame in self.frames:
            yield from (frame.rect, *frame.pile, *(text.rect for text in frame.texts))

    def bounds(self) -> Rect:
        """The smallest rectangle of whole pixels that holds everything."""
        corners = [p for x, y, w, h in self.rects() for p in ((x, y), (x + w, y + h))]
        for route in self.routes:
            corners += route.points
        xs, ys = zip(*corners or [(0, 0)], strict=True)
        left, top = floor(min(xs)), floor(min(ys))
        return Rect(left, top, ceil(max(xs)) - left, ceil(max(ys)) - top)

    def moved(self, dx: float, dy: float) -> "Diagram":
        """The same diagram somewhere else."""
        routes = tuple(
            replace(
                route,
                points=tuple([Point(x + dx, y + dy) for x, y in route.points]),
                label=route.label and moved_text(route.label, dx, dy),
            )
            for route in self.routes
        )
        return Diagram(
            self.arrangement,
            tuple(box.moved(dx, dy) for box in self.boxes),
            routes,
            tuple(moved_frame(frame, dx, dy) for frame in self.frames),
            tuple(moved_text(text, dx, dy) for text in self.texts),
        )


def route_of(arrow: Arrow, points: Sequence[Point], label: Text | None = None) -> Route:
    """The route of an arrow that is drawn."""
    assert arrow.kind != "implied"
    ends = arrow.source, arrow.target
    return Route(*ends, corners_of(points), arrow.kind, label=label, emphasis=arrow.emphasis)


def corners_of(points: Sequence[Point]) -> tuple[Point, ...]:
    """The ends of a line, and those of its points at which it turns."""
    corners: list[Point] = []
    for point in points:
        if len(corners) > 1:
            before, last = corners[-2:]
            if before.x == last.x == point.x or before.y == last.y == point.y:
                corners.pop()
        if point not in corners[-1:]:
            corners.append(point)
    return tuple(corners)


def moved_text(text: Text, dx: float, dy: float) -> Text:
    """The same text somewhere else."""
    return Text(text.spans, text.rect.moved(dx, dy))


def moved_frame(frame: PlacedFrame, dx: float, dy: float) -> PlacedFrame:
    """The same frame somewhere else."""
    return replace(
        frame,
        rect=frame.rect.moved(dx, dy),
        texts=tuple(moved_text(text, dx, dy) for text in frame.texts),
        pile=tuple(rect.moved(dx, dy) for rect in frame.pile),
    )
