"""Wraps a diagram that flows from left to right into strips, as text wraps into lines.

It is cut only between boxes and outside frames. Each arrow that is cut goes on to the right, back
under its strip, and into the next one from the left.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import (
    Diagram,
    corners_of,
    moved_frame,
    moved_text,
)
from sphinx_modelgraph.layout.scene import Point, Rect, Route, Text

# Between two arrows that go back side by side, and from them to a strip.
_LANE, _AIR = 8, 12
# A cut is this far before a box or frame, which leaves room for an arrowhead.
_LEAD = 7


def wrap_strip(diagram: Diagram, width: float) -> Diagram:
    """The diagram in as few strips of `width` as can be."""
    if diagram.bounds().width <= width:
        return diagram
    cuts = _choose_cuts(diagram, width)
    return _Strips(diagram, cuts).stacked() if cuts else diagram


def _level_segments(route: Route) -> Iterator[tuple[float, float, float]]:
    """The left end, right end and y of each level stretch of a route."""
    for a, b in pairwise(route.points):
        if a.y == b.y:
            yield min(a.x, b.x), max(a.x, b.x), a.y


def _lines_at(diagram: Diagram, cuts: list[float]) -> list[list[float]]:
    """For each cut, the y of the lines that it severs, from the top down."""
    lines: list[set[float]] = [set() for _ in cuts]
    for left, right, y in (part for route in diagram.routes for part in _level_segments(route)):
        for number in range(bisect_right(cuts, left), bisect_left(cuts, right)):
            lines[number].add(y)
    return [sorted(each) for each in lines]


def _choose_cuts(diagram: Diagram, width: float) -> list[float]:
    """The cuts that make few strips of like length and sever few lines."""
    turns = [Rect(point.x - 2, 0, 4, 0) for route in diagram.routes for point in route.points[1:-1]]
    rects = sorted(rect for rect in (*diagram.rects(), *turns) if rect.width)
    places, reach = [], rects[0].right
    for rect in rects:
        if rect.x - reach >= 3:
            places.append(max(reach + 1, rect.x - _LEAD) + 0.25)
        reach = max(reach, rect.right)
    lines = [0, *map(len, _lines_at(diagram, places)), 0]
    places = [rects[0].x, *places, reach]
    # The cheapest wrapping of all that is left of each place, and the cut before it.
    best = [(0.0, 0)]
    for end in range(1, len(places)):
        options: list[tuple[float, int]] = []
        for start in reversed(range(end)):
            length = places[end] - places[start] + _LANE * (lines[start] + lines[end] + 2)
            if length > width and options:
                break
            slack = 1 - length / width
            cost = 1 + 0.6 * lines[end] + (slack * slack if slack >= 0 else 100 * -slack)
            options.append((best[start][0] + cost, start))
        best.append(min(options))
    cuts, end = [], best[-1][1]
    while end:
        cuts.append(places[end])
        end = best[end][1]
    return cuts[::-1]


class _Strips:
    """The parts of a diagram between cuts, and how far each of them moves."""

    def __init__(self, diagram: Diagram, cuts: list[float]) -> None:
        self.diagram, self.cuts, self.lines = diagram, cuts, _lines_at(diagram, cuts)
        ys: dict[int, list[float]] = defaultdict(list)
        for rect in diagram.rects():
            ys[self._strip(rect.x)] += rect.y, rect.bottom
        for x, y in (point for route in diagram.routes for point in route.points):
            ys[self._strip(x)].append(y)
        self.shifts: list[Point] = []
        #: Under each strip, the y of the first line that goes back.
        self.returns: list[float] = []
        top = 0.0
        for number, left in enumerate([diagram.bounds().x, *cuts]):
            severed = [y for lines in self.lines[max(0, number - 1) : number + 1] for y in lines]
            low, high = min([*ys[number], *severed]), max([*ys[number], *severed])
            self.shifts.append(Point(-(left // 1), top - low))
            self.returns.append(top + high - low + _AIR)
            count = len(self.lines[number]) if number < len(cuts) else 0
            top = self.returns[-1] + _LANE * max(0, count - 1) + _AIR

    def stacked(self) -> Diagram:
        """The strips below one another."""
        diagram = self.diagram
        return Diagram(
            "strips",
            tuple(box.moved(*self._shift(box.x)) for box in diagram.boxes),
            tuple(map(self._route, diagram.routes)),
            tuple(moved_frame(frame, *self._shift(frame.rect.x)) for frame in diagram.frames),
            tuple(map(self._text, diagram.texts)),
        )

    def _strip(self, x: float) -> int:
        return bisect_left(self.cuts, x)

    def _shift(self, x: float) -> Point:
        return self.shifts[self._strip(x)]

    def _text(self, text: Text) -> Text:
        return moved_text(text, *self._shift(text.rect.x))

    def _route(self, route: Route) -> Route:
        points: list[Point] = []
        for before, point in pairwise([route.points[0], *route.points]):
            start, end = self._strip(before.x), self._strip(point.x)
            way = [p for cut in range(*sorted((start, end))) for p in self._return(cut, point.y)]
            dx, dy = self.shifts[end]
            points += [*(way if start < end else way[::-1]), Point(point.x + dx, point.y + dy)]
        return replace(
            route, points=corners_of(points), label=route.label and self._text(route.label)
        )

    def _return(self, cut: int, y: float) -> list[Point]:
        """The four corners of a severed line. The lowest line turns first, and none cross."""
        above = self.lines[cut].index(y)
        below = len(self.lines[cut]) - 1 - above
        right = self.cuts[cut] // 1 + self.shifts[cut].x + _LANE * below + 5
        left, level = -_LANE * (above + 1), self.returns[cut] + _LANE * below
        start, end = y + self.shifts[cut].y, y + self.shifts[cut + 1].y
        return [Point(right, start), Point(right, level), Point(left, level), Point(left, end)]
