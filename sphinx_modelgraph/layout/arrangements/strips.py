"""Wraps a diagram that flows from left to right into strips, as text wraps into lines.

It is cut only between boxes. Each arrow that is cut goes on to the right, back under its strip, and
into the next one from the left. A frame is never cut: one that is too long wraps its own contents.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import (
    Diagram,
    corners_of,
    moved_frame,
    moved_text,
)
from sphinx_modelgraph.layout.scene import PlacedFrame, Point, Rect, Route, Text

# Between two arrows that go back side by side, and from them to a strip.
_LANE, _AIR = 8, 12
# A cut is this far before a box or frame, which leaves room for an arrowhead.
_LEAD = 7
_AROUND_FRAME = 32


def wrap_strip(diagram: Diagram, width: float) -> Diagram:
    """The diagram in as few strips of `width` as can be."""
    if diagram.bounds().width <= width:
        return diagram
    # Inner frames first. A frame must leave room for the arrows that come and go around it.
    for number in reversed(range(len(diagram.frames))):
        if diagram.frames[number].rect.width > width - _AROUND_FRAME:
            diagram = _with_frame_wrapped(diagram, number, width - _AROUND_FRAME)
    cuts = _choose_cuts(diagram, width) if diagram.bounds().width > width else []
    return _Strips(diagram, cuts).stacked() if cuts else diagram


def _with_frame_wrapped(diagram: Diagram, number: int, width: float) -> Diagram:
    """The diagram with the contents of a frame in strips, unless something stands beside it.

    What comes before the frame stays level with its first strip, and what follows with its last.
    """
    frame = diagram.frames[number]
    rect = frame.rect
    around = {n for n, f in enumerate(diagram.frames) if f.rect.holds(rect) and n <= number}
    # The frames around it are drawn anew at the end, and keep their place in the order till then.
    nowhere = PlacedFrame("", Rect(rect.x, rect.y, 0, 0))
    others = tuple(nowhere if n in around else f for n, f in enumerate(diagram.frames))
    bare = replace(diagram, frames=others)
    level = [r for r in bare.rects() if r.width and r.x < rect.right and rect.x < r.right]
    if not all(map(rect.holds, level)):
        return diagram
    if not (cuts := _choose_cuts(bare, width - 2 * _AIR, rect, [t.rect for t in frame.texts])):
        return diagram
    strips = _Strips(bare, cuts, rect)
    wrapped, placed = strips.stacked(), strips.frame_rect
    frames, dx = list(wrapped.frames), placed.right - rect.right
    for n in sorted(around, reverse=True):
        old = diagram.frames[n]
        inside = [new for was, new in _pairs(diagram, wrapped) if old.rect.holds(was)]
        bottom = max(placed.bottom + old.rect.bottom - rect.bottom, *(r.bottom for r in inside))
        top = old.rect.y + placed.y - rect.y
        new = Rect(old.rect.x, top, old.rect.width + dx, bottom - top + _AIR * (n != number))
        pile = (new.moved(each.x - old.rect.x, each.y - old.rect.y) for each in old.pile)
        frames[n] = replace(moved_frame(old, 0, top - old.rect.y), rect=new, pile=tuple(pile))
    wrapped = replace(wrapped, frames=tuple(frames))
    # A frame around it has grown too, and must not have taken in what stood beside it.
    is_sound = all(
        diagram.frames[n].rect.overlaps(was) == frames[n].rect.overlaps(new)
        for n in around
        for was, new in _pairs(diagram, wrapped)
    )
    return wrapped if is_sound else diagram


def _pairs(before: Diagram, after: Diagram) -> Iterator[tuple[Rect, Rect]]:
    """Where each box and each frame was, and where it is."""
    yield from zip(before.boxes, after.boxes, strict=True)
    yield from ((a.rect, b.rect) for a, b in zip(before.frames, after.frames, strict=True))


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


def _choose_cuts(
    diagram: Diagram, width: float, within: Rect | None = None, titles: Sequence[Rect] = ()
) -> list[float]:
    """The cuts, perhaps `within` a frame, that make few and like strips and sever few lines."""
    turns = [Rect(point.x - 2, 0, 4, 0) for route in diagram.routes for point in route.points[1:-1]]
    rects = sorted(rect for rect in (*diagram.rects(), *turns, *titles) if rect.width)
    rects = [rect for rect in rects if not within or within.x <= rect.x < within.right]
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

    def __init__(self, diagram: Diagram, cuts: list[float], frame: Rect | None = None) -> None:
        """With a `frame`, the cuts are inside it, and what lies to its sides is not stacked."""
        self.diagram, self.cuts, self.lines = diagram, cuts, _lines_at(diagram, cuts)
        start, self._end = (frame.x, frame.right) if frame else (-inf, inf)
        ys: dict[int, list[float]] = defaultdict(list)
        corners = [Point(r.x, y) for r in diagram.rects() for y in (r.y, r.bottom)]
        for x, y in (*corners, *(point for route in diagram.routes for point in route.points)):
            if start <= x < self._end:
                ys[self._strip(x)].append(y)
        #: Where the strips after the first begin.
        self._indent = frame.x + _LANE * max(map(len, self.lines)) + _AIR if frame else 0
        self.shifts: list[Point] = []
        #: Under each strip, the y of the first line that goes back.
        self.returns: list[float] = []
        top = 0.0
        for number, left in enumerate([diagram.bounds().x, *cuts]):
            severed = [y for lines in self.lines[max(0, number - 1) : number + 1] for y in lines]
            low, high = min([*ys[number], *severed]), max([*ys[number], *severed])
            dx = 0 if frame and not number else self._indent - left // 1
            self.shifts.append(Point(dx, top - low))
            self.returns.append(top + high - low + _AIR)
            count = len(self.lines[number]) if number < len(cuts) else 0
            top = self.returns[-1] + _LANE * max(0, count - 1) + _AIR
        if frame:
            ends = zip(cuts, self.lines, self.shifts, strict=False)
            turns = (cut // 1 + dx + _LANE * len(lines) + _LEAD for cut, lines, (dx, _) in ends)
            right = max(frame.right + self.shifts[-1].x, *turns)
            y = frame.y + self.shifts[0].y
            self.frame_rect = Rect(frame.x, y, right - frame.x, self.returns[-1] - y)
            self._after = Point(right - frame.right, self.shifts[-1].y)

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
        return self._after if x >= self._end else self.shifts[self._strip(x)]

    def _text(self, text: Text) -> Text:
        return moved_text(text, *self._shift(text.rect.x))

    def _route(self, route: Route) -> Route:
        points: list[Point] = []
        for before, point in pairwise([route.points[0], *route.points]):
            start, end = self._strip(before.x), self._strip(point.x)
            way = [p for cut in range(*sorted((start, end))) for p in self._return(cut, point.y)]
            dx, dy = self._shift(point.x)
            points += [*(way if start < end else way[::-1]), Point(point.x + dx, point.y + dy)]
        return replace(
            route, points=corners_of(points), label=route.label and self._text(route.label)
        )

    def _return(self, cut: int, y: float) -> list[Point]:
        """The four corners of a severed line. The lowest line turns first, and none cross."""
        above = self.lines[cut].index(y)
        below = len(self.lines[cut]) - 1 - above
        right = self.cuts[cut] // 1 + self.shifts[cut].x + _LANE * below + 5
        left, level = self._indent - _LANE * (above + 1), self.returns[cut] + _LANE * below
        start, end = y + self.shifts[cut].y, y + self.shifts[cut + 1].y
        return [Point(right, start), Point(right, level), Point(left, level), Point(left, end)]
