"""The band that ties a box to the panel of its inside.

The band fans out where that covers no other box. Else, to a panel below, it is a narrow ribbon that
runs down the margin.
"""

from collections.abc import Sequence

from sphinx_modelgraph.layout.scene import Point, Rect

#: The room that a ribbon takes beside a panel.
RIBBON_ROOM = 12
_RIBBON = 7
# A band ends short of a panel's rounded corners, and is at least so wide there.
_CORNER, _LEAST_END = 5, 100


def fan(box: Rect, holder: Rect, panel: Rect, obstacles: Sequence[Rect]) -> tuple[Point, ...]:
    """The corners of a band from a box in the panel `holder`; none if something is in its way."""
    upper, lower = Point(box.right, box.y), Point(box.right, box.bottom)
    if panel.x >= holder.right:
        top, bottom = Point(panel.x, panel.y + _CORNER), Point(panel.x, panel.bottom - _CORNER)
        is_blocked = any(_lies_between(rect, (upper, top), (lower, bottom)) for rect in obstacles)
        return () if is_blocked else (upper, top, bottom, lower)
    if panel.y < holder.bottom:
        return ()
    end = Point(panel.right - _CORNER, panel.y)
    if panel.x <= holder.right <= panel.right - _LEAST_END:
        corners = upper, end, Point(holder.right, panel.y), lower
        middle = (box.right + holder.right) / 2
        covered = Rect(middle + _CORNER, box.y, panel.right - middle, panel.y - box.y)
    else:
        corners = lower, end, Point(panel.x + _CORNER, panel.y), Point(box.x, box.bottom)
        covered = Rect.around([*corners])
    return () if any(covered.overlaps(rect) for rect in obstacles) else corners


def _lies_between(rect: Rect, upper: tuple[Point, Point], lower: tuple[Point, Point]) -> bool:
    """Whether a rectangle reaches in between two lines that run to the right."""
    left, right = max(rect.x, upper[0].x + _CORNER), min(rect.right, upper[1].x)

    def heights(line: tuple[Point, Point]) -> list[float]:
        start, end = line
        return [
            start.y + (end.y - start.y) * (x - start.x) / (end.x - start.x) for x in (left, right)
        ]

    return left < right and min(heights(upper)) < rect.bottom and rect.y < max(heights(lower))


def _crosses_tower(leg: Rect, obstacles: Sequence[Rect]) -> bool:
    """Whether a level stretch passes between two boxes of another column."""
    passed = [rect for rect in obstacles if leg.x < rect.centre.x < leg.right]
    above, below = ([r for r in passed if (r.y < leg.y) == side] for side in (True, False))
    return any(upper.x < lower.centre.x < upper.right for upper in above for lower in below)


def ribbon(
    box: Rect, holder: Rect, panel: Rect, obstacles: Sequence[Rect], side: int
) -> tuple[Point, ...]:
    """The corners of a ribbon down the left (-1) or right (1) margin, if that way is free."""
    start, edge = (box.right, holder.right) if side > 0 else (box.x, holder.x)
    inner, level = edge + side * (RIBBON_ROOM - _RIBBON), box.centre.y - _RIBBON // 2
    outer = inner + side * _RIBBON
    # It runs back along the gap above the panel, where that does not reach the margin.
    end = min(max(inner, panel.x + 2 * _RIBBON), panel.right - 2 * _RIBBON)
    way = 1 if end > inner else -1
    near, far = panel.y - 3 - _RIBBON, panel.y - 3
    legs = [
        Rect.around([Point(start, level), Point(outer, level + _RIBBON)]),
        Rect.around([Point(inner, level), Point(outer, far)]),
        Rect.around([Point(outer, near), Point(end, far)]),
    ]
    if panel.y < holder.bottom or any(leg.overlaps(rect) for leg in legs for rect in obstacles):
        return ()
    if _crosses_tower(legs[0], [rect for rect in obstacles if holder.holds(rect)]):
        return ()
    if end == inner:
        foot = [(outer, panel.y), (inner, panel.y)]
    else:
        foot = [(outer if way != side else inner, far), (end, far), (end, panel.y)]
        foot += [(end + way * _RIBBON, panel.y), (end + way * _RIBBON, near)]
        foot += [(inner if way != side else outer, near)]
        foot = foot if way != side else foot[::-1]
    head = [(inner, level + _RIBBON), (start, level + _RIBBON), (start, level), (outer, level)]
    return tuple(Point(*corner) for corner in (*head, *foot))
