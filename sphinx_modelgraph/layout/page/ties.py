"""The band that ties a box to the panel of its inside.

To a panel beside it, the band fans out. To one below, it fans out only where that covers no other
box; else it is a narrow ribbon that runs down the margin.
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
        return (
            upper,
            Point(panel.x, panel.y + _CORNER),
            Point(panel.x, panel.bottom - _CORNER),
            lower,
        )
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
    if end == inner:
        foot = [(outer, panel.y), (inner, panel.y)]
    else:
        foot = [(outer if way != side else inner, far), (end, far), (end, panel.y)]
        foot += [(end + way * _RIBBON, panel.y), (end + way * _RIBBON, near)]
        foot += [(inner if way != side else outer, near)]
        foot = foot if way != side else foot[::-1]
    head = [(inner, level + _RIBBON), (start, level + _RIBBON), (start, level), (outer, level)]
    return tuple(Point(*corner) for corner in (*head, *foot))
