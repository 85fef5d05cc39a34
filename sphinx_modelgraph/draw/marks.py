"""What a Scene looks like: the shapes, lines and words that every file format is made of."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import dist
from typing import Literal, NamedTuple

from sphinx_modelgraph.draw.outlines import rounded_line, rounded_rect, towards
from sphinx_modelgraph.draw.palette import THICK
from sphinx_modelgraph.layout.scene import (
    PlacedBox,
    PlacedFrame,
    PlacedPanel,
    Point,
    Polygon,
    Rect,
    Route,
    Scene,
    Text,
)
from sphinx_modelgraph.layout.text.cards import PADDING, Line, width_of
from sphinx_modelgraph.view.figure import CHANGES, NO_GRADIENT

#: The length of an arrowhead.
TIP = 7
_RADII = {"card": 4, "entry": 3, "pill": 13, "circle": 1000}
_FRAME_RADIUS = 8
_GLOW = 3
_LETTER_RADIUS = 7.5
_CORNER = Point(0, 0)
_EDGE_ROLES = {"tensor": "edge", "value": "value-edge", "loop": "accent"}


class Paint(NamedTuple):
    """The roles of a shape's fill and of its line, "" for none, and how they are applied."""

    fill: str = ""
    stroke: str = ""
    effects: tuple[Literal["thick", "dashed", "wash", "tint"], ...] = ()


class Patch(NamedTuple):
    """A closed shape: Bézier control points if `is_curve`, else the corners of a polygon."""

    outline: tuple[Point, ...]
    paint: Paint
    is_curve: bool = True
    #: Where the origin of the outline lies, which shapes of one size share.
    place: Point = _CORNER

    @property
    def points(self) -> tuple[Point, ...]:
        """The outline in its place."""
        return tuple([Point(x + self.place.x, y + self.place.y) for x, y in self.outline])

    def moved(self, by: Point) -> "Patch":
        """The same shape somewhere else."""
        return self._replace(place=Point(self.place.x + by.x, self.place.y + by.y))


class Shaft(NamedTuple):
    """An arrow between two marks: Bézier control points that stop short of its tip."""

    source: str
    target: str
    points: tuple[Point, ...]
    tip: Point
    paint: Paint


class Mark(NamedTuple):
    """One thing in a picture. Its `kind` is Graphviz's class for it, or "" for a decoration."""

    id: str
    kind: Literal["node", "edge", "cluster", ""]
    #: Where the panel that holds it starts. All else is relative to that.
    origin: Point
    patches: tuple[Patch, ...] = ()
    texts: tuple[Text, ...] = ()
    #: The index of its box or frame in the panel, or those of the two ends of its arrow.
    numbers: tuple[int, ...] = ()
    rect: Rect = Rect(0, 0, 0, 0)
    role: str = ""
    lines: tuple[Line, ...] = ()
    shaft: Shaft | None = None


def page_marks(scene: Scene) -> list[Mark]:
    """The marks of the panels that are shown at first, from back to front."""
    shown = zip(scene.panels, scene.places, strict=False)
    marks = [m for n, (panel, at) in enumerate(shown) for m in panel_marks(panel, f"p{n}", at)]
    # A tie starts at a box, so it passes over the frames around that box, but under their titles.
    frames = [mark for mark in marks if mark.kind == "cluster" or mark.id.endswith("pile")]
    ids = {mark.id for mark in frames}
    rest = [mark for mark in marks if mark.id not in ids]
    if not scene.ties:
        return [*frames, tie_mark(scene), *rest]
    titles = [Mark(f"{frame.id}title", "", frame.origin, texts=frame.texts) for frame in frames]
    return [*(frame._replace(texts=()) for frame in frames), tie_mark(scene), *titles, *rest]


def tie_mark(scene: Scene) -> Mark:
    """What a page has besides its panels."""
    return Mark("ties", "", _CORNER, _faces(scene.ties), scene.texts)


def panel_marks(panel: PlacedPanel, prefix: str = "", origin: Point = _CORNER) -> list[Mark]:
    """The marks of one panel, from back to front. Their ids start with `prefix`."""
    marks = []
    patches: tuple[Patch, ...]
    for number, frame in enumerate(panel.frames):
        name = f"{prefix}f{number}"
        if pile := tuple(_frame_patch(frame, rect) for rect in frame.pile):
            marks.append(Mark(f"{name}pile", "", origin, pile))
        patches = (_frame_patch(frame, frame.rect),)
        marks.append(Mark(name, "cluster", origin, patches, frame.texts, (number,), frame.rect))
    patches = _faces(panel.polygons)
    if panel.border:
        inside = _inset(Rect(0, 0, panel.width, panel.height), 0.5)
        patches = (_rounded(inside, Paint(stroke=panel.border), _FRAME_RADIUS), *patches)
    marks.append(Mark(f"{prefix}panel", "", origin, patches, panel.texts))
    # Where arrows share a stretch, the marked one shows.
    routes = sorted(panel.routes, key=lambda r: (r.emphasis != "removed") + (r.emphasis == "added"))
    for number, route in enumerate(routes):
        label, ends = (route.label,) if route.label else (), (route.source, route.target)
        shaft = _shaft(route, prefix)
        strokes = _crossing_out(route)
        marks.append(Mark(f"{prefix}e{number}", "edge", origin, strokes, label, ends, shaft=shaft))
    for number, box in enumerate(panel.boxes):
        lines = tuple(map(_muted, box.lines)) if box.emphasis == "quiet" else box.lines
        patches, name = (*_box_patches(box), *_letter_circles(box)), f"{prefix}b{number}"
        marks.append(
            Mark(name, "node", origin, patches, box.texts, (number,), box.rect, box.role, lines)
        )
    return marks


def _frame_patch(frame: PlacedFrame, rect: Rect) -> Patch:
    return _rounded(rect, _paint("cluster", "frame", frame.emphasis), _FRAME_RADIUS)


def _rounded(rect: Rect, paint: Paint, radius: float, bottom: float | None = None) -> Patch:
    """A rectangle with round corners, of which the two at the `bottom` may have another radius."""
    outline = rounded_rect(rect.width, rect.height, radius, radius if bottom is None else bottom)
    return Patch(outline, paint, True, Point(rect.x, rect.y))


def _paint(fill: str, stroke: str, emphasis: str) -> Paint:
    if emphasis in CHANGES:
        return Paint(fill, emphasis, ("thick",))
    if emphasis == "highlight":
        return Paint(fill, "accent", ("thick",))
    return Paint(fill, "frame" if emphasis == "quiet" else stroke)


def _box_patches(box: PlacedBox) -> Iterator[Patch]:
    """The outline, then a band for each run of rows that has a colour of its own."""
    if box.shape == "slabs":
        yield from _faces(box.polygons, box.emphasis)
        return
    if box.shape == "words":
        return
    radius = _RADII[box.shape]
    fills = [line.fill or "body" for line in box.lines] if box.shape in ("card", "entry") else []
    own = next((line.fill for line in box.lines if line.fill), box.role)
    marked = f"{box.emphasis}-fill" if box.emphasis in CHANGES else ""
    marked = "op" if box.emphasis == "quiet" else marked
    fills = [marked if marked and fill != "body" else fill for fill in fills or [own]]
    paint = _paint(fills[0] if len(set(fills)) == 1 else "body", box.border, box.emphasis)
    if box.emphasis == "highlight":
        yield _rounded(_inset(box.rect, -_GLOW), Paint("highlight"), radius + _GLOW)
    outline = paint._replace(effects=(*paint.effects, "dashed")) if box.is_dashed else paint
    yield _rounded(box.rect, outline, radius)
    if len(set(fills)) == 1:
        return
    inset = THICK / 2 if paint.effects else 0.5
    inside = _inset(box.rect, inset)
    y = box.rect.y + (box.rect.height - sum(line.height for line in box.lines)) / 2
    for fill, run in groupby(range(len(fills)), fills.__getitem__):
        rows = list(run)
        is_first, is_last = rows[0] == 0, rows[-1] == len(fills) - 1
        top = inside.y if is_first else y
        y += sum(box.lines[row].height for row in rows)
        band = Rect(inside.x, top, inside.width, (inside.bottom if is_last else y) - top)
        if fill != "body":
            radii = (radius - inset) * is_first, (radius - inset) * is_last
            yield _rounded(band, Paint(fill), *radii)


def _letter_circles(box: PlacedBox) -> Iterator[Patch]:
    """A circle around the letter of each condition. The letters end their line."""
    top = box.rect.y + (box.rect.height - sum(line.height for line in box.lines)) / 2
    for line in box.lines:
        middle, top = top + line.height / 2, top + line.height
        spans = line.left if line.right is None else line.right
        for number in (n for n, span in enumerate(spans) if span.role == "condition"):
            is_centred = line.right is None
            end = (
                box.rect.centre.x + width_of(spans) / 2 if is_centred else box.rect.right - PADDING
            )
            letter = spans[number]._replace(text=spans[number].text.strip())
            x = end - width_of(spans[number + 1 :]) - width_of([letter]) / 2
            circle = _inset(Rect(x, middle, 0, 0), -_LETTER_RADIUS)
            yield _rounded(circle, Paint("body", "accent"), _LETTER_RADIUS)


def _faces(polygons: Sequence[Polygon], emphasis: str = "") -> tuple[Patch, ...]:
    patches: list[Patch] = []
    for polygon in polygons:
        role, shade = polygon.role, polygon.shade
        paints = [_paint(role, "edge", emphasis)]
        if shade in ("wash", "ribbon"):
            paints = [Paint(role, "", ("wash",) if shade == "wash" else ())]
        if shade == "dashed":
            paints = [Paint(role, "edge", ("dashed",))]
        if shade in ("light", "dark"):
            paints.append(Paint("shine" if shade == "light" else "shadow", "", ("tint",)))
        patches += (Patch(polygon.points, paint, is_curve=False) for paint in paints)
    return tuple(patches)


def _crossing_out(route: Route) -> tuple[Patch, ...]:
    """Two slanted strokes across an arrow that carries no gradient, beside its label."""
    if not (route.label and any(NO_GRADIENT in span.text for span in route.label.spans)):
        return ()
    words = route.label.rect.centre
    nearest = (
        Point(min(max(words.x, part.x), part.right), min(max(words.y, part.y), part.bottom))
        for part in route.stretches()
    )
    x, y = min(nearest, key=lambda point: dist(point, words))
    return tuple(
        Patch(
            (Point(x - 4, y + 2 + shift), Point(x + 4, y - 2 + shift)),
            Paint(stroke="alert"),
            is_curve=False,
        )
        for shift in (-4, -1)
    )


def _shaft(route: Route, prefix: str) -> Shaft:
    *points, tip = route.points
    before = next((point for point in reversed(points) if dist(point, tip) > 0.5), points[0])
    base = towards(tip, before, TIP + 1)
    curve = rounded_line([*points, base])
    stroke = route.emphasis if route.emphasis in CHANGES else _EDGE_ROLES[route.kind]
    is_dashed = route.kind != "tensor" or route.emphasis == "removed"
    paint = Paint(
        "", "accent" if route.emphasis == "highlight" else stroke, ("dashed",) if is_dashed else ()
    )
    return Shaft(f"{prefix}b{route.source}", f"{prefix}b{route.target}", curve, tip, paint)


def _muted(line: Line) -> Line:
    left = tuple(span._replace(role="muted") for span in line.left)
    right = line.right and tuple(span._replace(role="muted") for span in line.right)
    return line._replace(left=left, right=right)


def _inset(rect: Rect, by: float) -> Rect:
    return Rect(rect.x + by, rect.y + by, rect.width - 2 * by, rect.height - 2 * by)
