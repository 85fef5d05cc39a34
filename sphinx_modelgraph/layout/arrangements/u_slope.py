"""Slopes the two columns of a plain U towards each other, a step for each skip."""

from collections.abc import Sequence

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import Diagram, moved_text
from sphinx_modelgraph.layout.scene import Point, Rect, Route

_LEAST_STEP = 10
# An arrow keeps this far from the corners of the boxes that it joins.
_CORNER = 11


def sloped(
    diagram: Diagram, left: Sequence[int], right: Sequence[int], width: float, step: float
) -> Diagram:
    """The diagram with the upper boxes of both columns moved outwards, as far as `width` allows.

    It stays as it is unless its arrows are the steps along the U and level skips.
    """
    boxes, columns = diagram.boxes, {*left, *right}
    inner = [route for route in diagram.routes if columns.issuperset((route.source, route.target))]
    skips = [route.points[0].y for route in inner if route.points[0].y == route.points[-1].y]
    is_plain = len(boxes) <= len(columns) + 1 and len(diagram.routes) <= len(inner) + 2
    if not is_plain or diagram.frames or diagram.texts or any(r.points[2:] for r in inner):
        return diagram
    step = min(step, (width - diagram.bounds().width) // (2 * max(1, len(skips))))
    if step < _LEAST_STEP:
        return diagram
    shifts = [0.0] * len(boxes)
    for side, column in (-1, left), (1, right):
        for box in column:
            # A box belongs to the resolution of the next skip on the way down, or the last one up.
            shifts[box] = side * step * sum(y >= boxes[box].y for y in skips)
    moved = tuple(box.moved(shift, 0) for box, shift in zip(boxes, shifts, strict=True))
    routes = [_moved_route(route, moved, shifts) for route in diagram.routes]
    kept = tuple(route for route in routes if route)
    return replace(diagram, boxes=moved, routes=kept) if len(kept) == len(routes) else diagram


def _moved_route(route: Route, boxes: Sequence[Rect], shifts: Sequence[float]) -> Route | None:
    """The route between the moved boxes; None if they no longer stand one above the other."""
    first, last = shifts[route.source], shifts[route.target]
    start, end = route.points[0], route.points[-1]
    if route.points[2:]:
        # Into or out of the bottom box, which stays: only the upright stretch moves.
        x = start.x if start.x == route.points[1].x else end.x
        dx = first + last
        points = [Point(p.x + dx * (p.x == x), p.y) for p in route.points]
        if route.points[3:]:
            return None
    elif start.y == end.y:
        dx = (first + last) // 2
        points = [Point(start.x + first, start.y), Point(end.x + last, end.y)]
    else:
        ends = boxes[route.source], boxes[route.target]
        low, high = max(box.x for box in ends) + _CORNER, min(box.right for box in ends) - _CORNER
        if low > high:
            return None
        dx = min(max(start.x + (first + last) // 2, low), high) - start.x
        points = [Point(start.x + dx, start.y), Point(end.x + dx, end.y)]
    label = route.label and moved_text(route.label, dx, 0)
    return replace(route, points=tuple(points), label=label)
