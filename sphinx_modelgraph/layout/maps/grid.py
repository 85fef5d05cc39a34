"""Coordinates for stacks on a grid that wraps, and routes that keep to the lanes between its cells.

A lane runs above each row and beside each column. An arrow goes straight, or round one corner,
where the cells on its way are empty. Any other takes the lanes, in which each source has a track.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from math import ceil
from typing import Literal, NamedTuple

from sphinx_modelgraph.layout.maps.cells import GridCell
from sphinx_modelgraph.layout.maps.drawn import CAPTION_LINE, DrawnStack
from sphinx_modelgraph.layout.scene import Point, Rect, Route

COLUMN_GAP = 18
FRAME_PAD = 4
_ROW_GAP = 20
_TRACK = 7
# Arrows leave the top of a stack this far to the right of its middle, and enter as far to the left.
_PORT = 5
_Way = Literal["level", "upright", "along, then up", "up, then along", "arch", "lanes", "round"]
_Link = tuple[int, int]


class Slot(NamedTuple):
    """Where a stack is once the columns are wrapped into lines. Rows count through all lines."""

    line: int
    row: int
    column: int


def wrapped(cells: Sequence[GridCell], widths: Sequence[float], room: float) -> list[Slot]:
    """Break the columns into as few lines as `room` allows, of about equal length."""
    needs: dict[int, float] = defaultdict(float)
    for cell, width in zip(cells, widths, strict=True):
        needs[cell.column] = max(needs[cell.column], width + COLUMN_GAP)

    def lines(limit: float) -> dict[int, int]:
        line_of, line, used = {}, 0, 0.0
        for column in sorted(needs):
            if used and used + needs[column] > limit:
                line, used = line + 1, 0
            line_of[column], used = line, used + needs[column]
        return line_of

    limit, count = room + COLUMN_GAP, max(lines(room + COLUMN_GAP).values())
    while count and limit > 100 and max(lines(limit - 20).values()) == count:
        limit -= 20
    line_of = lines(limit)
    rows = sorted({(line_of[cell.column], cell.row) for cell in cells})
    return [
        Slot(
            line := line_of[cell.column],
            rows.index((line, cell.row)),
            sum(other < cell.column and line_of[other] == line for other in needs),
        )
        for cell in cells
    ]


class Grid:
    """Places `stacks` in their `slots`. `widths` are the least for their cells.

    The stacks in `framed` have a frame's title beneath them, and no arrow passes the cells of
    `reserved`, which lie within frames.
    """

    def __init__(
        self,
        stacks: Sequence[DrawnStack],
        slots: Sequence[Slot],
        links: Sequence[_Link],
        widths: Sequence[float],
        framed: Collection[int] = (),
        gap: float = COLUMN_GAP,
    ) -> None:
        self._stacks, self._slots, self._framed = stacks, slots, framed
        self._full = {slot[1:] for slot in slots}
        #: The arrows that pass through each empty cell, across it and upright.
        self._passing: dict[Hashable, list[_Link]] = defaultdict(list)
        by_length = sorted(
            links, key=lambda link: abs(slots[link[1]].column - slots[link[0]].column)
        )
        self._ways = {link: self._way(link) for link in by_length}
        self._first_rows = {slot.line: slot.row for slot in sorted(slots, reverse=True)}
        self._place_columns(widths, gap)
        self._place_rows()

    def centre(self, stack: int) -> Point:
        """Where the axis of a stack's row meets the middle of its column."""
        slot = self._slots[stack]
        return Point(self._middles[slot.line, slot.column], self._axes[slot.row])

    def floor(self, stack: int) -> float:
        """The height at which the captions of a stack's row start."""
        return self._floors[self._slots[stack].row]

    def cell(self, stack: int) -> Rect:
        """The room of a stack's row and column."""
        line, row, column = self._slots[stack]
        width, top = self._widths[line, column], self._tops[row]
        return Rect(self.centre(stack).x - width / 2, top, width, self._bottoms[row] - top)

    def routes(self, rects: Sequence[Rect]) -> tuple[Route, ...]:
        """The route of each link, between the `rects` of the stacks."""
        return tuple(Route(*link, self._points(link, rects)) for link in sorted(self._ways))

    def _way(self, link: _Link) -> _Way:
        source, target = (self._slots[end] for end in link)
        if source.line != target.line:
            is_first = not any(
                (target.row, column) in self._full for column in range(target.column)
            )
            is_near = target.line == source.line + 1 and not any(
                slot.line == target.line and slot.row < target.row for slot in self._slots
            )
            return "round" if (is_first and not target.column) or not is_near else "lanes"
        step = 1 if target.row > source.row else -1
        rows, columns = (
            range(source.row + step, target.row, step),
            range(source.column + 1, target.column),
        )
        if source.row == target.row:
            across = [(source.row, column, "across") for column in columns]
            return "level" if self._claim(link, across) else "arch"
        # A frame's title is in the way of an arrow at the bottom of a stack.
        may_leave, may_enter = (
            not (end in self._framed and step == down)
            for end, down in zip(link, (1, -1), strict=True)
        )
        leaving = [(row, source.column, "upright") for row in rows]
        entering = [(row, target.column, "upright") for row in rows]
        if source.column == target.column:
            return "upright" if may_leave and may_enter and self._claim(link, leaving) else "lanes"
        early = [*leaving, (target.row, source.column, "upright")]
        early += [(target.row, column, "across") for column in (source.column, *columns)]
        late = [*entering, (source.row, target.column, "upright")]
        late += [(source.row, column, "across") for column in (*columns, target.column)]
        ways: list[tuple[_Way, bool, list[tuple[int, int, str]]]] = [
            ("up, then along", may_leave, early),
            ("along, then up", may_enter, late),
        ]
        for way, is_open, cells in ways[::step] if source.column < target.column else ():
            if is_open and self._claim(link, cells):
                return way
        return "lanes"

    def _claim(self, link: _Link, cells: Sequence[tuple[int, int, str]]) -> bool:
        """Take empty cells for an arrow. It shares them only with one that has the same end."""
        for cell in cells:
            others = self._passing[cell]
            if cell[:2] in self._full or any(s != link[0] and t != link[1] for s, t in others):
                return False
        for cell in cells:
            self._passing[cell].append(link)
        return True

    def _uprights(self, link: _Link) -> list[tuple[tuple[int, int], float, float]]:
        """The upright lanes of an arrow, each by line and column, with the rows that it spans."""
        source, target = (self._slots[end] for end in link)
        beside = source.line, source.column + 1
        if self._ways[link] == "lanes":
            return [(beside, source.row, target.row - 0.5)]
        if self._ways[link] == "round":
            turn = self._first_rows[source.line + 1] - 0.5
            return [(beside, source.row, turn), (_MARGIN, turn, target.row)]
        return []

    def _place_columns(self, widths: Sequence[float], gap: float) -> None:
        spans = [
            (lane, link[0], a, b) for link in self._ways for lane, a, b in self._uprights(link)
        ]
        self._upright_tracks, counts = _tracks(spans)
        self._widths: dict[tuple[int, int], float] = defaultdict(float)
        for (line, _, column), width in zip(self._slots, widths, strict=True):
            self._widths[line, column] = max(self._widths[line, column], width)
        self._middles: dict[tuple[int, int], float] = {}
        self._lanes: dict[Hashable, float] = {_MARGIN: 0}
        x = self.width = 0.0
        for line, column in sorted(self._widths):
            if not column:
                x = (
                    counts[_MARGIN] * _TRACK
                    + 10 * bool(counts[_MARGIN])
                    + FRAME_PAD * bool(self._framed)
                )
            self._middles[line, column] = x + self._widths[line, column] / 2
            x += self._widths[line, column]
            tracks = counts[line, column + 1]
            self._lanes[line, column + 1] = x + 9
            self.width = max(self.width, x + (3 + tracks * _TRACK if tracks else FRAME_PAD))
            x += max(gap + 2 * FRAME_PAD * bool(self._framed), 14 + tracks * _TRACK)

    def _upright_x(self, lane: tuple[int, int], source: int) -> float:
        return self._lanes[lane] + _TRACK * self._upright_tracks[lane, source]

    def _crossings(self, link: _Link) -> list[tuple[int, float, float]]:
        """The level lanes of an arrow, each by the row below it, with where it starts and ends."""
        source, target = (self._slots[end] for end in link)
        xs = [self._upright_x(lane, link[0]) for lane, _, _ in self._uprights(link)]
        entry = self._middles[target.line, target.column] - _PORT
        if self._ways[link] == "arch":
            return [(source.row, self._middles[source.line, source.column] + _PORT, entry)]
        if self._ways[link] == "round":
            turn = self._first_rows[source.line + 1], xs[0], xs[1]
            return [turn, (target.row, xs[1], entry)] if target.column else [turn]
        return [(target.row, xs[0], entry)] if xs else []

    def _place_rows(self) -> None:
        spans = [(row, link[0], a, b) for link in self._ways for row, a, b in self._crossings(link)]
        self._level_tracks, counts = _tracks(spans)
        self._tops, self._axes, self._floors, self._bottoms = (list[float]() for _ in range(4))
        y = 0.0
        for row in range(max(slot.row for slot in self._slots) + 1):
            members = [n for n, slot in enumerate(self._slots) if slot.row == row]
            stacks = [self._stacks[member] for member in members]
            is_framed = any(member in self._framed for member in members)
            lane = counts[row] * _TRACK + 9 if counts[row] else 0
            y += max(lane + 6 * bool(row), _ROW_GAP * bool(row)) + FRAME_PAD * is_framed
            self._tops.append(y)
            self._axes.append(y + max(stack.top for stack in stacks))
            self._floors.append(self._axes[-1] + ceil(max(stack.half for stack in stacks)) + 4)
            y = self._floors[-1] + CAPTION_LINE * max(len(stack.beneath) for stack in stacks)
            self._bottoms.append(y)
            y += (CAPTION_LINE + 2 * FRAME_PAD) * is_framed
        self.height = y

    def _points(self, link: _Link, rects: Sequence[Rect]) -> tuple[Point, ...]:
        way, (source, target) = self._ways[link], (rects[end] for end in link)
        start, end = (self.centre(each) for each in link)
        right, left = Point(source.right, start.y), Point(target.x, end.y)
        is_down = end.y > start.y
        leaves = Point(start.x, source.bottom if is_down else source.y)
        enters = Point(end.x, target.y if is_down else target.bottom)
        direct = {
            "level": (right, left),
            "upright": (leaves, enters),
            "up, then along": (leaves, Point(start.x, end.y), left),
            "along, then up": (right, Point(end.x, start.y), enters),
        }
        if way in direct:
            return direct[way]
        crossings = self._crossings(link)
        points = (
            [Point(crossings[0][1], source.y)]
            if way == "arch"
            else [right, Point(crossings[0][1], start.y)]
        )
        for row, first, last in crossings:
            y = self._tops[row] - 16 - _TRACK * self._level_tracks[row, link[0]]
            points += [Point(first, y), Point(last, y)]
        if way == "round" and len(crossings) == 1:
            return (*points, Point(points[-1].x, end.y), left)
        return (*points, Point(points[-1].x, target.y))


# The lane at the left of all lines, by which an arrow gets to a later one.
_MARGIN = (-1, 0)


def _tracks(
    spans: Sequence[tuple[Hashable, int, float, float]],
) -> tuple[dict[tuple[Hashable, int], int], dict[Hashable, int]]:
    """Each source's track in each lane, the shortest innermost, and each lane's count."""
    reach: dict[tuple[Hashable, int], tuple[float, float]] = {}
    for lane, source, *ends in spans:
        ends += reach.get((lane, source), ())
        reach[lane, source] = min(ends), max(ends)
    tracks: dict[tuple[Hashable, int], int] = {}
    counts: dict[Hashable, int] = defaultdict(int)
    for key, (low, high) in sorted(reach.items(), key=lambda item: item[1][1] - item[1][0]):
        taken = {
            n
            for k, n in tracks.items()
            if k[0] == key[0] and reach[k][0] <= high and low <= reach[k][1]
        }
        tracks[key] = next(track for track in range(len(taken) + 1) if track not in taken)
        counts[key[0]] = max(counts[key[0]], tracks[key] + 1)
    return tracks, counts
