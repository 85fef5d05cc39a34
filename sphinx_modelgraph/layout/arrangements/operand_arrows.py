"""Draws an arrow that carries several named tensors, such as "Q, K, V", as one arrow for each."""

from collections.abc import Iterator

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import Diagram
from sphinx_modelgraph.layout.arrangements.spine.sizes import LABEL_GAP
from sphinx_modelgraph.layout.scene import Point, Rect, Route
from sphinx_modelgraph.layout.text.headings import set_lines, widest
from sphinx_modelgraph.typeset import Typeset

_LONGEST_NAME = 2
# The least and the most from one arrow to the next, and the least from one to a box's corner.
_LEAST_STEP, _STEP, _CORNER = 36, 64, 16


def width_for(label: str) -> int:
    """How wide the boxes at both ends must be for an arrow with this label to be parted."""
    names = _names(label)
    return _LEAST_STEP * (len(names) - 1) + 2 * _CORNER if names else 0


def parted(diagram: Diagram) -> Diagram:
    """The diagram with each such arrow parted, where it is straight and has the room."""
    return replace(
        diagram, routes=tuple(r for route in diagram.routes for r in _parts(diagram, route))
    )


def _names(label: str) -> list[str]:
    names = label.split(", ")
    if isinstance(label, Typeset):
        symbols: list[str] = [
            Typeset(piece) for piece in label.pieces if not isinstance(piece, str)
        ]
        names = symbols if len(symbols) == len(names) else []
    return names if names[1:] and max(map(len, names)) <= _LONGEST_NAME else []


def _parts(diagram: Diagram, route: Route) -> Iterator[Route]:
    start, *_, end = route.points
    names = _names(route.label.spans[0].text) if route.label else []
    if not route.label or not names or route.points[2:] or start.x != end.x:
        yield route
        return
    boxes = diagram.boxes[route.source], diagram.boxes[route.target]
    reach = min(min(start.x - box.x, box.right - start.x) for box in boxes) - _CORNER
    step = min(_STEP, 2 * reach // (len(names) - 1))
    lines = [(route.label.spans[0]._replace(text=name),) for name in names]
    left, top = start.x - step * (len(names) - 1) // 2, min(start.y, end.y)
    width = step * (len(names) - 1) + LABEL_GAP + widest(lines)
    room = Rect(left - LABEL_GAP, top, width + 2 * LABEL_GAP, abs(end.y - start.y))
    if step < _LEAST_STEP or not _is_empty(diagram, room, route):
        yield route
        return
    for number, line in enumerate(lines):
        x = left + number * step
        (label,) = set_lines([line], x + LABEL_GAP, route.label.rect.y)
        yield replace(route, points=(Point(x, start.y), Point(x, end.y)), label=label)


def _is_empty(diagram: Diagram, room: Rect, route: Route) -> bool:
    """Whether only `route` is in `room`."""
    others = replace(diagram, routes=tuple(other for other in diagram.routes if other is not route))
    things = (*others.rects(), *(rect for other in others.routes for rect in other.stretches()))
    around = {frame.rect for frame in diagram.frames if frame.rect.holds(room)}
    around.update(rect for frame in diagram.frames if frame.rect in around for rect in frame.pile)
    return not any(rect.overlaps(room) for rect in things if rect not in around)
