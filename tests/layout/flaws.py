"""Finds the drawing flaws of a placed panel. Tests and the readability benchmark rely on it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

from sphinx_modelgraph.layout.scene import PlacedPanel, Point, Rect, Route

#: The flaws that can always be avoided. The others are "crossing" and "slanted".
AVOIDABLE = ("through text", "through a box", "along a border", "overlap", "merged", "outside")
Segment = tuple[Point, Point]
# A line this near to a border or to another line, for this long, seems to be one with it.
_NEAR, _LONG = 3, 14


def flaws_of(panel: PlacedPanel) -> Counter[str]:
    """How many arrows or pairs of things have each flaw.

    Two arrows are "merged" if they share a stretch, and so suggest an arrow that is not there.
    """
    boxes = [box.rect for box in panel.boxes]
    labels = [route.label for route in panel.routes if route.label]
    titles = [text for frame in panel.frames for text in frame.texts]
    texts = [text.rect for text in (*panel.texts, *labels, *titles)]
    frames = [frame.rect for frame in panel.frames if frame.rect.width]
    borders = [side for rect in (*boxes, *frames) for side in _sides(rect)]
    found: Counter[str] = Counter()
    for route in panel.routes:
        segments = _segments(route)
        found["through text"] += any(_enters(s, rect, 0) for s in segments for rect in texts)
        found["through a box"] += any(_enters(s, rect, 1) for s in segments for rect in boxes)
        found["along a border"] += any(_shared(s, b) > _LONG for s in segments for b in borders)
        found["slanted"] += any(a.x != b.x and a.y != b.y for a, b in segments)
    ends = {(route.source, route.target) for route in panel.routes}
    reaches = [(route, _reach(route)) for route in panel.routes]
    for (one, here), (other, there) in combinations(reaches, 2):
        if not here.overlaps(there):
            continue
        pairs = [(a, b) for a in _segments(one) for b in _segments(other)]
        found["crossing"] += any(_cross(a, b) for a, b in pairs)
        if not ends.issuperset([(one.source, other.target), (other.source, one.target)]):
            found["merged"] += any(_shared(a, b) > 0 for a, b in pairs)
    found["overlap"] += sum(a.overlaps(b) for a, b in combinations([*boxes, *texts], 2))
    found["overlap"] += sum(
        frame.overlaps(rect) and not frame.holds(rect) and not rect.holds(frame)
        for frame in frames
        for rect in (*boxes, *texts, *frames)
    )
    whole = Rect(0, 0, panel.width, panel.height)
    corners = [Rect(*point, 0, 0) for route in panel.routes for point in route.points]
    found["outside"] += sum(not whole.holds(r) for r in (*boxes, *texts, *frames, *corners))
    return +found


def is_series_parallel(panel: PlacedPanel) -> bool:
    """Whether a panel's graph is made of runs and parallel branches, and so needs no crossing.

    It is, if taking out every box with one source and one target leaves a single arrow from a
    start before all inputs to an end after all outputs.
    """
    start, end = -1, -2
    sources: dict[int, set[int]] = defaultdict(set)
    targets: dict[int, set[int]] = defaultdict(set)
    boxes = set(range(len(panel.boxes)))
    links = [(route.source, route.target) for route in panel.routes]
    fed, feeding = {target for _, target in links}, {source for source, _ in links}
    links += [*((start, box) for box in boxes - fed), *((box, end) for box in boxes - feeding)]
    for source, target in links:
        sources[target].add(source)
        targets[source].add(target)
    todo = list(boxes)
    while todo:
        box = todo.pop()
        if box in boxes and len(sources[box]) == len(targets[box]) == 1 and box not in sources[box]:
            (source,), (target,) = sources[box], targets[box]
            boxes.remove(box)
            targets[source] = targets[source] - {box} | {target}
            sources[target] = sources[target] - {box} | {source}
            todo += source, target
    return not boxes


def _segments(route: Route) -> Sequence[Segment]:
    return list(pairwise(route.points))


def _reach(route: Route) -> Rect:
    xs, ys = zip(*route.points, strict=True)
    width, height = max(xs) - min(xs) + 2 * _NEAR, max(ys) - min(ys) + 2 * _NEAR
    return Rect(min(xs) - _NEAR, min(ys) - _NEAR, width, height)


def _sides(rect: Rect) -> Iterator[Segment]:
    xs, ys = (rect.x, rect.right, rect.right, rect.x), (rect.y, rect.y, rect.bottom, rect.bottom)
    corners = [*map(Point, xs, ys)]
    return pairwise([*corners, corners[0]])


def _enters(segment: Segment, rect: Rect, inset: float) -> bool:
    (ax, ay), (bx, by) = segment
    return (
        min(ax, bx) < rect.right - inset
        and max(ax, bx) > rect.x + inset
        and min(ay, by) < rect.bottom - inset
        and max(ay, by) > rect.y + inset
    )


def _shared(one: Segment, other: Segment) -> float:
    """For how long two segments run side by side, nearer than the eye can part."""
    for axis in 0, 1:
        is_parallel = one[0][axis] == one[1][axis] and other[0][axis] == other[1][axis]
        if is_parallel and abs(one[0][axis] - other[0][axis]) <= _NEAR:
            (a, b), (c, d) = (sorted(p[1 - axis] for p in ends) for ends in (one, other))
            return min(b, d) - max(a, c)
    return 0


def _cross(one: Segment, other: Segment) -> bool:
    def parts(line: Segment, ends: Segment) -> bool:
        (ax, ay), (bx, by) = line
        first, second = ((bx - ax) * (y - ay) - (by - ay) * (x - ax) for x, y in ends)
        return first * second < 0

    return parts(one, other) and parts(other, one)
