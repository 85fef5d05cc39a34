"""Outlines as cubic Bézier curves: a start, then three control points for each segment."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import dist

from sphinx_modelgraph.layout.scene import Point

_BEND = 6
# How far from a corner the control points of a quarter circle lie, as a share of its radius.
_HANDLE = 0.45


@lru_cache(maxsize=1024)
def rounded_rect(width: float, height: float, top: float, bottom: float) -> tuple[Point, ...]:
    """A rectangle at the origin, with a radius for its two `top` corners and its `bottom` ones."""
    most = min(width, height) / 2
    top, bottom = min(top, most), min(bottom, most)
    start = Point(top, 0)
    corners = Point(width, 0), Point(width, height), Point(0, height), Point(0, 0)
    return _rounded([start, *corners, start], [top, bottom, bottom, top])


def rounded_line(points: Sequence[Point]) -> tuple[Point, ...]:
    """The line through `points`, with its corners rounded as far as their sides allow."""
    # A side between two corners gives half to each.
    room = [dist(a, b) / 2 for a, b in pairwise(points)]
    room[0], room[-1] = 2 * room[0], 2 * room[-1]
    return _rounded(points, [min(_BEND, a, b) for a, b in pairwise(room)])


def towards(start: Point, end: Point, length: float) -> Point:
    """The point at `length` from `start` on the way to `end`."""
    share = length / (dist(start, end) or 1)
    return Point(start.x + (end.x - start.x) * share, start.y + (end.y - start.y) * share)


def _rounded(points: Sequence[Point], radii: Sequence[float]) -> tuple[Point, ...]:
    curve = [points[0]]

    def line_to(end: Point) -> None:
        if dist(curve[-1], end) > 0.01:
            curve.extend((curve[-1], end, end))

    for before, corner, after, radius in zip(points, points[1:], points[2:], radii, strict=False):
        line_to(towards(corner, before, radius))
        if radius:
            handles = (towards(corner, side, radius * _HANDLE) for side in (before, after))
            curve.extend((*handles, towards(corner, after, radius)))
    line_to(points[-1])
    return tuple(curve) if curve[1:] else (points[0],) * 4
